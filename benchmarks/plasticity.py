"""The cost of one learning cycle, against the NumPy baseline: one thread, CPU time.

Both sides train one student on 1000 fixed inputs and record the error of every cycle. tutee's
time is that of the whole call of `simulate`, set-up included.
"""

import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from floors import normal_seconds, operation_seconds
from measuring import alternately, keep_freed_memory, ratio
from numpy_baseline import best_cpu_seconds, time_committee, time_plasticity

from tutee import plasticity
from tutee._results import quietly

RULE = plasticity.Rule(gamma1=0.04, gamma2=1.5, gamma3=0.03)
DEEP = [10, 45, 45, 45, 45, 45, 10]
CASES = (  # teacher, student, cycles, the least ratio
    ([40, 20], [40, 20], 30_000, 30),
    ([10, 5], [40, 20], 30_000, 30),
    ([10, 120, 10], [10, 120, 10], 1000, 5),
    (DEEP, DEEP, 400, 4.2),
)


def build(teacher, student, **options):
    network = "linear" if len(student) == 2 else "sigmoid"
    shapes = {"teacher": teacher, "students": [student], "pretraining": 0}
    return plasticity.Model(network=network, rule=RULE, **shapes, **options)


def run(model, cycles, threads=1, **options):
    options |= {"seed": 0, "threads": threads, "progress": False}
    with quietly():  # the rule is too noisy to learn with
        plasticity.simulate(model, cycles=cycles, **options)


def microseconds(model, cycles, repeats=5):
    run(model, 1)  # compile
    return 1e6 * best_cpu_seconds(lambda: run(model, cycles), repeats) / np.max(cycles)


def floor_microseconds(model):
    """A cycle's 2N Gaussian numbers, and a sigmoid network's products on 1000 fixed inputs."""
    synapses, (inputs, first, *_) = model.synapses[0], model.students[0]
    seconds = 2 * synapses * normal_seconds()
    if model.network == "sigmoid" and model.mode != "online":
        # Each layer has three products, but the first passes nothing back.
        seconds += 1000 * (3 * synapses - inputs * first) * operation_seconds()
    return 1e6 * seconds


def wall_seconds(model, threads):
    start = time.perf_counter()
    run(model, 200, threads, replicas=8)
    return time.perf_counter() - start


def growth(teacher, student, wider, cycles):
    """Time and peak memory at ten times the synapses, replicas and cycles."""
    found = []
    for shape, replicas, factor in (
        (student, 2, 1),
        (wider, 2, 1),
        (student, 20, 1),
        (student, 2, 10),
    ):
        work = partial(run, build(teacher, shape), factor * cycles, replicas=replicas)
        seconds = best_cpu_seconds(work, 3)
        tracemalloc.start()
        work()
        found.append((seconds, tracemalloc.get_traced_memory()[1] / 1e6))
        tracemalloc.stop()
    (base, megabytes), *rest = found
    names = "synapses", "replicas", "cycles"
    parts = (
        f"{n} {t / base:.1f} ({peak:.1f} MB)" for n, (t, peak) in zip(names, rest, strict=True)
    )
    print(f"{student}, {megabytes:.1f} MB; time at ten times: {', '.join(parts)}")


def other_engines():
    """The plain and the JAX engine beside the compiled one, in CPU time."""
    model, seconds = build(*CASES[2][:2]), {}
    for engine in ("compiled", "numpy", "jax"):
        run(model, 1, replicas=8, engine=engine)
        seconds[engine] = best_cpu_seconds(partial(run, model, 100, replicas=8, engine=engine), 2)
    compiled = seconds.pop("compiled")
    for engine, taken in seconds.items():
        print(f'engine "{engine}", {CASES[2][1]}: {taken / compiled:.1f} times the compiled one')


