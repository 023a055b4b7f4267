"""`simulate`: ensembles of students of several sizes, on threads."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import product
from typing import Any, cast

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tutee._ensembles import has, in_parts, reduced, replica_count, split
from tutee._errors import InputError
from tutee._kernels.pool import Job, run_jobs, thread_count
from tutee._progress import Progress
from tutee._results import draw_seed, provenance, require_memory, warn
from tutee._settings import Array
from tutee.plasticity import recording
from tutee.plasticity.datasets import FINAL_CYCLES, dataset
from tutee.plasticity.engines.compiled import CompiledEngine
from tutee.plasticity.engines.plain import PlainEngine
from tutee.plasticity.model import Model
from tutee.plasticity.request import EngineName, SimulateRequest, require_model
from tutee.plasticity.rules import Rule
from tutee.plasticity.starts import describe, fingerprint, given_weights
from tutee.plasticity.tasks import BLOCK_EXAMPLES, Problem, Task
from tutee.plasticity.training import EngineClass, Run

_ENGINES: dict[str, EngineClass] = {"compiled": CompiledEngine, "numpy": PlainEngine}


def simulate(
    model: Model,
    *,
    cycles: ArrayLike | Mapping[str, Any],
    replicas: int = 1,
    seed: int | None = None,
    record: str | Sequence[str] = (),
    keep_weights: bool = False,
    initial_weights: Sequence[Sequence[ArrayLike]] | xr.Dataset | None = None,
    engine: EngineName = "auto",
    reduce: bool = False,
    threads: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Return `error` (network, replica, cycle), `final_error` and `diverged` (network, replica).

    Each replica draws a teacher and inputs that all its students share. A student's numbers
    depend on the seed, the replica and its shape, not on the other students, the number of
    replicas, the recorded cycles or the threads. Once the norm of a student's weights passes 1e15
    it has `diverged`, and its error is inf.

    Args:
        cycles: how many to run, or the list of those to record. Cycle 0 is before any update.
        record: names of diagnostics to add at each recorded cycle, or "all".
        keep_weights: whether to add the final `weights`; `final_weights` unpacks them.
        initial_weights: a list of matrices for each student, or an earlier result with weights,
            whose seed, and so whose task, is then the default. They replace the model's start
            and pre-training. The noise is new.
        engine: "compiled", or "numpy", its plain float64 twin, which the second-order rule needs.
        reduce: whether to drop the replicas as they finish. Each variable `x` becomes `x_mean`,
            `x_std` and `x_se`, and each flag a count. Memory then does not grow with `replicas`.

    >>> rule = Rule(gamma1=0.1, gamma2=0.5)
    >>> model = Model(network="linear", teacher=[4, 2], students=[[4, 2], [8, 4]], rule=rule)
    >>> simulate(model, cycles=[0, 100], replicas=3, seed=1).error.shape
    (2, 3, 2)
    """
    if seed is None:
        earlier = initial_weights.attrs if isinstance(initial_weights, xr.Dataset) else {}
        seed = earlier.get("seed", draw_seed())
    request = SimulateRequest(
        cycles=cycles,
        replicas=replicas,
        seed=seed,
        record=cast(Any, record),
        keep_weights=keep_weights,
        engine=engine,
        reduce=reduce,
        threads=threads,
    )
    request = check_simulation(model, request)
    part = partial(simulate_part, model, request, initial_weights=initial_weights)
    if request.reduce:
        return with_warnings(model, in_parts(part, parts(model, request), progress=progress))
    return with_warnings(model, part(range(request.replicas), progress=progress))


def simulate_part(
    model: Model,
    request: SimulateRequest,
    replicas: range,
    *,
    initial_weights: Any = None,
    progress: bool = True,
) -> xr.Dataset:
    """Simulate some of the replicas of a request from `check_simulation`; warn of nothing."""
    arguments = request.model_dump(mode="json", exclude={"threads"})
    starts = None
    if initial_weights is not None:
        starts = given_weights(model, initial_weights, request.replicas)
        arguments["initial_weights"] = describe(initial_weights)
    ensemble = _Ensemble(model, request, replicas, starts)
    ensemble.run(progress)
    attrs = provenance("plasticity", "simulate", model, arguments)
    attrs |= {"engine": request.engine, "cycles": int(request.cycles[-1])}
    attrs["examples"], test_examples = model._set_sizes
    if test_examples:
        attrs["test_examples"] = test_examples
    labels = {"cycle": request.cycles, "replica": np.array(replicas)}
    result = dataset(model, ensemble.variables(), attrs, **labels)
    return reduced(result) if request.reduce else result


