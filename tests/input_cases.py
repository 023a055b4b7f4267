"""The reference cases for inputs with a covariance, and for best rates, as models."""

import json
from pathlib import Path

import numpy as np

from tutee import committee

_FILE = Path(__file__).parent / "reference" / "inputs_and_rates.json"
CASES = json.loads(_FILE.read_text())["cases"]
THREE_BANDS = committee.Spectrum([4, 1, 0.2], [0.1, 0.4, 0.5])


def names(*kinds):
    return [name for name, case in CASES.items() if case["kind"] in kinds]


def power_law(count, beta=1):
    """Eigenvalues in proportion to j^−(1 + β), with the mean 1."""
    values = np.arange(1, count + 1) ** -(1.0 + beta)
    return committee.Spectrum(values / values.mean())


def digits():
    """Centred, and scaled to a mean square of 1."""
    from sklearn.datasets import load_digits

    rows = load_digits().data
    rows = rows - rows.mean(axis=0)
    return rows / np.sqrt(np.mean(rows**2))


def _inputs(name):
    case = CASES[name]
    if name == "digits":
        return {"inputs": digits()}
    if name == "explicit_weights":
        return {"input_covariance": 0.7 ** abs(np.subtract.outer(*[np.arange(24)] * 2))}
    if name == "power_law":
        return {"input_covariance": power_law(128)}
    if "eigenvalues" not in case:
        return {}
    fractions = case.get("fractions") or np.divide(case["dimensions"], sum(case["dimensions"]))
    return {"input_covariance": committee.Spectrum(case["eigenvalues"], fractions)}


def model_of(name, **changes):
    case = CASES[name]
    given = case.get("model") or {"T": case["T"], "Q": case["T"], "R": 0 * np.array(case["T"])}
    return committee.Model(**{"learning_rate": 1} | given | _inputs(name) | changes)
