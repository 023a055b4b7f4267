"""Long comparisons for committee machines: with the 1/N theory, between engines, of escapes."""

import sys
from functools import cache
from pathlib import Path

import numpy as np
from scipy import stats

from tutee import committee
from tutee.plots import style

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from committee_cases import OPTIONS, largest_z, largest_z_between, observables, with_option

NOISE_OPTIONS = list(OPTIONS)[:6]
TIMES = 0.5, 1, 2, 4, 8


@cache
def _error_against_theory(option, n_inputs, replicas, alpha):
    """Return the z-scores of the mean error with and without the shift, and the spread's ratio."""
    request = {"alpha": alpha, "n_inputs": n_inputs}
    theory = committee.predict(with_option(option), **request)
    runs = committee.simulate(
        with_option(option), **request, replicas=replicas, seed=11, reduce=True
    )
    limit = (runs.error_mean - theory.error) / runs.error_se
    return limit - theory.error_shift / runs.error_se, limit, runs.error_std / theory.error_std


def mean_and_spread():
    for option in NOISE_OPTIONS:
        corrected, limit, _ = _error_against_theory(option, 100, 200_000, TIMES)
        corrected, limit = abs(corrected).max(), abs(limit).max()
        yield (
            f"mean error, {option}, N = 100: |z| ≤ {corrected:.1f} with the shift (under 4.5), "
            f"{limit:.1f} without (over 8)",
            corrected < 4.5 and limit > 8,
        )
        miss = abs(_error_against_theory(option, 1000, 8000, TIMES)[2] - 1).max()
        yield f"spread, {option}, N = 1000: within {miss:.1%} of error_std (10%)", miss < 0.1
    misses = [
        abs(_error_against_theory("plain", size, 40_000, (4,))[2] - 1).item() for size in (10, 1000)
    ]
    yield (
        "spread, plain: {:.1%} from error_std at N = 10, {:.1%} at N = 1000".format(*misses),
        misses[1] < min(misses[0], 4.5 / np.sqrt(80_000)),
    )


def z_figure():
    """Draw the z-scores of the mean error, with the 1/N shift and without."""
    figure, axes = style.panels(1, 2)
    for which, (ax, heading) in enumerate(zip(axes, ("with", "without"), strict=True)):
        ax.axhspan(-4.5, 4.5, color=style.GREY, alpha=0.2, linewidth=0, label="± 4.5")
        for option, colour, marker in zip(
            NOISE_OPTIONS, style.COLOURS, style.MARKERS, strict=False
        ):
            z = _error_against_theory(option, 100, 200_000, TIMES)[which]
            ax.plot(TIMES, z, color=colour, marker=marker, label=option)
        ax.set(xlabel=r"$\alpha$", ylabel="simulation − theory, in standard errors")
        style.heading(ax, f"Mean error at N = 100, {heading} the 1/N shift")
    style.legend(axes[1])
    return figure


def gradient_rule_past_its_kink():
    model, request = with_option("gradient rule"), {"alpha": [2], "n_inputs": 2000}
    theory = committee.predict(model, **request)
    runs = observables(committee.simulate(model, **request, replicas=40_000, seed=12))
    limit = largest_z(runs, observables(theory))
    corrected = largest_z(runs, observables(theory) + observables(theory, "_shift"))
    yield (
        f"mean state, gradient rule past its kink, N = 2000: |z| ≤ {corrected:.1f} with the "
        f"shift, {limit:.1f} without",
        corrected < 4.5 and limit > 8,
    )


def exact_engines():
    for size in (5, 10, 100):
        request = {"alpha": [0.4, 2, 10], "n_inputs": size, "replicas": 20_000, "seed": 13}
        z, p = [], []
        for option in ("plain", "all four", "random start", "penalty"):
            pair = [
                observables(committee.simulate(with_option(option), **request, engine=engine))
                for engine in ("overlaps", "weights")
            ]
            z.append(largest_z_between(*pair))
            p.append(stats.ks_2samp(*pair, method="asymp").pvalue.ravel())
        p = np.concatenate(p)
        yield (
            f"overlaps against weights, N = {size}: |z| ≤ {max(z):.1f}, and the least of {p.size} "
            f"Kolmogorov-Smirnov p-values is {p.min():.2g}",
            max(z) < 4.5 and p.min() * p.size > 1e-4,
        )


def escape():
    for K, rate, stop in ((2, 1.0, 340), (3, 0.7, 560)):
        model = committee.Model(Q=0.2 * np.eye(K), R=np.zeros((K, K)), learning_rate=rate)
        for size, replicas in ((1000, 1024), (10_000, 256)):
            predicted = committee.predict_escape(model, n_inputs=size)
            request = {"alpha": np.arange(0, stop, 1.0), "n_inputs": size, "seed": 14}
            exact, approximate = (
                committee.escape_times(
                    committee.simulate(model, **request, replicas=count, engine=engine),
                    level=predicted.level.item(),
                ).values
                for engine, count in (("overlaps", replicas), ("diffusion", 1024))
            )
            mean, where = predicted.mean_time.item(), f"escape, K = M = {K}, N = {size}"
            yield (
                f"{where}: predicted {mean:.1f}, exact {exact.mean():.1f} ± {stats.sem(exact):.1f} "
                "(within 5%)",
                abs(mean / exact.mean() - 1) < 0.05,
            )
            z, p = largest_z_between(exact, approximate), stats.ks_2samp(exact, approximate).pvalue
            yield (
                f"{where}: diffusion {approximate.mean():.1f} ± {stats.sem(approximate):.1f}, "
                f"|z| = {z:.1f} from exact, Kolmogorov-Smirnov p = {p:.2g}",
                z < 4.5 and p > 1e-4,
            )


def checks():
    for group in (mean_and_spread, gradient_rule_past_its_kink, exact_engines, escape):
        yield from group()
