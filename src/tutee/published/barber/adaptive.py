"""The adaptive penalty, for two students and two teachers of equal length."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from tutee import committee
from tutee._ensembles import moments
from tutee.experiments.families import Groups
from tutee.experiments.file import Experiment
from tutee.plots import committee as plot
from tutee.plots import style
from tutee.published.barber import common
from tutee.published.claims import Claim, Published, verdict

_LEVEL = 1e-4
_RULES = {
    "none": ("no penalty", None),
    "fixed": ("fixed β = 10", committee.Ordering(10)),
    "gradient": ("β adapted to the gradient", committee.Ordering(2, "gradient")),
    "error": ("β adapted to the error", committee.Ordering(2, "error")),
}
_STARTS = {
    "equal": ("nearly equal students", {}),
    "unequal": ("the start of Fig. 3", {"Q": np.diag([0.2, 0.1]), "R": 0.001 * np.eye(2)}),
}


def _compute(experiment: Experiment, full: bool) -> Groups:
    experiment = experiment.changed(replicas=experiment.run.replicas * (10 if full else 1))
    groups = experiment.compute()
    for start, (_, overlaps) in _STARTS.items():
        for rule, (_, ordering) in _RULES.items():
            variant = experiment.changed(overlaps | {"ordering": ordering}, theory="none")
            same = variant.model == experiment.model
            runs = (groups if same else variant.compute())["simulation"]
            groups[f"{start}_{rule}"] = runs[["error", "diverged"]]
    return groups


def _training_time(runs: xr.Dataset) -> tuple[float, float]:
    """Return the mean τ to reach the level, infinite if some run never does, and its error."""
    times = committee.escape_times(runs, level=_LEVEL).values * (runs.tau / runs.alpha)[-1].item()
    if not np.isfinite(times).all():
        return np.inf, 0.0
    found = moments(times)
    return found["mean"].item(), found["se"].item()


def _describe_time(runs: xr.Dataset) -> str:
    if never := committee.escape_times(runs, level=_LEVEL).attrs["never"]:
        return f"{never} of {runs.sizes['replica']} runs never do"
    return "{:.0f} ± {:.0f}".format(*_training_time(runs))


def _speed_claim(groups: Mapping[str, xr.Dataset], rule: str, statement: str) -> Claim:
    faster, parts = [], []
    for start, (label, _) in _STARTS.items():
        pair = groups[f"{start}_{rule}"], groups[f"{start}_none"]
        (time, error), (plain, plain_error) = map(_training_time, pair)
        faster.append(time < 0.9 * plain and plain - time > 4.5 * np.hypot(error, plain_error))
        parts.append(f"from {label}, {_describe_time(pair[0])}, against {_describe_time(pair[1])}")
    measured = f"τ to reach {_LEVEL:g}, with and without the penalty: {'; '.join(parts)}."
    return Claim(statement, measured, verdict(all(faster), any(faster)))


def _judge(groups: Mapping[str, xr.Dataset]) -> list[Claim]:
    final = {
        rule: np.array([groups[f"{start}_{rule}"].error[:, -1].median() for start in _STARTS])
        for rule in _RULES
    }
    stalls, freed = final["fixed"] > _LEVEL, final["gradient"] < 0.01 * final["fixed"]
    return [
        Claim(
            "A penalty of fixed steepness keeps the students from matching equal teachers.",
            f"the median final error is {final['fixed'].min():.1e} or more with β = 10, and "
            f"{final['none'].max():.1e} or less without the penalty.",
            verdict(stalls.all() and (final["none"] < 0.01 * _LEVEL).all(), stalls.any()),
        ),
        Claim(
            "Adapting β to the gradient of the lengths, as the paper suggests, lifts that floor.",
            f"the median final error is {final['gradient'].max():.1e} or less, with beta = 2.",
            verdict(freed.all(), freed.any()),
        ),
        _speed_claim(groups, "gradient", "That rule shortens training."),
        _speed_claim(groups, "error", "So does β = 2/√ε (our rule, not the paper's)."),
    ]


def _draw(groups: Mapping[str, xr.Dataset]) -> Figure:
    figure, axes = style.panels(2, 2)
    theory, runs = groups["theory"], groups["simulation"]
    plot.error(theory, runs, time="tau", ax=axes[0])
    style.heading(axes[0], "β adapted to the error, nearly equal students")
    style.heading(plot.correction(theory, runs, time="tau", ax=axes[1]), "Scaled correction")
    for ax, (start, (heading, _)) in zip(axes[2:], _STARTS.items(), strict=True):
        for n, (rule, (label, _)) in enumerate(_RULES.items()):
            each, colour = groups[f"{start}_{rule}"], style.COLOURS[n]
            low, median, high = np.quantile(each.error.clip(1e-15, 1e30), [0.25, 0.5, 0.75], axis=0)
            ax.plot(each.tau, median, ("-", ":", "-.", "--")[n], color=colour, label=label)
            ax.fill_between(each.tau, low, high, color=colour, alpha=0.25, linewidth=0)
        ax.set(xlabel=r"$\tau = \eta\alpha$", ylabel=r"median $\epsilon_g$ and quartiles")
        ax.set(yscale="log", xlim=(0, each.tau.max()))
        style.heading(ax, f"Runs from {heading}")
        style.legend(ax, loc="lower left")
    return figure


_CAPTION = common.CAPTION + (
    "(c, d) The median error under four choices of the penalty's steepness β, from two starts. "
    "See which curves leave the plateau first, and which stall at a floor."
)

EXPERIMENT = Published(_compute, _judge, _draw, _CAPTION)
