"""The diagnostics that `simulate` can record along a run."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

from tutee._ensembles import has
from tutee._errors import InputError, suggest
from tutee._settings import Array
from tutee.plasticity.analysis.diagnosis import Diagnosis, OnlineNoise
from tutee.plasticity.networks.vectors import unit
from tutee.plasticity.options import OWN_DATA, OWN_NETWORK, SHAPES_AND_SETS, STARTS, THREE_TERM
from tutee.plasticity.parts import Parts
from tutee.plasticity.rules import Rule, three_term
from tutee.plasticity.tasks import Problem

# The formulae for what a rule does on average read the error only through its derivatives. So they
# hold for any network, loss and data, but only for the plain three-term rule.
_FORMULAE = SHAPES_AND_SETS.plus(
    *THREE_TERM, *OWN_DATA, *OWN_NETWORK, "network", "loss", "frozen", *STARTS
)


class DifficultyParts(NamedTuple):
    """The difficulty of each of the rule's three terms (eq. S.11)."""

    G1: float
    G2: float
    G3: float


class Moment:
    """One cycle of a run: the weights before it, and the update that it made."""

    def __init__(self, problem: Problem, before: Array, after: Array) -> None:
        self._problem, self._before, self._after = problem, before, after
        self.period = problem.parts.rule._period
        self.update = problem.network.plastic(after - before)
        self.here = Diagnosis(problem.network.landscape(before, problem.fitted))

    @property
    def rule(self) -> Rule:
        return three_term(self._problem.parts.rule)

    @property
    def next(self) -> Diagnosis:
        return Diagnosis(self._problem.network.landscape(self._after, self._problem.fitted))

    @property
    def test(self) -> Diagnosis:
        assert self._problem.test is not None
        return Diagnosis(self._problem.network.landscape(self._before, self._problem.test))

    @cached_property
    def online(self) -> OnlineNoise:
        return self.here.online_noise(self.rule, batch=self._problem.task.batch or 1)

    @cached_property
    def difficulties(self) -> DifficultyParts:
        return DifficultyParts(*self.here.difficulty_parts(period=self.period))


class Quantity(NamedTuple):
    """A diagnostic: its long name, how to measure it, and what the model must have."""

    long_name: str
    measure: Callable[[Moment], float]
    needs: Literal["", "rule", "test set"] = ""


WEIGHTS = "weights"
"""It can be recorded like a quantity, but is a whole vector, and "all" leaves it out."""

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
    "difficulty_1": Quantity(
        "difficulty G1 of the task-relevant term", lambda m: m.difficulties.G1
    ),
    "difficulty_2": Quantity(
        "difficulty G2 of the task-irrelevant term", lambda m: m.difficulties.G2
    ),
    "difficulty_3": Quantity("difficulty G3 of the intrinsic noise", lambda m: m.difficulties.G3),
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


def resolve(parts: Parts, record: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names to record, with "all" spelt out; refuse any that the model lacks."""
    lacking = {}
    if parts.three_term is None:
        lacking["rule"] = f"the three-term rule, not {type(parts.rule).__name__}"
    if not parts.source.n_test:
        lacking["test set"] = 'a test set: mode = "training_set", or test_inputs'
    names = []
    for name in record:
        if name == "all":
            names += [key for key, value in QUANTITIES.items() if value.needs not in lacking]
        elif name == WEIGHTS:
            names.append(name)
        elif name not in QUANTITIES:
            known = [*QUANTITIES, WEIGHTS]
            raise InputError(f'record has no quantity "{name}". {suggest(name, known)}')
        elif (need := lacking.get(QUANTITIES[name].needs)) is not None:
            raise InputError(f'record = "{name}" needs {need}. Remove it, or change the model.')
        else:
            names.append(name)
    return tuple(dict.fromkeys(names))


def doubts(parts: Parts, runs: xr.Dataset) -> list[str]:
    """Return a warning for each recorded formula that leaves out something in the model."""
    if (rule := parts.three_term) is None:
        return []
    # Noise on the labels of a set is part of its error. Online it is drawn anew, and adds to the
    # scatter of the gradients that the online γ are meant to describe.
    by_whole_set = parts.neglected_by(_FORMULAE.plus("label_noise"))
    if rule.memory and rule.gamma2:
        by_whole_set.append("noise memory")
    batches = _FORMULAE.plus("batch")
    by_online = parts.neglected_by(
        batches if parts.source.mode == "online" else batches.plus("label_noise")
    )
    found = []
    for formulae, neglected in (
        (("expected_rate", "threshold"), by_whole_set),
        (("online_gamma1", "online_gamma2"), by_online),
    ):
        if neglected and (names := [name for name in formulae if has(runs, name)]):
            found.append(
                f"The formula for {' and '.join(names)} does not allow for "
                f"{', '.join(neglected)}, so the run may disagree with it."
            )
    return found
