"""The learning rules: Raman's three-term rule, and plain gradient descent."""

import math
import numbers
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from tutee._errors import InputError, brief
from tutee._settings import NonNegative, Positive, Settings

PAPER_MEMORY = math.sqrt(0.1)
HIGHEST_ORDER = 6
"""Each further order of the Taylor polynomial costs two to three times as much."""

_ORDERS = {"gradient": 1, "second_order": 2}


def _below_one(value: float) -> float:
    if value >= 1:
        raise ValueError(f"must be less than 1, not {value:g}.")
    return value


def _direction(value: Any) -> str | int:
    """Return the name of an order that has one, so that each rule has one spelling."""
    order: Any = _ORDERS.get(value) if isinstance(value, str) else value
    number = isinstance(order, numbers.Real) and not isinstance(order, bool)
    if not number or order not in range(1, HIGHEST_ORDER + 1):
        raise ValueError(
            f'must be "gradient", "second_order" or an order from 1 to {HIGHEST_ORDER}, '
            f"not {brief(value)}."
        )
    return {n: name for name, n in _ORDERS.items()}.get(order, int(order))


Fraction = Annotated[NonNegative, AfterValidator(_below_one)]
_Strength = Annotated[NonNegative, Field(le=1e12)]


class Rule(Settings):
    """The three-term rule of Raman, Perez Rotondo and O'Leary (2019), eq. S.2.

    With N weights, gradient g and x̂ = x/‖x‖, one cycle adds

        Δw = −T γ1 ĝ + T γ2 n̂2 + √(NT) γ3 n̂3.

    n3 is a new Gaussian vector. n2 becomes ρ n̂2 + √(1 − ρ²) ν̂ each cycle, with ν Gaussian.

    Args:
        gamma1: γ1, the speed of the task-relevant plasticity.
        gamma2: γ2, the speed of the task-irrelevant plasticity. Its norm is the same at any size.
        gamma3: γ3, the intrinsic noise of each synapse. Its norm grows as √N.
        period: T, the time between two gradients.
        memory: ρ, the correlation of n2 from one cycle to the next.
        direction: "second_order" replaces −ĝ by the best direction for a step of length T γ1
            on the local quadratic model of the error (eq. S.12). A number n does the same with
            the Taylor polynomial of order n; beyond 2 this needs JAX.
    """

    gamma1: _Strength
    gamma2: _Strength = 0.0
    gamma3: _Strength = 0.0
    period: Annotated[Positive, Field(le=1e12)] = 1.0
    memory: Fraction = PAPER_MEMORY
    direction: Annotated[Literal["gradient", "second_order"] | int, PlainValidator(_direction)] = (
        "gradient"
    )

    @property
    def _order(self) -> int:
        return _ORDERS[self.direction] if isinstance(self.direction, str) else self.direction

    def threshold(self, synapses: int) -> float:
        """Return the difficulty at which learning stops, G* = γ1/(T(γ1² + γ2²) + Nγ3²).

        It holds for ρ = 0. Memory aligns n2 with the gradient, and learning then stops earlier.

        Examples:
            >>> round(Rule(gamma1=0.2, gamma2=1, period=2).threshold(120), 6)
            0.096154
        """
        spread = self.period * (self.gamma1**2 + self.gamma2**2) + synapses * self.gamma3**2
        return self.gamma1 / spread if spread else 0.0


class SGD(Settings):
    """Plain gradient descent, Δw = −`learning_rate` · g.

    The error is a sum over examples, and so is g: a larger batch takes a longer step.
    """

    learning_rate: Positive

    @property
    def period(self) -> float:
        """The time between two gradients, which is one cycle."""
        return 1.0

    @property
    def _order(self) -> int:
        return 1


def three_term(rule: Any) -> Rule:
    """Return the rule, or refuse it if it has no γ."""
    if not isinstance(rule, Rule):
        raise InputError(
            f"rule must be a Rule(gamma1=..., gamma2=..., gamma3=...), not {type(rule).__name__}: "
            "the theory is that of the three-term rule."
        )
    return rule


def _either_rule(value: Any) -> Rule | SGD:
    if isinstance(value, Rule | SGD):
        return value
    if not isinstance(value, Mapping):
        raise ValueError(
            "must be Rule(gamma1=..., gamma2=..., gamma3=...) or SGD(learning_rate=...), "
            "or a table with the keys of one of them."
        )
    plain = "learning_rate" in value and not value.keys() & Rule.model_fields.keys()
    return (SGD if plain else Rule)(**value)


AnyRule = Annotated[Rule | SGD, BeforeValidator(_either_rule)]
