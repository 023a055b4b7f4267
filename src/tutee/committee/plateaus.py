"""`find_plateau` and `predict_escape`."""

from typing import Any

import numpy as np
import xarray as xr

from tutee._errors import InputError
from tutee._kernels.pool import single_threaded_blas
from tutee._progress import Progress
from tutee._results import provenance, require_memory, warn
from tutee._settings import Count, NonNegative, Positive, Settings
from tutee.committee.datasets import LONG_NAMES
from tutee.committee.model import Model
from tutee.committee.prediction import (
    announce_theory,
    check_prediction,
    inputs_caveats,
    obstacle_to_corrections,
)
from tutee.committee.request import PredictRequest, system_of
from tutee.committee.system import System
from tutee.committee.theory import beyond, escape, fixed_points
from tutee.committee.theory.errors import quadrature_warnings

_CLEAR = 3.5  # standard deviations of a run's error


class _PlateauRequest(Settings):
    alpha: NonNegative | None


class _EscapeRequest(Settings):
    n_inputs: Count
    level: Positive | None
    samples: Count


def find_plateau(model: Model, *, alpha: float | None = None, progress: bool = True) -> xr.Dataset:
    """Return the fixed point of the N → ∞ equations that is behind a plateau.

    By default it is the first unstable fixed point at which the solution slows down, or else the
    one where it ends. With `alpha` it is the one near the solution at that time.

    The result has `error`, `Q` and `R`; the Jacobian's `eigenvalue` (real parts, largest first, per
    unit α) and `frequency` (imaginary parts); and `unstable_direction`, an orthonormal basis.

    Examples:
        >>> model = Model(Q=0.2 * np.eye(2), R=np.zeros((2, 2)), learning_rate=1)
        >>> round(find_plateau(model).eigenvalue[0].item(), 5)
        0.05914
    """
    request, system = _PlateauRequest(alpha=alpha), system_of(model)
    require_memory(100 * system.P**2, "The Jacobian", "Use fewer hidden units.")
    bar = Progress("searching for the plateau", None, shown=progress)
    with single_threaded_blas, np.errstate(all="ignore"), bar:
        announce_theory(system, bar, corrected=False)
        point = fixed_points.find(system, request.alpha, bar)
    Q, R, v = system.split(point.state)
    eigenvalues = -np.sort_complex(-np.linalg.eigvals(point.jacobian))
    variables: dict[str, Any] = {
        "error": ((), point.error, LONG_NAMES["error"]),
        "Q": (("student", "student_2"), Q, LONG_NAMES["Q"]),
        "R": (("student", "teacher"), R, LONG_NAMES["R"]),
        "eigenvalue": ("mode", eigenvalues.real, "real part of the Jacobian's eigenvalue"),
        "frequency": ("mode", eigenvalues.imag, "imaginary part of the Jacobian's eigenvalue"),
        "unstable_direction": (
            ("unstable", "overlap"),
            point.unstable()[0].T,
            "orthonormal basis of the unstable directions",
        ),
    }
    if system.trains_output:
        variables["student_output"] = ("student", v, LONG_NAMES["student_output"])
    result = _dataset(variables, provenance("committee", "find_plateau", model, dict(request)))
    for note in inputs_caveats(model) + _quadrature_notes(point):
        warn(result, note)
    return result.assign_coords(overlap=system.labels())


