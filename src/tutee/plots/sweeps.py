"""Panels for sweeps of either family. Each takes the group ``outcome``."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from tutee._ranges import spread
from tutee.plots import style

__all__ = ["curves", "figure", "heat_map"]

_MOST_SLICES, _MOST_TICKS = 3, 8
_NOT_SERIES = ("standard_error", "tested_se", "low", "high", "level")
_FLOOR = 1e-15  # smaller errors are rounding


def _series(outcome: xr.Dataset) -> list[str]:
    return [str(name) for name in outcome.data_vars if name not in _NOT_SERIES]


def _values(outcome: xr.Dataset, dim: str) -> tuple[str, Any]:
    """Return the setting behind a dimension, and its values."""
    values = outcome.get(f"{dim}_value", outcome[dim])
    return values.attrs.get("long_name", dim), values.values


def _text(value: Any) -> str:
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    return (text if len(text) <= 24 else text[:23] + "…").replace("$", r"\$")


def _ticks(axis: Any, values: Any) -> None:
    shown = spread(len(values), _MOST_TICKS)
    labels = [_text(value) for value in values[shown].tolist()]
    slanted = axis.axis_name == "x" and len(labels) * max(map(len, labels)) > 40
    axis.set_ticks(shown, labels, **{"rotation": 30, "ha": "right"} if slanted else {})


def _drawable(values: Any) -> Any:
    return np.where(np.isfinite(values), np.maximum(values, _FLOOR), np.nan)


def _bars(outcome: xr.Dataset) -> tuple[Any, str]:
    """Return the lengths of the simulation's error bars, and what they mean."""
    if "low" in outcome:
        ends = [outcome.simulated - outcome.low, outcome.high - outcome.simulated]
        return np.maximum(ends, 0), ", 95% interval"
    if "standard_error" in outcome:
        return outcome.standard_error.values, " ± s.e."
    return 0, ""


