"""Fig. S3: dropout is task-irrelevant plasticity, not intrinsic noise."""

import xarray as xr
from matplotlib.figure import Figure

from tutee import plasticity
from tutee.experiments.families import Groups
from tutee.experiments.file import Experiment
from tutee.plots import plasticity as plot
from tutee.plots import style
from tutee.published.claims import Claim, Published, verdict
from tutee.published.raman import common
from tutee.published.raman.common import Estimate

_PUBLISHED_COEFFICIENT = 0.00372
_ALL_WIDTHS = (5, 10, 20, 30, 45, 65, 85, 105, 125, 145, 165)
_STARTS = {"independent": "independent students", "padded": "padded students"}


def _compute(experiment: Experiment, full: bool) -> Groups:
    drawn, arguments = experiment.model, common.ensemble(experiment, 3 if full else 1)
    if full:
        drawn = drawn.replace(students=common.widened(drawn.teacher, _ALL_WIDTHS))
    groups = {"simulation": common.runs(experiment)}
    padded = drawn.replace(start="expanded", pretraining=0)
    for start, model in zip(_STARTS, (drawn, padded), strict=True):
        groups[f"dropout_{start}"] = plasticity.noise_scaling(model, "dropout", **arguments)
        model = model.replace(input_dropout=0, hidden_dropout=0, weight_decay=5e-4)
        groups[f"decay_{start}"] = plasticity.noise_scaling(model, "decay", probes=1, **arguments)
    return groups


def _acts_like_gamma2(statement: str, result: xr.Dataset) -> Claim:
    exponent = Estimate.of(result.exponent)
    measured = f"‖ε‖ ∝ N^p with p = {exponent}; γ2 has p = 0 and γ3 has p = 0.5."
    return Claim(statement, measured, verdict(exponent.below(0.3), exponent.below(0.5)))


def _judge(groups: common.Results) -> list[Claim]:
    smallest = groups["dropout_independent"].noise_norm[0]
    coefficient = smallest.mean().item() / smallest.synapses.item() ** 0.5
    ratio = coefficient / _PUBLISHED_COEFFICIENT
    return [
        *(
            _acts_like_gamma2(f"Dropout acts like γ2, in {label}.", groups[f"dropout_{start}"])
            for start, label in _STARTS.items()
        ),
        Claim(
            f"In the smallest network, ‖ε‖/√N0 = {_PUBLISHED_COEFFICIENT}.",
            f"it is {coefficient:.5f}.",
            verdict(abs(ratio - 1) < 0.2, 1 / 2 < ratio < 2),
        ),
        _acts_like_gamma2("Weight decay acts like γ2, in padded students.", groups["decay_padded"]),
    ]


def _draw(groups: common.Results) -> Figure:
    figure, (curves, dropout, decay) = style.panels(1, 3)
    style.heading(plot.curves(None, groups["simulation"], ax=curves), "Training with dropout")
    for series, (start, label) in enumerate(_STARTS.items()):
        plot.noise(groups[f"dropout_{start}"], label=label, series=series, ax=dropout)
        plot.noise(groups[f"decay_{start}"], label=label, series=series, ax=decay)
    style.heading(dropout, "Dropout, after 1000 cycles")
    style.heading(decay, "Our addition: weight decay, $c$ = 0.0005")
    return figure


_CAPTION = (
    "(a) Learning curves under dropout. Lighter colours have more synapses N.\n"
    "(b, c) The norm of the noise that dropout and weight decay add, against the size. A flat "
    "line acts like γ2, which size dilutes. The dotted slope acts like γ3, which sets a best "
    "size."
)

EXPERIMENT = Published(_compute, _judge, _draw, _CAPTION)
