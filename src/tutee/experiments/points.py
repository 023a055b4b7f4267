"""Finished points of a sweep, each in a file named by a key made from its settings.

A point is a plain .npz file: its arrays, and a JSON header with their dimensions and
attributes. That is some fifty times quicker to write than netCDF.
"""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import xarray as xr
from pydantic_core import to_jsonable_python

from tutee._results import FORMAT_VERSION, NUMERICS_VERSION, draw_seed
from tutee._settings import Settings
from tutee.experiments.families import Groups
from tutee.experiments.file import Experiment
from tutee.experiments.store import replacing

Plain = dict[str, dict[str, Any]]
"""Groups as ``Dataset.to_dict`` gives them, with arrays for data."""


def _changes(settings: Settings) -> dict[str, Any]:
    """Return the settings that differ from their defaults, so that a new option moves no key."""
    found = {}
    for key, value in settings.model_dump(mode="json").items():
        field, part = type(settings).model_fields[key], getattr(settings, key)
        if field.is_required() or value != to_jsonable_python(field.default):
            found[key] = _changes(part) if isinstance(part, Settings) else value
    return found


def key_of(experiment: Experiment) -> str:
    """Return a name for everything that the numbers depend on: settings, data and numerics."""
    model, run = _changes(experiment.model), _changes(experiment.run)
    run.pop("threads", None)
    text = json.dumps([NUMERICS_VERSION, experiment.family, model, run], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def plain(groups: Groups) -> Plain:
    """Return groups without xarray's bookkeeping."""

    def of(dataset: xr.Dataset) -> dict[str, Any]:
        found: dict[str, Any] = {"coords": {}, "data_vars": {}, "attrs": dataset.attrs}
        for name, variable in dataset.variables.items():
            data = variable.values
            data = data.astype(str) if data.dtype == object else data
            entry = {"dims": variable.dims, "attrs": variable.attrs, "data": data}
            found["coords" if name in dataset.coords else "data_vars"][name] = entry
        return found

    return {name: of(dataset) for name, dataset in groups.items()}


class PointStore:
    """The folder ``points``. Several runs may use it at once: every write is atomic."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "points"
        self.folder.mkdir(parents=True, exist_ok=True)

    def seed(self) -> int:
        """Return the folder's seed, which the first run to ask for it draws."""
        home = self.folder / "seed"
        if not home.exists():
            with tempfile.TemporaryDirectory(dir=self.folder, prefix=".") as scratch:
                (draft := Path(scratch, "seed")).mkdir()
                (draft / str(draw_seed())).touch()
                try:
                    draft.rename(home)  # fails if another run was first
                except OSError:
                    if not home.exists():
                        raise
        return next(int(path.name) for path in home.iterdir() if path.name.isdecimal())

    def save(self, key: str, point: Plain) -> None:
        """Store a point."""
        arrays: dict[str, Any] = {}

        def set_aside(value: np.ndarray | np.generic) -> dict[str, str]:
            arrays[name := str(len(arrays))] = value
            return {"$array": name}

        header = json.dumps({"format_version": FORMAT_VERSION, "groups": point}, default=set_aside)
        with (
            replacing(self.folder / f"{key}.npz", flush=False) as scratch,
            scratch.open("wb") as stream,
        ):
            np.savez(stream, header=np.bytes_(header), **arrays)

    def load(self, key: str) -> Plain | None:
        """Return a stored point, or None if it is missing or fails its checksums."""
        try:
            with (self.folder / f"{key}.npz").open("rb") as stream, np.load(stream) as arrays:
                return json.loads(
                    arrays["header"].item(),
                    object_hook=lambda part: arrays[part["$array"]] if "$array" in part else part,
                )["groups"]
        except (FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError):
            return None
