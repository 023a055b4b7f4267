"""Theories for any unit and for wide networks, and the engine "auto" on wide ones.

Times are in units of 40,000 baseline examples at K = M = 2 and N = 1000, which is about a second.
"""

import warnings
from functools import partial

import numpy as np
from numpy_baseline import best_cpu_seconds, committee_sgd, time_committee

from tutee import committee

N = 1000


def model(K, M, rate, **options):
    Q, R = np.diag(np.linspace(0.2, 0.5, K)), 0.02 * np.eye(K, M)
    return committee.Model(Q=Q, R=R, learning_rate=rate, **options)


def three(activation, **options):
    return model(3, 3, 0.3, activation=activation, **options)


THEORIES = (  # what, the model, the last alpha, further arguments, the target
    *(
        (f"{unit}, K = M = 3, with 1/N", three(unit), 20, {"n_inputs": N}, 1)
        for unit in ("tanh", "relu", "gelu")
    ),
    (
        "a formula with biases, K = M = 3, with 1/N",
        three({"function": "x * sigmoid(x)"}, bias_learning_rate=0.3),
        20,
        {"n_inputs": N},
        1,
    ),
    ("erf, K = M = 20, with 1/N", model(20, 20, 0.12), 20, {"n_inputs": N}, 10),
    ("erf, K = M = 64, with 1/N", model(64, 64, 0.0375), 10, {"n_inputs": N}, 10),
    ("erf, K = 500, M = 4", model(500, 4, 0.0048), 150, {}, 10),
    ("relu, K = M = 10", model(10, 10, 0.1, activation="relu"), 1e4, {}, 5),
)


def theories():
    for name, machine, stop, options, target in THEORIES:
        work = partial(committee.predict, machine, **options, progress=False)
        work(alpha=[1e-3], method="auto" if target == 1 else "fast")  # compile
        seconds = best_cpu_seconds(
            partial(work, alpha=np.linspace(0, stop, 21)), 3 if target == 1 else 1
        )
        unit = 40_000 * time_committee(2, N) / 1e9
        print(
            f"{name}, to alpha = {stop:g}: {seconds:.2f} s, or {seconds / unit:.2f} "
            f"(target {target})",
            flush=True,
        )


def numpy_loop_seconds(K, M, examples=300):
    generator = np.random.default_rng(0)
    loop = partial(
        committee_sgd,
        generator.normal(size=(K, N)) / N**0.5,
        np.eye(M, N),
        1 / K,
        examples,
        generator,
    )
    return best_cpu_seconds(loop, 3) / examples


def wide_runs():
    for K in (200, 500):
        start = committee.RandomStart(students=K, variance=0.5)
        machine = committee.Model(start=start, T=np.eye(4), learning_rate=1 / K)
        work = partial(committee.simulate, machine, n_inputs=N, seed=0, threads=1, progress=False)
        engine = work(alpha=[0.01]).attrs["engine"]
        each = best_cpu_seconds(partial(work, alpha=[5]), 3) / (5 * N)
        print(
            f'"auto" takes "{engine}" at K = {K}, M = 4, one replica: {1e6 * each:.0f} µs each, '
            f"{each / numpy_loop_seconds(K, 4):.2f} of the NumPy loop (target 0.33)"
        )


def main():
    with warnings.catch_warnings(action="ignore"):
        theories()
    wide_runs()
