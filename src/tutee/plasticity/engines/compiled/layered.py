"""The compiled error of a layered network, in float32, one tile of examples at a time.

The paper's network, with sigmoid units and the square error, has None for `units` and `softmax`.
Numba then leaves out the code of all others, which share a second copy of the kernel.
"""

from typing import NamedTuple

import numpy as np

from tutee._kernels.compiler import helper, subroutine
from tutee._kernels.lanes import LANES, aligned_zeros
from tutee._settings import Array, Indices
from tutee.plasticity.engines.compiled.products import (
    Floats,
    Single,
    correlate,
    multiply,
    sum_of_squares,
    window,
)
from tutee.plasticity.engines.compiled.softmax import all_examples, in_lanes
from tutee.plasticity.engines.compiled.tiles import Tiles, pack, tile_of
from tutee.plasticity.engines.compiled.units import (
    SIGMOID,
    TANH,
    activate,
    through_units,
    unit_numbers,
)
from tutee.plasticity.engines.compiled.workspace import (
    DropoutDraws,
    Layout,
    Matrices,
    copy,
    drop,
    flat,
    layer_of,
    row_of,
    whole_lanes,
)
from tutee.plasticity.networks.examples import Examples

_TILE = 21 * LANES  # examples whose activities still fit a core's cache
_CONFIDENT, _UNDERFLOW = 1e-8, 1e-160  # the cross-entropy of a batch


class LayeredWork(NamedTuple):
    """Space for a layered network."""

    gradient: Single
    dropout: DropoutDraws
    hits: Array
    matrices: Matrices
    units: Indices | None
    softmax: bool | None
    normalised: bool
    """Whether the rule uses only the direction of the gradient."""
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
        units, softmax = unit_numbers(network), network.options.loss.classifies
        as_published = (units == SIGMOID).all()
        return LayeredWork(
            gradient=aligned_zeros((network.synapses,), np.float32),
            dropout=dropout,
            hits=np.zeros(1),
            matrices=self.matrices(),
            units=None if as_published else units,
            softmax=None if as_published else softmax,
            normalised=self.problem.parts.rule._coefficients(network.synapses).normalised,
            weights=aligned_zeros((network.size,), np.float32),
            partial=aligned_zeros((network.synapses,), np.float32),
            activity=aligned_zeros((len(network.sizes), row), np.float32),
            deltas=aligned_zeros((2, row), np.float32),
        )


@subroutine
def layered_error(work: LayeredWork, weights: Array, data: Tiles, batch: int, learn: bool) -> float:
    """Return the error summed over the tiles; half the gradient comes by backpropagation."""
    copy(weights, work.weights)
    error, exact = 0.0, 0.0
    for attempt in range(3):
        error = _tiles(work, data, batch, learn, exact)
        # On separable classes the loss soon leaves the range of float32, and so does the gradient.
        # The loss is then taken again in float64, and a gradient that is normalised is scaled up.
        if not (_is_set(work.softmax) and error < _CONFIDENT):
            break
        if attempt and not (learn and work.normalised and error > _UNDERFLOW):
            break
        exact = 1 / error if attempt else _UNDERFLOW
    return error


@helper
def _is_set(flag: bool | None) -> bool:
    if flag is None:
        return False
    return flag


@helper
def _tiles(work: LayeredWork, data: Tiles, batch: int, learn: bool, exact: float) -> float:
    """Go through a batch. Unless 0, `exact` is the factor on a softmax's slope, in float64."""
    gradient, partial = work.gradient, work.partial
    dropping = learn and work.dropout.normals.size > 0
    _, tiles, units, width = data.targets.shape
    outputs = row_of(work.activity, len(work.matrices.starts), units, width)
    residual = row_of(work.deltas, 0, units, width)
    error = work.hits[0] = 0.0
    for tile in range(tiles):
        copy(tile_of(data.inputs, batch, tile), work.activity)
        _forward(work, width, tile * width, dropping)
        targets, valid = tile_of(data.targets, batch, tile), data.size - tile * width
        error += _score(work.softmax, outputs, targets, valid, residual, exact, work.hits)
        if learn:
            _backward(work, width, tile * width, dropping, partial if tile else gradient)
            for i in range(gradient.size if tile else 0):
                gradient[i] += partial[i]
    return error


@helper
def _score(
    softmax: bool | None,
    outputs: Floats,
    targets: Floats,
    valid: int,
    residual: Floats,
    exact: float,
    hits: Array,
) -> float:
    """Return the loss of the first `valid` examples. Write half its slope, and 0 for padding."""
    if softmax is not None:
        if softmax and (exact or outputs.shape[1] % LANES):
            return all_examples(outputs, targets, residual, exact if exact else 0.5, hits)
        if softmax:
            return in_lanes(outputs, targets, residual, hits)
    units, width = residual.shape
    for i in range(units):
        for e in range(width):
            difference = outputs[i, e] - targets[i, e]
            residual[i, e] = difference if e < valid else np.float32(0)
    return sum_of_squares(flat(residual))


@helper
def _forward(work: LayeredWork, width: int, first: int, dropping: bool) -> None:
    """Propagate the inputs in the first row of ``work.activity``, from the example `first` on."""
    unit, sizes = 0, work.matrices.sizes
    for k in range(len(sizes) - 1):
        matrix = layer_of(work.matrices, work.weights, k)
        rows, columns = matrix.shape
        if dropping:
            drop(work.dropout, k, row_of(work.activity, k, sizes[k], width), unit, first)
            unit += sizes[k]
        out = row_of(work.activity, k + 1, rows, width)
        multiply(matrix, row_of(work.activity, k, columns, width), out, None)
        activate(work.units, k, out)
        bias = window(out, out.size, (width,))
        for e in range(width):
            bias[e] = -1


@helper
def _backward(work: LayeredWork, width: int, first: int, dropping: bool, gradient: Single) -> None:
    """Backpropagate the residual in the first row of ``work.deltas``: a plastic layer gets δxᵀ."""
    turn, keep, matrices = 0, np.float32(1), work.matrices
    for k in range(len(matrices.starts) - 1, -1, -1):
        matrix = layer_of(matrices, work.weights, k)
        rows, columns = matrix.shape
        delta = row_of(work.deltas, turn, rows, width)
        if dropping:
            _drop_for_tanh(work.units, work, k, delta, first)
        through_units(
            work.units, k, flat(delta), flat(row_of(work.activity, k + 1, rows, width)), keep
        )
        if matrices.starts[k] < matrices.synapses:
            fed = row_of(work.activity, k, columns, width)
            correlate(delta, fed, layer_of(matrices, gradient, k))
        if matrices.starts[k] == 0:  # the lowest plastic layer
            return
        turn, keep = 1 - turn, np.float32(work.dropout.keep[k])
        multiply(matrix.T, delta, row_of(work.deltas, turn, columns, width), None)


@helper
def _drop_for_tanh(
    units: Indices | None, work: LayeredWork, k: int, back: Floats, first: int
) -> None:
    """A dropped tanh unit passes on 0, as one at its steepest does, so it is dropped again."""
    if units is None:
        return
    if units[k] == TANH:
        drop(work.dropout, k + 1, back, work.matrices.sizes[: k + 1].sum(), first)
