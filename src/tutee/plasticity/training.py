"""One run: a student of one replica, driven through an engine in short stretches."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tutee._kernels.pool import Job
from tutee._settings import Array
from tutee.plasticity.engines import Engine, diverged
from tutee.plasticity.recording import QUANTITIES, Moment
from tutee.plasticity.tasks import Problem

EngineClass = Callable[[Problem, Array], Engine]


@dataclass
class Run:
    """Iterate over `job` to train; the results are then in the attributes.

    Args:
        measured: the increasing cycles at which errors are measured. The run ends at the last.
        diagnosed: those among them at which the quantities `names` are recorded.
    """

    problem: Problem
    weights: Array
    measured: NDArray[np.int64]
    diagnosed: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    names: tuple[str, ...] = ()
    cutoff: float = 0.0

    def __post_init__(self) -> None:
        self.errors = np.full((len(self.measured), 2), np.inf)
        self.diagnostics = np.full((len(self.diagnosed), len(self.names)), np.nan)
        self.trained, self.stopped, self.diverged = 0, False, diverged(self.weights)

    def job(self, engine_class: EngineClass) -> Job:
        """Train, yielding the work done: cycles times synapses.

        The last cycle takes its update too, for the diagnostics of a step, but does not keep it.
        """
        problem, task, last = self.problem, self.problem.task, int(self.measured[-1])
        engine = engine_class(problem, self.weights)
        blocks, block_cycles = task.blocks(problem.salt), task.block_cycles
        cycle = 0
        while cycle <= last and not (self.stopped or self.diverged):
            row = int(self.diagnosed.searchsorted(cycle))
            due = int(self.diagnosed[row]) if row < len(self.diagnosed) else last
            count = max(1, min(engine.stretch, due - cycle))
            if task.batch is not None:
                if cycle % block_cycles == 0:
                    engine.load(problem.view(next(blocks)))
                count = min(count, block_cycles - cycle % block_cycles)
            yield 0  # runs that share a batch all get this far before any goes on
            before = engine.weights.copy()
            done = self._advance(engine, cycle, count)
            if cycle == due and self.names and not diverged(engine.weights):
                self._diagnose(row, before, engine.weights)
            self.weights = before if cycle == last else engine.weights
            self.trained, self.diverged = min(cycle + done, last), diverged(self.weights)
            cycle += done
            yield done * self.weights.size
        if self.stopped and (row := int(self.diagnosed.searchsorted(cycle))) < len(self.diagnosed):
            self._diagnose(slice(row, None), self.weights, self.weights)
        # A user's function can fail while its weights are still small.
        lost = np.logical_or.accumulate(~np.isfinite(self.errors).all(axis=1))
        self.errors[lost], self.diverged = np.inf, self.diverged or bool(lost[-1])
        yield (last + 1 - cycle) * self.weights.size

    def _advance(self, engine: Engine, cycle: int, count: int) -> int:
        low, high = self.measured.searchsorted([cycle, cycle + count])
        offsets = self.measured[low:high] - cycle
        wanted, errors = np.zeros(count, dtype=np.bool_), np.zeros((count, 2))
        wanted[offsets] = True
        done = engine.advance(cycle % self.problem.task.block_cycles, wanted, errors, self.cutoff)
        reached = offsets[offsets < done]
        self.errors[low : low + len(reached)] = errors[reached]
        if done < count and not diverged(engine.weights):
            self.stopped = True
            self.errors[low + len(reached) :] = errors[done]
        return done

    def _diagnose(self, rows: int | slice, before: Array, after: Array) -> None:
        moment = Moment(self.problem, before, after)
        self.diagnostics[rows] = [QUANTITIES[name].measure(moment) for name in self.names]
