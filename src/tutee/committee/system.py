"""A `Model`, resolved once into the parts that the theory and the engines ask."""

from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag

from tutee._errors import InputError
from tutee._scope import options_in_use
from tutee._settings import Array, Indices
from tutee.committee import teachers
from tutee.committee.model import (
    Model,
    covariance_of,
    signal_of,
    starting_overlaps,
    switches_of,
    unit_of,
)
from tutee.committee.moments.base import Expansion, Moments
from tutee.committee.moments.choice import Method, expansion_for, moments_for
from tutee.committee.options import Schedule, per_unit
from tutee.committee.parts import overlaps
from tutee.committee.parts.inputs import CorrelatedInputs, Inputs, OwnInputs
from tutee.committee.parts.layout import Layout, Point
from tutee.committee.parts.machine import Machine
from tutee.committee.parts.schedule import Timeline
from tutee.committee.parts.step import ADAPTIVE, Step
from tutee.committee.parts.tasks import Tasks
from tutee.committee.parts.twins import find_twins


class Copies(NamedTuple):
    """For each entry of the state, the entry that it copies, and with what sign."""

    sources: Indices
    signs: Array


class System(Machine):
    """A machine with its start, its timeline and its inputs.

    Args:
        model: kept only for the provenance, and to make other systems from.
        small_rate: whether this is the paper's expansion for small η.
        method: how the averages are chosen.
        horizon: the α up to which a theory will be solved. With 0, "auto" never saves time.
    """

    def __init__(
        self, model: Model, *, small_rate: bool = False, method: Method = "auto", horizon: float = 0
    ) -> None:
        if not isinstance(model, Model):
            raise InputError(f"model must be a committee.Model, not {type(model).__name__}.")
        self.model, self.options = model, options_in_use(model)
        self.method: Method = method
        self._horizon = horizon
        self.start_variance = None if model.start is None else model.start.variance
        """That of the students' weights, times N, if each replica draws its own."""
        self.timeline, self.inputs = _timeline(model), _inputs(model)

        student, start = unit_of(model.activation), _starting_point(model)
        parted = model.synaptic_noise or model.ordering or self.start_variance
        self.twins = None if parted else find_twins(start, student.parity)
        if self.twins is not None:
            start = self.twins.copied(start, student.parity)
        layout = Layout(
            start,
            trains_heads=model.output_learning_rate > 0,
            trains_biases=model.bias_learning_rate > 0,
        )
        same = model.teacher_activation in (None, model.activation)
        super().__init__(
            student=student,
            teacher=student if same else unit_of(model.teacher_activation or model.activation),
            signal=signal_of(model.loss),
            step=_step(model, small_rate),
            tasks=_tasks(model),
            layout=layout,
        )
        self.start, self.overlaps = layout.pack(start), start.C
        """The state, and the weights' dot products, at α = 0."""

    @property
    def largest_eigenvalue(self) -> float:
        """That of the inputs' covariance, as these equations take it."""
        return 1.0

    @property
    def mean_eigenvalue(self) -> float:
        """Likewise."""
        return 1.0

    @property
    def highest_rate(self) -> float:
        """The largest η of the whole timeline."""
        return max(stage.highest_rate for stage in self.timeline.stages)

    def _evaluations(self) -> float:
        """A solver takes a few for each relaxation time, until the solution is at rest."""
        speed = self.highest_rate * (self.layout.start.heads**2).sum(axis=1).max()
        relaxations = self._horizon * speed * self.largest_eigenvalue
        return min(60 + 5 * relaxations, 3000) if self._horizon else 0

    @cached_property
    def moments(self) -> Moments:
        """The Gaussian averages behind the drift and the error."""
        return moments_for(self, self.method, self._evaluations())

    def rougher(self) -> list["System"]:
        """Return variants whose solutions differ by more than this one's own error, if any."""
        return [self.variant(moments=moments) for moments in self.moments.rougher()]

    @cached_property
    def expansion(self) -> Expansion:
        """What the 1/N theory needs beyond them."""
        return expansion_for(self, self.method)

    def variant(
        self, *, moments: Moments | None = None, expansion: Expansion | None = None
    ) -> Self:
        """Return the same system with other averages."""
        other = copy(self)
        other.moments = moments or self.moments
        if expansion is not None:
            other.expansion = expansion
        return other

    @property
    def given_overlaps(self) -> Array:
        """C of the units whose overlaps the model sets: from a random start, the teachers alone."""
        first = 0 if self.start_variance is None else self.K
        return self.overlaps[first:, first:]

    def remedy(self, usual: str) -> str:
        """Return what to say of a run that is lost: first of all, if g is not finite somewhere."""
        for unit in (self.student, self.teacher):
            if (x := unit.first_not_finite()) is not None:
                cause = f"The activation is not finite at x = {x:.3g}"
                return f"{cause}, which a field may have reached. {usual}"
        return usual

    def twinned(self, states: Array) -> Array:
        """Return states, or changes of them, with each twin's entries taken from its leader."""
        if self.twins is None:
            return states
        return states[..., self.twin_copies.sources] * self.twin_copies.signs

    @cached_property
    def twin_copies(self) -> Copies:
        return self._twin_copies_in(self.layout)

    def _twin_copies_in(self, layout: Layout) -> Copies:
        assert self.twins is not None
        numbered = layout.unpack(np.arange(1.0, layout.size + 1))  # from 1, to carry a sign
        copied = layout.pack(self.twins.copied(numbered, self.student.parity))
        return Copies(abs(copied).astype(int) - 1, np.sign(copied))


def _starting_point(model: Model) -> Point:
    C = overlaps.join(*starting_overlaps(model))
    tasks = teachers.named(model, switches_of(model)).values()
    heads = np.array([each.student_output for each in tasks if each.student_output is not None])
    biases = [per_unit("student_bias", model.student_bias, heads.shape[1], 0)]
    biases += [bias for _, bias in map(teachers.outputs_and_biases, tasks)]
    return Point((C + C.T) / 2, heads, np.concatenate(biases))


def _tasks(model: Model) -> Tasks:
    switches = switches_of(model)
    outputs = block_diag(
        *(each.teacher_output for each in teachers.named(model, switches).values())
    )
    new_heads = [switch.student_output is not None for switch in switches]
    return Tasks(teacher_outputs=np.array(outputs), head=np.cumsum([0, *new_heads]))


def _step(model: Model, small_rate: bool) -> Step:
    return Step(
        label_noise=model.label_noise,
        decay=model.weight_decay,
        output_rate=model.output_learning_rate,
        bias_rate=model.bias_learning_rate,
        synaptic_noise=model.synaptic_noise,
        beta=model.ordering.beta if model.ordering else 0.0,
        adaptive=ADAPTIVE.index(model.ordering.adaptive if model.ordering else None),
        spherical=model.spherical,
        batch_size=model.batch_size,
        squares=0.0 if small_rate else 1.0,
    )


def _timeline(model: Model) -> Timeline:
    rate, switches = model.learning_rate, [switch.alpha for switch in switches_of(model)]
    if isinstance(rate, Schedule):
        return Timeline(rate.alpha, rate.rate, rate.interpolation, switches)
    return Timeline(np.zeros(1), np.array([rate]), "linear", switches)


def _inputs(model: Model) -> Inputs:
    given = [each for each in (model.student_weights, model.teacher_weights) if each is not None]
    weights = np.vstack(given) if given else None
    if model.inputs is not None:
        return OwnInputs(model.inputs, model.training_examples, weights)
    if (covariance := covariance_of(model)) is not None:
        return CorrelatedInputs(covariance, model.training_examples, weights)
    return Inputs(model.training_examples)
