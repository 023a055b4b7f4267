"""Fig. S1: online learning is noisy by itself, so that a wider network should learn better."""

import xarray as xr
from matplotlib.figure import Figure

from tutee._ensembles import over_replicas
from tutee.experiments.families import Groups
from tutee.experiments.file import Experiment
from tutee.plots import means, style
from tutee.plots import plasticity as plot
from tutee.published.claims import Claim, Published, verdict
from tutee.published.raman import common
from tutee.published.raman.common import Estimate

_PANELS = {
    "simulation": "As captioned: no added noise",
    "added_noise": r"Our variant: $\gamma_2$ = 1",
    "plain_descent": "Our variant: plain SGD, independent students",
}
_GAMMA1 = 0.1


def _compute(experiment: Experiment, full: bool) -> Groups:
    experiment = experiment.changed(replicas=experiment.run.replicas * (4 if full else 1))
    plain = {"rule": {"learning_rate": 0.02}, "start": "independent"}
    base, rule = [10, 5, 10], {"gamma1": _GAMMA1, "gamma2": 0.3}
    widths = {"teacher": base, "students": common.widened(base, (5, 20, 80)), "rule": rule}
    return {
        "simulation": common.runs(experiment),
        "added_noise": common.runs(common.with_rule(experiment, gamma2=1)),
        "plain_descent": common.runs(experiment, plain),
        "decomposition": common.runs(experiment, widths, cycles=[1000], record="online_gamma1"),
    }


def _cosines(groups: common.Results) -> xr.DataArray:
    return groups["decomposition"].online_gamma1.isel(cycle=-1) / _GAMMA1


def _judge(groups: common.Results) -> list[Claim]:
    cosines = [Estimate.of(values) for values in _cosines(groups)]
    spread = max(cosines).mean / min(cosines).mean
    return [
        common.larger_is_better(
            "In online learning with no added noise, the wide network learns better.",
            groups["simulation"],
        ),
        common.larger_is_better("Our variant: it does with γ2 = 1.", groups["added_noise"]),
        common.larger_is_better(
            "Our variant: it does under plain SGD at rate 0.02, from independently drawn weights.",
            groups["plain_descent"],
        ),
        Claim(
            "The effective γ1 of online learning barely depends on size (S.26 to S.29).",
            f"at widths 5, 20 and 80 it is {', '.join(map(str, cosines))} of the nominal γ1.",
            verdict(spread < 1.5, spread < 3),
        ),
    ]


def _draw(groups: common.Results) -> Figure:
    figure, (*panels, shares) = style.panels(2, 2)
    for ax, (name, heading) in zip(panels, _PANELS.items(), strict=True):
        style.heading(plot.curves(None, groups[name], ax=ax), heading)
    means.points(shares, over_replicas(_cosines(groups)), "mean ± s.e. after 1000 cycles")
    shares.set(ylabel=r"effective over nominal $\gamma_1$", ylim=(0, 0.5))
    style.heading(shares, r"Our setting: $\gamma$ = (0.1, 0.3, 0), online")
    style.legend(shares)
    return figure


_CAPTION = (
    "(a) A narrow and a wide network learn online, as the paper's caption states it. See which "
    "ends lower.\n"
    "(b, c) The same with task-irrelevant noise γ2, and under plain gradient descent.\n"
    "(d) The share of a step that goes down the true gradient, when the step is computed from "
    "one example."
)

EXPERIMENT = Published(_compute, _judge, _draw, _CAPTION)
