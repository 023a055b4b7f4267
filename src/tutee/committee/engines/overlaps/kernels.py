"""The compiled loop. Python makes arrays that end in 16 lanes; the kernels view them as lanes.

One block's update is a long chain of steps that wait for each other. So a few blocks, the *members*
of a team, take each step in turn, and the processor overlaps them. That changes no number.
"""

import math
from typing import NamedTuple

import numpy as np

from tutee._kernels.compiler import assume, borrowed, helper, kernel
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
    delta_of,
    error_signal,
    match_twins,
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


class Sizes(NamedTuple):
    """K and M as the lengths of tuples, and so as part of a type. Loops over them then unroll."""

    students: tuple[None, ...]
    teachers: tuple[None, ...]


class Examples(NamedTuple):
    """A few examples for each member in turn, with all that does not depend on the students."""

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
    """Room for a team's update. `activity`, `w` and `shrinkage` have a row for each member."""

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
    team: range,
    N: int,
    B: Array,
    teacher_bias: Array,
    teacher_output: Array,
    step: Step,
    plugins: Plugins,
) -> None:
    """Draw `count` examples for each block of a team.

    Each takes normals for the teachers, the students, χ² and noise.
    """
    normals, z, turns = ahead.normals, ahead.z, ahead.turns
    K, M, rows = turns.shape[1], len(B), 0
    each = (K + M + 2 + (step.label_noise > 0)) // 2 * 2
    for block in team:
        fill_pairs(streams[block, NORMALS], normals[rows * each :], count * each // 2)
        for t in range(rows, rows + count):
            x = convert(normals[t * each + M + K], np.float64)
            ahead.r[t] = chi_square(streams[block, CHI_SQUARE], float(N - K - M), x)
        rows += count
    for t in range(rows):
        ahead.r[t] = triangle.set_turns(normals, t * each + M, ahead.r[t], turns, t)
        ahead.label[t] = step.label_noise * convert(normals[(t + 1) * each - 1], np.float64)
    for m in range(M):
        own, bias, output = B[m, m], teacher_bias[m], teacher_output[m]
        for t in range(rows):
            z[t, m] = convert(normals[t * each + m], np.float64)
            ahead.fields[t] = own * z[t, m] + bias
        for c in range(m):
            shared = B[m, c]
            for t in range(rows if shared else 0):
                ahead.fields[t] += shared * z[t, c]
        if output:  # or else it belongs to another task
            call(plugins.teacher, ahead.fields, ahead.g, ahead.slope, rows)
            for t in range(rows):
                ahead.label[t] += output * ahead.g[t]


@helper
def activity_of(flat: Activity, member: int) -> Activity:
    """View one member's rows as arrays of lanes."""
    return Activity(
        fields=as_lanes(flat.fields[member]),
        g=as_lanes(flat.g[member]),
        slope=as_lanes(flat.slope[member]),
        output=as_lanes(flat.output[member]),
        target=as_lanes(flat.target[member]),
        signal=as_lanes(flat.signal[member]),
    )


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
    sizes: Sizes | None,
    more: bool | None,
    adapts: bool | None,
    twins: Twins | None,
    chunk: Chunk,
    states: Array,
    work: Work,
) -> None:
    """Make a chunk's updates, as `parts.step` states them, for each block; record the states.

    B is the teachers' lower triangle, and `states` is [replica, time, entry]. If `more` is
    None, the update is plain descent of J, and Numba leaves out the code for all else.
    """
    students, work = borrowed((students, work))
    Js, heads, biases = as_lanes(students.J), as_lanes(students.heads), as_lanes(students.bias)
    ahead, streams = examples_in_lanes(work.ahead), as_lanes(students.streams)
    w, fields = as_lanes(work.w), as_lanes(work.activity.fields)
    K, M, per_input, teacher_bias = Js.shape[1], len(B), 1 / N, places.start.bias[Js.shape[1] :]
    if sizes is not None:
        _assume_sizes(sizes, students, B, work)
    for first in range(0, len(Js), len(w)):
        members, done = min(len(w), len(Js) - first), 0
        team = range(first, first + members)
        for mark in range(len(chunk.marks) + 1):
            stop = chunk.marks[mark] if mark < len(chunk.marks) else len(chunk.rates)
            while done < stop:
                count = min(len(ahead.r) // len(w), stop - done)
                outputs = chunk.teacher_output
                _draw(ahead, count, streams, team, N, B, teacher_bias, outputs, step, plugins)
                for example in range(count):
                    rate = chunk.rates[done + example]
                    for member in range(members):
                        block, t = first + member, member * count + example
                        J = Js[block]
                        if more is not None:
                            _set_shrinkage(
                                students, block, B, step, adapts, chunk, rate, member, work
                            )
                        for i in range(K):
                            w[member, i] = triangle.turn(J, M, i, ahead.turns, t)
                            u = biases[block, i] + ahead.r[t] * w[member, i]
                            for c in range(M):
                                u += J[i, c] * ahead.z[t, c]
                            fields[member, i] = u
                        match_twins(twins, fields[member])
                    call(plugins.student, fields, work.activity.g, work.activity.slope, members * K)
                    for member in range(members):
                        block, t = first + member, member * count + example
                        J, v = Js[block], heads[block, chunk.head]
                        activity = activity_of(work.activity, member)
                        e = error_signal(plugins, v, ahead.label[t], activity)
                        if more is not None:
                            _shrink(J, step, per_input, as_lanes(work.shrinkage[member]), w[member])
                        for i in range(K):
                            size = (rate * per_input) * delta_of(i, v, activity, e)
                            w[member, i] += size * ahead.r[t]
                            for c in range(M):
                                J[i, c] += size * ahead.z[t, c]
                        triangle.fold_in(J, M, w[member])
                        if more is not None:
                            _train_more(step, N, activity, e, v, biases[block], work)
                            _jitter_and_rescale(students, block, N, step, work)
                done += count
            if mark < len(chunk.marks):
                for block in team:
                    triangle.set_overlaps(Js[block], B, as_lanes(work.C))
                    pack(
                        as_lanes(work.C), heads[block], biases[block], places, as_lanes(work.state)
                    )
                    _record(work.state, states, block, chunk.first_record + mark)


@helper
def _assume_sizes(sizes: Sizes, students: Students, B: Array, work: Work) -> None:
    K, M = len(sizes.students), len(sizes.teachers)
    assume(students.J.shape[1] == K)
    assume(students.J.shape[2] == K + M)
    assume(students.heads.shape[2] == K)
    assume(len(B) == M)
    assume(work.ahead.turns.shape[1] == K)
    assume(work.ahead.z.shape[1] == M)


@helper
def _set_shrinkage(
    students: Students,
    block: int,
    B: Array,
    step: Step,
    adapts: bool | None,
    chunk: Chunk,
    rate: float,
    member: int,
    work: Work,
) -> None:
    """Set a member's c_i from its state before the update."""
    J, beta = as_lanes(students.J[block]), as_lanes(students.beta)[block]
    lengths = as_lanes(work.lengths)
    if adapts is not None:
        C, v = as_lanes(work.C), as_lanes(students.heads[block, chunk.head])
        triangle.set_overlaps(J, B, C)
        beta = erf_steepness(step, rate, C, v, chunk.teacher_output)
    for i in range(len(J) if step.beta > 0 else 0):
        lengths[i] = triangle.squared_length(J, len(B), i)
    if step.beta > 0 or step.decay > 0:
        set_shrinkage(step, rate, lengths, beta, as_lanes(work.shrinkage[member]))


@helper
def _shrink(J: Lanes, step: Step, per_input: float, c: Lanes, w: Lanes) -> None:
    """Multiply each student by 1 − c_i/N."""
    K, D = J.shape
    for i in range(K if step.beta > 0 or step.decay > 0 else 0):
        keep = 1.0 - per_input * c[i]
        triangle.scale_student(J, D - K, i, keep)
        w[i] *= keep


@helper
def _train_more(
    step: Step, N: int, activity: Activity, e: Lanes, v: Lanes, bias: Lanes, work: Work
) -> None:
    """Update the second layer and the biases, if they are trained."""
    if step.output_rate > 0 or step.bias_rate > 0:
        output, delta = as_lanes(work.output), as_lanes(work.delta)
        for i in range(len(v)):
            output[i], delta[i] = activity.g[i] * e, delta_of(i, v, activity, e)
        update_head_and_bias(step, N, output, delta, v, bias)


@helper
def _jitter_and_rescale(students: Students, block: int, N: int, step: Step, work: Work) -> None:
    """Add any synaptic noise to a block, and on the sphere restore its students' lengths."""
    J, wanted = as_lanes(students.J[block]), as_lanes(students.starting_lengths[block])
    K, M = len(J), J.shape[1] - len(J)
    if step.synaptic_noise > 0:
        stream = as_lanes(students.streams[block, NOISE])
        triangle.add_noise(J, M, N, step.synaptic_noise / N, stream, as_lanes(work.spare))
    for i in range(K if step.spherical else 0):
        triangle.scale_student(J, M, i, math.sqrt(wanted[i] / triangle.squared_length(J, M, i)))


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
