"""The labelled arrays that `predict` and `simulate` both return."""

from typing import Any

import numpy as np
import xarray as xr

from tutee._settings import Array
from tutee.committee.request import examples_at
from tutee.committee.system import System

LONG_NAMES = {
    "alpha": "examples per input dimension",
    "tau": "integral of the learning rate over alpha",
    "examples": "whole number of examples seen",
    "replica": "independent run",
    "student": "student unit",
    "student_2": "student unit",
    "teacher": "teacher unit",
    "task": "teacher before or after the switch",
    "overlap": "entry of the state",
    "overlap_2": "entry of the state",
    "error": "generalisation error",
    "task_error": "generalisation error against each teacher",
    "training_error": "error on the training set, noisy labels included",
    "Q": "student-student overlap",
    "R": "student-teacher overlap",
    "student_output": "second-layer weight",
    "diverged": "whether the replica diverged",
    "error_std": "standard deviation of the error between runs, to first order",
    "task_error_std": "standard deviation of the error against each teacher, to first order",
    "covariance": "covariance of the state between runs",
    "principal_direction": "unit eigenvector of the covariance's largest eigenvalue",
    "principal_variance": "largest eigenvalue of the covariance",
    "min_inputs": "input dimension that keeps the error's shift under 10% up to this time",
    "trusted": "whether the mean error of the runs lies within 10% of the prediction",
}
LONG_NAMES |= {
    f"{name}_shift": f"mean {LONG_NAMES[name]} minus its limit"
    for name in ("error", "task_error", "Q", "R", "student_output")
}


def error_variables(
    system: System, alpha: Array, errors: Array, lead: tuple[str, ...], suffix: str = ""
) -> dict[str, Any]:
    """Name values that end in (alpha, task): the current teacher's, and with a switch both."""
    if system.model.switch is None:
        return {f"error{suffix}": ((*lead, "alpha"), errors[..., 0])}
    current = errors[..., np.arange(len(alpha)), system.tasks(alpha)]
    return {
        f"error{suffix}": ((*lead, "alpha"), current),
        f"task_error{suffix}": ((*lead, "alpha", "task"), errors),
    }


def state_variables(
    system: System, Q: Array, R: Array, v: Array, lead: tuple[str, ...], suffix: str = ""
) -> dict[str, Any]:
    """Name the overlaps, and the second-layer weights if they are trained."""
    dims = (*lead, "alpha", "student")
    variables = {f"Q{suffix}": ((*dims, "student_2"), Q), f"R{suffix}": ((*dims, "teacher"), R)}
    return variables | ({f"student_output{suffix}": (dims, v)} if system.trains_output else {})


def dataset(
    system: System,
    alpha: Array,
    n_inputs: int | None,
    variables: dict[str, Any],
    attrs: dict[str, Any],
    replicas: range = range(0),
) -> xr.Dataset:
    """Return the variables with their coordinates and long names."""
    special = {"alpha": alpha, "task": ["first", "second"], "replica": replicas}
    coords: dict[str, Any] = {}
    for dims, values in variables.values():
        for dim, size in zip([dims] if isinstance(dims, str) else dims, values.shape, strict=True):
            labels = system.labels() if dim.startswith("overlap") else special.get(dim, range(size))
            coords.setdefault(dim, (dim, np.array(labels)))
    coords["tau"] = ("alpha", system.tau(alpha))
    if n_inputs is not None:
        coords["examples"] = ("alpha", examples_at(system.model, alpha, n_inputs))
        attrs = attrs | {"n_inputs": n_inputs}
    data_vars, coords = (
        {name: (*entry, {"long_name": LONG_NAMES[name]}) for name, entry in each.items()}
        for each in (variables, coords)
    )
    return xr.Dataset(data_vars, coords, attrs)
