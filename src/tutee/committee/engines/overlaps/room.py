"""Arrays for the compiled loops. Each ends in 16 lanes."""

import numpy as np

from tutee._kernels.lanes import LANES, aligned_zeros
from tutee._kernels.random import Streams, seed_streams
from tutee._settings import Array
from tutee.committee.engines.overlaps.kernels import AHEAD, STREAMS, Examples, Work
from tutee.committee.parts.step import Activity
from tutee.committee.system import System

STREAM_KEY = (0,)


def lanes(*shape: int) -> Array:
    """Return zeros."""
    return aligned_zeros((*shape, LANES))


def aligned(values: Array) -> Array:
    """Return a copy of values that already end in lanes."""
    result = lanes(*values.shape[:-1])
    result[:] = values
    return result


def in_every_lane(values: Array, *lead: int) -> Array:
    """Return values repeated along new leading axes, and in each lane."""
    result = lanes(*lead, *values.shape)
    result[:] = values[..., None]
    return result


def streams(seed: int, first_block: int, count: int) -> Streams:
    """Return the generators of some blocks: [block, purpose, ...]."""
    flat = seed_streams(seed, STREAM_KEY, STREAMS * first_block, STREAMS * count)
    return flat.reshape(count, STREAMS, *flat.shape[1:])


def work(
    system: System, *, fixed: int, bands: int = 1, members: int = 1, ahead: int = AHEAD
) -> Work:
    """Return room for a team of blocks, with so many coordinates that never turn.

    Each block has a triangle for each of its `bands`, and draws `ahead` examples at once.
    """
    K, rows = system.K, members * ahead
    examples = Examples(
        normals=aligned_zeros((rows * (fixed + bands * (K + 1) + 2), LANES), np.float32),
        z=lanes(rows, fixed),
        turns=lanes(rows * bands, K, 2),
        r=lanes(rows * bands),
        label=lanes(rows),
        fields=lanes(rows),
        g=lanes(rows),
        slope=lanes(rows),
    )
    return Work(
        ahead=examples,
        activity=Activity(*lanes(len(Activity._fields), members, K)),
        w=lanes(members * bands, K),
        lengths=lanes(K),
        shrinkage=lanes(members, K),
        output=lanes(K),
        delta=lanes(K),
        spare=lanes(K + 1, K + fixed),
        C=in_every_lane(system.layout.start.C),
        state=lanes(system.P),
    )
