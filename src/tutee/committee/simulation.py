"""`simulate`: ensembles of runs at finite N."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tutee._ensembles import mean_and_se, replica_count
from tutee._errors import InputError
from tutee._kernels.pool import Job, run_jobs, thread_count
from tutee._progress import Progress
from tutee._results import draw_seed, provenance, require_memory
from tutee._simulation import Simulation
from tutee.committee import datasets
from tutee.committee.engines import diffusion, overlaps, weights
from tutee.committee.engines.plan import Plan, Records
from tutee.committee.model import Model
from tutee.committee.overlaps import LARGEST_OVERLAP
from tutee.committee.request import Engine, SimulateRequest, check_inputs, system_of
from tutee.committee.system import System
from tutee.committee.theory.errors import generalisation_errors, quadrature_warnings

_ENGINES = {"overlaps": overlaps, "weights": weights, "diffusion": diffusion}


def simulate(
    model: Model,
    *,
    alpha: ArrayLike | Mapping[str, Any],
    n_inputs: int,
    replicas: int = 1,
    seed: int | None = None,
    engine: Engine = "auto",
    reduce: bool = False,
    threads: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Return `error`, `Q` and `R` of independent runs, after round(αN) examples each.

    The engines are ``"overlaps"`` (exact; the cost of an example does not depend on N),
    ``"weights"`` (explicit vectors) and ``"diffusion"`` (approximate; the cost of a whole run
    does not depend on N). ``"auto"`` takes the first if the model allows it, else the second.

    For one seed and engine, a replica is the same run whatever `threads`, `replicas` and
    `alpha` are. One that stops being finite, or has an overlap beyond 1e12, has `diverged` set
    and is infinite from then on, so that no mean skips it.

    With `reduce`, replicas are not kept: each variable `x` becomes `x_mean`, `x_std` and `x_se`,
    and `diverged` a count. Memory then does not grow with `replicas`.

    Examples:
        >>> model = Model(Q=[[0.2, 0], [0, 0.1]], R=[[0.1], [0]], learning_rate=0.5)
        >>> simulate(model, alpha=[0, 1, 10], n_inputs=100, replicas=4, seed=7).Q.dims
        ('replica', 'alpha', 'student', 'student_2')
    """
    request = SimulateRequest(
        alpha=alpha,
        n_inputs=n_inputs,
        replicas=replicas,
        seed=draw_seed() if seed is None else seed,
        engine=engine,
        reduce=reduce,
        threads=threads,
    )
    return CommitteeSimulation(model, request).run(progress=progress)


class CommitteeSimulation(Simulation):
    def __init__(self, model: Model, request: SimulateRequest) -> None:
        self.model, self.request = model, request
        system = check_simulation(model, request)[0]
        super().__init__(request.replicas, _numbers_each(system, request), reduce=request.reduce)

    def simulate_replicas(self, replicas: range, *, progress: bool) -> xr.Dataset:
        return simulate_part(self.model, self.request, replicas, progress=progress)

    def doubts(self, runs: xr.Dataset) -> list[str]:
        return _divergence(self.model, runs)


def simulate_part(
    model: Model, request: SimulateRequest, replicas: range, *, progress: bool = True
) -> xr.Dataset:
    """Simulate some of a request's replicas, beginning at a multiple of 16; warn of nothing."""
    system, engine = check_simulation(model, request.replace(replicas=len(replicas)))
    assert request.seed is not None
    plan = Plan(
        system, request.alpha, request.n_inputs, len(replicas), request.seed, replicas.start
    )
    records = Records.empty(system, plan.replicas, len(plan.alpha))
    diverged = np.zeros(records.Q.shape[:2], dtype=bool)
    threads = min(thread_count(request.threads), plan.replicas)

    def whole(first: int, part: Records, job: Job) -> Job:
        yield from job
        yield from _finish(system, part, diverged[first : first + len(part.Q)])

    run_jobs(
        (whole(*piece) for piece in _ENGINES[engine].jobs(plan, records, threads)),
        threads,
        Progress("simulation", plan.replicas * float(plan.marks[-1]), shown=progress),
    )

    lead = ("replica",)
    variables = datasets.error_variables(system, plan.alpha, records.errors, lead)
    variables |= datasets.state_variables(system, records.Q, records.R, records.v, lead)
    if model.inputs is not None or model.training_examples:
        variables["training_error"] = (("replica", "alpha"), records.training_error)
    variables["diverged"] = ("replica", diverged[:, -1])
    run = request.model_dump(mode="json", exclude={"threads"}) | {"engine": engine}
    attrs = provenance("committee", "simulate", model, run) | {"engine": engine}
    if replicas.start == 0:  # joined parts keep the first one's attributes
        attrs["warnings"] = "\n".join(_doubts(plan, engine, records, diverged))
    return datasets.dataset(system, plan.alpha, plan.n_inputs, variables, attrs, replicas)


