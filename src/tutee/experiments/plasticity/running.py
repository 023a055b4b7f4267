"""The table ``[run]`` of noisy plasticity, and what it computes."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
import xarray as xr
from pydantic import Field, PlainSerializer

from tutee import plasticity
from tutee._ensembles import MOST_REPLICAS, has, mean_and_se
from tutee._errors import InputError
from tutee._results import warn
from tutee._settings import Array, Number, Whole
from tutee.experiments.families import Family, Groups
from tutee.plasticity.datasets import LONG_NAMES
from tutee.plasticity.linear_curves import Starts
from tutee.plasticity.optimum import NEEDS_REPLICAS
from tutee.plasticity.prediction import check_prediction
from tutee.plasticity.request import InitialErrors, PredictRequest, SimulateRequest
from tutee.plasticity.simulation import PlasticitySimulation
from tutee.plasticity.starts import describe, given_weights

_THEORY_KEYS = ("initial_error", "curvature_ratio")
_SIMULATION_KEYS = ("record", "keep_weights", "engine", "reduce", "initial_weights")
_STAND_INS = 128  # for the starts of a reduced ensemble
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


def _simulation(model: plasticity.Model, run: Run) -> PlasticitySimulation | None:
    if (given := run.arguments(model).get("simulation")) is None:
        return None
    weights = given.pop("initial_weights")
    # Storing copies the result.
    return PlasticitySimulation(model, SimulateRequest(**given), weights, copies=2)


def _check(model: plasticity.Model, run: Run) -> float:
    arguments, size = run.arguments(model), 0.0
    if simulation := _simulation(model, run):
        if run.initial_weights is not None:
            given_weights(model, run.initial_weights, run.replicas)
        size += simulation.result_bytes
    if "theory" in arguments:
        check_prediction(model, PredictRequest(**arguments["theory"]))
        size += 8.0 * len(model.students) * (len(run.cycles) + 3)
    return size


def _compute(model: plasticity.Model, run: Run, runs: xr.Dataset | None = None) -> Groups:
    arguments, groups = run.arguments(model), {}
    if simulation := _simulation(model, run):
        runs = simulation.run() if runs is None else simulation.finish(runs)
        groups["simulation"] = _with_optimum(runs)
    if given := arguments.get("theory"):
        if runs is not None and model.network == "linear" and run.initial_error is None:
            starts = _initial_errors(runs)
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


def _initial_errors(runs: xr.Dataset) -> Array:
    """Return each student's errors at cycle 0; if reduced, values with their mean and spread."""
    if "initial_error" in runs:
        return runs.initial_error.values
    variance = np.nan_to_num(runs.initial_error_std.values) ** 2  # one replica has none
    with np.errstate(all="ignore"):
        return Starts(runs.initial_error_mean.values, variance).quantiles(_STAND_INS)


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
        # Also as a variable: a sweep keeps only the attributes that all its points share.
        about = {"long_name": LONG_NAMES["measured_interval"]}
        runs["measured_interval"] = ("end", np.array(best.interval), about)
    if best.caveats:
        warn(runs, f"The measured best size is in doubt. {best.caveats}")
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


FAMILY = Family(
    model=plasticity.Model,
    run=Run,
    data_keys=("inputs", "targets", "test_inputs", "test_targets"),
    check=_check,
    simulation=_simulation,
    compute=_compute,
    outcome=_outcome,
)
