"""Compiled Σ‖y − y*‖² and half its gradient, on one batch.

Both kinds of network take the same arguments. With `learn` they apply dropout and write
Σ (y − y*)·∂y/∂w into ``work.gradient``; without it they only return the error.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from tutee._kernels.compiler import OPTIONS, helper, kernel
from tutee._kernels.functions import sigmoid
from tutee._kernels.lanes import LANES, as_lanes
from tutee._settings import Array
from tutee.plasticity.engines.products import Single, correlate, multiply, sum_of_squares, window
from tutee.plasticity.engines.tiles import Tiles


class Dropout(NamedTuple):
    """A unit is dropped where its normal falls below its layer's threshold."""

    normals: Single
    """(unit, example) for the units of all layers but the last; empty without dropout."""
    thresholds: Array
    keep: Array


class LinearWork(NamedTuple):
    """Space for a linear network, in float64."""

    gradient: Array
    dropout: Dropout
    readout: Array
    """D under the projected error, otherwise empty."""
    scratch: Array
    """Three rows, each large enough for one layer's activity or for the padded gradient."""
    transposed: Array
    """The inputs as (example, padded input) if every cycle has the same ones, otherwise empty.

    With so few examples, the gradient is twice as fast with the inputs in the lanes.
    """
    rows: NDArray[np.int64]
    """The `nonzero_rows` of those inputs, which `compress` leaves triangular."""
    transposed_rows: NDArray[np.int64]


class SigmoidWork(NamedTuple):
    """Space for a sigmoid network, in float32."""

    gradient: Single
    dropout: Dropout
    sizes: NDArray[np.int64]
    bounds: NDArray[np.int64]
    weights: Single
    partial: Single
    """One tile's share of the gradient."""
    activity: Single
    """A row for each layer's input and one for the output, each a flat (unit, example) matrix."""
    deltas: Single
    """Two such rows, used in turn."""


def evaluate(work: Any, weights: Array, data: Tiles, batch: int, learn: bool) -> float:
    """Call the function for this kind of work; compiled code only."""
    raise NotImplementedError


@overload(evaluate, jit_options=OPTIONS)
def _evaluate(work: Any, weights: Any, data: Any, batch: Any, learn: Any) -> Any:
    chosen: Any = _linear if work.instance_class is LinearWork else _sigmoid

    def call(work: Any, weights: Any, data: Any, batch: Any, learn: Any) -> Any:
        return chosen(work, weights, data, np.int64(batch), np.bool_(learn))  # no literal types

    return call


@helper
def _flat(array: NDArray[Any]) -> NDArray[Any]:
    return window(array, 0, (array.size,))


@helper
def _row(space: NDArray[Any], row: int, units: int, width: int) -> NDArray[Any]:
    """View the start of one row of a workspace as a (unit, example) matrix."""
    return window(space, row * space.shape[1], (units, width))


@helper
def _tile(array: NDArray[Any], batch: int, tile: int) -> NDArray[Any]:
    _, tiles, units, width = array.shape
    return window(array, (batch * tiles + tile) * units * width, (units, width))


@helper
def _copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    old, new = _flat(source), _flat(target)
    for i in range(old.size):
        new[i] = old[i]


@helper
def _drop(dropout: Dropout, layer: int, x: NDArray[Any], unit: int, first: int) -> None:
    """Apply dropout to x, whose corner is the given unit and example."""
    threshold, gain = dropout.thresholds[layer], 1 / dropout.keep[layer]
    examples = dropout.normals.shape[1]
    for i in range(len(x)):
        draws = window(dropout.normals, (unit + i) * examples + first, (examples - first,))
        for e in range(min(len(draws), x.shape[1])):
            x[i, e] *= gain if draws[e] >= threshold else 0.0