def curves(outcome: xr.Dataset, x: str, by: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the final errors against one swept setting.

    Args:
        outcome: the group ``outcome`` of a sweep, as a dataset. Select all other dimensions first.
        x: the dimension along the x axis.
        by: a second dimension, up to seven of whose values each get a colour.
        ax: where to draw; the current axes by default.

    Returns:
        The axes.

    Examples:
        >>> from tutee import committee, sweep
        >>> model = committee.Model(Q=[[0.1]], R=[[0]], learning_rate=1)
        >>> over = {"learning_rate": [0.5, 1], "label_noise": [0, 0.1]}
        >>> outcome = sweep(model, over, alpha=[5])["outcome"].dataset
        >>> ax = Figure().subplots()
        >>> curves(outcome, "learning_rate", "label_noise", ax=ax).get_xlabel()
        'learning_rate'
    """
    ax, (label, values) = style.axes_or_current(ax), _values(outcome, x)
    if values.dtype.kind in "iuf":
        order = np.argsort(values)
        outcome, places = outcome.isel({x: order}), values[order]
        steps = np.diff(places)
        if len(places) > 2 and places[0] > 0 and steps[-1] > 3 * steps[0]:
            ax.set_xscale("log")
        elif values.dtype.kind != "f":
            ax.locator_params("x", integer=True)
    else:
        places = np.arange(len(values))
        _ticks(ax.xaxis, values)
        ax.set_xlim(-0.5, len(values) - 0.5)
    count = outcome.sizes[by] if by else 1
    shown = spread(count, len(style.COLOURS))
    for colour, marker, position in zip(style.COLOURS, style.MARKERS, shown, strict=False):
        part = outcome.isel({by: position}) if by else outcome
        for name, dashes in zip(_series(part), ("--", "-", ":", "-."), strict=False):
            y = _drawable(part[name].values)
            about = part[name].attrs.get("long_name", name) if position == 0 else None
            if name == "simulated":
                bars, meaning = _bars(part)
                options = {"marker": marker, "label": about and about + meaning, **style.POINTS}
                if len(_series(part)) == 1 and values.dtype.kind in "iuf":  # no theory to follow
                    options |= {"linestyle": "-", "linewidth": 0.6}
                ax.errorbar(places, y, np.nan_to_num(bars, posinf=0), color=colour, **options)
            else:
                ax.plot(places, y, dashes, color=colour, marker="_", markersize=4, label=about)
            if (lost := np.isinf(part[name].values)).any():
                edge: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
                fate = outcome.attrs.get("infinite", "diverged")
                first = fate not in ax.get_legend_handles_labels()[1]
                ax.plot(
                    places[lost],
                    1 + 0 * places[lost],
                    "x",
                    color=colour,
                    label=fate if first else None,
                    **edge,
                )
        if by:
            name, levels = _values(outcome, by)
            ax.fill([], [], color=colour, label=f"{name} = {_text(levels.tolist()[position])}")
    if np.isfinite(outcome[_series(outcome)].to_dataarray()).any():
        ax.set_yscale(outcome.attrs.get("scale", "log"))
    for axis in (ax.xaxis, ax.yaxis):
        if axis.get_scale() == "log":
            style.plain_ticks(axis)
    ax.set(xlabel=label, ylabel=outcome.attrs.get("quantity"))
    style.caption(ax, _about_curves(outcome, label, by))
    drop = 0.45 if any(tick.get_rotation() for tick in ax.get_xticklabels()) else 0.22
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -drop), "ncols": 2}
    style.legend(ax, **below if by else {})
    return ax


def _about_curves(outcome: xr.Dataset, label: str, by: str | None) -> str:
    colours = f", with a colour for each {_values(outcome, by)[0]}" if by else ""
    told = [f"The {outcome.attrs.get('quantity', 'outcome')} against {label}{colours}."]
    if "simulated" in outcome:
        told.append("Points are measured in the runs.")
    if set(_series(outcome)) - {"simulated"}:
        told.append("Lines are theory." if len(told) == 1 else "Lines are theory, for comparison.")
    if np.isinf(outcome[_series(outcome)].to_dataarray()).any():
        told.append(f"A cross at the top means: {outcome.attrs.get('infinite', 'diverged')}.")
    return " ".join(told)


def heat_map(outcome: xr.Dataset, name: str, x: str, y: str, *, ax: Axes | None = None) -> Axes:
    """Draw one variable over two settings, on the colour scale of all of them.

    A cross marks divergence; a blank cell has no value.

    Args:
        outcome: the group ``outcome`` of a sweep, as a dataset.
        name: the variable, such as "limit" or "simulated".
        x: the dimension along the x axis.
        y: the dimension along the y axis.
        ax: where to draw; the current axes by default.

    Returns:
        The axes.

    Examples:
        >>> from tutee import committee, sweep
        >>> model = committee.Model(Q=[[0.1]], R=[[0]], learning_rate=1)
        >>> over = {"learning_rate": [0.5, 1], "label_noise": [0, 0.1]}
        >>> outcome = sweep(model, over, alpha=[5])["outcome"].dataset
        >>> ax = Figure().subplots()
        >>> heat_map(outcome, "limit", "learning_rate", "label_noise", ax=ax).get_ylabel()
        'label_noise'
    """
    ax, values = style.axes_or_current(ax), outcome[name].transpose(y, x).values
    everything = _drawable(outcome[_series(outcome)].to_dataarray().values)
    known = everything[np.isfinite(everything)] if np.isfinite(everything).any() else np.ones(1)
    scale = LogNorm(known.min(), max(known.max(), 1.001 * known.min()))
    image = ax.imshow(_drawable(values), origin="lower", aspect="auto", norm=scale, cmap="viridis")
    bar = ax.figure.colorbar(image, ax=ax, label=outcome.attrs.get("quantity"))
    style.plain_ticks(bar.ax.yaxis)
    ax.plot(
        *np.nonzero(np.isinf(values))[::-1], "x", color=style.VERMILION, scalex=False, scaley=False
    )
    for axis, dim in ((ax.xaxis, x), (ax.yaxis, y)):
        label, ticks = _values(outcome, dim)
        axis.set_label_text(label)
        _ticks(axis, ticks)
    style.heading(
        ax,
        outcome[name].attrs.get("long_name", name)
        + (" (×: diverged)" if np.isinf(values).any() else ""),
    )
    style.caption(
        ax,
        f"The {outcome.attrs.get('quantity', 'outcome')} over {ax.get_xlabel()} and "
        f"{ax.get_ylabel()}. Darker is lower, and a blank cell has no value.",
    )
    return ax


def figure(
    outcome: xr.Dataset | None, answers: xr.Dataset | Sequence[xr.Dataset] | None = None
) -> Figure:
    """Set out a sweep as ``tutee run`` does: curves, and with two settings or more, heat maps.

    If there is a test set, its error comes first and the training error after it.

    Args:
        outcome: the group ``outcome`` of a sweep, as a dataset.
        answers: further quantities in the same form, such as the escape time; each gets a panel.

    Returns:
        A new figure, which pyplot does not manage. Save it with ``savefig``.

    Examples:
        >>> from tutee import committee, sweep
        >>> model = committee.Model(Q=[[0.1]], R=[[0]], learning_rate=1)
        >>> over = {"learning_rate": [0.5, 1], "label_noise": [0, 0.1]}
        >>> outcome = sweep(model, over, alpha=[5])["outcome"].dataset
        >>> figure(outcome).axes[0].get_ylabel()
        'final generalisation error'
    """
    further = [
        each for each in ([answers] if isinstance(answers, xr.Dataset) else answers or []) if each
    ]
    if not outcome and further:
        whole, axes = style.grid(len(further))
        _draw_answers(further, axes)
        return whole
    if outcome is None or not outcome.data_vars:
        whole, (ax,) = style.panels(1, 1)
        ax.text(0.5, 0.5, "No point has a final error to draw.", ha="center")
        ax.set_axis_off()
        return whole
    outcome, (x, *others) = _longest_first(outcome)
    quantities, rest = _test_error_first(outcome), others[1:]
    series = _series(quantities[0])
    maps = list(dict.fromkeys([series[0], series[-1]])) if others else []
    shape = tuple(outcome.sizes[dim] for dim in rest)
    slices, per_slice = spread(int(np.prod(shape)), _MOST_SLICES), len(quantities) + len(maps)
    whole, axes = style.grid(len(slices) * per_slice + len(further), per_slice if rest else None)
    for number in slices:
        at = dict(zip(rest, np.unravel_index(number, shape) if rest else (), strict=True))
        for quantity in quantities:
            ax = curves(quantity.isel(at), x, *others[:1], ax=axes.pop(0))
            style.heading(ax, _place(outcome, at))
        for name in maps:
            heat_map(quantities[0].isel(at), name, x, others[0], ax=axes.pop(0))
    _draw_answers(further, axes)
    return whole


def _draw_answers(answers: list[xr.Dataset], axes: list[Axes]) -> None:
    for (answer, dims), ax in zip(map(_longest_first, answers), axes, strict=True):
        at = dict.fromkeys(dims[2:], 0)
        style.heading(curves(answer.isel(at), *dims[:2], ax=ax), _place(answer, at))


def _test_error_first(outcome: xr.Dataset) -> list[xr.Dataset]:
    """Part the two errors, which are sums over sets of different sizes and so share no axis."""
    names = {"tested": "simulated", "tested_se": "standard_error"}
    if not (held := {old: new for old, new in names.items() if old in outcome}):
        return [outcome]
    test = outcome[list(held)].rename(held).assign_attrs(quantity="final test error")
    return [test, outcome.drop_vars(held).assign_attrs(quantity="final training error")]


def _longest_first(outcome: xr.Dataset) -> tuple[xr.Dataset, list[str]]:
    """Return it with only its longest dimension and those of several values, and their names."""
    sizes = outcome[_series(outcome)[0]].sizes
    first, *others = sorted(map(str, sizes), key=lambda dim: -sizes[dim])
    single = [dim for dim in others if sizes[dim] == 1]
    return outcome.squeeze(single), [first, *(dim for dim in others if dim not in single)]


def _place(outcome: xr.Dataset, at: dict[str, Any]) -> str:
    if not at:
        return ""
    settings = ((*_values(outcome, dim), n) for dim, n in at.items())
    text = ", ".join(f"{label} = {_text(values.tolist()[n])}" for label, values, n in settings)
    shape = [outcome.sizes[dim] for dim in at]
    number = np.ravel_multi_index(tuple(at.values()), shape)
    return textwrap.fill(f"{text} (slice {number + 1} of {np.prod(shape)})", 36)
