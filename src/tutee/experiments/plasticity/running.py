"""The table ``[run]`` of noisy plasticity, and what it computes."""

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
import xarray as xr
from pydantic import Field, PlainSerializer

from tutee import plasticity
from tutee._ensembles import MOST_REPLICAS, has, mean_and_se
from tutee._errors import InputError
from tutee._results import warn
from tutee._settings import Array, Number, SomeSettings, Whole, checked
from tutee.experiments.families import Family, Groups
from tutee.plasticity.arguments import InitialErrors, PredictRequest, SimulateRequest
from tutee.plasticity.measures.optimum import NEEDS_REPLICAS
from tutee.plasticity.model import parts_of
from tutee.plasticity.networks.vectors import Pytree
from tutee.plasticity.prediction import checked_theory
from tutee.plasticity.results import LONG_NAMES
from tutee.plasticity.simulation import PlasticitySimulation
from tutee.plasticity.theory.linear_curves import Starts
from tutee.plasticity.training.weights import describe, given_weights

_THEORY_KEYS = ("initial_error", "curvature_ratio")
_SIMULATION_KEYS = ("record", "keep_weights", "engine", "reduce", "initial_weights")
_STAND_INS = 128  # for the starts of a reduced ensemble
_SETTLED = 0.05  # the predicted curve ends this close to its steady error


class Run(SimulateRequest):
    """The table ``[run]``. By default there is a theory wherever the rule has one."""

    replicas: Annotated[Whole, Field(le=MOST_REPLICAS)] = 1
    initial_weights: Annotated[Pytree, PlainSerializer(describe, when_used="json")] = None
    theory: Literal["finite", "none"] | None = None
    initial_error: InitialErrors | None = None
    curvature_ratio: Number | None = None

    def wants_theory(self, model: plasticity.Model) -> bool:
        if self.theory is not None:
            return self.theory != "none"
        parts = parts_of(model)
        return parts.three_term is not None and parts.architecture.theory is not None

    def check_groups(self, model: plasticity.Model) -> None:
        """Refuse a run that asks for nothing, or that has keys of a group that it leaves out."""
        theory = self.wants_theory(model)
        if not theory and not self.replicas:
            raise InputError("With no theory, replicas = 0 leaves nothing to do. Raise replicas.")
        for group, wanted, keys in (
            ("simulation", self.replicas > 0, _SIMULATION_KEYS),
            ("theory", theory, _THEORY_KEYS),
        ):
            if not wanted and (idle := sorted(self.model_fields_set & set(keys))):
                raise InputError(f"{idle[0]} has no effect without the {group}. Remove it.")

    def request(self, kind: type[SomeSettings]) -> SomeSettings:
        """Return the arguments of one verb."""
        return checked(kind, **{key: getattr(self, key) for key in kind.model_fields})


def _simulation(model: plasticity.Model, run: Run) -> PlasticitySimulation | None:
    if not run.replicas:
        return None
    request = run.request(SimulateRequest)
    return PlasticitySimulation(model, request, run.initial_weights, copies=2)  # storing copies it


def _check(model: plasticity.Model, run: Run) -> float:
    run.check_groups(model)
    parts, size = parts_of(model), 0.0
    if simulation := _simulation(model, run):
        if run.initial_weights is not None:
            given_weights(parts, run.initial_weights, run.replicas)
        size += simulation.result_bytes
    if run.wants_theory(model):
        checked_theory(parts, run.request(PredictRequest))
        size += 8.0 * len(parts.students) * (len(run.cycles) + 3)
    return size


def _compute(model: plasticity.Model, run: Run, runs: xr.Dataset | None = None) -> Groups:
    groups = {}
    if simulation := _simulation(model, run):
        runs = simulation.run() if runs is None else simulation.finish(runs)
        groups["simulation"] = _with_optimum(runs)
    if run.wants_theory(model):
        groups = {"theory": _prediction(model, run, groups.get("simulation")), **groups}
    return groups


def _prediction(model: plasticity.Model, run: Run, runs: xr.Dataset | None) -> xr.Dataset:
    """Predict. If there are runs, a curve starts from their errors and should settle as they do."""
    request = run.request(PredictRequest)
    has_curve, starts = checked_theory(parts_of(model), request).has_curve, request.initial_error
    if has_curve and runs is not None and starts is None:
        simulated = _initial_errors(runs)
        starts = simulated if np.isfinite(simulated).all() else None
    theory = plasticity.predict(
        model, cycles=request.cycles, initial_error=starts, curvature_ratio=request.curvature_ratio
    )
    if has_curve and runs is not None:
        last = theory.error.isel(cycle=-1)
        if (moving := theory.trusted & (abs(last / theory.steady_error - 1) > _SETTLED)).any():
            warn(
                theory,
                f"By the theory, N = {theory.synapses[moving].values.tolist()} has not settled "
                "by the last cycle. Raise cycles to compare with the steady error.",
            )
    return theory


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
    runs.attrs["optimum"] = f"On the test set: {best}" if tested else best.statement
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
            tested, _ = mean_and_se(runs, "final_test_error")
            found["tested"] = tested.values, "simulated test set"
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
