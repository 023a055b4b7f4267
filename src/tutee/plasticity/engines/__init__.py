"""Engines: each trains one student of one replica, a stretch of cycles at a time.

All engines read the same random numbers in the same order, so each checks the others exactly.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tutee._settings import Array
from tutee.plasticity.networks import Examples

WEIGHT_BOUND = 1e15
"""A student has diverged once the norm of its weights passes this, or is not a number."""

BATCH_WIDTH = 8
"""The replicas that the JAX engine runs side by side. Parts of ensembles begin on a multiple."""


class Engine(Protocol):
    """What `train` needs. An engine is built from a `Problem` and the starting weights."""

    weights: Array
    stretch: int
    """How many cycles take at most about 0.1 s."""

    def load(self, block: Examples) -> None:
        """Take the batches of the coming cycles. Without any, each cycle has the whole set."""

    def advance(self, first: int, wanted: NDArray[np.bool_], errors: Array, cutoff: float) -> int:
        """Run ``len(wanted)`` cycles from batch number `first`; return how many were completed.

        A wanted cycle first writes its error and test error into its row of `errors`. The run
        ends before an update if the error is below `cutoff`, with that row written, and after an
        update that passes `WEIGHT_BOUND`.
        """


def diverged(weights: Array) -> bool:
    """Tell whether weights have left `WEIGHT_BOUND`."""
    with np.errstate(over="ignore", invalid="ignore"):
        return not weights @ weights <= WEIGHT_BOUND**2
