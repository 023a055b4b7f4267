"""What a panel may be given: a prediction, a simulation, or one point of a sweep of either."""

from collections.abc import Container
from typing import Any

import numpy as np
import xarray as xr

from tutee._ensembles import has
from tutee._errors import InputError
from tutee._padding import one_point


def either(theory: Any, runs: Any, name: str, own: Container[str]) -> tuple[Any, Any, xr.Dataset]:
    """Return both results as single points, and the first that has `name`."""
    theory, runs = optional(theory, own, "theory"), optional(runs, own, "runs")
    if theory is not None and "diverged" in theory:
        raise InputError("The first argument is the theory. For a simulation alone, give None.")
    if theory is not None and runs is not None:
        _check_alike(theory, runs)
    for given in (theory, runs):
        if given is not None and has(given, name):
            return theory, runs, given
    raise InputError(f"This panel needs a prediction or a simulation that has {name}.")


def _check_alike(theory: xr.Dataset, runs: xr.Dataset) -> None:
    for dim in ("alpha", "network"):
        if theory.sizes.get(dim) != runs.sizes.get(dim):
            raise InputError(f"theory and runs differ along {dim}. Give both the same.")
    if "alpha" in theory.dims and not np.allclose(
        theory.alpha, runs.alpha, rtol=1e-9, atol=0, equal_nan=True
    ):
        raise InputError("theory and runs differ along alpha. Give both the same.")


def optional(result: Any, own: Container[str], key: str) -> Any:
    """Return one point, or None if nothing is given or a sweep has only padding there."""
    point = None if result is None else one_point(result, own, key)
    return point if point is not None and any(x.notnull().any() for x in point.values()) else None


def n_inputs(result: xr.Dataset) -> int:
    """Return N, which in a point of a sweep may be a coordinate."""
    return int(result["n_inputs"] if "n_inputs" in result else result.attrs["n_inputs"])
