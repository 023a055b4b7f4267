"""The median learning curve through an escape, against the median of runs from random starts."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np

from tutee import committee

SEED = 1
LEVELS = (3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4)
RATES = {2: 1.0, 3: 0.7}
"""The learning rate for each K = M."""
LAST_ALPHA = {("erf", 2): 260, ("erf", 3): 480, ("relu", 2): 120, ("relu", 3): 240}
REPLICAS = {1000: 1024, 10_000: 512, 100_000: 128}
"""The number of runs for each N."""


def crossing_times(alpha, error):
    """Return when the error first falls below each of LEVELS, or NaN if it never does."""
    lowest = np.minimum.accumulate(error)
    return np.interp(-np.log(LEVELS), -np.log(lowest), alpha, left=np.nan, right=np.nan)


def compare(case):
    unit, K, N = case
    model = committee.Model(
        T=np.eye(K), start={"students": K, "variance": 0.2}, learning_rate=RATES[K], activation=unit
    )
    alpha = np.linspace(0, LAST_ALPHA[unit, K], 241)
    theory = committee.predict_escape(model, n_inputs=N, alpha=alpha, progress=False)
    predicted = crossing_times(alpha, theory.error_quantile.sel(quantile=0.5).values)
    alpha = alpha[alpha < 1.1 * predicted[-1]]  # a later crossing would fail anyway
    runs = committee.simulate(
        model, alpha=alpha, n_inputs=N, replicas=REPLICAS[N], seed=SEED, threads=1, progress=False
    )
    measured = crossing_times(alpha, runs.error.median("replica").values)
    worst = abs(predicted / measured - 1).max()
    return (
        f"{unit}, K = M = {K}, N = {N}: crossing times differ by {worst:.1%} at most",
        worst < 0.05,
    )


def checks():
    with ProcessPoolExecutor(2) as pool:
        yield from pool.map(compare, [(unit, K, N) for N in REPLICAS for unit, K in LAST_ALPHA])
