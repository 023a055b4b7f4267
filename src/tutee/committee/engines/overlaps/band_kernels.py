"""The compiled loop for inputs with a covariance of a few bands.

No direction within a band is preferred, so each wide band holds the students in a `triangle` of its
own, beyond the M coordinates that its part of the teachers spans. Those coordinates, and all of any
band that is narrower than K + M, never turn: they are *fixed*, and are held as explicit weights.
"""

import math
from typing import NamedTuple

import numpy as np

from tutee._kernels.compiler import borrowed, helper, kernel
from tutee._kernels.lanes import Lanes, as_lanes, convert, splat
from tutee._kernels.plugins import call
from tutee._kernels.random import Streams, chi_square, fill_normal_lanes, fill_pairs
from tutee._settings import Array, Indices
from tutee.committee.engines.overlaps import triangle
from tutee.committee.engines.overlaps.kernels import (
    AHEAD,
    CHI_SQUARE,
    NOISE,
    NORMALS,
    Examples,
    Work,
    activity_of,
    examples_in_lanes,
)
from tutee.committee.engines.plan import Chunk
from tutee.committee.parts.step import (
    Plugins,
    Step,
    delta_of,
    respond,
    set_shrinkage,
    update_head_and_bias,
)
from tutee.committee.parts.twins import Twins


class Geometry(NamedTuple):
    """What all replicas share."""

    n_inputs: int
    fixed_deviations: Array
    """√λ of each fixed coordinate."""
    deviations: Array
    """√λ of each wide band."""
    beyond_teachers: Indices
    """Its dimensions that are not fixed."""
    teacher_bias: Array


class Weights(NamedTuple):
    """The replicas' state. Each array starts with the block of 16 replicas."""

    fixed: Array
    """[student, fixed coordinate]"""
    teachers: Array
    """[teacher, fixed coordinate]"""
    triangles: Array
    """[wide band, student, coordinate]"""
    heads: Array
    bias: Array
    starting_lengths: Array
    """Q_ii."""
    streams: Streams