def _doubts(plan: Plan, engine: str, records: Records, diverged: Any) -> list[str]:
    """Return the warnings that the settings and the first replica call for."""
    model, doubts = plan.system.model, []
    if model.inputs is None:
        Q, R, v = (array[0, ~diverged[0]] for array in records[:3])
        doubts += quadrature_warnings(plan.system, Q, R, v, 0)
    if engine == "diffusion" and plan.n_inputs < 100:
        doubts.append(
            'The engine "diffusion" is off by terms of order 1/N. Below N = 100 use "auto".'
        )
    if model.batch_size > 1 and 0 < plan.alpha[-1] * plan.n_inputs < 5 * model.batch_size:
        doubts.append(
            f"The run is only {plan.marks[-1]} batches long, and records are rounded to whole "
            "batches: see the coordinate examples. Lower batch_size or raise alpha."
        )
    return doubts


def _divergence(model: Model, runs: xr.Dataset) -> list[str]:
    approximate = runs.attrs["engine"] == "diffusion"
    if count := runs.diverged.values.sum():
        remedy = f"A lower learning_rate{', or an exact engine,' * approximate} may help."
        first = runs.alpha[np.isinf(mean_and_se(runs, "error")[0].values).argmax()]
        return [
            f"{count} of {replica_count(runs)} replicas diverged, the first by alpha = "
            f"{first:.4g}; their error is infinite from then on. "
            f"{system_of(model).remedy(remedy)}",
        ]
    return []


def _numbers_each(system: System, request: SimulateRequest) -> int:
    per_record = system.K * (system.D + 1) + 2 * len(system.teacher_outputs) + 2
    return per_record * len(request.alpha)


def simulation_bytes(system: System, request: SimulateRequest) -> float:
    """Return the size of the result."""
    return 8.0 * _numbers_each(system, request) * (3 if request.reduce else request.replicas)


def check_simulation(model: Model, request: SimulateRequest) -> tuple[System, str]:
    """Refuse a simulation that cannot be run; otherwise return its system and engine."""
    system = system_of(model)
    check_inputs(system, request.n_inputs, request.alpha)
    plan = Plan(system, request.alpha, request.n_inputs, request.replicas, 0)
    needs_weights = {
        f"n_inputs below K + M = {system.D}": plan.n_inputs < system.D,
        "batch_size": model.batch_size > 1,
        "inputs": model.inputs is not None,
        "training_examples": model.training_examples is not None,
    }
    reason = next((name for name, present in needs_weights.items() if present), None)
    engine: str = request.engine
    if engine == "auto":
        engine = "weights" if reason else "overlaps"
    elif reason and engine != "weights":
        raise InputError(f'engine "{engine}" cannot handle {reason}. Use engine = "weights".')
    if engine == "diffusion" and model.ordering and model.ordering.adaptive:
        raise InputError(
            'engine "diffusion" cannot follow an adaptive ordering, whose steepness has no bound. '
            'Use engine = "overlaps".'
        )

    result = simulation_bytes(system, request) * (16 if request.reduce else 1)
    what = f"A result of {plan.replicas} replicas at {len(plan.alpha)} times"
    require_memory(result, what, "Ask for fewer replicas or fewer alpha, or for reduce.")
    require_memory(
        result + min(thread_count(request.threads), plan.replicas) * _ENGINES[engine].memory(plan),
        f'The engine "{engine}" at n_inputs = {plan.n_inputs}',
        "Lower n_inputs, training_examples, batch_size or threads"
        + ("." if reason else ', or use engine = "overlaps".'),
    )
    return system, engine


def _finish(system: System, records: Records, diverged: Any) -> Job:
    """Flag divergence, and compute the errors on Gaussian inputs from the overlaps."""
    size = np.maximum(
        abs(records.Q).max(axis=(2, 3)), np.square(records.v.clip(-1e99, 1e99)).max(2)
    )
    sound = (size <= LARGEST_OVERLAP) & np.isfinite(records.errors).all(axis=2)
    diverged[:] = np.logical_or.accumulate(~sound, axis=1)
    if system.model.inputs is None:
        replica, time = np.nonzero(~diverged)
        step = max(1, 2**15 // system.D**2)
        for first in range(0, len(replica), step):
            at = replica[first : first + step], time[first : first + step]
            state = records.Q[at], records.R[at], records.v[at]
            records.errors[at] = generalisation_errors(system, *state)
            yield 0
        diverged[:] = np.logical_or.accumulate(diverged | ~np.isfinite(records.errors).all(2), 1)
    for array in records:
        array[diverged] = np.inf
