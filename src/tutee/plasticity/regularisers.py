"""Weight decay and dropout. Both decide at random by comparing a normal with a threshold."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from tutee._kernels.random import Streams, normals
from tutee._settings import Array
from tutee.plasticity.networks.base import Network


@dataclass(frozen=True)
class Decay:
    """Each weight shrinks by 2c/p with the probability p, so on average a cycle adds −2cw."""

    rate: float
    """c."""
    probability: float
    """p."""

    @property
    def shrink(self) -> float:
        """2c/p."""
        return 2 * self.rate / self.probability

    @property
    def stochastic(self) -> bool:
        return self.probability < 1

    @property
    def threshold(self) -> float:
        """A weight decays where its normal is below this; inf for every weight."""
        return float(ndtri(self.probability))

    def draw(self, weights: Array, stream: Streams) -> Array:
        """Draw what a cycle adds."""
        draws = normals(stream, weights.size) if self.stochastic else None
        return decay_of(weights, self.shrink, self.threshold, draws)


def decay_of(weights: Array, shrink: float, threshold: float, draws: Array | None) -> Array:
    """Return what a `Decay` adds, given a normal for each weight if it is stochastic."""
    change = -shrink * weights
    return change if draws is None else change * (draws < threshold)


@dataclass(frozen=True)
class Dropout:
    """The probabilities that a unit is silent for one example. Survivors are scaled up."""

    inputs: float
    hidden: float

    @property
    def active(self) -> bool:
        return self.inputs > 0 or self.hidden > 0

    def rates(self, network: Network) -> Array:
        """Return the probability for the units that feed each layer."""
        return np.array([self.inputs, *(self.hidden for _ in network.sizes[1:-1])])

    def masks(self, network: Network, examples: int, stream: Streams) -> list[Array]:
        """Return, for each layer's input, 0 for a dropped unit and 1/keep for a survivor."""
        widths = network.sizes[:-1]
        draws = np.split(normals(stream, sum(widths), examples), np.cumsum(widths)[:-1])
        layers = zip(draws, self.rates(network), strict=True)
        return [(z >= ndtri(rate)).T / (1 - rate) for z, rate in layers]
