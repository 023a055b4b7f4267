"""The loop that the two exact engines share: chunk after chunk, for one group of replicas."""

from typing import Protocol

import numpy as np

from tutee._kernels.pool import Job
from tutee._settings import Array
from tutee.committee.activations import ERF
from tutee.committee.engines.adaptive import other_steepness
from tutee.committee.engines.plan import Chunk, Plan, Records
from tutee.committee.rule import FIXED

_CHUNK_COST = 3e7  # rough nanoseconds
_LONGEST_CHUNK = 2**16


class Group(Protocol):
    """Some replicas, ready to be stepped."""

    beta: Array
    """The penalty's steepness for each replica, where the kernel does not adapt it itself."""
    update_cost: float
    """Rough nanoseconds for one update of the whole group."""
    most_marks: int

    def advance(self, chunk: Chunk, records: Records) -> None:
        """Make the chunk's updates and records."""


def adapts_in_kernel(plan: Plan) -> bool | None:
    """True or None, so that Numba compiles the adaptive rules only for those who use them."""
    rule = plan.system.rule
    return (rule.adaptive != FIXED and rule.activation == ERF) or None


def drive(plan: Plan, group: Group, records: Records) -> Job:
    """Run a group to the end, yielding the number of updates made."""
    system, count = plan.system, len(records.Q)
    longest = int(np.clip(_CHUNK_COST / group.update_cost, 1, _LONGEST_CHUNK))
    adapt_here = system.rule.adaptive != FIXED and not adapts_in_kernel(plan)
    now = Records.empty(system, count, 1)
    for chunk in plan.chunks(1 if adapt_here else longest, min(longest, group.most_marks)):
        if adapt_here and len(chunk.rates):
            group.advance(plan.look(), now)
            group.beta[:count] = other_steepness(system, chunk, now)
        group.advance(chunk, records)
        yield count * len(chunk.rates)
