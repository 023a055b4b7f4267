"""Panels for how noise and the landscape scale with size. `plots.plasticity` offers them."""

from __future__ import annotations

import xarray as xr
from matplotlib.axes import Axes

from tutee._ensembles import mean_and_se
from tutee._errors import InputError, suggest
from tutee._settings import Arguments
from tutee.plots import style
from tutee.plots.means import log_scale, points, size_axis

_QUANTITY_LABELS = {
    "error": "$F$",
    "gradient_norm_squared": r"$\|g\|^2$",
    "hessian_trace": r"$\mathrm{Tr}\,H$",
    "gradient_curvature": r"$\hat g^\top H \hat g$",
}


def noise(
    result: xr.Dataset, *, label: str = "noise", series: int = 0, ax: Axes | None = None
) -> Axes:
    """Draw the norm of a source of noise against the size.

    Args:
        result: the result of `plasticity.noise_scaling`.
        label: the name of the source.
        series: its number, if several are laid over each other. Series 0 brings the slopes of γ2
            and γ3.
        ax: where to draw; by default pyplot's current axes.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from tutee import plasticity
        >>> model = plasticity.Model(
        ...     network="linear", teacher=[3, 2], students=[[3, 2], [6, 4]], rule={"gamma1": 0.1}
        ... )
        >>> found = plasticity.noise_scaling(model.replace(weight_decay=0.01), "decay", cycles=5)
        >>> noise(found, label="decay", ax=Figure().subplots()).get_yscale()
        'log'
    """
    ax, norms = style.axes_or_current(ax), result.noise_norm.sortby("synapses")
    text = f"{label}: $p$ = {result.mean_exponent.item():z.2f}"
    points(ax, mean_and_se(result, "noise_norm"), text, series, linestyle="-", linewidth=0.8)
    if series == 0:
        n, first = norms.synapses.values, norms[0].mean().item()
        for power, dashes, term in (
            (0, "--", r"$\gamma_2$: $p$ = 0"),
            (0.5, ":", r"$\gamma_3$: $p$ = ½"),
        ):
            ax.plot(n, first * (n / n[0]) ** power, dashes, color=style.GREY, label=f"like {term}")
    ax.set_ylabel(r"norm of the noise, $\|\epsilon\| \propto N^p$")
    log_scale(ax, norms.values)
    style.legend(ax)
    return ax


def expansion(result: xr.Dataset, quantity: str, *, ax: Axes | None = None) -> Axes:
    """Draw how one quantity grows with the size: its medians and quartiles, and the heuristic.

    Args:
        result: the result of `plasticity.expansion_scaling`.
        quantity: "error", "gradient_norm_squared", "hessian_trace" or "gradient_curvature".
        ax: where to draw; by default pyplot's current axes.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from tutee import plasticity
        >>> model = plasticity.Model(
        ...     network="linear", teacher=[3, 2], students=[[3, 2], [6, 4]], rule={"gamma1": 0.1}
        ... )
        >>> found = plasticity.expansion_scaling(model, seed=1)
        >>> expansion(found, "error", ax=Figure().subplots()).get_ylabel()
        '$F$ over that of the base'
    """
    if quantity not in _QUANTITY_LABELS:
        raise InputError(
            f'There is no quantity "{quantity}". {suggest(quantity, _QUANTITY_LABELS)}'
        )
    ax, result = style.axes_or_current(ax), result.sel(quantity=quantity).sortby("synapses")
    for series, cycle in enumerate(result.cycle.values):
        low, middle, high = result.ratio.sel(cycle=cycle).quantile([0.25, 0.5, 0.75], "replica")
        label = f"after {cycle} cycles" if cycle else "just after expansion"
        options: Arguments = style.POINTS | {
            "marker": style.MARKERS[series],
            "linestyle": "-",
            "linewidth": 0.8,
        }
        bars = [middle - low, high - middle]
        ax.errorbar(
            result.synapses, middle, bars, color=style.COLOURS[series], label=label, **options
        )
    ax.plot(result.synapses, result.heuristic, "--", color=style.BLACK, label="heuristic")
    ylabel = f"{_QUANTITY_LABELS[quantity]} over that of the base"
    ax.set_ylabel(ylabel)
    log_scale(ax, result.ratio.values)
    size_axis(ax)
    style.legend(ax, title="median and quartiles", title_fontsize=8)
    return ax
