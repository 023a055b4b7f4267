"""Fig. 1: two students and one teacher, from a start that is far from symmetric."""

from collections.abc import Mapping

import xarray as xr
from matplotlib.figure import Figure

from tutee.published.barber import common
from tutee.published.claims import Claim, Published, verdict

_PUBLISHED_SIZE = 25


def _judge(groups: Mapping[str, xr.Dataset]) -> list[Claim]:
    theory = groups["small_rate"]
    needed, stop = theory.min_inputs, theory.tau.values[-1]
    enough_until = theory.tau.where(needed <= _PUBLISHED_SIZE).max().item()
    start, end, height = common.plateau(theory)
    learnt = common.learning_time(theory)
    share = (end - start) / learnt
    return [
        Claim(
            f"N/η ≈ {_PUBLISHED_SIZE} keeps the correction to the error under 10%.",
            f"{_PUBLISHED_SIZE} is enough up to τ = {enough_until:.0f}; it takes "
            f"{needed.sel(alpha=40):.1f} up to τ = 40 and {needed[-1]:.0f} up to τ = {stop:.0f}. "
            "The paper names no time window.",
            verdict(needed[-1] < 1.5 * _PUBLISHED_SIZE, enough_until > end),
        ),
        Claim(
            "There is no marked plateau.",
            f"the error stays within 10% of {height:.1e} for {start:.0f} < τ < {end:.0f}, which is "
            f"{share:.0%} of the time to reach {common.LEARNT:g} (τ = {learnt:.0f}).",
            verdict(share < 0.25, share < 0.5),
        ),
        common.agreement(groups),
    ]


def _draw(groups: Mapping[str, xr.Dataset]) -> Figure:
    figure, (shift, needed) = common.start_figure(groups)
    theories = {r"small-$\eta$ theory": groups["small_rate"]}
    common.draw_small_rate(shift, "scaled_shift", theories)
    common.draw_small_rate(needed, "needed", theories)
    common.mark_published(needed, _PUBLISHED_SIZE)
    return figure


_CAPTION = common.CAPTION + (
    "(c) The same correction, ε¹, in the paper's limit of small learning rates η.\n"
    "(d) The N/η that keeps it under 10% of the error ε⁰. The published value is enough for as "
    "long as the curve stays below the dotted line."
)

EXPERIMENT = Published(common.compute, _judge, _draw, _CAPTION)
