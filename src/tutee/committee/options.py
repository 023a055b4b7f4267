"""The arguments of `Model` that have parts of their own."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from tutee._errors import InputError
from tutee._labels import ROWS, Axes
from tutee._settings import Array, Count, Matrix, NonNegative, Positive, Settings, Vector
from tutee.committee.overlaps import check_gram


class RandomStart(Settings):
    """Each replica draws the weights of its `students` from N(0, `variance`/N).

    The theory starts at Q = variance·I and R = 0, with the covariance of that draw.
    """

    students: Count
    variance: NonNegative


class Ordering(Settings):
    """The penalty of Barber, Saad and Sollich, eq. (15), which orders the students by length.

    The loss gains ½ Σ_j h(Q_{j+1,j+1} − Q_jj), with h(x) = ½(1 + erf(βx/√2)). The steepness β is

    * `beta` by default,
    * `beta`/√ε_g with ``adaptive="error"``,
    * `beta` over the mean of \\|dQ_ii/dτ\\| without the penalty with ``adaptive="gradient"``.

    Both divisors have the floor 1e-7, and both need the true overlaps with the teacher.
    """

    beta: Positive
    adaptive: Literal["error", "gradient"] | None = None

    def __init__(self, beta: Any = ..., adaptive: Any = None, **others: Any) -> None:
        super().__init__(**({} if beta is ... else {"beta": beta}), adaptive=adaptive, **others)


class Schedule(Settings):
    """A learning rate that passes through `rate` at the times `alpha`, and is flat outside them.

    Between two times it is constant (``"step"``), or linear in η (``"linear"``), in ln η
    (``"exponential"``) or in 1/η (``"inverse"``, the classic 1/α annealing).
    """

    _axes: ClassVar[Axes] = {"alpha": (ROWS,), "rate": (ROWS,)}

    alpha: Vector
    rate: Vector
    interpolation: Literal["step", "linear", "exponential", "inverse"] = "linear"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.alpha) != len(self.rate):
            raise InputError(
                f"alpha has {len(self.alpha)} entries and rate has {len(self.rate)}. "
                "Give one rate for each alpha."
            )
        check_times(self.alpha)
        if (self.rate < 0).any():
            raise InputError("rate must not be negative.")
        if self.interpolation in ("exponential", "inverse") and not self.rate.all():
            raise InputError(f'rate must be positive with interpolation "{self.interpolation}".')
        return self


class TeacherSwitch(Settings):
    """At time `alpha` a second teacher takes over.

    `overlaps` holds the dot products of the first teacher's units (rows) with the second's
    (columns). `T` and `teacher_output` describe the second teacher, with `Model`'s defaults.
    `R` is the students' starting overlap with it; by default they overlap it only as far as
    it lies in the first teacher's span.
    """

    _axes: ClassVar[Axes] = {
        "T": ("new teacher", "new teacher"),
        "overlaps": ("teacher", "new teacher"),
        "R": ("student", "new teacher"),
        "teacher_output": ("new teacher",),
    }

    alpha: NonNegative
    overlaps: Matrix
    T: Matrix | None = None
    teacher_output: Vector | None = None
    R: Matrix | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.T is None:
            self._fill("T", read_only(np.eye(self.overlaps.shape[1])))
        assert self.T is not None
        check_gram("T", self.T)
        self._fill("teacher_output", outputs("teacher_output", self.teacher_output, len(self.T)))
        return self


def check_times(alpha: Array) -> None:
    """Refuse times that are negative or out of order."""
    if alpha.min() < 0:
        raise InputError(f"alpha counts examples, so it cannot be {alpha.min():g}. Start from 0.")
    for i in np.flatnonzero(np.diff(alpha) <= 0)[:1]:
        raise InputError(
            f"alpha must increase, but {alpha[i + 1]:g} follows {alpha[i]:g}. "
            "Sort it and remove repeats."
        )


def outputs(name: str, given: Array | None, units: int) -> Array:
    """Return second-layer weights: those given, if they fit, or ones."""
    if given is None:
        return read_only(np.ones(units))
    if len(given) != units:
        raise InputError(f"{name} has {len(given)} entries. Give one per hidden unit: {units}.")
    return given


def read_only(array: Array) -> Array:
    """Freeze an array that a model will hold."""
    array.flags.writeable = False
    return array