def predict_escape(
    model: Model,
    *,
    n_inputs: int,
    level: float | None = None,
    samples: int = 2048,
    progress: bool = True,
) -> xr.Dataset:
    """Return the distribution of the first α at which the error falls below `level`; erf only.

    `level` is half the plateau's height by default; if the error never halves, it is midway
    between that height and `final_error`. `escape_time` holds equally likely values, in order,
    and `mean_time` and `std_time` describe them. Compare them with `escape_times`.

    With a fixed, symmetric start and one unstable direction, of growth `rate` λ,
    Prob(later than α) = erf(A √(N/(2Y(α)))), and the result has the `amplitude` A and the
    `noise_variance` σ² of the mean [ln(A√N/σ) + 0.635]/λ for large N. Where noise only
    jitters an escape that the limit makes by itself, the time is Gaussian. Otherwise the linear
    fluctuations are sampled, and each sample follows the N → ∞ equations.
    """
    request = _EscapeRequest(n_inputs=n_inputs, level=level, samples=samples)
    system = check_prediction(model, PredictRequest(alpha=[0], n_inputs=n_inputs))
    if obstacle := obstacle_to_corrections(system):
        raise InputError(
            f"Escape is predicted from the 1/N theory, which does not cover {obstacle}. "
            "Simulate the model and use escape_times."
        )
    if system.twins is not None and (pair := system.twins.pair()):
        raise InputError(
            f"Students {pair[0]} and {pair[1]} start equal and get equal updates, so no noise "
            "parts them at any N. Make their starts differ, or add synaptic_noise."
        )
    require_memory(200.0 * request.samples * system.P, f"samples = {samples}", "Lower it.")
    bar = Progress("escape", request.samples, shown=progress)
    with single_threaded_blas, np.errstate(all="ignore"), bar:
        announce_theory(system, bar, corrected=True)
        floor = _floor(system, bar, negligible=1e-4)
        point, level = floor.plateau, request.level or floor.level
        if level >= point.error:
            raise InputError(f"level must be below the plateau's error, {point.error:.4g}.")
        grown = escape.growth(point)
        variables: dict[str, Any] = {}
        if point.reached and level <= floor.error:
            times = np.full(request.samples, np.inf)
        elif len(grown.jacobian) == 1 and point.reached and model.start is None:
            A, variance = (
                escape.amplitude(grown, level, bar),
                grown.source.item() / (2 * grown.rate),
            )
            times = escape.quantiles(grown, A, request.n_inputs, request.samples)
            variables["amplitude"] = ((), A, "displacement that counts as escaped")
            variables["noise_variance"] = ((), variance, "N times the variance that seeds escape")
        else:
            arguments = grown, request.n_inputs, request.samples, level, bar
            narrow = None if point.reached else escape.narrow(*arguments)
            times = np.sort(escape.sample(*arguments)) if narrow is None else narrow
        spread = times.std() if np.isfinite(times).all() else np.inf
        clearance = floor.clearance(level, request.n_inputs)
    variables |= {
        "escape_time": ("sample", times, "equally likely escape times"),
        "mean_time": ((), times.mean(), "mean escape time"),
        "std_time": ((), spread, "standard deviation of the escape time"),
        "level": ((), level, "error below which a run has escaped"),
        "final_error": ((), floor.error, "lowest error past the plateau; 0 if under 1e-4 of it"),
        "rate": ((), grown.rate, "fastest growth rate at the fixed point"),
    }
    result = _dataset(variables, provenance("committee", "predict_escape", model, dict(request)))
    for note in floor.notes() if request.level is None else ():
        warn(result, note)
    if never := np.isinf(times).sum():
        warn(
            result,
            f"{never} of {len(times)} samples never get below the level {level:.3g} in time. "
            f"{floor.fall} at best; choose a higher level between the two.",
        )
    elif clearance < _CLEAR:
        warn(
            result,
            f"{floor.fall}, and the level {level:.3g} is only {clearance:.1f} standard deviations "
            "from one of these. Runs cross it by chance, earlier than predicted. Raise n_inputs.",
        )
    if (size := np.sqrt(abs(np.trace(grown.source)) / (2 * grown.rate) / request.n_inputs)) > 0.1:
        warn(
            result,
            f"At n_inputs = {n_inputs} the noise on the plateau is not small ({size:.2g} in the "
            "overlaps), so this prediction is rough. Simulate instead.",
        )
    return result


def default_level(model: Model) -> tuple[float, list[str]]:
    """Return the level that `predict_escape` takes, for any activation, and its warnings."""
    bar = Progress("searching for the plateau", None)
    with single_threaded_blas, np.errstate(all="ignore"), bar:
        floor = _floor(system_of(model), bar, negligible=0.4)  # enough to tell that it halves
    return floor.level, floor.notes() + inputs_caveats(model)


def _quadrature_notes(point: fixed_points.FixedPoint) -> list[str]:
    system = point.equations.system
    with np.errstate(all="ignore"):
        return quadrature_warnings(system, *system.split(point.state[None]), system.K)


def _floor(system: System, bar: Progress, negligible: float) -> beyond.Floor:
    point = fixed_points.find(system, None, bar)
    if not point.unstable()[0].size:
        raise InputError(
            f"There is no plateau to escape from: the solution goes straight to a stable "
            f"fixed point, with the error {point.error:.3g}."
        )
    if (floor := beyond.floor(point, negligible)).error > 0.99 * point.error:
        raise InputError(
            f"Runs leave the fixed point, but their error stays at {point.error:.3g} or above, "
            "so no level marks an escape."
        )
    return floor


def _dataset(variables: dict[str, Any], attrs: dict[str, Any]) -> xr.Dataset:
    named = {
        key: (dims, data, {"long_name": text}) for key, (dims, data, text) in variables.items()
    }
    return xr.Dataset(named, attrs=attrs)
