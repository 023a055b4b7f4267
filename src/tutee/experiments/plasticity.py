"""Noisy plasticity in experiment files."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any, Literal

import numpy as np
import xarray as xr

from tutee import plasticity
from tutee._errors import InputError
from tutee._results import warn
from tutee._settings import Number, Whole
from tutee.experiments.families import Family, Groups, Table
from tutee.plasticity.datasets import FINAL_CYCLES, OPTIMA, mean_and_error
from tutee.plasticity.prediction import check_prediction
from tutee.plasticity.request import InitialErrors, PredictRequest, SimulateRequest
from tutee.plasticity.simulation import check_simulation
from tutee.plasticity.starts import given_weights
from tutee.plots.plasticity import figure

_THEORY_KEYS = ("initial_error", "curvature_ratio")
_SIMULATION_KEYS = ("record", "keep_weights", "engine", "initial_weights")
_SETTLED = 0.05  # the predicted curve ends this close to its steady error


class Run(SimulateRequest):
    """The table ``[run]``. By default there is a theory wherever the rule has one."""

    replicas: Whole = 1
    initial_weights: Any = None
    theory: Literal["finite", "none"] | None = None
    initial_error: InitialErrors | None = None
    curvature_ratio: Number | None = None

    def arguments(self, model: plasticity.Model) -> dict[str, dict[str, Any]]:
        """Return the keyword arguments of the verb behind each group that is wanted."""
        theory = self.theory or ("none" if isinstance(model.rule, plasticity.SGD) else "finite")
        if theory == "none" and not self.replicas:
            raise InputError("With no theory, replicas = 0 leaves nothing to do. Raise replicas.")
        wanted = {}
        for group, present, keys, shared in (
            ("simulation", self.replicas, _SIMULATION_KEYS, ("replicas", "seed", "threads")),
            ("theory", theory != "none", _THEORY_KEYS, ()),
        ):
            if present:
                wanted[group] = {key: getattr(self, key) for key in ("cycles", *keys, *shared)}
            elif idle := sorted(self.model_fields_set & set(keys)):
                raise InputError(f"{idle[0]} has no effect without the {group}. Remove it.")
        return wanted


def _check(model: plasticity.Model, run: Run) -> None:
    arguments = run.arguments(model)
    if given := arguments.get("simulation"):
        if (weights := given.pop("initial_weights")) is not None:
            given_weights(model, weights, 1)
        check_simulation(model, SimulateRequest(**given), copies=2)  # storing copies the result
    if "theory" in arguments:
        check_prediction(model, PredictRequest(**arguments["theory"]))


def _compute(model: plasticity.Model, run: Run) -> Groups:
    arguments, groups = run.arguments(model), {}
    if "simulation" in arguments:
        runs = plasticity.simulate(model, **arguments["simulation"])
        groups["simulation"] = _with_optimum(runs)
    if given := arguments.get("theory"):
        simulated = groups and model.network == "linear" and run.initial_error is None
        if simulated and np.isfinite(runs.initial_error).all():
            given["initial_error"] = runs.initial_error
        groups = {"theory": (theory := plasticity.predict(model, **given)), **groups}
        if "simulation" in groups and "error" in theory:
            moving = theory.trusted & (
                abs(theory.error[:, -1] / theory.steady_error - 1) > _SETTLED
            )
            if moving.any():
                warn(
                    theory,
                    f"By the theory, N = {theory.synapses[moving].values.tolist()} has not settled "
                    "by the last cycle. Raise cycles to compare with the steady error.",
                )
    return groups


def _with_optimum(runs: xr.Dataset) -> xr.Dataset:
    """Store the measured optimum with the runs: of the test error, if there is one."""
    tested = "test_error" in runs
    best = plasticity.measure_optimum(runs, of="final_test_error" if tested else "final_error")
    runs.attrs["optimum"] = "On the test set: " * tested + best.statement
    if best.found:
        attrs = {"long_name": "measured optimal size", "interval": best.interval}
        runs["measured_optimal_synapses"] = ((), best.synapses, attrs)
    return runs


def _halved(curves: xr.DataArray, start: xr.DataArray) -> list[str]:
    """Return the first recorded cycle at which each error is half its start or less."""
    below = curves <= start / 2
    firsts = zip(below.idxmax("cycle").values, below.any("cycle").values, strict=True)
    return [f"{cycle:.0f}" if reached else "-" for cycle, reached in firsts]


def _plus_minus(values: xr.DataArray) -> list[str]:
    means, errors = mean_and_error(values)
    pairs = zip(means.values, (errors / means).values, strict=True)
    return [f"{mean:.4g}" + f" ±{share:.1%}" * bool(np.isfinite(share)) for mean, share in pairs]


def _errors_table(curve: xr.Dataset | None, runs: xr.Dataset | None) -> Table:
    """Set the measured and the predicted speed, and final error, side by side."""
    measured: dict[str, list[str]] = {}
    predicted: dict[str, list[str]] = {}
    title = "The cycle by which the error F is predicted to halve, and its steady value"
    if runs is not None:
        mean, last = runs.mean("replica", skipna=False), runs.attrs["cycles"]
        measured = {"halved by": _halved(mean.error, mean.initial_error)}
        measured["final error"] = _plus_minus(runs.final_error)
        title = (
            f"Error F, the cycle by which it has halved, and its mean ± s.e. over cycles "
            f"{max(0, last + 1 - FINAL_CYCLES)} to {last}.\n{runs.sizes['replica']} replicas; "
            f"{int(runs.diverged.sum())} runs diverged"
            + (f", {int(runs.stopped.sum())} stopped early" if "stopped" in runs else "")
            + f". The best constant output has F = {mean.constant_error.item():.4g}."
        )
        if "test_error" in runs:
            sets = runs.attrs["examples"], runs.attrs["test_examples"]
            title += "\nErrors are sums, over {} training and {} test examples.".format(*sets)
    if curve is not None:
        steady = [f"{value:.4g}" for value in curve.steady_error.values]
        predicted = {
            "by theory": _halved(curve.error, curve.initial_error),
            "steady, by theory": steady,
        }
        predicted = {
            heading: np.where(curve.trusted, cells, "not trusted").tolist()
            for heading, cells in predicted.items()
        }
    given = runs if runs is not None else curve
    assert given is not None
    columns = {"student": given.layers.values.tolist(), "N": list(map(str, given.synapses.values))}
    for heading in ("halved by", "by theory", "final error", "steady, by theory"):
        if heading in measured | predicted:
            columns[heading] = (measured | predicted)[heading]
    if "test_error" in given:
        columns["final test error"] = _plus_minus(given.final_test_error)
    return Table(title, tuple(columns), list(zip(*columns.values(), strict=True)))


def _summarise(groups: Mapping[str, xr.Dataset]) -> list[Table]:
    theory, runs = groups.get("theory"), groups.get("simulation")
    curve = theory if theory is not None and "error" in theory else None
    best: list[tuple[str, ...]] = [] if runs is None else [("measured", runs.attrs["optimum"])]
    for name, source in OPTIMA.items():
        if theory is not None and name in theory:
            size = theory[name].item()
            best.append(
                (source, "larger is always better" if np.isinf(size) else f"N = {size:.0f}")
            )
    errors = [] if curve is None and runs is None else [_errors_table(curve, runs)]
    return [*errors, Table("Best size", ("source", "answer"), best)]


FAMILY = Family(
    model=plasticity.Model,
    run=Run,
    data_keys=("inputs", "targets", "test_inputs", "test_targets"),
    template=(files(__package__) / "plasticity.toml").read_text(encoding="utf-8"),
    check=_check,
    compute=_compute,
    summarise=_summarise,
    draw=lambda groups: figure(groups.get("theory"), groups.get("simulation")),
)
