"""The built-in kinds of network, by the names that users give as `network`."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias

from tutee.plasticity.networks.base import NetworkOptions
from tutee.plasticity.networks.layered import Layered
from tutee.plasticity.networks.linear import Linear
from tutee.plasticity.networks.matrices import MatrixArchitecture
from tutee.plasticity.networks.units import Identity, ReLU, Sigmoid, Tanh

NetworkName: TypeAlias = Literal["linear", "sigmoid", "relu", "tanh"]

BUILT_IN: dict[str, Callable[[NetworkOptions], MatrixArchitecture]] = {
    "linear": Linear,
    "sigmoid": partial(Layered, name="sigmoid", hidden=Sigmoid(), last=Sigmoid(), theory="sigmoid"),
    "relu": partial(Layered, name="relu", hidden=ReLU(), last=Identity(), theory=None),
    "tanh": partial(Layered, name="tanh", hidden=Tanh(), last=Identity(), theory=None),
}


def built_in(name: str, options: NetworkOptions | None = None) -> MatrixArchitecture:
    """Return an architecture by its name."""
    return BUILT_IN[name](options or NetworkOptions())


def _options_of_networks() -> dict[str, list[str]]:
    takers: dict[str, list[str]] = {}
    for name in BUILT_IN:
        for key in built_in(name).own_options:
            takers.setdefault(key, []).append(name)
    return takers


NETWORKS_TAKING = _options_of_networks()
"""For each argument of a model that only some kinds of network take, the names of those."""
