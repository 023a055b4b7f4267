"""The compiled cross-entropy. Arrays are (class, example), and padding has targets of zero."""

import math

import numpy as np

from tutee._kernels.compiler import helper
from tutee._kernels.functions import exp, log
from tutee._kernels.lanes import LANES, as_lanes, convert, splat, total, where
from tutee._settings import Array
from tutee.plasticity.engines.compiled.products import Floats, window


@helper
def one_example(outputs: Floats, targets: Floats, e: int, residual: Floats, hits: Array) -> float:
    """Return the loss of the example e in float64, write half its slope, and count a hit.

    `residual` may be `outputs`.
    """
    top, chosen, best = np.float64(outputs[0, e]), targets[0, e], targets[0, e]
    for i in range(1, len(outputs)):
        if outputs[i, e] > top:
            top, chosen = np.float64(outputs[i, e]), targets[i, e]
        best = max(best, targets[i, e])
    loss = norm = 0.0
    for i in range(len(outputs)):
        loss += targets[i, e] * (top - outputs[i, e])
        residual[i, e] = share = math.exp(outputs[i, e] - top)
        norm += share
    real = 1.0 if best > 0 else 0.0
    for i in range(len(outputs)):
        residual[i, e] = 0.5 * (real * residual[i, e] / norm - targets[i, e])
    hits[0] += real if chosen == best else 0.0
    return loss + real * math.log(norm)


@helper
def all_examples(outputs: Floats, targets: Floats, residual: Floats, hits: Array) -> float:
    """Do the same for every example, and return the sum."""
    loss = 0.0
    for e in range(outputs.shape[1]):
        loss += one_example(outputs, targets, e, residual, hits)
    return loss


@helper
def in_lanes(outputs: Floats, targets: Floats, residual: Floats, hits: Array) -> float:
    """Do the same in float32, for 16 examples at a time."""
    classes, width = outputs.shape
    if width % LANES:
        return all_examples(outputs, targets, residual, hits)
    shape, zero = (classes, width // LANES, LANES), splat(np.float32(0))
    z, t = as_lanes(window(outputs, 0, shape)), as_lanes(window(targets, 0, shape))
    out, losses, right = as_lanes(window(residual, 0, shape)), splat(0.0), zero
    for j in range(width // LANES):
        top, chosen, best = z[0, j], t[0, j], t[0, j]
        for i in range(1, classes):
            chosen = where(z[i, j] > top, t[i, j], chosen)
            top, best = max(top, z[i, j]), max(best, t[i, j])
        loss = norm = zero
        for i in range(classes):
            loss += t[i, j] * (top - z[i, j])
            out[i, j] = share = exp(max(z[i, j] - top, -40.0))  # far from subnormal products
            norm += share
        real = where(best > 0.0, 1.0, zero)
        scale = 0.5 * real / norm
        for i in range(classes):
            out[i, j] = scale * out[i, j] - 0.5 * t[i, j]
        right += where(chosen == best, real, zero)
        losses += convert(loss + real * log(norm), np.float64)
    hits[0] += total(right)
    return total(losses)
