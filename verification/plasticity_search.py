"""`find_best_size` against optima that an independent program measured with 48 to 80 replicas.

Regret is the extra typical error at the chosen size, on the quartic that gave that optimum.
"""

import numpy as np
from numpy.polynomial import Polynomial
from plasticity_data import BEST_SIZE

from tutee import plasticity

SEEDS = range(20)


def searches(case, seeds):
    """Return, for each seed, whether the interval covers the optimum, the regret, and its width."""
    known, model = case["simulated"], plasticity.Model(**case["model"])
    quartic = Polynomial.fit(np.log(known["N"]), known["mean_log_error"], 4)
    rows = []
    for seed in seeds:
        cycles = case["simulate"]["cycles"]
        best = plasticity.find_best_size(model, cycles=cycles, seed=seed, progress=False)
        if not best.found:
            rows.append((False, np.inf, np.inf))
            continue
        (low, high), chosen = best.interval, np.log([best.synapses, known["best_N"]])
        rows.append(
            (low <= known["best_N"] <= high, np.expm1(-np.diff(quartic(chosen))[0]), high / low)
        )
    return np.array(rows).T


def checks(seeds=SEEDS):
    coverages = []
    for name, case in BEST_SIZE["sigmoid"].items():
        covered, regret, width = searches(case, seeds)
        coverages.append(covered.mean())
        yield (
            f"{name}: the interval covers N = {case['simulated']['best_N']:.0f} in "
            f"{covered.sum():.0f} of {len(seeds)} seeds (at least 80%); it spans a factor "
            f"{np.median(width):.2f} at the median",
            covered.mean() >= 0.8,
        )
        yield (
            f"{name}: the regret is {regret.mean():.2%} on average (under 2%), "
            f"and at most {regret.max():.2%}",
            regret.mean() < 0.02,
        )
    yield f"mean coverage {np.mean(coverages):.1%} (at least 90%)", np.mean(coverages) >= 0.9
