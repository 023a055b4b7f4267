"""The exact engine whose cost per example does not depend on N.

Gaussian inputs have no preferred direction, so the weights can be held in a basis that follows
them. Teachers span the first M coordinates and never move. Student i has M + i + 1
coordinates, so the students' own block of J is lower triangular. An example is D = K + M
normals and one length r, for its part in the other N − D dimensions. After the update, plane
rotations fold that new direction back in. Overlaps are always products of real vectors, so
they stay possible through any rounding. Each lane is one replica.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tutee._kernels.compiler import helper, kernel
from tutee._kernels.lanes import LANES, Lanes, aligned_zeros, as_lanes, splat, where
from tutee._kernels.pool import Job
from tutee._kernels.random import Streams, chi_square, fill_normal_lanes, seed_streams
from tutee._settings import Array
from tutee.committee import overlaps
from tutee.committee.activations import activate
from tutee.committee.engines.adaptive import erf_steepness
from tutee.committee.engines.driver import adapts_in_kernel, drive
from tutee.committee.engines.plan import Chunk, Plan, Records
from tutee.committee.rule import Rule, ordering_force

_STREAM_KEY = (0,)
_MOST_BLOCKS = 64  # per job


@helper
def _rotation(a: Lanes, b: Lanes, square: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return n = √square = hypot(a, b), a/n and b/n; no rotation where n vanishes."""
    n, tiny = math.sqrt(square), square < 1e-290
    inverse = 1.0 / n
    return n, where(tiny, 1.0, a * inverse), where(tiny, 0.0, b * inverse)


@helper
def _fold_in(J: Lanes, M: int, w: Lanes) -> None:
    """Absorb one more coordinate w of the students into their triangle."""
    K = len(J)
    for j in range(K - 1):
        a, b = J[j, M + j], w[j]
        J[j, M + j], x, y = _rotation(a, b, a * a + b * b)
        for i in range(j + 1, K):
            a, b = J[i, M + j], w[i]
            J[i, M + j], w[i] = x * a + y * b, x * b - y * a
    a, b = J[K - 1, M + K - 1], w[K - 1]
    J[K - 1, M + K - 1] = math.sqrt(a * a + b * b)


@helper
def _turn_towards(J: Lanes, M: int, z: Lanes, square: Lanes, w: Lanes) -> Lanes:
    """Turn the basis so that, beyond the teachers, the example lies along one spare coordinate.

    Set w to the students' values of that coordinate, and return the example's.
    """
    K, r = len(J), math.sqrt(square)
    for j in range(K - 1, -1, -1):
        square += z[M + j] * z[M + j]
        r, x, y = _rotation(r, z[M + j], square)
        J[j, M + j], w[j] = x * J[j, M + j], y * J[j, M + j]
        for i in range(j + 1, K):
            a, b = J[i, M + j], w[i]
            J[i, M + j], w[i] = x * a - y * b, y * a + x * b
    return r


@helper
def _add_noise(J: Lanes, M: int, N: int, deviation: float, stream: Lanes, spare: Lanes) -> None:
    """Add N(0, deviation²) to all N weights of each student.

    The part outside the current span has Wishart overlaps, drawn as Bartlett's triangle.
    """
    K, D = J.shape
    for i in range(K):
        fill_normal_lanes(stream, spare[K], D)
        for c in range(M):
            J[i, c] += deviation * spare[K, c]
        for j in range(K):
            spare[j, i] = J[i, M + j] + deviation * spare[K, M + j]
        fill_normal_lanes(stream, spare[K], i + 1)
        for j in range(i):
            J[i, M + j] = (deviation if j < N - D else 0.0) * spare[K, j]
        J[i, M + i] = deviation * math.sqrt(chi_square(stream, float(N - D - i), spare[K, i]))
    for j in range(K):
        _fold_in(J, M, spare[j])


