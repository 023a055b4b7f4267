"""The look that all figures share."""

import textwrap
from pathlib import Path
from string import ascii_lowercase
from typing import Any, BinaryIO

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

_DPI = 170

# Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, BLACK, GREY = "#E69F00", "#56B4E9", "#000000", "#888888"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK)
MARKERS = ("o", "s", "^", "D", "v", "P", "X")

POINTS: dict[str, Any] = {"linestyle": "none", "markersize": 3.5, "elinewidth": 1, "capsize": 1.5}
"""Arguments of ``errorbar`` for simulated means."""


def panels(rows: int, columns: int) -> tuple[Figure, list[Axes]]:
    """Return a figure, unknown to pyplot, and its lettered axes in reading order."""
    figure = Figure(figsize=(5.2 * columns, 3.7 * rows + 0.3), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for letter, ax in zip(ascii_lowercase, axes, strict=False):
        ax.spines[["top", "right"]].set_visible(False)
        if len(axes) > 1:
            ax.set_title(letter, loc="left", fontweight="bold")
    return figure, axes


def grid(count: int, columns: int | None = None) -> tuple[Figure, list[Axes]]:
    """Return a figure with so many panels, by default in up to three columns."""
    columns = columns or (2 if count == 4 else min(count, 3))
    figure, axes = panels(-(-count // columns), columns)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def axes_or_current(ax: Axes | None) -> Axes:
    """Return the given axes, or pyplot's current ones."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.gca()


def legend(ax: Axes, **options: Any) -> None:
    """Add a small legend, if anything has a label."""
    if options.get("handles") or ax.get_legend_handles_labels()[0]:
        ax.legend(**{"fontsize": 8, "framealpha": 0.85, "edgecolor": "none"} | options)


def heading(ax: Axes, text: str) -> None:
    """Put a short description over a panel."""
    ax.set_title(text, fontsize=10)


def add_title(figure: Figure, text: str) -> None:
    """Put text over the figure as it is: dollar signs are not read as mathematics."""
    lines = textwrap.wrap(text, width=int(9 * figure.get_figwidth()), max_lines=3)
    if lines:
        figure.suptitle("\n".join(lines), parse_math=False, usetex=False)


def save(figure: Figure, path: Path | BinaryIO, kind: str) -> None:
    """Write a figure. Its layout is then fixed, which saves Matplotlib a second drawing."""
    with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        if (layout := figure.get_layout_engine()) is not None:
            FigureCanvasAgg(figure).figure.set_dpi(_DPI)
            layout.execute(figure)
            figure.set_layout_engine(None)  # None takes the settings above
        figure.savefig(path, format=kind, dpi=_DPI)
