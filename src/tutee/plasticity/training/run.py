"""One run: a student of one replica, driven through an engine in short stretches."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from tutee._kernels.pool import Job
from tutee._settings import Array, Indices
from tutee.plasticity.engines.base import Engine, Errors, Start, Trainer
from tutee.plasticity.networks.vectors import diverged
from tutee.plasticity.tasks import Problem
from tutee.plasticity.training.recording import QUANTITIES, Moment


@dataclass(frozen=True)
class Plan:
    """What a run records, and when it ends."""

    measured: Indices
    """The increasing cycles at which errors are measured. The run ends at the last."""
    diagnosed: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    """Those among them at which the `quantities` are recorded."""
    quantities: tuple[str, ...] = ()
    cutoff: float = 0.0
    """The run stops early once its error is below this."""


class Run:
    """`train` runs it; the results are then in the attributes."""

    def __init__(self, problem: Problem, weights: Array, plan: Plan) -> None:
        self.problem, self.weights, self.plan = problem, weights, plan
        self.errors = Errors(*np.full((2, len(plan.measured)), np.inf))
        self.diagnostics = {name: np.full(len(plan.diagnosed), np.nan) for name in plan.quantities}
        self.trained, self.stopped, self.diverged = 0, False, diverged(weights)

    def job(self, trainer: Trainer) -> Job:
        """Train, yielding the work done: cycles times synapses.

        The last cycle takes its update too, for the diagnostics of a step, but does not keep it.
        """
        problem, task, diagnosed = self.problem, self.problem.task, self.plan.diagnosed
        blocks, block_cycles = task.blocks(problem.salt), task.block_cycles
        cycle, last = 0, int(self.plan.measured[-1])
        while cycle <= last and not (self.stopped or self.diverged):
            row = int(diagnosed.searchsorted(cycle))
            due = int(diagnosed[row]) if row < len(diagnosed) else last
            count = max(1, min(trainer.stretch, due - cycle))  # a cycle that is due runs alone
            if task.batch is not None:
                if cycle % block_cycles == 0:
                    trainer.load(problem.view(next(blocks)))
                count = min(count, block_cycles - cycle % block_cycles)
            yield 0  # runs that share a batch all get this far before any goes on
            before = trainer.weights.copy()
            done = self._advance(trainer, cycle, count)
            if cycle == due and self.diagnostics and not diverged(trainer.weights):
                self._diagnose(row, before, trainer.weights)
            self.weights = before if cycle == last else trainer.weights
            self.trained, self.diverged = min(cycle + done, last), diverged(self.weights)
            cycle += done
            yield done * self.weights.size
        if self.stopped and (row := int(diagnosed.searchsorted(cycle))) < len(diagnosed):
            self._diagnose(slice(row, None), self.weights, self.weights)
        self._mark_lost_errors()
        yield (last + 1 - cycle) * self.weights.size

    def _advance(self, trainer: Trainer, cycle: int, count: int) -> int:
        """Run up to `count` cycles, keep the errors that are wanted, and return how many ran."""
        measured, batch = self.plan.measured, cycle % self.problem.task.block_cycles
        low, high = measured.searchsorted([cycle, cycle + count])
        offsets = measured[low:high] - cycle
        wanted, errors = np.zeros(count, dtype=np.bool_), Errors(np.zeros(count), np.zeros(count))
        wanted[offsets] = True
        done = trainer.advance(batch, wanted, errors, self.plan.cutoff)
        reached = offsets[offsets < done]
        self.stopped = done < count and not diverged(trainer.weights)
        for kept, new in zip(self.errors, errors, strict=True):
            kept[low : low + len(reached)] = new[reached]
            if self.stopped:
                kept[low + len(reached) :] = new[done]
        return done

    def _diagnose(self, rows: int | slice, before: Array, after: Array) -> None:
        moment = Moment(self.problem, before, after)
        for name, values in self.diagnostics.items():
            values[rows] = QUANTITIES[name].measure(moment)

    def _mark_lost_errors(self) -> None:
        """A user's function can fail while its weights are still small. That is divergence too."""
        finite = np.isfinite(self.errors.fitted) & np.isfinite(self.errors.test)
        lost = np.logical_or.accumulate(~finite)
        self.errors.fitted[lost] = self.errors.test[lost] = np.inf
        self.diverged = self.diverged or bool(lost[-1])


def train(engine: Engine, runs: Sequence[Run]) -> Job:
    """Train one student of up to ``engine.width`` replicas, in step."""
    trainers = engine.trainers([Start(run.problem, run.weights) for run in runs])
    jobs = [run.job(trainer) for run, trainer in zip(runs, trainers, strict=True)]
    return map(sum, zip_longest(*jobs, fillvalue=0))
