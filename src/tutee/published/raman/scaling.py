"""Eqs. S.15 to S.22: gradient, trace and curvature under expansion, against the heuristics."""

from itertools import product

import numpy as np
from matplotlib.figure import Figure

from tutee import plasticity
from tutee.experiments.families import Groups
from tutee.experiments.file import Experiment
from tutee.plots import plasticity as plot
from tutee.plots import style
from tutee.published.claims import Claim, Published, verdict
from tutee.published.raman import common

_DEPTHS = {"shallow": "One hidden layer", "deep": "Three hidden layers"}
_STATEMENTS = {
    "gradient_norm_squared": "‖g‖² grows in proportion to N.",
    "hessian_trace": "Tr H grows in proportion to N.",
    "gradient_curvature": "The curvature along the gradient does not change with N.",
}


def _compute(experiment: Experiment, full: bool) -> Groups:
    shallow, base = experiment.model, [10, 5, 5, 5, 10]
    models = {
        "shallow": shallow,
        "deep": shallow.replace(teacher=base, students=common.widened(base, (5, 9, 15, 25, 40))),
        "linear": shallow.replace(network="linear", teacher=[10, 5], students=[[40, 20]]),
    }
    arguments = common.ensemble(experiment, 4 if full else 1)
    groups = {name: plasticity.expansion_scaling(m, **arguments) for name, m in models.items()}
    return {"simulation": common.runs(experiment), **groups}


def _heuristic(groups: common.Results, quantity: str) -> Claim:
    """It holds within a factor 1.5, and in part if a claimed growth is at least a doubling."""
    phrases, close, grows = [], [], []
    for name in _DEPTHS:
        largest = groups[name].isel(network=-1).sel(quantity=quantity)
        (padded, trained), claimed = (
            largest.ratio.median("replica").values,
            largest.heuristic.item(),
        )
        phrases.append(
            f"{largest.layers.item()}: {padded:.1f} and {trained:.1f} against {claimed:.3g}"
        )
        close += [1 / 1.5 < value / claimed < 1.5 for value in (padded, trained)]
        grows += [claimed > 1 and value > 2 for value in (padded, trained)]
    listed = "; ".join(phrases)
    measured = f"median ratio to the base after padding and after training, {listed}."
    return Claim(_STATEMENTS[quantity], measured, verdict(all(close), any(close) or all(grows)))


def _judge(groups: common.Results) -> list[Claim]:
    medians = [groups[name].curvature_ratio.median("replica") for name in _DEPTHS]
    C = np.concatenate([values.values.ravel() for values in medians])
    scaled = np.concatenate([(values * values.synapses).values.ravel() for values in medians])
    close = (scaled > 1 / 2) & (scaled < 2)
    lift = groups["linear"].isel(cycle=0)
    deviation = abs(lift.ratio / lift.heuristic - 1).max().item()
    return [
        *(_heuristic(groups, quantity) for quantity in _STATEMENTS),
        Claim(
            "C = ĝᵀHĝ/Tr H is about 1/N.",
            f"its medians lie from {C.min():.2f} to {C.max():.2f}, which is {scaled.min():.0f} to "
            f"{scaled.max():.0f} times 1/N.",
            verdict(close.all(), close.any()),
        ),
        Claim(
            "The linear lift keeps F and ‖g‖, and multiplies Tr H by the growth in outputs (S.15).",
            f"these ratios, and an unchanged ĝᵀHĝ, are right to {deviation:.0e}.",
            verdict(deviation < 1e-9),
        ),
    ]


def _draw(groups: common.Results) -> Figure:
    figure, axes = style.panels(2, 3)
    for ax, (name, quantity) in zip(axes, product(_DEPTHS, _STATEMENTS), strict=True):
        style.heading(plot.expansion(groups[name], quantity, ax=ax), _DEPTHS[name])
    return figure


_CAPTION = (
    "(a, d) The squared norm of the gradient g, as a network grows to N synapses.\n"
    "(b, e) The trace of the Hessian H.\n"
    "(c, f) The curvature along the gradient. In every panel, the points would follow the "
    "dashed line if the paper's heuristic were exact."
)

EXPERIMENT = Published(_compute, _judge, _draw, _CAPTION)
