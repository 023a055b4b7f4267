"""Units: the function h = σ(z) that a layer applies to each of its summed inputs."""

import math
from abc import ABC, abstractmethod

from tutee._settings import Array


class Unit(ABC):
    """σ with its two derivatives, each applied to every entry of an array.

    The derivatives take the output h, not z, since that is what a forward pass keeps.
    """

    lowest, highest = -math.inf, math.inf
    """The limits of the output."""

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

    def value(self, z: Array) -> Array:
        xp = z.__array_namespace__()
        return 1 / (1 + xp.exp(-xp.maximum(z, -700)))  # three times as fast as expit

    def slope(self, h: Array) -> Array:
        return h * (1 - h)

    def bend(self, h: Array) -> Array:
        return h * (1 - h) * (1 - 2 * h)
