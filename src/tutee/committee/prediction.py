"""`predict`: the limit N → ∞, its 1/N corrections, and how far they can be trusted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tutee._kernels.pool import blas
from tutee._progress import Progress
from tutee._results import provenance, require_memory, warn
from tutee._settings import Array
from tutee.committee import datasets
from tutee.committee.activations import ERF
from tutee.committee.model import Model
from tutee.committee.request import PredictRequest, check_inputs, examples_at, system_of
from tutee.committee.system import System
from tutee.committee.theory import limit
from tutee.committee.theory.errors import generalisation_errors, quadrature_warnings
from tutee.committee.theory.finite_size import FiniteSize


def predict(
    model: Model,
    *,
    alpha: ArrayLike | Mapping[str, Any],
    n_inputs: int | None = None,
    small_rate: bool = False,
    progress: bool = True,
) -> xr.Dataset:
    """Return `error`, `Q` and `R` for N → ∞ at the times `alpha` (examples/N).

    With `n_inputs` the result also has, for that N:

    * `error_shift`, `Q_shift`, `R_shift`: the ensemble mean minus the limit, to order 1/N;
    * `error_std`, `covariance`, `principal_direction`, `principal_variance`: the spread;
    * `min_inputs`, the N that keeps the error's shift under 10% up to each time, and `trusted`.

    Where `trusted` is false the shifts are returned as computed and **are not predictions**;
    they are NaN once a variance has reached 1. `small_rate` gives the expansion of Barber, Saad
    and Sollich, which omits terms of order η that no N shrinks: do not compare it with runs.

    Examples:
        >>> silent = Model(Q=[[0]], R=[[0]], learning_rate=1)
        >>> round(predict(silent, alpha=[0]).error.item(), 4)  # exactly 1/6
        0.1667
    """
    request = PredictRequest(alpha=alpha, n_inputs=n_inputs, small_rate=small_rate)
    system = check_prediction(model, request)
    times, size = request.alpha, request.n_inputs
    obstacle = obstacle_to_corrections(system)
    path = limit.Path(system.start) if size and not obstacle else None
    with blas().limit(limits=1), np.errstate(all="ignore"):
        with Progress("theory, N → ∞", times[-1], shown=progress) as bar:
            states, notes = _solve(system, times, path, bar)
        Q, R, v = system.split(states)
        errors = np.repeat(states[:, :1], len(system.teacher_outputs), axis=1)
        known = np.isfinite(states).all(axis=1)
        errors[known] = generalisation_errors(system, Q[known], R[known], v[known])
        notes += quadrature_warnings(system, Q[known], R[known], v[known], system.K)
        variables = datasets.error_variables(system, times, errors, ())
        variables |= datasets.state_variables(system, Q, R, v, ())
        attrs = provenance("committee", "predict", model, request.model_dump(mode="json"))
        if size and path:
            rounding = examples_at(model, times, size) - times * size
            finite = FiniteSize(system, times, size, rounding)
            with Progress("theory, 1/N", times[-1], shown=progress) as bar:
                finite.follow(path, bar)
            variables |= _finite_size_variables(finite)
            notes += finite.notes() + _abrupt_ramps(system, size, times[-1])
            attrs["trusted_until"] = finite.trusted_until
        elif size:
            notes.append(f"There is no 1/N theory for {obstacle}; this is the limit N → ∞.")
    attrs["label"] = "theory, N → ∞" + ", small η" * request.small_rate
    if model.inputs is not None or model.training_examples:
        attrs["label"] += ", fresh Gaussian inputs"
        notes.append("The theory is that of fresh Gaussian inputs, not of this training set.")
    result = datasets.dataset(system, times, size, variables, attrs)
    for note in notes:
        warn(result, note)
    return result


def obstacle_to_corrections(system: System) -> str | None:
    """Return the option, if any, that the 1/N theory does not cover."""
    model = system.model
    obstacles = {
        "activations other than erf": system.rule.activation != ERF,
        "mini-batches": model.batch_size > 1,
        "your own inputs": model.inputs is not None,
        "a finite training set": model.training_examples is not None,
    }
    return next((name for name, present in obstacles.items() if present), None)


def prediction_bytes(system: System, request: PredictRequest) -> float:
    """Return the size of the result."""
    corrected = request.n_inputs is not None and not obstacle_to_corrections(system)
    return 8.0 * len(request.alpha) * (5 * system.P + 10 + corrected * system.P**2)


def check_prediction(model: Model, request: PredictRequest) -> System:
    """Refuse a prediction that cannot be made; otherwise return the model's system."""
    system = system_of(model, small_rate=request.small_rate)
    K, D, P, count = system.K, system.D, system.P, len(request.alpha)
    working, remedy = 4 * count * D * D + 40 * P, ""
    if request.n_inputs is not None:
        check_inputs(system, request.n_inputs, request.alpha)
        if not obstacle_to_corrections(system):
            working += 120 * P * P + 10 * K * D**3 + 3 * D**4
            remedy = ', or the limit alone (no n_inputs; in a file, theory = "limit")'
    require_memory(
        8 * working + prediction_bytes(system, request),
        f"The theory for K = {K}, M = {system.M} at {count} times",
        f"Ask for fewer alpha or fewer hidden units{remedy}.",
    )
    return system


def _solve(
    system: System, alpha: Array, path: limit.Path | None, bar: Progress
) -> tuple[Array, list[str]]:
    """Return the limit's states at the given times, and any warning; fill in the path."""
    states = np.empty((len(alpha), system.P))
    done = int(alpha[0] == 0)
    states[:done] = system.start
    try:
        for step in limit.steps(system, alpha[-1]):
            if path:
                path.append(step)
            if (reached := int(alpha.searchsorted(step.stop, side="right"))) > done:
                states[done:reached], done = step.curve(alpha[done:reached]).T, reached
            bar.update(step.stop)
    except limit.Breakdown as end:
        states[done:] = np.inf if end.diverged else np.nan
        fate = "diverges" if end.diverged else "cannot be followed"
        return states, [
            f"The N → ∞ solution {fate} at alpha = {end.alpha:.4g}; later values are "
            f"{states[-1, 0]}. A lower learning_rate or a gentler ordering may help."
        ]
    return states, []


def _abrupt_ramps(system: System, n_inputs: int, stop: float) -> list[str]:
    """Warn of the first ramp that is too short for the shifts to treat it as smooth."""
    return [
        f"The learning rate changes within fewer than 10 examples at alpha = {stage.start:g}, "
        'so the later shifts are rough. Use interpolation = "step" or a longer ramp.'
        for stage in system.stages
        if stage.start < stop
        and (stage.stop - stage.start) * n_inputs < 10
        and abs(stage.rates[1] - stage.rates[0]) > 0.2 * max(stage.rates)
    ][:1]


def _finite_size_variables(finite: FiniteSize) -> dict[str, Any]:
    system, alpha = finite.system, finite.alpha
    return {
        **datasets.error_variables(system, alpha, finite.error_shift, (), "_shift"),
        **datasets.error_variables(system, alpha, finite.error_std, (), "_std"),
        **datasets.state_variables(system, *system.split(finite.shift), (), "_shift"),
        "covariance": (("alpha", "overlap", "overlap_2"), finite.covariance),
        "principal_direction": (("alpha", "overlap"), finite.direction),
        "principal_variance": ("alpha", finite.variance),
        "min_inputs": ("alpha", finite.min_inputs),
        "trusted": ("alpha", finite.min_inputs <= finite.n_inputs),
    }
