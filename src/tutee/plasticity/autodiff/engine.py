"""The JAX engine: several replicas of one student side by side, in float64, on JAX's device.

It applies the formulas of `engines/plain.py` to the random numbers that the other engines read.
A batch always has the same width, and a replica the same lane in it, so that no number depends on
which other replicas are run.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import zip_longest
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from tutee._kernels.lanes import LANES
from tutee._kernels.pool import Job
from tutee._kernels.random import normals
from tutee._settings import Array
from tutee.plasticity.autodiff.derivatives import Data, compiled, error
from tutee.plasticity.engines import BATCH_WIDTH, WEIGHT_BOUND, diverged, plain
from tutee.plasticity.landscape import around
from tutee.plasticity.model import Model
from tutee.plasticity.networks import Examples, Network
from tutee.plasticity.rules import Rule
from tutee.plasticity.tasks import Problem
from tutee.plasticity.training import Run

_STRETCH_WORK = 2e8  # uses of one weight on one example
_STRETCH_NUMBERS = 2**19  # sent to the device for one stretch


def describe() -> dict[str, str]:
    """Return the attributes that say where a result was computed."""
    return {"jax_version": jax.__version__, "device": jax.default_backend()}


def train(runs: list[Run]) -> Job:
    """Train one student of several replicas, each of which has its own lane."""
    problem = runs[0].problem
    batch = _Batch(runs, _program(problem.task.model, problem.sizes))
    # In step: every run has loaded its examples before the first asks to advance.
    for amounts in zip_longest(*(run.job(partial(_Lane, batch)) for run in runs), fillvalue=0):
        yield sum(amounts)


@lru_cache(32)
def _program(model: Model, sizes: tuple[int, ...]) -> Callable[..., Any]:
    return compiled(partial(_advance, model, model._network(sizes)))


def _advance(
    model: Model,
    network: Network,
    state: tuple[Any, Any],
    sets: tuple[Data, Data | None],
    fed: dict[str, Any],
    wanted: Any,
    count: Any,
    cutoff: Any,
) -> Any:
    """Do for every lane what `Engine.advance` describes. `fed` has a row for each cycle."""
    (fitted, test), F = sets, partial(error, network)
    shared = "examples" not in fed and "masks" not in fed

    def update(w: Any, n2: Any, data: Data, now: dict[str, Any]) -> tuple[Any, Any, Any]:
        inputs, targets = now.get("examples", data[:2])
        data = Data(inputs, targets, now.get("masks"), data.readout)
        value, gradient = jax.value_and_grad(F)(w, data)
        change = now["descent"] if "descent" in now else plain.downhill(model, network, gradient)
        if isinstance(model.rule, Rule):
            added, n2 = plain.noise(model, network, n2, now["nu"], now["n3"])
            change += added
        return value, w + (change + plain.shrinkage(model, w, now.get("decay"))), n2

    def measure(needed: Any, w: Any, data: Data | None) -> Any:
        blank = jnp.zeros(len(w))
        if data is None:
            return blank
        return jax.lax.cond(needed, lambda: jax.vmap(F)(w, data), lambda: blank)

    def cycle(t: Any, carried: Any) -> Any:
        w, n2, alive, done, errors = carried
        alive &= jnp.sum(w * w, axis=1) <= WEIGHT_BOUND**2
        value, moved, n2 = jax.vmap(update)(w, n2, fitted, jax.tree.map(lambda x: x[:, t], fed))
        value = value if shared else measure(wanted[t] | (cutoff > 0), w, fitted)
        stopping = alive & (value < cutoff)
        both = jnp.stack([value, measure(wanted[t] | stopping.any(), w, test)], axis=1)
        alive &= ~stopping
        return (
            jnp.where(alive[:, None], moved, w),
            n2,
            alive,
            done + alive,
            errors.at[:, t].set(both),
        )

    width = len(state[0])
    start = *state, jnp.ones(width, bool), jnp.zeros(width, int), jnp.zeros((width, len(wanted), 2))
    return jax.lax.fori_loop(0, count, cycle, start)


class _Batch:
    """The state of up to `BATCH_WIDTH` runs. Spare lanes hold NaN weights, and never move."""

    def __init__(self, runs: list[Run], program: Callable[..., Any]) -> None:
        self._program, first = program, runs[0].problem
        self._problems = {run.problem.task.replica % BATCH_WIDTH: run.problem for run in runs}
        self._streams = {lane: problem.streams() for lane, problem in self._problems.items()}
        self.weights = np.full((BATCH_WIDTH, first.network.synapses), np.nan)
        self._n2 = np.zeros_like(self.weights)
        for lane, run in zip(self._problems, runs, strict=True):
            self.weights[lane] = run.weights
            self._n2[lane] = normals(self._streams[lane][0], run.weights.size)
        self.blocks: dict[int, Examples] = {}
        self.steps = 0

        def sets(problem: Problem) -> tuple[Data, Data | None]:
            readout, test = problem.network.readout, problem.test
            return Data(*problem.fitted, None, readout), test and Data(*test, None, readout)

        lanes = [sets(self._problems.get(lane, first)) for lane in range(BATCH_WIDTH)]
        with jax.enable_x64(True):
            self._sets = jax.device_put(jax.tree.map(lambda *x: np.stack(x), *lanes))
        task, n = first.task, first.network.synapses
        work = (n + 100) * (sum(task.model._set_sizes) + (task.batch or 0))
        varying = task.batch or len(first.fitted.inputs) * task.model._drops
        numbers = 3 * n + 100 + varying * sum(first.network.sizes)
        most = int(min(_STRETCH_WORK / work, _STRETCH_NUMBERS / numbers) / BATCH_WIDTH)
        self.stretch = max(1, most) if task.model.rule._order == 1 else 1

    def advance(self, first: int, wanted: NDArray[np.bool_], cutoff: float) -> None:
        count = len(wanted)
        live = [lane for lane in self._problems if not diverged(self.weights[lane])]

        def stacked(*parts: Array) -> Array:
            whole = np.zeros((BATCH_WIDTH, self.stretch, *parts[0].shape[1:]))
            for lane, part in zip(live, parts, strict=True):
                whole[lane, :count] = part
            return whole

        fed = jax.tree.map(stacked, *(self._feed(lane, first, count) for lane in live))
        padded = np.pad(wanted, (0, self.stretch - count))
        state = self.weights, self._n2
        found = self._program(state, self._sets, fed, padded, count, float(cutoff))
        self.weights, self._n2, _, self.done, self.errors = found
        self.steps += 1

    def retire(self, lane: int) -> None:
        """Stop drawing for a run that has ended."""
        del self._problems[lane]

    def _feed(self, lane: int, first: int, count: int) -> dict[str, Any]:
        """Return what one replica needs for the coming cycles, a row for each."""
        problem, streams = self._problems[lane], self._streams[lane]
        model, network, size = problem.task.model, problem.network, problem.task.batch
        n, examples = network.synapses, problem.fitted

        def vectors(stream: int) -> Array:  # a stream gives whole pairs of lanes
            return normals(streams[stream], count, n + -n % (2 * LANES))[:, :n]

        fed: dict[str, Any] = {}
        if size is not None:
            examples = self.blocks[lane].rows(slice(first * size, (first + count) * size))
            fed["examples"] = tuple(x.reshape(count, size, -1) for x in examples)
        if isinstance(model.rule, Rule):
            fed |= {"nu": vectors(0), "n3": vectors(1)}
        if model.decay_probability < 1:
            fed["decay"] = vectors(2)
        if model._drops:
            rows = size or len(examples.inputs)
            masks = (plain.dropout_masks(model, network, rows, streams[3]) for _ in range(count))
            fed["masks"] = [np.stack(layer) for layer in zip(*masks, strict=True)]
        if model.rule._order > 1:  # the search for a direction is not batched
            here = around(network, self.weights[lane], examples)
            fed["descent"] = plain.descent(model, here)[None]
        return fed


class _Lane:
    """One replica of a batch as an `Engine`. The first lane to advance moves them all."""

    def __init__(self, batch: _Batch, problem: Problem, weights: Array) -> None:
        self._batch, self._lane, self._steps = batch, problem.task.replica % BATCH_WIDTH, 0
        self.weights, self.stretch = weights, batch.stretch

    def load(self, block: Examples) -> None:
        self._batch.blocks[self._lane] = block

    def advance(self, first: int, wanted: NDArray[np.bool_], errors: Array, cutoff: float) -> int:
        batch, lane = self._batch, self._lane
        if self._steps == batch.steps:
            batch.advance(first, wanted, cutoff)
        self._steps += 1
        self.weights, errors[:] = batch.weights[lane], batch.errors[lane, : len(wanted)]
        if (done := int(batch.done[lane])) < len(wanted):
            batch.retire(lane)
        return done
