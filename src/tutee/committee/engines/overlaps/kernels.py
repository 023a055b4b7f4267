"""The compiled loop. Python makes arrays that end in 16 lanes; the kernels view them as lanes."""

import math
from typing import NamedTuple

import numpy as np

from tutee._kernels.compiler import borrowed, helper, kernel
from tutee._kernels.lanes import Lanes, as_lanes, convert
from tutee._kernels.plugins import call
from tutee._kernels.random import Streams, chi_square, fill_pairs
from tutee._settings import Array
from tutee.committee.engines.adaptive import erf_steepness
from tutee.committee.engines.overlaps import triangle
from tutee.committee.engines.plan import Chunk
from tutee.committee.parts.layout import Places, pack
from tutee.committee.parts.step import (
    Activity,
    Plugins,
    Step,
    activity_in_lanes,
    delta_of,
    respond,
    set_shrinkage,
    update_head_and_bias,
)
from tutee.committee.parts.twins import Twins

AHEAD = 8
"""Examples that are drawn at once, which hides the latency of the roots and polynomials."""

STREAMS = 3
NORMALS, CHI_SQUARE, NOISE = range(STREAMS)  # apart, so that drawing ahead changes no number


class Students(NamedTuple):
    """The replicas' state. Each array starts with the block of 16 replicas."""

    J: Array
    """[student, coordinate], in the basis of `triangle`."""
    heads: Array
    bias: Array
    starting_lengths: Array
    """Q_ii."""
    beta: Array
    streams: Streams


class Examples(NamedTuple):
    """A few examples, with all about them that does not depend on the students."""

    normals: Lanes
    z: Lanes
    """[example, teacher coordinate]"""
    turns: Lanes
    """[example, student column, cosine or sine]"""
    r: Lanes
    """[example]: the length beyond the teachers' span."""
    label: Lanes
    """[example]: y."""
    fields: Lanes
    """[example]: one teacher unit's u; the next two hold its g and g′."""
    g: Lanes
    slope: Lanes


class Work(NamedTuple):
    """Room for one block's update."""

    ahead: Examples
    activity: Activity
    w: Array
    """The students' part along the example, beyond the teachers' span."""
    lengths: Array
    shrinkage: Array
    output: Array
    """g(u_i) e."""
    delta: Array
    spare: Array
    C: Array
    state: Array


