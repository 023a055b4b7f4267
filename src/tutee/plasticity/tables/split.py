"""A table's examples, divided at random into training and test rows."""

from dataclasses import dataclass, field

import numpy as np

from tutee._settings import Array, Indices
from tutee.plasticity.networks.examples import Examples

_PURPOSE = 110  # beside those of `tasks.Draw`


@dataclass(frozen=True, eq=False, kw_only=True)
class Split:
    """Every seed holds out the same number of rows from each group, such as a class."""

    examples: Examples
    groups: Indices
    held_out: Indices
    """The number of test rows of each group."""
    standardise: bool
    contents: str
    """A sentence that names the input columns and any classes."""
    classes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    _latest: dict[int, tuple[Examples, Examples | None]] = field(default_factory=dict)

    @property
    def is_random(self) -> bool:
        return bool(self.held_out.any())

    def sets(self, seed: int) -> tuple[Examples, Examples | None]:
        """Return the training rows and any test rows, each in the table's order."""
        seed = seed if self.is_random else 0
        if (found := self._latest.get(seed)) is None:  # all replicas share one copy
            found = self._divide(seed)
            self._latest.clear()
            self._latest[seed] = found
        return found

    def _divide(self, seed: int) -> tuple[Examples, Examples | None]:
        generator = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_PURPOSE,)))
        order = np.lexsort((generator.random(len(self.groups)), self.groups))
        groups = self.groups[order]
        tested = np.arange(len(order)) - groups.searchsorted(groups) < self.held_out[groups]
        training, test = (self.examples.rows(np.sort(order[rows])) for rows in (~tested, tested))
        if self.standardise:
            centre, scale = _centre_and_scale(training.inputs)
            training, test = (Examples((x - centre) / scale, y) for x, y in (training, test))
        for array in (*training, *test):
            array.flags.writeable = False
        return training, test if self.is_random else None


def _centre_and_scale(inputs: Array) -> tuple[Array, Array]:
    """A constant column becomes exactly zero; its spread would be rounding error."""
    constant = np.ptp(inputs, axis=0) == 0
    centre = np.where(constant, inputs[0], inputs.mean(axis=0))
    return centre, np.where(constant, 1, inputs.std(axis=0))


def shares(counts: Indices, fraction: float) -> Indices:
    """Return so many of each count that the total is the fraction, by largest remainders."""
    exact = fraction * counts
    whole = np.floor(exact).astype(np.int64)
    spare = round(fraction * counts.sum()) - whole.sum()
    whole[np.lexsort((counts, whole - exact))[:spare]] += 1
    return whole
