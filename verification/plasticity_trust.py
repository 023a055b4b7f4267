"""The promise of `trusted` on random data of one's own, and on teachers with few examples.

The first release trusted neither, so the measure of use is the share of points that are trusted.
The battery of `trust.py` follows, with another seed.
"""

import warnings

import numpy as np
import pandas as pd
from plasticity_data import linear_data, zeros
from random_models import _Dice
from scipy import stats
from trust import battery

from tutee import plasticity

SEED, TEACHERS_SEED, MODELS = 37, 31, 160
"""Nothing in the source was chosen with these seeds."""


def _task(dice, inputs, outputs):
    """Return the arguments of a model that give it a teacher, arrays or a table."""
    examples = max(2, round(inputs * dice.scale(0.6, 40)))
    if dice.chance(0.2):
        return {
            "teacher": [inputs, outputs],
            "examples": examples,
            "shared_teacher": dice.chance(0.4),
        }
    shape = {"alpha": dice.pick(0, 0.5, 1, 1, 2, 3), "offset": dice.pick(0, 0, 1, 4)}
    U, Y = linear_data(
        dice.whole(0, 10**6), examples, inputs, outputs, noise=dice.pick(0, 0.5), **shape
    )
    if examples < 20 or dice.chance(0.8):
        return {"inputs": U * dice.pick(1, dice.scale(0.1, 10)), "targets": Y}
    cells = pd.DataFrame(np.hstack([U, Y]))
    return {"data": plasticity.Table(cells, cells.columns[inputs:].tolist(), dice.pick(0, 0.2))}


def own_case(seed, number):
    """Return a model, the arguments that both verbs take, and whether `initial_error` is given."""
    dice = _Dice(seed, number, 1)
    task = np.array([dice.whole(2, 24), dice.whole(1, 6)])
    students = sorted(
        {tuple((task * dice.scales(1, 4, 2)).round().astype(int).tolist()) for _ in range(2)}
    )
    rule = {
        "gamma1": dice.scale(0.02, 1),
        "gamma2": dice.scale(0.05, 1.5) * dice.chance(0.8),
        "gamma3": dice.scale(0.003, 0.1) * dice.chance(0.85),
        "period": dice.pick(1, 1, dice.scale(0.3, 3)),
        "memory": dice.pick(0, 0.1**0.5, dice.generator.uniform(0, 0.97)),
    }
    model = _task(dice, *task.tolist()) | {"network": "linear", "students": students, "rule": rule}
    model |= dice.pick(
        {},
        {"pretraining": 0},
        {"pretraining": round(dice.scale(5, 1500))},
        {"start": "independent"},
        {"start": "solution"},
    )
    model |= {"lift_error": "projected"} if dice.chance(0.15) else {}
    cycles = np.unique(np.rint(dice.scale(50, 3000) * np.array([0, 0.01, 0.03, 0.1, 0.3, 0.6, 1])))
    both = {"cycles": cycles, "seed": 1000 * seed + number}
    if dice.chance(0.35):
        scale = dice.pick(0, 0, dice.scale(0.1, 3))
        both["initial_weights"] = [
            [dice.generator.normal(0, scale, w.shape)] for (w,) in zeros(students)
        ]
    return model, both, dice.chance(0.3)


def simulated(case):
    model, both, _ = case
    with warnings.catch_warnings(action="ignore"):
        model = plasticity.Model(**model)
        return plasticity.simulate(
            model, **both, replicas=128, threads=1, progress=False
        ).error.values


def predicted(case, errors):
    model, both, from_runs = case
    with warnings.catch_warnings(action="ignore"):
        given = {"initial_error": errors[..., 0]} if from_runs else {}
        return plasticity.predict(plasticity.Model(**model), **both, **given)


def own_data(seed, models):
    runs, curves, flags = [], [], []
    for number in range(models):
        errors = simulated(case := own_case(seed, number))
        theory = predicted(case, errors)
        runs.append(errors.swapaxes(1, 2).reshape(-1, errors.shape[1]))
        curves.append(theory.error.values.ravel())
        flags.append(np.repeat(theory.trusted.values, theory.cycle.size))
    runs, curve, trusted = map(np.concatenate, (runs, curves, flags))
    # As rare among all the points as three standard errors are for one. At the solution both the
    # runs and the curve hold only rounding errors.
    allowed = stats.t.isf(stats.norm.sf(3) / trusted.sum(), runs.shape[1] - 1)
    limit = 0.1 * curve + allowed * stats.sem(runs, axis=1) + 1e-12
    wrong = ~(abs(runs.mean(axis=1) - curve) <= limit)
    yield (
        f"own data, {models} models: of {trusted.sum()} trusted points, {trusted.mean():.0%} of "
        f"all, {(wrong & trusted).sum()} are beyond 10% + {allowed:.1f} s.e.",
        not (wrong & trusted).any(),
    )
    yield (
        f"own data: the check can fail: {(wrong & ~trusted).sum()} other points are beyond it",
        (wrong & ~trusted).any(),
    )


def checks(seed=SEED, models=MODELS):
    yield from own_data(seed, models)
    yield from battery("plasticity", TEACHERS_SEED)
