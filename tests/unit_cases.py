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
