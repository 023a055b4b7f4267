"""Weights as one flat float64 vector: the layers' matrices one after another, row by row."""

import hashlib
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from tutee._settings import Array

Pytree: TypeAlias = Any
"""Weights in the form in which users give them: a matrix for each layer of a built-in network, and
any nest of arrays for their own."""

WEIGHT_BOUND = 1e15
"""A student has diverged once the norm of its weights passes this, or is not a number."""


def join(layers: Iterable[Array]) -> Array:
    """Flatten one matrix for each layer into a vector."""
    return np.concatenate([layer.ravel() for layer in layers])


def unit(vector: Array) -> Array:
    """Return the vector at length 1; zero stays zero."""
    length = np.linalg.norm(vector)
    return vector / length if length else vector


def diverged(weights: Array) -> bool:
    """Tell whether weights have left `WEIGHT_BOUND`."""
    with np.errstate(over="ignore", invalid="ignore"):
        return not weights @ weights <= WEIGHT_BOUND**2


def fingerprint(weights: np.ndarray) -> int:
    """Return a 63-bit digest of an array."""
    return int.from_bytes(hashlib.sha256(weights.tobytes()).digest()[:8]) >> 1
