"""A model in the form that theory and engines compute with.

The *state* lists R by rows, then Q's upper triangle by rows, then the second-layer weights if
they are trained. Time is cut into *stages*, within which nothing changes abruptly.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.integrate import quad
from scipy.linalg import block_diag

from tutee._settings import Array
from tutee.committee import activations, overlaps
from tutee.committee.model import Model, starting_overlaps
from tutee.committee.options import Schedule
from tutee.committee.rule import ADAPTIVE, Rule
from tutee.committee.twins import find_twins

_TIME_ROUNDING = 1e-12  # relative; enough for a sum of thousands of steps

_SCALES: dict[str, tuple[Any, Any]] = {
    "linear": (np.positive, np.positive),
    "exponential": (np.log, np.exp),
    "inverse": (np.reciprocal, np.reciprocal),
}


@dataclass(frozen=True)
class Stage:
    """A stretch of time with one teacher, in which the learning rate is smooth."""

    start: float
    stop: float
    task: int
    rates: tuple[float, float]  # at the two ends
    interpolation: str

    @property
    def steady(self) -> bool:
        return self.rates[0] == self.rates[1]

    def rate(self, alpha: Any) -> Any:
        """Return η at a time or at an array of times."""
        if self.steady:
            return self.rates[0] + 0.0 * alpha
        forward, back = _SCALES[self.interpolation]
        return back(np.interp(alpha, (self.start, self.stop), forward(self.rates)))


class System:
    """The arrays, indices and stages of one model."""

    def __init__(self, model: Model, *, small_rate: bool = False) -> None:
        self.model = model
        if isinstance(model.activation, str):
            kind, self.table = activations.BUILT_IN.index(model.activation), activations.NO_TABLE
        else:
            kind, self.table = activations.TABULATED, model.activation._table
        self.parity = activations.parity(kind, self.table)

        C = overlaps.join(*starting_overlaps(model))
        self.C = (C + C.T) / 2
        self.v = np.array(model.student_output)
        parted = model.synaptic_noise or model.ordering or (model.start and model.start.variance)
        self.twins = None if parted else find_twins(self.C, self.v, self.parity)
        if self.twins is not None:
            self.C = self.twins.overlaps(self.C)
        self.K, self.D = len(self.v), len(C)
        self.M = self.D - self.K
        self.T = np.ascontiguousarray(self.C[self.K :, self.K :])
        second = [] if model.switch is None else [model.switch.teacher_output]
        self.teacher_outputs: Array = np.array(block_diag(model.teacher_output, *second))
        """One row per task, with zeros for the other teacher's units."""
        self.trains_output = model.output_learning_rate > 0
        self.stages = _stages(model)

        self.rule = Rule(
            activation=kind,
            label_noise=model.label_noise,
            decay=model.weight_decay,
            output_rate=model.output_learning_rate,
            synaptic_noise=model.synaptic_noise,
            beta=model.ordering.beta if model.ordering else 0.0,
            adaptive=ADAPTIVE.index(model.ordering.adaptive if model.ordering else None),
            squares=0.0 if small_rate else 1.0,
        )

        student, teacher = np.divmod(np.arange(self.K * self.M), self.M)
        upper = np.triu_indices(self.K)
        self.rows = np.concatenate([student, upper[0]])
        self.columns = np.concatenate([self.K + teacher, upper[1]])
        """With `rows`: where in C each overlap of the state lies."""
        self.start = self.pack(self.C, self.v)
        self.P = len(self.start)

    def remedy(self, usual: str) -> str:
        """Return what to say of a run that is lost: first of all, if g is not finite somewhere."""
        if (x := activations.first_not_finite(self.table)) is None:
            return usual
        return (
            f"The activation is not finite at x = {x:.3g}, which a field may have reached. {usual}"
        )

    def labels(self) -> list[str]:
        """Name the state's entries."""
        names = [
            f"Q[{a},{b}]" if b < self.K else f"R[{a},{b - self.K}]"
            for a, b in zip(self.rows, self.columns, strict=True)
        ]
        return names + [f"student_output[{i}]" for i in range(self.K * self.trains_output)]

    def pack(self, C: Array, v: Array) -> Array:
        """Return the state. Here and below, arrays may have leading axes."""
        entries = C[..., self.rows, self.columns]
        return np.concatenate([entries, v], axis=-1) if self.trains_output else entries

    def split(self, state: Array) -> tuple[Array, Array, Array]:
        """Return Q, R and v."""
        lead, n = state.shape[:-1], self.K * self.M
        Q = np.empty((*lead, self.K, self.K))
        i, k = self.rows[n:], self.columns[n:]
        Q[..., i, k] = Q[..., k, i] = state[..., n : len(self.rows)]
        v = state[..., -self.K :] if self.trains_output else np.broadcast_to(self.v, Q.shape[:-1])
        return Q, state[..., :n].reshape(*lead, self.K, self.M), v

    def unpack(self, state: Array) -> tuple[Array, Array]:
        """Return C and v."""
        Q, R, v = self.split(state)
        return overlaps.join(Q, R, self.T), v

    def signs(self, v: Array, task: int) -> Array:
        """Return s, by which the noiseless e = Σ s_a g(u_a)."""
        teacher = np.broadcast_to(self.teacher_outputs[task], (*v.shape[:-1], self.M))
        return np.concatenate([-v, teacher], axis=-1)

    def twinned(self, states: Array) -> Array:
        """Return states, or changes of them, with each twin's entries taken from its leader."""
        if self.twins is None:
            return states
        sources, signs = self.twin_entries
        return states[..., sources] * signs

    @cached_property
    def twin_entries(self) -> tuple[Any, Array]:
        """For each entry of the state, the leaders' entry that it copies, and with what sign."""
        assert self.twins is not None
        places = np.arange(1.0, self.P + 1)  # from 1, so that each can carry a sign
        C, v = self.unpack(places)
        output_sign = np.where(self.twins.sign < 0, self.parity, self.twins.sign)
        copied = self.pack(self.twins.overlaps(C), v[self.twins.leader] * output_sign)
        return abs(copied).astype(int) - 1, np.sign(copied)

    def stage_index(self, alpha: Any) -> Any:
        """Return the stage that leads up to each time. Rounding carries none past its end."""
        return np.searchsorted(self._stops, alpha * (1 - _TIME_ROUNDING))

    @cached_property
    def _stops(self) -> Array:
        return np.array([stage.stop for stage in self.stages])

    def within_stages(self, alpha: Array) -> Array:
        """Return the times, with any that is past a stage's end only by rounding put on it."""
        return np.minimum(alpha, self._stops[self.stage_index(alpha)])

    def tasks(self, alpha: Array) -> Any:
        """Return the task that leads up to each time."""
        return np.array([stage.task for stage in self.stages])[self.stage_index(alpha)]

    def tau(self, alpha: Array) -> Array:
        """Return ∫η dα."""
        tau = np.zeros_like(alpha)
        for stage in self.stages:
            ends = np.clip(alpha, stage.start, stage.stop)
            if stage.steady:
                tau += stage.rates[0] * (ends - stage.start)
            else:
                distinct, which = np.unique(ends, return_inverse=True)
                tau += np.array([quad(stage.rate, stage.start, end)[0] for end in distinct])[which]
        return tau


def _stages(model: Model) -> list[Stage]:
    schedule = model.learning_rate
    if not isinstance(schedule, Schedule):
        schedule = Schedule(alpha=np.zeros(1), rate=np.array([schedule]))
    switch = model.switch.alpha if model.switch else np.inf
    kind, times, rates = schedule.interpolation, schedule.alpha, schedule.rate
    stages = []
    for start, stop in pairwise(sorted({0.0, *times.tolist(), switch, np.inf})):
        last = max(int(np.searchsorted(times, start, side="right")) - 1, 0)
        ends = [rates[last]] * 2
        if kind != "step" and times[0] <= start < times[-1] and rates[last] != rates[last + 1]:
            forward, back = _SCALES[kind]
            ends = back(np.interp([start, stop], times, forward(rates)))
        stages.append(
            Stage(start, stop, int(start >= switch), (float(ends[0]), float(ends[1])), kind)
        )
    return stages
