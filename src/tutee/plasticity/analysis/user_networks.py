"""A network and examples that a user gives as arrays: checked, and made into a landscape."""

from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

import numpy as np

from tutee._errors import InputError
from tutee._labels import EXAMPLES, Axes
from tutee._settings import Data, Matrix, Settings, Targets
from tutee.plasticity.networks.base import Landscape, Network, NetworkOptions
from tutee.plasticity.networks.catalogue import NetworkName, built_in
from tutee.plasticity.networks.examples import Examples, check_examples, check_outputs
from tutee.plasticity.networks.matrices import Layers, MatrixArchitecture
from tutee.plasticity.networks.vectors import WEIGHT_BOUND, Pytree, join
from tutee.plasticity.optional_jax import require_jax


class Point(Settings):
    """The matrices of a built-in network, with its examples."""

    _axes: ClassVar[Axes] = EXAMPLES

    weights: Layers
    inputs: Data
    targets: Targets
    network: NetworkName
    first_bias: bool = False
    readout: Matrix | None = None

    @cached_property
    def architecture(self) -> MatrixArchitecture:
        return built_in(self.network, NetworkOptions(first_bias=self.first_bias))

    def landscape(self) -> Landscape:
        """Return the error around this point, or refuse shapes that do not fit together."""
        check_examples(self.inputs, self.targets)
        network = self._network()
        outputs = network.ends.outputs
        if (D := self.readout) is not None:
            fits = self.architecture.lifts_task and len(D) == outputs
            if not fits or not np.allclose(D.T @ D, np.eye(D.shape[1])):
                raise InputError(
                    "readout must have orthonormal columns, and a row for each output of a "
                    "linear network."
                )
            network, outputs = network.with_readout(D), D.shape[1]
        if self.targets.shape[1] != outputs:
            raise InputError(
                f"targets has {self.targets.shape[1]} columns. Give it {outputs}: "
                "one for each output of the network."
            )
        return network.landscape(join(self.weights), Examples(self.inputs, self.targets))

    def _network(self) -> Network:
        """Return the network that has a unit for each row of the matrices."""
        self.architecture.check_depth(len(self.weights))
        sizes = (self.inputs.shape[1], *(len(layer) for layer in self.weights))
        network = self.architecture.network(sizes)
        for k, (layer, (_, columns)) in enumerate(zip(self.weights, network.shapes, strict=True)):
            if np.abs(layer).max() > WEIGHT_BOUND:
                raise InputError(
                    f"weights[{k}] passes {WEIGHT_BOUND:g}, as if diverged. Rescale it."
                )
            if layer.shape[1] != columns:
                source = f"the rows of weights[{k - 1}]" if k else "the columns of inputs"
                bias = ", and one for the bias" if network.has_bias(k) else ""
                raise InputError(
                    f"weights[{k}] has {layer.shape[1]} columns. Give it {columns}: "
                    f"one for each of {source}{bias}."
                )
        return network


class OwnPoint(Settings):
    """The examples of a user's own JAX function."""

    _axes: ClassVar[Axes] = EXAMPLES

    inputs: Data
    targets: Targets

    def landscape(self, function: Callable[..., Pytree], weights: Pytree) -> Landscape:
        """Return the error of the function around these weights."""
        check_examples(self.inputs, self.targets)
        require_jax("A function as network")
        from tutee.plasticity.networks.own import own_network

        examples = Examples(self.inputs, self.targets)
        network = own_network(function, weights, "weights", examples.ends.inputs, NetworkOptions())
        check_outputs("network(weights, input)", network.ends.outputs, examples.ends.outputs)
        if network.drawn_by is not None:
            raise InputError("weights must be a pytree of arrays, not a function. Call it first.")
        return network.landscape(network.flatten(network.template), examples)
