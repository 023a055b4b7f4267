"""Models and comparisons for the cases of tests/reference/plasticity.json."""

import json
import warnings
import zlib
from pathlib import Path

import numpy as np
from scipy import stats

from tutee import TuteeWarning, plasticity
from tutee._ensembles import over_replicas

REFERENCE = json.loads((Path(__file__).parents[1] / "tests/reference/plasticity.json").read_text())
SEED = 0
"""Added to each case's own seed."""


def options(name, replicas):
    return {"replicas": replicas, "seed": SEED + zlib.crc32(name.encode()), "progress": False}


def quietly(function, *arguments, **keywords):
    """Call a function whose warnings, about assumptions that the case tests, are expected."""
    with warnings.catch_warnings(action="ignore", category=TuteeWarning):
        return function(*arguments, **keywords)


def simulate(name, model, replicas, **arguments):
    return quietly(plasticity.simulate, model, **options(name, replicas), **arguments)


def rule_of(case):
    gammas = dict(zip(("gamma1", "gamma2", "gamma3"), case["gamma"], strict=True))
    memory = {"memory": case["rho"]} if case.get("norm") == "euclidean" else {}
    return plasticity.Rule(**gammas, period=case.get("T", 1), **memory)


def sigmoid_model(case, **arguments):
    """Return the zero-padded students of a case, in its mode and conventions."""
    base = case["base"]
    students = [[base[0], *[width] * (len(base) - 2), base[-1]] for width in case["widths"]]
    if batch := case.get("fresh_inputs_per_cycle"):
        arguments |= {"mode": "online", "batch": batch}
    if case.get("norm") == "layer_sum":
        arguments |= {"conventions": "authors", "half_error": False}
    arguments.setdefault("rule", rule_of(case) if "gamma" in case else None)
    return plasticity.Model(network="sigmoid", teacher=base, students=students, **arguments)


def agrees(label, samples, reference, repeats):
    """Compare means over the last axis with a reference, within 4 combined standard errors.

    A standard error from 6 repeats or fewer is only indicative, so the limit is then the value of
    Student's t that is as rare as 4 normal deviations.
    """
    samples = np.asarray(samples)
    spread = np.hypot(stats.sem(samples, axis=-1), reference["se"])
    z = np.max(np.abs(samples.mean(axis=-1) - reference["mean"]) / np.maximum(spread, 1e-9))
    limit = 4 if repeats > 6 else stats.t.isf(stats.norm.sf(4), repeats - 1)
    means = [np.round(np.atleast_1d(m), 3).tolist() for m in (samples.mean(-1), reference["mean"])]
    values = f"{means[0][0]:g} against {means[1][0]:g}, " if len(means[0]) == 1 else "largest "
    return f"{label}: {values}|z| = {z:.1f} (limit {limit:.0f})", z < limit


def medians_agree(label, samples, reference, repeats):
    """Compare medians over the last axis, with standard errors from resampling our own values."""
    samples, generator = np.asarray(samples), np.random.default_rng(0)
    count = samples.shape[-1]
    spreads = [
        np.median(samples[..., generator.integers(count, size=(2000, n))], axis=-1).std(axis=-1)
        for n in (count, repeats)
    ]
    z = np.max(
        np.abs(np.median(samples, axis=-1) - reference) / np.maximum(np.hypot(*spreads), 1e-4)
    )
    return f"{label}: largest |z| of the medians = {z:.1f} (limit 4)", z < 4


def excess(variable, expected):
    """Return the largest relative distance of a mean from its prediction, less 4 s.e."""
    mean, error = over_replicas(variable)
    return ((abs(mean - expected) - 4 * error) / expected).max()


def within(label, value, low=-np.inf, high=np.inf):
    bounds = [f"> {low:g}"] * (low > -np.inf) + [f"< {high:g}"] * (high < np.inf)
    return f"{label} = {float(value):.3g} ({' and '.join(bounds)})", low < float(value) < high
