"""The compiled cross-entropy. Arrays are (class, example), and padding has targets of zero.

As in `losses.CrossEntropy`, the softmax's denominator is kept as 1 + rest.
"""

import math

import numpy as np

from tutee._kernels.compiler import helper
from tutee._kernels.functions import exp, log
from tutee._kernels.lanes import LANES, as_lanes, convert, splat, total, where
from tutee._settings import Array
from tutee.plasticity.engines.compiled.products import Floats, window


@helper
def one_example(
    outputs: Floats, targets: Floats, e: int, residual: Floats, factor: float, hits: Array
) -> float:
    """Return the loss of the example e in float64, write `factor` times its slope, count a hit.

    `residual` may be `outputs`.
    """
    first, best = 0, targets[0, e]
    for i in range(1, len(outputs)):
        first, best = i if outputs[i, e] > outputs[first, e] else first, max(best, targets[i, e])
    top, real = np.float64(outputs[first, e]), 1.0 if best > 0 else 0.0
    loss = rest = 0.0
    for i in range(len(outputs)):
        loss += targets[i, e] * (top - outputs[i, e])
        rest += 0.0 if i == first else math.exp(outputs[i, e] - top)
    for i in range(len(outputs)):
        excess = math.exp(outputs[i, e] - top) - targets[i, e] - targets[i, e] * rest
        residual[i, e] = real * factor * excess / (1 + rest)
    hits[0] += real if targets[first, e] == best else 0.0
    return loss + real * math.log1p(rest)


@helper
def all_examples(
    outputs: Floats, targets: Floats, residual: Floats, factor: float, hits: Array
) -> float:
    """Do the same for every example, and return the sum."""
    loss = 0.0
    for e in range(outputs.shape[1]):
        loss += one_example(outputs, targets, e, residual, factor, hits)
    return loss


@helper
def in_lanes(outputs: Floats, targets: Floats, residual: Floats, hits: Array) -> float:
    """Do the same with the factor ½, in float32, for whole lanes of examples.

    No probability falls below e^−40, which keeps products clear of subnormal numbers.
    """
    classes, width = outputs.shape
    shape, zero = (classes, width // LANES, LANES), splat(np.float32(0))
    z, t = as_lanes(window(outputs, 0, shape)), as_lanes(window(targets, 0, shape))
    out, losses, right = as_lanes(window(residual, 0, shape)), splat(0.0), zero
    for j in range(width // LANES):
        top, chosen, best = z[0, j], t[0, j], t[0, j]
        for i in range(1, classes):
            chosen = where(z[i, j] > top, t[i, j], chosen)
            top, best = max(top, z[i, j]), max(best, t[i, j])
        loss = lower = tied = zero
        for i in range(classes):
            gap = top - z[i, j]
            out[i, j] = share = exp(max(-gap, -40.0))
            loss += t[i, j] * gap
            lower, tied = lower + where(gap > 0.0, share, 0.0), tied + where(gap > 0.0, 0.0, share)
        rest, real = (tied - 1.0) + lower, where(best > 0.0, 1.0, zero)
        scale = 0.5 * real / (1.0 + rest)
        for i in range(classes):
            out[i, j] = scale * ((out[i, j] - t[i, j]) - t[i, j] * rest)
        series = rest * (1.0 - rest * (0.5 - rest * (1 / 3 - 0.25 * rest)))
        losses += convert(loss + real * where(rest < 0.05, series, log(1.0 + rest)), np.float64)
        right += where(chosen == best, real, zero)
    hits[0] += total(right)
    return total(losses)
