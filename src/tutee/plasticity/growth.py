"""The two ways to grow a network without changing its function."""

from dataclasses import dataclass

import numpy as np

from tutee._settings import Array
from tutee.plasticity.networks import Examples, Network


def pad(weights: Array, small: Network, large: Network) -> Array:
    """Add sigmoid units whose weights are all zero. Bias columns stay last."""
    padded = np.zeros(large.synapses)
    for k, (old, new) in enumerate(zip(small.split(weights), large.split(padded), strict=True)):
        new[: len(old), : small.sizes[k]] = old[:, : small.sizes[k]]
        if small.has_bias(k):
            new[: len(old), -1] = old[:, -1]
    return padded


@dataclass(frozen=True, eq=False)
class Lift:
    """The semi-orthogonal lift of a linear network (eq. S.13): u → Bu, y* → Dy*, W → DWBᵀ."""

    B: Array
    D: Array

    @classmethod
    def draw(
        cls, small: tuple[int, ...], large: tuple[int, ...], generator: np.random.Generator
    ) -> "Lift":
        """Draw B and D uniformly among matrices of orthonormal columns, or I if nothing grows."""

        def columns(rows: int, count: int) -> Array:
            if rows == count:
                return np.eye(rows)
            q, r = np.linalg.qr(generator.standard_normal((rows, count)))
            return q * np.sign(np.diag(r))

        return cls(columns(large[0], small[0]), columns(large[1], small[1]))

    def after(self, first: "Lift") -> "Lift":
        return Lift(self.B @ first.B, self.D @ first.D)

    def weights(self, weights: Array) -> Array:
        return (self.D @ weights.reshape(self.D.shape[1], -1) @ self.B.T).ravel()

    def examples(self, examples: Examples, *, projected: bool = False) -> Examples:
        """Lift examples. The projected error keeps the targets and maps the outputs back."""
        inputs, targets = examples
        return Examples(inputs @ self.B.T, targets if projected else targets @ self.D.T)
