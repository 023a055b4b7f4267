"""What a published experiment consists of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import xarray as xr
from matplotlib.figure import Figure

from tutee.experiments.families import Groups
from tutee.experiments.file import Experiment

Verdict = Literal["holds", "holds in part", "does not hold"]


class Claim(NamedTuple):
    """A statement, what was measured, and the verdict that follows."""

    statement: str
    measured: str
    verdict: Verdict


def verdict(holds: object, in_part: object = False) -> Verdict:
    """Turn two computed conditions into a verdict."""
    return "holds" if holds else "holds in part" if in_part else "does not hold"


@dataclass(frozen=True)
class Published:
    """One experiment. Claims and figure are made from the stored groups alone."""

    compute: Callable[[Experiment, bool], Groups]
    """Takes its file, with the user's seed and threads, and whether ``--full`` was given."""
    judge: Callable[[Mapping[str, xr.Dataset]], list[Claim]]
    draw: Callable[[Mapping[str, xr.Dataset]], Figure]
    caption: str
    """What to see in the figure, with a line for each panel. It leaves verdicts to the claims."""
