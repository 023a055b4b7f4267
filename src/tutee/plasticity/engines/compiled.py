"""The tuned engine: allocates and seeds for the compiled loop.

Weights accumulate in float64. Sigmoid networks compute their error and gradient in float32.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from tutee._kernels.lanes import LANES, aligned_zeros
from tutee._kernels.random import fill_normal
from tutee._settings import Array
from tutee.plasticity.engines import WEIGHT_BOUND
from tutee.plasticity.engines.cycles import Update, run_cycles
from tutee.plasticity.engines.gradients import Dropout, LinearWork, SigmoidWork
from tutee.plasticity.engines.products import nonzero_rows
from tutee.plasticity.engines.tiles import Tiles, compress, pack
from tutee.plasticity.networks import Examples, Network
from tutee.plasticity.rules import Rule
from tutee.plasticity.tasks import Problem

_STRETCH_WORK = 4e8  # uses of one weight on one example


class CompiledEngine:
    """Runs many cycles in one call, without the GIL."""

    def __init__(self, problem: Problem, weights: Array) -> None:
        task, network = problem.task, problem.network
        self.weights = aligned_zeros(weights.shape)
        self.weights[:] = weights
        self._problem = problem
        dropping = task.model._drops
        self._shared = task.batch is None and not dropping
        self._fitted = self._batches = self._whole(task.fitted)
        self._test = self._fitted._replace(size=0) if task.test is None else self._whole(task.test)
        if task.batch is not None:  # a blank batch, for its layout
            self.load(problem.view(task.fitted.rows(np.zeros(task.batch, dtype=int))))
        elif dropping:
            self._batches = pack(network, problem.fitted, len(problem.fitted.inputs))
        sets = (self._batches, self._fitted, self._test)
        width = max(tiles.inputs.shape[3] for tiles in sets)
        dropout = _dropout(problem, self._batches.size if dropping else 0)
        self._work = (
            _linear_work(network, width, dropout, self._fitted if self._shared else None)
            if network.linear
            else _sigmoid_work(network, width, dropout)
        )
        self._update = _update(problem)
        cost = (network.synapses + 100) * (sum(s.size for s in sets) + 40)
        self.stretch = max(1, int(_STRETCH_WORK / cost))

    def _whole(self, examples: Examples) -> Tiles:
        network, floor = self._problem.network, 0.0
        if network.linear:
            examples, floor = compress(examples)
        return pack(network, self._problem.view(examples), len(examples.inputs), floor)

    def load(self, block: Examples) -> None:
        assert self._problem.task.batch is not None
        self._batches = pack(self._problem.network, block, self._problem.task.batch)

    def advance(self, first: int, wanted: NDArray[np.bool_], errors: Array, cutoff: float) -> int:
        factor, sets = self._problem.network.error_factor, (self._batches, self._fitted, self._test)
        state = (self._work, self._update, self.weights)
        done = run_cycles(*state, sets, self._shared, first, wanted, errors, cutoff / factor)
        errors *= factor
        return done


def _whole_lanes(count: int) -> int:
    return -(-count // LANES) * LANES


def _dropout(problem: Problem, examples: int) -> Dropout:
    model, fed = problem.task.model, problem.sizes[:-1]
    rates = np.array([model.input_dropout] + [model.hidden_dropout] * (len(fed) - 1))
    return Dropout(aligned_zeros((sum(fed), examples), np.float32), ndtri(rates), 1 - rates)


def _linear_work(network: Network, width: int, dropout: Dropout, fixed: Tiles | None) -> LinearWork:
    inputs, outputs = network.sizes
    readout = np.empty((0, 0)) if network.readout is None else network.readout.copy()
    row = _whole_lanes(max(inputs * width, outputs * width, outputs * _whole_lanes(inputs)))
    x = np.empty((inputs, 0)) if fixed is None else fixed.inputs[0, 0]
    transposed = aligned_zeros((x.shape[1], _whole_lanes(inputs)))
    transposed[:, :inputs] = x.T
    gradient, scratch = aligned_zeros((network.synapses,)), aligned_zeros((3, row))
    rows = (np.empty((0, 2), int) if fixed is None else nonzero_rows(a) for a in (x, transposed))
    return LinearWork(gradient, dropout, readout, scratch, transposed, *rows)


def _sigmoid_work(network: Network, width: int, dropout: Dropout) -> SigmoidWork:
    sizes, row = network.sizes, _whole_lanes((max(network.sizes) + 1) * width)
    gradient, weights, partial = (aligned_zeros((network.synapses,), np.float32) for _ in range(3))
    activity, deltas = (aligned_zeros((rows, row), np.float32) for rows in (len(sizes), 2))
    layout = np.array(sizes, np.int64), np.array(network.bounds, np.int64)
    return SigmoidWork(gradient, dropout, *layout, weights, partial, activity, deltas)


def _update(problem: Problem) -> Update:
    model, network = problem.task.model, problem.network
    rule, n = model.rule, network.synapses
    if isinstance(rule, Rule):
        T = rule.period
        terms = T * rule.gamma1, True, T * rule.gamma2, math.sqrt(n * T) * rule.gamma3
    else:
        terms = 2 * network.error_factor * rule.learning_rate, False, 0.0, 0.0
    streams = problem.streams()
    n2, fresh = aligned_zeros((2, 2 * _whole_lanes(-(-n // 2))), np.float32)  # drawn in pairs
    fill_normal(streams[0], n2)
    return Update(
        *terms,
        memory=model._memory,
        shrink=2 * model.weight_decay / model.decay_probability,
        decay_threshold=float(ndtri(model.decay_probability)),
        bound=WEIGHT_BOUND,
        parts=np.array(network.bounds if model.norm == "layer_sum" else [0, n], np.int64),
        streams=streams,
        n2=n2,
        fresh=fresh,
    )
