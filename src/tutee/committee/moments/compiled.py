"""Equations that are written once, as a kernel for any kind of number."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from tutee._kernels.compiler import specialised
from tutee._kernels.jets import Taylor
from tutee._kernels.lanes import LANES, from_lanes, to_lanes
from tutee._settings import Array
from tutee.committee.moments.base import Moments
from tutee.committee.parts.drift import Constants, packed_size
from tutee.committee.parts.machine import Machine

_Fill = Callable[[Constants, float, Array, Array], None]


class GenericTerms:
    """Calls a kernel on floats, lanes or jets. Each form is compiled when it is first used.

    Args:
        kernel: takes any `leading` arguments, the constants, η, a state, and zeros for the terms.
    """

    def __init__(self, machine: Machine, kernel: Callable[..., None], *leading: object) -> None:
        self._machine, self._kernel, self._leading = machine, kernel, leading
        self._size = packed_size(machine.P, machine.K, machine.task_count)

    def _form(self, *number: int) -> _Fill:
        example = self._machine.constants(0), 0.0, *np.zeros((2, 1, *number))
        compiled = specialised(self._kernel, *self._leading, *example)
        return partial(compiled, *self._leading) if self._leading else compiled

    @cached_property
    def _on_floats(self) -> _Fill:
        return self._form()

    @cached_property
    def _on_lanes(self) -> _Fill:
        return self._form(LANES)

    @cached_property
    def _on_jets(self) -> _Fill:
        return self._form(len(Taylor._fields), LANES)

    def evaluator(self, constants: Constants) -> Callable[[float, Array], Array]:
        """See `Moments.evaluator`."""
        size, fill = self._size, self._on_floats

        def evaluate(rate: float, state: Array) -> Array:
            packed = np.zeros(size)
            fill(constants, rate, np.ascontiguousarray(state, float), packed)
            return packed

        return evaluate

    def terms(self, constants: Constants, rate: float, states: Array) -> Array:
        """See `Moments.terms`."""
        lanes = to_lanes(states)
        packed = np.zeros((len(lanes), self._size, LANES))
        for block, terms in zip(lanes, packed, strict=True):
            self._on_lanes(constants, rate, block, terms)
        return from_lanes(packed, len(states))

    def grouped_terms(self, constants: Constants, rates: Array, states: Array) -> Array:
        """See `Moments.grouped_terms`."""
        groups, count, entries = states.shape
        blocks, fill = -(-count // LANES), self._on_lanes
        padded = states[:, np.arange(blocks * LANES) % count]
        lanes = padded.reshape(-1, LANES, entries).mT.copy()
        packed = np.zeros((len(lanes), self._size, LANES))
        for rate, block, terms in zip(rates.repeat(blocks).tolist(), lanes, packed, strict=True):
            fill(constants, rate, block, terms)
        by_group = packed.reshape(groups, blocks, self._size, LANES).transpose(0, 2, 1, 3)
        return by_group.reshape(groups, self._size, -1)[..., :count]

    def along(self, constants: Constants, rate: float, state: Array, directions: Array) -> Taylor:
        """See `Expansion.along`."""
        line, groups = Taylor.line(state, directions), []
        for first in range(0, directions.shape[1], LANES):
            groups.append(np.zeros((self._size, len(line), LANES)))
            self._on_jets(constants, rate, line.jets(first), groups[-1])
        return Taylor.from_jets(groups, directions.shape[1])


class CompiledMoments(Moments):
    """Moments whose whole equations are one such kernel."""

    @cached_property
    @abstractmethod
    def generic(self) -> GenericTerms:
        """The kernel."""

    def terms(self, constants: Constants, rate: float, states: Array) -> Array:
        return self.generic.terms(constants, rate, states)

    def grouped_terms(self, constants: Constants, rates: Array, states: Array) -> Array:
        return self.generic.grouped_terms(constants, rates, states)

    def evaluator(self, constants: Constants) -> Callable[[float, Array], Array]:
        return self.generic.evaluator(constants)
