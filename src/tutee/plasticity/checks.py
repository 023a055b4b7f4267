"""Refusals of models whose arguments are each valid but do not fit together."""

import json

from tutee._errors import InputError
from tutee._settings import Array
from tutee.plasticity.networks.catalogue import NETWORKS_TAKING
from tutee.plasticity.networks.examples import Examples, check_examples
from tutee.plasticity.parts import Parts


def paired(inputs: Array | None, targets: Array | None, prefix: str = "") -> Examples | None:
    """Return a user's examples, if any. Their keys start with `prefix`."""
    if inputs is not None and targets is not None:
        check_examples(inputs, targets, prefix)
        return Examples(inputs, targets)
    if inputs is None and targets is None:
        return None
    given, missing = ("targets", "inputs") if inputs is None else ("inputs", "targets")
    raise InputError(f"{prefix}{given} is given without {prefix}{missing}. Add {prefix}{missing}.")


def check_task(taught: bool, own: Examples | None, own_test: Examples | None) -> None:
    """Refuse a task unless it is either a teacher's or the user's own data."""
    if not taught and own is None:
        raise InputError("teacher is missing. Add its layer sizes, or your own inputs and targets.")
    if taught and (own is not None or own_test is not None):
        raise InputError(
            "teacher and your own data (inputs, targets, test_inputs, test_targets) exclude each "
            "other. Remove one of them."
        )
    if own is None or own_test is None:
        return
    for key, width, test_width in zip(Examples._fields, own.ends, own_test.ends, strict=True):
        if test_width != width:
            raise InputError(
                f"test_{key} has {test_width} columns and {key} has {width}. Make them equal."
            )


def check_parts(parts: Parts) -> None:
    """Raise `InputError` unless every argument can take effect as given."""
    _check_shapes(parts)
    _check_training(parts)
    _check_rule(parts)
    _check_unused(parts)


def _check_shapes(parts: Parts) -> None:
    source = parts.source
    teacher = None if source.teacher is None else source.teacher.sizes
    parts.architecture.check_shapes(source.ends, teacher, parts.base, parts.students)


def _check_training(parts: Parts) -> None:
    source, decay = parts.source, parts.decay
    if source.mode == "training_set":
        if not source.n_test:
            raise InputError(
                'mode = "training_set" needs a test set. Add test_inputs and test_targets, or '
                'choose mode = "fixed" or "online".'
            )
        if source.batch is not None and source.batch >= source.n_fitted:
            raise InputError(
                f"batch = {source.batch} is not smaller than the training set of "
                f"{source.n_fitted}. Lower it, or leave it out to train on the whole set."
            )
    if 2 * decay.rate > decay.probability:
        raise InputError(
            f"weight_decay = {decay.rate:g} would shrink a weight past zero. Keep it at "
            f"or below decay_probability / 2 = {decay.probability / 2:g}."
        )


def _check_rule(parts: Parts) -> None:
    if (rule := parts.three_term) is None:
        return
    if "noise_mix" in parts.options and "rule.memory" in parts.options:
        raise InputError(
            "rule.memory would be replaced by the mix of the authors' code. "
            'Remove it, or set noise_mix = "paper".'
        )
    if rule.direction != "gradient":
        direction = f"rule.direction = {json.dumps(rule.direction)}"
        if parts.dropout.active:
            raise InputError(
                f"{direction} is not defined under dropout. "
                "Remove input_dropout and hidden_dropout, or the direction."
            )
        if parts.layer_sum:
            raise InputError(f'{direction} needs norm = "euclidean". Set it.')


def _check_unused(parts: Parts) -> None:
    """Refuse every option that is set but would change nothing."""
    taught, mode = parts.source.teacher is not None, parts.source.mode
    three_term, small_set = parts.three_term is not None, mode == "training_set"
    needs = {
        "examples": (taught, "a teacher"),
        "shared_teacher": (taught, "a teacher"),
        "training_examples": (taught and small_set, 'a teacher and mode = "training_set"'),
        "batch": (mode != "fixed", 'mode = "online" or "training_set"'),
        "label_noise": (mode != "fixed", 'mode = "online" or "training_set"'),
        "base": (parts.base is not None, 'start = "expanded"'),
    }
    for key, names in NETWORKS_TAKING.items():
        choices = " or ".join(map(json.dumps, names))
        needs[key] = (key in parts.architecture.own_options, f"network = {choices}")
    needs |= {
        "hidden_dropout": (parts.has_hidden_layer, "a hidden layer"),
        "decay_probability": (parts.decay.rate > 0, "weight_decay above 0"),
        "norm": (three_term, "the three-term rule"),
        "noise_mix": (three_term, "the three-term rule"),
    }
    for key, (met, need) in needs.items():
        if not met and key in parts.options:
            raise InputError(f"{key} has no effect without {need}. Remove it, or add that.")
