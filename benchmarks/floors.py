"""What the processor needs for the parts of an engine's work that cannot be avoided.

Each part is timed alone, in a loop that is compiled as the engines are, and so for the same
instructions. BLAS is no such yardstick: it may use narrower vectors than the engines do.
"""

import numpy as np
from numpy_baseline import best_cpu_seconds

from tutee._kernels.compiler import kernel
from tutee._kernels.lanes import LANES, WIDE_VECTORS, aligned_zeros, as_lanes, registers
from tutee._kernels.plugins import call
from tutee._kernels.random import fill_normal, seed_streams
from tutee.committee.parts.units import Erf

CHAINS = 12 if WIDE_VECTORS else 6  # independent sums, which just fit the registers


@kernel
def multiply_and_add(values, repeats):
    lanes = as_lanes(values)
    sums, factor = registers(lanes[0]), values[0, 0]
    for n in range(CHAINS):
        sums[n] = lanes[n]
    for _ in range(repeats):
        for n in range(CHAINS):
            sums[n] = sums[n] * factor + factor
    for n in range(CHAINS):
        lanes[n] = sums[n]


@kernel
def draw(stream, out, repeats):
    for _ in range(repeats):
        fill_normal(stream, out)


@kernel
def activate(unit, room, repeats):
    for _ in range(repeats):
        call(unit, room[0], room[1], room[2], room.shape[1])


@kernel
def add_to_rows(weights, direction, repeats):
    rows, along = as_lanes(weights), as_lanes(direction)
    for repeat in range(repeats):
        for n in range(len(rows)):
            row = rows[n if repeat % 2 else len(rows) - 1 - n]
            for group in range(len(row)):
                row[group] += 0.5 * along[group]


def seconds_each(loop, *arguments, repeats):
    return best_cpu_seconds(lambda: loop(*arguments, repeats), 3) / repeats


def operation_seconds():
    """One float32 multiply-add at the processor's peak. In float64 it takes twice as long."""
    values = np.full((CHAINS, LANES), 0.5, np.float32)
    return seconds_each(multiply_and_add, values, repeats=5 * 10**6) / values.size


def normal_seconds():
    stream, out = seed_streams(0, (), 0, 1)[0], aligned_zeros((2048,), np.float32)
    return seconds_each(draw, stream, out, repeats=10**4) / out.size


def erf_seconds():
    room = aligned_zeros((3, 32 * LANES))
    room[0] = np.linspace(-3, 3, room.shape[1])
    return seconds_each(activate, Erf().compiled(), room, repeats=2 * 10**4) / room.shape[1]


def committee_seconds(engine, k, n):
    """One example at K = M = k and N = n."""
    if engine == "weights":  # its normals, and one pass that reads and writes the students
        arrays = aligned_zeros((k, -(-n // LANES), LANES)), aligned_zeros((-(-n // LANES), LANES))
        return n * normal_seconds() + seconds_each(add_to_rows, *arrays, repeats=10**4)
    # Fields and update take 2k² + 8k operations, two sweeps of rotations 4k² − 2k, and each of
    # the 2k − 1 roots behind those 17. The uniform number for χ² costs about as much as a normal.
    operations = 6 * k**2 + 6 * k + 17 * (2 * k - 1)
    drawing = (2 * k + 3) * normal_seconds()
    return drawing + 2 * k * erf_seconds() + 2 * operations * operation_seconds()
