"""Examples as the compiled engine reads them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tutee._kernels.lanes import LANES, aligned_zeros
from tutee.plasticity.networks import Examples, Network

_TILE = 21 * LANES  # examples whose activities still fit a core's cache


class Tiles(NamedTuple):
    """Batches as arrays (batch, tile, unit, example), padded with zeros past `size` examples."""

    inputs: NDArray[Any]
    targets: NDArray[Any]
    size: int
    floor: float
    """The part of Σ‖y − y*‖² that `compress` took out."""


def pack(network: Network, examples: Examples, size: int, floor: float = 0.0) -> Tiles:
    """Lay out consecutive batches of `size` examples; sigmoid networks get float32."""
    tiles, width = 1, size
    if size >= LANES // 4:
        tiles = 1 if network.linear else -(-size // _TILE)
        width = -(-size // (tiles * LANES)) * LANES
    batches = len(examples.inputs) // size

    def arrange(rows: NDArray[Any], bias: bool) -> NDArray[Any]:
        units = rows.shape[1]
        padded = np.zeros((batches, tiles * width, units + bias))
        padded[:, :size, :units] = rows.reshape(batches, size, units)
        padded[:, :, units:] = -1
        shape = (batches, tiles, units + bias, width)
        result = aligned_zeros(shape, np.float64 if network.linear else np.float32)
        result[:] = padded.reshape(batches, tiles, width, -1).swapaxes(2, 3)
        return result

    inputs, targets = examples
    return Tiles(arrange(inputs, network.first_bias), arrange(targets, False), size, floor)


def compress(examples: Examples) -> tuple[Examples, float]:
    """Return at most one example per input, and a constant, with the same linear error.

    A linear network sees its examples only through Σuuᵀ, Σy*uᵀ and Σ‖y*‖². The triangular factor
    of [U Y] has the same three sums. Unlike the sums themselves, it gives the error as a sum of
    squares, which cannot cancel or turn negative near a solution.
    """
    width = examples.inputs.shape[1]
    factor: Any = np.linalg.qr(np.hstack(examples), mode="r")
    floor = float(np.sum(factor[width:, width:] ** 2))
    return Examples(factor[:width, :width], factor[:width, width:]), floor
