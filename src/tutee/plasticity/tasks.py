"""What a replica learns: its teacher, its examples, and how each student sees them.

Every random draw is keyed by the seed, its purpose, the replica and, where it belongs to one
student, that student's shape. So nothing depends on which other students or replicas are run.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import repeat

import numpy as np

from tutee._kernels.random import Streams, normals, seed_streams
from tutee._settings import Array
from tutee.plasticity.growth import Lift, pad
from tutee.plasticity.model import Model
from tutee.plasticity.networks import Examples, Network
from tutee.plasticity.own_model import OwnModel

BLOCK_EXAMPLES = 1024
"""Batches are drawn in blocks of about this many examples."""


class Draw(IntEnum):
    """The purposes of random numbers."""

    TEACHER = 100
    UNRELATED_TEACHER = 101
    INPUTS = 102
    TRAINING_SET = 103
    LABEL_NOISE = 104
    WEIGHTS = 105
    LIFT = 106
    BATCHES = 107
    NOISE = 108
    PROBES = 109


@dataclass(frozen=True, eq=False)
class Task:
    """One replica's task, at the teacher's size; or the unrelated one that it pre-trains on."""

    model: Model
    seed: int
    replica: int
    unrelated: bool = False

    def generator(self, purpose: Draw, *key: int) -> np.random.Generator:
        sequence = np.random.SeedSequence(self.seed, spawn_key=(purpose, self.replica, *key))
        return np.random.default_rng(sequence)

    def draw_weights(self, sizes: tuple[int, ...]) -> Array:
        """Return the random weights from which a network of this shape starts."""
        return self._draw(self.model._network(sizes), self.generator(Draw.WEIGHTS, *sizes))

    def _draw(self, network: Network, generator: np.random.Generator) -> Array:
        return network.draw(generator, gaussian=self.model.linear_weights == "gaussian")

    @cached_property
    def teacher(self) -> tuple[Network, Array] | None:
        model = self.model
        if model.teacher is None and not self.unrelated:
            return None
        network = model._network(model.teacher or self._stand_in)
        owner = replace(self, replica=0) if model.shared_teacher else self
        purpose = Draw.UNRELATED_TEACHER if self.unrelated else Draw.TEACHER
        return network, self._draw(network, owner.generator(purpose))

    @property
    def _stand_in(self) -> tuple[int, ...]:
        """The shape of the unrelated teacher where the task is the user's own data."""
        model = self.model
        return model._ends if model.network == "linear" else model.base or model._ends

    def _label(self, inputs: Array) -> Examples:
        assert self.teacher is not None
        network, weights = self.teacher
        return Examples(inputs, network.outputs(weights, inputs))

    def _gaussian(self, purpose: Draw, count: int) -> Examples:
        return self._label(self.generator(purpose).standard_normal((count, self.model._ends[0])))

    def _blur(self, examples: Examples, generator: np.random.Generator) -> Examples:
        if not self.model.label_noise:
            return examples
        noise = generator.normal(0, self.model.label_noise, examples.targets.shape)
        return Examples(examples.inputs, examples.targets + noise)

    @property
    def mode(self) -> str:
        fixed = self.unrelated and self.model.pretraining_mode == "fixed"
        return "fixed" if fixed else self.model.mode

    @property
    def batch(self) -> int | None:
        """The examples drawn for each cycle, or None if every cycle has the whole set."""
        return None if self.mode == "fixed" else self.model.batch

    @cached_property
    def fitted(self) -> Examples:
        """The examples behind `error`."""
        model, small_set = self.model, self.mode == "training_set"
        if model.inputs is not None and model.targets is not None:
            own = Examples(model.inputs, model.targets)
            examples = self._label(model.inputs) if self.unrelated else own
        elif small_set:
            examples = self._gaussian(Draw.TRAINING_SET, model._set_sizes[0])
        else:
            examples = self._gaussian(Draw.INPUTS, model.examples or 0)
        if not small_set:
            return examples
        return self._blur(examples, self.generator(Draw.LABEL_NOISE, self.unrelated))

    @cached_property
    def test(self) -> Examples | None:
        """The examples behind `test_error`."""
        model = self.model
        if self.unrelated or not model._set_sizes[1]:
            return None
        if model.test_inputs is not None and model.test_targets is not None:
            return Examples(model.test_inputs, model.test_targets)
        return self._gaussian(Draw.INPUTS, model._set_sizes[1])

    @property
    def constant_error(self) -> float:
        """The error of the best constant output."""
        targets = self.fitted.targets
        return float(targets.var(axis=0).sum()) * len(targets) * self.model._error_factor

    @property
    def block_cycles(self) -> int:
        return max(1, BLOCK_EXAMPLES // (self.batch or 1))

    def blocks(self, salt: int) -> Iterator[Examples]:
        """Yield the batches of `block_cycles` cycles at a time, one after another in the rows."""
        assert self.batch is not None
        generator = self.generator(Draw.BATCHES, self.unrelated, salt)
        key = (Draw.BATCHES, self.replica, self.unrelated, salt)
        stream = seed_streams(self.seed, key, 0, 1)[0]
        count, available = self.block_cycles * self.batch, len(self.fitted.inputs)
        while True:
            if self.mode == "online" and self.model.teacher is not None:
                block = self._label(normals(stream, count, self.model._ends[0]))
            else:
                block = self.fitted.rows(generator.integers(available, size=count))
            yield self._blur(block, generator) if self.mode == "online" else block


@dataclass(frozen=True, eq=False)
class Problem:
    """A task as the student of one shape sees it."""

    task: Task
    sizes: tuple[int, ...]
    salt: int = 0
    """Separates the noise of a run from that of the run that it continues."""

    def _lift(self, small: tuple[int, ...], large: tuple[int, ...]) -> Lift:
        return Lift.draw(small, large, self.task.generator(Draw.LIFT, *small, *large))

    @cached_property
    def _from_base(self) -> Lift:
        model = self.task.model
        return self._lift(model.base or model._ends, self.sizes)

    @cached_property
    def _from_task(self) -> Lift:
        model = self.task.model
        if model.base in (None, model._ends):
            return self._from_base
        return self._from_base.after(self._lift(model._ends, model.base))

    @cached_property
    def network(self) -> Network:
        network = self.task.model._network(self.sizes)
        projected = self.task.model.lift_error == "projected"
        return replace(network, readout=self._from_task.D) if projected else network

    def view(self, examples: Examples) -> Examples:
        """Return the task's examples as this student receives them."""
        if not self.network.linear:
            return examples
        return self._from_task.examples(examples, projected=self.network.readout is not None)

    @cached_property
    def fitted(self) -> Examples:
        return self.view(self.task.fitted)

    @cached_property
    def test(self) -> Examples | None:
        return None if self.task.test is None else self.view(self.task.test)

    def expand(self, base_weights: Array) -> Array:
        """Return the weights with which this student computes what the base network does."""
        model = self.task.model
        if isinstance(model, OwnModel):
            generator = self.task.generator(Draw.LIFT, *self.sizes)
            return model._expanded(base_weights, self.sizes, self.fitted, generator)
        assert model.base is not None
        base = model._network(model.base)
        if self.network.linear:
            return self._from_base.weights(*base.split(base_weights))
        return pad(base_weights, base, self.network)

    def batches(self, salt: int) -> Iterator[Examples]:
        """Yield the examples of one cycle after another."""
        if (size := self.task.batch) is None:
            yield from repeat(self.fitted)
            return
        for block in map(self.view, self.task.blocks(salt)):
            yield from (block.rows(slice(i, i + size)) for i in range(0, len(block.inputs), size))

    def streams(self) -> Streams:
        """Return the streams of n2, n3, stochastic decay and dropout, in this order."""
        task = self.task
        key = (Draw.NOISE, task.replica, task.unrelated, self.salt, *self.sizes)
        return seed_streams(task.seed, key, 0, 4)


def task_numbers(model: Model, examples: int) -> int:
    """Return about how many numbers it takes to label the examples and to lift them."""
    teacher = model._network(model.teacher or model.base or model._ends)
    numbers = 6 * examples * sum(teacher.sizes) + 3 * teacher.synapses
    if model.network == "linear":
        small = model.base or model._ends
        for pairs in ((model._ends, small), *((small, sizes) for sizes in model.students)):
            numbers += 4 * sum(old * new for old, new in zip(*pairs, strict=True) if new > old)
    return numbers
