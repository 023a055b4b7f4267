"""Ensembles in parts: splitting replicas, joining results, and reducing them to moments.

A *reduced* result has, for each variable `x` over replicas, `x_mean`, `x_std` and `x_se` (the
standard error of the mean). Flags such as `diverged` become counts.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from tutee._progress import Progress

MOST_REPLICAS = 10**9

_BLOCK = 16  # parts begin on whole blocks of lanes
_STATISTICS = {"mean": "mean", "std": "standard deviation", "se": "standard error"}


def split(replicas: int, numbers_each: int, *, reduce: bool, pieces: int = 1) -> list[range]:
    """Return consecutive parts of an ensemble in which a replica gives `numbers_each` numbers.

    Moments depend in their last digits on the parts, so those of a reduced ensemble depend on
    the settings alone. Others are cut into about `pieces`, or more if they are large.
    """
    size = min(2**21 // numbers_each, 2**14)
    if not reduce:
        size = min(size, -(-replicas // pieces))
    size = max(-(-size // _BLOCK), 1) * _BLOCK
    return [range(first, min(first + size, replicas)) for first in range(0, replicas, size)]


def in_parts(
    simulate_part: Callable[[range], xr.Dataset], parts: list[range], *, progress: bool
) -> xr.Dataset:
    """Simulate the parts one after another, and join them."""

    def results() -> Iterator[xr.Dataset]:
        with Progress("simulation", parts[-1].stop, shown=progress) as bar:
            for part in parts:
                bar.update(part.start, next_step=len(part))
                yield simulate_part(part)

    return join(results())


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
            result[name] = dims, values.values.sum(axis), {"long_name": f"count of: {about}"}
            continue
        for kind, data in moments(values.values, axis).items():
            result[f"{name}_{kind}"] = dims, data, {"long_name": f"{_STATISTICS[kind]} of: {about}"}
    return result


def moments(values: Any, axis: int = 0) -> dict[str, Any]:
    """Return the "mean", "std" and "se" of a plain array along an axis."""
    with np.errstate(all="ignore"):
        mean = values.mean(axis)
        squares = ((values - np.expand_dims(mean, axis)) ** 2).sum(axis)
    return _statistics(values.shape[axis], mean, squares)


def _statistics(count: int, mean: Any, squares: Any) -> dict[str, Any]:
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
        if variable.attrs.get("long_name", "").startswith("count of"):
            whole.variables[key].values = variable.values + part[key].values
        elif (name := str(key).removesuffix("_mean")) != key:
            a, b = variable.values, part[key].values
            with np.errstate(all="ignore"):
                squares = (b - a) ** 2 * (n * m / (n + m))
                for count, each in ((n, whole), (m, part)):
                    squares += (count - 1) * each[f"{name}_std"].values ** 2 if count > 1 else 0
                statistics = _statistics(n + m, a * (n / (n + m)) + b * (m / (n + m)), squares)
            for kind, data in statistics.items():
                whole.variables[f"{name}_{kind}"].values = np.asarray(data)
    whole.attrs["replicas"] = n + m
