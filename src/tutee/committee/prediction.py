"""`predict`: the limit N → ∞, its 1/N corrections, and how far they can be trusted."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tutee._kernels.pool import single_threaded_blas
from tutee._progress import Progress
from tutee._results import provenance, require_memory, warn
from tutee._settings import Array
from tutee.committee import datasets, trust
from tutee.committee.activations import ERF
from tutee.committee.model import Model
from tutee.committee.request import PredictRequest, check_inputs, system_of
from tutee.committee.system import System
from tutee.committee.theory import costs, limit
from tutee.committee.theory.errors import generalisation_errors, quadrature_warnings
from tutee.committee.theory.finite_size import FiniteSize
from tutee.committee.theory.rounding import RoundingWatch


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
    * `min_inputs`, the N that keeps the error's shift under 10% up to each time;
    * `trusted`: where it is true, the mean error of the runs lies within 10% of
      ``error + error_shift``.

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
    times, size = system.within_stages(request.alpha), request.n_inputs
    obstacle = obstacle_to_corrections(system)
    path = limit.Path(system.start) if size and not obstacle else None
    attrs = provenance("committee", "predict", model, request.model_dump(mode="json"))
    with single_threaded_blas, np.errstate(all="ignore"):
        with Progress("theory, N → ∞", times[-1], shown=progress) as bar:
            announce_theory(system, bar, corrected=path is not None)
            states, safe_until, notes = _solve(system, times, path, bar)
        Q, R, v = system.split(states)
        errors = np.repeat(states[:, :1], len(system.teacher_outputs), axis=1)
        known = np.isfinite(states).all(axis=1)
        errors[known] = generalisation_errors(system, Q[known], R[known], v[known])
        notes += quadrature_warnings(system, Q[known], R[known], v[known], system.K)
        variables = datasets.error_variables(system, times, errors, ())
        variables |= datasets.state_variables(system, Q, R, v, ())
        if size and path:
            finite = FiniteSize(system, times, size)
            with Progress("theory, 1/N", times[-1], shown=progress) as bar:
                finite.follow(path, bar)
            variables |= _finite_size_variables(finite)
            verdict = trust.judge(finite, variables["error"][1], variables["error_shift"][1])
            variables["trusted"] = ("alpha", verdict.trusted & (times <= safe_until))
            attrs["trusted_until"] = min(verdict.until, safe_until)
            notes += verdict.notes
        elif size:
            notes.append(f"There is no 1/N theory for {obstacle}; this is the limit N → ∞.")
    attrs["label"] = "theory, N → ∞" + ", small η" * request.small_rate
    if caveats := inputs_caveats(model):
        attrs["label"] += ", fresh Gaussian inputs"
    result = datasets.dataset(system, request.alpha, size, variables, attrs)
    for note in notes + caveats:
        warn(result, note)
    return result


def inputs_caveats(model: Model) -> list[str]:
    """Return the warning that every theory owes to a model with a fixed set of inputs."""
    if model.inputs is None and model.training_examples is None:
        return []
    return ["The theory is that of fresh Gaussian inputs, not of this training set."]


def announce_theory(system: System, bar: Progress, *, corrected: bool) -> None:
    """Say at once if the theory will take minutes."""
    seconds, remedy = costs.limit_seconds(system), "Fewer hidden units are much quicker."
    if corrected:
        seconds += costs.corrections_seconds(system)
        remedy += " So is the limit alone, without n_inputs."
    bar.announce(seconds, remedy)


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
) -> tuple[Array, float, list[str]]:
    """Return the limit's states, the last time that is safe from rounding, and any warnings.

    It fills in the path.
    """
    watch, notes = RoundingWatch(system), []

    def solution() -> Iterator[limit.Step]:
        for step in limit.steps(system, alpha[-1]):
            if path:
                path.append(step)
            watch.see(step)
            bar.update(step.stop)
            yield step

    states, end = limit.states_at(alpha, solution(), system.P)
    states[alpha == 0] = system.start
    if end is not None:
        fate = "diverges" if end.diverged else "cannot be followed"
        remedy = system.remedy("A lower learning_rate or a gentler ordering may help.")
        notes.append(
            f"The N → ∞ solution {fate} at alpha = {end.alpha:.4g}; later values are "
            f"{states[-1, 0]}. {remedy}"
        )
    safe_until = np.inf if end else watch.safe_until()
    if safe_until < np.inf:
        notes.append(
            f"From alpha = {safe_until:.4g} on, rounding decides the N → ∞ solution: it is so "
            "nearly symmetric that the time at which it leaves its plateau cannot be resolved. "
            "Start further from symmetry, or use predict_escape for a finite N."
        )
    return states, safe_until, notes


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
    }
