"""What the compiled networks have in common: dropout, and views of preallocated space.

Each kind of network is a `Layout`, with a kernel ``f(work, weights, data, batch, learn)``. The
kernel returns the summed loss on one batch, and counts the examples that are classified correctly
in ``work.hits``. With `learn` it applies dropout first, and writes half the gradient, which for the
square error is Σ (y − y*)·∂y/∂w, into ``work.gradient``.

A kernel's vectors hold the plastic layers first and the frozen ones after them.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from tutee._kernels.compiler import helper
from tutee._kernels.lanes import LANES
from tutee._settings import Array, Indices
from tutee.plasticity.engines.compiled.products import Floats, Single, window
from tutee.plasticity.engines.compiled.tiles import Tiles
from tutee.plasticity.networks.examples import Examples
from tutee.plasticity.tasks import Problem


class DropoutDraws(NamedTuple):
    """A unit is dropped where its normal falls below its layer's threshold."""

    normals: Single
    """(unit, example) for the units of all layers but the last; empty without dropout."""
    thresholds: Array
    keep: Array
    """The probability that a unit survives, for each layer."""


class Work(Protocol):
    """A named tuple with the space that a kernel needs. Its class selects the kernel."""

    @property
    def gradient(self) -> Floats: ...

    @property
    def dropout(self) -> DropoutDraws: ...

    @property
    def hits(self) -> Array: ...


class Matrices(NamedTuple):
    """Where each layer's matrix lies in a kernel's vectors."""

    sizes: Indices
    """Those of the `Network`."""
    starts: Indices
    columns: Indices
    synapses: int
    """N. A layer that starts before it is plastic."""


class Layout(ABC):
    """Prepares the arrays for the kernel of one kind of network."""

    needs_every_example = False
    """Whether learning on a whole set cannot do with the `shortened` one."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.network = problem, problem.network

    @cached_property
    def order(self) -> Indices | slice:
        """The selection from the network's flat vector that gives the kernel's."""
        if self.network.synapses == self.network.size:
            return slice(None)
        return np.argsort(self.network.embed(np.ones(self.network.synapses)) == 0, kind="stable")

    def matrices(self) -> Matrices:
        network = self.network
        counts, plastic = np.diff(network.bounds), network.plastic_layers
        layers = [*plastic, *(k for k in range(len(counts)) if k not in plastic)]
        starts = np.zeros_like(counts)
        starts[layers] = np.cumsum(counts[layers]) - counts[layers]
        columns = np.array([columns for _, columns in network.shapes])
        return Matrices(np.array(network.sizes, np.int64), starts, columns, network.synapses)

    def shortened(self, examples: Examples) -> tuple[Examples, float]:
        """Return fewer examples with the same error, if there are any, and their `Tiles.floor`."""
        return examples, 0.0

    @abstractmethod
    def pack(self, examples: Examples, size: int) -> Tiles:
        """Lay out consecutive batches of `size` examples."""

    @abstractmethod
    def work(self, width: int, dropout: DropoutDraws, fixed: Tiles | None) -> Work:
        """Allocate for tiles of up to `width` examples. `fixed` is every cycle's batch, if any."""


def whole_lanes(count: int) -> int:
    """Round up to a multiple of the lanes."""
    return -(-count // LANES) * LANES


@helper
def flat(array: Floats) -> Floats:
    """View a contiguous array as a vector."""
    return window(array, 0, (array.size,))


@helper
def row_of(space: Floats, row: int, units: int, width: int) -> Floats:
    """View the start of one row of a workspace as a (unit, example) matrix."""
    return window(space, row * space.shape[1], (units, width))


@helper
def layer_of(matrices: Matrices, vector: Floats, k: int) -> Floats:
    """View layer k of a flat vector as its matrix."""
    return window(vector, matrices.starts[k], (matrices.sizes[k + 1], matrices.columns[k]))


@helper
def copy(source: Floats, target: Floats) -> None:
    """Copy all entries of one contiguous array to the start of another."""
    old, new = flat(source), flat(target)
    for i in range(old.size):
        new[i] = old[i]


@helper
def drop(dropout: DropoutDraws, layer: int, x: Floats, unit: int, first: int) -> None:
    """Apply dropout to x (unit, example), whose corner is the given unit and example."""
    threshold, gain = dropout.thresholds[layer], 1 / dropout.keep[layer]
    examples = dropout.normals.shape[1]
    for i in range(len(x)):
        draws = window(dropout.normals, (unit + i) * examples + first, (examples - first,))
        for e in range(min(len(draws), x.shape[1])):
            x[i, e] *= gain if draws[e] >= threshold else 0.0
