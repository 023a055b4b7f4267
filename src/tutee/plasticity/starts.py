"""Weights that pass between runs: final weights out, given weights in."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from tutee._errors import InputError
from tutee._settings import Array, Settings
from tutee.plasticity.datasets import settings_of
from tutee.plasticity.diagnosis import Layers
from tutee.plasticity.model import Model
from tutee.plasticity.networks import Network, join


class _Given(Settings):
    initial_weights: tuple[Layers, ...]


def final_weights(runs: xr.Dataset, *, network: int = 0, replica: int = 0) -> list[Array]:
    """Return one student's weights, a matrix for each layer, from a run with `keep_weights`."""
    settings = settings_of(runs)
    kept = _kept(runs, "runs")
    for key, label in (("network", network), ("replica", replica)):
        if label not in (labels := runs[key].values):
            raise InputError(f"{key} must be from {labels.min()} to {labels.max()}, not {label!r}.")
    sizes = tuple(json.loads(runs.layers.sel(network=network).item()))
    shape = Network(sizes, settings["network"] == "linear", settings["first_bias"])
    return shape.split(kept.sel(network=network, replica=replica).values.copy())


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
    if not isinstance(given, Sequence) or len(given) != len(model.students):
        raise InputError(
            f"initial_weights must hold a list of matrices for each of the {len(model.students)} "
            "students, or be an earlier result with keep_weights=True."
        )
    students = _Given(initial_weights=tuple(given)).initial_weights
    for i, (layers, sizes) in enumerate(zip(students, model.students, strict=True)):
        found, wanted = [layer.shape for layer in layers], model._network(sizes).shapes
        if found != wanted:
            raise InputError(
                f"initial_weights[{i}] has the shapes {found}, but the student {list(sizes)} "
                f"needs {wanted}: [output][input], with any bias last."
            )
    flats = [join(layers) for layers in students]
    return [np.broadcast_to(flat, (replicas, flat.size)) for flat in flats]


def _continued(model: Model, earlier: xr.Dataset, replicas: int) -> list[Array]:
    settings, kept = settings_of(earlier, "initial_weights"), _kept(earlier, "initial_weights")
    for key in ("network", "first_bias"):
        if settings[key] != getattr(model, key):
            raise InputError(f"initial_weights come from a model with another {key}. Match it.")
    if not np.isin(np.arange(replicas), earlier.replica).all():
        raise InputError(
            f"initial_weights lacks some of the replicas 0 to {replicas - 1}. Lower replicas."
        )
    kept = kept.sel(replica=np.arange(replicas)).transpose("network", "replica", "synapse")
    known, starts = earlier.layers.values.tolist(), []
    for sizes, synapses in zip(model.students, model.synapses, strict=True):
        if (label := str(list(sizes))) not in known:
            raise InputError(f"initial_weights has no student {label}. Remove it from students.")
        starts.append(kept.values[known.index(label), :, :synapses])
    return starts


def describe(given: Any) -> Any:
    """Return what stands for starting weights in a result's provenance and in a point's key."""
    if given is None:
        return None
    if isinstance(given, xr.Dataset):
        kept = _kept(given, "initial_weights").transpose("network", "replica", "synapse")
        labels = [given.layers.values.tolist(), fingerprint(given.replica.values)]
        return {"labels": labels, "digest": fingerprint(kept.values)}
    students = _Given(initial_weights=tuple(given)).initial_weights
    return [{"digest": fingerprint(join(layers))} for layers in students]


def fingerprint(weights: Array) -> int:
    """Return a 63-bit digest of weights."""
    return int.from_bytes(hashlib.sha256(weights.tobytes()).digest()[:8]) >> 1
