"""Evenly spaced values: those that files and arguments give, and those to show of many."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from tutee._errors import InputError
from tutee._settings import Array, Count, Number, Settings

MOST_VALUES = 10**7


class Range(Settings):
    """`count` values from `start` to `stop`, both included."""

    start: Number = 0.0
    stop: Number
    count: Annotated[Count, Field(ge=2, le=MOST_VALUES)]
    spacing: Literal["linear", "log"] = "linear"

    def __init__(self, **values: Any) -> None:
        if "step" in values:
            raise InputError("A range has no step. Give count, the number of values.")
        super().__init__(**values)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.start >= self.stop:
            raise InputError("stop must be greater than start.")
        if self.spacing == "log" and self.start <= 0:
            raise InputError('spacing = "log" needs a positive start.')
        return self

    def values(self) -> Array:
        """Return the values."""
        spaced = np.geomspace if self.spacing == "log" else np.linspace
        return spaced(self.start, self.stop, self.count)


def spread(count: int, most: int) -> Any:
    """Return at most `most` evenly spread indices below `count`, the first and last among them."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(int))
