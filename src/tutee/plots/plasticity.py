"""Panels for noisy plasticity. Means over replicas carry one standard error."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib.typing import ColorType

from tutee._ensembles import has, mean_and_se, replica_count
from tutee._errors import InputError, suggest
from tutee._ranges import spread
from tutee._settings import Arguments, Array
from tutee.plasticity.results import LONG_NAMES, OPTIMA
from tutee.plasticity.training.recording import QUANTITIES
from tutee.plots import style
from tutee.plots.arguments import either

__all__ = ["curves", "diagnostic", "expansion", "figure", "noise", "sizes"]

Means: TypeAlias = Iterable[xr.DataArray]
"""A mean over replicas, then its standard error."""

Result: TypeAlias = xr.Dataset | xr.DataTree
"""What a verb returned, or one point of a sweep."""

_MOST_LABELS, _MOST_POINTS = 12, 2000
_QUANTITY_LABELS = {
    "error": "$F$",
    "gradient_norm_squared": r"$\|g\|^2$",
    "hessian_trace": r"$\mathrm{Tr}\,H$",
    "gradient_curvature": r"$\hat g^\top H \hat g$",
}

_either = partial(either, own=LONG_NAMES)


class _Student(NamedTuple):
    position: int
    colour: ColorType
    label: str | None


def _students(result: xr.Dataset) -> list[_Student]:
    """Return how to draw each student, from small (dark) to large (light)."""
    order = np.argsort(result.synapses.values, kind="stable")
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(order)))
    named = spread(len(order), _MOST_LABELS)
    return [
        _Student(i, colour, f"$N$ = {result.synapses.values[i]:.0f}" if rank in named else None)
        for rank, (i, colour) in enumerate(zip(order, colours, strict=True))
    ]


def _finite(values: xr.DataArray) -> xr.DataArray:
    return values.where(np.isfinite(values))


def _long_name(result: xr.Dataset, name: str) -> str:
    """Return the name of a quantity, of which a reduced result holds only the moments."""
    if name in result:
        return result[name].long_name
    return QUANTITIES[name].long_name if name in QUANTITIES else LONG_NAMES.get(name, name)


def band(ax: Axes, means: Means, colour: ColorType, label: str | None, dashes: str = "-") -> None:
    """Draw the mean over replicas against the cycle, with its standard error."""
    mean, error = (_finite(x.thin(cycle=-(-x.sizes["cycle"] // _MOST_POINTS))) for x in means)
    marker = "o" if len(mean) < 4 else ""
    ax.plot(mean.cycle, mean, dashes + marker, color=colour, linewidth=1.2, label=label)
    ax.fill_between(mean.cycle, mean - error, mean + error, color=colour, alpha=0.25, linewidth=0)
    ax.set_xlabel("learning cycle")


def points(ax: Axes, means: Means, label: str | None, series: int = 0, **more: object) -> None:
    """Draw the mean over replicas against the size, with its standard error."""
    mean, error = (_finite(x.sortby("synapses")) for x in means)
    options: Arguments = style.POINTS | {"marker": style.MARKERS[series], "markersize": 4.5} | more
    ax.errorbar(
        mean.synapses, mean, error.fillna(0), color=style.COLOURS[series], label=label, **options
    )
    _size_axis(ax)


def log_scale(ax: Axes, values: Array) -> None:
    """Make the y axis logarithmic, if the values have something to show on it."""
    if (np.isfinite(values) & (values > 0)).any():
        ax.set_yscale("log")
        _plain_ticks(ax.yaxis)


def _size_axis(ax: Axes) -> None:
    ax.set(xscale="log", xlabel="synapses $N$")
    _plain_ticks(ax.xaxis)


def _plain_ticks(axis: Axis) -> None:
    """Label a short logarithmic axis at round numbers, in place of crowded powers of ten."""
    low, high = axis.get_view_interval()
    if high < 500 * low:
        subs = (1, 2, 5) if high > 12 * low else (1, 1.5, 2, 3, 5, 7)
        axis.set_major_locator(LogLocator(subs=subs))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())


def _student_legend(ax: Axes, count: int) -> None:
    """Many curves leave no room for a legend, which then goes beside them."""
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "handlelength": 1.4}
    style.legend(ax, **beside if count > 3 else {})


def _warn_of_divergence(ax: Axes, runs: xr.Dataset) -> None:
    if count := int(runs.diverged.sum()):
        ax.plot([], [], " ", label=f"warning: {count}\nruns diverged")


def curves(
    theory: Result | None,
    runs: Result | None = None,
    *,
    name: str = "error",
    ax: Axes | None = None,
) -> Axes:
    """Draw each student's error against the cycle, with the theory where it is trusted.

    Args:
        theory: the result of `plasticity.predict`, or None.
        runs: the result of `plasticity.simulate` for the same model, or None.
        name: "error" or "test_error".
        ax: where to draw; by default pyplot's current axes.

    Returns:
        The axes.

    Examples:
        >>> from tutee import plasticity
        >>> model = plasticity.Model(
        ...     network="linear", teacher=[3, 2], students=[[3, 2], [6, 4]], rule={"gamma1": 0.1}
        ... )
        >>> runs = plasticity.simulate(model, cycles=20, replicas=2, seed=1)
        >>> curves(None, runs, ax=Figure().subplots()).get_xlabel()
        'learning cycle'
    """
    theory, runs, given = _either(theory, runs, name)
    ax = style.axes_or_current(ax)
    predicted = theory if theory is not None and name in theory else None
    mean, error = (given[name], None) if runs is None else mean_and_se(runs, name)
    for index, colour, label in _students(given):
        if error is not None:
            band(ax, (mean[index], error[index]), colour, label)
        if predicted is not None and (predicted.trusted[index] or runs is None):
            curve, dashes = predicted[name][index], "--" if predicted.trusted[index] else ":"
            own = {"color": colour, "label": label} if runs is None else {"color": style.BLACK}
            ax.plot(curve.cycle, curve, dashes, linewidth=0.9, **own)
    if predicted is not None and predicted.trusted.any():
        ax.plot([], [], "--", color=style.BLACK, linewidth=0.9, label="theory")
    if predicted is not None and not predicted.trusted.all():
        mark = ":" if runs is None else " "
        ax.plot([], [], mark, color=style.BLACK, label="warning: theory\nnot trusted")
    if runs is not None:
        _warn_of_divergence(ax, runs)
    ax.set(xlabel="learning cycle", ylabel=_long_name(given, name).replace("F", "$F$"))
    ax.margins(x=0)
    log_scale(ax, mean.values)
    _student_legend(ax, given.sizes["network"])
    return ax


def sizes(
    theory: Result | None,
    runs: Result | None = None,
    *,
    label: str | None = None,
    series: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw the final error against the size, with the predicted and the measured optimum.

    Args:
        theory: the result of `plasticity.predict`, or None.
        runs: the result of `plasticity.simulate` for the same model, or None.
        label: a name for this setting, if several are laid over each other.
        series: its number among them, from 0, which sets its colour and marker.
        ax: where to draw; by default pyplot's current axes.

    Returns:
        The axes.

    Examples:
        >>> from tutee import plasticity
        >>> model = plasticity.Model(
        ...     network="linear", teacher=[3, 2], students=[[3, 2], [6, 4]], rule={"gamma1": 0.1}
        ... )
        >>> runs = plasticity.simulate(model, cycles=20, replicas=2, seed=1)
        >>> sizes(None, runs, ax=Figure().subplots()).get_xscale()
        'log'
    """
    theory, runs, given = _either(theory, runs, "synapses")
    series %= len(style.COLOURS)
    ax, colour = style.axes_or_current(ax), style.COLOURS[series]
    alone, shown = label is None, []
    text: str | None
    top = 0.6 if alone else 1  # marks of the optimum leave room for the legend
    if runs is not None:
        joined = {"linestyle": "none" if theory is not None and "error" in theory else "-"}
        count = replica_count(runs)
        text = label or (f"mean of {count} runs ± s.e." if count > 1 else "one run")
        if alone and has(runs, "final_test_error"):
            text = f"sum over {runs.attrs.get('examples', 'the')} training examples"
            other = f"sum over {runs.attrs.get('test_examples', 'the')} test examples"
            tested = mean_and_se(runs, "final_test_error")
            points(ax, tested, other, 1, linewidth=0.8, linestyle="-")
        mean, error = mean_and_se(runs, "final_error")
        points(ax, (mean, error), text, series, linewidth=0.8, **joined)
        shown.append(mean.values)
        if np.isfinite(best := runs.get("measured_optimal_synapses", np.nan)):
            text = f"measured $N^*$ = {best.item():.0f}, 95% interval" if alone else None
            interval = runs.get("measured_interval", best.attrs.get("interval", [np.nan] * 2))
            low, high = np.asarray(interval)
            ax.axvspan(low, high, 0, top, color=colour, alpha=0.18, linewidth=0, label=text)
        _warn_of_divergence(ax, runs)
    if theory is not None and "steady_error" in theory:
        steady = theory.steady_error.where(theory.trusted).sortby("synapses")
        text = "corrected theory" if theory.trusted.all() else "corrected theory, where trusted"
        line: Arguments = {"color": style.BLACK, "label": text} if alone else {"color": colour}
        ax.plot(steady.synapses, steady, marker="_", linewidth=1, **line)
        if theory.trusted.any():
            shown.append(steady.values)
    for (name, source), dashes in zip(OPTIMA.items(), (":", "-.", "--"), strict=True):
        if theory is not None and name in theory:
            size = theory[name].item()
            text = f"{source}: $N^*$ = {size:.0f}".replace("inf", "∞") if alone else None
            ax.axvline(
                size if np.isfinite(size) else np.nan,
                ymax=top,
                linestyle=dashes,
                linewidth=1.1,
                color=style.VERMILION if alone else colour,
                label=text,
            )
    if not shown:
        ax.plot(given.synapses, np.zeros(given.sizes["network"]), "o", label="the students")
        ax.set_yticks([])
    else:
        cycles = f" after {runs.cycle.values[-1]} cycles" if runs is not None else " once settled"
        ax.set_ylabel("error $F$" + cycles)
        log_scale(ax, np.concatenate(shown))
    _size_axis(ax)
    style.legend(ax)
    return ax


