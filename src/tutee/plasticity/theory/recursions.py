"""The recursions for the error of a linear student, compiled for 16 starts at once.

With x the displacement from the solution in the d directions that matter, q = F/P is x·x for
white inputs, and m is x's overlap with the coming step of n2. Each cycle descends by Tγ1, and the
two noises add s2 = dT²γ2²/N and s3 = dTγ3² to q.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tutee._kernels.compiler import helper, kernel
from tutee._kernels.lanes import LANES, Lanes, any_lane, as_lanes, splat, total, where
from tutee._settings import Array, Indices

MOST_FOLLOWED = 2**26
"""A curve that has not come to rest is NaN from this cycle on."""

_STRETCH = 2**22  # cycles in one compiled call, so that Ctrl-C is heard
_AT_REST, _NEARLY_AT_REST = 1e-15, 1e-11  # the relative change in one cycle


class Terms(NamedTuple):
    """The constants of a cycle."""

    step: float
    """Tγ1."""
    rho: float
    s2: float
    s3: float
    d: float
    unevenness: float
    """The variance of the eigenvalues of the inputs' covariance, whose mean is 1."""


class Curves(NamedTuple):
    """Means over runs at some cycles."""

    error: Array
    """q."""
    overlap: Array
    """x·x(0)."""


def stated(terms: Terms, starts: Array, chances: Array, cycles: Indices) -> Curves:
    """Follow q from each of `starts`, with m = 0, and average with the `chances`. Each cycle

        r = √(qd/(d + 1)),   λ = 1 − Tγ1/r,
        (q, m) ← (q − 2Tγ1 r + T²γ1² + 2λm + s2 + s3,  ρ(λm + s2)),

    and the overlap shrinks by λ. λ is held above −1 and q above 0, which matters only where
    r ≫ Tγ1 has failed.
    """
    state = np.array([starts, 0 * starts, starts])
    return _follow(_stated, terms, state, chances, cycles)


def refined(terms: Terms, starts: Array, chances: Array, cycles: Indices) -> Array:
    """Return the mean q without two simplifications, to tell how much they matter.

    * The inputs are not white. Half of the directions get each of the eigenvalues h = 1 ± σ, and
      each half has its own q and m. Then F/P = Σhq, and the gradient's squared length is Σh²q.
    * The mean distance is r = √(Σh²q − V), where `stated` gives V, its variance between runs, the
      stationary r²/d from the start. Here V starts at 0, and with s for all that noise adds to q,
      V ← (1 − s/(2r²))² V + s/d.
    """
    state = np.array([starts / 2, starts / 2, 0 * starts, 0 * starts, 0 * starts])
    return _follow(_refined, terms, state, chances, cycles).error


def _follow(
    advance: Callable[..., int],
    terms: Terms,
    states: Array,
    chances: Array,
    cycles: Indices,
) -> Curves:
    """Drive a kernel over the columns of `states`, 16 at a time, and over the cycles."""
    curves = Curves(*np.zeros((2, len(cycles))))
    for first in range(0, len(chances), LANES):
        runs = np.arange(first, first + LANES)  # spare lanes repeat the last, and have no chance
        state = np.ascontiguousarray(states.take(runs, axis=1, mode="clip"))
        weights = chances.take(runs, mode="clip") * (runs < len(chances))
        row = cycle = 0
        while row < len(cycles) and cycle < MOST_FOLLOWED:
            row = advance(terms, state, weights[None], cycles, row, cycle, *curves)
            cycle += _STRETCH
        for curve in curves:
            curve[row:] = np.nan
    return curves


# A kernel advances `state` by a stretch from the cycle `first`, adds its weighted sums to the rows
# of the curves from `row` on, and returns the next row to fill. `state` has a row of lanes for each
# variable of the recursion, in the order in which the kernel unpacks it.


@kernel
def _stated(
    terms: Terms,
    state: Array,
    weights: Array,
    cycles: Indices,
    row: int,
    first: int,
    errors: Array,
    overlaps: Array,
) -> int:
    lanes, chance, step = as_lanes(state), as_lanes(weights)[0], terms.step
    q, m, overlap = lanes[0], lanes[1], lanes[2]
    for cycle in range(first, first + _STRETCH):
        if cycle == cycles[row]:
            errors[row] += total(chance * q)
            overlaps[row] += total(chance * overlap)
            row += 1
            if row == len(cycles):
                break
        r = math.sqrt(q * (terms.d / (terms.d + 1)))
        lam = where(2.0 * r > step, 1.0 - step / r, splat(-1.0 if step else 1.0))
        new_q = max(q - (2 * step) * r + 2.0 * lam * m + (step**2 + terms.s2 + terms.s3), 0.0)
        new_m = terms.rho * (lam * m + terms.s2)
        if not any_lane(abs(new_q - q) + abs(new_m - m) > _AT_REST * q):
            errors[row:] += total(chance * q)  # and the start is long forgotten
            return len(cycles)
        q, m, overlap = new_q, new_m, lam * overlap
    lanes[0], lanes[1], lanes[2] = q, m, overlap
    return row


@helper
def _half(terms: Terms, lam: Lanes, q: Lanes, m: Lanes) -> tuple[Lanes, Lanes]:
    """Return the next q and m of half of the directions, which descent shrinks by λ."""
    q = lam * (lam * q + 2.0 * m) + 0.5 * (terms.s2 + terms.s3)
    return q, terms.rho * (lam * m + 0.5 * terms.s2)


@kernel
def _refined(
    terms: Terms,
    state: Array,
    weights: Array,
    cycles: Indices,
    row: int,
    first: int,
    errors: Array,
    unused: Array,
) -> int:
    lanes, chance = as_lanes(state), as_lanes(weights)[0]
    low, high = 1 - math.sqrt(terms.unevenness), 1 + math.sqrt(terms.unevenness)
    q_low, q_high, m_low, m_high, V = lanes[0], lanes[1], lanes[2], lanes[3], lanes[4]
    for cycle in range(first, first + _STRETCH):
        error = low * q_low + high * q_high
        if cycle == cycles[row]:
            errors[row] += total(chance * error)
            row += 1
            if row == len(cycles):
                break
        square = max(low**2 * q_low + high**2 * q_high, terms.step**2)
        inverse = 1.0 / square
        rate = terms.step * math.sqrt(max(square - V, 0.0)) * inverse  # Tγ1 r / Σh²q
        noise = 2.0 * (m_low + m_high) + (terms.s2 + terms.s3)
        kept = max(1.0 - 0.5 * noise * inverse, 0.0)
        V = kept * kept * V + noise * (1 / terms.d)
        q_low, m_low = _half(terms, 1.0 - low * rate, q_low, m_low)
        q_high, m_high = _half(terms, 1.0 - high * rate, q_high, m_high)
        if not any_lane(abs(low * q_low + high * q_high - error) > _NEARLY_AT_REST * error):
            errors[row:] += total(chance * error)
            return len(cycles)
    lanes[0], lanes[1], lanes[2], lanes[3], lanes[4] = q_low, q_high, m_low, m_high, V
    return row
