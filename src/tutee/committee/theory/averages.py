"""The Gaussian averages that learning needs, for each activation.

Covariances C and signs s have one leading axis. The error signal is e = Σ s_a g(u_a) + noise.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from tutee._settings import Array


class Accuracy(NamedTuple):
    """Upper bounds on relative errors."""

    averages: float = 0.0
    """In units of the largest average of a kind."""
    error: float = 0.0
    """Of the generalisation error, in which the averages largely cancel."""


class Products(ABC):
    """What every activation provides."""

    tolerance = 1e-11
    """The tolerance at which the N → ∞ equations are solved."""
    seconds_each = 1e-9
    """Roughly the cost of one average of four units."""
    rounding = 1e-15
    """A bound on the relative error by which two averages that should be equal may differ."""
    largest_overlap = 1e6
    """Fixed points are sought until the overlaps have grown by this factor."""

    @abstractmethod
    def products(self, C: Array) -> Array:
        """Return I2[a, b] = ⟨g_a g_b⟩."""

    def error_estimate(self, C: Array, s: Array, students: int) -> Accuracy:
        """Return how far the averages may be off, where that is more than rounding.

        With no `students` it covers `products` alone.
        """
        return Accuracy()


class Averages(Products):
    """An activation whose averages are computed before the compiled equations are called."""

    @abstractmethod
    def slopes(self, C: Array, students: int) -> tuple[Array, Array]:
        """Return ⟨g′_i g′_c⟩ and ⟨g″_i g_c⟩, for students i and all units c."""

    @abstractmethod
    def gated_squares(self, C: Array, s: Array, students: int) -> Array:
        """Return ⟨g′_i g′_k e²⟩ without label noise."""

    def learning(
        self, C: Array, s: Array, students: int, noise_variance: float
    ) -> tuple[Array, Array, Array]:
        """Return I2, U[i, b] = ⟨g′_i e u_b⟩, by Stein's lemma, and G[i, k] = ⟨g′_i g′_k e²⟩."""
        both, second = self.slopes(C, students)
        U = (both * s[:, None]) @ C + (second @ s[..., None]) * C[:, :students]
        G = self.gated_squares(C, s, students) + noise_variance * both[..., :students]
        return self.products(C), U, G


def variances(C: Array) -> Array:
    """Return the diagonals of a stack of matrices."""
    return np.diagonal(C, axis1=-2, axis2=-1)


def correlations(C: Array) -> tuple[Array, Array]:
    """Return the standard deviations, and the correlations; a silent unit has none."""
    deviation = np.sqrt(np.maximum(variances(C), 0))
    inverse = 1 / np.where(deviation > 0, deviation, np.inf)
    rho = np.clip(C * inverse[..., None] * inverse[..., None, :], -1, 1)
    return deviation, np.where(np.eye(C.shape[-1], dtype=bool), 1.0, rho)
