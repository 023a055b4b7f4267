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
        """Return the values, as one would type them: 0.3, and not 0.30000000000000004."""
        spaced = np.geomspace if self.spacing == "log" else np.linspace
        return as_typed(spaced(self.start, self.stop, self.count))


def as_typed(values: Array) -> Array:
    """Replace each value that is a decimal of up to twelve digits, but for rounding, by it."""
    size = np.abs(values).clip(1e-10, 1e11)  # the powers of ten below are then exact
    scale = 10.0 ** (11 - np.floor(np.log10(size)))
    short = np.rint(values * scale) / scale
    return np.where(abs(short - values) <= 2e-15 * abs(values), short, values)


def spread(count: int, most: int) -> Any:
    """Return at most `most` evenly spread indices below `count`, the first and last among them."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(int))
