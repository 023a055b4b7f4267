"""What a panel may be given: a prediction, a simulation, or one point of a sweep of either."""

from collections.abc import Container
from typing import Any

import numpy as np
import xarray as xr

from tutee._ensembles import has
from tutee._errors import InputError


def either(theory: Any, runs: Any, name: str, own: Container[str]) -> tuple[Any, Any, xr.Dataset]:
    """Return both results as single points, and the first that has `name`.

    `own` holds the family's dimensions; any other belongs to a sweep.
    """
    theory, runs = _one_point(theory, own), _one_point(runs, own)
    for given in (theory, runs):
        if given is not None and has(given, name):
            return theory, runs, given
    raise InputError(f"This panel needs a prediction or a simulation that has {name}.")


def _one_point(result: Any, own: Container[str]) -> Any:
    """Return a dataset without the padding that a sweep may have given it."""
    if result is None:
        return None
    result = result.to_dataset() if isinstance(result, xr.DataTree) else result
    if not isinstance(result, xr.Dataset):
        raise InputError(f"A panel takes whole results, not a {type(result).__name__}.")
    if swept := [str(dim) for dim in result.dims if dim not in own]:
        raise InputError(f"This is a sweep over {', '.join(swept)}. Choose one point with .sel().")
    filled = {dim: np.zeros(size, bool) for dim, size in result.sizes.items()}
    for name, variable in result.variables.items():
        if name not in result.dims and variable.dtype.kind in "biuf":
            known = ~np.isnan(variable.values)
            for axis, dim in enumerate(variable.dims):
                filled[dim] |= known.any(axis=tuple(set(range(known.ndim)) - {axis}))
    return result.isel({d: at for d, at in filled.items() if not at.all()})
