"""Timing that repeats on a machine whose speed drifts."""

import numpy as np


def alternately(*timers, rounds):
    """Call timers in turn, and return their answers as rows. Compare them by `ratio`."""
    return np.array([[timer() for timer in timers] for _ in range(rounds)]).T


def ratio(slow, fast):
    """Return the median over rounds. Within a round the machine's speed is nearly the same."""
    return np.median(slow / fast)


def keep_freed_memory():
    """Stop glibc from handing the baseline's temporary arrays back to the system in every cycle.

    It does so with blocks larger than any that the process has yet freed, up to 32 MB, and each
    page then faults again. So the baseline's time would depend on whatever ran before it.
    """
    np.empty(30 * 2**20, np.uint8)
