"""Fig. 3: with two teachers, the covariance shows the symmetry breaking before the error does."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from tutee import committee
from tutee.plots import committee as plot
from tutee.plots import style
from tutee.published.barber import common
from tutee.published.claims import Claim, Published, verdict

_PUBLISHED_TIME = 20
_SPECIALISING = np.array([1, -1, -1, 1, 0, 0, 0]) / 2  # each student takes its own teacher


def _correlation(theory: xr.Dataset) -> xr.DataArray:
    def entry(a: str, b: str) -> xr.DataArray:
        return theory.covariance[1:].sel(overlap=a, overlap_2=b, drop=True)

    first, second = "R[0,0]", "R[1,0]"
    return entry(first, second) / (entry(first, first) * entry(second, second)) ** 0.5


def _judge(groups: Mapping[str, xr.Dataset]) -> list[Claim]:
    theory = groups["small_rate"]
    alignment = abs(theory.principal_direction.values @ _SPECIALISING)
    turned = theory.tau.values[np.argmax(alignment > 0.9)]
    halved = committee.escape_times(theory, level=common.plateau(theory)[2] / 2).item()
    early, late = _correlation(theory).sel(alpha=[_PUBLISHED_TIME, 50]).values
    first, second = theory.principal_direction.sel(alpha=50, overlap=["R[0,0]", "R[1,0]"]).values
    miss = abs(turned / _PUBLISHED_TIME - 1)
    return [
        Claim(
            f"The fluctuations break the symmetry near τ = {_PUBLISHED_TIME}.",
            f"their principal direction turns to (R₁₁, R₁₂, R₂₁, R₂₂) = (1, −1, −1, 1)/2 at "
            f"τ = {turned:.0f}. The error itself halves only at τ = {halved:.0f}.",
            verdict(miss < 0.25, miss < 0.75),
        ),
        Claim(
            "R₁₁ and R₂₁ then fluctuate in opposite directions.",
            f"their correlation is {early:.2f} at τ = {_PUBLISHED_TIME} and {late:.2f} at τ = 50, "
            f"where their principal components are {first:+.2f} and {second:+.2f}.",
            verdict(early < 0 and late < -0.5 and first * second < 0, late < 0),
        ),
        common.agreement(groups),
    ]


def _draw(groups: Mapping[str, xr.Dataset]) -> Figure:
    figure, (direction, ax) = common.start_figure(groups)
    plot.principal_direction(groups["small_rate"], time="tau", ax=direction)
    style.heading(direction, r"Where runs differ most, small $\eta$")
    direction.set_ylim(-1.05, 0.85)
    style.legend(direction, ncols=4, loc="lower center")

    predicted = _correlation(groups["theory"])
    ax.plot(predicted.tau, predicted, color=style.VERMILION, label=r"1/N theory, any $\eta$")
    R = groups["simulation"].R.sel(teacher=0).isel(alpha=slice(2, None, 6))
    r = xr.corr(R.sel(student=0), R.sel(student=1), "replica")
    error = (1 - r**2) / R.sizes["replica"] ** 0.5
    ax.errorbar(R.tau, r, error, marker="o", color=style.BLUE, label="runs ± s.e.", **style.POINTS)
    for panel in (direction, ax):
        panel.axvline(_PUBLISHED_TIME, linestyle=":", color=style.GREY, label="published time")
    ax.set(xlabel=r"$\tau = \eta\alpha$", ylabel="correlation of R[0,0] and R[1,0]", xlim=(0, 80))
    style.heading(ax, "Two students compete for one teacher")
    style.legend(ax)
    return figure


_CAPTION = common.CAPTION + (
    "(c) The direction in which runs differ most. It turns abruptly towards the one in which "
    "the students specialise; the dotted line is the published time.\n"
    "(d) The two students' overlaps with one teacher unit come to fluctuate in opposite "
    "directions: what one gains, the other loses."
)

EXPERIMENT = Published(common.compute, _judge, _draw, _CAPTION)
