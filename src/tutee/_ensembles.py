"""Results over replicas: their moments, reducing them to those, and joining them from parts.

A *reduced* result has, for each variable `x` over replicas, `x_mean`, `x_std` and `x_se` (the
standard error of the mean). Flags such as `diverged` become counts. The attribute `statistic` says
which of these a variable is.
"""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from tutee._settings import Array

MOST_REPLICAS = 10**9

_STATISTICS = {
    "mean": "mean",
    "std": "standard deviation",
    "se": "standard error",
    "count": "count",
}


def replica_count(runs: xr.Dataset) -> int:
    """Return the size of an ensemble, reduced or not."""
    if "replica" in runs.dims:
        return runs.sizes["replica"]
    return int(runs["replicas"] if "replicas" in runs else runs.attrs["replicas"])


def has(runs: xr.Dataset, name: str) -> bool:
    """Tell whether an ensemble, reduced or not, holds a variable."""
    return name in runs or f"{name}_mean" in runs


def mean_and_se(runs: xr.Dataset, name: str) -> tuple[xr.DataArray, xr.DataArray]:
    """Return a variable's mean over replicas and its standard error, reduced or not."""
    if name in runs:
        return over_replicas(runs[name])
    return runs[f"{name}_mean"], runs[f"{name}_se"]


def over_replicas(values: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """Return the mean over replicas, skipping none, and its standard error (NaN for one)."""
    found = moments(values.values, values.get_axis_num("replica"))
    like = values.isel(replica=0, drop=True)
    return like.copy(data=found["mean"]), like.copy(data=found["se"])


def reduced(runs: xr.Dataset) -> xr.Dataset:
    """Reduce an ensemble. An infinite value makes all three statistics infinite."""
    count = runs.sizes["replica"]
    result = runs.drop_dims("replica").assign_attrs(replicas=count)
    for name, values in runs.data_vars.items():
        if "replica" not in values.dims:
            continue
        axis, about = values.get_axis_num("replica"), values.attrs.get("long_name", name)
        dims = [dim for dim in values.dims if dim != "replica"]
        if values.dtype == bool:
            result[name] = dims, values.values.sum(axis), _described("count", about)
            continue
        for kind, data in moments(values.values, axis).items():
            result[f"{name}_{kind}"] = dims, data, _described(kind, about)
    return result


def _described(statistic: str, quantity: object) -> dict[str, str]:
    return {"long_name": f"{_STATISTICS[statistic]} of: {quantity}", "statistic": statistic}


def moments(values: Array, axis: int = 0) -> dict[str, Array]:
    """Return the "mean", "std" and "se" of a plain array along an axis."""
    with np.errstate(all="ignore"):
        mean = values.mean(axis)
        squares = ((values - np.expand_dims(mean, axis)) ** 2).sum(axis)
    return _statistics(values.shape[axis], mean, squares)


def _statistics(count: int, mean: Array, squares: Array) -> dict[str, Array]:
    """Return what `moments` does, given the sum of the squared distances from the mean."""
    std = np.where(np.isinf(mean), np.inf, np.sqrt(squares / (count - 1 or np.nan)))
    return {"mean": mean, "std": std, "se": std / np.sqrt(count)}


def join(parts: Iterable[xr.Dataset]) -> xr.Dataset:
    """Join the parts of one ensemble, in order. Reduced ones are held one at a time."""
    rest = iter(parts)
    whole = next(rest)
    if "replica" in whole.dims:
        return xr.concat(
            [whole, *rest], "replica", data_vars="minimal", coords="minimal", compat="override"
        )
    whole = whole.copy(deep=True)
    for part in rest:
        _absorb(whole, part)
    return whole


def _absorb(whole: xr.Dataset, part: xr.Dataset) -> None:
    """Add a part's moments to the whole's, by the update of Chan, Golub and LeVeque."""
    n, m = replica_count(whole), replica_count(part)
    for key, variable in whole.data_vars.items():
        if variable.attrs.get("statistic") == "count":
            whole.variables[key].values = variable.values + part[key].values
        elif variable.attrs.get("statistic") == "mean":
            name = str(key).removesuffix("_mean")
            a, b = variable.values, part[key].values
            with np.errstate(all="ignore"):
                squares = (b - a) ** 2 * (n * m / (n + m))
                for count, each in ((n, whole), (m, part)):
                    squares += (count - 1) * each[f"{name}_std"].values ** 2 if count > 1 else 0
                statistics = _statistics(n + m, a * (n / (n + m)) + b * (m / (n + m)), squares)
            for kind, data in statistics.items():
                whole.variables[f"{name}_{kind}"].values = np.asarray(data)
    whole.attrs["replicas"] = n + m
