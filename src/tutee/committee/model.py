"""The description of a student, a teacher and the learning rule."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PlainSerializer, PlainValidator, TypeAdapter, model_validator

from tutee._errors import InputError, brief, suggest
from tutee._labels import ROWS, Axes
from tutee._settings import Array, Count, Data, Matrix, NonNegative, Settings, Vector
from tutee.committee.activations import BUILT_IN
from tutee.committee.custom_activation import Activation
from tutee.committee.options import (
    Ordering,
    RandomStart,
    Schedule,
    TeacherSwitch,
    outputs,
    read_only,
)
from tutee.committee.overlaps import check_cross, check_gram, join

MOST_UNITS = 2048
"""Students and teachers together; the overlaps alone grow as the square of this."""

_NUMBER: TypeAdapter[float] = TypeAdapter(NonNegative)


def _learning_rate(value: Any) -> float | Schedule:
    if isinstance(value, Mapping):
        return Schedule(**value)
    return value if isinstance(value, Schedule) else _NUMBER.validate_python(value)


def _activation(value: Any) -> str | Activation:
    if isinstance(value, Mapping):
        return Activation(**value)
    if isinstance(value, tuple | list) and any(isinstance(x, str) and x in BUILT_IN for x in value):
        raise ValueError(
            f"must be one name for all units, not a list such as {brief(value)}. "
            "To compare several activations, sweep over it."
        )
    if isinstance(value, tuple | list) and len(value) == 2:
        return Activation(function=value[0], derivative=value[1])
    if isinstance(value, Activation) or (isinstance(value, str) and value in BUILT_IN):
        return value
    if isinstance(value, str):
        raise ValueError(f'"{value}" is not built in. {suggest(value, BUILT_IN)}')
    raise ValueError("must be a name, or Activation(function=..., derivative=...).")


_PLAIN = PlainSerializer(
    lambda value: value.model_dump(mode="json") if isinstance(value, Settings) else value,
    when_used="json",
)


class Model(Settings):
    """A student with K hidden units that learns online from a teacher with M.

    The student's output is Σ v_i g(J_i·ξ) and the teacher's Σ v*_n g(B_n·ξ), for inputs
    ξ ~ N(0, I) in N dimensions. With e the teacher's (noisy) output minus the student's,
    one example adds (η/N) v_i g′(J_i·ξ) e ξ to J_i. Overlaps are not divided by N.

    Examples:
        >>> model = Model(Q=[[0.2, 0], [0, 0.1]], R=[[0.1], [0]], learning_rate=0.5)
        >>> model.T
        array([[1.]])
    """

    _axes: ClassVar[Axes] = {
        "Q": ("student", "student"),
        "T": ("teacher", "teacher"),
        "R": ("student", "teacher"),
        "inputs": (ROWS, "input"),
        "student_weights": ("student", "input"),
        "teacher_weights": ("teacher", "input"),
        "student_output": ("student",),
        "teacher_output": ("teacher",),
    }

    Q: Matrix | None = None
    """J·J at the start, K × K."""
    R: Matrix | None = None
    """J·B at the start, K × M."""
    T: Matrix | None = None
    """B·B, M × M; the identity by default."""
    start: RandomStart | None = None
    """In place of `Q` and `R`: weights drawn anew for each replica. Needs `T`."""
    learning_rate: Annotated[float | Schedule, PlainValidator(_learning_rate), _PLAIN]
    """η, or a `Schedule`."""
    ordering: Ordering | None = None
    activation: Annotated[str | Activation, PlainValidator(_activation), _PLAIN] = "erf"
    """g: "erf" (of u/√2), "relu", "tanh", "linear", "square", or an `Activation`."""
    label_noise: NonNegative = 0.0
    """The standard deviation of the noise on the teacher's output."""
    weight_decay: NonNegative = 0.0
    """Each example shrinks every trained weight by this over N. It is not multiplied by η."""
    student_output: Vector | None = None
    """v at the start; ones by default."""
    teacher_output: Vector | None = None
    """v*; ones by default."""
    output_learning_rate: NonNegative = 0.0
    """η_v: one example adds (η_v/N) g(J_i·ξ) e to v_i."""
    synaptic_noise: NonNegative = 0.0
    """s: each example adds N(0, s²/N²) to each first-layer weight."""
    switch: TeacherSwitch | None = None
    batch_size: Count = 1
    """Examples whose updates are summed, not averaged, before the weights move."""
    training_examples: Count | None = None
    """The size of a fixed training set, sampled with replacement: the first rows of `inputs`,
    or else Gaussian inputs that each replica draws once."""
    inputs: Data | None = None
    """The user's own inputs, one per row, in place of Gaussian ones."""
    student_weights: Data | None = None
    """J, K × N, in place of `Q` and `R`. Only beside `inputs` do weights say more than overlaps."""
    teacher_weights: Data | None = None
    """B, M × N, in place of `T`."""

    @classmethod
    def from_weights(cls, student: ArrayLike, teacher: ArrayLike, **options: Any) -> Self:
        """Build a model from first-layer weights with one row per hidden unit."""
        model = cls(student_weights=student, teacher_weights=teacher, **options)
        return (
            model if model.inputs is not None else cls(Q=model.Q, R=model.R, T=model.T, **options)
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._fill_overlaps()
        Q, R, T = _own_overlaps(self)
        check_gram("Q", Q)
        check_gram("T", T)
        check_cross(("Q", "R", "T"), Q, R, T)
        self._fill("student_output", outputs("student_output", self.student_output, len(Q)))
        self._fill("teacher_output", outputs("teacher_output", self.teacher_output, len(T)))
        if self.switch is not None:
            self._check_switch(self.switch)
        self._check_inputs()
        others = self.output_learning_rate or self.weight_decay or self.synaptic_noise
        if self.learning_rate == 0 and not others:
            raise InputError("learning_rate is 0, so nothing would change. Make it positive.")
        return self

    def _fill_overlaps(self) -> None:
        J, B = self.student_weights, self.teacher_weights
        for key, replaced in (("start", "QR"), ("student_weights", "QR"), ("teacher_weights", "T")):
            for name in replaced:
                if getattr(self, key) is not None and getattr(self, name) is not None:
                    raise InputError(f"{key} takes the place of {name}. Remove one of the two.")
        sizes = [len(x) for x in (self.Q, J, self.T, B) if x is not None]
        sizes.append(self.start.students if self.start else 0)
        sizes.append(self.R.shape[1] if self.T is None and self.R is not None else 0)
        if sum(sizes) > MOST_UNITS:
            raise InputError(
                f"Q, R, T, start and the weights describe {sum(sizes)} hidden units, and tutee "
                f"takes at most {MOST_UNITS}. Use fewer; weights have one row per unit."
            )
        if B is not None:
            self._fill("T", read_only(B @ B.T))
            if J is None and self.start is None:
                raise InputError("teacher_weights needs student_weights or a random start.")
        if J is not None:
            if B is None or B.shape[1] != J.shape[1] or self.start:
                raise InputError(
                    f"student_weights needs teacher_weights with its {J.shape[1]} columns, one "
                    "per input dimension, and no start."
                )
            self._fill("Q", read_only(J @ J.T))
            self._fill("R", read_only(J @ B.T))
        if self.start is not None:
            if self.T is None:
                raise InputError("start needs T, the teacher's overlaps, such as T = [[1]].")
        elif self.Q is None or self.R is None:
            missing = "Q" if self.Q is None else "R"
            raise InputError(f"{missing} is missing. Give both Q and R, or a random start and T.")
        elif self.T is None:
            self._fill("T", read_only(np.eye(self.R.shape[1])))

    def _check_switch(self, switch: TeacherSwitch) -> None:
        assert self.T is not None and switch.T is not None
        check_cross(("T", "switch.overlaps", "switch.T"), self.T, switch.overlaps, switch.T)
        if self.teacher_weights is not None and self.inputs is not None:
            raise InputError("switch gives no weights for its teacher. Use T, not teacher_weights.")
        if switch.R is not None:
            if self.Q is None:
                raise InputError("switch.R contradicts a random start. Remove it.")
            check_cross(("Q", "switch.R", "switch.T"), self.Q, switch.R, switch.T)
            check_cross(("Q", "[R, switch.R]", "both teachers"), *starting_overlaps(self))

    def _check_inputs(self) -> None:
        if self.inputs is None:
            return
        rows, columns = self.inputs.shape
        if (self.training_examples or 0) > rows:
            raise InputError(f"training_examples exceeds the {rows} rows of inputs. Lower it.")
        if self.teacher_weights is not None and self.teacher_weights.shape[1] != columns:
            raise InputError(f"teacher_weights needs {columns} columns, as many as inputs has.")


def _own_overlaps(model: Model) -> tuple[Array, Array, Array]:
    assert model.T is not None
    if model.start is not None:
        k = model.start.students
        return model.start.variance * np.eye(k), np.zeros((k, len(model.T))), model.T
    assert model.Q is not None and model.R is not None
    return model.Q, model.R, model.T


def starting_overlaps(model: Model) -> tuple[Array, Array, Array]:
    """Return Q, R and T at the start, for N → ∞. A second teacher's units follow the first's."""
    Q, R, T = _own_overlaps(model)
    if (switch := model.switch) is None:
        return Q, R, T
    assert switch.T is not None
    inherited = R @ np.linalg.pinv(T, hermitian=True) @ switch.overlaps
    R = np.hstack([R, inherited if switch.R is None else switch.R])
    return Q, R, join(T, switch.overlaps, switch.T)
