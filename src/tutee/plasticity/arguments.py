"""The keyword arguments of `predict` and `simulate`."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
import xarray as xr
from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, StrictBool

from tutee._ensembles import MOST_REPLICAS
from tutee._errors import brief
from tutee._ranges import Range
from tutee._results import require_memory
from tutee._settings import Array, Count, Indices, Number, Settings, Whole, finite_array
from tutee.plasticity.engines.base import EngineName

MOST_CYCLES = 10**12


class _Range(Range):
    start: Whole = 0
    stop: Annotated[Whole, Field(le=MOST_CYCLES)]


def _cycles(value: object) -> Indices:
    """Return the cycles to record, from their last one, a list, or a range."""
    if isinstance(value, Mapping):
        value = np.unique(np.rint(_Range(**value).values()))
    every = np.isscalar(value) or getattr(value, "ndim", None) == 0
    if every and np.asarray(value).dtype.kind not in "iuf":
        raise ValueError(f"must be a number of cycles or a list of cycles, not {brief(value)}.")
    cycles = finite_array([value] if every else value, 1)
    if (bad := (cycles != np.rint(cycles)) | (cycles < 0) | (cycles > MOST_CYCLES)).any():
        raise ValueError(f"must be whole and from 0 to {MOST_CYCLES:.0e}, not {cycles[bad][0]:g}.")
    if (np.diff(cycles) <= 0).any():
        raise ValueError("must increase from one entry to the next. Sort it and remove repeats.")
    if not every:
        return cycles.astype(np.int64)
    require_memory(64 * cycles[0], f"Recording all {cycles[0]:g} cycles", "List fewer of them.")
    return np.arange(int(cycles[0]) + 1)


def _dump_cycles(cycles: Indices) -> int | list[int]:
    return int(cycles[-1]) if len(cycles) == cycles[-1] + 1 else cycles.tolist()


def _errors(value: object) -> Array:
    """Return starting errors as (network or 1, replica or 1)."""
    if isinstance(value, xr.Dataset):
        raise ValueError("must be numbers, not a whole result. Give its initial_error.")
    if isinstance(value, xr.DataArray):
        value = value if "network" in value.dims else value.expand_dims("network")
        value = value.transpose("network", ...).values
    if np.ma.is_masked(value):
        raise ValueError("has masked entries. Leave them out.")
    depth = np.array(value, dtype=object).ndim
    errors = finite_array(value if depth else [value], 2 if depth > 1 else 1)
    errors = errors.reshape(len(errors), -1)
    if (errors < 0).any():
        raise ValueError(f"must not be negative, as {errors.min():g} is.")
    return errors


Cycles = Annotated[Indices, PlainValidator(_cycles), PlainSerializer(_dump_cycles)]
InitialErrors = Annotated[Array, PlainValidator(_errors), PlainSerializer(lambda a: a.tolist())]
Cosine = Annotated[Number, Field(ge=1e-6, le=1)]
_Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: (v,) if isinstance(v, str) else v)]


class PredictRequest(Settings):
    """The arguments of `predict`, but for the starting weights."""

    cycles: Cycles
    initial_error: InitialErrors | None = None
    seed: Whole | None = None
    curvature_ratio: Number | None = None
    compensation_cosine: Cosine = 1.0


class SimulateRequest(Settings):
    """The arguments of `simulate`, but for the starting weights."""

    cycles: Cycles
    replicas: Annotated[Count, Field(le=MOST_REPLICAS)] = 1
    seed: Whole | None = None
    record: _Names = ()
    keep_weights: StrictBool = False
    engine: EngineName = "auto"
    reduce: StrictBool = False
    threads: Annotated[Count, Field(le=4096)] | None = None
