"""One point of a sweep, made the same as the result of a single call."""

from collections.abc import Container
from typing import Any

import numpy as np
import xarray as xr

from tutee._errors import InputError


def one_point(result: Any, own: Container[str], key: str) -> xr.Dataset:
    """Return the argument `key` as a dataset, without the padding that a sweep may have given it.

    `own` holds the family's dimensions; any other belongs to a sweep.
    """
    result = result.to_dataset() if isinstance(result, xr.DataTree) else result
    if not isinstance(result, xr.Dataset):
        raise InputError(f"{key} must be a whole result, not a {type(result).__name__}.")
    if swept := [str(dim) for dim in result.dims if dim not in own]:
        raise InputError(f"{key} is a sweep over {', '.join(swept)}. Choose one point with .sel().")
    filled = {dim: np.zeros(size, bool) for dim, size in result.sizes.items()}
    for name, variable in result.variables.items():
        if name not in result.dims and variable.dtype.kind in "biuf":
            known = ~np.isnan(variable.values)
            for axis, dim in enumerate(variable.dims):
                filled[dim] |= known.any(axis=tuple(set(range(known.ndim)) - {axis}))
    return result.isel({d: at for d, at in filled.items() if not at.all()})
