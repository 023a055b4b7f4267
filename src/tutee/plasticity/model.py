"""The model: a task, the students that learn it, and how they learn."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, StrictBool, model_validator

from tutee._errors import brief
from tutee._labels import EXAMPLES, TEST_ROWS, Axes
from tutee._settings import Count, Data, NonNegative, Positive, Settings, Targets, Whole
from tutee.plasticity.checks import check_model
from tutee.plasticity.networks import Network
from tutee.plasticity.rules import AnyRule, Fraction, Rule


def _sizes(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, str) or not isinstance(value, Sequence) or len(value) < 2:
        raise ValueError(
            f"must list the layer sizes from input to output, such as [10, 5], not {brief(value)}."
        )
    return value


def _students(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(value, list | tuple) or not value or np.isscalar(value[0]):
        raise ValueError(
            "must hold one list of layer sizes for each student, such as [[10, 5], [20, 10]], "
            f"not {brief(value)}."
        )
    return value


def _built_in(value: Any) -> Any:
    if callable(value):
        raise ValueError('must be "linear" or "sigmoid". For a function, use plasticity.OwnModel.')
    return value


Sizes = Annotated[tuple[Count, ...], BeforeValidator(_sizes)]


class Model(Settings):
    """Students of several sizes that learn one task under one rule.

    The error is F = Σ‖y − y*‖² over a set of examples: a sum, without a half (eq. S.1).
    Layer sizes run from input to output. See docs/plasticity.md for every option.

    Args:
        network: "linear" (y = Wu) or "sigmoid" (logistic units, of any depth).
        students: the layer sizes of each student.
        rule: a `Rule`, or `SGD`.
        teacher: the layer sizes of the random teacher that each replica draws.
        examples: P, the Gaussian inputs on which the error is measured; 1000 by default.
        inputs, targets: your own examples in place of a teacher, one in each row. A
            one-dimensional array of targets is a single output.
        test_inputs, test_targets: your own test set.
        mode: the gradient comes from the whole set ("fixed"), from new inputs ("online"), or
            from a small "training_set", with the P examples as its test set.
        batch: examples in a cycle. By default 1 online, and the whole of a training set.
        training_examples: the size of the training set; 50 by default.
        label_noise: standard deviation of the noise on the labels that are trained on.
        stop_below: training ends when the error first falls below this.
        start: "expanded" pre-trains `base` and grows it into every student without changing its
            function. "independent" draws each student anew.
        base: the shape that is expanded, which gives N0; the teacher's by default.
        pretraining: cycles on an unrelated teacher; 500 by default, or 0 for independent students.
        lift_error: a lifted linear student descends its "full" error, or the error "projected"
            on the teacher's outputs.
        weight_decay: c; each cycle adds −2cw.
        decay_probability: p; each weight instead shrinks by 2c/p with this probability.
        input_dropout, hidden_dropout: the probability that a unit is silent for one example.
        conventions: "authors" makes the defaults below, `batch` and `pretraining` those of the
            authors' code.
        norm: x̂ divides by the "euclidean" norm, or by the sum of the layers' norms.
        noise_mix: "authors" mixes n2 with the weights 0.1^T and 0.9, in place of `rule.memory`.
        half_error: whether F has a factor ½.
        first_bias: whether the first sigmoid layer has a bias.
        pretraining_mode: pre-train in the "same" mode, or on the "fixed" set.
        linear_weights: linear networks draw "uniform" weights on ±4√(3/fan-in), or N(0, 1).
        shared_teacher: whether all replicas have the same teacher.

    Examples:
        >>> rule = Rule(gamma1=0.05, gamma2=1, gamma3=0.05)
        >>> shapes = {"teacher": [10, 5, 10], "students": [[10, 20, 10]]}
        >>> Model(network="sigmoid", rule=rule, **shapes).synapses
        (410,)
    """

    _axes: ClassVar[Axes] = {
        **EXAMPLES,
        "test_inputs": (TEST_ROWS, "input"),
        "test_targets": (TEST_ROWS, "output"),
    }

    network: Annotated[Literal["linear", "sigmoid"], BeforeValidator(_built_in)]
    students: Annotated[tuple[Sizes, ...], BeforeValidator(_students)]
    rule: AnyRule

    teacher: Sizes | None = None
    examples: Count | None = None
    inputs: Data | None = None
    targets: Targets | None = None
    test_inputs: Data | None = None
    test_targets: Targets | None = None

    mode: Literal["fixed", "online", "training_set"] = "fixed"
    batch: Count | None = None
    training_examples: Count | None = None
    label_noise: Annotated[NonNegative, Field(le=1e12)] = 0.0
    stop_below: Positive | None = None

    start: Literal["expanded", "independent"] = "expanded"
    base: Sizes | None = None
    pretraining: Whole = 500
    lift_error: Literal["full", "projected"] = "full"

    weight_decay: NonNegative = 0.0
    decay_probability: Annotated[Positive, Field(le=1)] = 1.0
    input_dropout: Fraction = 0.0
    hidden_dropout: Fraction = 0.0

    conventions: Literal["paper", "authors"] = "paper"
    norm: Literal["euclidean", "layer_sum"] = "euclidean"
    noise_mix: Literal["paper", "authors"] = "paper"
    half_error: StrictBool = False
    first_bias: StrictBool = False
    pretraining_mode: Literal["same", "fixed"] = "same"
    linear_weights: Literal["uniform", "gaussian"] = "uniform"
    shared_teacher: StrictBool = False

    @model_validator(mode="after")
    def _settle(self) -> Self:
        for key, value in self._defaults().items():
            if key not in self.model_fields_set or getattr(self, key) is None:
                self._fill(key, value)
        check_model(self)
        return self

    def _defaults(self) -> dict[str, Any]:
        """Return the defaults that depend on other arguments."""
        authors, linear = self.conventions == "authors", self.network == "linear"
        defaults: dict[str, Any] = {}
        if self.teacher is not None:
            defaults["examples"] = 1000
            if self.mode == "training_set":
                defaults["training_examples"] = 50
        if self.mode == "online":
            defaults["batch"] = 1000 if authors else 1
        if self.start == "independent":
            defaults["pretraining"] = 0
        else:
            defaults["pretraining"] = 1000 if authors else 500
            if self.teacher is not None:
                defaults["base"] = self.teacher
            elif linear and self.inputs is not None and self.targets is not None:
                defaults["base"] = self._ends
        if authors:
            defaults |= {"half_error": True, "pretraining_mode": "fixed"}
            defaults |= {"linear_weights": "gaussian"} if linear else {"first_bias": True}
            if isinstance(self.rule, Rule):
                defaults |= {"noise_mix": "authors", "norm": "layer_sum"}
        return defaults

    @property
    def synapses(self) -> tuple[int, ...]:
        """N, the number of weights of each student."""
        return tuple(self._network(sizes).synapses for sizes in self.students)

    @property
    def _ends(self) -> tuple[int, int]:
        """The numbers of inputs and outputs of the task."""
        if self.teacher is not None:
            return self.teacher[0], self.teacher[-1]
        assert self.inputs is not None and self.targets is not None
        return self.inputs.shape[1], self.targets.shape[1]

    @property
    def _set_sizes(self) -> tuple[int, int]:
        """The numbers of examples behind `error` and behind `test_error` (0 if there is none)."""
        if self.inputs is not None:
            return len(self.inputs), 0 if self.test_inputs is None else len(self.test_inputs)
        assert self.examples is not None
        if self.training_examples is None:
            return self.examples, 0
        return self.training_examples, self.examples

    @property
    def _base_synapses(self) -> int:
        """N0. Where nothing is expanded, the teacher or else the smallest student stands in."""
        sizes = self.base or self.teacher
        return self._network(sizes).synapses if sizes else min(self.synapses)

    @property
    def _memory(self) -> float:
        """ρ. n2 is normalised after mixing, so only the ratio of the two weights matters."""
        if not isinstance(self.rule, Rule):
            return 0.0
        if self.noise_mix == "paper":
            return self.rule.memory
        old = 0.1**self.rule.period
        return old / math.hypot(old, 0.9)

    @property
    def _error_factor(self) -> float:
        """F over Σ‖y − y*‖²."""
        return 0.5 if self.half_error else 1.0

    @property
    def _drops(self) -> bool:
        """Whether there is dropout."""
        return self.input_dropout > 0 or self.hidden_dropout > 0

    def _departures(self, *, batches: bool = True) -> list[str]:
        """Name the options with which the update is not the plain three-term rule on F."""
        options = {
            "gradients from batches": batches and self.batch is not None,
            "weight decay": self.weight_decay > 0,
            "dropout": self._drops,
            "early stopping": self.stop_below is not None,
            "the sum of layer norms": self.norm == "layer_sum" and max(map(len, self.students)) > 2,
            "the second-order direction": self.rule._order == 2,
            "a direction of higher order": self.rule._order > 2,
        }
        return [name for name, present in options.items() if present]

    def _network(self, sizes: tuple[int, ...]) -> Network:
        return Network(
            sizes,
            linear=self.network == "linear",
            first_bias=self.first_bias,
            error_factor=self._error_factor,
        )
