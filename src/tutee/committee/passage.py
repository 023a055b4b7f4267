"""Escape times measured in a result."""

import numpy as np
import xarray as xr

from tutee._errors import InputError
from tutee._settings import Positive, Settings


class _Level(Settings):
    level: Positive


def escape_times(result: xr.Dataset, *, level: float) -> xr.DataArray:
    """Return the first α at which each run's error is below `level`.

    The time is interpolated between records, linearly in ln ε_g. A run that has not escaped by
    the last record gives infinity, so that no mean skips it; ``attrs["never"]`` counts those.
    """
    level = _Level(level=level).level
    if not isinstance(result, xr.Dataset) or not {"alpha", "error"} <= set(result.variables):
        raise InputError("result must be a dataset from predict, or from simulate without reduce.")
    error = result.error.transpose(..., "alpha")
    alpha, below = error.alpha.values, error.values < level
    after = below.argmax(axis=-1)[..., None]
    recorded = np.where(np.isnan(error.values), -1, np.arange(len(alpha)))
    before = np.take_along_axis(np.maximum.accumulate(recorded, axis=-1), after - 1, axis=-1)
    before = np.where((after > 0) & (before >= 0), before, after)
    high, low = (
        np.log(np.take_along_axis(error.values, index, axis=-1).clip(1e-300, 1e300))
        for index in (before, after)
    )
    part = (high - np.log(level)) / np.where(before < after, high - low, 1)
    times = alpha[before] + part * (alpha[after] - alpha[before])
    escaped = below.any(axis=-1)
    otherwise = np.where(np.isnan(error.values).all(axis=-1), np.nan, np.inf)  # a sweep's padding
    found = error.isel(alpha=0, drop=True).copy(data=np.where(escaped, times[..., 0], otherwise))
    found.attrs = {"long_name": "escape time", "level": level, "never": int(np.isinf(found).sum())}
    return found.rename("escape_time")