@helper
def _draw(
    ahead: Examples,
    count: int,
    streams: Lanes,
    N: int,
    B: Array,
    teacher_bias: Array,
    teacher_output: Array,
    step: Step,
    plugins: Plugins,
) -> None:
    """Draw `count` examples. Each takes normals for the teachers, the students, χ² and noise."""
    normals, z, turns = ahead.normals, ahead.z, ahead.turns
    K, M = turns.shape[1], len(B)
    each = (K + M + 2 + (step.label_noise > 0)) // 2 * 2
    fill_pairs(streams[NORMALS], normals, count * each // 2)
    for t in range(count):
        x = convert(normals[t * each + M + K], np.float64)
        square = chi_square(streams[CHI_SQUARE], float(N - K - M), x)
        r = math.sqrt(square)
        for j in range(K - 1, -1, -1):
            x = convert(normals[t * each + M + j], np.float64)
            square += x * x
            r, turns[t, j, 0], turns[t, j, 1] = triangle.rotation(r, x, square)
        ahead.r[t] = r
        ahead.label[t] = step.label_noise * convert(normals[(t + 1) * each - 1], np.float64)
    for m in range(M):
        for t in range(count):
            z[t, m] = convert(normals[t * each + m], np.float64)
            u = B[m, m] * z[t, m] + teacher_bias[m]
            for c in range(m):
                u += B[m, c] * z[t, c]
            ahead.fields[t] = u
        if teacher_output[m]:  # or else it belongs to another task
            call(plugins.teacher, ahead.fields, ahead.g, ahead.slope, count)
            for t in range(count):
                ahead.label[t] += teacher_output[m] * ahead.g[t]


@helper
def examples_in_lanes(flat: Examples) -> Examples:
    """View arrays that end in 16 numbers as arrays of lanes."""
    return Examples(
        normals=as_lanes(flat.normals),
        z=as_lanes(flat.z),
        turns=as_lanes(flat.turns),
        r=as_lanes(flat.r),
        label=as_lanes(flat.label),
        fields=as_lanes(flat.fields),
        g=as_lanes(flat.g),
        slope=as_lanes(flat.slope),
    )


@kernel
def advance(
    students: Students,
    B: Array,
    N: int,
    places: Places,
    step: Step,
    plugins: Plugins,
    adapts: bool | None,
    twins: Twins | None,
    chunk: Chunk,
    states: Array,
    work: Work,
) -> None:
    """Make a chunk's updates, as `parts.step` states them, for each block; record the states.

    B is the teachers' lower triangle, and `states` is [replica, time, entry].
    """
    students, B, places, plugins, chunk, work = borrowed(
        (students, B, places, plugins, chunk, work)
    )
    K, M = students.J.shape[1], len(B)
    ahead, activity = examples_in_lanes(work.ahead), activity_in_lanes(work.activity)
    w, lengths, shrinkage = as_lanes(work.w), as_lanes(work.lengths), as_lanes(work.shrinkage)
    C, teacher_bias = as_lanes(work.C), places.start.bias[K:]
    shrinks, per_input = step.beta > 0 or step.decay > 0, 1 / N
    trains_more = step.output_rate > 0 or step.bias_rate > 0
    for block in range(len(students.J)):
        J, heads = as_lanes(students.J[block]), as_lanes(students.heads[block])
        v, bias = heads[chunk.head], as_lanes(students.bias[block])
        beta, streams = as_lanes(students.beta)[block], as_lanes(students.streams[block])
        done = 0
        for mark in range(len(chunk.marks) + 1):
            stop = chunk.marks[mark] if mark < len(chunk.marks) else len(chunk.rates)
            for example in range(done, stop):
                t, rate = (example - done) % AHEAD, chunk.rates[example]
                if t == 0:
                    count = min(AHEAD, stop - example)
                    _draw(
                        ahead,
                        count,
                        streams,
                        N,
                        B,
                        teacher_bias,
                        chunk.teacher_output,
                        step,
                        plugins,
                    )
                if adapts is not None:
                    triangle.set_overlaps(J, B, C)
                    beta = erf_steepness(step, rate, C, v, chunk.teacher_output)
                if shrinks:
                    for i in range(K if step.beta > 0 else 0):
                        lengths[i] = triangle.squared_length(J, M, i)
                    set_shrinkage(step, rate, lengths, beta, shrinkage)

                triangle.turn_towards(J, M, ahead.turns, t, w)
                for i in range(K):
                    u = bias[i] + ahead.r[t] * w[i]
                    for c in range(M):
                        u += J[i, c] * ahead.z[t, c]
                    activity.fields[i] = u
                e = respond(plugins, twins, v, ahead.label[t], activity)

                for i in range(K):
                    if shrinks:
                        keep = 1.0 - per_input * shrinkage[i]
                        triangle.scale_student(J, M, i, keep)
                        w[i] *= keep
                    size = (rate * per_input) * delta_of(i, v, activity, e)
                    w[i] += size * ahead.r[t]
                    for c in range(M):
                        J[i, c] += size * ahead.z[t, c]
                triangle.fold_in(J, M, w)
                if trains_more:
                    output, delta = as_lanes(work.output), as_lanes(work.delta)
                    for i in range(K):
                        output[i], delta[i] = activity.g[i] * e, delta_of(i, v, activity, e)
                    update_head_and_bias(step, N, output, delta, v, bias)
                if step.synaptic_noise > 0:
                    spare = as_lanes(work.spare)
                    triangle.add_noise(J, M, N, step.synaptic_noise / N, streams[NOISE], spare)
                for i in range(K if step.spherical else 0):
                    wanted = as_lanes(students.starting_lengths[block])[i]
                    triangle.scale_student(
                        J, M, i, math.sqrt(wanted / triangle.squared_length(J, M, i))
                    )
            done = stop
            if mark < len(chunk.marks):
                triangle.set_overlaps(J, B, C)
                pack(C, heads, bias, places, as_lanes(work.state))
                _record(work.state, states, block, chunk.first_record + mark)


@helper
def _record(state: Array, states: Array, block: int, time: int) -> None:
    """Copy a block's state, [entry, lane], into the rows of those of its replicas that exist."""
    lanes = state.shape[1]
    for lane in range(min(lanes, len(states) - block * lanes)):
        for n in range(len(state)):
            states[block * lanes + lane, time, n] = state[n, lane]


@kernel
def draw_start(J: Array, streams: Streams, N: int, deviation: float, spare: Array) -> None:
    """Add N(0, deviation²) to all N weights of every student."""
    M = J.shape[2] - J.shape[1]
    for block in range(len(J)):
        stream = as_lanes(streams[block, NOISE])
        triangle.add_noise(as_lanes(J[block]), M, N, deviation, stream, as_lanes(spare))
