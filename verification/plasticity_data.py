"""The data sets and cases of tests/reference/best_size.json."""

import json
from pathlib import Path

import numpy as np

from tutee import plasticity

BEST_SIZE = json.loads((Path(__file__).parents[1] / "tests/reference/best_size.json").read_text())


def linear_data(seed, P, n, o, alpha, offset, noise):
    """Return P heavy-tailed inputs whose variances fall as i^−alpha, and o nonlinear targets."""
    generator = np.random.default_rng(seed)
    Q, R = np.linalg.qr(generator.standard_normal((n, n)))
    sources = generator.laplace(size=(P, n)) / np.sqrt(2) * np.arange(1, n + 1) ** (-alpha / 2)
    inputs = sources @ (Q * np.sign(np.diag(R))).T + offset / np.sqrt(n)
    drive = inputs @ generator.standard_normal((n, o))
    return inputs, drive + np.tanh(drive) + noise * generator.standard_normal((P, o))


def linear_model(case, **changes):
    inputs, targets = linear_data(**case["data"])
    return plasticity.Model(inputs=inputs, targets=targets, **case["model"] | changes)


def zeros(students):
    return [[np.zeros(shape[::-1])] for shape in students]
