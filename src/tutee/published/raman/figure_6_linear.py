"""Fig. 6, linear networks: the final error against the size of the lift."""

from collections.abc import Iterable

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tutee import plasticity
from tutee._ensembles import over_replicas
from tutee._settings import Arguments
from tutee.experiments.families import Groups
from tutee.experiments.file import Experiment
from tutee.plots import means, style
from tutee.plots import plasticity as plot
from tutee.published.claims import Claim, Published, verdict
from tutee.published.raman import common

_PUBLISHED = {"low": (0.07, 0.03), "middle": (0.06, 0.04), "simulation": (0.05, 0.05)}  # γ1, γ3

_MEASURED: Arguments = {"linewidth": 9, "alpha": 0.35, "solid_capstyle": "butt"}
_BESIDE_MARK: Arguments = {
    "xytext": (6, 0),
    "textcoords": "offset points",
    "va": "center",
    "fontsize": "x-small",
}
_FORMULAE: dict[str, tuple[str, Arguments]] = {
    "$N^*$ by the corrected theory": ("optimal_synapses", {"marker": "|", "ls": "", "ms": 11}),
    "$N^*$ by the paper (S.20)": ("published_optimal_synapses", {"marker": "x", "ls": ""}),
}


def _compute(experiment: Experiment, full: bool) -> Groups:
    experiment = experiment.changed(replicas=experiment.run.replicas * (4 if full else 1))
    groups = experiment.compute()
    for name in ("low", "middle"):
        gamma1, gamma3 = _PUBLISHED[name]
        groups |= common.both(name, common.with_rule(experiment, gamma1=gamma1, gamma3=gamma3))
    groups |= common.both("white", common.with_rule(experiment, memory=0))
    return groups | {"control": common.runs(common.with_rule(experiment, gamma3=0))}


def _predicts(groups: common.Results, names: Iterable[str], formula: str, statement: str) -> Claim:
    """Judge a formula for N*: it holds if it is within 10% of the fitted optimum every time."""
    phrases, close = [], []
    for name in names:
        best = plasticity.measure_optimum(groups[name], method="fit")
        size = common.theory_of(groups, name)[formula].item()
        close.append(abs((best.synapses or 0) / size - 1) < 0.1)
        found = "none"
        if best.interval is not None:
            found = "{:.0f} ({:.0f} to {:.0f})".format(best.synapses or 0, *best.interval)
        phrases.append(f"{size:.0f} against {found}")
    measured = f"formula against fit (95% interval): {'; '.join(phrases)}."
    return Claim(statement, measured, verdict(all(close), any(close)))


def _judge(groups: common.Results) -> list[Claim]:
    fitted = sum(plasticity.measure_optimum(groups[n], method="fit").found for n in _PUBLISHED)
    rising = sum(plasticity.measure_optimum(groups[n]).found for n in _PUBLISHED)
    misses, deviations = 0, []
    for name in _PUBLISHED:
        mean, error = over_replicas(groups[name].final_error)
        steady = common.theory_of(groups, name).steady_error
        misses += int((abs(mean - steady) > 4 * error + 0.03 * steady).sum())
        deviations += (mean / steady - 1).values.tolist()
    rms = (sum(x * x for x in deviations) / len(deviations)) ** 0.5
    published, corrected = "published_optimal_synapses", "optimal_synapses"
    return [
        Claim(
            "With intrinsic noise, an intermediate size has the lowest error.",
            f"the fit √F = α/√N + β√N has its minimum among the sizes tried in {fitted} of 3 "
            f"settings; without the fit, the error rises significantly again in {rising}.",
            verdict(fitted == 3 and rising, rising),
        ),
        _predicts(groups, _PUBLISHED, published, "S.20 gives that size."),
        _predicts(groups, ["white"], published, "Our variant: S.20 gives it without noise memory."),
        _predicts(
            groups, _PUBLISHED, corrected, "Beyond the paper: the corrected theory gives it."
        ),
        Claim(
            "Beyond the paper: the corrected theory gives the error at which each size settles.",
            f"{len(deviations)} means deviate by {rms:.1%} rms; {misses} lie beyond 4 standard "
            "errors plus 3%.",
            verdict(not misses, rms < 0.1),
        ),
        common.larger_is_better("Control: with γ3 = 0, larger is better.", groups["control"]),
    ]


def _draw_optima(ax: Axes, groups: common.Results) -> None:
    """Draw the final errors of the published settings, and under each its three best sizes."""
    for series, (name, (gamma1, gamma3)) in enumerate(_PUBLISHED.items()):
        theory, colour = common.theory_of(groups, name), style.COLOURS[series]
        label = rf"$\gamma$ = ({gamma1}, 1, {gamma3})"
        means.points(ax, over_replicas(groups[name].final_error), label, series)
        ax.plot(theory.synapses, theory.steady_error, color=colour, linewidth=1)
        height = 0.78 * theory.steady_error.min().item()
        if interval := plasticity.measure_optimum(groups[name], method="fit").interval:
            ax.plot(interval, [height] * 2, color=colour, **_MEASURED)
        for formula, look in _FORMULAE.values():
            size = theory[formula].item()
            ax.plot(size, height, color=colour, **look)
            ax.annotate(f"{size:.0f}", (size, height), color=colour, **_BESIDE_MARK)
    style.legend(ax, loc="upper right")  # of the settings; that of the marks goes under the curves
    settings = ax.get_legend()
    assert settings is not None
    ax.add_artist(settings)
    looks = {"corrected theory": {"linewidth": 1}, "$N^*$ measured, 95% interval": _MEASURED}
    looks |= {label: look for label, (_, look) in _FORMULAE.items()}
    marks = [Line2D([], [], color=style.BLACK, label=key, **look) for key, look in looks.items()]
    ax.set_ylabel(f"error $F$ after {groups['simulation'].attrs['cycles']} cycles")
    means.log_scale(ax, groups["simulation"].final_error.values)
    ax.set_ylim(bottom=ax.get_ylim()[0] / 2)  # room for the legend
    style.legend(ax, handles=marks, loc="lower left")
    style.heading(ax, "Published settings, with their best sizes $N^*$")


def _draw(groups: common.Results) -> Figure:
    figure, (curves, sizes, white, control) = style.panels(2, 2)
    last = groups["simulation"].sizes["network"] - 1
    some = {"network": [*(index for index in (0, 1, 3, 6) if index < last), last]}
    plot.curves(groups["theory"].isel(some), groups["simulation"].isel(some), ax=curves)
    style.heading(curves, r"Published setting, $\gamma$ = (0.05, 1, 0.05)")
    _draw_optima(sizes, groups)
    plot.sizes(groups["white_theory"], groups["white"], ax=white)
    style.heading(white, r"Our variant without noise memory, $\rho$ = 0")
    style.heading(plot.sizes(None, groups["control"], ax=control), r"Control, $\gamma_3$ = 0")
    return figure


_CAPTION = (
    "(a) Learning curves of five sizes, with the corrected theory dashed.\n"
    "(b) The final error against the number of synapses N, for the three published settings. "
    "Under each curve, compare the measured best size N* with the paper's formula, eq. S.20, "
    "and with the corrected theory, which allows for the memory of the noise.\n"
    "(c) Without that memory, the two formulae coincide.\n"
    "(d) Without intrinsic noise γ3, the error keeps falling with the size."
)

EXPERIMENT = Published(_compute, _judge, _draw, _CAPTION)
