"""Compare with another commit, alternately in one run: ``python benchmarks/against.py COMMIT``.

Each side is a process that stays alive and times one row when asked, so that a drift in the
machine's speed falls on both. Both begin with an empty cache, which gives the time of a first run.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parents[1]
ROUNDS = 5


def rows():
    """Return the work of each row by name. It uses only public names."""
    import numpy as np

    from tutee import committee, plasticity

    def machine(k):
        Q, R = np.diag(np.linspace(0.2, 0.5, k)), 0.02 * np.eye(k)
        return committee.Model(Q=Q, R=R, learning_rate=0.7 if k == 2 else 0.3)

    predict = partial(committee.predict, progress=False)
    simulate = partial(committee.simulate, n_inputs=1000, seed=0, threads=1, progress=False)

    def first_run():
        predict(machine(2), alpha=[1], n_inputs=100)
        simulate(machine(2), alpha=[1])

    found = {"first run, with compilation": first_run}
    for engine, k, replicas, alpha in (
        ("overlaps", 2, 1024, 20),
        ("overlaps", 8, 1024, 4),
        ("weights", 2, 16, 20),
        ("weights", 8, 16, 10),
    ):
        found[f"{engine}, K = {k}"] = partial(
            simulate, machine(k), alpha=[0, alpha], replicas=replicas, engine=engine
        )
    found["diffusion, K = 2"] = partial(
        simulate, machine(2), alpha=[200], replicas=1000, n_inputs=10**9, engine="diffusion"
    )
    for k, alpha, size in (
        (2, 200, None),
        (8, 200, None),
        (2, 20, 1000),
        (5, 20, 1000),
        (8, 2, 1000),
    ):
        found[f"{'1/N' if size else 'limit'}, K = {k}"] = partial(
            predict, machine(k), alpha=alpha, n_inputs=size
        )
    rule, deep = plasticity.Rule(gamma1=0.04, gamma2=1.5, gamma3=0.03), [10, *[45] * 5, 10]
    for teacher, student, cycles in (
        ([40, 20], [40, 20], 30_000),
        ([10, 5], [40, 20], 30_000),
        ([10, 120, 10], [10, 120, 10], 1000),
        (deep, deep, 300),
    ):
        network = "linear" if len(student) == 2 else "sigmoid"
        model = plasticity.Model(
            network=network, rule=rule, teacher=teacher, students=[student], pretraining=0
        )
        found[f"{network} {student}, teacher {teacher}"] = partial(
            plasticity.simulate, model, cycles=cycles, seed=0, threads=1, progress=False
        )
    return found


def serve():
    """Answer each row's name with its CPU seconds. Quick rows are repeated."""
    warnings.simplefilter("ignore")
    works = rows()
    print("|".join(works), flush=True)
    for name in sys.stdin:
        taken = []
        while sum(taken) < 0.2:
            start = time.process_time()
            works[name.strip()]()
            taken.append(time.process_time() - start)
        print(min(taken), flush=True)


def start(source, cache):
    settings = {
        "PYTHONPATH": str(source),
        "NUMBA_CACHE_DIR": str(cache),
        "OPENBLAS_NUM_THREADS": "1",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, __file__], env=os.environ | settings, text=True, **pipes
    )


def seconds(side, name):
    print(name, file=side.stdin, flush=True)
    return float(side.stdout.readline())


def compare(commit):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        with (
            start(Path(folder, "src"), Path(folder, "old")) as old,
            start(ROOT / "src", Path(folder, "new")) as new,
        ):
            first, *others = old.stdout.readline().strip().split("|")
            new.stdout.readline()
            for name, rounds in ((first, 1), *((name, ROUNDS) for name in others)):
                before, now = map(
                    min,
                    zip(
                        *((seconds(old, name), seconds(new, name)) for _ in range(rounds)),
                        strict=True,
                    ),
                )
                print(f"{name}: {now:.3g} s, {now / before:.2f} times that of {commit}", flush=True)


if __name__ == "__main__":
    compare(sys.argv[1]) if sys.argv[1:] else serve()