@helper
def _draw(
    ahead: Examples,
    count: int,
    streams: Lanes,
    geometry: Geometry,
    teachers: Lanes,
    teacher_output: Array,
    step: Step,
    plugins: Plugins,
) -> None:
    """Draw `count` examples. `turns` and `r` have a row for each wide band of each in turn."""
    normals, z, turns = ahead.normals, ahead.z, ahead.turns
    K, fixed, bands = turns.shape[1], teachers.shape[1], len(geometry.deviations)
    each = (fixed + bands * (K + 1) + 1 + (step.label_noise > 0)) // 2 * 2
    fill_pairs(streams[NORMALS], normals, count * each // 2)
    for t in range(count):
        for c in range(fixed):
            z[t, c] = geometry.fixed_deviations[c] * convert(normals[t * each + c], np.float64)
        for band in range(bands):
            first, row = t * each + fixed + band * (K + 1), t * bands + band
            x = convert(normals[first + K], np.float64)
            square = chi_square(streams[CHI_SQUARE], float(geometry.beyond_teachers[band] - K), x)
            r = triangle.set_turns(normals, first, square, turns, row)
            ahead.r[row] = geometry.deviations[band] * r
        ahead.label[t] = step.label_noise * convert(normals[(t + 1) * each - 1], np.float64)
    for m in range(len(teachers)):
        if teacher_output[m]:  # or else it belongs to another task
            for t in range(count):
                u = splat(geometry.teacher_bias[m])
                for c in range(fixed):
                    u += teachers[m, c] * z[t, c]
                ahead.fields[t] = u
            call(plugins.teacher, ahead.fields, ahead.g, ahead.slope, count)
            for t in range(count):
                ahead.label[t] += teacher_output[m] * ahead.g[t]


@helper
def _squared_length(fixed: Lanes, triangles: Lanes, i: int) -> Lanes:
    length = splat(0.0)
    for c in range(fixed.shape[1]):
        length += fixed[i, c] * fixed[i, c]
    for band in range(len(triangles)):
        length += triangle.squared_length(triangles[band], 0, i)
    return length


@helper
def _scale_student(fixed: Lanes, triangles: Lanes, i: int, factor: Lanes) -> None:
    for c in range(fixed.shape[1]):
        fixed[i, c] *= factor
    for band in range(len(triangles)):
        triangle.scale_student(triangles[band], 0, i, factor)


@kernel
def add_noise(weights: Weights, block: int, geometry: Geometry, size: float, room: Array) -> None:
    """Add N(0, size²) to all N weights of each student of a block."""
    fixed, triangles = as_lanes(weights.fixed[block]), as_lanes(weights.triangles[block])
    stream, spare = as_lanes(weights.streams[block, NOISE]), as_lanes(room)
    for i in range(len(fixed)):
        fill_normal_lanes(stream, spare[0], fixed.shape[1])
        for c in range(fixed.shape[1]):
            fixed[i, c] += size * spare[0, c]
    for band in range(len(triangles)):
        triangle.add_noise(triangles[band], 0, geometry.beyond_teachers[band], size, stream, spare)


@kernel
def advance(
    weights: Weights,
    geometry: Geometry,
    step: Step,
    plugins: Plugins,
    twins: Twins | None,
    chunk: Chunk,
    work: Work,
) -> None:
    """Make a chunk's updates, as `parts.step` states them, for each block."""
    weights, geometry, plugins, chunk, work = borrowed((weights, geometry, plugins, chunk, work))
    K, coordinates = weights.fixed.shape[1:3]
    N, bands = geometry.n_inputs, len(geometry.deviations)
    ahead, activity = examples_in_lanes(work.ahead), activity_of(work.activity, 0)
    w, lengths, shrinkage = as_lanes(work.w), as_lanes(work.lengths), as_lanes(work.shrinkage[0])
    output, delta = as_lanes(work.output), as_lanes(work.delta)
    shrinks, per_input = step.beta > 0 or step.decay > 0, 1 / N
    for block in range(len(weights.fixed)):
        fixed, triangles = as_lanes(weights.fixed[block]), as_lanes(weights.triangles[block])
        v, bias = as_lanes(weights.heads[block])[chunk.head], as_lanes(weights.bias[block])
        teachers, streams = as_lanes(weights.teachers[block]), as_lanes(weights.streams[block])
        for example in range(len(chunk.rates)):
            t, rate = example % AHEAD, chunk.rates[example]
            if t == 0:
                count = min(AHEAD, len(chunk.rates) - example)
                _draw(
                    ahead, count, streams, geometry, teachers, chunk.teacher_output, step, plugins
                )
            if shrinks:
                for i in range(K if step.beta > 0 else 0):
                    lengths[i] = _squared_length(fixed, triangles, i)
                set_shrinkage(step, rate, lengths, splat(step.beta), shrinkage)

            for band in range(bands):
                for i in range(K):
                    w[band, i] = triangle.turn(triangles[band], 0, i, ahead.turns, t * bands + band)
            for i in range(K):
                u = bias[i]
                for c in range(coordinates):
                    u += fixed[i, c] * ahead.z[t, c]
                for band in range(bands):
                    u += ahead.r[t * bands + band] * w[band, i]
                activity.fields[i] = u
            e = respond(plugins, twins, v, ahead.label[t], activity)

            for i in range(K):
                output[i], delta[i] = activity.g[i] * e, delta_of(i, v, activity, e)
                if shrinks:
                    keep = 1.0 - per_input * shrinkage[i]
                    _scale_student(fixed, triangles, i, keep)
                    for band in range(bands):
                        w[band, i] *= keep
                size = (rate * per_input) * delta[i]
                for c in range(coordinates):
                    fixed[i, c] += size * ahead.z[t, c]
                for band in range(bands):
                    w[band, i] += size * ahead.r[t * bands + band]
            for band in range(bands):
                triangle.fold_in(triangles[band], 0, w[band])
            update_head_and_bias(step, N, output, delta, v, bias)
            if step.synaptic_noise > 0:
                add_noise(weights, block, geometry, step.synaptic_noise / N, work.spare)
            for i in range(K if step.spherical else 0):
                wanted = as_lanes(weights.starting_lengths[block])[i]
                factor = math.sqrt(wanted / _squared_length(fixed, triangles, i))
                _scale_student(fixed, triangles, i, factor)
