"""The compiled square error of a sigmoid network, in float32, one tile of examples at a time.

Only `_activate` and `_through_units` know the unit, and only `_residual` knows the loss.
"""

from typing import NamedTuple

import numpy as np

from tutee._kernels.compiler import helper, kernel
from tutee._kernels.functions import sigmoid
from tutee._kernels.lanes import LANES, aligned_zeros, as_lanes
from tutee._settings import Array, Indices
from tutee.plasticity.engines.compiled.products import (
    Floats,
    Single,
    correlate,
    multiply,
    sum_of_squares,
    window,
)
from tutee.plasticity.engines.compiled.tiles import Tiles, pack, tile_of
from tutee.plasticity.engines.compiled.workspace import (
    DropoutDraws,
    Layout,
    copy,
    drop,
    flat,
    row_of,
    whole_lanes,
)
from tutee.plasticity.networks.examples import Examples

_TILE = 21 * LANES  # examples whose activities still fit a core's cache


class LayeredWork(NamedTuple):
    """Space for a layered network."""

    gradient: Single
    dropout: DropoutDraws
    sizes: Indices
    bounds: Indices
    """Those of the `Network`."""
    weights: Single
    partial: Single
    """One tile's share of the gradient."""
    activity: Single
    """A row for each layer's input and one for the output, each a flat (unit, example) matrix."""
    deltas: Single
    """Two such rows, used in turn."""


class LayeredLayout(Layout):
    """The first layer's bias, if it has one, is packed with the inputs."""

    def pack(self, examples: Examples, size: int) -> Tiles:
        bias = self.network.options.first_bias
        return pack(examples, size, dtype=np.float32, bias=bias, most=_TILE)

    def work(self, width: int, dropout: DropoutDraws, fixed: Tiles | None) -> LayeredWork:
        network = self.network
        row = whole_lanes((max(network.sizes) + 1) * width)
        return LayeredWork(
            gradient=aligned_zeros((network.synapses,), np.float32),
            dropout=dropout,
            sizes=np.array(network.sizes, np.int64),
            bounds=np.array(network.bounds, np.int64),
            weights=aligned_zeros((network.synapses,), np.float32),
            partial=aligned_zeros((network.synapses,), np.float32),
            activity=aligned_zeros((len(network.sizes), row), np.float32),
            deltas=aligned_zeros((2, row), np.float32),
        )


@kernel
def layered_error(work: LayeredWork, weights: Array, data: Tiles, batch: int, learn: bool) -> float:
    """Return the error summed over the tiles; half the gradient comes by backpropagation."""
    gradient, partial = work.gradient, work.partial
    copy(weights, work.weights)
    dropping = learn and work.dropout.normals.size > 0
    _, tiles, units, width = data.targets.shape
    outputs = row_of(work.activity, len(work.sizes) - 1, units, width)
    residual = row_of(work.deltas, 0, units, width)
    error = 0.0
    for tile in range(tiles):
        copy(tile_of(data.inputs, batch, tile), work.activity)
        _forward(work, width, tile * width, dropping)
        targets, valid = tile_of(data.targets, batch, tile), data.size - tile * width
        error += _residual(outputs, targets, valid, residual)
        if learn:
            _backward(work, width, partial if tile else gradient)
            for i in range(gradient.size if tile else 0):
                gradient[i] += partial[i]
    return error


@helper
def _activate(z: Floats) -> None:
    """Replace z by σ(z), in whole lanes: there is room after it."""
    lanes = as_lanes(window(z, 0, (-(-z.size // LANES), LANES)))
    for i in range(len(lanes)):
        lanes[i] = sigmoid(lanes[i])


@helper
def _through_units(back: Floats, x: Floats, keep: np.float32) -> None:
    """Multiply the derivatives in some units' outputs x by ∂x/∂z.

    A surviving unit passes on x = σ(z)/keep, so ∂x/∂z = x(1 − keep·x); that is 0 for a dropped one.
    """
    for i in range(back.size):
        back[i] *= x[i] * (np.float32(1) - keep * x[i])


@helper
def _residual(outputs: Floats, targets: Floats, valid: int, residual: Floats) -> float:
    """Write y − y* for the first `valid` examples and 0 for the padding; return its square."""
    units, width = residual.shape
    for i in range(units):
        for e in range(width):
            difference = outputs[i, e] - targets[i, e]
            residual[i, e] = difference if e < valid else np.float32(0)
    return sum_of_squares(flat(residual))


@helper
def _layer(work: LayeredWork, vector: Single, k: int) -> Single:
    """View layer k of a flat vector as its matrix."""
    rows, start = work.sizes[k + 1], work.bounds[k]
    return window(vector, start, (rows, (work.bounds[k + 1] - start) // rows))


@helper
def _forward(work: LayeredWork, width: int, first: int, dropping: bool) -> None:
    """Propagate the inputs in the first row of ``work.activity``, from the example `first` on."""
    unit = 0
    for k in range(len(work.sizes) - 1):
        matrix = _layer(work, work.weights, k)
        rows, columns = matrix.shape
        if dropping:
            drop(work.dropout, k, row_of(work.activity, k, work.sizes[k], width), unit, first)
            unit += work.sizes[k]
        out = row_of(work.activity, k + 1, rows, width)
        multiply(matrix, row_of(work.activity, k, columns, width), out, None)
        _activate(out)
        bias = window(out, out.size, (width,))
        for e in range(width):
            bias[e] = -1


@helper
def _backward(work: LayeredWork, width: int, gradient: Single) -> None:
    """Backpropagate the residual in the first row of ``work.deltas``: each layer gets δxᵀ."""
    turn, keep = 0, np.float32(1)
    for k in range(len(work.sizes) - 2, -1, -1):
        matrix = _layer(work, work.weights, k)
        rows, columns = matrix.shape
        delta = row_of(work.deltas, turn, rows, width)
        _through_units(flat(delta), flat(row_of(work.activity, k + 1, rows, width)), keep)
        correlate(delta, row_of(work.activity, k, columns, width), _layer(work, gradient, k))
        if k:
            turn, keep = 1 - turn, np.float32(work.dropout.keep[k])
            multiply(matrix.T, delta, row_of(work.deltas, turn, columns, width), None)
