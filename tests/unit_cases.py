"""The reference cases for any unit and rule, as models."""

import json
from pathlib import Path

import numpy as np

from tutee import committee

CASES = json.loads((Path(__file__).parent / "reference" / "any_unit.json").read_text())["cases"]

_RULES = {
    "perceptron": {"loss": "perceptron"},
    "logistic": {"loss": "logistic"},
    "spherical_logistic": {"loss": "logistic", "spherical": True},
}


def wide(K, M=None, rate=None, **options):
    """Erf students of graded lengths, each a little towards a teacher."""
    R = 0.02 * np.eye(K, M or K)
    Q = np.diag(np.linspace(0.2, 0.5, K))
    return committee.Model(Q=Q, R=R, learning_rate=rate or 2.4 / K, **options)


def model_of(name):
    given = CASES[name]["inputs"]
    if "K" in given:
        return wide(given["K"], given["M"], given["learning_rate"])
    if name in _RULES:
        start = {key: given[key] for key in ("Q", "R", "T", "learning_rate")}
        return committee.Model(**start, activation="linear", **_RULES[name])
    return committee.Model(**given)


START = {
    "Q": [[0.6, 0.1], [0.1, 0.9]],
    "R": [[0.25, 0.05], [-0.1, 0.3]],
    "T": [[1, 0.2], [0.2, 1.2]],
}
ONE = {"Q": [[0.8]], "R": [[0.3]]}
HARD_TANH = {"function": "max(-0.7, min(x, 1.1))"}
TASKS = [
    {"alpha": 0.7, "overlaps": [[0.5], [0.2]], "student_output": [0.5, -0.8], "teacher_bias": [0]},
    {"alpha": 1.4, "overlaps": [[0.3]], "teacher_output": [-1.2]},
]
NEW_OPTIONS = {
    "relu": {"activation": "relu", "label_noise": 0.3},
    "tanh": {"activation": "tanh", "output_learning_rate": 0.5},
    "gelu": {"activation": "gelu", "weight_decay": 0.2, "synaptic_noise": 0.3},
    "softplus": {"activation": "softplus", "ordering": {"beta": 2}},
    "he2": {"activation": "he2", "learning_rate": 0.05},
    "he3": ONE | {"activation": "he3", "spherical": True, "learning_rate": 0.02},
    "he4": ONE | {"activation": "he4", "spherical": True, "learning_rate": 0.002},
    "kinks": {"activation": HARD_TANH},
    "other teacher": {
        "teacher_activation": "relu",
        "learning_rate": {"alpha": [0, 2], "rate": [1.2, 0.3]},
    },
    "fixed biases": {"student_bias": [0.4, -0.3], "teacher_bias": [-0.5, 0.6]},
    "trained biases": {
        "activation": "relu",
        "teacher_bias": [-0.5, 0.6],
        "bias_learning_rate": 0.7,
    },
    "logistic": {
        "loss": "logistic",
        "learning_rate": 2,
        "output_learning_rate": 0.5,
        "activation": "linear",
    },
    "perceptron": ONE
    | {
        "loss": "perceptron",
        "activation": "linear",
        "teacher_bias": [0.4],
        "bias_learning_rate": 0.5,
    },
    "hebb": ONE | {"loss": "hebb", "activation": "tanh", "label_noise": 0.5},
    "own signal": {
        "loss": {"signal": "sign(y - x)"},
        "learning_rate": 0.5,
        "output_learning_rate": 0.3,
    },
    "sphere": {
        "spherical": True,
        "synaptic_noise": 0.4,
        "output_learning_rate": 0.5,
        "weight_decay": 0.2,
    },
    "random sphere": {
        "Q": None,
        "R": None,
        "start": {"students": 2, "variance": 0.7},
        "spherical": True,
    },
    "tasks": {"switch": TASKS, "output_learning_rate": 0.6},
}


def with_new_option(name, **others):
    options = NEW_OPTIONS[name]
    start = {} if options.get("Q") is ONE["Q"] else START
    return committee.Model(**start | {"learning_rate": 0.8} | options | others)
