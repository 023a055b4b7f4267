"""Units: the function h = σ(z) that a layer applies to each of its summed inputs."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from tutee._settings import Array


@dataclass(frozen=True)
class Unit(ABC):
    """σ with its two derivatives, each applied to every entry of an array.

    The derivatives take the output h, not z, since that is what a forward pass keeps.
    """

    lowest, highest = -math.inf, math.inf
    """The limits of the output."""
    gain = 1.0
    """Random weights into the unit have the standard deviation gain/√fan-in."""
    learns_from_zero = False
    """Whether a unit whose weights are all zero, in and out, still has a gradient."""

    @abstractmethod
    def value(self, z: Array) -> Array:
        """Return σ(z). Take functions from ``z.__array_namespace__()``: z may be JAX's."""

    @abstractmethod
    def slope(self, h: Array) -> Array:
        """Return σ′(z), where h = σ(z)."""

    @abstractmethod
    def bend(self, h: Array) -> Array:
        """Return σ″(z), where h = σ(z)."""


class Sigmoid(Unit):
    """The logistic function σ(z) = 1/(1 + e^−z)."""

    lowest, highest = 0.0, 1.0
    gain, learns_from_zero = 4.0, True

    def value(self, z: Array) -> Array:
        xp = z.__array_namespace__()
        return 1 / (1 + xp.exp(-xp.maximum(z, -700)))  # three times as fast as expit

    def slope(self, h: Array) -> Array:
        return h * (1 - h)

    def bend(self, h: Array) -> Array:
        return h * (1 - h) * (1 - 2 * h)


class Tanh(Unit):
    """σ(z) = tanh z."""

    lowest, highest = -1.0, 1.0

    def value(self, z: Array) -> Array:
        return z.__array_namespace__().tanh(z)

    def slope(self, h: Array) -> Array:
        return 1 - h * h

    def bend(self, h: Array) -> Array:
        return -2 * h * (1 - h * h)


class ReLU(Unit):
    """σ(z) = max(z, 0). Both derivatives are taken to be 0 at the kink."""

    lowest, gain = 0.0, math.sqrt(2)

    def value(self, z: Array) -> Array:
        return z.__array_namespace__().where(z <= 0, 0.0, z)

    def slope(self, h: Array) -> Array:
        return (h > 0).astype(float)

    def bend(self, h: Array) -> Array:
        return np.zeros_like(h)


class Identity(Unit):
    """σ(z) = z, for linear outputs and for those that a softmax reads."""

    def value(self, z: Array) -> Array:
        return z

    def slope(self, h: Array) -> Array:
        return np.ones_like(h)

    def bend(self, h: Array) -> Array:
        return np.zeros_like(h)
