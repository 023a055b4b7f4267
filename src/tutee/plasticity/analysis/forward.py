"""`outputs`: what the layers of a network compute."""

from __future__ import annotations

import json
import numbers
from collections.abc import Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tutee._errors import InputError, brief
from tutee._settings import Array, checked
from tutee.plasticity.analysis.user_networks import Fed
from tutee.plasticity.networks.base import NetworkOptions
from tutee.plasticity.networks.catalogue import BUILT_IN, NetworkName, built_in
from tutee.plasticity.networks.losses import Loss, LossName
from tutee.plasticity.networks.matrices import MatrixNetwork
from tutee.plasticity.networks.vectors import join


def outputs(
    weights: Sequence[ArrayLike] | xr.DataArray,
    inputs: ArrayLike,
    *,
    network: NetworkName,
    layer: int = -1,
    loss: LossName | Loss = "square",
    first_bias: bool = False,
    readout: ArrayLike | None = None,
) -> Array:
    """Return the activity of one layer for some inputs: by default, the network's outputs.

    Args:
        weights: one matrix for each layer, as `final_weights` returns them; or the `weights` of
            a simulation, selected down to one network, replica and cycle.
        inputs: one example in each row, as the network receives them. `draw_task` gives those of
            a simulation, standardised or lifted.
        network: "linear", "sigmoid", "relu" or "tanh".
        layer: the layer of weights whose units are wanted. 0 is the first hidden layer.
        loss: that of the model. With "cross_entropy" the last layer gives the softmax.
        first_bias: whether the first layer has a bias column too.
        readout: D, from `draw_task`. A linear student with lifted outputs needs it under
            ``lift_error = "projected"``: what is scored is DᵀWu, and the weights alone give Wu.

    Returns:
        An array (example, unit).

    Examples:
        >>> weights = [[[1.0], [-1.0]], [[2.0, 3.0, 0.5]]]
        >>> outputs(weights, [[4.0]], network="relu", layer=0).tolist()
        [[4.0, 0.0]]
        >>> outputs(weights, [[4.0]], network="relu").item()  # 2·4 + 3·0 − 0.5
        7.5
    """
    if isinstance(weights, xr.DataArray) and "synapse" in weights.dims and network in BUILT_IN:
        weights = _matrices(weights, network, first_bias)
    given = checked(
        Fed,
        weights=weights,
        inputs=inputs,
        network=network,
        loss=loss,
        first_bias=first_bias,
        readout=readout,
    )
    chosen, count = given.read_out(), len(given.weights)
    whole = isinstance(layer, numbers.Integral) and not isinstance(layer, bool)
    if not whole or not -count <= layer < count:
        raise InputError(f"layer must be from {-count} to {count - 1}, not {brief(layer)}.")
    assert isinstance(chosen, MatrixNetwork)
    *hidden, last = chosen.forward(join(given.weights), given.inputs).outputs
    return [*hidden, chosen.options.loss.response(last)][layer]


def _matrices(flat: xr.DataArray, name: str, first_bias: bool) -> list[Array]:
    """Unpack one vector of a result, without the padding that makes it as long as the others."""
    if flat.ndim > 1 or "layers" not in flat.coords:
        raise InputError("weights must be of one network, replica and cycle. Choose with .sel().")
    sizes = tuple(json.loads(flat.layers.item()))
    network = built_in(name, NetworkOptions(first_bias=first_bias)).network(sizes)
    if (found := np.isfinite(flat.values).sum()) != network.size:
        raise InputError(
            f"weights has {found} finite numbers, and this network {network.size}. Give the "
            "model's network and first_bias, and a run that has not diverged."
        )
    return network.split(flat.values)
