"""Fig. S2: overfitting on a small training set, and what regularisers do at each size."""

from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tutee._ensembles import over_replicas
from tutee.experiments.families import Groups
from tutee.experiments.file import Experiment
from tutee.plots import means, style
from tutee.plots import plasticity as plot
from tutee.published.claims import Claim, Published, verdict
from tutee.published.raman import common
from tutee.published.raman.common import Estimate

_MAIN = [10, 30, 10]
_REGULARISERS: dict[str, tuple[str, dict[str, Any]]] = {
    "decay": ("weight decay", {"weight_decay": 5e-4}),
    "stochastic_decay": ("stochastic decay", {"weight_decay": 5e-4, "decay_probability": 0.1}),
    "dropout": ("dropout", {"input_dropout": 0.2, "hidden_dropout": 0.5}),
    "early_stopping": ("early stopping", {"stop_below": 50 * 10 * 0.2**2}),  # the labels' noise
    "weight_noise": ("weight noise", {"rule": {"gamma1": 0.05, "gamma2": 0.5}}),
}


def _compute(experiment: Experiment, full: bool) -> Groups:
    experiment = experiment.changed(replicas=experiment.run.replicas * (4 if full else 1))
    groups = {"simulation": common.runs(experiment)}
    groups |= {name: common.runs(experiment, model) for name, (_, model) in _REGULARISERS.items()}
    main = experiment.changed({"students": [_MAIN]})
    groups["clean"] = common.runs(main, {"label_noise": 0})
    groups["one_example"] = common.runs(main, {"batch": 1}, record="bias_correlation")
    return groups


def _main(runs: xr.Dataset) -> xr.Dataset:
    return runs.isel(network=runs.layers.values.tolist().index(str(_MAIN)))


def _effect(groups: common.Results, name: str) -> xr.DataArray:
    return common.log(groups[name].final_test_error / groups["simulation"].final_test_error)


def _overfits(statement: str, runs: xr.Dataset) -> Claim:
    test = _main(runs).test_error
    ratio = Estimate.of(test.isel(cycle=-1) / test.min("cycle"))
    measured = f"at width {_MAIN[1]} the last test error is {ratio} times the lowest."
    return Claim(statement, measured, verdict(ratio.above(1.2), ratio.above(1.05)))


def _helps_large_hinders_small(groups: common.Results, name: str) -> Claim:
    effect, n = _effect(groups, name), groups[name].synapses.values
    small, large = Estimate.of(effect[0]), Estimate.of(effect[-1])
    best = int(effect.mean("replica").values.argmin())
    return Claim(
        f"{_REGULARISERS[name][0].capitalize()} helps large students and hinders small ones.",
        f"ln(test error with / without) is {small} at N = {n[0]} and {large} at N = {n[-1]}; "
        f"it is lowest, {Estimate.of(effect[best])}, at N = {n[best]}.",
        verdict(small.above() and large.below(), large.below()),
    )


def _judge(groups: common.Results) -> list[Claim]:
    bias = _main(groups["one_example"]).bias_correlation
    first, last = bias.isel(cycle=0), bias.isel(cycle=slice(-10, None)).mean("cycle")
    chance = bias.synapses.item() ** -0.5
    correlated = Estimate.of(last).below(-chance)
    return [
        _overfits(
            "The test error rises again as training goes on, with clean labels.", groups["clean"]
        ),
        _overfits("It does with noisy labels.", groups["simulation"]),
        *(_helps_large_hinders_small(groups, name) for name in _REGULARISERS),
        Claim(
            "A training set's bias correlates with the test gradient, more so late in training.",
            f"their cosine goes from {Estimate.of(first)} to {Estimate.of(last)}; task-irrelevant "
            f"noise would give 0 ± {chance:.2f}.",
            verdict(correlated and Estimate.of(last - first).below(), correlated),
        ),
    ]


def _draw_errors(ax: Axes, heading: str, variants: dict[str, xr.Dataset]) -> None:
    for colour, (label, runs) in zip(style.COLOURS, variants.items(), strict=False):
        main = _main(runs)
        means.band(
            ax,
            over_replicas(main.test_error / runs.attrs["test_examples"]),
            colour,
            f"{label}, test",
        )
        means.band(
            ax,
            over_replicas(main.error / runs.attrs["examples"]),
            colour,
            f"{label}, training",
            "--",
        )
    ax.set_ylabel("error per example")
    means.log_scale(ax, main.error.values)
    ax.margins(x=0)
    style.heading(ax, f"{heading}, width {_MAIN[1]}")
    style.legend(ax, ncols=2)


def _draw(groups: common.Results) -> Figure:
    figure, (labels, remedies, effects, bias) = style.panels(2, 2)
    _draw_errors(
        labels, "No regulariser", {"noisy": groups["simulation"], "clean": groups["clean"]}
    )
    chosen = {_REGULARISERS[name][0]: groups[name] for name in ("decay", "weight_noise")}
    _draw_errors(remedies, "Noisy labels", {"none": groups["simulation"]} | chosen)
    effects.axhline(0, color=style.GREY, linewidth=0.6)
    for series, (name, (label, _)) in enumerate(_REGULARISERS.items()):
        means.points(
            effects,
            over_replicas(_effect(groups, name)),
            label,
            series,
            linestyle="-",
            linewidth=0.8,
        )
    effects.set_ylabel("ln(test error with / without)")
    style.heading(effects, "Regularisers help below 0")
    style.legend(effects)
    plot.diagnostic(groups["one_example"], "bias_correlation", ax=bias)
    style.heading(bias, "One example in a cycle")
    return figure


_CAPTION = (
    "(a) Test and training error with clean and with noisy labels. Overfitting shows as a test "
    "error that rises again.\n"
    "(b) The same for noisy labels under two regularisers.\n"
    "(c) What each regulariser does to the final test error at each size. Below 0 it helps.\n"
    "(d) The difference between the training and the test gradient points against the test "
    "gradient where this cosine is negative."
)

EXPERIMENT = Published(_compute, _judge, _draw, _CAPTION)
