"""The error and its exact first and second derivatives at one point, in float64.

For layer k: x is its input (with the −1), z = Wx, h = σ(z) and δ = ∂F/∂z, one row per example.
"""

from functools import cached_property, singledispatch

import numpy as np

from tutee._settings import Array
from tutee.plasticity.networks import Examples, Network, join

_TRACE_ENTRIES = 2**21  # entries of per-example matrices held at once


class Landscape:
    """F = Σ‖y − y*‖² around the given weights. Each quantity is computed when first read.

    Dropout `masks` enter the error and the gradient only.
    """

    def __init__(
        self, network: Network, weights: Array, examples: Examples, masks: list[Array] | None = None
    ) -> None:
        self.network, self.weights, self.examples = network, weights, examples
        self._masks = masks
        self._layers = network.split(weights)
        self._fed, self._outputs = network.forward(weights, examples.inputs, masks)
        self._residual = self._outputs[-1] - examples.targets
        self._twice = 2 * network.error_factor

    @cached_property
    def error(self) -> float:
        return self.network.error_factor * float(np.vdot(self._residual, self._residual))

    @cached_property
    def _slopes(self) -> list[Array]:
        """σ′ = h(1 − h) of each layer."""
        return [h * (1 - h) for h in self._outputs]

    @cached_property
    def _deltas(self) -> list[Array]:
        if self.network.linear:
            readout = self.network.readout
            delta = self._twice * self._residual
            return [delta if readout is None else delta @ readout.T]
        deltas = [self._twice * self._residual * self._slopes[-1]]
        for k in range(len(self._layers) - 1, 0, -1):
            delta = (deltas[0] @ self._layers[k][:, :-1]) * self._slopes[k - 1]
            deltas.insert(0, delta if self._masks is None else delta * self._masks[k])
        return deltas

    @cached_property
    def _bends(self) -> list[Array]:
        """σ″ ∂F/∂h = (1 − 2h) δ of each layer."""
        return [(1 - 2 * h) * d for h, d in zip(self._outputs, self._deltas, strict=True)]

    @cached_property
    def gradient(self) -> Array:
        return join(d.T @ x for d, x in zip(self._deltas, self._fed, strict=True))

    def weighted_gradient(self, shares: Array) -> Array:
        """Return Σ_u shares[u] · g_u, where g_u is the gradient of one example's error."""
        return join((d.T * shares) @ x for d, x in zip(self._deltas, self._fed, strict=True))

    @cached_property
    def example_norms(self) -> Array:
        """‖g_u‖ of every example."""
        pairs = zip(self._deltas, self._fed, strict=True)
        return np.sqrt(sum(np.vecdot(d, d) * np.vecdot(x, x) for d, x in pairs))

    def example_slopes(self, vector: Array) -> Array:
        """Return g_u · vector for every example."""
        parts = zip(self._deltas, self._fed, self.network.split(vector), strict=True)
        return np.sum([np.vecdot(d, x @ v.T) for d, x, v in parts], axis=0)

    def _changes(self, vector: Array) -> list[Array]:
        """Return the derivative of each layer's z along the vector."""
        changes: list[Array] = []
        for k, direction in enumerate(self.network.split(vector)):
            change = self._fed[k] @ direction.T
            if k:
                change += (self._slopes[k - 1] * changes[-1]) @ self._layers[k][:, :-1].T
            changes.append(change)
        return changes

    def hessian_product(self, vector: Array) -> Array:
        """Return Hv, by differentiating backpropagation along v (Pearlmutter, 1994)."""
        dz, directions = self._changes(vector), self.network.split(vector)
        if self.network.linear:
            readout = self.network.readout
            change = dz[0] if readout is None else dz[0] @ readout @ readout.T
            return self._twice * (change.T @ self._fed[0]).ravel()
        parts = []
        back = self._twice * self._slopes[-1] * dz[-1]  # the derivative of ∂F/∂h
        for k in reversed(range(len(dz))):
            d_delta = self._slopes[k] * back + self._bends[k] * dz[k]
            part = d_delta.T @ self._fed[k]
            if k:
                part[:, :-1] += self._deltas[k].T @ (self._slopes[k - 1] * dz[k - 1])
                back = d_delta @ self._layers[k][:, :-1] + self._deltas[k] @ directions[k][:, :-1]
            parts.append(part)
        return join(reversed(parts))

    def curvature(self, vector: Array) -> float:
        """Return vᵀHv."""
        return float(vector @ self.hessian_product(vector))

    @cached_property
    def hessian_trace(self) -> float:
        """Tr H = Σ ‖x_k‖² Tr M_k over layers and examples, with M_k the Hessian in z_k."""
        inputs, targets = self.examples
        if self.network.linear:
            return self._twice * targets.shape[1] * float(np.vdot(inputs, inputs))
        count = max(1, _TRACE_ENTRIES // max(self.network.sizes[1:]) ** 2)
        if len(self._layers) <= 2:  # no matrix M is needed
            count = len(inputs)
        return sum(self._trace(slice(i, i + count)) for i in range(0, len(inputs), count))

    def _trace(self, rows: slice) -> float:
        """Follow M_k = diag(σ′) AᵀM_{k+1}A diag(σ′) + diag(σ″ ∂F/∂h) back through the layers."""
        diagonal = self._twice * self._slopes[-1][rows] ** 2 + self._bends[-1][rows]
        matrix = None  # the last layer's M is diagonal
        trace = 0.0
        for k in reversed(range(len(self._layers))):
            x = self._fed[k][rows]
            trace += float(np.vecdot(x, x) @ diagonal.sum(axis=1))
            if k == 0:
                break
            a = self._layers[k][:, :-1]
            slope, bend = self._slopes[k - 1][rows], self._bends[k - 1][rows]
            if k == 1:  # only the diagonal of the first layer's M is needed
                inner = diagonal @ a**2 if matrix is None else ((matrix @ a) * a).sum(axis=1)
                diagonal = slope**2 * inner + bend
            else:
                matrix = a.T @ (diagonal[:, :, None] * a if matrix is None else matrix @ a)
                matrix *= slope[:, :, None] * slope[:, None, :]
                diagonal = np.einsum("uii->ui", matrix)  # a view
                diagonal += bend
        return trace


@singledispatch
def around(
    network: Network, weights: Array, examples: Examples, masks: list[Array] | None = None
) -> Landscape:
    """Return the landscape that suits a network. Users' own networks register theirs."""
    return Landscape(network, weights, examples, masks)