@kernel
def _linear(work: LinearWork, weights: Array, data: Tiles, batch: int, learn: bool) -> float:
    x, targets = _tile(data.inputs, batch, 0), _tile(data.targets, batch, 0)
    shape, width = (weights.size // len(x), len(x)), x.shape[1]
    if learn and work.dropout.normals.size:
        kept = _row(work.scratch, 2, len(x), width)
        _copy(x, kept)
        _drop(work.dropout, 0, kept, 0, 0)
        x = kept
    residual = full = _row(work.scratch, 0, shape[0], width)
    if learn and work.transposed.size:
        multiply(window(weights, 0, shape), x, full, work.rows)
    else:
        multiply(window(weights, 0, shape), x, full, None)
    if work.readout.size:
        residual = _row(work.scratch, 1, len(targets), width)
        np.dot(work.readout.T, full, residual)
    flat, wanted = _flat(residual), _flat(targets)
    for i in range(flat.size):
        flat[i] -= wanted[i]
    if learn:
        if work.readout.size:
            np.dot(work.readout, residual, full)
        gradient = window(work.gradient, 0, shape)
        if work.transposed.size:
            padded = _row(work.scratch, 2, shape[0], work.transposed.shape[1])
            multiply(full, work.transposed, padded, work.transposed_rows)
            for i in range(shape[0]):
                _copy(_row(padded, i, 1, shape[1]), _row(gradient, i, 1, shape[1]))
        else:
            correlate(full, x, gradient)
    return sum_of_squares(flat) + data.floor


@kernel
def _sigmoid(work: SigmoidWork, weights: Array, data: Tiles, batch: int, learn: bool) -> float:
    gradient, partial = work.gradient, work.partial
    _copy(weights, work.weights)
    dropping = learn and work.dropout.normals.size > 0
    _, tiles, units, width = data.targets.shape
    outputs = _row(work.activity, len(work.sizes) - 1, units, width)
    residual = _row(work.deltas, 0, units, width)
    error = 0.0
    for tile in range(tiles):
        _copy(_tile(data.inputs, batch, tile), work.activity)
        _forward(work, width, tile * width, dropping)
        targets, valid = _tile(data.targets, batch, tile), data.size - tile * width
        for i in range(units):
            for e in range(width):
                difference = outputs[i, e] - targets[i, e]
                residual[i, e] = difference if e < valid else np.float32(0)
        error += sum_of_squares(_flat(residual))
        if learn:
            _backward(work, width, partial if tile else gradient)
            for i in range(gradient.size if tile else 0):
                gradient[i] += partial[i]
    return error


@helper
def _layer(work: SigmoidWork, flat: Single, k: int) -> Single:
    rows, start = work.sizes[k + 1], work.bounds[k]
    return window(flat, start, (rows, (work.bounds[k + 1] - start) // rows))


@helper
def _forward(work: SigmoidWork, width: int, first: int, dropping: bool) -> None:
    """Propagate the inputs in the first row of ``work.activity``."""
    unit = 0
    for k in range(len(work.sizes) - 1):
        matrix = _layer(work, work.weights, k)
        rows, columns = matrix.shape
        if dropping:
            _drop(work.dropout, k, _row(work.activity, k, work.sizes[k], width), unit, first)
            unit += work.sizes[k]
        out = _row(work.activity, k + 1, rows, width)
        multiply(matrix, _row(work.activity, k, columns, width), out, None)
        lanes = as_lanes(window(out, 0, (-(-out.size // LANES), LANES)))
        for i in range(len(lanes)):
            lanes[i] = sigmoid(lanes[i])
        bias = window(out, out.size, (width,))
        for e in range(width):
            bias[e] = -1


@helper
def _backward(work: SigmoidWork, width: int, gradient: Single) -> None:
    """Backpropagate the residual in the first row of ``work.deltas``.

    A surviving unit passes on x = h/keep, so ∂x/∂z = x(1 − keep·x); that is 0 for a dropped one.
    """
    turn, keep = 0, np.float32(1)
    for k in range(len(work.sizes) - 2, -1, -1):
        matrix = _layer(work, work.weights, k)
        rows, columns = matrix.shape
        delta = _row(work.deltas, turn, rows, width)
        back, h = _flat(delta), _flat(_row(work.activity, k + 1, rows, width))
        for i in range(back.size):
            back[i] *= h[i] * (np.float32(1) - keep * h[i])
        correlate(delta, _row(work.activity, k, columns, width), _layer(work, gradient, k))
        if k:
            turn, keep = 1 - turn, np.float32(work.dropout.keep[k])
            multiply(matrix.T, delta, _row(work.deltas, turn, columns, width), None)
