"""Committee machines against the NumPy baseline: whole calls, once compiled, best of three."""

import time
from functools import partial

import numpy as np
from numpy_baseline import best_cpu_seconds, time_committee

from tutee import committee

N = 1000
ENGINES = (  # engine, K = M, replicas, alpha, target ratio
    ("overlaps", 2, 1024, 20, 900),
    ("overlaps", 8, 1024, 4, 200),
    ("weights", 2, 16, 20, 12),
    ("weights", 8, 16, 10, 8),
)


def model(k):
    rate = 0.7 if k == 2 else 0.3
    Q, R = np.diag(np.linspace(0.2, 0.5, k)), 0.02 * np.eye(k)
    return committee.Model(Q=Q, R=R, learning_rate=rate)


def simulation(k, alpha, **options):
    options = {"n_inputs": N, "seed": 0, "threads": 1, "progress": False} | options
    return partial(committee.simulate, model(k), alpha=[0, alpha], **options)


def cpu_seconds(work, repeats=3):
    work()
    return best_cpu_seconds(work, repeats)


def wall_seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main():
    for engine, k, replicas, alpha, target in ENGINES:
        seconds = cpu_seconds(simulation(k, alpha, replicas=replicas, engine=engine))
        each, baseline = 1e9 * seconds / (replicas * alpha * N), time_committee(k, N)
        print(
            f"{engine}, K = M = {k}, {replicas} replicas: {each:.1f} ns per example, "
            f"{baseline / each:.1f} times the baseline (target {target})"
        )

    one, two = (
        min(wall_seconds(simulation(2, 100, replicas=1024, threads=threads)) for _ in range(3))
        for threads in (1, 2)
    )
    print(f"two threads: {one / two:.2f} times one (target 1.7)")

    example = 1e-9 * time_committee(2, N)
    for k, alpha, n_inputs in ((2, 200, None), (8, 200, None), (2, 20, N), (5, 20, N), (8, 20, N)):
        work = partial(committee.predict, model(k), alpha=alpha, n_inputs=n_inputs, progress=False)
        seconds = cpu_seconds(work, 1 if n_inputs and k > 2 else 3)
        print(
            f"{'1/N' if n_inputs else 'N → ∞'} theory to alpha = {alpha}, K = M = {k}: "
            f"{seconds:.3g} s, the time of {seconds / example:.3g} baseline examples"
        )

    seconds = cpu_seconds(simulation(2, 500, replicas=1000, n_inputs=10**9, engine="diffusion"), 1)
    print(f"diffusion, K = M = 2, 1000 replicas to alpha = 500 at N = 1e9: {seconds:.1f} s")
