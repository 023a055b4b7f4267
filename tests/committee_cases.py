"""The reference cases as models, and the statistics that committee tests share."""

import json
from pathlib import Path

import numpy as np

from tutee import committee

_FOLDER = Path(__file__).parent / "reference"
CASES = json.loads((_FOLDER / "committee.json").read_text())["cases"]
PEERS = json.loads((_FOLDER / "peers_ode.json").read_text())

FIG1 = {"Q": [[0.2, 0], [0, 0.1]], "R": [[0.1], [0]]}
FIG2 = {"Q": [[0.1, 0], [0, 0]], "R": [[0], [0]]}
UNEVEN = {
    "Q": [[0.8, 0.15, -0.1], [0.15, 0.6, 0.2], [-0.1, 0.2, 0.5]],
    "R": [[0.4, 0.1], [-0.2, 0.35], [0.05, 0.25]],
    "T": [[1, 0.2], [0.2, 1.5]],
}


def names(kind):
    return [name for name, case in CASES.items() if case["kind"] == kind]


def model_of(case):
    adaptive = "error" if case["adaptive"] else None
    return committee.Model(
        Q=case["Q0"],
        R=case["R0"],
        T=case["T"],
        learning_rate=case["eta"] or 1.0,
        ordering=case["beta"] and committee.Ordering(case["beta"], adaptive),
    )


def peer_model(inputs):
    return committee.Model(
        Q=inputs["Q0"],
        R=inputs["R0"],
        T=inputs["T"],
        activation=inputs["activation"],
        learning_rate=inputs["eta"],
        output_learning_rate=inputs["eta_v"],
        label_noise=inputs["noise_std"],
        weight_decay=inputs["weight_decay"],
        student_output=inputs["v0"],
        teacher_output=inputs["teacher_v"],
    )


def state_of(result, suffix=""):
    """R by rows, Q's upper triangle, then trained second-layer weights and biases."""
    Q, R = result["Q" + suffix].values, result["R" + suffix].values
    parts = [R.reshape(*R.shape[:-2], -1), Q[..., *np.triu_indices(Q.shape[-1])]]
    parts += [
        result[name + suffix].values
        for name in ("student_output", "student_bias")
        if name in result
    ]
    return np.concatenate(parts, axis=-1)


def observables(result, suffix=""):
    """The state, then the error."""
    error = result["error" + suffix].values[..., None]
    return np.concatenate([state_of(result, suffix), error], axis=-1)


def standard_error(samples):
    return np.std(samples, axis=0, ddof=1) / np.sqrt(len(samples))


def largest_z(samples, expected, expected_se=0.0):
    """The largest distance of a mean from its expectation, in standard errors."""
    se = np.hypot(standard_error(samples), expected_se)
    return np.max(abs(np.mean(samples, axis=0) - expected) / np.maximum(se, 1e-12))


def largest_z_between(first, second):
    return largest_z(first, np.mean(second, axis=0), standard_error(second))


OPTIONS = {
    "plain": {},
    "label noise": {"label_noise": 0.6},
    "decay": {"weight_decay": 0.4},
    "second layer": {
        "output_learning_rate": 0.8,
        "student_output": [0.5, -0.7, 1.2],
        "teacher_output": [1.4, -0.6],
    },
    "synaptic noise": {"synaptic_noise": 0.6},
}
OPTIONS["all four"] = {key: value for each in OPTIONS.values() for key, value in each.items()}
OPTIONS |= {
    "penalty": {"ordering": committee.Ordering(3), "weight_decay": 0.1},
    "error rule": {"ordering": committee.Ordering(0.5, "error")},
    "gradient rule": {"ordering": committee.Ordering(0.2, "gradient")},
    "random start": {"Q": None, "R": None, "start": committee.RandomStart(students=3, variance=1)},
    "ramp": {"learning_rate": committee.Schedule(alpha=[0.2, 2], rate=[2, 0.1])},
    "rate step": {
        "learning_rate": {"alpha": [0, 0.7549], "rate": [1.5, 0.2], "interpolation": "step"}
    },
    "switch": {"switch": committee.TeacherSwitch(alpha=0.7549, overlaps=[[-0.5], [0.3]])},
}


def with_option(name, **others):
    return committee.Model(**UNEVEN | {"learning_rate": 0.9} | OPTIONS[name] | others)