def with_warnings(model: Model, runs: xr.Dataset) -> xr.Dataset:
    """Warn of what is wrong with a whole ensemble."""
    for message in _doubts(model, runs):
        warn(runs, message)
    return runs


def _numbers_each(model: Model, request: SimulateRequest) -> int:
    """Return how many numbers one replica gives, at most."""
    curves = 1 + bool(model._set_sizes[1]) + len(request.record)
    per_run = len(request.cycles) * curves + 8 + max(model.synapses) * request.keep_weights
    return len(model.students) * per_run


def parts(model: Model, request: SimulateRequest, pieces: int = 1) -> list[range]:
    """Split the ensemble for `simulate_part`."""
    numbers = _numbers_each(model, request) + model._base_synapses
    return split(request.replicas, numbers, reduce=request.reduce, pieces=pieces)


def simulation_bytes(model: Model, request: SimulateRequest) -> float:
    """Return the size of the result."""
    return 8.0 * _numbers_each(model, request) * (3 if request.reduce else request.replicas)


def check_simulation(model: Model, request: SimulateRequest, copies: int = 1) -> SimulateRequest:
    """Refuse a simulation that cannot be run; otherwise settle its `engine` and `record`.

    There must be room for `copies` of the result.
    """
    rule = require_model(model).rule
    second_order = isinstance(rule, Rule) and rule.direction == "second_order"
    if second_order and request.engine == "compiled":
        raise InputError('rule.direction = "second_order" needs engine = "numpy" or "auto".')
    automatic = "numpy" if second_order else "compiled"
    request = request.replace(
        engine=automatic if request.engine == "auto" else request.engine,
        record=recording.resolve(model, request.record),
    )
    if request.reduce and request.keep_weights:
        raise InputError("keep_weights needs each replica, which reduce drops. Remove one.")
    held = len(parts(model, request)[0]) if request.reduce else request.replicas
    runs, largest = len(model.students) * held, max(model.synapses)
    require_memory(
        8 * held * (copies * _numbers_each(model, request) + model._base_synapses),
        f"The result of {runs} runs at {len(request.cycles)} cycles",
        "Lower replicas, set reduce, or give cycles as a shorter list of those to record.",
    )
    examples = sum(model._set_sizes) + max(model.batch or 0, BLOCK_EXAMPLES)
    units = max(map(sum, model.students))
    if request.engine == "compiled" and not (request.record or model._drops or model.batch):
        # A student sees a few hundred examples at a time; only the teacher sees them all at once.
        units = sum(model.teacher or model.base or ()) + sum(model._ends) + units * 400 // examples
    vectors = 210 if second_order or "second_order_curvature" in request.record else 12
    require_memory(
        8 * min(thread_count(request.threads), runs) * (vectors * largest + 6 * examples * units),
        f"Training {largest} synapses on {examples} examples",
        "Use smaller students, fewer examples, a smaller batch or fewer threads.",
    )
    return request


