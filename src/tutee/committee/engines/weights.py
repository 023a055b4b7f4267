"""The engine with explicit weight vectors: any N, mini-batches, and fixed sets of inputs.

It shares no linear algebra with the overlaps engine, and so checks it. Lanes run along the
input dimension, which is padded with zeros; each replica has a whole stream.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tutee._kernels.compiler import borrowed, helper, kernel
from tutee._kernels.lanes import LANES, Lanes, aligned_zeros, as_lanes, convert, splat, total
from tutee._kernels.pool import Job
from tutee._kernels.random import (
    Streams,
    fill_normal_lanes,
    fill_pairs,
    normals,
    seed_streams,
    uniform,
)
from tutee._settings import Array
from tutee.committee.activations import activate, evaluate
from tutee.committee.engines.adaptive import erf_steepness
from tutee.committee.engines.driver import adapts_in_kernel, drive
from tutee.committee.engines.plan import Chunk, Plan, Records
from tutee.committee.engines.start import starting_weights
from tutee.committee.rule import Rule, ordering_force
from tutee.committee.twins import Twins

_STREAM_KEY = (1,)
_GROUP_BYTES = 2**23


class _State(NamedTuple):
    """Vectors have the shape (groups of lanes, 16). Each array starts with the replica."""

    J: Array
    B: Array
    """Cut off after the last group in which some teacher is not zero."""
    v: Array
    beta: Array
    streams: Streams
    inputs: Array
    """The training set: no rows for fresh inputs, and one entry if all replicas share it."""
    label_noise: Array
    """Fixed for each row of the training set."""


@helper
def _dot(a: Lanes, i: int, b: Lanes, k: int) -> float:
    """Return the dot product of a[i] and b[k], over a's length."""
    even = odd = splat(0.0)
    length = a.shape[1]
    for n in range(length // 2):
        even += a[i, 2 * n] * b[k, 2 * n]
        odd += a[i, 2 * n + 1] * b[k, 2 * n + 1]
    if length % 2:
        even += a[i, length - 1] * b[k, length - 1]
    return total(even + odd)


@helper
def _gaussian(stream: Lanes, out: Lanes, last_group: Lanes, singles: Lanes) -> None:
    fill_pairs(stream, singles, (len(out) + 1) // 2)
    for n in range(len(out)):
        out[n] = convert(singles[n], np.float64)
    out[len(out) - 1] *= last_group


@helper
def _overlaps(J: Lanes, B: Lanes, C: Array) -> None:
    """Write the students' rows and columns of C."""
    K = len(J)
    for i in range(K):
        for a in range(i, len(C)):
            C[i, a] = C[a, i] = _dot(J, a, J, i) if a < K else _dot(B, a - K, J, i)


@kernel
def _advance(
    state: _State,
    N: int,
    rule: Rule,
    table: Array,
    adaptive: bool | None,
    twins: Twins | None,
    chunk: Chunk,
    records: Records,
    memory: tuple[Array, Array, Any],
) -> None:
    state, table, chunk, memory = borrowed((state, table, chunk, memory))
    batch, C, singles = as_lanes(memory[0]), memory[1], as_lanes(memory[2])
    size, K, M, rows = len(batch), state.J.shape[1], state.B.shape[1], state.inputs.shape[1]
    groups = (K + M + LANES - 1) // LANES
    units = np.zeros((3, groups * LANES))  # u, g and g′ of the students, then the teachers
    packed, cells = as_lanes(units.reshape(3, groups, LANES)), np.zeros((2, LANES))
    cells[0, : (N - 1) % LANES + 1] = 1.0
    last_group, draw = as_lanes(cells)[0], as_lanes(cells[1:])
    delta, (lengths, force, pull) = np.empty((size, K)), np.zeros((3, K))
    for replica in range(len(state.J)):
        J, B, v = as_lanes(state.J[replica]), as_lanes(state.B[replica]), state.v[replica]
        stream, beta = as_lanes(state.streams[replica]), state.beta[replica]
        inputs = as_lanes(state.inputs[replica % len(state.inputs)])
        done = 0
        for mark in range(len(chunk.marks) + 1):
            stop = chunk.marks[mark] if mark < len(chunk.marks) else len(chunk.rates)
            for update in range(done, stop):
                rate, pull[:] = chunk.rates[update], 0.0
                for b in range(size):
                    xi, e = batch[b], 0.0
                    if rows:
                        draw[0] = uniform(stream)
                        row = int(cells[1, 0] * rows)
                        e = state.label_noise[replica, row]
                        for n in range(len(xi)):
                            xi[n] = inputs[row, n]
                    else:
                        _gaussian(stream, xi, last_group, singles)
                        if rule.label_noise > 0:
                            fill_normal_lanes(stream, draw, 1)
                            e = rule.label_noise * cells[1, 0]
                    for m in range(M):
                        units[0, K + m] = _dot(B, m, batch, b)
                    for i in range(K - 1, -1, -1):  # those updated last are still in the cache
                        units[0, i] = _dot(J, i, batch, b)
                    if twins is not None:
                        for i in range(K):
                            units[0, i] = twins.sign[i] * units[0, twins.leader[i]]
                    for n in range(groups):
                        packed[1, n], packed[2, n] = activate(rule.activation, table, packed[0, n])
                    for a in range(K + M):
                        e += units[1, a] * (-v[a] if a < K else chunk.teacher_output[a - K])
                    for i in range(K):
                        delta[b, i] = v[i] * units[2, i] * e
                        pull[i] += units[1, i] * e

                if adaptive is not None:
                    _overlaps(J, B, C)
                    beta = erf_steepness(rule, rate, C, v, chunk.teacher_output)
                if rule.beta > 0:
                    for i in range(K):
                        lengths[i] = _dot(J, i, J, i)
                    ordering_force(lengths, beta, force)
                for i in range(K):
                    keep = 1.0 - size * (rule.decay + rate * force[i]) / N
                    for b in range(size):
                        _scale_and_add(J[i], 1.0 if b else keep, rate / N * delta[b, i], batch[b])
                    if rule.output_rate > 0:
                        v[i] += (rule.output_rate * pull[i] - size * rule.decay * v[i]) / N
                if rule.synaptic_noise > 0:
                    deviation = rule.synaptic_noise * math.sqrt(size) / N
                    for i in range(K):
                        _gaussian(stream, batch[0], last_group, singles)
                        _scale_and_add(J[i], 1.0, deviation, batch[0])
            done = stop
            if mark < len(chunk.marks):
                _overlaps(J, B, C)
                time = chunk.first_record + mark
                for i in range(K):
                    records.v[replica, time, i] = v[i]
                    for k in range(K):
                        records.Q[replica, time, i, k] = C[i, k]
                    for m in range(M):
                        records.R[replica, time, i, m] = C[i, K + m]


@helper
def _scale_and_add(weights: Lanes, keep: float, step: float, direction: Lanes) -> None:
    for n in range(len(weights)):
        weights[n] = keep * weights[n] + step * direction[n]


def _padded(vectors: Array, length: int) -> Array:
    """Return an aligned copy of vectors, as enough whole groups of lanes to hold `length`."""
    *lead, given = vectors.shape
    groups = -(-length // LANES)
    result = aligned_zeros((*lead, groups * LANES))
    result[..., :given] = vectors
    return result.reshape(*lead, groups, LANES)


class _Replicas:
    """Consecutive replicas."""

    def __init__(self, plan: Plan, shared_inputs: Array, first: int, count: int) -> None:
        system, N, model = plan.system, plan.n_inputs, plan.system.model
        streams = seed_streams(plan.seed, _STREAM_KEY, plan.first + first, count)
        J, B = starting_weights(plan, streams)
        inputs = shared_inputs
        if model.inputs is None and model.training_examples:
            inputs = _padded(normals(streams, model.training_examples, N), N)
        rows = inputs.shape[1]
        noise = model.label_noise * normals(streams, rows) if rows else np.empty((count, 0))
        self.beta = np.full(count, system.rule.beta)
        v = np.tile(system.v, (count, 1))
        self._state = _State(
            _padded(J, N), _padded(B, B.shape[-1]), v, self.beta, streams, inputs, noise
        )
        self._plan = plan
        singles = aligned_zeros((N // LANES + 2, LANES), np.float32)
        self._memory = _padded(np.empty((model.batch_size, 0)), N), system.C.copy(), singles
        adapting = system.K * system.D * (N / 8 + 5 * system.K * system.D)
        example = (N + 100) * (1 + system.D / 4) + adapting * bool(adapts_in_kernel(plan))
        self.update_cost = count * model.batch_size * example
        self.most_marks = 1 if rows else max(1, 256 // system.D)

    def advance(self, chunk: Chunk, records: Records) -> None:
        plan, system = self._plan, self._plan.system
        rule: tuple[Any, Any, Any, Any]
        rule = system.rule, system.table, adapts_in_kernel(plan), system.twins
        _advance(self._state, plan.n_inputs, *rule, chunk, records, self._memory)
        if self._state.inputs.size and len(chunk.marks):
            with np.errstate(all="ignore"):
                self._record_set_errors(chunk, records)

    def _record_set_errors(self, chunk: Chunk, records: Records) -> None:
        """Evaluate on the training set and, for the user's own inputs, on the test rows."""
        system, state, time = self._plan.system, self._state, chunk.first_record
        own, rows = system.model.inputs, state.inputs.shape[1]

        def outputs(padded: Array, inputs: Array) -> Array:
            weights = padded.reshape(len(padded), -1)[:, : self._plan.n_inputs]
            fields = weights @ inputs[:, : weights.shape[1]].T
            return evaluate(system.rule.activation, system.table, fields)[0]

        def residuals(replica: int, inputs: Array) -> Array:
            teacher, student = outputs(state.B[replica], inputs), outputs(state.J[replica], inputs)
            return system.teacher_outputs @ teacher - state.v[replica] @ student

        for replica in range(len(state.J)):
            e = residuals(replica, state.inputs[replica % len(state.inputs)].reshape(rows, -1))
            noisy = e[chunk.task] + state.label_noise[replica]
            records.training_error[replica, time] = np.mean(noisy**2) / 2
            if own is not None:
                e = residuals(replica, own[rows:]) if rows < len(own) else e
                records.errors[replica, time] = np.mean(e**2, axis=1) / 2


def _replica_bytes(plan: Plan) -> float:
    model = plan.system.model
    own_rows = (model.training_examples or 0) * (model.inputs is None)
    return 8.0 * (plan.n_inputs + LANES) * (2 * plan.system.D + 3 * own_rows)


def memory(plan: Plan) -> float:
    """Return the bytes that one thread needs."""
    model = plan.system.model
    shared = model.batch_size * (plan.n_inputs + LANES)
    if model.inputs is not None:
        shared += len(model.inputs) * (plan.n_inputs + LANES + 8 * plan.system.D)
    return max(_replica_bytes(plan), _GROUP_BYTES) + 8.0 * shared


def jobs(plan: Plan, records: Records, threads: int) -> Iterator[tuple[int, Records, Job]]:
    """Yield groups of replicas: the first one's number, their records, and the job."""
    model = plan.system.model
    own = np.empty((0, 0)) if model.inputs is None else model.inputs[: model.training_examples]
    shared = _padded(own[None], plan.n_inputs)
    size = max(
        1, min(plan.replicas // (8 * threads), int(_GROUP_BYTES / _replica_bytes(plan)), 256)
    )

    def job(first: int, part: Records) -> Job:
        yield from drive(plan, _Replicas(plan, shared, first, len(part.Q)), part)

    for first in range(0, plan.replicas, size):
        part = records.of_replicas(first, size)
        yield first, part, job(first, part)
