"""Fig. 4: the start of Fig. 2, with the ordering penalty."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from tutee.experiments.families import Groups
from tutee.experiments.file import Experiment
from tutee.published.barber import common
from tutee.published.claims import Claim, Published, verdict


def _compute(experiment: Experiment, full: bool) -> Groups:
    groups = common.compute(experiment, full)
    plain, stop = experiment.model.replace(ordering=None), groups["theory"].tau.values[-1]
    return groups | {"small_rate_without_penalty": common.small_rate_theory(plain, stop)}


def _symmetric_time(theory: xr.Dataset) -> float:
    """Return how long the two students' overlaps with the teacher are within 10% of each other."""
    first, second = theory.R.sel(teacher=0).values.T
    alike = abs(first - second) < 0.05 * (first + second)
    return float(np.trapezoid(1.0 * alike, theory.tau.values))


def _judge(groups: Mapping[str, xr.Dataset]) -> list[Claim]:
    both = groups["small_rate"], groups["small_rate_without_penalty"]
    symmetric, symmetric_before = map(_symmetric_time, both)
    learnt, learnt_before = map(common.learning_time, both)
    peak, peak_before = (abs(theory.scaled_shift).max().item() for theory in both)
    needed, needed_before = (theory.min_inputs[-1].item() for theory in both)
    peak_at = both[0].tau.values[abs(both[0].scaled_shift.values).argmax()]
    relative_peak_at = both[0].tau.values[both[0].needed.values.argmax()]
    return [
        Claim(
            "The penalty removes the symmetric phase.",
            f"R₁₁ and R₂₁ are within 10% of each other for a time τ of {symmetric:.1f}, against "
            f"{symmetric_before:.0f} without it.",
            verdict(symmetric < 0.05 * symmetric_before, symmetric < 0.5 * symmetric_before),
        ),
        Claim(
            "Learning is faster.",
            f"ε reaches {common.LEARNT:g} at τ = {learnt:.0f}, against {learnt_before:.0f}.",
            verdict(learnt < 0.9 * learnt_before, learnt < learnt_before),
        ),
        Claim(
            "The finite-size corrections are smaller.",
            f"|ε¹| peaks at {peak:.3f}, against {peak_before:.1f}; a 10% correction takes "
            f"N/η = {needed:.0f}, against {needed_before:.0f}.",
            verdict(peak < peak_before and needed < needed_before, peak < peak_before),
        ),
        Claim(
            "They peak early.",
            f"|ε¹| peaks at τ = {peak_at:.2f}. Relative to the error it is largest late, at "
            f"τ = {relative_peak_at:.0f}.",
            verdict(peak_at < 0.1 * learnt, peak_at < 0.5 * learnt),
        ),
        common.agreement(groups),
    ]


def _draw(groups: Mapping[str, xr.Dataset]) -> Figure:
    figure, (error, needed) = common.start_figure(groups)
    theories = {
        "with the penalty": groups["small_rate"],
        "without (Fig. 2)": groups["small_rate_without_penalty"],
    }
    common.draw_small_rate(error, "error", theories)
    common.draw_small_rate(needed, "needed", theories)
    return figure


_CAPTION = common.CAPTION + (
    "(c) The error ε⁰ of the limit, with and without the penalty that orders the students by "
    "length. Compare the lengths of the plateaus.\n"
    "(d) The N/η that keeps the correction under 10% in both cases."
)

EXPERIMENT = Published(_compute, _judge, _draw, _CAPTION)
