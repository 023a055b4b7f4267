"""`draw_task`: the teacher and the examples of a simulation, for analysis outside it."""

from __future__ import annotations

from typing import NamedTuple

from tutee._display import as_call
from tutee._errors import InputError
from tutee._results import require_memory
from tutee._settings import Array, Settings, Whole
from tutee.plasticity.model import Model, parts_of
from tutee.plasticity.networks.vectors import Pytree
from tutee.plasticity.tasks import Problem, Task, task_numbers


class TaskData(NamedTuple):
    """The examples of one replica as one student receives them."""

    inputs: Array
    targets: Array
    test_inputs: Array | None
    test_targets: Array | None
    teacher: Pytree
    """The teacher's weights, at its own size."""
    readout: Array | None
    """D under the projected error, for `diagnose` and `outputs`; None if no output is lifted."""

    def __repr__(self) -> str:
        return as_call("TaskData", {k: v for k, v in self._asdict().items() if v is not None})


class _Choice(Settings):
    seed: Whole
    network: Whole
    replica: Whole


def draw_task(model: Model, *, seed: int, network: int = 0, replica: int = 0) -> TaskData:
    """Return the teacher and the examples that `simulate` uses for this seed and replica.

    Args:
        model: the model that is simulated.
        seed: the simulation's seed.
        network: the student's number. A lifted linear student receives lifted examples.
        replica: the replica's number.

    Returns:
        `inputs` and `targets`, one example in each row; `test_inputs` and `test_targets`; the
        weights of the `teacher`; and the `readout`. What the model lacks is None.

    Examples:
        >>> from tutee.plasticity import SGD
        >>> model = Model(network="linear", teacher=[3, 2], students=[[6, 4]], rule=SGD(1e-4))
        >>> draw_task(model, seed=1).inputs.shape
        (1000, 6)
    """
    choice, parts = _Choice(seed=seed, network=network, replica=replica), parts_of(model)
    if choice.network >= len(parts.students):
        raise InputError(f"network must be from 0 to {len(parts.students) - 1}, not {network}.")
    shape, examples = parts.students[choice.network], parts.source.n_fitted + parts.source.n_test
    units = sum(parts.architecture.network(shape).sizes)
    size = 8 * (3 * examples * units + task_numbers(parts, examples))
    require_memory(size, f"A task of {examples} examples", "Lower examples, or the sizes.")
    problem = Problem(Task(parts, choice.seed, choice.replica), shape)
    teacher, test = problem.task.teacher, problem.test
    return TaskData(
        inputs=problem.fitted.inputs,
        targets=problem.fitted.targets,
        test_inputs=None if test is None else test.inputs,
        test_targets=None if test is None else test.targets,
        teacher=None if teacher is None else teacher.network.arrange(teacher.weights),
        readout=problem.network.readout,
    )
