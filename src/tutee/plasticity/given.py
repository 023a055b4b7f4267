"""A network and examples that a user gives as arrays: checked, and made into a landscape."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator

from tutee._errors import InputError
from tutee._labels import EXAMPLES, Axes
from tutee._settings import Data, Matrix, Settings, Targets
from tutee.plasticity.autodiff import require_jax
from tutee.plasticity.checks import check_examples, check_outputs
from tutee.plasticity.engines import WEIGHT_BOUND
from tutee.plasticity.landscape import Landscape, around
from tutee.plasticity.networks import Examples, Network, join


def _layers(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = [value] if value.ndim == 2 else list(value)
    if not isinstance(value, list | tuple) or not value:
        raise ValueError("must be a list with one matrix, [output][input], for each layer.")
    return value


Layers = Annotated[tuple[Matrix, ...], BeforeValidator(_layers)]


class Point(Settings):
    """A user's network with its examples."""

    _axes: ClassVar[Axes] = EXAMPLES

    weights: Layers
    inputs: Data
    targets: Targets
    network: Literal["linear", "sigmoid"]
    first_bias: bool = False
    readout: Matrix | None = None

    def landscape(self) -> Landscape:
        """Return the error around this point, or refuse shapes that do not fit together."""
        check_examples(self.inputs, self.targets)
        linear = self.network == "linear"
        if linear and (len(self.weights) > 1 or self.first_bias):
            raise InputError("weights of a linear network is one matrix, without first_bias.")
        sizes = (self.inputs.shape[1], *(len(layer) for layer in self.weights))
        network = Network(sizes, linear, self.first_bias)
        for k, (layer, shape) in enumerate(zip(self.weights, network.shapes, strict=True)):
            if np.abs(layer).max() > WEIGHT_BOUND:
                raise InputError(
                    f"weights[{k}] passes {WEIGHT_BOUND:g}, as if diverged. Rescale it."
                )
            if layer.shape != shape:
                source = f"the rows of weights[{k - 1}]" if k else "the columns of inputs"
                bias = ", and one for the bias" if network.has_bias(k) else ""
                raise InputError(
                    f"weights[{k}] has {layer.shape[1]} columns. Give it {shape[1]}: "
                    f"one for each of {source}{bias}."
                )
        outputs = sizes[-1]
        if self.readout is not None:
            D = self.readout
            if not linear or len(D) != outputs or not np.allclose(D.T @ D, np.eye(D.shape[1])):
                raise InputError(
                    "readout must have orthonormal columns, and a row for each output of a "
                    "linear network."
                )
            network, outputs = replace(network, readout=D), D.shape[1]
        if self.targets.shape[1] != outputs:
            raise InputError(
                f"targets has {self.targets.shape[1]} columns. Give it {outputs}: "
                "one for each output of the network."
            )
        return Landscape(network, join(self.weights), Examples(self.inputs, self.targets))


class OwnPoint(Settings):
    """The examples of a user's own JAX function."""

    _axes: ClassVar[Axes] = EXAMPLES

    inputs: Data
    targets: Targets

    def landscape(self, function: Callable[[Any, Any], Any], weights: Any) -> Landscape:
        """Return the error of the function around these weights."""
        check_examples(self.inputs, self.targets)
        require_jax("A function as network")
        from tutee.plasticity.autodiff.own_network import own_network

        network = own_network(function, weights, "weights", self.inputs.shape[1])
        check_outputs("network(weights, input)", network.sizes[1], self.targets.shape[1])
        if network.drawn_by is not None:
            raise InputError("weights must be a pytree of arrays, not a function. Call it first.")
        flat = network.flatten(network.template)
        return around(network, flat, Examples(self.inputs, self.targets))
