"""Refusals of models whose arguments are each valid but do not fit together."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import numpy as np

from tutee._errors import InputError
from tutee._settings import Array
from tutee.plasticity.rules import PAPER_MEMORY, Rule

if TYPE_CHECKING:
    from tutee.plasticity.model import Model

_LARGEST_DATUM = 1e12


def check_model(model: Model, *, layered: bool = True) -> None:
    """Raise `InputError` unless every argument can take effect as given."""
    _check_task(model)
    if layered:
        _check_shapes(model)
    _check_training(model)
    _check_unused(model)


def check_examples(inputs: Array, targets: Array, prefix: str = "") -> None:
    """Refuse inputs and targets that do not pair up, or that would overflow float32."""
    if len(inputs) != len(targets):
        raise InputError(
            f"{prefix}inputs has {len(inputs)} rows and {prefix}targets has {len(targets)}. "
            "Give one row for each example in both."
        )
    for key, array in (("inputs", inputs), ("targets", targets)):
        if (largest := np.abs(array).max()) > _LARGEST_DATUM:
            raise InputError(
                f"{prefix}{key} reaches {largest:.3g}, beyond {_LARGEST_DATUM:g}. Rescale it."
            )


def check_outputs(call: str, found: int, wanted: int) -> None:
    """Refuse a user's function whose outputs do not pair up with the targets."""
    if found != wanted:
        raise InputError(f"{call} returns {found} numbers, but a target has {wanted}. Match them.")


def check_growth(key: str, large: tuple[int, ...], origin: str, small: tuple[int, ...]) -> None:
    """Refuse a shape that `small` cannot be expanded into."""
    if len(large) != len(small):
        raise InputError(
            f"{key} = {list(large)} has another depth than {origin}, {list(small)}. "
            "Expansion only widens layers: give both the same depth."
        )
    if any(new < old for new, old in zip(large, small, strict=True)):
        raise InputError(
            f"{key} = {list(large)} is smaller than {origin}, {list(small)}. "
            f"Expansion only adds units: make each layer at least as wide as in {origin}."
        )


def _check_task(model: Model) -> None:
    for first, second in (("inputs", "targets"), ("test_inputs", "test_targets")):
        inputs, targets = getattr(model, first), getattr(model, second)
        if (inputs is None) != (targets is None):
            given, missing = (second, first) if inputs is None else (first, second)
            raise InputError(f"{given} is given without {missing}. Add {missing}.")
        if inputs is not None:
            check_examples(inputs, targets, first.removesuffix("inputs"))
    if model.teacher is None and model.inputs is None:
        raise InputError("teacher is missing. Add its layer sizes, or your own inputs and targets.")
    if model.teacher is not None and (model.inputs is not None or model.test_inputs is not None):
        raise InputError(
            "teacher and your own data (inputs, targets, test_inputs, test_targets) exclude each "
            "other. Remove one of them."
        )
    for key, width in zip(("inputs", "targets"), model._ends, strict=True):
        test = getattr(model, f"test_{key}")
        if test is not None and test.shape[1] != width:
            raise InputError(
                f"test_{key} has {test.shape[1]} columns and {key} has {width}. Make them equal."
            )


def _check_shapes(model: Model) -> None:
    students = {f"students[{i}]": sizes for i, sizes in enumerate(model.students)}
    if len(set(model.students)) < len(students):
        raise InputError("students has the same shape twice, which would be one run. Remove one.")
    if model.start == "expanded" and model.base is None:
        raise InputError(
            "base is missing, and there is no teacher to take it from. Add the layer sizes that "
            'are pre-trained and expanded, or set start = "independent".'
        )
    task = "the teacher" if model.teacher else "the columns of inputs and targets"
    for key, sizes in ({"teacher": model.teacher, "base": model.base} | students).items():
        if sizes is None:
            continue
        if model.network == "linear":
            if len(sizes) != 2:
                raise InputError(
                    f"{key} = {list(sizes)} has hidden layers, but a linear network is "
                    '[inputs, outputs]. Remove them, or set network = "sigmoid".'
                )
            check_growth(key, sizes, task, model._ends)
        elif (sizes[0], sizes[-1]) != model._ends:
            raise InputError(
                f"{key} = {list(sizes)} must start with {model._ends[0]} inputs and end with "
                f"{model._ends[1]} outputs, to match {task}."
            )
    if model.start == "expanded" and model.base is not None:
        origin = "the teacher" if model.base == model.teacher else "base"
        for key, sizes in students.items():
            try:
                check_growth(key, sizes, origin, model.base)
            except InputError as error:
                other = ' Or change base, or set start = "independent".'
                raise InputError(f"{error}{other if model.network == 'sigmoid' else ''}") from None


def _check_training(model: Model) -> None:
    if model.mode == "training_set":
        fitted, test = model._set_sizes
        if not test:
            raise InputError(
                'mode = "training_set" needs a test set. Add test_inputs and test_targets, or '
                'choose mode = "fixed" or "online".'
            )
        if model.batch is not None and model.batch >= fitted:
            raise InputError(
                f"batch = {model.batch} is not smaller than the training set of {fitted}. "
                "Lower it, or leave it out to train on the whole set."
            )
    if 2 * model.weight_decay > model.decay_probability:
        raise InputError(
            f"weight_decay = {model.weight_decay:g} would shrink a weight past zero. Keep it at "
            f"or below decay_probability / 2 = {model.decay_probability / 2:g}."
        )
    if not isinstance(model.rule, Rule):
        return
    if model.noise_mix == "authors" and model.rule.memory != PAPER_MEMORY:
        raise InputError(
            "rule.memory would be replaced by the mix of the authors' code. "
            'Remove it, or set noise_mix = "paper".'
        )
    if model.rule._order > 1:
        direction = f"rule.direction = {json.dumps(model.rule.direction)}"
        if model._drops:
            raise InputError(
                f"{direction} is not defined under dropout. "
                "Remove input_dropout and hidden_dropout, or the direction."
            )
        if model.norm != "euclidean":
            raise InputError(f'{direction} needs norm = "euclidean". Set it.')


def _check_unused(model: Model) -> None:
    """Refuse every option that is set but would change nothing."""
    linear, taught = model.network == "linear", model.teacher is not None
    three_term, small_set = isinstance(model.rule, Rule), model.mode == "training_set"
    needs = {
        "examples": (taught, "a teacher"),
        "shared_teacher": (taught, "a teacher"),
        "training_examples": (taught and small_set, 'a teacher and mode = "training_set"'),
        "batch": (model.mode != "fixed", 'mode = "online" or "training_set"'),
        "label_noise": (model.mode != "fixed", 'mode = "online" or "training_set"'),
        "base": (model.start == "expanded", 'start = "expanded"'),
        "lift_error": (linear, 'network = "linear"'),
        "linear_weights": (linear, 'network = "linear"'),
        "first_bias": (not linear, 'network = "sigmoid"'),
        "hidden_dropout": (max(map(len, model.students)) > 2, "a hidden layer"),
        "decay_probability": (model.weight_decay > 0, "weight_decay above 0"),
        "norm": (three_term, "the three-term rule"),
        "noise_mix": (three_term, "the three-term rule"),
    }
    for key, (met, need) in needs.items():
        if not met and getattr(model, key) != type(model).model_fields[key].default:
            raise InputError(f"{key} has no effect without {need}. Remove it, or add that.")