def diagnostic(runs: Result, name: str, *, ax: Axes | None = None) -> Axes:
    """Draw a recorded diagnostic against the cycle; the difficulty comes with its threshold.

    Args:
        runs: the result of `plasticity.simulate`.
        name: one of the quantities in its `record`.
        ax: where to draw; by default pyplot's current axes.

    Returns:
        The axes.

    Examples:
        >>> from tutee import plasticity
        >>> model = plasticity.Model(
        ...     network="linear", teacher=[3, 2], students=[[3, 2], [6, 4]], rule={"gamma1": 0.1}
        ... )
        >>> runs = plasticity.simulate(model, cycles=20, replicas=2, seed=1, record="rate")
        >>> diagnostic(runs, "rate", ax=Figure().subplots()).get_ylabel()
        'learning rate k'
    """
    _, _, runs = _either(None, runs, name)
    ax = style.axes_or_current(ax)
    means = mean_and_se(runs, name)
    for index, colour, label in _students(runs):
        band(ax, (x[index] for x in means), colour, label)
        if name == "difficulty" and "threshold" in runs:
            ax.axhline(runs.threshold[index].item(), linestyle="--", linewidth=0.9, color=colour)
    if name == "difficulty" and "threshold" in runs:
        ax.plot([], [], "--", color=style.BLACK, linewidth=0.9, label="threshold $G^*$")
    ax.set_ylabel(_long_name(runs, name))
    ax.margins(x=0)
    _student_legend(ax, runs.sizes["network"])
    return ax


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
    _size_axis(ax)
    style.legend(ax, title="median and quartiles", title_fontsize=8)
    return ax


def figure(theory: Result | None, runs: Result | None = None) -> Figure:
    """Return the figure that ``tutee run`` draws.

    Args:
        theory: the result of `plasticity.predict`, or None.
        runs: the result of `plasticity.simulate` for the same model, or None.

    Returns:
        A figure with the `curves`, the `sizes`, and a panel for each recorded `diagnostic`.

    Examples:
        >>> from tutee import plasticity
        >>> model = plasticity.Model(
        ...     network="linear", teacher=[3, 2], students=[[3, 2], [6, 4]], rule={"gamma1": 0.1}
        ... )
        >>> runs = plasticity.simulate(model, cycles=20, replicas=2, seed=1)
        >>> len(figure(None, runs).axes)
        2
    """
    theory, runs, first = _either(theory, runs, "synapses")
    given = first if runs is None else runs
    errors = [name for name in ("error", "test_error") if has(given, name)]
    recorded = [name for name in QUANTITIES if has(given, name)]
    whole, axes = style.grid(len(errors) + 1 + len(recorded))
    for name in errors:
        curves(theory, runs, name=name, ax=axes.pop(0))
    sizes(theory, runs, ax=axes.pop(0))
    for name in recorded:
        diagnostic(given, name, ax=axes.pop(0))
    return whole
