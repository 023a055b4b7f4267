"""The exact engine whose cost per example does not depend on N.

Gaussian inputs have no preferred direction, so the weights can be held in the moving basis of
`triangle`. An example is then D = K + M normals and one length, for its part in the other
N − D dimensions. Each lane is one replica.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tutee._kernels.compiler import borrowed, helper, kernel
from tutee._kernels.lanes import LANES, Lanes, aligned_zeros, as_lanes, convert, splat
from tutee._kernels.pool import Job
from tutee._kernels.random import Streams, chi_square, fill_pairs, seed_streams
from tutee._settings import Array
from tutee.committee import overlaps
from tutee.committee.activations import activate
from tutee.committee.engines.adaptive import erf_steepness
from tutee.committee.engines.driver import adapts_in_kernel, drive
from tutee.committee.engines.plan import Chunk, Plan, Records
from tutee.committee.engines.triangle import (
    add_noise,
    fold_in,
    rotation,
    turn_towards,
    write_overlaps,
)
from tutee.committee.rule import Rule, ordering_force
from tutee.committee.twins import Twins

_STREAM_KEY = (0,)
_MOST_BLOCKS = 64  # per job
_AHEAD = 8  # examples drawn at once


class _Examples(NamedTuple):
    """A few examples, with all about them that does not depend on the students."""

    normals: Lanes
    z: Lanes
    """[example, teacher coordinate]"""
    turns: Lanes
    """[example, student column, cosine or sine]"""
    r: Lanes
    """[example]: the length beyond the teachers' span."""
    label: Lanes


