"""The formulae for the best size, and the corrected theory of linear networks.

The corrected theory follows the distance r from the solution in the d directions on which the
error depends: the task's inputs times the outputs that are scored. N counts all weights.
"""

import math

from tutee.plasticity.rules import Rule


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


def corrected_optimum(rule: Rule) -> float:
    """Return N* = (Tγ2²/γ3²)(1 + ρ)/(1 − ρ), to leading order, for lifts of equal proportions.

    γ1 drops out because the lift leaves ĝᵀHĝ unchanged, and memory makes n2 diffuse faster.
    """
    rho = rule.memory
    return _quotient(rule.period * rule.gamma2**2, rule.gamma3**2) * (1 + rho) / (1 - rho)


def steady_distance(rule: Rule, n: float, d: float) -> float:
    """Return the stationary r.

    It solves r = [Tγ1² + d(κTγ2²/N + γ3²)]/(2γ1), κ = (1 + ρλ)/(1 − ρλ), λ = 1 − Tγ1/r.
    Multiplied out this is a quadratic in r, whose larger root is where iteration from ∞ ends.
    """
    if rule.gamma1 == 0:
        return math.inf
    step, rho = rule.period * rule.gamma1, rule.memory
    white = (step * rule.gamma1 + d * rule.gamma3**2) / (2 * rule.gamma1)
    coloured = d * rule.period * rule.gamma2**2 / n / (2 * rule.gamma1)
    half = ((1 - rho) * white + (1 + rho) * coloured - rho * step) / (2 * (1 - rho))
    rest = rho * step * (white - coloured) / (1 - rho)
    return half + math.sqrt(max(half * half + rest, 0.0))


def steady_error(rule: Rule, n: float, d: float) -> float:
    """Return the stationary F/P = (1 + 1/d) r²; the 1/d is the variance of r."""
    return (1 + 1 / d) * steady_distance(rule, n, d) ** 2