def units_and_losses():
    """Each kind of network beside the sigmoid one. They take turns, to share any drift in speed."""
    for _, shape, cycles, _ in CASES[2:]:
        sigmoid = build(shape, shape)
        models = {name: sigmoid.replace(network=name) for name in ("sigmoid", "relu", "tanh")}
        models |= {f"{k} entropy": m.replace(loss="cross_entropy") for k, m in models.items()}
        best = dict.fromkeys(models, np.inf)
        for name in [*models] * 6:
            seconds = best_cpu_seconds(partial(run, models[name], cycles // 2), 1)
            best[name] = min(best[name], seconds)
        for name in ("relu", "tanh"):
            print(
                f"{name} {shape}: {best[name] / best['sigmoid']:.2f} of sigmoid's time (target 1)"
            )
        for name in ("sigmoid", "relu", "tanh"):
            ratio = best[f"{name} entropy"] / best[name]
            print(f"{name} {shape}: cross-entropy takes {ratio:.2f} of square's time (target 1.2)")


def spectral_theory():
    """All of `predict` on 2000 examples of 1000 inputs, whose variances fall as 1/i."""
    generator = np.random.default_rng(0)
    inputs = generator.standard_normal((2000, 1000)) / np.sqrt(np.arange(1, 1001))
    task = {"inputs": inputs, "targets": generator.standard_normal((2000, 10))}
    rule = RULE.replace(gamma3=0.003)
    model = plasticity.Model(network="linear", students=[[2000, 20]], rule=rule, **task)
    examples = best_cpu_seconds(lambda: plasticity.predict(model), 3) / (
        1e-9 * time_committee(2, 1000)
    )
    print(
        f"spectral theory, 1000 inputs: {examples:.0f} baseline committee examples (target 80000)"
    )


def table_growth():
    """Time and peak memory from a CSV file to a result, at ten times the rows."""

    def study(path):
        table = plasticity.Table(path, "kind", test_fraction=0.2)
        shapes = {"network": "relu", "students": [[20, 30, 4]], "loss": "cross_entropy"}
        run(plasticity.Model(data=table, rule=plasticity.Rule(gamma1=0.1), **shapes), 100)

    found, generator = [], np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for rows in (5000, 50_000):
            cells = pd.DataFrame(generator.standard_normal((rows, 20)).round(4))
            cells["kind"] = cells.to_numpy()[:, :4].argmax(axis=1)
            cells.to_csv(path := Path(folder, "table.csv"), index=False)
            seconds = best_cpu_seconds(partial(study, path), 5)
            tracemalloc.start()
            study(path)
            found.append((seconds, tracemalloc.get_traced_memory()[1] / 1e6))
            tracemalloc.stop()
    (seconds, megabytes), more = found[0], np.divide(*found[::-1])
    print(
        f"a table of 5000 rows, {seconds:.2f} s and {megabytes:.0f} MB; ten times the rows take "
        f"{more[0]:.1f} times the time and {more[1]:.1f} times the memory (target 10)"
    )


def against_the_baseline():
    keep_freed_memory()
    print(f"the processor's peak in float32: {2e-9 / operation_seconds():.0f} Gflop/s")
    for teacher, student, cycles, target in CASES:
        model = build(teacher, student)
        ours, floor, milliseconds = alternately(
            partial(microseconds, model, cycles, 1),
            partial(floor_microseconds, model),
            partial(time_plasticity, student, model.network == "linear", 1),
            rounds=7,
        )
        print(
            f"{model.network} {student}, teacher {teacher}: {np.median(ours):.1f} µs per cycle "
            f"(floor {np.median(floor):.1f}), baseline {1e3 * np.median(milliseconds):.0f} µs, "
            f"{ratio(1e3 * milliseconds, ours):.1f} times faster (target {target})"
        )


def main():
    against_the_baseline()
    online = build(DEEP, DEEP, mode="online")
    print(
        f"sigmoid {DEEP}, online: {microseconds(online, [20_000]):.1f} µs per cycle "
        f"(floor {floor_microseconds(online):.1f})"
    )
    one, two = (min(wall_seconds(build(DEEP, DEEP), n) for _ in range(3)) for n in (1, 2))
    print(f"sigmoid {DEEP}, two threads: {one / two:.2f} times as fast as one")
    growth([10, 5], [40, 20], [126, 63], 5000)
    growth([10, 5, 10], [10, 20, 10], [10, 200, 10], 300)
    other_engines()
    units_and_losses()
    spectral_theory()
    table_growth()
