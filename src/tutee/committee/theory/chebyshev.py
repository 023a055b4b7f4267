"""A solver for the stiff equations of wide networks: Runge-Kutta-Chebyshev, of order 2.

With K students, their common mode relaxes about K times faster than anything of interest. A step
of s stages is stable for 0.65 s² such relaxation times (Sommeijer, Shampine and Verwer, 1998). The
method is explicit, so it keeps every symmetry, which an implicit one's iterations would not.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.integrate import DenseOutput, OdeSolver

from tutee._settings import Array

_STABLE = 0.6  # times s² − 1; a little inside the limit
_STEPS_PER_LOOK = 12  # at the fastest rate
_NEGLIGIBLE = 1e-15


class _Stage(NamedTuple):
    """Y_j − y = last (Y_{j−1} − y) + earlier (Y_{j−2} − y) + h (slope f(Y_{j−1}) + first f(y))."""

    last: float
    earlier: float
    slope: float
    first: float
    time: float
    """That of Y_j, as a part of the step."""


@cache
def _stages(count: int) -> list[_Stage]:
    w0 = 1 + 2 / (13 * count**2)
    T, dT, ddT = ([Chebyshev.basis(j).deriv(n)(w0) for j in range(count + 1)] for n in range(3))
    w1 = dT[count] / ddT[count]
    b = [ddT[max(j, 2)] / dT[max(j, 2)] ** 2 for j in range(count + 1)]
    stages = [_Stage(0, 0, 0, b[1] * w1, b[1] * w1)]
    for j in range(2, count + 1):
        slope = 2 * b[j] * w1 / b[j - 1]
        first = -(1 - b[j - 1] * T[j - 1]) * slope
        stages.append(_Stage(slope * w0 / w1, -b[j] / b[j - 2], slope, first, w1 * ddT[j] / dT[j]))
    return stages


class _Cubic(DenseOutput):
    """Hermite's interpolant of one step."""

    def __init__(self, start: float, stop: float, ends: Array, slopes: Array) -> None:
        super().__init__(start, stop)
        rise, early, late = ends[1] - ends[0], *(slopes * (stop - start))
        self._powers = np.array(
            [ends[0], early, 3 * rise - 2 * early - late, early + late - 2 * rise]
        )

    def _call_impl(self, t: Array) -> Array:
        return np.polynomial.polynomial.polyval(
            (t - self.t_old) / (self.t - self.t_old), self._powers
        )


class ChebyshevSolver(OdeSolver):
    """Its error in a step is kept below a part of that step's own change.

    Args:
        tolerance: that part.
        relaxations: the longest step, in units of the fastest relaxation time.
        nudge: a change of the state from which the drift's response can be told.
    """

    t: float
    y: Array

    def __init__(
        self,
        drift: Callable[[float, Array], Array],
        start: float,
        state: Array,
        stop: float,
        *,
        tolerance: float,
        relaxations: float,
        nudge: float,
    ) -> None:
        super().__init__(drift, start, state, stop, vectorized=False)
        self._tolerance, self._relaxations, self._nudge = tolerance, relaxations, nudge
        self.jitter = 0.0
        """How much the drift jumps about, which no step resolves. It may be set between steps."""
        self.f: Array = self.fun(start, state)
        self._fastest_mode, self._steps = self.f, 0
        self._fastest_rate = self._look(6)
        self._next = math.sqrt(tolerance) / self._fastest_rate

    def _look(self, rounds: int) -> float:
        """Return a bound on the fastest rate, by the power method."""
        rate = 0.0
        for _ in range(rounds):
            direction = self._fastest_mode / (np.linalg.norm(self._fastest_mode) + 1e-300)
            self._fastest_mode = self.fun(self.t, self.y + self._nudge * direction) - self.f
            rate = float(np.linalg.norm(self._fastest_mode)) / self._nudge
        return 1.25 * rate + 1e-300

    def _attempt(self, step: float) -> Array:
        count = max(2, math.ceil(math.sqrt(1 + step * self._fastest_rate / _STABLE)))
        first, *others = _stages(count)
        earlier, last, time = np.zeros_like(self.y), step * first.first * self.f, first.time
        for stage in others:
            slope = self.fun(self.t + time * step, self.y + last)
            moved = (
                stage.last * last
                + stage.earlier * earlier
                + step * (stage.slope * slope + stage.first * self.f)
            )
            earlier, last, time = last, moved, stage.time
        return last

    def _step_impl(self) -> tuple[bool, str | None]:
        self._steps += 1
        if self._steps % _STEPS_PER_LOOK == 0:
            self._fastest_rate = self._look(2)
        for attempt in range(12):
            step = min(self._next, self._relaxations / self._fastest_rate, self.t_bound - self.t)
            change = self._attempt(step)
            slope = self.fun(self.t + step, self.y + change)
            error = abs(0.4 * step * (self.f + slope) - 0.8 * change).max()
            excess = error / (
                self._tolerance * abs(change).max() + step * self.jitter + _NEGLIGIBLE
            )
            self._next = step * np.nan_to_num(
                np.clip(0.8 / np.sqrt(excess + 1e-9), 0.2, 2), nan=0.2
            )
            if excess <= 1:
                self.y_old, self._old_slope = self.y, self.f
                self.y, self.f = self.y + change, slope
                self.t = self.t_bound if step == self.t_bound - self.t else self.t + step
                return True, None
            if attempt:
                self._fastest_rate = self._look(3)
        return False, "The step has become too short."

    def _dense_output_impl(self) -> _Cubic:
        ends, slopes = np.array([self.y_old, self.y]), np.array([self._old_slope, self.f])
        return _Cubic(self.t_old, self.t, ends, slopes)
