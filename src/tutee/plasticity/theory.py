"""The formulae for the best size, and the corrected theory of linear networks.

The corrected theory follows the distance r from the solution in the d directions on which the
error depends: the task's inputs times the outputs that are scored. N counts all weights.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tutee._kernels.compiler import kernel
from tutee._settings import Array
from tutee.plasticity.rules import Rule

MOST_FOLLOWED = 2**26


def _quotient(top: float, bottom: float) -> float:
    """Return top/bottom as bottom falls to 0 from above, with 0/0 = 0."""
    return top / bottom if bottom else math.copysign(math.inf, top) if top else 0.0


def published_linear_optimum(rule: Rule) -> float:
    """Return N* = T(γ2² − γ1²)/γ3² (eq. S.20), which is negative for γ1 > γ2.

    Examples:
        >>> round(published_linear_optimum(Rule(gamma1=0.05, gamma2=1, gamma3=0.05)), 6)
        399.0
    """
    return _quotient(rule.period * (rule.gamma2**2 - rule.gamma1**2), rule.gamma3**2)


def published_sigmoid_optimum(rule: Rule, base: int) -> float:
    """Return N* = a/2 + √(a²/4 + Tγ1²N0/γ3²), with a = Tγ2²/γ3² (eq. S.23b)."""
    half = _quotient(rule.period * rule.gamma2**2, rule.gamma3**2) / 2
    rest = _quotient(rule.period * rule.gamma1**2 * base, rule.gamma3**2)
    return half + math.hypot(half, math.sqrt(rest))


def linear_optimum_given(rule: Rule, C: float) -> float:
    """Return N* = γ2²/(Cγ1² + γ3²/T) (eq. S.18)."""
    return _quotient(rule.gamma2**2, C * rule.gamma1**2 + rule.gamma3**2 / rule.period)


def sigmoid_optimum_given(rule: Rule, C: float, base: int) -> float:
    """Return N* = T(γ2² + C N0 γ1²)/γ3² (eq. S.23a)."""
    return _quotient(rule.period * (rule.gamma2**2 + C * base * rule.gamma1**2), rule.gamma3**2)


def corrected_optimum(rule: Rule, rho: float) -> float:
    """Return N* = (Tγ2²/γ3²)(1 + ρ)/(1 − ρ), to leading order, for lifts of equal proportions.

    γ1 drops out because the lift leaves ĝᵀHĝ unchanged, and memory makes n2 diffuse faster.
    """
    return _quotient(rule.period * rule.gamma2**2, rule.gamma3**2) * (1 + rho) / (1 - rho)


def steady_distance(rule: Rule, rho: float, n: float, d: float) -> float:
    """Return the stationary r.

    It solves r = [Tγ1² + d(κTγ2²/N + γ3²)]/(2γ1), κ = (1 + ρλ)/(1 − ρλ), λ = 1 − Tγ1/r.
    Multiplied out this is a quadratic in r, whose larger root is where iteration from ∞ ends.
    """
    if rule.gamma1 == 0:
        return math.inf
    step = rule.period * rule.gamma1
    white = (step * rule.gamma1 + d * rule.gamma3**2) / (2 * rule.gamma1)
    coloured = d * rule.period * rule.gamma2**2 / n / (2 * rule.gamma1)
    half = ((1 - rho) * white + (1 + rho) * coloured - rho * step) / (2 * (1 - rho))
    rest = rho * step * (white - coloured) / (1 - rho)
    return half + math.sqrt(max(half * half + rest, 0.0))


def steady_error(rule: Rule, rho: float, n: float, d: float) -> float:
    """Return the stationary F/P."""
    return (1 + 1 / d) * steady_distance(rule, rho, n, d) ** 2


def learning_curve(
    rule: Rule, rho: float, n: int, d: int, start: float, cycles: NDArray[np.int64]
) -> Array:
    """Return q = F/P at the given cycles, from q = `start` and m = 0. Each cycle

        r = √(qd/(d + 1)),  λ = 1 − Tγ1/r,  s2 = dT²γ2²/N,  s3 = dTγ3²,
        (q, m) ← (q − 2Tγ1 r + T²γ1² + 2λm + s2 + s3,  ρ(λm + s2)).

    λ is held above −1 and q above 0, which matters only where r ≫ Tγ1 has failed.
    A curve that has not come to rest is NaN from `MOST_FOLLOWED` cycles on.
    """
    T = rule.period
    s2, s3 = d * (T * rule.gamma2) ** 2 / n, d * T * rule.gamma3**2
    curve, state, row, cycle = np.full(len(cycles), np.nan), np.array([start, 0.0]), 0, 0
    while row < len(cycles) and cycle < MOST_FOLLOWED:  # in stretches, so that Ctrl-C is heard
        row, cycle = _recur(state, curve, cycles, row, cycle, T * rule.gamma1, rho, s2, s3, d)
    return curve


@kernel
def _recur(
    state: Array,
    curve: Array,
    cycles: NDArray[np.int64],
    row: int,
    first: int,
    step: float,
    rho: float,
    s2: float,
    s3: float,
    d: int,
) -> tuple[int, int]:
    q, m = state[0], state[1]
    stop = first + 2**22
    for cycle in range(first, stop):
        if cycle == cycles[row]:
            curve[row] = q
            row += 1
            if row == len(cycles):
                break
        r = math.sqrt(q * d / (d + 1))
        lam = 1 - step / r if 2 * r > step else (-1.0 if step else 1.0)
        new = max(q - 2 * step * r + step**2 + 2 * lam * m + s2 + s3, 0.0), rho * (lam * m + s2)
        if new == (q, m):
            curve[row:] = q
            return len(cycles), stop
        q, m = new
    state[0], state[1] = q, m
    return row, stop
