"""Arguments that come with labels, as those of pandas and xarray do.

tutee computes with plain arrays. Before the labels are dropped, arguments that share an axis are
matched on it by name, so that a table with its columns in another order means what it says.
"""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from tutee._errors import InputError

Axes: TypeAlias = Mapping[str, tuple[str, ...]]
"""For each argument, what lies along each of its axes."""

ROWS, TEST_ROWS = "example", "test example"
"""Axes whose labels need not agree: a target may well come from a later row than its input."""

EXAMPLES: Axes = {"inputs": (ROWS, "input"), "targets": (ROWS, "output")}


class _Seen(NamedTuple):
    key: str
    labels: pd.Index


def matched(values: Mapping[str, Any], axes: Axes) -> dict[str, xr.DataArray]:
    """Return the labelled ones among the values, with each shared axis in one order."""
    arrays = {key: found for key in axes if (found := _labelled(key, values.get(key))) is not None}
    first: dict[str, _Seen] = {}
    meanings: dict[Hashable, str] = {"student": "student"}  # of dimensions, as results name them
    for key, array in arrays.items():
        _check_orientation(key, array, axes[key], meanings)
        for dim, axis in zip(array.dims, axes[key], strict=False):
            if dim in array.indexes:
                here = _Seen(key, array.indexes[dim])
                order = _order(first.setdefault(axis, here), here, axis)
                arrays[key] = arrays[key].isel({dim: order})
                if _are_positions(first[axis].labels):  # later names must agree among themselves
                    first[axis] = _Seen(key, arrays[key].indexes[dim])
    return arrays


def _labelled(key: str, value: Any) -> xr.DataArray | None:
    """Return a labelled container as xarray's, or None for any other value."""
    if not isinstance(value, pd.DataFrame | pd.Series):
        return value if isinstance(value, xr.DataArray) else None
    for name, kind in pd.DataFrame(value).dtypes.items():
        if kind.kind not in "biuf":  # categories, dates and text are not amounts
            raise InputError(f'{key} has {kind} values in the column "{name}". Give numbers only.')
    labels = {f"dim_{n}": index.to_flat_index().to_numpy() for n, index in enumerate(value.axes)}
    return xr.DataArray(value.to_numpy(float, na_value=np.nan), labels, list(labels))


def _check_orientation(
    key: str, array: xr.DataArray, axes: tuple[str, ...], meanings: dict[Hashable, str]
) -> None:
    """Refuse a matrix whose dimensions' names say that it is transposed, and note their meaning."""
    wanted = [ROWS if axis == TEST_ROWS else axis for axis in axes]
    known = [meanings.get(dim) for dim in array.dims]
    in_place = any(a == b for a, b in zip(known, wanted, strict=False))
    if array.ndim == 2 and not in_place and set(known) & set(wanted):
        raise InputError(
            f"{key} has the dimensions {array.dims}, but needs a row for each {axes[0]}. "
            "Transpose it, or the argument that it goes with."
        )
    for dim, axis in zip(array.dims, wanted, strict=False):
        if not str(dim).startswith("dim_"):  # xarray's name for a dimension without one
            meanings.setdefault(dim, axis)


def _order(first: _Seen, later: _Seen, axis: str) -> slice | np.ndarray:
    """Return the selection that puts an axis in the order in which it was first seen."""
    old, new = first.labels, later.labels
    if len(old) != len(new) or len(new) == 1 or old.equals(new):
        return slice(None)  # sizes are checked where they can be explained
    shuffled = old.is_unique and set(old) == set(new)
    if axis in (ROWS, TEST_ROWS):
        if shuffled:
            raise InputError(
                f"{later.key} has the rows of {first.key} in another order. Give both in one "
                "order, or as plain arrays to pair them as they stand."
            )
        return slice(None)
    if shuffled:
        return new.get_indexer(old)
    if _are_positions(old) or _are_positions(new):
        return slice(None)
    place = int(np.argmax(old != new))
    raise InputError(
        f'{later.key} calls {axis} {place} "{new[place]}", but {first.key} calls it '
        f'"{old[place]}". Give both the same names, or give plain arrays.'
    )


def _are_positions(labels: pd.Index) -> bool:
    """Tell whether these are the numbers that pandas gives to an axis without names."""
    return labels.equals(pd.RangeIndex(len(labels)))
