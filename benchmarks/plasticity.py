"""The cost of one learning cycle, against the NumPy baseline: one thread, CPU time.

Both sides train one student on 1000 fixed inputs and record the error of every cycle. tutee's
time is that of the whole call of `simulate`, set-up included.
"""

import time

import numpy as np
from numpy_baseline import best_cpu_seconds, time_plasticity

from tutee import plasticity
from tutee._kernels.random import fill_normal, seed_streams

RULE = plasticity.Rule(gamma1=0.04, gamma2=1.5, gamma3=0.03)
DEEP = [10, 45, 45, 45, 45, 45, 10]
CASES = (  # teacher, student, cycles, the least ratio
    ([40, 20], [40, 20], 30_000, 15),
    ([10, 5], [40, 20], 30_000, 15),
    ([10, 120, 10], [10, 120, 10], 1000, 3),
    (DEEP, DEEP, 400, 3),
)


def build(teacher, student, **options):
    network = "linear" if len(student) == 2 else "sigmoid"
    shapes = {"teacher": teacher, "students": [student], "pretraining": 0}
    return plasticity.Model(network=network, rule=RULE, **shapes, **options)


def run(model, cycles, threads=1, replicas=1):
    plasticity.simulate(
        model, cycles=cycles, replicas=replicas, seed=0, threads=threads, progress=False
    )


def microseconds(model, cycles):
    run(model, 1)  # compile
    return 1e6 * best_cpu_seconds(lambda: run(model, cycles), 5) / np.max(cycles)


def noise_microseconds(synapses):
    """Return the cost of a cycle's 2N Gaussian numbers alone."""
    stream, out = seed_streams(0, (), 0, 1)[0], np.empty(2**15, np.float32)
    seconds = best_cpu_seconds(lambda: [fill_normal(stream, out) for _ in range(1000)], 3)
    return 1e6 * seconds / (1000 * out.size) * 2 * synapses


def wall_seconds(model, threads):
    start = time.perf_counter()
    run(model, 200, threads, replicas=8)
    return time.perf_counter() - start


def main():
    for teacher, student, cycles, target in CASES:
        model = build(teacher, student)
        ours = microseconds(model, cycles)
        baseline = 1e3 * time_plasticity(student, model.network == "linear", repeats=5)
        print(
            f"{model.network} {student}, teacher {teacher}: {ours:.1f} µs per cycle "
            f"({noise_microseconds(model.synapses[0]):.1f} for random numbers), "
            f"baseline {baseline:.0f} µs, {baseline / ours:.1f} times faster (target {target})"
        )
    online = build(DEEP, DEEP, mode="online")
    print(
        f"sigmoid {DEEP}, online: {microseconds(online, [20_000]):.1f} µs per cycle "
        f"({noise_microseconds(online.synapses[0]):.1f} for random numbers)"
    )
    one, two = (min(wall_seconds(build(DEEP, DEEP), n) for _ in range(3)) for n in (1, 2))
    print(f"sigmoid {DEEP}, two threads: {one / two:.2f} times as fast as one")
