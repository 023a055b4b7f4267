"""The compiled loop over cycles, and the update. `plain.py` says the same in NumPy."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tutee._kernels.compiler import borrowed, helper, kernel
from tutee._kernels.random import Streams, fill_normal
from tutee._settings import Array
from tutee.plasticity.engines.gradients import evaluate
from tutee.plasticity.engines.products import Single, sum_of_squares, window
from tutee.plasticity.engines.tiles import Tiles


class Update(NamedTuple):
    """The coefficients of one cycle's update, and its state."""

    descent: float
    """T γ1; or for plain descent, the factor on half the gradient."""
    normalise: bool
    irrelevant: float
    """T γ2."""
    intrinsic: float
    """√(NT) γ3."""
    memory: float
    shrink: float
    """2c/p."""
    decay_threshold: float
    """A weight decays where its normal is below this; inf for every weight."""
    bound: float
    parts: NDArray[np.int64]
    """The norm is the sum of the Euclidean norms between these indices."""
    streams: Streams
    n2: Single
    fresh: Single
    """Room for one Gaussian vector, padded to whole lanes."""


@helper
def _per_norm(vector: NDArray[Any], parts: NDArray[np.int64]) -> float:
    """Return 1/‖x‖, or 0 for the zero vector."""
    length = 0.0
    for k in range(len(parts) - 1):
        length += math.sqrt(sum_of_squares(window(vector, parts[k], (parts[k + 1] - parts[k],))))
    return 1 / length if length != 0 else 0.0


@helper
def _apply(update: Update, weights: Array, gradient: NDArray[Any]) -> None:
    n2, fresh, parts = update.n2, update.fresh, update.parts
    down = update.descent * (_per_norm(gradient, parts) if update.normalise else 1.0)
    aside = jitter = 0.0
    keep = 1 - update.shrink
    if update.decay_threshold < math.inf:
        fill_normal(update.streams[2], fresh)
        for i in range(weights.size):
            weights[i] *= keep if fresh[i] < update.decay_threshold else 1.0
        keep = 1.0
    if update.irrelevant:
        fill_normal(update.streams[0], fresh)
        old = np.float32(update.memory * _per_norm(n2, parts))
        new = np.float32(math.sqrt(1 - update.memory**2) * _per_norm(fresh, parts))
        for i in range(weights.size):
            n2[i] = old * n2[i] + new * fresh[i]
        aside = update.irrelevant * _per_norm(n2, parts)
    if update.intrinsic:
        fill_normal(update.streams[1], fresh)
        jitter = update.intrinsic * _per_norm(fresh, parts)
    for i in range(weights.size):
        weights[i] = keep * weights[i] - down * gradient[i] + aside * n2[i] + jitter * fresh[i]


@kernel
def run_cycles(
    work: Any,
    update: Update,
    weights: Array,
    sets: tuple[Tiles, Tiles, Tiles],
    shared: bool,
    first: int,
    wanted: NDArray[np.bool_],
    errors: Array,
    cutoff: float,
) -> int:
    """Do what `Engine.advance` describes, with errors of the form Σ‖y − y*‖².

    `sets` are the batches, the fitted set and the test set, which may have no examples.
    `shared` says that the first two are the same, so that the gradient brings the error with it.
    """
    work, update, weights, sets = borrowed((work, update, weights, sets))
    batches, fitted, test = sets
    for t in range(len(wanted)):
        if work.dropout.normals.size:
            fill_normal(update.streams[3], work.dropout.normals)
        error = evaluate(work, weights, batches, (first + t) % len(batches.inputs), True)
        if not shared and (wanted[t] or cutoff > 0):
            error = evaluate(work, weights, fitted, 0, False)
        stopping = error < cutoff
        errors[t, 0] = error
        if test.size and (wanted[t] or stopping):
            errors[t, 1] = evaluate(work, weights, test, 0, False)
        if stopping:
            return t
        _apply(update, weights, work.gradient)
        if not sum_of_squares(weights) <= update.bound**2:
            return t + 1
    return len(wanted)
