"""Which entries of the state stay equal for ever.

A symmetric plateau is unstable, so rounding errors alone would carry the N → ∞ solution off
it, at a time that means nothing. The solver therefore keeps one copy of entries that symmetry
ties together.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tutee._settings import Array
from tutee.committee.system import System

Indices: TypeAlias = NDArray[np.int64]


def _classes(*features: Any) -> Indices:
    """Number the distinct combinations of some arrays' entries."""
    arrays = np.broadcast_arrays(*features)
    codes = np.zeros(arrays[0].size, dtype=int)
    for array in arrays:
        ranks = np.unique(array.ravel(), return_inverse=True)[1]
        codes = np.unique(codes * len(codes) + ranks, return_inverse=True)[1]
    return codes.reshape(arrays[0].shape)


class Ties(NamedTuple):
    """The state is always ``signs * state[kept][copies]``."""

    kept: Indices
    copies: Indices
    signs: Array

    def expand(self, free: Array) -> Array:
        """Return the state, given its free entries along the first axis."""
        return (self.signs * free[self.copies].T).T


def _flips(system: System) -> Array:
    """Return −1 for each unit that is the mirror image of one with a positive output weight."""
    outputs = np.concatenate([system.v, system.teacher_outputs.sum(axis=0)])
    return np.where((outputs < 0) & (system.parity == -1), -1.0, 1.0)


def ties(system: System) -> Ties:
    """Find the ties: those of symmetry, and those of twins."""
    found = _symmetric_ties(system)
    if system.twins is None:
        return found
    sources, signs = system.twin_entries
    needed, copies = np.unique(found.copies[sources], return_inverse=True)
    return Ties(found.kept[needed], copies, signs * found.signs[sources])


def _symmetric_ties(system: System) -> Ties:
    """Find the entries that are equal because the units are alike.

    The drift of C_ab is a sum over units c and d of a function of the overlaps among a, b, c
    and d. So pairs are coloured by their overlap, and colours are split until pairs of one
    colour see the same colours around them. Sums of random labels stand for those multisets.
    """
    K, D, rule = system.K, system.D, system.rule
    index, flips = np.arange(D), _flips(system)
    mirror = np.outer(flips, flips)
    signs = [flips * system.signs(system.v, task) for task in range(len(system.teacher_outputs))]
    unit = _classes(index < K, np.minimum(index, K) * (rule.beta > 0), *signs)
    colour = _classes(system.C * mirror, unit[:, None], unit, np.eye(D) * rule.synaptic_noise)
    generator = np.random.default_rng(0)
    while True:
        own = colour.diagonal()
        if len(set(own)) == D:  # no two units are alike
            return Ties(np.arange(system.P), np.arange(system.P), np.ones(system.P))
        labels = generator.integers(2**64, size=(5, colour.max() + 1), dtype=np.uint64)
        ac, bc, ad, bd, cd = labels[:, colour]
        around = np.array([((ac[a] * bc) @ cd * ad[a] * bd).sum(axis=1) for a in index])
        finer = _classes(colour, around, own[:, None], own)
        if finer.max() == colour.max():
            break
        colour = finer
    kinds = system.pack(np.minimum(colour, colour.T).astype(float), -1 - own[:K].astype(float))
    _, kept, copies = np.unique(kinds, return_index=True, return_inverse=True)
    sign = system.pack(mirror, flips[:K])
    return Ties(kept, copies, sign * sign[kept][copies])
