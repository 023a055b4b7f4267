"""Losses: how a network's outputs y are scored against the targets y*.

Outputs and targets are (example, output). The error F is the loss summed over the examples.
"""

from abc import abstractmethod
from typing import Literal, TypeAlias

import numpy as np
import scipy  # its optimize is slow to import, and so loads on first use

from tutee._settings import Array, Settings


class Loss(Settings):
    """A loss with its two derivatives. The fields of a subclass are its constants."""

    @abstractmethod
    def value(self, outputs: Array, targets: Array) -> Array:
        """Return the sum over all examples, as an array without dimensions.

        The JAX engine differentiates this, so take functions from
        ``outputs.__array_namespace__()``. The other methods only ever get NumPy's arrays.
        """

    @abstractmethod
    def slope(self, outputs: Array, targets: Array) -> Array:
        """Return the first derivative in each output, (example, output)."""

    @abstractmethod
    def curvature(self, outputs: Array, targets: Array) -> Array:
        """Return the second derivatives in the outputs of each example.

        That is the diagonal, (example, output), if each output is scored by itself, and otherwise
        the whole matrix, (example, output, output).
        """

    def best_constant(self, targets: Array) -> Array:
        """Return the output with the least loss if every example gets the same, (output,).

        Without a closed form it is found by descent from the mean, which suits any convex loss.
        """

        def mean_loss(constant: Array) -> tuple[float, Array]:
            outputs = np.broadcast_to(constant, targets.shape)
            slope = self.slope(outputs, targets).mean(axis=0)
            return float(self.value(outputs, targets)) / len(targets), slope

        return scipy.optimize.minimize(mean_loss, targets.mean(axis=0), jac=True, tol=1e-10).x


class Square(Loss):
    """Σ‖y − y*‖², without a half (eq. S.1)."""

    def value(self, outputs: Array, targets: Array) -> Array:
        return ((outputs - targets) ** 2).sum()

    def slope(self, outputs: Array, targets: Array) -> Array:
        return 2 * (outputs - targets)

    def curvature(self, outputs: Array, targets: Array) -> Array:
        return np.full(outputs.shape, 2.0)

    def best_constant(self, targets: Array) -> Array:
        return targets.mean(axis=0)


LossName: TypeAlias = Literal["square"]
LOSSES: dict[str, Loss] = {"square": Square()}
"""The losses that a model can name."""


def curvature_product(curvature: Array, change: Array) -> Array:
    """Multiply each example's change of output by its `Loss.curvature`, in either form."""
    return curvature * change if curvature.ndim == 2 else np.vecdot(curvature, change[:, None, :])


def curvature_diagonal(curvature: Array) -> Array:
    """Return the diagonal of a `Loss.curvature` in either form, (example, output)."""
    return curvature if curvature.ndim == 2 else np.einsum("uii->ui", curvature)
