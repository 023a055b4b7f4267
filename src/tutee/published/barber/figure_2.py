"""Fig. 2: a nearly symmetric start, and what happens as it nears symmetry."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from tutee.experiments.families import Groups
from tutee.experiments.file import Experiment
from tutee.plots import committee as plot
from tutee.plots import style
from tutee.published.barber import common
from tutee.published.claims import Claim, Published, verdict

_PUBLISHED_SIZE = 50_000
_ASYMMETRIES = (0.1, 0.03, 0.01, 0.003)


def _compute(experiment: Experiment, full: bool) -> Groups:
    models = (experiment.model.replace(Q=np.diag([q, 0])) for q in _ASYMMETRIES)
    theories = (common.small_rate_theory(model, 350, step=2) for model in models)
    peaks = [abs(theory.scaled_shift).max().item() for theory in theories]
    series = xr.Dataset(
        {"peak": ("asymmetry", peaks, {"long_name": "largest scaled shift of the error"})},
        {"asymmetry": ("asymmetry", list(_ASYMMETRIES), {"long_name": "Q[0,0] - Q[1,1] at first"})},
    )
    return common.compute(experiment, full) | {"near_symmetry": series}


def _power_law(series: xr.Dataset) -> tuple[float, float]:
    """Fit the three most symmetric starts; return the exponent and the factor."""
    exponent, offset = np.polyfit(np.log(series.asymmetry[-3:]), np.log(series.peak[-3:]), 1)
    return exponent, np.exp(offset)


def _judge(groups: Mapping[str, xr.Dataset]) -> list[Claim]:
    theory, series = groups["small_rate"], groups["near_symmetry"]
    start, end, height = common.plateau(theory)
    learnt = common.learning_time(theory)
    share = (end - start) / learnt
    over_plateau, pointwise = 10 * abs(theory.scaled_shift).max() / height, theory.min_inputs[-1]
    close = [1 / 1.5 < size / _PUBLISHED_SIZE < 1.5 for size in (over_plateau, pointwise)]
    exponent, growing = _power_law(series)[0], (np.diff(series.peak) > 0).all()
    return [
        Claim(
            "A nearly symmetric start gives a long plateau.",
            f"the error stays within 10% of {height:.2e} for {start:.0f} < τ < {end:.0f}, which is "
            f"{share:.0%} of the time to reach {common.LEARNT:g} (τ = {learnt:.0f}).",
            verdict(share > 0.5, share > 0.25),
        ),
        Claim(
            f"It takes N/η ≈ {_PUBLISHED_SIZE} to keep the correction under 10%.",
            f"{over_plateau:.0f} against the plateau's height, but {pointwise:.0f} against the "
            "error at each time. The paper does not say which it means.",
            verdict(all(close), any(close)),
        ),
        Claim(
            "The correction grows without bound as the start nears symmetry.",
            f"its peak goes from {series.peak[0]:.2g} to {series.peak[-1]:.2g} as Q₁₁ − Q₂₂ falls "
            f"from {series.asymmetry[0]:g} to {series.asymmetry[-1]:g}, in the end as the power "
            f"{exponent:.2f}.",
            verdict(growing and exponent < -0.25, growing),  # a bounded peak would flatten to 0
        ),
        common.agreement(groups),
    ]


def _draw(groups: Mapping[str, xr.Dataset]) -> Figure:
    figure, (overlaps, shift, needed, ax) = common.start_figure(groups, columns=3)
    plot.overlaps(groups["theory"], groups["simulation"], time="tau", ax=overlaps)
    theories = {r"small-$\eta$ theory": groups["small_rate"]}
    common.draw_small_rate(shift, "scaled_shift", theories)
    common.draw_small_rate(needed, "needed", theories)
    common.mark_published(needed, _PUBLISHED_SIZE)
    series = groups["near_symmetry"]
    exponent, factor = _power_law(series)
    fit = factor * series.asymmetry**exponent
    ax.loglog(series.asymmetry, series.peak, "o", color=style.BLUE, label=r"small-$\eta$ theory")
    ax.loglog(series.asymmetry, fit, ":", color=style.BLACK, label=f"power {exponent:.2f}")
    ax.set(xlabel="Q[0,0] − Q[1,1] at the start", ylabel=r"peak of $|\epsilon^1|$")
    style.heading(ax, "The correction near symmetry")
    style.legend(ax)
    return figure


_CAPTION = common.CAPTION + (
    "(c) In the limit, the student that starts ahead always takes the teacher. In finite runs "
    "either may, so the means stay closer together.\n"
    "(d, e) The paper's correction ε¹ for small learning rates η, and the N/η that keeps it "
    "under 10% of the error ε⁰. Both soar as the plateau ends.\n"
    "(f) The peak of the correction grows as the two students start more alike."
)

EXPERIMENT = Published(_compute, _judge, _draw, _CAPTION)
