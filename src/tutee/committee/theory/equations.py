"""The N → ∞ equations of one system during one stage. `parts.drift` states them."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tutee._kernels.compiler import plain
from tutee._kernels.jets import Taylor
from tutee._settings import Array
from tutee.committee.parts.drift import Terms, split_terms
from tutee.committee.parts.schedule import Stage
from tutee.committee.parts.step import Step
from tutee.committee.system import System


class Expanded(NamedTuple):
    """The terms at a state, their gradients, and Σ S_bc ∂_b ∂_c of them."""

    value: Terms
    gradient: Terms
    curvature: Terms


class Equations:
    """`step` replaces the system's own."""

    def __init__(self, system: System, stage: Stage, step: Step | None = None) -> None:
        self.system, self.stage = system, stage
        self.constants = system.constants(stage.task)._replace(step=step or system.step)

    @cached_property
    def packed(self) -> Callable[[float, Array], Array]:
        """The function from η and one state to the terms as one vector; quicker than `at`."""
        return self.system.moments.evaluator(self.constants)

    def split(self, packed: Array) -> Terms:
        """Return the terms in a packed array."""
        return plain(split_terms)(packed, self.system.P, self.system.K)

    def at(self, alpha: float, state: Array) -> Terms:
        """Evaluate at one state."""
        return self.split(self.packed(self.stage.rate(alpha), state))

    def at_many(self, alpha: float, states: Array) -> Terms:
        """Evaluate at each row of `states`; the terms end in an axis for the rows."""
        return self.split(self.system.moments.terms(self.constants, self.stage.rate(alpha), states))

    def along(
        self, alpha: float, state: Array, directions: Array, *, curves: bool = True
    ) -> Taylor:
        """Return the packed terms, with two derivatives along each column of `directions`."""
        rate = self.stage.rate(alpha)
        return self.system.expansion.along(self.constants, rate, state, directions, curves=curves)

    def expand(self, alpha: float, state: Array, S: Array) -> Expanded:
        """Second derivatives along the eigenvectors of S are all that its contraction needs."""
        variances, directions = np.linalg.eigh(S)
        value, slopes, curves = self.along(alpha, state, directions)
        return Expanded(*map(self.split, (value, slopes @ directions.T, curves @ variances)))

    def jacobian(self, alpha: float, state: Array) -> Array:
        """Return ∂drift_a/∂state_c: exactly if it is compiled, otherwise by differences."""
        identity, moments = np.eye(self.system.P), self.system.moments
        if moments.compiled:
            return self.split(self.along(alpha, state, identity).slope).drift
        step = moments.precision.difference_step * (1 + abs(state))
        ahead, behind = (self.at_many(alpha, state + d * step * identity).drift for d in (1, -1))
        return (ahead - behind) / (2 * step)
