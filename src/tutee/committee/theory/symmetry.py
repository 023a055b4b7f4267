"""Which entries of the state stay equal for ever.

A symmetric plateau is unstable, so rounding errors alone would carry the N → ∞ solution off
it, at a time that means nothing. The solver therefore keeps one copy of entries that symmetry
ties together.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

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


def ties(system: System) -> tuple[Indices, Indices]:
    """Return `kept` and `copies`, such that ``state[kept][copies]`` is always the state.

    The drift of C_ab is a sum over units c and d of a function of the overlaps among a, b, c
    and d. So pairs are coloured by their overlap, and colours are split until pairs of one
    colour see the same colours around them. Sums of random labels stand for those multisets.
    """
    K, D, rule = system.K, system.D, system.rule
    index = np.arange(D)
    signs = [system.signs(system.v, task) for task in range(len(system.teacher_outputs))]
    unit = _classes(index < K, np.minimum(index, K) * (rule.beta > 0), *signs)
    colour = _classes(system.C, unit[:, None], unit, np.eye(D) * rule.synaptic_noise)
    generator = np.random.default_rng(0)
    while True:
        own = colour.diagonal()
        if len(set(own)) == D:  # no two units are alike
            return np.arange(system.P), np.arange(system.P)
        labels = generator.integers(2**64, size=(5, colour.max() + 1), dtype=np.uint64)
        ac, bc, ad, bd, cd = labels[:, colour]
        around = np.array([((ac[a] * bc) @ cd * ad[a] * bd).sum(axis=1) for a in index])
        finer = _classes(colour, around, own[:, None], own)
        if finer.max() == colour.max():
            break
        colour = finer
    kinds = system.pack(np.minimum(colour, colour.T).astype(float), -1 - own[:K].astype(float))
    _, kept, copies = np.unique(kinds, return_index=True, return_inverse=True)
    return kept, copies
