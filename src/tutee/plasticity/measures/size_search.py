"""The search for the size with the least mean ln F. It sees only numbers, not networks.

The logarithm keeps a stuck replica, whose error can be a hundred times the median, from deciding.
A cubic in x = ln N is fitted to each replica. It is fitted only near the minimum, because over a
wide range its misfit would soon exceed the interval; a quadratic's does so at once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from numpy.polynomial.polynomial import polyder, polyfit, polyval
from scipy.special import stdtrit

from tutee._ensembles import moments
from tutee._settings import Array, Indices
from tutee.plasticity.measures.size_range import LEAST_SIZES

Side: TypeAlias = Literal["smaller", "larger"]

Sample: TypeAlias = Callable[[Indices, range], Array]
"""Gives ln F, (size, replica), for some places in the grid and some replicas; inf if diverged."""

REPLICAS = (8, 16, 32, 64)
PILOT = range(REPLICAS[-1], REPLICAS[-1] + 4)
"""The replicas that choose the sizes are not used again."""

_REACH, _MARGIN = math.log(5), math.log(2.6)
_NARROW = 1.5  # the upper end of the interval over the lower
_MOST_MOVES = 6
_POINTS = 2001


@dataclass(frozen=True, eq=False)
class Fit:
    """The cubics of the replicas over some sizes."""

    places: Indices
    """Those of the sizes in the grid."""
    x: Array
    logs: Array
    """(size, replica)."""

    @cached_property
    def fine(self) -> Array:
        """Close values of x over the same range."""
        return np.linspace(self.x[0], self.x[-1], _POINTS)

    @cached_property
    def curve(self) -> Array:
        """The mean cubic at those."""
        return self._mean(3)

    @property
    def best(self) -> float:
        return math.exp(self.fine[self.curve.argmin()])

    @cached_property
    def trend(self) -> Array:
        """±1 where the replicas' slopes differ from zero by Student's t at 95%, and else 0."""
        middle, count = self.x.mean(), self.logs.shape[1]
        slopes = polyval(self.fine - middle, polyder(polyfit(self.x - middle, self.logs, 3)))
        slope = moments(slopes)
        clear = abs(slope["mean"]) > stdtrit(count - 1, 0.975) * slope["se"] + 1e-7  # rounding
        return np.sign(slope["mean"]) * clear

    @cached_property
    def ends(self) -> tuple[float | None, float | None]:
        """The nearest N on each side at which the error clearly rises away from `best`, if any.

        A cubic may turn up at its end while the errors still fall, so they must rise too.
        """
        lowest, means = self.curve.argmin(), self.logs.mean(axis=1)
        below = np.flatnonzero(self.trend[:lowest] < 0)
        above = lowest + np.flatnonzero(self.trend[lowest:] > 0)
        low = math.exp(self.fine[below[-1]]) if below.size and means.argmin() > 0 else None
        rises = means.argmin() < len(means) - 1
        return low, math.exp(self.fine[above[0]]) if above.size and rises else None

    @property
    def open_sides(self) -> list[Side]:
        sides: tuple[Side, Side] = ("smaller", "larger")
        return [side for side, end in zip(sides, self.ends, strict=True) if end is None]

    @property
    def falls_towards(self) -> Side | None:
        """The side on which the error is lowest at the last size, and clearly still falls."""
        lowest = self.curve.argmin()
        if lowest == 0 and self.trend[0] > 0 and "smaller" in self.open_sides:
            return "smaller"
        falling = lowest == _POINTS - 1 and self.trend[-1] < 0
        return "larger" if falling and "larger" in self.open_sides else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """It also holds a quartic's minimum: replicas may agree better than the two forms."""
        low, high = self.ends
        if low is None or high is None:
            return None
        if len(self.x) > LEAST_SIZES + 1:
            near = abs(self.fine - math.log(self.best)) < math.log(_NARROW)
            other = math.exp(self.fine[near][self._mean(4)[near].argmin()])
            low, high = min(low, other), max(high, other)
        return low, high

    @property
    def near_best(self) -> tuple[float, float]:
        """The sizes around `best` whose typical error is within 5% of its."""
        worse, lowest = self.curve > self.curve.min() + math.log(1.05), self.curve.argmin()
        run = self.fine[~worse & (worse.cumsum() == worse[:lowest].sum())]
        return math.exp(run[0]), math.exp(run[-1])

    def _mean(self, degree: int) -> Array:
        middle = self.x.mean()
        return polyval(self.fine - middle, polyfit(self.x - middle, self.logs.mean(axis=1), degree))


def search(sizes: Array, sample: Sample) -> Fit | None:
    """Return the last fit to a grid of increasing N, or None if too many sizes diverge."""
    x, count = np.log(sizes), len(sizes)
    places = np.rint(np.linspace(0, count - 1, max(count // 2 + 1, LEAST_SIZES))).astype(np.int64)
    if (pilot := _fit(x, places, sample, PILOT)) is None:
        pilot = _fit(x, np.arange(count), sample, PILOT)
    if pilot is None:
        return None
    first, last = pilot.x[[0, -1]]
    margin = min(_MARGIN, (last - first) / 2)
    centre = min(max(math.log(pilot.best), first + margin), last - margin)
    low, high, fit = centre - _REACH, centre + _REACH, None
    for _ in range(_MOST_MOVES):
        outside = np.maximum(np.maximum(low - x, x - high), 0)
        places = np.flatnonzero(outside <= np.sort(outside)[LEAST_SIZES - 1])
        if (fit := _refined(x, places, sample)) is None:
            return pilot if pilot.open_sides else None
        down = "smaller" in fit.open_sides and x[places[0]] > first
        up = "larger" in fit.open_sides and x[places[-1]] < last
        if not (down or up):
            break
        low, high = low - _MARGIN * down, high + _MARGIN * up
        if fit.falls_towards is not None:  # leave the far side behind
            low, high = low + _MARGIN * up, high - _MARGIN * down
    return fit


def _refined(x: Array, places: Indices, sample: Sample) -> Fit | None:
    """Double the replicas until the interval is narrow, or the minimum is clearly elsewhere."""
    fit = None
    for replicas in REPLICAS:
        if (fit := _fit(x, places, sample, range(replicas))) is None or fit.falls_towards:
            break
        (low, high), places = fit.ends, fit.places
        if low is not None and high is not None and high <= _NARROW * low:
            break
    return fit


def _fit(x: Array, places: Indices, sample: Sample, replicas: range) -> Fit | None:
    logs = sample(places, replicas)
    stable = np.isfinite(logs).all(axis=1)
    if stable.sum() < LEAST_SIZES:
        return None
    return Fit(places[stable], x[places[stable]], logs[stable])
