"""The diagnostics that `simulate` can record along a run."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from tutee._errors import InputError, suggest
from tutee._settings import Array
from tutee.plasticity.diagnosis import Diagnosis, OnlineNoise
from tutee.plasticity.landscape import around
from tutee.plasticity.model import Model
from tutee.plasticity.networks import unit
from tutee.plasticity.rules import Rule, three_term
from tutee.plasticity.tasks import Problem


class Moment:
    """One cycle of a run: the weights before it, and the update that it made."""

    def __init__(self, problem: Problem, before: Array, after: Array) -> None:
        self._problem, self._before, self._after = problem, before, after
        self._landscape = around(problem.network, before, problem.fitted)
        self.period = problem.task.model.rule.period
        self.update = after - before
        self.here = Diagnosis(self._landscape)

    @property
    def rule(self) -> Rule:
        return three_term(self._problem.task.model.rule)

    @property
    def next(self) -> Diagnosis:
        return Diagnosis(around(self._problem.network, self._after, self._problem.fitted))

    @property
    def test(self) -> Diagnosis:
        assert self._problem.test is not None
        return Diagnosis(around(self._problem.network, self._before, self._problem.test))

    @cached_property
    def online(self) -> OnlineNoise:
        return self.here.online_noise(self.rule, batch=self._problem.task.batch or 1)

    def part(self, index: int) -> float:
        return self.here.difficulty_parts(period=self.period)[index]


class Quantity(NamedTuple):
    """A diagnostic: its long name, how to measure it, and what the model must have."""

    long_name: str
    measure: Callable[[Moment], float]
    needs: Literal["", "rule", "test set"] = ""


QUANTITIES = {
    "gradient_norm": Quantity("norm of the gradient", lambda m: m.here.gradient_norm),
    "gradient_curvature": Quantity(
        "curvature along the gradient", lambda m: m.here.gradient_curvature
    ),
    "hessian_trace": Quantity("trace of the Hessian", lambda m: m.here.hessian_trace),
    "curvature_ratio": Quantity(
        "gradient curvature over trace, C", lambda m: m.here.curvature_ratio
    ),
    "rate": Quantity("learning rate k", lambda m: m.here.rate(m.update, period=m.period)),
    "predicted_rate": Quantity(
        "k predicted from the update (S.5)",
        lambda m: m.here.predicted_rate(m.update, period=m.period),
    ),
    "expected_rate": Quantity(
        "k expected of the rule (S.11)", lambda m: m.here.expected_rate(m.rule), "rule"
    ),
    "speed": Quantity(
        "norm of the weights' velocity v", lambda m: float(np.linalg.norm(m.update)) / m.period
    ),
    "difficulty": Quantity("local task difficulty G", lambda m: m.here.difficulty(m.update)),
    "difficulty_1": Quantity("difficulty G1 of the task-relevant term", lambda m: m.part(0)),
    "difficulty_2": Quantity("difficulty G2 of the task-irrelevant term", lambda m: m.part(1)),
    "difficulty_3": Quantity("difficulty G3 of the intrinsic noise", lambda m: m.part(2)),
    "effective_gamma1": Quantity(
        "speed of the weights down the gradient",
        lambda m: -float(m.update @ unit(m.here.gradient)) / m.period,
    ),
    "gradient_cosine": Quantity(
        "cosine of successive gradients", lambda m: m.here.gradient_cosine(m.next)
    ),
    "second_order_curvature": Quantity(
        "curvature of the second-order direction",
        lambda m: m.here.second_order(m.period * m.rule.gamma1).curvature,
        "rule",
    ),
    "online_gamma1": Quantity("effective γ1 of online learning", lambda m: m.online.gamma1, "rule"),
    "online_gamma2": Quantity("effective γ2 of online learning", lambda m: m.online.gamma2, "rule"),
    "bias_correlation": Quantity(
        "cosine of the bias with the test gradient",
        lambda m: m.here.bias_correlation(m.test),
        "test set",
    ),
}


def resolve(model: Model, record: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names to record, with "all" spelt out; refuse any that the model lacks."""
    lacking = {}
    if not isinstance(model.rule, Rule):
        lacking["rule"] = "the three-term rule, not SGD"
    if not model._set_sizes[1]:
        lacking["test set"] = 'a test set: mode = "training_set", or test_inputs'
    names = []
    for name in record:
        if name == "all":
            names += [key for key, value in QUANTITIES.items() if value.needs not in lacking]
        elif name not in QUANTITIES:
            raise InputError(f'record has no quantity "{name}". {suggest(name, QUANTITIES)}')
        elif (need := lacking.get(QUANTITIES[name].needs)) is not None:
            raise InputError(f'record = "{name}" needs {need}. Remove it, or change the model.')
        else:
            names.append(name)
    return tuple(dict.fromkeys(names))
