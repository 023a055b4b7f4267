"""The approximate engine whose cost does not depend on N at all.

Over many examples the state obeys da = f(a) dα + noise of covariance Γ(a) dα/N. The drift f is
the exact one for N → ∞. The noise is a sum of the steps that a few sampled examples would
cause, with alternating signs: that has mean zero and covariance Γ for any activation. Half of a
step's noise comes before its drift and half after. Terms of order 1/N in the mean are left out.
"""

import math
from collections.abc import Iterator
from itertools import count as counting
from typing import Any

import numpy as np

from tutee._kernels.compiler import helper, kernel
from tutee._kernels.lanes import LANES, Lanes, as_lanes, splat, where
from tutee._kernels.pool import Job
from tutee._kernels.random import Streams, fill_normal_lanes, seed_streams
from tutee._settings import Array
from tutee.committee.activations import ERF, activate
from tutee.committee.engines import overlaps
from tutee.committee.engines.plan import Plan, Records
from tutee.committee.rule import Rule
from tutee.committee.system import Stage, System
from tutee.committee.theory import flow
from tutee.committee.theory.drift import Equations, from_lanes, to_lanes, unpack

_STREAM_KEY = (2,)
_SAMPLES = 4  # per half step; even
_STEP_TOLERANCE = 1e-6


@helper
def _factor(C: Lanes, V: Lanes) -> None:
    """Set the lower triangle V so that VVᵀ = C, as nearly as C, being noisy, allows."""
    for a in range(len(C)):
        left = max(C[a, a], 0.0)
        for b in range(a):
            rest = C[a, b]
            for c in range(b):
                rest -= V[a, c] * V[b, c]
            bound = math.sqrt(left)
            V[a, b] = min(max(where(V[b, b] > 0.0, rest / V[b, b], 0.0), -bound), bound)
            left = max(left - V[a, b] * V[a, b], 0.0)
        V[a, a] = math.sqrt(where(left > 1e-14 * C[a, a], left, 0.0))


@helper
def _draw_fields(V: Lanes, stream: Lanes, u: Lanes) -> None:
    """Set u to the fields of a Gaussian vector, with one more standard normal after them."""
    fill_normal_lanes(stream, u, len(V) + 1)
    for a in range(len(V) - 1, -1, -1):
        u[a] *= V[a, a]
        for b in range(a):
            u[a] += V[a, b] * u[b]


@kernel
def _scatter(
    states: Array, streams: Streams, fixed: Any, rate: float, rule: Rule, table: Array, out: Array
) -> None:
    """Set `out` to noise of covariance Γ."""
    T, v, teacher_output = fixed
    K, D, weight = len(v), len(v) + len(T), 1 / math.sqrt(_SAMPLES)
    V, pull = as_lanes(np.empty((2, D, D, LANES)))  # pull[i, b]: student i's step, times unit b
    u, g, delta = as_lanes(np.empty((3, D + 1, LANES)))
    for block in range(len(states)):
        noise, stream = as_lanes(out[block]), as_lanes(streams[block])
        C, s = unpack(as_lanes(states[block]), T, v, teacher_output)
        _factor(C, V)
        for i in range(K):
            if rule.synaptic_noise > 0:
                _draw_fields(V, stream, u)
            for b in range(D):
                pull[i, b] = rule.synaptic_noise * u[b] if rule.synaptic_noise > 0 else splat(0.0)
        for _ in range(_SAMPLES):
            weight = -weight
            _draw_fields(V, stream, u)
            e = rule.label_noise * u[D]
            for a in range(D):
                g[a], delta[a] = activate(rule.activation, table, u[a])
                e += s[a] * g[a]
            for i in range(K):
                delta[i] *= -rate * s[i] * e
                for b in range(D):
                    pull[i, b] += weight * delta[i] * (u[b] + 0.5 * delta[b] if b == i else u[b])
                for k in range(i):
                    pull[i, k] += weight * delta[i] * delta[k]
                if rule.output_rate > 0:
                    noise[len(noise) - K + i] += (weight * rule.output_rate) * g[i] * e
        n = K * len(T)
        for i in range(K):
            for m in range(len(T)):
                noise[i * len(T) + m] = pull[i, K + m]
            for k in range(i, K):
                noise[n] = pull[i, k] + pull[k, i]
                n += 1


def _step(
    plan: Plan, equations: Equations, alpha: float, states: Array, step: float, streams: Streams
) -> Array:
    system, stage = plan.system, equations.stage
    fixed = system.T, system.v, system.teacher_outputs[stage.task]

    def scattered(states: Array, alpha: float) -> Array:
        lanes, rate = to_lanes(states), float(stage.rate(alpha))
        noise = np.zeros_like(lanes)
        _scatter(lanes, streams, fixed, rate, system.rule, system.table, noise)
        size = math.sqrt(step / 2 / plan.n_inputs)
        return system.twinned(states + size * from_lanes(noise, len(states)).T)

    with np.errstate(all="ignore"):
        tolerance = _STEP_TOLERANCE + 1 / plan.n_inputs  # terms of order 1/N are left out anyway
        moved = flow.advance(equations, alpha, scattered(states, alpha), step, tolerance)
        return scattered(moved, alpha + step)


def _grid(system: System, stage: Stage) -> Iterator[tuple[float, float]]:
    """Yield a stage's steps. They do not depend on the recording times."""
    step = flow.natural_step(system, stage)
    if not stage.steady:
        step = min(step, (stage.stop - stage.start) / 16)
    for n in counting():
        if (start := stage.start + n * step) >= stage.stop:
            return
        yield start, min(stage.start + (n + 1) * step, stage.stop)


def _job(plan: Plan, first_block: int, records: Records) -> Job:
    system, count = plan.system, len(records.Q)
    states = overlaps.starting_states(plan, first_block, count)
    number = plan.first // LANES + first_block
    streams = seed_streams(plan.seed, _STREAM_KEY, number, -(-count // LANES))
    times, recorded = plan.marks / plan.n_inputs, 0
    for stage in system.stages:
        equations = Equations(system, stage)
        for start, stop in _grid(system, stage):
            while times[recorded] < stop:
                # A side step with a copy of the streams, which leaves the run itself alone.
                step = times[recorded] - start
                seen = (
                    _step(plan, equations, start, states, step, streams.copy()) if step else states
                )
                for array, values in zip(records[:3], system.split(seen), strict=True):
                    array[:, recorded] = values
                if (recorded := recorded + 1) == len(times):
                    return
                yield 0
            states = _step(plan, equations, start, states, stop - start, streams)
            yield count * (stop - start) * plan.n_inputs


def memory(plan: Plan) -> float:
    """Return the bytes that one thread needs."""
    return 8 * 16 * LANES * _most_blocks(plan.system) * plan.system.D**2


def _most_blocks(system: System) -> int:
    return max(1, 2**16 // system.D**4) if system.rule.activation == ERF else 1


def jobs(plan: Plan, records: Records, threads: int) -> Iterator[tuple[int, Records, Job]]:
    """Yield groups of replicas: the first one's number, their records, and the job."""
    blocks = -(-plan.replicas // LANES)
    # Python's share of a step holds the GIL, so small groups gain nothing from more threads.
    size = min(max(-(-blocks // threads), 2**13 // plan.system.D**4), _most_blocks(plan.system))
    for first in range(0, blocks, size):
        part = records.of_replicas(first * LANES, size * LANES)
        yield first * LANES, part, _job(plan, first, part)
