"""Weights that pass between runs: final weights out, given weights in."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from tutee._errors import InputError
from tutee._settings import Array, Settings
from tutee.plasticity.datasets import unpacked
from tutee.plasticity.given import Layers
from tutee.plasticity.model import Model
from tutee.plasticity.networks import Network, fingerprint, join
from tutee.plasticity.own_model import OwnModel


class _Given(Settings):
    initial_weights: tuple[Layers, ...]


def final_weights(
    runs: xr.Dataset, *, network: int = 0, replica: int = 0, model: Model | None = None
) -> Any:
    """Return one student's weights, a matrix for each layer, from a run with `keep_weights`.

    For an `OwnModel`, give it as `model`; the result is then a pytree.
    """
    runs, settings = unpacked(runs)
    kept = _kept(runs, "runs")
    if not {"network", "first_bias"} <= settings.keys():
        raise InputError("runs do not record the kind of network. Simulate this point alone.")
    for key, label in (("network", network), ("replica", replica)):
        if label not in (labels := runs[key].values):
            raise InputError(f"{key} must be from {labels.min()} to {labels.max()}, not {label!r}.")
    sizes = tuple(json.loads(runs.layers.sel(network=network).item()))
    flat = kept.sel(network=network, replica=replica).values.copy()
    if model is not None:
        if json.loads(model.model_dump_json()) != settings:
            raise InputError("model is not the one that made runs. Give that one.")
        return model._network(sizes).arrange(flat)
    if settings["network"] == "own":
        raise InputError("runs do not hold the structure of your parameters. Add model=.")
    return Network(sizes, settings["network"] == "linear", settings["first_bias"]).split(flat)


def _kept(runs: xr.Dataset, key: str) -> xr.DataArray:
    if "weights" in runs and runs.weights.ndim < 3:
        raise InputError(
            f"{key} has lost a dimension. Give the whole result, or select with lists."
        )
    if "weights" not in runs:
        raise InputError(f"{key} holds no weights. Simulate with keep_weights=True.")
    return runs.weights


def given_weights(model: Model, given: Any, replicas: int) -> list[Array]:
    """Return each student's starting weights, (replica, synapse), or refuse them."""
    if isinstance(given, xr.Dataset):
        return _continued(model, given, replicas)
    form = "a pytree" if isinstance(model, OwnModel) else "a list of matrices"
    if not isinstance(given, Sequence) or len(given) != len(model.students):
        raise InputError(
            f"initial_weights must hold {form} for each of "
            f"the {len(model.students)} students, or be an earlier result with keep_weights=True."
        )
    flats = _pytrees(model, given) if isinstance(model, OwnModel) else _matrices(model, given)
    return [np.broadcast_to(flat, (replicas, flat.size)) for flat in flats]


def _pytrees(model: Model, given: Sequence[Any]) -> list[Array]:
    flats = []
    for i, (parameters, sizes) in enumerate(zip(given, model.students, strict=True)):
        try:
            flats.append(model._network(sizes).flatten(parameters))
        except ValueError as error:
            raise InputError(f"initial_weights[{i}] {error}") from None
    return flats


def _matrices(model: Model, given: Sequence[Any]) -> list[Array]:
    students = _Given(initial_weights=tuple(given)).initial_weights
    for i, (layers, sizes) in enumerate(zip(students, model.students, strict=True)):
        found, wanted = [layer.shape for layer in layers], model._network(sizes).shapes
        if found != wanted:
            raise InputError(
                f"initial_weights[{i}] has the shapes {found}, but the student {list(sizes)} "
                f"needs {wanted}: [output][input], with any bias last."
            )
    return [join(layers) for layers in students]


def _continued(model: Model, earlier: xr.Dataset, replicas: int) -> list[Array]:
    earlier, settings = unpacked(earlier, "initial_weights")
    kept = _kept(earlier, "initial_weights")
    for key in ("network", "first_bias"):
        if settings.get(key, getattr(model, key)) != getattr(model, key):
            raise InputError(f"initial_weights come from a model with another {key}. Match it.")
    if model.network == "linear" and "base" in settings:
        base = tuple(settings["base"] or model._ends)
        if base != (model.base or model._ends):
            raise InputError(
                f"initial_weights were lifted from base = {list(base)}, and a student sees its "
                "task through that lift. Give this model the same base."
            )
    if not np.isin(np.arange(replicas), earlier.replica).all():
        raise InputError(
            f"initial_weights lacks some of the replicas 0 to {replicas - 1}. Lower replicas."
        )
    kept = kept.sel(replica=np.arange(replicas)).transpose("network", "replica", "synapse")
    known, starts = earlier.layers.values.tolist(), []
    for sizes, synapses in zip(model.students, model.synapses, strict=True):
        if (label := str(list(sizes))) not in known:
            raise InputError(f"initial_weights has no student {label}. Remove it from students.")
        if earlier.synapses.values[known.index(label)] != synapses:
            raise InputError(f"initial_weights has another network of size {label}. Match it.")
        starts.append(kept.values[known.index(label), :, :synapses])
    return starts


def describe(given: Any) -> Any:
    """Return what stands for starting weights in the key of a sweep's point."""
    if given is None:
        return None
    if isinstance(given, xr.Dataset):
        kept = _kept(given, "initial_weights").transpose("network", "replica", "synapse")
        labels = [given.layers.values.tolist(), fingerprint(given.replica.values)]
        return {"labels": labels, "digest": fingerprint(kept.values)}
    students = _Given(initial_weights=tuple(given)).initial_weights
    return [{"digest": fingerprint(join(layers))} for layers in students]


def digest(start: Array) -> int:
    """Return a digest of one student's starting weights, reading a shared row only once."""
    return fingerprint(start if start.strides[0] else start[0])
