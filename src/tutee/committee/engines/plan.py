"""What an engine is asked to do, and where it writes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tutee._settings import Array
from tutee.committee.request import examples_at
from tutee.committee.system import System


class Records(NamedTuple):
    """Arrays over (replica, time, …) that engines fill."""

    Q: Array
    R: Array
    v: Array
    errors: Array
    """Against each teacher. An engine fills it only for the user's own inputs."""
    training_error: Array

    @classmethod
    def empty(cls, system: System, replicas: int, times: int) -> "Records":
        K, tasks = system.K, len(system.teacher_outputs)
        tails = (K, K), (K, system.M), (K,), (tasks,), ()
        return cls(*(np.zeros((replicas, times, *tail)) for tail in tails))

    def of_replicas(self, first: int, count: int) -> "Records":
        return Records(*(array[first : first + count] for array in self))


class Chunk(NamedTuple):
    """A run of updates with one teacher, short enough to keep Ctrl-C prompt."""

    rates: Array
    """η for each update."""
    task: int
    teacher_output: Array
    marks: NDArray[np.int64]
    """After how many of these updates to record, in order."""
    first_record: int


@dataclass(frozen=True)
class Plan:
    """One simulation."""

    system: System
    alpha: Array
    n_inputs: int
    replicas: int
    seed: int
    first: int = 0
    """The number of the first replica: a multiple of 16."""

    @cached_property
    def marks(self) -> NDArray[np.int64]:
        """The number of updates before each record."""
        return self._updates(self.alpha)

    def _updates(self, alpha: Array | float) -> NDArray[np.int64]:
        model = self.system.model
        return examples_at(model, alpha, self.n_inputs) // model.batch_size

    def look(self) -> Chunk:
        """Return a chunk that makes no update and one record."""
        return Chunk(np.empty(0), 0, self.system.teacher_outputs[0], np.zeros(1, dtype=int), 0)

    def chunks(self, most_updates: int, most_marks: int) -> Iterator[Chunk]:
        """Cut the whole run into chunks."""
        system, marks, times = self.system, self.marks, self.system.within_stages(self.alpha)
        done = recorded = 0
        for stage in system.stages:
            end = int(self._updates(min(stage.stop, self.alpha[-1])))
            records = int(times.searchsorted(stage.stop, side="right"))
            while done < end or recorded < records:
                stop, last = min(done + most_updates, end), min(recorded + most_marks, records)
                if last == recorded + most_marks:
                    stop = min(stop, marks[last - 1])
                last = recorded + int(marks[recorded:last].searchsorted(stop, side="right"))
                if stage.steady:
                    rates = np.full(stop - done, stage.rates[0])
                else:
                    step = system.model.batch_size / self.n_inputs
                    rates = stage.rate(np.arange(done, stop) * step)
                output = system.teacher_outputs[stage.task]
                yield Chunk(rates, stage.task, output, marks[recorded:last] - done, recorded)
                done, recorded = stop, last
