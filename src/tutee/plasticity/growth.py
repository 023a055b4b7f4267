"""The two ways to grow a network without changing its function."""

from dataclasses import dataclass
from typing import Any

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
    """The semi-orthogonal lift of a linear network (eq. S.13): u → Bu, y* → Dy*, W → DWBᵀ.

    None stands for the identity, on a side that does not grow.
    """

    B: Array | None
    D: Array | None

    @classmethod
    def draw(
        cls, small: tuple[int, ...], large: tuple[int, ...], generator: np.random.Generator
    ) -> "Lift":
        """Draw B and D uniformly among matrices of orthonormal columns."""

        def columns(rows: int, count: int) -> Array | None:
            if rows == count:
                return None
            q, r = np.linalg.qr(generator.standard_normal((rows, count)))
            return q * np.sign(np.diag(r))

        return cls(columns(large[0], small[0]), columns(large[1], small[1]))

    def after(self, first: "Lift") -> "Lift":
        return Lift(_product(self.B, first.B), _product(self.D, first.D))

    def weights(self, matrix: Array) -> Array:
        """Return the lifted matrix, flat."""
        return _on_rows(self.B, _product(self.D, matrix)).ravel()

    def examples(self, examples: Examples, *, projected: bool = False) -> Examples:
        """Lift examples. The projected error keeps the targets and maps the outputs back."""
        inputs, targets = examples
        return Examples(
            _on_rows(self.B, inputs), targets if projected else _on_rows(self.D, targets)
        )


def _product(left: Any, right: Any) -> Any:
    return right if left is None else left if right is None else left @ right


def _on_rows(matrix: Array | None, rows: Array) -> Array:
    return rows.copy() if matrix is None else rows @ matrix.T
