"""The ensemble driver of both families: it splits, runs, reduces, joins and warns.

A family supplies a subclass that simulates a range of replicas, and that says what is wrong with
an ensemble. `simulate`, experiment files and Dask's workers all go through it, so a replica has the
same numbers by each route.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import xarray as xr

from tutee._ensembles import join, reduced
from tutee._progress import Progress
from tutee._results import warn

_BLOCK = 16  # parts begin on whole blocks of lanes
_MOST_NUMBERS, _MOST_REPLICAS = 2**21, 2**14  # in one part


class Simulation(ABC):
    """An ensemble that has been asked for. Making one checks it, and computes nothing.

    Args:
        replicas: the size of the ensemble.
        numbers_each: how many numbers one replica gives.
        reduce: whether only moments over the replicas are kept.
    """

    def __init__(self, replicas: int, numbers_each: int, *, reduce: bool) -> None:
        self.replicas, self.numbers_each, self.reduce = replicas, numbers_each, reduce

    @abstractmethod
    def simulate_replicas(self, replicas: range, *, progress: bool) -> xr.Dataset:
        """Return some replicas, from a multiple of 16 on, without reducing and without warning.

        Doubts that need the replicas themselves may be left in the attribute "warnings" of the
        first part; they are raised after those of `doubts`.
        """

    @abstractmethod
    def doubts(self, runs: xr.Dataset) -> list[str]:
        """Return the warnings that the whole ensemble calls for. It may be reduced."""

    @property
    def result_bytes(self) -> float:
        """The size of the result."""
        return 8.0 * self.numbers_each * (3 if self.reduce else self.replicas)

    def parts(self, pieces: int = 1) -> list[range]:
        """Return the ranges of replicas that may be simulated apart.

        Moments depend in their last digits on the parts, so those of a reduced ensemble depend on
        the settings alone. Others are cut into about `pieces`, or more if they are large.
        """
        size = min(_MOST_NUMBERS // self.numbers_each, _MOST_REPLICAS)
        if not self.reduce:
            size = min(size, -(-self.replicas // pieces))
        size = max(-(-size // _BLOCK), 1) * _BLOCK
        firsts = range(0, self.replicas, size)
        return [range(first, min(first + size, self.replicas)) for first in firsts]

    def part(self, replicas: range, *, progress: bool = True) -> xr.Dataset:
        """Return one part, reduced if the ensemble is, ready to be joined."""
        runs = self.simulate_replicas(replicas, progress=progress)
        return reduced(runs) if self.reduce else runs

    def finish(self, runs: xr.Dataset) -> xr.Dataset:
        """Raise the warnings of the joined parts, and keep them with the result."""
        left_by_parts = runs.attrs.pop("warnings", "").splitlines()
        for message in self.doubts(runs) + left_by_parts:
            warn(runs, message)
        return runs

    def run(self, *, progress: bool = True) -> xr.Dataset:
        """Simulate the whole ensemble here. A reduced one holds one part at a time."""
        if not self.reduce:
            return self.finish(self.part(range(self.replicas), progress=progress))

        def one_after_another() -> Iterator[xr.Dataset]:
            with Progress("simulation", self.replicas, shown=progress) as bar:
                for replicas in self.parts():
                    bar.update(replicas.start, next_step=len(replicas))
                    yield self.part(replicas)

        return self.finish(join(one_after_another()))
