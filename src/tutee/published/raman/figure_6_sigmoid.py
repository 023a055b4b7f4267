"""Fig. 6, sigmoid networks: the final error against the width of one hidden layer."""

from matplotlib.figure import Figure

from tutee import plasticity
from tutee.experiments.families import Groups
from tutee.experiments.file import Experiment
from tutee.plots import plasticity as plot
from tutee.plots import style
from tutee.published.claims import Claim, Published, verdict
from tutee.published.raman import common

_NOISES = {"low": 0.03, "middle": 0.04, "simulation": 0.05}
_ALL_WIDTHS = (5, 15, 30, 45, 60, 90, 120, 150, 200, 250, 300, 400)
_CLEAR_WIDTHS = (5, 10, 20, 40, 80, 200)
_CLEAR_RULE = {"gamma1": 0.05, "gamma2": 0.5, "gamma3": 0.025}


def _compute(experiment: Experiment, full: bool) -> Groups:
    base, replicas = experiment.model.teacher, experiment.run.replicas * (2 if full else 1)
    widths = {"students": common.widened(base, _ALL_WIDTHS)} if full else {}
    published = experiment.changed(widths, replicas=replicas)
    groups = published.compute()
    for name in ("low", "middle"):
        groups |= common.both(name, common.with_rule(published, gamma3=_NOISES[name]))
    ours = {"students": common.widened(base, _CLEAR_WIDTHS), "rule": _CLEAR_RULE}
    clear = experiment.changed(ours, replicas=2 * replicas)
    control = common.runs(common.with_rule(clear, gamma3=0))
    return groups | common.both("clear", clear) | {"control": control}


def _predicts(groups: common.Results, name: str, statement: str) -> Claim:
    """S.23b is a heuristic, so it holds if it is right to a factor of 2."""
    size = common.theory_of(groups, name).published_optimal_synapses.item()
    best = plasticity.measure_optimum(groups[name])
    ratio = (best.synapses or 0) / size
    measured = f"S.23b gives N = {size:.0f}. {best}"
    return Claim(statement, measured, verdict(1 / 2 < ratio < 2, 1 / 4 < ratio < 4))


def _judge(groups: common.Results) -> list[Claim]:
    runs = groups["simulation"]
    fall, phrase = common.contrast(runs, runs.layers.values.tolist().index("[10, 45, 10]"), 0)
    return [
        Claim("Adding neurons to a small network helps.", f"{phrase}.", verdict(fall.below())),
        *(
            common.has_optimum(f"At γ3 = {gamma3} an intermediate size is best.", groups[name])
            for name, gamma3 in _NOISES.items()
        ),
        _predicts(groups, "simulation", "At γ3 = 0.05, S.23b gives that size to a factor of 2."),
        *common.clear_claims(groups, "γ = 0.05, 0.5, 0.025"),
        _predicts(groups, "clear", "In our setting, S.23b gives the best size to a factor of 2."),
    ]


def _draw(groups: common.Results) -> Figure:
    figure, (curves, sizes, clear, control) = style.panels(2, 2)
    plot.curves(None, groups["simulation"], ax=curves)
    style.heading(curves, r"Published setting, $\gamma_3$ = 0.05")
    constant = groups["simulation"].constant_error.mean().item()
    sizes.axhline(constant, color=style.GREY, linewidth=1, label="best constant output")
    sizes.plot([], [], ":", color=style.BLACK, label="published $N^*$ (S.23b)")
    for series, (name, gamma3) in enumerate(_NOISES.items()):
        theory, label = common.theory_of(groups, name), rf"$\gamma_3$ = {gamma3}"
        plot.sizes(theory, groups[name], label=label, series=series, ax=sizes)
    style.legend(sizes, loc="lower left", bbox_to_anchor=(0, 0.06))
    style.heading(sizes, "Published settings")
    size = groups["clear_theory"].published_optimal_synapses.item()
    control.axvline(size, linestyle=":", color=style.BLACK, label="published $N^*$ (S.23b)")
    common.draw_clear(groups, clear, control, _CLEAR_RULE["gamma3"])
    return figure


_CAPTION = (
    "(a, b) Learning curves and final errors at the published settings. Look for a minimum near "
    "the dotted lines of eq. S.23b, and compare the errors with that of a constant output.\n"
    "(c, d) The same for our setting with less noise, and its control without intrinsic noise "
    "γ3. A band is the 95% interval of a measured best size N*."
)

EXPERIMENT = Published(_compute, _judge, _draw, _CAPTION)