@helper
def _overlaps(J: Lanes, B: Array, C: Lanes) -> None:
    """Write the students' rows and columns of C."""
    K, M = len(J), len(B)
    for i in range(K):
        for k in range(i + 1):
            dot = splat(0.0)
            for c in range(M + k + 1):
                dot += J[i, c] * J[k, c]
            C[i, k] = C[k, i] = dot
        for m in range(M):
            dot = splat(0.0)
            for c in range(m + 1):
                dot += J[i, c] * B[m, c]
            C[i, K + m] = C[K + m, i] = dot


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
    chunk: Chunk,
    records: Records,
    memory: tuple[Array, Array],
) -> None:
    K, M = state[0].shape[1], len(B)
    work, C = as_lanes(memory[0]), as_lanes(memory[1])
    factor, z, w, g, slope, spare = work[1], work[2], work[3], work[4], work[5], work[6:]
    keep, normals = 1.0 - rule.decay / N, K + M + 1 + (rule.label_noise > 0)
    shrinks, output_step = rule.beta > 0 or rule.decay > 0, rule.output_rate / N
    for block in range(len(state[0])):
        J, v = as_lanes(state[0][block]), as_lanes(state[1][block])
        beta, stream = as_lanes(state[2])[block], as_lanes(state[3][block])
        done = 0
        for mark in range(len(chunk.marks) + 1):
            stop = chunk.marks[mark] if mark < len(chunk.marks) else len(chunk.rates)
            for example in range(done, stop):
                kappa = chunk.rates[example] / N
                if adaptive is not None:
                    _overlaps(J, B, C)
                    beta = erf_steepness(rule, chunk.rates[example], C, v, chunk.teacher_output)
                if rule.beta > 0:
                    _shrink(J, M, beta, kappa, keep, work)

                fill_normal_lanes(stream, z, normals)
                r = _turn_towards(J, M, z, chi_square(stream, float(N - K - M), z[K + M]), w)
                e = rule.label_noise * z[normals - 1]
                for m in range(M):
                    u = B[m, m] * z[m]
                    for c in range(m):
                        u += B[m, c] * z[c]
                    e += chunk.teacher_output[m] * activate(rule.activation, table, u)[0]
                for i in range(K):
                    u = r * w[i]
                    for c in range(M):
                        u += J[i, c] * z[c]
                    g[i], slope[i] = activate(rule.activation, table, u)
                    e -= v[i] * g[i]

                for i in range(K):
                    if shrinks:
                        scale = factor[i] if rule.beta > 0 else splat(keep)
                        w[i] *= scale
                        for c in range(M + i + 1):
                            J[i, c] *= scale
                    step = kappa * v[i] * slope[i] * e
                    w[i] += step * r
                    for c in range(M):
                        J[i, c] += step * z[c]
                    if output_step > 0:
                        v[i] = keep * v[i] + output_step * g[i] * e
                _fold_in(J, M, w)
                if rule.synaptic_noise > 0:
                    _add_noise(J, M, N, rule.synaptic_noise / N, stream, spare)
            done = stop
            if mark < len(chunk.marks):
                _overlaps(J, B, C)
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
        _add_noise(as_lanes(J[block]), M, N, deviation, as_lanes(streams[block]), as_lanes(spare))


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
        streams = seed_streams(plan.seed, _STREAM_KEY, plan.first // LANES + first, count)
        work, C = aligned_zeros((K + 7, D + 2, LANES)), aligned_zeros((D, D, LANES))
        v[:], C[K:, K:] = system.v[:, None], system.T[..., None]
        if start is None:
            J[:] = triangle[M:, :, None]
        else:
            _draw_start(J, streams, plan.n_inputs, math.sqrt(start.variance / plan.n_inputs), work)
        self.beta = np.full(count * LANES, system.rule.beta)
        noisy, adaptive = system.rule.synaptic_noise > 0, adapts_in_kernel(plan)
        self.update_cost = count * 15.0 * (D + K * D * (1 + K * noisy + K * D * bool(adaptive)))
        self._memory = work, C
        self._arguments: tuple[Any, ...] = (
            (J, v, self.beta.reshape(count, LANES), streams),
            np.ascontiguousarray(triangle[:M, :M]),
            plan.n_inputs,
            system.rule,
            system.table,
            adaptive,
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
