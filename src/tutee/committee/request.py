"""The keyword arguments of `predict` and `simulate`, and the checks that involve the model."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainSerializer, PlainValidator, StrictBool, model_validator

from tutee._ensembles import MOST_REPLICAS
from tutee._errors import InputError
from tutee._ranges import Range
from tutee._settings import Array, Count, Settings, Whole, finite_array
from tutee.committee import overlaps
from tutee.committee.model import Model
from tutee.committee.options import check_times
from tutee.committee.system import System

Engine = Literal["auto", "overlaps", "weights", "diffusion"]
Threads = Annotated[Count, Field(le=4096)]

_MOST_EXAMPLES = 2**53  # whole numbers beyond it are not exact in float64


def _times(value: Any) -> Array:
    if isinstance(value, Mapping):
        value = Range(**value).values()
    return finite_array([value] if np.isscalar(value) else value, 1)


Times = Annotated[Any, PlainValidator(_times), PlainSerializer(lambda a: a.tolist())]


class _Timed(Settings):
    alpha: Times

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_times(self.alpha)
        return self


class PredictRequest(_Timed):
    """The arguments of `predict`."""

    n_inputs: Count | None = None
    small_rate: StrictBool = False


class SimulateRequest(_Timed):
    """The arguments of `simulate`."""

    n_inputs: Count
    replicas: Annotated[Count, Field(le=MOST_REPLICAS)] = 1
    seed: Whole | None = None
    engine: Engine = "auto"
    reduce: StrictBool = False
    threads: Threads | None = None


def system_of(model: Model, *, small_rate: bool = False) -> System:
    """Return the system of what should be a model."""
    if not isinstance(model, Model):
        raise InputError(f"model must be a committee.Model, not {type(model).__name__}.")
    return System(model, small_rate=small_rate)


def check_inputs(system: System, n_inputs: int, alpha: Array) -> None:
    """Refuse an input dimension in which the model cannot exist, or that overflows the count."""
    model = system.model
    if model.inputs is not None and n_inputs != model.inputs.shape[1]:
        raise InputError(f"n_inputs must be {model.inputs.shape[1]}, the columns of inputs.")
    if n_inputs < (rank := overlaps.rank(system.T if model.start else system.C)):
        raise InputError(
            f"n_inputs = {n_inputs} is below the rank of the overlaps: no weights in so few "
            f"dimensions have them. Raise n_inputs to at least {rank}."
        )
    if alpha[-1] * n_inputs > _MOST_EXAMPLES:
        raise InputError(
            f"alpha * n_inputs is {alpha[-1] * n_inputs:.3g} examples, more than can be counted "
            f"exactly. Keep it under {_MOST_EXAMPLES:.1g}."
        )


def examples_at(model: Model, alpha: Any, n_inputs: int) -> NDArray[np.int64]:
    """Return αN rounded to a whole number of examples, or of batches."""
    return np.rint(np.multiply(alpha, n_inputs) / model.batch_size).astype(int) * model.batch_size
