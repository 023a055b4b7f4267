"""Drawing means over replicas against the cycle or the size, for noisy plasticity."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from tutee._settings import Arguments, Array
from tutee.plots import style

Means: TypeAlias = Iterable[xr.DataArray]
"""A mean over replicas, then its standard error."""

_MOST_POINTS = 2000


def _finite(values: xr.DataArray) -> xr.DataArray:
    return values.where(np.isfinite(values))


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
    series %= len(style.COLOURS)
    options: Arguments = style.POINTS | {"marker": style.MARKERS[series], "markersize": 4.5} | more
    ax.errorbar(
        mean.synapses, mean, error.fillna(0), color=style.COLOURS[series], label=label, **options
    )
    size_axis(ax)


def log_scale(ax: Axes, values: Array) -> None:
    """Make the y axis logarithmic, if the values have something to show on it."""
    if (np.isfinite(values) & (values > 0)).any():
        ax.set_yscale("log")
        style.plain_ticks(ax.yaxis)


def size_axis(ax: Axes) -> None:
    """Make the x axis that of the number of synapses."""
    ax.set(xscale="log", xlabel="synapses $N$")
    style.plain_ticks(ax.xaxis)
