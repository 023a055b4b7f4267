"""Networks and their examples, in plain float64.

Weights are one flat vector: the layers' matrices, [output][input] with the bias last, row by row.
A bias is the weight of an extra input −1. Examples are rows. `forward` also takes JAX's arrays.
"""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from tutee._settings import Array, finite_array


class Examples(NamedTuple):
    """Inputs and their targets."""

    inputs: Array
    targets: Array

    def rows(self, index: slice | np.ndarray) -> "Examples":
        return Examples(self.inputs[index], self.targets[index])


@dataclass(frozen=True, eq=False)
class Network:
    """A shape of network, and the error that it is judged by."""

    sizes: tuple[int, ...]
    linear: bool
    first_bias: bool = False
    error_factor: float = 1.0
    readout: Array | None = None
    """D of a lifted linear network under the projected error: its output is DᵀWu."""

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        pairs = enumerate(pairwise(self.sizes))
        return [(after, before + self.has_bias(k)) for k, (before, after) in pairs]

    @cached_property
    def bounds(self) -> list[int]:
        """Where each layer starts in the flat vector, and where the last one ends."""
        return [0, *accumulate(map(math.prod, self.shapes))]

    @property
    def synapses(self) -> int:
        return self.bounds[-1]

    def has_bias(self, layer: int) -> bool:
        return layer > 0 or self.first_bias

    def split(self, flat: Array) -> list[Array]:
        """View a flat vector as one matrix for each layer."""
        spans = zip(pairwise(self.bounds), self.shapes, strict=True)
        return [flat[start:stop].reshape(shape) for (start, stop), shape in spans]

    def arrange(self, flat: Array) -> Any:
        """Return a flat vector in the form in which users give weights."""
        return self.split(flat)

    def flatten(self, value: Any) -> Array:
        """Return a vector that is given flat or in that form, or raise `ValueError`."""
        if isinstance(value, list | tuple) and value and np.ndim(value[0]) == 2:
            layers = [finite_array(layer, 2) for layer in value]
            if [layer.shape for layer in layers] != self.shapes:
                raise ValueError(f"must have the shapes {self.shapes}.")
            return join(layers)
        if (flat := finite_array(value, 1)).size != self.synapses:
            raise ValueError(f"must have {self.synapses} entries, not {flat.size}.")
        return flat

    def outputs(self, weights: Array, inputs: Array, masks: list[Array] | None = None) -> Array:
        return self.forward(weights, inputs, masks)[1][-1]

    def draw(self, generator: np.random.Generator, *, gaussian: bool = False) -> Array:
        """Draw weights uniform on ±4√(3/i), with i the fan-in without the bias, or N(0, 1)."""
        if gaussian:
            return generator.standard_normal(self.synapses)
        return join(
            4 * np.sqrt(3 / fan_in) * generator.uniform(-1, 1, shape)
            for fan_in, shape in zip(self.sizes, self.shapes, strict=False)
        )

    def forward(
        self, weights: Array, inputs: Array, masks: list[Array] | None = None
    ) -> tuple[list[Array], list[Array]]:
        """Return each layer's input, with its −1, and its output. `masks` scale the inputs."""
        fed, outputs = [], []
        h, xp = inputs, weights.__array_namespace__()
        for k, matrix in enumerate(self.split(weights)):
            x = h if masks is None else h * masks[k]
            if self.has_bias(k):
                x = xp.hstack([x, xp.full((len(x), 1), -1.0)])
            h = x @ matrix.T
            if not self.linear:
                h = 1 / (1 + xp.exp(-xp.maximum(h, -700)))  # three times as fast as expit
            elif self.readout is not None:
                h = h @ self.readout
            fed.append(x)
            outputs.append(h)
        return fed, outputs


def join(layers: Iterable[Array]) -> Array:
    """Flatten one matrix for each layer into a vector."""
    return np.concatenate([layer.ravel() for layer in layers])


def fingerprint(weights: Array) -> int:
    """Return a 63-bit digest of weights."""
    return int.from_bytes(hashlib.sha256(weights.tobytes()).digest()[:8]) >> 1


def unit(vector: Array) -> Array:
    """Return the vector at length 1; zero stays zero."""
    length = np.linalg.norm(vector)
    return vector / length if length else vector
