"""`critical_rate`: the largest and the best constant learning rate, close to the solution."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import xarray as xr

from tutee._errors import InputError
from tutee._kernels.pool import single_threaded_blas
from tutee._results import provenance, warn
from tutee.committee.banded_system import BandedSystem
from tutee.committee.coverage import caveats, theory_system
from tutee.committee.datasets import Described, described_dataset
from tutee.committee.model import Model
from tutee.committee.moments.points import Draw
from tutee.committee.system import System
from tutee.committee.theory import stability
from tutee.committee.theory.approximation import MARGIN

_LARGEST_MATRIX, _MOST_BANDS = 2400, 8
_LEFT_OUT = ("label_noise", "synaptic_noise", "weight_decay", "ordering")
_CURVE = np.linspace(0, 1.1, 45)  # times the critical rate


class _Figures(NamedTuple):
    critical_rate: float
    best_rate: float
    error_decay: float


def critical_rate(model: Model) -> xr.Dataset:
    """Find the learning rate above which a student cannot converge, and the one that is quickest.

    Both hold for N → ∞, close to the solution J = B and without noise. The model's own
    `learning_rate` and its students' start do not matter.

    Args:
        model: a student that can become equal to its teacher: with as many units, of the same kind,
            under the square loss.

    Returns:
        `critical_rate`, `best_rate`, and `error_decay`: at that rate the error falls as
        exp(−error_decay · α). `decay` (point) is the same at each `rate` (point), and is negative
        above the critical one. Unless the units are erf, with no biases and a fixed second layer,
        the averages are sampled, and `rate_accuracy` bounds the relative error of the first three.
        For a spectrum of over eight eigenvalues, or of over 2400/K², only `critical_rate` and
        `rate` are not NaN.

    Examples:
        >>> model = Model(Q=[[0.1]], R=[[0]], learning_rate=1)
        >>> round(critical_rate(model).critical_rate.item(), 3)  # π√(5/3)
        4.056
    """
    system = checked_system(model)
    decays = _has_decay(system)
    with single_threaded_blas:
        solution = stability.Solution(system, Draw(2**17 if system.K < 12 else 2**14))
        if not np.isfinite(solution.critical_rate):
            raise InputError("The teacher's units have no slope, so no rate is critical.")
        found, rates = _figures(solution, decays), _CURVE * solution.critical_rate
        curve = np.array([solution.error_decay(rate) if decays else np.nan for rate in rates])
        variables = {
            "critical_rate": Described(
                (), found.critical_rate, "largest learning rate that converges"
            ),
            "best_rate": Described((), found.best_rate, "learning rate that converges fastest"),
            "error_decay": Described(
                (), found.error_decay, "rate of the error's decay at best_rate"
            ),
            "rate": Described("point", rates, "learning rate"),
            "decay": Described("point", curve, "rate of the error's decay near the solution"),
        }
        if not stability.is_exact(system):
            rough = (Draw(solution.draw.points // 4, scrambling) for scrambling in (1, 2, 3))
            others = np.array([_figures(stability.Solution(system, d), decays) for d in rough])
            bound = MARGIN * np.nanmax(abs(others / found - 1))
            variables["rate_accuracy"] = Described((), bound, "bound on the relative errors")
    result = described_dataset(variables, provenance("committee", "critical_rate", model, {}))
    for note in _notes(system, decays) + caveats(system, rate=solution.critical_rate):
        warn(result, note)
    return result


def checked_system(model: Model) -> System:
    """Refuse a model that has no critical rate; otherwise return its system."""
    system = theory_system(model, horizon=0)
    if cause := stability.mismatch(system):
        raise InputError(
            f"critical_rate is for a student that can become equal to its teacher, but {cause}. "
            "best_schedule finds the best rate for any model."
        )
    if system.K > stability.MOST_UNITS:
        raise InputError(f"critical_rate takes at most {stability.MOST_UNITS} hidden units.")
    return system


def _has_decay(system: System) -> bool:
    count = len(system.spread.covariance.eigenvalues) if isinstance(system, BandedSystem) else 1
    return count <= _MOST_BANDS and count * system.K**2 <= _LARGEST_MATRIX


def _figures(solution: stability.Solution, decays: bool) -> _Figures:
    if not decays:
        return _Figures(solution.critical_rate, np.nan, np.nan)
    best = solution.best_rate()
    return _Figures(solution.critical_rate, best, solution.error_decay(best))


def _notes(system: System, decays: bool) -> list[str]:
    notes = []
    if used := [option.key for option in system.options if option.key in _LEFT_OUT]:
        notes.append(
            f"These rates leave out {' and '.join(used)}, with which the error never vanishes. "
            "best_schedule takes everything into account."
        )
    if not decays:
        notes.append(
            "best_rate and error_decay are NaN: with this many eigenvalues the error has no one "
            "rate of decay in any useful time. best_schedule finds the best rate for a budget."
        )
    return notes