class _Ensemble:
    """The runs of one request, and the arrays that they fill in."""

    def __init__(
        self, model: Model, request: SimulateRequest, replicas: range, starts: list[Array] | None
    ) -> None:
        self.model, self.request, self.replicas, self.starts = model, request, replicas, starts
        self.engine = _ENGINES[request.engine]
        shape, cycles = (len(model.students), len(replicas)), request.cycles
        self.threads = min(thread_count(request.threads), shape[0] * shape[1])
        assert request.seed is not None
        self.new_task = partial(Task, model, request.seed)
        self.task = lru_cache(2 * self.threads)(self.new_task)  # a replica's students share it
        last = int(cycles[-1])
        self.measured = np.union1d(cycles, [0, *range(max(0, last + 1 - FINAL_CYCLES), last + 1)])
        self.recorded = self.measured.searchsorted(cycles)
        self.kinds = ("error", "test_error") if model._set_sizes[1] else ("error",)
        self.values: dict[str, Any] = {}
        for name in self.kinds:
            self.values |= {name: np.empty((*shape, len(cycles))), f"final_{name}": np.empty(shape)}
        self.values |= {"initial_error": np.empty(shape), "diverged": np.empty(shape, bool)}
        if model.stop_below:
            self.values |= {
                "stopped": np.empty(shape, bool),
                "trained_cycles": np.empty(shape, int),
            }
        self.values |= {name: np.empty((*shape, len(cycles))) for name in request.record}
        if request.keep_weights:
            self.values["weights"] = np.full((*shape, max(model.synapses)), np.nan)
        self.constant_error = np.empty(len(replicas))
        self.bases: dict[int, Array] = {}

    def run(self, shown: bool) -> None:
        model, replicas = self.model, self.replicas
        before = model.pretraining + 1 if model.pretraining and self.starts is None else 0
        if self.starts is None and model.base is not None:
            work = len(replicas) * before * model._base_synapses
            bar = Progress("pre-training", work, shown=shown)
            run_jobs(map(self._prepare_base, replicas), self.threads, bar)
            before = 0
        work = len(replicas) * (before + int(self.measured[-1]) + 1) * sum(model.synapses)
        largest_first = np.argsort(model.synapses)[::-1]  # so that the threads end together
        jobs = (self._train(i, r) for r, i in product(replicas, largest_first))
        run_jobs(jobs, self.threads, Progress("simulation", work, shown=shown))

    def _pretrain(self, replica: int, sizes: tuple[int, ...]) -> tuple[Run, Job]:
        task = self.new_task(replica, unrelated=True)
        run = Run(
            Problem(task, sizes), task.draw_weights(sizes), np.array([self.model.pretraining])
        )
        return run, run.job(self.engine) if self.model.pretraining else iter(())

    def _prepare_base(self, replica: int) -> Job:
        assert self.model.base is not None
        run, job = self._pretrain(replica, self.model.base)
        yield from job
        self.bases[replica] = run.weights

    def _train(self, index: int, replica: int) -> Job:
        model, request, task = self.model, self.request, self.task(replica)
        problem = Problem(task, model.students[index])
        if self.starts is not None:
            weights = self.starts[index][replica]
            problem = Problem(task, problem.sizes, salt=fingerprint(weights))
        elif model.base is not None:
            with np.errstate(invalid="ignore", over="ignore"):  # the base may have diverged
                weights = problem.expand(self.bases[replica])
        else:
            run, job = self._pretrain(replica, problem.sizes)
            yield from job
            weights = run.weights
        diagnosed = request.cycles if request.record else request.cycles[:0]
        run = Run(problem, weights, self.measured, diagnosed, request.record, model.stop_below or 0)
        yield from run.job(self.engine)
        self._store(run, (index, replica - self.replicas.start))
        if index == 0:
            self.constant_error[replica - self.replicas.start] = task.constant_error

    def _store(self, run: Run, place: tuple[int, int]) -> None:
        found: dict[str, Any] = dict(zip(run.names, run.diagnostics.T, strict=True))
        for name, errors in zip(self.kinds, run.errors.T, strict=False):
            found |= {name: errors[self.recorded], f"final_{name}": errors[-FINAL_CYCLES:].mean()}
        found |= {"initial_error": run.errors[0, 0], "diverged": run.diverged}
        found |= {"stopped": run.stopped, "trained_cycles": run.trained}
        for name, values in self.values.items():
            if name == "weights":
                values[place][: run.weights.size] = run.weights
            else:
                values[place] = found[name]

    def variables(self) -> dict[str, Any]:
        variables: dict[str, Any] = {}
        for name, values in self.values.items():
            dims = ("network", "replica", "synapse" if name == "weights" else "cycle")
            quantity = recording.QUANTITIES.get(name)
            attrs = {"long_name": quantity.long_name} if quantity else {}
            variables[name] = (dims[: values.ndim], values, attrs)
        variables["constant_error"] = ("replica", self.constant_error)
        if isinstance(rule := self.model.rule, Rule) and "difficulty" in self.values:
            variables["threshold"] = ("network", [rule.threshold(n) for n in self.model.synapses])
        return variables


def _doubts(model: Model, result: xr.Dataset) -> list[str]:
    doubts = []
    if count := int(result.diverged.sum()):
        doubts.append(
            f"{count} of {len(model.students) * replica_count(result)} runs diverged; "
            "their error is inf from then on. Take smaller steps."
        )
    targets = model.targets
    if model.network == "sigmoid" and targets is not None and np.abs(targets - 0.5).max() > 0.5:
        doubts.append("targets has values outside 0 to 1, which sigmoid outputs cannot reach.")
    rule = model.rule
    names = [name for name in ("expected_rate", "threshold") if has(result, name)]
    if isinstance(rule, Rule) and names:
        departures = model._departures() + ["noise memory"] * bool(model._memory and rule.gamma2)
        if departures:
            doubts.append(
                f"The formula for {' and '.join(names)} does not allow for "
                f"{', '.join(departures)}, so the run may disagree with it."
            )
    return doubts
