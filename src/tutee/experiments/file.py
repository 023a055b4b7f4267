"""Reading an experiment file into checked settings."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from tutee._errors import InputError, printable, suggest
from tutee._results import draw_seed
from tutee.experiments.families import NAMES, Family, Groups, family


@dataclass(frozen=True)
class Experiment:
    """A model and a run that have passed every check. The run always has a seed."""

    family: str
    model: Any
    run: Any
    title: str
    text: str

    def changed(self, model: Mapping[str, Any] | None = None, **run: Any) -> "Experiment":
        """Return a checked copy with other settings. A run setting of None is left as it is."""
        run = {key: value for key, value in run.items() if value is not None}
        new = replace(self, model=self.model.replace(**model or {}), run=self.run.replace(**run))
        family(new.family).check(new.model, new.run)
        return new

    def compute(self) -> Groups:
        """Predict and simulate."""
        return family(self.family).compute(self.model, self.run)

    def attrs(self) -> dict[str, Any]:
        """Return what a stored result needs to be presented and repeated."""
        described = {"family": self.family, "title": self.title, "experiment": self.text}
        return described | {"seed": self.run.seed}


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place} {error}") from None


def read(path: Path) -> Experiment:
    """Read a file. Paths in it start from its folder."""
    with _within(f"{path}:"):
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InputError("This is not UTF-8 text. Save it with the encoding UTF-8.") from None
        except OSError as error:
            raise InputError(f"{error.strerror}. `tutee new` prints files to start from.") from None
        return parse(text, path.parent)


def parse(text: str, folder: Path = Path()) -> Experiment:
    """Check the text of a file."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"This is not valid TOML: {error}.") from None
    name = _family_name(document)
    kind = family(name)
    _check_placement(document, name, kind)
    title = document.get("title", "")
    if not isinstance(title, str):
        raise InputError("title must be text. Put it in quotes.")
    with _within(f"[{name}]"):
        table = document[name]
        data = {key: _load(key, table[key], folder) for key in kind.data_keys if key in table}
        model = kind.model(**table | data)
    with _within("[run]"):
        run = kind.run(**{"seed": draw_seed()} | document.get("run", {}))
        kind.check(model, run)
    return Experiment(name, model, run, printable(title), text)


def _family_name(document: dict[str, Any]) -> str:
    tables = [*NAMES, "run"]
    for key, value in document.items():
        if isinstance(value, dict) and key not in tables and not document.keys() & NAMES:
            raise InputError(f"There is no table [{key}]. {suggest(key, tables)}")
        if key in tables and not isinstance(value, dict):
            raise InputError(f"{key} must be one table, headed [{key}].")
    names = [name for name in NAMES if name in document]
    if len(names) != 1:
        choices = " or ".join(f"[{name}]" for name in NAMES)
        raise InputError(f"The file needs exactly one table that describes the model: {choices}.")
    return names[0]


def _check_placement(document: dict[str, Any], name: str, kind: Family) -> None:
    """Refuse a key that stands in the wrong table, and anything unknown outside the tables."""
    homes = dict.fromkeys(kind.model.model_fields, name)
    homes |= dict.fromkeys(kind.run.model_fields, "run")
    for table in (name, "run"):
        for key in document.get(table, {}):
            if key == "title":
                raise InputError(f'"title" is under [{table}]. Move it above the first table.')
            if homes.get(key, table) != table:
                raise InputError(f'"{key}" is under [{table}]. Move it under [{homes[key]}].')
    for key in document.keys() - {name, "run", "title"}:
        if key in homes and isinstance(document[key], dict):
            raise InputError(f"[{key}] is part of [{homes[key]}]. Write [{homes[key]}.{key}].")
        if key in homes:
            raise InputError(f'"{key}" is above the first table. Move it under [{homes[key]}].')
        raise InputError(
            f'There is no table or key "{key}". {suggest(key, [name, "run", "title"])}'
        )


def _load(key: str, value: Any, folder: Path) -> Any:
    """Load an array if the value is a path. An .npz must hold one array, or one named `key`."""
    if not isinstance(value, str):
        return value
    try:
        with (folder / value).open("rb") as stream:
            loaded = np.load(stream)
            arrays = {key: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise InputError(f"{key}: cannot read {folder / value}: {error.strerror}.") from None
    except (ValueError, EOFError, BadZipFile):
        raise InputError(
            f"{key}: {value} is not a .npy or .npz file of numbers. Write it with numpy.save."
        ) from None
    if key not in arrays and len(arrays) != 1:
        raise InputError(f'{key}: {value} holds {", ".join(arrays)}. Name one array "{key}".')
    return arrays[key] if key in arrays else next(iter(arrays.values()))
