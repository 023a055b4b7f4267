"""The output folder. A file in it is always whole: either the old one or the new one."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from tutee._errors import InputError
from tutee._results import FORMAT_VERSION
from tutee.experiments.families import NAMES, Groups

RESULT = "result.nc"


@dataclass(frozen=True)
class Result:
    """The contents of ``result.nc``; docs/files.md lists the attributes."""

    groups: Groups
    attrs: dict[str, Any]
    reused: int = 0
    """How many points of a sweep were found in the folder. It is not stored."""

    def tree(self) -> xr.DataTree:
        """Return it as ``xarray.open_datatree`` would."""
        return xr.DataTree.from_dict({"/": xr.Dataset(attrs=self.attrs), **self.groups})


def prepare(folder: Path) -> Path:
    """Make the folder, and find out now rather than after the work whether it takes files."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write in the folder {folder}: {error.strerror}. Choose another --out."
        ) from None
    return folder


@contextmanager
def replacing(path: Path, *, flush: bool = True) -> Iterator[Path]:
    """Yield a scratch path; if all goes well, what was written there replaces `path` at once.

    Without `flush`, a power cut may leave the file torn, so its reader must be able to tell.
    """
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        yield scratch
        if flush:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        cause = error.strerror or error
        raise OSError(f"Cannot write {path}: {cause}. What was stored before is whole.") from error
    finally:
        scratch.unlink(missing_ok=True)


def write(folder: Path, result: Result) -> Path:
    """Write ``result.nc`` and return its path."""
    # HDF5 can crash the process when the disk fills under it; Python's own write only raises.
    contents = result.tree().to_netcdf(engine="h5netcdf")
    with replacing(folder / RESULT) as scratch:
        scratch.write_bytes(contents)
    return folder / RESULT


def read(folder: Path) -> Result:
    """Load ``result.nc`` whole."""
    path = folder / RESULT
    if not path.is_file():
        raise InputError(f"There is no {path}. Give the --out folder of an earlier run.")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            groups = {name: node.to_dataset().load() for name, node in tree.children.items()}
            attrs = {str(key): value for key, value in tree.attrs.items()}
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read ({error}). Run the experiment again.") from None
    if not {"format_version", "family"} <= attrs.keys():
        raise InputError(f"{path} was not written by tutee.")
    if attrs["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {attrs['format_version']}, and this tutee reads up to "
            f"{FORMAT_VERSION}. Upgrade tutee."
        )
    if attrs["family"] not in NAMES:
        raise InputError(f"{path} is of a family that this tutee does not have. Upgrade tutee.")
    return Result(groups, attrs)
