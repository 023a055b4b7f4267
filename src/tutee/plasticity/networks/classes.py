"""Targets under cross-entropy: a probability for each class, in each row."""

import numpy as np

from tutee._errors import InputError
from tutee._results import require_memory
from tutee._settings import Array, Indices

_ROUNDING = 1e-4  # in the sum of a row of probabilities


def one_hot(codes: Indices, classes: int) -> Array:
    """Return a row for each code, with 1 in that column."""
    require_memory(
        32 * len(codes) * classes, f"A target of {classes} classes", "Is it a measurement?"
    )
    return (codes[:, None] == np.arange(classes)).astype(float)


def classes_in(targets: Array, key: str) -> Array | None:
    """Return the classes in a single column, in the order of the outputs; None for more columns."""
    if targets.shape[1] > 1:
        return None
    if len(classes := np.unique(targets)) < 2:
        raise InputError(f"{key} holds only the class {classes[0]:g}. Give at least two.")
    return classes


def probabilities(targets: Array, classes: Array | None, key: str) -> Array:
    """Return targets as probabilities. They are one column of `classes`, or else are checked."""
    if targets.shape[1] > 1 or classes is None:
        sums = targets.sum(axis=1, keepdims=True)
        if (bad := (targets < 0).any(axis=1) | (abs(sums[:, 0] - 1) > _ROUNDING)).any():
            raise InputError(
                f"Row {bad.argmax()} of {key} is not a probability for each class, with the sum 1. "
                "Give such rows, or one column of classes."
            )
        return targets / sums
    labels = targets[:, 0]
    if (bad := labels != np.rint(labels)).any():
        raise InputError(
            f"Row {bad.argmax()} of {key} has {labels[bad][0]:g}, but classes are whole numbers. "
            'For a measurement, use loss = "square".'
        )
    if (bad := ~np.isin(labels, classes)).any():
        raise InputError(
            f"Row {bad.argmax()} of {key} has the class {labels[bad][0]:g}, which is absent from "
            "the training rows. Add an example of it, or remove the row."
        )
    return one_hot(classes.searchsorted(labels), len(classes))
