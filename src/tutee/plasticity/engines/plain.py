"""The readable engine: NumPy in float64, one cycle at a time, straight from the equations.

The JAX engine applies `downhill`, `noise` and `shrinkage` to its own arrays.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from tutee._kernels.random import Streams, normals
from tutee._settings import Array
from tutee.plasticity.engines import diverged
from tutee.plasticity.landscape import Landscape, around
from tutee.plasticity.model import Model
from tutee.plasticity.networks import Examples, Network
from tutee.plasticity.nth_order import nth_order
from tutee.plasticity.rules import SGD, Rule
from tutee.plasticity.tasks import Problem


def normalised(model: Model, network: Network, vector: Array) -> Array:
    """Return x̂ in the model's norm; zero stays zero."""
    parts = network.split(vector) if model.norm == "layer_sum" else [vector]
    xp = vector.__array_namespace__()
    length = sum(xp.linalg.norm(part) for part in parts)
    return vector / xp.where(length != 0, length, 1)


def downhill(model: Model, network: Network, gradient: Array) -> Array:
    """Return the task-relevant part of an update that follows the gradient."""
    rule = model.rule
    if isinstance(rule, SGD):
        return -rule.learning_rate * gradient
    return -rule.period * rule.gamma1 * normalised(model, network, gradient)


def descent(model: Model, landscape: Landscape) -> Array:
    """Return the task-relevant part of a cycle's update."""
    rule, gradient = model.rule, landscape.gradient
    if isinstance(rule, SGD) or rule._order == 1 or not np.isfinite(gradient).all():
        return downhill(model, landscape.network, gradient)
    length = rule.period * rule.gamma1
    return length * nth_order(landscape, length, rule._order).direction


def noise(model: Model, network: Network, n2: Array, nu: Array, n3: Array) -> tuple[Array, Array]:
    """Return T γ2 n̂2 + √(NT) γ3 n̂3, and the advanced n2 that it used."""
    rule, rho = model.rule, model._memory
    assert isinstance(rule, Rule)
    n2, nu, n3 = (normalised(model, network, vector) for vector in (n2, nu, n3))
    n2 = rho * n2 + np.sqrt(1 - rho**2) * nu
    irrelevant = rule.period * rule.gamma2 * normalised(model, network, n2)
    return irrelevant + np.sqrt(n3.size * rule.period) * rule.gamma3 * n3, n2


def shrinkage(model: Model, weights: Array, draws: Array | None) -> Array:
    """Return −2cw or, given a normal for each weight, its stochastic form with the same mean."""
    p = model.decay_probability
    return -2 * model.weight_decay / p * weights * (True if draws is None else draws < ndtri(p))


def decay(model: Model, weights: Array, stream: Streams) -> Array:
    """Draw the decay of one cycle."""
    draws = normals(stream, weights.size) if model.decay_probability < 1 else None
    return shrinkage(model, weights, draws)


def dropout_masks(model: Model, network: Network, count: int, stream: Streams) -> list[Array]:
    """Return, for each layer's input, 0 for a dropped unit and 1/keep for a survivor."""
    widths = network.sizes[:-1]
    draws = np.split(normals(stream, sum(widths), count), np.cumsum(widths)[:-1])
    rates = [model.input_dropout] + [model.hidden_dropout] * (len(widths) - 1)
    return [(z >= ndtri(rate)).T / (1 - rate) for z, rate in zip(draws, rates, strict=True)]


class PlainEngine:
    """The twin that checks the compiled engine, and the home of the second-order rule."""

    stretch = 1

    def __init__(self, problem: Problem, weights: Array) -> None:
        self.weights = weights.copy()
        self._problem, self._model, self._network = problem, problem.task.model, problem.network
        self._streams = problem.streams()
        self._n2 = normals(self._streams[0], weights.size)
        self._block: Examples | None = None

    def load(self, block: Examples) -> None:
        self._block = block

    def advance(self, first: int, wanted: NDArray[np.bool_], errors: Array, cutoff: float) -> int:
        for t in range(len(wanted)):
            if wanted[t] or cutoff:
                for column, examples in enumerate((self._problem.fitted, self._problem.test)):
                    if examples is not None:
                        errors[t, column] = around(self._network, self.weights, examples).error
                if errors[t, 0] < cutoff:
                    return t
            with np.errstate(over="ignore", invalid="ignore"):
                self.weights += self._update(self._batch(first + t))
            if diverged(self.weights):
                return t + 1
        return len(wanted)

    def _batch(self, index: int) -> Examples:
        size = self._problem.task.batch
        if self._block is None or size is None:
            return self._problem.fitted
        return self._block.rows(slice(index * size, (index + 1) * size))

    def _update(self, batch: Examples) -> Array:
        model, network, streams = self._model, self._network, self._streams
        masks = None
        if model._drops:
            masks = dropout_masks(model, network, len(batch.inputs), streams[3])
        update = descent(model, around(network, self.weights, batch, masks))
        if isinstance(model.rule, Rule):
            nu, n3 = (normals(stream, network.synapses) for stream in streams[:2])
            added, self._n2 = noise(model, network, self._n2, nu, n3)
            update += added
        return update + decay(model, self.weights, streams[2])
