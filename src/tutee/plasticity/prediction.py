"""`predict`: the best size, the error at which learning settles, and when to doubt them."""

from __future__ import annotations

import xarray as xr
from numpy.typing import ArrayLike

from tutee._errors import InputError
from tutee._results import provenance, require_memory, warn
from tutee._settings import Arguments, checked
from tutee.plasticity.arguments import PredictRequest
from tutee.plasticity.model import Model, parts_of
from tutee.plasticity.parts import Parts
from tutee.plasticity.results import dataset, label_of
from tutee.plasticity.theory.base import Theory
from tutee.plasticity.theory.linear import LinearTheory
from tutee.plasticity.theory.sigmoid import SigmoidTheory

THEORIES: dict[str, type[Theory]] = {"linear": LinearTheory, "sigmoid": SigmoidTheory}
"""By the names that architectures give as their `theory`."""


def predict(
    model: Model,
    *,
    cycles: ArrayLike | Arguments = 0,
    initial_error: ArrayLike | None = None,
    curvature_ratio: float | None = None,
) -> xr.Dataset:
    """Predict the best size and, for linear networks, each student's learning curve.

    Sigmoid networks have no verified closed form, and get only the published size.

    An optimal size is never below the base size N0, and is inf where larger is always better.
    Its attribute `note`, repeated as a warning, then gives the reason.

    Args:
        model: the task, the students and a three-term `Rule`.
        cycles: the last cycle of the curve, or the list of its cycles.
        initial_error: F at cycle 0: one value, or one for each student, or a simulation's
            `initial_error` (network, replica), whose curves are then averaged. By default the
            curve is averaged over the starts that the model draws and pre-trains.
        curvature_ratio: a measured C = ĝᵀHĝ/Tr H, which adds `curvature_optimal_synapses`.

    Returns:
        A dataset with the number `published_optimal_synapses`. For linear networks it adds the
        corrected `optimal_synapses`, the curve `error` (network, cycle), and `initial_error`,
        `steady_error` and `trusted` (network). Where `trusted` is true, the mean error of the runs
        lies within 10% of the curve and of the steady error; where it is false, a warning says why.

    Examples:
        >>> from tutee.plasticity import Rule
        >>> rule = Rule(gamma1=0.05, gamma2=1, gamma3=0.05)
        >>> best = predict(Model(network="linear", teacher=[10, 5], students=[[40, 20]], rule=rule))
        >>> round(best.published_optimal_synapses.item()), round(best.optimal_synapses.item())
        (399, 770)
    """
    parts = parts_of(model)
    request = checked(
        PredictRequest,
        cycles=cycles,
        initial_error=_of_students(parts, initial_error),
        curvature_ratio=curvature_ratio,
    )
    theory = checked_theory(parts, request)
    found = theory.findings(request.cycles, request.initial_error, request.curvature_ratio)
    optima = {
        name: xr.Variable((), best.synapses, {"note": best.note} if best.note else {})
        for name, best in found.optima.items()
    }
    labels = {"cycle": request.cycles} if theory.has_curve else {}
    attrs = provenance("plasticity", "predict", model, request.model_dump(mode="json"))
    result = dataset(parts, optima | found.variables, attrs, **labels)
    for message in [best.note for best in found.optima.values() if best.note] + found.doubts:
        warn(result, message)
    return result


def _of_students(parts: Parts, errors: object) -> object:
    """Return errors that name their students in the order of the model's."""
    if not isinstance(errors, xr.DataArray) or not getattr(errors.coords.get("layers"), "ndim", 0):
        return errors
    known = errors.layers.values.tolist()
    wanted = [label_of(shape) for shape in parts.students]
    if len(known) == 1:
        return errors  # one student's stand for all
    if missing := [label for label in wanted if label not in known]:
        raise InputError(
            f"initial_error is of the students {', '.join(known)}, and has none for {missing[0]}. "
            "Give its values to take them in order."
        )
    return errors.isel({errors.layers.dims[0]: [known.index(label) for label in wanted]})


def checked_theory(parts: Parts, request: PredictRequest) -> Theory:
    """Return the theory of a model, or refuse a prediction that cannot be made."""
    if parts.architecture.theory is None:
        raise InputError(parts.architecture.without_theory)
    theory, count = THEORIES[parts.architecture.theory](parts), len(parts.students)
    if request.initial_error is not None:
        if not theory.has_curve:
            raise InputError(
                "initial_error has no effect: only linear networks have a predicted curve. "
                "Remove it."
            )
        if len(request.initial_error) not in (1, count):
            raise InputError(f"initial_error must be one number, or {count}: one for each student.")
    if request.curvature_ratio is not None and request.curvature_ratio < 0:
        raise InputError(
            f"curvature_ratio = {request.curvature_ratio:g} is negative, and the published optima "
            "assume positive curvature. Measure it after more training."
        )
    require_memory(
        24 * count * len(request.cycles),
        f"The theory at {len(request.cycles)} cycles",
        "Give cycles as a shorter list.",
    )
    return theory
