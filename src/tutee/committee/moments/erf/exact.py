"""The equations for erf units, written once and compiled for floats, for lanes and for jets."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from tutee._kernels.compiler import borrowed, kernel, specialised
from tutee._kernels.jets import Taylor, vector_of_any_kind
from tutee._kernels.lanes import LANES, from_lanes, to_lanes
from tutee._settings import Array
from tutee.committee.moments.base import Expansion, Means, Moments, Scatter, square_errors
from tutee.committee.moments.erf import averages
from tutee.committee.moments.erf.scatter import ExactScatter
from tutee.committee.moments.expansion import sampled_scatter
from tutee.committee.moments.pairs import unit_quadruples
from tutee.committee.moments.points import Rule
from tutee.committee.parts.drift import Constants, set_terms, split_terms
from tutee.committee.parts.layout import Point, unpack
from tutee.committee.parts.machine import Machine
from tutee.committee.parts.step import Products


@kernel
def _set_terms(constants: Constants, rate: float, flat_state: Array, flat_terms: Array) -> None:
    """Fill in packed `Terms`, which hold zeros, at one state of floats, lanes or jets."""
    constants, flat_state, flat_terms = borrowed((constants, flat_state, flat_terms))
    state, packed = vector_of_any_kind(flat_state), vector_of_any_kind(flat_terms)
    point, tasks = unpack(state, constants.places), constants.tasks
    K = point.heads.shape[1]
    terms = split_terms(packed, len(state), K)
    s = averages.signs(
        point.heads[tasks.head[constants.task]], tasks.teacher_outputs[constants.task]
    )
    means, I2 = averages.mean_products(point.C, s, K, constants.step.label_noise**2)
    for task in range(len(tasks.head)):
        s = averages.signs(point.heads[tasks.head[task]], tasks.teacher_outputs[task])
        terms.errors[task] = 0.5 * averages.quadratic(I2, s)
    set_terms(constants, rate, point, means, terms)


@kernel
def _mean_products(C: Array, s: Array, students: int, noise: float) -> Products:
    means, _ = averages.mean_products(C, s, students, noise)
    return means


def stacked_products(C: Array, s: Array, students: int, noise_variance: float) -> Products:
    """Return the mean products for stacks of covariances and signs."""
    found = (_mean_products(*each, students, noise_variance) for each in zip(C, s, strict=True))
    return Products(*map(np.stack, zip(*found, strict=True)))


class ErfMoments(Moments):
    """Exact, at the cost of K²(K + M)²/4 arcsines."""

    compiled = True

    @cached_property
    def _on_lanes(self) -> Callable[[Constants, float, Array, Array], None]:
        return specialised(_set_terms, self.machine.constants(0), 0.0, *np.zeros((2, 1, LANES)))

    def errors(self, points: Point) -> Array:
        errors = square_errors(self.machine, averages.pair_averages(points.C), points.heads)
        return np.maximum(errors, 0)  # rounding can leave −1e-16

    def means(self, points: Point, task: int) -> Means:
        machine = self.machine
        found = stacked_products(
            points.C,
            machine.tasks.signs(points.heads, task),
            machine.K,
            machine.step.label_noise**2,
        )
        return Means(self.errors(points), found)

    def seconds(self) -> float:
        return 1.5e-9 * unit_quadruples(self.machine)

    def terms(self, constants: Constants, rate: float, states: Array) -> Array:
        lanes = to_lanes(states)
        packed = np.zeros((len(lanes), self.size, LANES))
        for block, terms in zip(lanes, packed, strict=True):
            self._on_lanes(constants, rate, block, terms)
        return from_lanes(packed, len(states))

    def evaluator(self, constants: Constants) -> Callable[[float, Array], Array]:
        size, fill = self.size, specialised(_set_terms, constants, 0.0, np.zeros(1), np.zeros(1))

        def evaluate(rate: float, state: Array) -> Array:
            packed = np.zeros(size)
            fill(constants, rate, np.ascontiguousarray(state, float), packed)
            return packed

        return evaluate


class ErfExpansion(Expansion):
    """Exact derivatives, and the exact covariance of a step, whose cost grows as K⁸."""

    sampled = False

    def __init__(self, machine: Machine) -> None:
        self._machine, self._size = machine, ErfMoments(machine).size
        self._scatter = ExactScatter(machine)

    @cached_property
    def _on_jets(self) -> Callable[[Constants, float, Array, Array], None]:
        return specialised(_set_terms, self._machine.constants(0), 0.0, *np.zeros((2, 1, 3, LANES)))

    def along(
        self,
        constants: Constants,
        rate: float,
        state: Array,
        directions: Array,
        *,
        curves: bool = True,
    ) -> Taylor:
        line, groups = Taylor.line(state, directions), []
        for first in range(0, directions.shape[1], LANES):
            groups.append(np.zeros((self._size, len(line), LANES)))
            self._on_jets(constants, rate, line.jets(first), groups[-1])
        return Taylor.from_jets(groups, directions.shape[1])

    def scatter(self, constants: Constants, rate: float, state: Array) -> Scatter:
        return self._scatter(constants, rate, state)


class SampledScatterExpansion(ErfExpansion):
    """Exact derivatives, with the covariance of a step taken from a rule of points."""

    sampled = True

    def __init__(self, machine: Machine, rule: Rule) -> None:
        super().__init__(machine)
        self._rule = rule

    def along(
        self,
        constants: Constants,
        rate: float,
        state: Array,
        directions: Array,
        *,
        curves: bool = True,
    ) -> Taylor:
        """Slopes alone come from differences, which cost a fifth of what jets do."""
        if curves:
            return super().along(constants, rate, state, directions)
        evaluate, step = ErfMoments(self._machine).evaluator(constants), 2e-8
        value = evaluate(rate, state)
        ahead = np.array([evaluate(rate, state + step * direction) for direction in directions.T])
        return Taylor.line(value, (ahead - value).T / step)

    def scatter(self, constants: Constants, rate: float, state: Array) -> Scatter:
        return sampled_scatter(self._machine, self._rule, constants, rate, state)
