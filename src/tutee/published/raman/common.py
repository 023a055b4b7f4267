"""Settings, measurements and claims that several experiments share."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from tutee import plasticity
from tutee._ensembles import over_replicas
from tutee.experiments.file import Experiment
from tutee.plots import plasticity as plot
from tutee.plots import style
from tutee.published.claims import Claim, verdict

Results = Mapping[str, xr.Dataset]

_SIGNIFICANT = 3  # standard errors
_CLEAR = 0.1  # the least rise, in ln F, of a U that can be seen


def widened(base: Iterable[int], widths: Iterable[int]) -> list[list[int]]:
    """Return the base shape with all hidden layers at each width."""
    first, *hidden, last = base
    return [[first, *[width] * len(hidden), last] for width in widths]


def with_rule(experiment: Experiment, **changes: float) -> Experiment:
    """Return the experiment with other settings of its rule."""
    return experiment.changed({"rule": experiment.model.rule.replace(**changes)})


def runs(experiment: Experiment, model: Mapping[str, Any] | None = None, **run: Any) -> xr.Dataset:
    """Return the simulation alone of a variant of the experiment."""
    return experiment.changed(model, theory="none", **run).compute()["simulation"]


def both(name: str, experiment: Experiment) -> dict[str, xr.Dataset]:
    """Return a variant's simulation as the group `name`, and its theory as `name`_theory."""
    groups = experiment.compute()
    return {name: groups["simulation"], f"{name}_theory": groups["theory"]}


def theory_of(groups: Results, name: str) -> xr.Dataset:
    """Return the theory that goes with a simulation."""
    return groups["theory" if name == "simulation" else f"{name}_theory"]


def ensemble(experiment: Experiment, factor: int = 1) -> dict[str, Any]:
    """Return the arguments that the scaling measures take from an experiment's run."""
    run = experiment.run
    lengths = {"cycles": int(run.cycles[-1]), "replicas": factor * run.replicas}
    return lengths | {"seed": run.seed, "threads": run.threads}


class Estimate(NamedTuple):
    """A mean over replicas and its standard error."""

    mean: float
    error: float

    @classmethod
    def of(cls, values: xr.DataArray) -> "Estimate":
        return cls(*(part.item() for part in over_replicas(values)))

    def above(self, level: float = 0) -> bool:
        return self.mean - _SIGNIFICANT * self.error > level

    def below(self, level: float = 0) -> bool:
        return self.mean + _SIGNIFICANT * self.error < level

    def __str__(self) -> str:
        digits = 2 if self.error >= 0.0095 else 3
        return f"{self.mean:.{digits}f} ± {self.error:.{digits}f}"


def log(values: xr.DataArray) -> xr.DataArray:
    """Return the natural logarithm."""
    return values.copy(data=np.log(values.values))


def contrast(result: xr.Dataset, a: int, b: int) -> tuple[Estimate, str]:
    """Return the mean of ln(F of student a / F of student b), and a phrase that states it."""
    errors, n = result.final_error, result.synapses.values
    found = Estimate.of(log(errors[a] / errors[b]))
    return found, f"ln(F at N = {n[a]} / F at N = {n[b]}) = {found}"


def _best(result: xr.Dataset, among: slice) -> int:
    """Return the index of the student with the lowest mean final error."""
    return int(result.final_error[among].mean("replica").idxmin("network"))


def larger_is_better(statement: str, result: xr.Dataset, than: int = 0) -> Claim:
    """Judge that the largest student beats another, and say if a third does better still."""
    found, measured = contrast(result, -1, than)
    measured += f" after {result.attrs['cycles']} cycles, {result.sizes['replica']} repeats."
    rise, phrase = contrast(result, -1, _best(result, slice(-1)))
    if found.below() and rise.above():
        measured += f" The largest is not the best, though: {phrase}."
    return Claim(statement, measured, verdict(found.below()))


def has_optimum(statement: str, result: xr.Dataset) -> Claim:
    """Judge that the error is lowest at an intermediate size; a faint U holds in part."""
    best = plasticity.measure_optimum(result)
    inner = _best(result, slice(1, -1))
    (fall, first), (rise, second) = contrast(result, inner, 0), contrast(result, -1, inner)
    return Claim(
        statement,
        f"after {result.attrs['cycles']} cycles, {first} and {second}. {best} The best constant "
        f"output has F = {result.constant_error.mean().item():.3g}; the best student has "
        f"{result.final_error.mean('replica').min().item():.3g}.",
        verdict(best.found and min(-fall.mean, rise.mean) > _CLEAR, best.found),
    )


def clear_claims(groups: Results, setting: str) -> list[Claim]:
    """Judge our setting "clear" and its "control" without intrinsic noise."""
    return [
        has_optimum(
            f"Our setting, not the paper's ({setting}): there is a best size.", groups["clear"]
        ),
        larger_is_better(
            "Its control: with γ3 = 0, the largest student beats that size.",
            groups["control"],
            than=_best(groups["clear"], slice(1, -1)),
        ),
    ]


def draw_clear(groups: Results, curves: Axes, sizes: Axes, gamma3: float) -> None:
    """Draw the learning curves of our setting, and its final errors beside the control's."""
    style.heading(plot.curves(None, groups["clear"], ax=curves), "Our setting")
    plot.sizes(None, groups["clear"], label=rf"$\gamma_3$ = {gamma3:g}", ax=sizes)
    plot.sizes(None, groups["control"], label=r"control, $\gamma_3$ = 0", series=1, ax=sizes)
    style.legend(sizes, loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=3, columnspacing=1)
    style.heading(sizes, "Our setting and its control; bands: measured $N^*$")