@helper
def _draw(
    ahead: _Examples,
    count: int,
    streams: Lanes,
    N: int,
    B: Array,
    chunk: Chunk,
    rule: Rule,
    table: Array,
) -> None:
    """Draw examples. Doing several at once hides the latency of the roots and polynomials."""
    normals, z, turns = ahead.normals, ahead.z, ahead.turns
    K, M = turns.shape[1], len(B)
    each = (K + M + 2 + (rule.label_noise > 0)) // 2 * 2
    fill_pairs(streams[0], normals, count * each // 2)
    for t in range(count):
        x = convert(normals[t * each + M + K], np.float64)
        square = chi_square(streams[1], float(N - K - M), x)
        r = math.sqrt(square)
        for j in range(K - 1, -1, -1):
            x = convert(normals[t * each + M + j], np.float64)
            square += x * x
            r, turns[t, j, 0], turns[t, j, 1] = rotation(r, x, square)
        ahead.r[t] = r
        ahead.label[t] = rule.label_noise * convert(normals[(t + 1) * each - 1], np.float64)
    for m in range(M):
        for t in range(count):
            z[t, m] = convert(normals[t * each + m], np.float64)
            u = B[m, m] * z[t, m]
            for c in range(m):
                u += B[m, c] * z[t, c]
            ahead.label[t] += chunk.teacher_output[m] * activate(rule.activation, table, u)[0]


@helper
def _shrink(J: Lanes, M: int, beta: Lanes, kappa: float, keep: float, work: Lanes) -> None:
    """Set work[1] to the factors by which decay and the penalty scale the students."""
    lengths, factor = work[0, : len(J)], work[1]
    for i in range(len(J)):
        length = splat(0.0)
        for c in range(M + i + 1):
            length += J[i, c] * J[i, c]
        lengths[i] = length
    ordering_force(lengths, beta, factor)
    for i in range(len(J)):
        factor[i] = keep - kappa * factor[i]


@kernel
def _advance(
    state: tuple[Array, Array, Array, Streams],
    B: Array,
    N: int,
    rule: Rule,
    table: Array,
    adaptive: bool | None,
    twins: Twins | None,
    chunk: Chunk,
    records: Records,
    memory: tuple[Array, Array, _Examples],
) -> None:
    state, B, table, chunk, memory = borrowed((state, B, table, chunk, memory))
    K, M = state[0].shape[1], len(B)
    work, C, flat = as_lanes(memory[0]), as_lanes(memory[1]), memory[2]
    z, r, label, turns = (
        as_lanes(flat.z),
        as_lanes(flat.r),
        as_lanes(flat.label),
        as_lanes(flat.turns),
    )
    ahead = _Examples(as_lanes(flat.normals), z, turns, r, label)
    fields, factor, w, g, slope, spare = work[0], work[1], work[2], work[3], work[4], work[5:]
    keep, output_step = 1.0 - rule.decay / N, rule.output_rate / N
    for block in range(len(state[0])):
        J, v = as_lanes(state[0][block]), as_lanes(state[1][block])
        beta, streams = as_lanes(state[2])[block], as_lanes(state[3][block])
        done = 0
        for mark in range(len(chunk.marks) + 1):
            stop = chunk.marks[mark] if mark < len(chunk.marks) else len(chunk.rates)
            for example in range(done, stop):
                t = (example - done) % _AHEAD
                if t == 0:
                    _draw(ahead, min(_AHEAD, stop - example), streams, N, B, chunk, rule, table)
                kappa = chunk.rates[example] / N
                if adaptive is not None:
                    write_overlaps(J, B, C)
                    beta = erf_steepness(rule, chunk.rates[example], C, v, chunk.teacher_output)
                if rule.beta > 0:
                    _shrink(J, M, beta, kappa, keep, work)

                turn_towards(J, M, turns, t, w)
                e = label[t]
                for i in range(K):
                    u = r[t] * w[i]
                    for c in range(M):
                        u += J[i, c] * z[t, c]
                    if twins is not None:
                        fields[i] = u
                        u = twins.sign[i] * fields[twins.leader[i]]
                    g[i], slope[i] = activate(rule.activation, table, u)
                    e -= v[i] * g[i]

                for i in range(K):
                    if rule.beta > 0 or rule.decay > 0:
                        scale = factor[i] if rule.beta > 0 else splat(keep)
                        w[i] *= scale
                        for c in range(M + i + 1):
                            J[i, c] *= scale
                    step = kappa * v[i] * slope[i] * e
                    w[i] += step * r[t]
                    for c in range(M):
                        J[i, c] += step * z[t, c]
                    if output_step > 0:
                        v[i] = keep * v[i] + output_step * g[i] * e
                fold_in(J, M, w)
                if rule.synaptic_noise > 0:
                    add_noise(J, M, N, rule.synaptic_noise / N, streams[2], spare)
            done = stop
            if mark < len(chunk.marks):
                write_overlaps(J, B, C)
                _record(memory[1], state[1][block], records, block, chunk.first_record + mark)


@helper
def _record(C: Array, v: Array, records: Records, block: int, time: int) -> None:
    K = len(v)
    for lane in range(min(LANES, len(records.Q) - block * LANES)):
        replica = block * LANES + lane
        for i in range(K):
            records.v[replica, time, i] = v[i, lane]
            for k in range(K):
                records.Q[replica, time, i, k] = C[i, k, lane]
            for m in range(len(C) - K):
                records.R[replica, time, i, m] = C[i, K + m, lane]


@kernel
def _draw_start(J: Array, streams: Streams, N: int, deviation: float, spare: Array) -> None:
    M = J.shape[2] - J.shape[1]
    for block in range(len(J)):
        add_noise(as_lanes(J[block]), M, N, deviation, as_lanes(streams[block, 2]), as_lanes(spare))


def _triangle(plan: Plan) -> Array:
    """Return lower-triangular weights with the starting overlaps, teachers first."""
    K = plan.system.K
    return np.linalg.qr(np.roll(overlaps.coordinates(plan.system.C), -K, axis=0).T).R.T


class _Blocks:
    """Consecutive blocks of 16 replicas."""

    most_marks = 1024

    def __init__(self, plan: Plan, triangle: Array, first: int, count: int) -> None:
        system, start = plan.system, plan.system.model.start
        K, M, D = system.K, system.M, system.D
        J, v = aligned_zeros((count, K, D, LANES)), aligned_zeros((count, K, LANES))
        # A stream each for normals, χ² and noise, so that drawing ahead changes no number.
        number = plan.first // LANES + first
        streams = seed_streams(plan.seed, _STREAM_KEY, 3 * number, 3 * count).reshape(
            -1, 3, 4, LANES
        )
        work, C = aligned_zeros((K + 6, D, LANES)), aligned_zeros((D, D, LANES))
        v[:], C[K:, K:] = system.v[:, None], system.T[..., None]
        if start is None:
            J[:] = triangle[M:, :, None]
        else:
            _draw_start(J, streams, plan.n_inputs, math.sqrt(start.variance / plan.n_inputs), work)
        self.beta = np.full(count * LANES, system.rule.beta)
        noisy, adaptive = system.rule.synaptic_noise > 0, adapts_in_kernel(plan)
        self.update_cost = count * 15.0 * (D + K * D * (1 + K * noisy + K * D * bool(adaptive)))
        shapes = (_AHEAD, M), (_AHEAD, K, 2), (_AHEAD,), (_AHEAD,)
        normals = aligned_zeros((_AHEAD * (D + 3), LANES), np.float32)
        self._memory = work, C, _Examples(normals, *(aligned_zeros((*s, LANES)) for s in shapes))
        self._arguments: tuple[Any, ...] = (
            (J, v, self.beta.reshape(count, LANES), streams),
            np.ascontiguousarray(triangle[:M, :M]),
            plan.n_inputs,
            system.rule,
            system.table,
            adaptive,
            system.twins,
        )

    def advance(self, chunk: Chunk, records: Records) -> None:
        _advance(*self._arguments, chunk, records, self._memory)  # type: ignore[call-arg]


def starting_states(plan: Plan, first_block: int, count: int) -> Array:
    """Return the starting states of `count` replicas, as rows."""
    system = plan.system
    if system.model.start is None:
        return np.tile(system.start, (count, 1))
    now = Records.empty(system, count, 1)
    _Blocks(plan, _triangle(plan), first_block, -(-count // LANES)).advance(plan.look(), now)
    return system.pack(overlaps.join(now.Q, now.R, system.T), now.v)[:, 0]


def memory(plan: Plan) -> float:
    """Return the bytes that one thread needs."""
    return 8 * LANES * (_most_blocks(plan) + 6) * plan.system.D**2


def _most_blocks(plan: Plan) -> int:
    return max(1, _MOST_BLOCKS * 256 // max(plan.system.D**2, 256))


def jobs(plan: Plan, records: Records, threads: int) -> Iterator[tuple[int, Records, Job]]:
    """Yield groups of replicas: the first one's number, their records, and the job."""
    triangle, blocks = _triangle(plan), -(-plan.replicas // LANES)
    size = int(np.clip(blocks // (8 * threads), 1, _most_blocks(plan)))

    def job(first: int, part: Records) -> Job:
        yield from drive(plan, _Blocks(plan, triangle, first, min(size, blocks - first)), part)

    for first in range(0, blocks, size):
        part = records.of_replicas(first * LANES, size * LANES)
        yield first * LANES, part, job(first, part)
