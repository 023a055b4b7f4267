"""Examples: inputs and their targets, one example in each row."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BeforeValidator

from tutee._errors import InputError
from tutee._settings import Array, Data, Indices

_LARGEST_DATUM = 1e12


def _flattened(value: object) -> object:
    """Make each image, or other array, one row."""
    if isinstance(value, list | tuple) and value and np.array(value[0], dtype=object).ndim > 1:
        try:
            value = np.asarray(value)
        except ValueError:
            raise ValueError("holds images of different shapes. Give them all one.") from None
    if isinstance(value, np.ndarray) and value.ndim > 2 and value.size:
        return value.reshape(len(value), -1)
    return value


Inputs = Annotated[Data, BeforeValidator(_flattened)]
"""The field for inputs, with one example in each row or in each array along the first axis."""


class Ends(NamedTuple):
    """The numbers of inputs and of outputs."""

    inputs: int
    outputs: int


class Examples(NamedTuple):
    """Inputs (example, input) and their targets (example, output)."""

    inputs: Array
    targets: Array

    @property
    def ends(self) -> Ends:
        return Ends(self.inputs.shape[1], self.targets.shape[1])

    def rows(self, index: slice | Indices) -> "Examples":
        return Examples(self.inputs[index], self.targets[index])


def check_examples(inputs: Array, targets: Array, prefix: str = "") -> None:
    """Refuse inputs and targets that do not pair up, or that would overflow float32."""
    if len(inputs) != len(targets):
        raise InputError(
            f"{prefix}inputs has {len(inputs)} rows and {prefix}targets has {len(targets)}. "
            "Give one row for each example in both."
        )
    for key, array in (("inputs", inputs), ("targets", targets)):
        if (largest := np.abs(array).max()) > _LARGEST_DATUM:
            raise InputError(
                f"{prefix}{key} reaches {largest:.3g}, beyond {_LARGEST_DATUM:g}. Rescale it."
            )


def check_outputs(call: str, found: int, wanted: int) -> None:
    """Refuse a user's function whose outputs do not pair up with the targets."""
    if found != wanted:
        raise InputError(f"{call} returns {found} numbers, but a target has {wanted}. Match them.")
