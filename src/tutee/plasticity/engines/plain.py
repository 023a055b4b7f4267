"""The readable engine: NumPy in float64, one cycle at a time. It states the algorithm.

It takes all its mathematics from the parts, so it runs any network, loss and rule.
"""

import numpy as np

from tutee._kernels.random import normals
from tutee._settings import Array, Flags
from tutee.plasticity.engines.base import Errors
from tutee.plasticity.networks.examples import Examples
from tutee.plasticity.networks.vectors import diverged
from tutee.plasticity.tasks import Problem


class PlainTrainer:
    """The `Trainer` that checks the others."""

    stretch = 1

    def __init__(self, problem: Problem, weights: Array) -> None:
        self.weights = weights.copy()
        self._problem, self._streams = problem, problem.streams()
        self._state = problem.parts.rule._initial_state(weights.size, self._streams.rule)
        self._block: Examples | None = None

    def load(self, block: Examples) -> None:
        self._block = block

    def advance(self, first: int, wanted: Flags, errors: Errors, cutoff: float) -> int:
        for t in range(len(wanted)):
            if wanted[t] or cutoff:
                errors.fitted[t] = self._error(self._problem.fitted)
                if self._problem.test is not None:
                    errors.test[t] = self._error(self._problem.test)
                if errors.fitted[t] < cutoff:
                    return t
            with np.errstate(over="ignore", invalid="ignore"):
                self._learn(self._batch(first + t))
            if diverged(self.weights):
                return t + 1
        return len(wanted)

    def _error(self, examples: Examples) -> float:
        return self._problem.network.landscape(self.weights, examples).error

    def _batch(self, index: int) -> Examples:
        size = self._problem.task.batch
        if self._block is None or size is None:
            return self._problem.fitted
        return self._block.rows(slice(index * size, (index + 1) * size))

    def _learn(self, batch: Examples) -> None:
        """Make one cycle's update."""
        parts, network, norm = self._problem.parts, self._problem.network, self._problem.norm
        streams, masks = self._streams, None
        if parts.dropout.active:
            masks = parts.dropout.masks(network, len(batch.inputs), streams.dropout)
        here = network.landscape(self.weights, batch, masks)
        descent = parts.rule._descent_at(here, norm, streams.rule)
        noise = {name: normals(stream, network.synapses) for name, stream in streams.rule.items()}
        change, self._state = parts.rule._step(descent, self._state, noise, norm)
        self.weights += change + parts.decay.draw(self.weights, streams.decay)
