"""Examples as the compiled engine reads them: with the examples along the last axis."""

from typing import NamedTuple

import numpy as np

from tutee._kernels.compiler import helper
from tutee._kernels.lanes import LANES, aligned_zeros
from tutee.plasticity.engines.compiled.products import Floats, window
from tutee.plasticity.networks.examples import Examples


class Tiles(NamedTuple):
    """Batches as arrays (batch, tile, unit, example), padded with zeros past `size` examples."""

    inputs: Floats
    targets: Floats
    size: int
    floor: float
    """A part of Σ‖y − y*‖² that no weights can change, and that these examples leave out."""


class Sets(NamedTuple):
    """The examples that a student learns from, and those behind its two errors."""

    batches: Tiles
    fitted: Tiles
    test: Tiles
    """Of size 0 if there is no test set."""


def pack(
    examples: Examples,
    size: int,
    *,
    dtype: type[np.floating],
    bias: bool = False,
    most: int | None = None,
) -> Tiles:
    """Lay out consecutive batches of `size` examples, with about `most` in a tile, or with all.

    With `bias`, the inputs get a last unit that is always −1.
    """
    tiles, width = 1, size
    if size >= LANES // 4:
        tiles = 1 if most is None else -(-size // most)
        width = -(-size // (tiles * LANES)) * LANES
    batches = len(examples.inputs) // size

    def arrange(rows: Floats, bias: bool) -> Floats:
        units = rows.shape[1]
        padded = np.zeros((batches, tiles * width, units + bias))
        padded[:, :size, :units] = rows.reshape(batches, size, units)
        padded[:, :, units:] = -1
        result = aligned_zeros((batches, tiles, units + bias, width), dtype)
        result[:] = padded.reshape(batches, tiles, width, -1).swapaxes(2, 3)
        return result

    return Tiles(arrange(examples.inputs, bias), arrange(examples.targets, False), size, 0.0)


@helper
def tile_of(array: Floats, batch: int, tile: int) -> Floats:
    """View one tile of the inputs or the targets as a (unit, example) matrix."""
    _, tiles, units, width = array.shape
    return window(array, (batch * tiles + tile) * units * width, (units, width))
