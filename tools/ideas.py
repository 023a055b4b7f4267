"""Draw the two figures of docs/ideas.md: python tools/ideas.py"""

from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tutee import committee, plasticity
from tutee._results import quietly
from tutee.plots import style

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
STUDENT, TEACHER = style.BLUE, style.VERMILION

Point = tuple[float, float]


def arrow(ax: Axes, start: Point, end: Point, colour: str) -> None:
    look = {"arrowstyle": "-|>", "color": colour, "linewidth": 2, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", end, start, arrowprops=look)


def write(ax: Axes, at: Point, text: str, colour: str = style.BLACK) -> None:
    ax.text(*at, text, color=colour, ha="center", va="center", fontsize=11)


def blank(ax: Axes, heading: str, width: Point, height: Point) -> None:
    ax.set(xlim=width, ylim=height)
    ax.set_axis_off()
    style.heading(ax, heading)


def networks(ax: Axes) -> None:
    """Two networks that read the same inputs."""
    inputs = np.linspace(-2, 2, 6)
    ax.plot(inputs, 0 * inputs, "o", color=style.GREY, markersize=9, zorder=3)
    write(ax, (0, -0.45), r"the same $N$ random inputs $\xi$")
    for side, colour, name, weights, output in (
        (-1, TEACHER, "teacher: $M$ units, fixed", "$B_n$", "$y$"),
        (1, STUDENT, "student: $K$ units, learns", "$J_i$", "$x$"),
    ):
        for unit in side * np.array([1.2, 2.2]):
            for source in inputs:
                ax.plot([source, unit], [0, 1.5], color=colour, linewidth=0.6, alpha=0.6)
            ax.plot([unit, 1.7 * side], [1.5, 2.5], color=colour)
            ax.plot(unit, 1.5, "o", color=colour, markerfacecolor="white", markersize=20)
            write(ax, (unit, 1.5), "$g$", colour)
        ax.plot(1.7 * side, 2.5, "o", color=colour, markersize=9)
        write(ax, (1.7 * side, 3.05), name, colour)
        write(ax, (2.45 * side, 0.7), weights, colour)
        write(ax, (2.05 * side, 2.55), output, colour)
    write(ax, (0, 2.5), "← compare →")
    blank(ax, "A student imitates a teacher", (-3.1, 3.1), (-0.7, 3.4))


def overlaps(ax: Axes) -> None:
    """One student's and one teacher's weight vector, and their three dot products."""
    tip = (1.9, 1.9)
    arrow(ax, (0, 0), (3.4, 0), TEACHER)
    arrow(ax, (0, 0), tip, STUDENT)
    ax.plot([tip[0]] * 2, [0, tip[1]], ":", color=style.GREY)
    ax.plot([0, tip[0]], [-0.18] * 2, "|-", color=style.BLACK, linewidth=1)
    write(ax, (2.05, 2.08), "$J$", STUDENT)
    write(ax, (3.6, 0), "$B$", TEACHER)
    write(ax, (0.3, 1.3), r"length $\sqrt{Q}$", STUDENT)
    write(ax, (2.75, 0.25), r"length $\sqrt{T}$", TEACHER)
    write(ax, (0.95, -0.48), r"shadow $R/\sqrt{T}$")
    blank(ax, "Overlaps are lengths and angles", (-0.5, 3.9), (-0.8, 2.4))


def plateau(error: Axes, specialising: Axes) -> None:
    """A learning curve with a plateau, and the overlaps behind it."""
    model = committee.Model(Q=0.2 * np.eye(2), R=1e-3 * np.eye(2), learning_rate=1)
    theory = committee.predict(model, alpha=np.linspace(0, 220, 441))
    error.semilogy(theory.alpha, theory.error, color=style.BLACK)
    write(error, (55, 0.04), "plateau")
    write(error, (150, 0.012), "escape")
    error.set_ylabel(r"generalisation error $\epsilon_g$")
    style.heading(error, "The error stalls, then falls")
    for teacher, dashes, label in ((0, "-", "$R_{11}$"), (1, "--", "$R_{12}$")):
        overlap = theory.R.sel(student=0, teacher=teacher)
        specialising.plot(theory.alpha, overlap, dashes, color=STUDENT)
        write(
            specialising, (205, overlap[-1].item() + (0.07 if teacher else -0.07)), label, STUDENT
        )
    write(specialising, (52, 0.62), "copies both\nteacher units")
    write(specialising, (170, 0.5), "picks one")
    specialising.set_ylabel("overlaps of student unit 1")
    style.heading(specialising, "A student unit specialises")
    for ax in (error, specialising):
        ax.set(xlabel=r"time $\alpha$ = examples / $N$", xlim=(0, 220))


def three_terms(ax: Axes) -> None:
    """One update of the weights, on the contours of an error."""
    x, y = np.meshgrid(np.linspace(-1, 6.2), np.linspace(-1.5, 3))
    heights = np.hypot(x - 5, 1.3 * y)
    ax.contour(x, y, heights, np.arange(0.9, 7), colors=style.GREY, linewidths=0.5, alpha=0.6)
    corners = [(0, 0), (1.9, 0), (2.4, 1.6), (1.2, 2.2)]
    for (start, end), colour in zip(
        pairwise(corners), (style.GREEN, STUDENT, TEACHER), strict=True
    ):
        arrow(ax, start, end, colour)
    write(ax, (0.95, -0.4), r"$\gamma_1$: downhill", style.GREEN)
    write(ax, (3.85, 1.1), "$\\gamma_2$: a random step\nof fixed length", STUDENT)
    write(ax, (2.3, 2.55), r"$\gamma_3$: noise in every synapse", TEACHER)
    ax.plot([0, 5], [0, 0], "o", color=style.BLACK)
    write(ax, (-0.3, 0.3), "$w$")
    write(ax, (5, -0.35), "least error")
    blank(ax, "One cycle changes the weights in three ways", (-1, 6.2), (-1.5, 3))


def best_size(ax: Axes) -> None:
    """The steady error of linear networks against their size, with and without γ3."""
    students = [[2 * outputs, outputs] for outputs in range(5, 61, 2)]
    for gamma3, colour, at in ((0.05, TEACHER, (3000, 2.7e5)), (0, STUDENT, (600, 1.5e4))):
        rule = plasticity.Rule(gamma1=0.05, gamma2=1, gamma3=gamma3)
        model = plasticity.Model(network="linear", teacher=[10, 5], students=students, rule=rule)
        with quietly():  # that without γ3 no size is best
            theory = plasticity.predict(model)
        ax.loglog(theory.synapses, theory.steady_error, color=colour)
        write(ax, at, rf"$\gamma_3$ = {gamma3}", colour)
        if gamma3:
            best, lowest = theory.optimal_synapses.item(), theory.steady_error.min().item()
            ax.plot(best, lowest, "o", color=colour)
            write(ax, (best, 1.35 * lowest), "best size", colour)
    ax.set(xlabel="synapses $N$", ylabel="error $F$ once settled")
    style.heading(ax, r"Size dilutes $\gamma_2$, and feeds $\gamma_3$")


def save(figure: Figure, name: str) -> None:
    figure.savefig(FIGURES / f"{name}.png", dpi=130)


if __name__ == "__main__":
    figure, (a, b, c, d) = style.panels(2, 2)
    networks(a)
    overlaps(b)
    plateau(c, d)
    save(figure, "ideas-committee")
    figure, (a, b) = style.panels(1, 2)
    three_terms(a)
    best_size(b)
    save(figure, "ideas-plasticity")
