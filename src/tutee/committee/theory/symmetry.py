"""Which entries of the state stay equal for ever.

A symmetric plateau is unstable, so rounding errors alone would carry the N → ∞ solution off
it, at a time that means nothing. The solver therefore keeps one copy of entries that symmetry
ties together.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tutee._settings import Array, Indices
from tutee.committee.banded_system import BandedSystem
from tutee.committee.parts.layout import Layout, Point
from tutee.committee.system import System

_MOST_FOR_FOUR = 64  # units


def _classes(*features: ArrayLike) -> Indices:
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


def ties(system: System) -> Ties:
    """Find the ties: those of symmetry, and those of twins."""
    if isinstance(system, BandedSystem):
        found = _ties_in_bands(system)
    else:
        found = _symmetric_ties(system, system.layout, system.overlaps)
    if system.twins is None:
        return found
    sources, signs = system.twin_copies
    needed, copies = np.unique(found.copies[sources], return_inverse=True)
    return Ties(found.kept[needed], copies, signs * found.signs[sources])


def _ties_in_bands(system: BandedSystem) -> Ties:
    """Units are alike if they are so in every band, for which a random sum of the bands stands."""
    layout, overlaps = system.layout, system.layout.bands.overlaps
    mixture = (np.random.default_rng(0).uniform(1, 2, (len(overlaps), 1, 1)) * overlaps).sum(axis=0)
    white = _symmetric_ties(system, layout.of_fields, mixture)
    kept, copies = np.unique(layout.in_same_band(white.kept[white.copies]), return_inverse=True)
    return Ties(kept, copies, white.signs[layout.entry])


def _symmetric_ties(system: System, layout: Layout, C: Array) -> Ties:
    """Find the entries that are equal because the units, with the overlaps C, are alike.

    The drift of C_ab is a sum over units c and d of a function of the overlaps among a, b, c
    and d. So pairs are coloured by their overlap, and colours are split until pairs of one
    colour see the same colours around them. Sums of random labels stand for those multisets.
    The truncated drift of a wide network is made of matrix products, for which one unit c will do.
    """
    K, D, step, start = system.K, system.D, system.step, layout.start
    index, flips = np.arange(D), system.flips(start.heads)
    mirror = np.outer(flips, flips)
    signs = [flips * system.tasks.signs(start.heads, task) for task in range(system.task_count)]
    rank = np.minimum(index, K) if step.beta > 0 else 0  # the penalty tells all students apart
    unit = _classes(index < K, rank, flips * start.bias, *signs)
    colour = _classes(C * mirror, unit[:, None], unit, np.eye(D) * step.synaptic_noise)
    generator = np.random.default_rng(0)
    while True:
        own = colour.diagonal()
        labels = generator.integers(2**64, size=(5, colour.max() + 1), dtype=np.uint64)
        ac, bc, ad, bd, cd = labels[:, colour]
        if len(set(_classes(own, ac.sum(axis=1)))) == D:  # a unit's own row tells it apart
            return Ties(np.arange(layout.size), np.arange(layout.size), np.ones(layout.size))
        if system.moments.approximation and D > _MOST_FOR_FOUR:
            around = ac @ bc.T
        else:
            around = np.array([((ac[a] * bc) @ cd * ad[a] * bd).sum(axis=1) for a in index])
        finer = _classes(colour, around, own[:, None], own)
        if finer.max() == colour.max():
            break
        colour = finer
    heads = np.arange(len(start.heads))[:, None]
    kinds = Point(np.minimum(colour, colour.T), 1.0 * own[:K] + heads * D * D, own.astype(float))
    blocks = Point(np.zeros((D, D)), np.ones(start.heads.shape), np.full(D, 2.0))
    in_state = _classes(-layout.pack(blocks), layout.pack(kinds))
    _, kept, copies = np.unique(in_state, return_index=True, return_inverse=True)
    sign = layout.pack(Point(mirror, np.tile(flips[:K], (len(heads), 1)), flips))
    return Ties(kept, copies, sign * sign[kept][copies])
