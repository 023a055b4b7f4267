"""The closed forms for the best size."""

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


def leading_optimum(rule: Rule) -> float:
    """Return N* = (Tγ2²/γ3²)(1 + ρ)/(1 − ρ), the limit of small steps for linear networks.

    It is only where the search for the minimum starts: at ρ = 0.9 it can be 49% high.
    """
    rho = rule.memory
    return _quotient(rule.period * rule.gamma2**2, rule.gamma3**2) * (1 + rho) / (1 - rho)
