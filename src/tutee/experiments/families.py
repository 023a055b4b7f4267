"""What a model family provides to the commands."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from tutee._settings import Settings

NAMES = ("committee", "plasticity")
"""Each is a table in experiment files, and a module here that defines ``FAMILY``."""

Groups: TypeAlias = dict[str, "xr.Dataset"]
"""The datasets of one result, by their group in ``result.nc``."""


class Table(NamedTuple):
    """Plain text in rows, for the terminal."""

    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]


@dataclass(frozen=True)
class Family:
    """The schemas of a family's two tables, and its verbs."""

    model: "type[Settings]"
    run: "type[Settings]"
    """It has the keys ``seed`` and ``threads``."""
    data_keys: tuple[str, ...]
    """Keys of the model that a file gives as the path of a .npy or .npz file."""
    template: str
    check: Callable[[Any, Any], Any]
    """Refuse a model and a run that do not go together, or return their result's bytes."""
    compute: Callable[..., Groups]
    """Takes the model, the run and, if it was made in parts elsewhere, the joined simulation."""
    summarise: "Callable[[Mapping[str, xr.Dataset]], list[Table]]"
    draw: "Callable[[Mapping[str, xr.Dataset]], Figure]"
    parts: Any = None
    simulate_part: Any = None
    outcome: Any = None


def family(name: str) -> Family:
    """Return one of the families in `NAMES`."""
    return import_module(f"tutee.experiments.{name}").FAMILY
