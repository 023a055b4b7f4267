"""Which points of a sweep are stored, which are still to compute, and what became of those."""

from collections.abc import Iterator

from tutee._results import REVISION
from tutee.experiments import points
from tutee.experiments.families import Groups, family
from tutee.experiments.file import Experiment, Recheck
from tutee.experiments.grid import Grid, Index
from tutee.experiments.points import Plain, PointStore, Stored


class Work:
    """Points go by their keys, so that two places in the grid with one key are computed once."""

    def __init__(self, grid: Grid, seed: int, shelf: PointStore | None) -> None:
        self._grid, self._seed, self._shelf = grid, seed, shelf
        self.keys: dict[Index, str] = {}
        self.missing: dict[str, Index] = {}
        self.done: dict[str, Plain] = {}
        self.failures: dict[str, str] = {}
        self.stored_as: dict[str, str] = {}
        """The name of each point's file."""
        self.reused = 0
        self._earlier: dict[str, Stored] = {}  # of earlier revisions, and yet to be checked

    def add(self, index: Index) -> None:
        """Take a point from the folder, or note that it is missing."""
        experiment = self._grid.experiment(index, self._seed)
        key = self.keys[index] = points.key_of(experiment)
        if key in self.done or key in self.missing:
            return
        stored = self._shelf.find(experiment, key) if self._shelf else None
        if stored and stored.revision == REVISION:
            self.done[key], self.stored_as[key] = stored.point, stored.key
            self.reused += 1
            return
        self.missing[key] = index
        if stored:
            self._earlier[key] = stored

    def experiments(self) -> Iterator[tuple[str, Experiment]]:
        """Yield what is to be computed. An earlier simulation that still stands is not repeated."""
        for key, index in self.missing.items():
            yield key, self._what_is_left(key, self._grid.experiment(index, self._seed))

    def _what_is_left(self, key: str, whole: Experiment) -> Experiment:
        if key not in self._earlier:
            return whole
        runs = None
        if simulation := self._earlier[key].point.get("simulation"):
            stored = points.dataset(simulation)
            if (runs := family(whole.family).standing_runs(whole.model, whole.run, stored)) is None:
                del self._earlier[key]
                return whole
        return Recheck(whole.family, whole.model, whole.run, whole.size, runs)

    def finish(self, key: str, groups: Groups | Exception) -> None:
        """Keep a computed point, and store it unless the folder has the same numbers."""
        if isinstance(groups, Exception):
            self.failures[key] = f"{type(groups).__name__}: {groups}"
            return
        outcome = family(self._grid.document.family).outcome(groups)
        point = self.done[key] = points.plain(groups | {"outcome": outcome})
        earlier = self._earlier.pop(key, None)
        if earlier and points.same_numbers(earlier.point, point):
            self.stored_as[key] = earlier.key
            self.reused += 1
        elif self._shelf:
            self.stored_as[key] = self._shelf.free_key(key)
            self._shelf.save(self.stored_as[key], point)
