"""`expand` and `draw_task`: the pieces of a simulation, for analysis outside it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from tutee._errors import InputError
from tutee._results import require_memory
from tutee._settings import Array, Settings, Whole
from tutee.plasticity.checks import check_growth
from tutee.plasticity.given import Point
from tutee.plasticity.growth import Lift, pad
from tutee.plasticity.model import Model, Sizes
from tutee.plasticity.networks import Network
from tutee.plasticity.request import require_model
from tutee.plasticity.tasks import Problem, Task, task_numbers


class Expanded(NamedTuple):
    """A larger network with the same error, in the order in which `diagnose` takes it."""

    weights: list[Array]
    inputs: Array
    targets: Array


class TaskData(NamedTuple):
    """The examples of one replica as one student receives them."""

    inputs: Array
    targets: Array
    test_inputs: Array | None
    test_targets: Array | None
    teacher: Any
    """The teacher's weights, at its own size."""
    readout: Array | None
    """D under the projected error, for `diagnose`; None if the outputs are not lifted."""


class _Expansion(Settings):
    sizes: Sizes
    seed: Whole


class _Choice(Settings):
    seed: Whole
    network: Whole
    replica: Whole


def expand(
    weights: Sequence[ArrayLike],
    inputs: ArrayLike,
    targets: ArrayLike,
    *,
    sizes: Sequence[int],
    network: Literal["linear", "sigmoid"] = "sigmoid",
    first_bias: bool = False,
    seed: int = 0,
) -> Expanded:
    """Grow a network to the given layer sizes without changing its error.

    Sigmoid layers are padded with zeros. A linear network is lifted, with its examples, by random
    B and D of orthonormal columns (eq. S.13): W → DWBᵀ, u → Bu, y* → Dy*.

    Examples:
        >>> grown = expand([[[1.0]], [[2.0, 3.0]]], [[0.5]], [[0.1]], sizes=[1, 2, 1])
        >>> [layer.tolist() for layer in grown.weights]
        [[[1.0], [0.0]], [[2.0, 0.0, 3.0]]]
    """
    request = _Expansion(sizes=cast(Any, sizes), seed=seed)
    given: dict[str, Any] = {"weights": weights, "inputs": inputs, "targets": targets}
    here = Point(**given, network=network, first_bias=first_bias).landscape()
    small = here.network
    large = Network(request.sizes, small.linear, small.first_bias)
    check_growth("sizes", large.sizes, "the network", small.sizes)
    numbers = large.synapses + len(here.examples.inputs) * sum(large.sizes)
    require_memory(24 * numbers, f"sizes = {list(large.sizes)}", "Lower them.")
    if small.linear:
        lift = Lift.draw(small.sizes, large.sizes, np.random.default_rng(request.seed))
        lifted = lift.weights(*small.split(here.weights))
        return Expanded(large.split(lifted), *lift.examples(here.examples))
    if (large.sizes[0], large.sizes[-1]) != (small.sizes[0], small.sizes[-1]):
        raise InputError(
            f"sizes must keep the {small.sizes[0]} inputs and {small.sizes[-1]} outputs of a "
            "sigmoid network. Widen only its hidden layers."
        )
    return Expanded(large.split(pad(here.weights, small, large)), *here.examples)


def draw_task(model: Model, *, seed: int, network: int = 0, replica: int = 0) -> TaskData:
    """Return the teacher and the examples that `simulate` uses for this seed and replica."""
    choice = _Choice(seed=seed, network=network, replica=replica)
    if choice.network >= len(require_model(model).students):
        raise InputError(f"network must be from 0 to {len(model.students) - 1}, not {network}.")
    examples, units = (
        sum(model._set_sizes),
        sum(model._network(model.students[choice.network]).sizes),
    )
    size = 8 * (3 * examples * units + task_numbers(model, examples))
    require_memory(size, f"A task of {examples} examples", "Lower examples, or the sizes.")
    task = Task(model, choice.seed, choice.replica)
    problem = Problem(task, model.students[choice.network])
    teacher = None if task.teacher is None else task.teacher[0].arrange(task.teacher[1])
    test_inputs, test_targets = problem.test or (None, None)
    return TaskData(*problem.fitted, test_inputs, test_targets, teacher, problem.network.readout)
