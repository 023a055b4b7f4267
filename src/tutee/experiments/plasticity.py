"""Noisy plasticity in experiment files."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Annotated, Any, Literal

import numpy as np
import xarray as xr
from pydantic import Field, PlainSerializer

from tutee import plasticity
from tutee._ensembles import MOST_REPLICAS, has, mean_and_se, replica_count
from tutee._errors import InputError
from tutee._results import warn
from tutee._settings import Number, Whole
from tutee.experiments.families import Family, Groups, Table
from tutee.plasticity import simulation
from tutee.plasticity.datasets import FINAL_CYCLES, OPTIMA
from tutee.plasticity.optimum import NEEDS_REPLICAS
from tutee.plasticity.prediction import check_prediction
from tutee.plasticity.request import InitialErrors, PredictRequest, SimulateRequest
from tutee.plasticity.starts import describe, given_weights
from tutee.plots.plasticity import figure

_THEORY_KEYS = ("initial_error", "curvature_ratio")
_SIMULATION_KEYS = ("record", "keep_weights", "engine", "reduce", "initial_weights")
_SETTLED = 0.05  # the predicted curve ends this close to its steady error


class Run(SimulateRequest):
    """The table ``[run]``. By default there is a theory wherever the rule has one."""

    replicas: Annotated[Whole, Field(le=MOST_REPLICAS)] = 1
    initial_weights: Annotated[Any, PlainSerializer(describe, when_used="json")] = None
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


def _request(model: plasticity.Model, run: Run) -> SimulateRequest:
    given = run.arguments(model)["simulation"]
    del given["initial_weights"]
    # Storing copies the result.
    return simulation.check_simulation(model, SimulateRequest(**given), copies=2)


def _check(model: plasticity.Model, run: Run) -> float:
    arguments, size = run.arguments(model), 0.0
    if "simulation" in arguments:
        if run.initial_weights is not None:
            given_weights(model, run.initial_weights, run.replicas)
        size += simulation.simulation_bytes(model, _request(model, run))
    if "theory" in arguments:
        check_prediction(model, PredictRequest(**arguments["theory"]))
        size += 8.0 * len(model.students) * (len(run.cycles) + 3)
    return size


def _parts(model: plasticity.Model, run: Run, pieces: int) -> list[range]:
    return simulation.parts(model, _request(model, run), pieces) if run.replicas else []


def _simulate_part(model: plasticity.Model, run: Run, part: range) -> xr.Dataset:
    request = _request(model, run)
    return simulation.simulate_part(model, request, part, initial_weights=run.initial_weights)


def _compute(model: plasticity.Model, run: Run, runs: xr.Dataset | None = None) -> Groups:
    arguments, groups = run.arguments(model), {}
    if runs is not None:
        for message in simulation.doubts(model, runs):
            warn(runs, message)
    elif "simulation" in arguments:
        runs = plasticity.simulate(model, **arguments["simulation"])
    if runs is not None:
        groups["simulation"] = _with_optimum(runs)
        earlier = getattr(run.initial_weights, "attrs", {}).get("seed", run.seed)
        if earlier != run.seed:
            warn(runs, f"initial_weights learnt another task. To continue it, set seed={earlier}.")
    if given := arguments.get("theory"):
        if runs is not None and model.network == "linear" and run.initial_error is None:
            starts = runs.initial_error_mean if run.reduce else runs.initial_error
            given["initial_error"] = starts if np.isfinite(starts).all() else None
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
    if "replica" not in runs.dims:
        return runs.assign_attrs(optimum=NEEDS_REPLICAS)
    tested = "test_error" in runs
    best = plasticity.measure_optimum(runs, of="final_test_error" if tested else "final_error")
    runs.attrs["optimum"] = "On the test set: " * tested + best.statement
    if best.found:
        attrs = {"long_name": "measured optimal size", "interval": best.interval}
        runs["measured_optimal_synapses"] = ((), best.synapses, attrs)
    return runs


def _outcome(groups: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Return the final errors over the students' N; if two tie, over N with the layer sizes."""
    theory, runs = groups.get("theory"), groups.get("simulation")
    students = groups["theory" if runs is None else "simulation"]
    sizes, found = students.synapses.values, {}
    if theory is not None and "steady_error" in theory:
        steady = np.where(theory.trusted.values, theory.steady_error.values, np.nan)
        found["predicted"] = steady, "steady theory, where trusted"
    elif runs is None:
        found["predicted"] = np.full(len(sizes), np.nan), "no theory of the error"
    if runs is not None:
        if has(runs, "final_test_error"):
            found["tested"] = mean_and_se(runs, "final_test_error")[0].values, "simulated test set"
        mean, error = mean_and_se(runs, "final_error")
        found["simulated"] = mean.values, "simulation"
        found["standard_error"] = error.values, "std. error"
    order = np.argsort(sizes, kind="stable")
    if len(set(sizes)) < len(sizes):
        sizes = np.array([f"{n} {s}" for n, s in zip(sizes, students.layers.values, strict=True)])
    return xr.Dataset(
        {name: ("synapses", x[order], {"long_name": label}) for name, (x, label) in found.items()},
        {"synapses": ("synapses", sizes[order], {"long_name": "synapses N"})},
        {"quantity": "final error"},
    )


def _halved(curves: xr.DataArray, start: xr.DataArray) -> list[str]:
    """Return the first recorded cycle at which each error is half its start or less."""
    below = curves <= start / 2
    firsts = zip(below.idxmax("cycle").values, below.any("cycle").values, strict=True)
    return [f"{cycle:.0f}" if reached else "-" for cycle, reached in firsts]


def _plus_minus(runs: xr.Dataset, name: str) -> list[str]:
    means, errors = mean_and_se(runs, name)
    pairs = zip(means.values, (errors / means).values, strict=True)
    return [f"{mean:.4g}" + f" ±{share:.1%}" * bool(np.isfinite(share)) for mean, share in pairs]


def _errors_table(curve: xr.Dataset | None, runs: xr.Dataset | None) -> Table:
    """Set the measured and the predicted speed, and final error, side by side."""
    measured: dict[str, list[str]] = {}
    predicted: dict[str, list[str]] = {}
    title = "The cycle by which the error F is predicted to halve, and its steady value"
    if runs is not None:
        names, last = ("error", "initial_error", "constant_error"), runs.attrs["cycles"]
        error, start, constant = (mean_and_se(runs, name)[0] for name in names)
        measured = {"halved by": _halved(error, start)}
        measured["final error"] = _plus_minus(runs, "final_error")
        title = (
            f"Error F, the cycle by which it has halved, and its mean ± s.e. over cycles "
            f"{max(0, last + 1 - FINAL_CYCLES)} to {last}.\n{replica_count(runs)} replicas; "
            f"{int(runs.diverged.sum())} runs diverged"
            + (f", {int(runs.stopped.sum())} stopped early" if "stopped" in runs else "")
            + f". The best constant output has F = {constant.item():.4g}."
        )
        if curve is not None and "replica" not in runs.dims:
            title += "\nReduced: the theory has one start for all replicas, so its speed is rough."
        if has(runs, "test_error"):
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
    if has(given, "test_error"):
        columns["final test error"] = _plus_minus(given, "final_test_error")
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
    parts=_parts,
    simulate_part=_simulate_part,
    compute=_compute,
    outcome=_outcome,
    summarise=_summarise,
    draw=lambda groups: figure(groups.get("theory"), groups.get("simulation")),
)
