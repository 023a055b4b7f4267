"""Networks and their examples, in plain float64.

Weights are one flat vector: the layers' matrices, [output][input] with the bias last, row by row.
A bias is the weight of an extra input −1. Examples are rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from tutee._settings import Array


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
        return [0, *accumulate(rows * columns for rows, columns in self.shapes)]

    @property
    def synapses(self) -> int:
        return self.bounds[-1]

    def has_bias(self, layer: int) -> bool:
        return layer > 0 or self.first_bias

    def split(self, flat: Array) -> list[Array]:
        """View a flat vector as one matrix for each layer."""
        spans = zip(pairwise(self.bounds), self.shapes, strict=True)
        return [flat[start:stop].reshape(shape) for (start, stop), shape in spans]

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
        h = inputs
        for k, matrix in enumerate(self.split(weights)):
            x = h if masks is None else h * masks[k]
            if self.has_bias(k):
                x = np.hstack([x, np.full((len(x), 1), -1.0)])
            h = x @ matrix.T
            if not self.linear:
                h = 1 / (1 + np.exp(-np.maximum(h, -700)))  # three times as fast as expit
            elif self.readout is not None:
                h = h @ self.readout
            fed.append(x)
            outputs.append(h)
        return fed, outputs


def join(layers: Iterable[Array]) -> Array:
    """Flatten one matrix for each layer into a vector."""
    return np.concatenate([layer.ravel() for layer in layers])


def unit(vector: Array) -> Array:
    """Return the vector at length 1; zero stays zero."""
    length = np.linalg.norm(vector)
    return vector / length if length else vector
