"""The runs of a simulation: pre-training, expansion and training, spread over threads."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import chain, groupby, product
from typing import Any

import numpy as np

from tutee._kernels.pool import Job, run_jobs, thread_count
from tutee._progress import Progress
from tutee._settings import Array
from tutee.plasticity import recording
from tutee.plasticity.datasets import FINAL_CYCLES
from tutee.plasticity.engines import BATCH_WIDTH
from tutee.plasticity.engines.compiled import CompiledEngine
from tutee.plasticity.engines.plain import PlainEngine
from tutee.plasticity.model import Model
from tutee.plasticity.networks import fingerprint
from tutee.plasticity.request import SimulateRequest
from tutee.plasticity.rules import Rule
from tutee.plasticity.tasks import Problem, Task
from tutee.plasticity.training import EngineClass, Run

_ENGINES: dict[str, EngineClass] = {"compiled": CompiledEngine, "numpy": PlainEngine}


def _one_by_one(engine: EngineClass, runs: list[Run]) -> Job:
    return chain.from_iterable(run.job(engine) for run in runs)


class Ensemble:
    """The runs of one request, and the arrays that they fill in."""

    def __init__(
        self, model: Model, request: SimulateRequest, replicas: range, starts: list[Array] | None
    ) -> None:
        self.model, self.request, self.replicas, self.starts = model, request, replicas, starts
        self.attrs: dict[str, str] = {}
        self.train: Callable[[list[Run]], Job]
        if request.engine == "jax":
            from tutee.plasticity.autodiff import engine

            self.train, self.attrs, width = engine.train, engine.describe(), BATCH_WIDTH
        else:
            self.train, width = partial(_one_by_one, _ENGINES[request.engine]), 1
        self.groups = [list(group) for _, group in groupby(replicas, lambda r: r // width)]
        shape, cycles = (len(model.students), len(replicas)), request.cycles
        self.threads = min(thread_count(request.threads), shape[0] * len(self.groups))
        assert request.seed is not None
        self.new_task = partial(Task, model, request.seed)
        self.task = lru_cache(2 * width * self.threads)(self.new_task)  # students share it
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
            run_jobs(map(self._prepare_base, self.groups), self.threads, bar)
            before = 0
        work = len(replicas) * (before + int(self.measured[-1]) + 1) * sum(model.synapses)
        largest_first = np.argsort(model.synapses)[::-1]  # so that the threads end together
        jobs = (self._train(i, group) for group, i in product(self.groups, largest_first))
        run_jobs(jobs, self.threads, Progress("simulation", work, shown=shown))

    def _pretrain(self, group: list[int], sizes: tuple[int, ...]) -> tuple[list[Run], Job]:
        tasks = [self.new_task(replica, unrelated=True) for replica in group]
        end = np.array([self.model.pretraining])
        runs = [Run(Problem(task, sizes), task.draw_weights(sizes), end) for task in tasks]
        return runs, self.train(runs) if self.model.pretraining else iter(())

    def _prepare_base(self, group: list[int]) -> Job:
        assert self.model.base is not None
        runs, job = self._pretrain(group, self.model.base)
        yield from job
        self.bases.update(zip(group, (run.weights for run in runs), strict=True))

    def _train(self, index: int, group: list[int]) -> Job:
        model, request, sizes = self.model, self.request, self.model.students[index]
        problems = [Problem(self.task(replica), sizes) for replica in group]
        if self.starts is not None:
            starts = [self.starts[index][replica] for replica in group]
            salts = map(fingerprint, starts)
            problems = [Problem(p.task, sizes, s) for p, s in zip(problems, salts, strict=True)]
        elif model.base is not None:
            with np.errstate(invalid="ignore", over="ignore"):  # the base may have diverged
                starts = [p.expand(self.bases[p.task.replica]) for p in problems]
        else:
            runs, job = self._pretrain(group, sizes)
            yield from job
            starts = [run.weights for run in runs]
        diagnosed = request.cycles if request.record else request.cycles[:0]
        plan = self.measured, diagnosed, request.record, model.stop_below or 0
        runs = [Run(problem, start, *plan) for problem, start in zip(problems, starts, strict=True)]
        yield from self.train(runs)
        for row, run in enumerate(runs, group[0] - self.replicas.start):
            self._store(run, (index, row))
            if index == 0:
                self.constant_error[row] = run.problem.task.constant_error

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
