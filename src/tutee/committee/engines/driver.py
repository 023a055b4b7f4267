"""The loop that the exact engines share: chunk after chunk, for one group of replicas."""

from typing import Protocol

import numpy as np

from tutee._kernels.pool import Job
from tutee._settings import Array
from tutee.committee.engines.adaptive import steepness_at
from tutee.committee.engines.plan import Chunk, Plan, Records
from tutee.committee.parts.step import CONSTANT

_CHUNK_COST = 3e7  # rough nanoseconds
_LONGEST_CHUNK = 2**16


class Group(Protocol):
    """Some replicas, ready to be stepped."""

    beta: Array
    """The penalty's steepness for each replica."""
    adapts: bool | None
    """True if `advance` adapts β itself; otherwise None, so that Numba leaves that code out."""
    update_cost: float
    """Rough nanoseconds for one update of the whole group."""
    most_marks: int

    def advance(self, chunk: Chunk, records: Records) -> None:
        """Make the chunk's updates and records."""


def drive(plan: Plan, group: Group, records: Records) -> Job:
    """Run a group to the end, yielding the number of updates made."""
    system, count = plan.system, records.replicas
    longest = int(np.clip(_CHUNK_COST / group.update_cost, 1, _LONGEST_CHUNK))
    adapt_here = system.step.adaptive != CONSTANT and not group.adapts
    now = Records.empty(system, count, 1)
    for chunk in plan.chunks(1 if adapt_here else longest, min(longest, group.most_marks)):
        if adapt_here and len(chunk.rates):
            group.advance(plan.look(), now)
            group.beta[:count] = steepness_at(system, chunk, now.states[:, 0])
        group.advance(chunk, records)
        yield count * len(chunk.rates)
