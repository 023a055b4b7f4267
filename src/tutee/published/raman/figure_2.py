"""Fig. 2: deep sigmoid networks learn online, without and with intrinsic noise."""

from matplotlib.figure import Figure

from tutee.experiments.families import Groups
from tutee.experiments.file import Experiment
from tutee.plots import plasticity as plot
from tutee.plots import style
from tutee.published.claims import Claim, Published
from tutee.published.raman import common

_CLEAR_RULE = {"gamma1": 0.05, "gamma2": 0.3, "gamma3": 0.015}


def _compute(experiment: Experiment, full: bool) -> Groups:
    published = experiment.changed(replicas=experiment.run.replicas * (4 if full else 1))
    base = [10, 5, 10]
    widths = (5, 10, 20, 40, 60, 120, 200, 400) if full else (5, 20, 60, 400)
    clear = published.changed(
        {"teacher": base, "students": common.widened(base, widths), "rule": _CLEAR_RULE},
        cycles={"stop": 3000, "count": 61},
    )
    four = common.widened(experiment.model.teacher, (5, 12, 22, 45))
    code = {"conventions": "authors", "batch": 1, "half_error": False, "students": four}
    short = {"cycles": [0, 1500], "replicas": 8 * experiment.run.replicas}  # its errors vary widely
    return {
        "simulation": common.runs(published),
        "noiseless": common.runs(common.with_rule(published, gamma3=0)),
        "code": common.runs(published, code, **short),
        "clear": common.runs(clear),
        "control": common.runs(common.with_rule(clear, gamma3=0)),
    }


def _judge(groups: common.Results) -> list[Claim]:
    return [
        common.larger_is_better(
            "Fig. 2C: without intrinsic noise, larger networks learn better.", groups["noiseless"]
        ),
        common.has_optimum(
            "Fig. 2D: with intrinsic noise, an intermediate size learns best.", groups["simulation"]
        ),
        common.has_optimum(
            "The same with the conventions of the authors' code, but one input in a cycle, and "
            "the caption's 1500 cycles.",
            groups["code"],
        ),
        *common.clear_claims(groups, "one hidden layer, γ = 0.05, 0.3, 0.015"),
    ]


def _draw(groups: common.Results) -> Figure:
    figure, (quiet, noisy, sizes, code, clear, control) = style.panels(2, 3)
    style.heading(plot.curves(None, groups["noiseless"], ax=quiet), r"Fig. 2C, $\gamma_3$ = 0")
    style.heading(plot.curves(None, groups["simulation"], ax=noisy), r"Fig. 2D, $\gamma_3$ = 0.05")
    quiet.set_ylim(quiet.get_ylim()[0], max(quiet.get_ylim()[1], noisy.get_ylim()[1]))
    noisy.sharey(quiet)
    plot.sizes(None, groups["simulation"], label=r"2D, $\gamma_3$ = 0.05", ax=sizes)
    plot.sizes(None, groups["noiseless"], label=r"2C, $\gamma_3$ = 0", series=1, ax=sizes)
    style.heading(sizes, "Published settings")
    style.heading(
        plot.sizes(None, groups["code"], ax=code), "2D, the code's conventions, one input"
    )
    common.draw_clear(groups, clear, control, _CLEAR_RULE["gamma3"])
    return figure


_CAPTION = (
    "(a, b) Learning curves at the published settings, without and with intrinsic noise γ3. "
    "Lighter colours have more synapses N.\n"
    "(c) Their final errors. A best size would be a minimum between the two ends.\n"
    "(d) The noisy setting again, with the conventions of the authors' code. A band is the 95% "
    "interval of the measured best size N*.\n"
    "(e, f) Our setting with one hidden layer, and its control without intrinsic noise."
)

EXPERIMENT = Published(_compute, _judge, _draw, _CAPTION)
