"""A user's own task, from a table or from arrays, as checked examples."""

from typing import NamedTuple

from tutee._errors import InputError
from tutee._settings import Array
from tutee.plasticity.networks.classes import classes_in, probabilities
from tutee.plasticity.networks.examples import Examples, check_examples
from tutee.plasticity.tables.split import Split
from tutee.plasticity.tables.table import Table


class OwnData(NamedTuple):
    """The fields of a `Source` that concern the user's data."""

    training: Examples | None
    test: Examples | None
    split: Split | None
    classes: list[str]


def own_data(
    table: Table | None,
    inputs: Array | None,
    targets: Array | None,
    test_inputs: Array | None,
    test_targets: Array | None,
    *,
    classify: bool,
) -> OwnData:
    """Return the examples. To `classify`, their targets become a probability for each class."""
    training, test = _paired(inputs, targets), _paired(test_inputs, test_targets, prefix="test_")
    if table is not None:
        if training is not None or test is not None:
            raise InputError("data and the arrays of inputs and targets exclude each other.")
        split = table._split(classify=classify)
        training, test = split.sets(0)
        for examples in filter(None, (training, test)):
            check_examples(*examples, prefix="The table of ")
        return OwnData(training, test, split, split.classes)
    if not classify or training is None:
        return OwnData(training, test, None, [])
    classes = classes_in(training.targets, "targets")
    training = training._replace(targets=probabilities(training.targets, classes, "targets"))
    if test is not None:
        test = test._replace(targets=probabilities(test.targets, classes, "test_targets"))
    return OwnData(training, test, None, [] if classes is None else [f"{x:z.0f}" for x in classes])


def _paired(inputs: Array | None, targets: Array | None, prefix: str = "") -> Examples | None:
    """Return a user's examples, if any. Their keys start with `prefix`."""
    if inputs is not None and targets is not None:
        check_examples(inputs, targets, prefix)
        return Examples(inputs, targets)
    if inputs is None and targets is None:
        return None
    given, missing = ("targets", "inputs") if inputs is None else ("inputs", "targets")
    raise InputError(f"{prefix}{given} is given without {prefix}{missing}. Add {prefix}{missing}.")
