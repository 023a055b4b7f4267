"""The mean learning curve of a linear student over the runs' starts.

Errors here are per example: q = F/P is the squared distance from the solution. Its recursion is not
linear in q, so it is averaged over starts, never started from their mean.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from tutee._kernels.lanes import LANES
from tutee._settings import Array, Indices
from tutee.plasticity.networks.base import Shape
from tutee.plasticity.networks.examples import Ends
from tutee.plasticity.parts import Parts
from tutee.plasticity.rules import Rule
from tutee.plasticity.theory import formulae, recursions

_NORMAL = np.linspace(-4.2, 4.2, LANES)  # evenly spaced, since a curve has a knee where it settles
_CHANCES = np.exp(-(_NORMAL**2) / 2) / np.exp(-(_NORMAL**2) / 2).sum()


class Starts(NamedTuple):
    """Equally likely values of q at cycle 0, each with a variance about it."""

    mean: Array
    variance: Array

    def nodes(self) -> tuple[Array, Array]:
        """Return values of q and their chances."""
        if not self.variance.any():
            return self.mean, np.full(len(self.mean), 1 / len(self.mean))
        values = self._at(_NORMAL, _CHANCES)
        return values.ravel(), np.tile(_CHANCES / len(values), len(values))

    def quantiles(self, count: int) -> Array:
        """Return a row of equally likely values for each mean."""
        return self._at(ndtri((np.arange(count) + 0.5) / count), np.full(count, 1 / count))

    def _at(self, normal: Array, chances: Array) -> Array:
        """As for χ², the cube root of q is taken to be normal. The mean is kept exactly."""
        spread = np.sqrt(self.variance) / np.maximum(3 * self.mean, 1e-300)
        shape = np.maximum(1 + np.outer(spread, normal), 0) ** 3
        return shape * (self.mean / (shape @ chances))[:, None]


@dataclass(frozen=True)
class Student:
    """A linear network as the theory sees it."""

    rule: Rule
    synapses: int
    inputs: int
    """Those of the task."""
    outputs: int
    """Those that are scored."""
    examples: int

    @classmethod
    def of(cls, parts: Parts, rule: Rule, shape: Shape) -> "Student":
        task, full = parts.source.ends, parts.architecture.options.lift_error == "full"
        scored = Ends(*shape).outputs if full else task.outputs
        return cls(rule, math.prod(shape), task.inputs, scored, parts.source.n_fitted)

    @property
    def directions(self) -> int:
        """d, the number of directions in which the weights change the error."""
        return self.inputs * self.outputs

    @property
    def steady_distance(self) -> float:
        return formulae.steady_distance(self.rule, self.synapses, self.directions)

    @property
    def steady_error(self) -> float:
        return formulae.steady_error(self.rule, self.synapses, self.directions)

    @property
    def terms(self) -> recursions.Terms:
        rule, d = self.rule, float(self.directions)
        s2 = d * (rule.period * rule.gamma2) ** 2 / self.synapses
        s3 = d * rule.period * rule.gamma3**2
        unevenness = (self.inputs + 1) / self.examples  # that of a Wishart matrix
        return recursions.Terms(rule.period * rule.gamma1, rule.memory, s2, s3, d, unevenness)

    def follow(self, starts: Starts, cycles: Indices) -> recursions.Curves:
        """Return the theory's means over the starts at these cycles."""
        return recursions.stated(self.terms, *starts.nodes(), cycles)

    def neglected(self, starts: Starts, cycles: Indices, curve: Array) -> Array:
        """Return by what fraction the effects that the theory leaves out may move its curve."""
        finer = recursions.refined(self.renormalised().terms, *starts.nodes(), cycles)
        return abs(finer - curve) / np.maximum(curve, 1e-300)

    def renormalised(self) -> "Student":
        """Return it with the memory that n2 has, to order 1/N, when it is kept at length 1."""
        rho = self.rule.memory
        change = (1 - rho**2) * (3 * rho**2 - 2) / (2 * self.synapses)
        return replace(self, rule=self.rule.replace(memory=rho * (1 + change)))


def drawn_start(parts: Parts, rule: Rule, shape: Shape) -> Starts:
    """Return the mean and variance of q = ‖W − W*‖² for a network of this shape that is drawn.

    The teacher W* is independent of the drawn weights W, and of their pre-training.
    """
    drawn = Student.of(parts, rule, shape)
    entries, d = math.prod(parts.source.ends), drawn.directions
    gaussian = parts.architecture.options.linear_weights == "gaussian"
    teacher = entries * (1 if gaussian else 16 / drawn.inputs)  # the mean of ‖W*‖²
    own = d * (1 if gaussian else 16 / Ends(*shape).inputs)  # the mean of ‖W‖²
    # The square of a Gaussian entry has the variance 2, and that of a uniform one 0.8. A lift
    # mixes entries, and so makes them nearly Gaussian.
    flatness = 0 if gaussian else 1.2

    def start(own: float, own_scatter: float) -> Starts:
        """`own_scatter` is d times the relative variance of ‖W‖²."""
        variance = (2 - flatness) * teacher**2 / entries
        variance += (4 * teacher * own + own_scatter * own**2) / d
        return Starts(np.array([teacher + own]), np.array([variance]))

    fresh_scatter = 2 - flatness * d / drawn.synapses
    fresh = start(own, fresh_scatter)
    if not parts.pretraining:
        return fresh
    # Pre-training leaves W = U + x, for an unrelated teacher U. The part of x's first value that
    # remains points back along U, by U's share of that value.
    after = drawn.follow(fresh, np.array([parts.pretraining]))
    share = teacher / fresh.mean.item()
    trained = teacher - 2 * share * after.overlap.item() + after.error.item()
    noise = np.clip((after.error - after.overlap**2 / fresh.mean).item() / trained, 0, 1)
    return start(trained, fresh_scatter * (1 - noise) ** 2 + 4 * noise)  # settled noise has 4
