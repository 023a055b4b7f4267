"""`predict`: the best size, the error at which learning settles, and when to doubt them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tutee._errors import InputError
from tutee._results import provenance, require_memory, warn
from tutee._settings import Array
from tutee.plasticity import theory
from tutee.plasticity.datasets import dataset
from tutee.plasticity.model import Model
from tutee.plasticity.own_model import OwnModel
from tutee.plasticity.request import PredictRequest, require_model
from tutee.plasticity.rules import Rule, three_term

# Where the theory is trusted; verification/plasticity.py measures its error on both sides.
_LEAST_STEPS = 5  # r ≫ Tγ1; and r must also outlast the noise memory, 1/(1 − ρ) steps
_LEAST_EXAMPLES = 20  # for each input: P ≫ inputs
_LEAST_DIRECTIONS = 20  # d ≫ 1, so that r stays near its mean


def predict(
    model: Model,
    *,
    cycles: ArrayLike | Mapping[str, Any] = 0,
    initial_error: ArrayLike | None = None,
    curvature_ratio: float | None = None,
) -> xr.Dataset:
    """Return `published_optimal_synapses` and, for linear networks, the corrected theory.

    That is `optimal_synapses`, the stationary `steady_error` (network), the curve `error`
    (network, cycle), and `trusted` (network), which is false, with a warning, where the theory's
    assumptions fail. Sigmoid networks have no verified closed form.

    An optimal size is never below the base size N0, and is inf where larger is always better.
    Its attribute `note`, repeated as a warning, then gives the reason.

    Args:
        cycles: the last cycle of the curve, or the list of its cycles.
        initial_error: F at cycle 0: one value, or one for each student, or a simulation's
            `initial_error` (network, replica), whose curves are then averaged. The default is
            the expected error of weights that are drawn like the teacher's but independently.
        curvature_ratio: a measured C = ĝᵀHĝ/Tr H, which adds `curvature_optimal_synapses`.

    Examples:
        >>> rule = Rule(gamma1=0.05, gamma2=1, gamma3=0.05)
        >>> best = predict(Model(network="linear", teacher=[10, 5], students=[[40, 20]], rule=rule))
        >>> round(best.published_optimal_synapses.item()), round(best.optimal_synapses.item())
        (399, 770)
    """
    request = PredictRequest(
        cycles=cycles, initial_error=initial_error, curvature_ratio=curvature_ratio
    )
    rule = check_prediction(model, request)
    variables: dict[str, Any] = {}
    notes = []
    for name, size in _optima(model, rule, request.curvature_ratio).items():
        size, note = _meaningful(model, rule, name, size)
        variables[name] = ((), size, {"note": note} if note else {})
        notes += [note] if note else []
    labels = {}
    doubts = _failed_assumptions(model, rule)
    if model.network == "linear":
        variables |= _linear_theory(model, rule, request, doubts)
        labels["cycle"] = request.cycles
        if model.lift_error == "full" and not proportional(model.students):
            notes.append(
                "optimal_synapses is for students that grow in inputs and outputs by the same "
                "factor, and these do not. Compare their steady_error instead."
            )
        elif model.lift_error == "full" and not doubts:
            notes += _beyond_leading_order(model, rule, variables["optimal_synapses"])
    attrs = provenance("plasticity", "predict", model, request.model_dump(mode="json"))
    result = dataset(model, variables, attrs, **labels)
    for note in notes + doubts:
        warn(result, note)
    return result


def proportional(students: Any) -> bool:
    """Tell whether linear students all have the same ratio of inputs to outputs, to 10%."""
    ratios = [inputs / outputs for inputs, outputs in students]
    return max(ratios) <= 1.1 * min(ratios)


def check_prediction(model: Model, request: PredictRequest) -> Rule:
    """Refuse a prediction that cannot be made; otherwise return the model's rule."""
    if isinstance(model, OwnModel):
        raise InputError(
            "predict has formulas only for the built-in networks. For an OwnModel, use simulate "
            "and measure_optimum, or expected_rate from diagnose."
        )
    rule = three_term(require_model(model).rule)
    count = len(model.students)
    if request.initial_error is not None:
        if model.network != "linear":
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
    return rule


def _optima(model: Model, rule: Rule, C: float | None) -> dict[str, float]:
    base = model._base_synapses
    if model.network == "sigmoid":
        optima = {"published_optimal_synapses": theory.published_sigmoid_optimum(rule, base)}
        if C is not None:
            optima["curvature_optimal_synapses"] = theory.sigmoid_optimum_given(rule, C, base)
        return optima
    optima = {"published_optimal_synapses": theory.published_linear_optimum(rule)}
    if C is not None:
        optima["curvature_optimal_synapses"] = theory.linear_optimum_given(rule, C)
    if model.lift_error == "projected":
        return optima | {"optimal_synapses": math.inf if rule.gamma2 else 0.0}
    return optima | {"optimal_synapses": theory.corrected_optimum(rule, model._memory)}


def _meaningful(model: Model, rule: Rule, name: str, size: float) -> tuple[float, str]:
    """Return a size that a student can have, and the reason if the formula's value is not one."""
    base = model._base_synapses
    if size == math.inf:
        projected = name == "optimal_synapses" and model.lift_error == "projected"
        cause = "with the projected error" if projected else "without intrinsic noise (gamma3 = 0)"
        return size, f"{name} is inf: {cause}, a larger network is always better."
    if size >= base:
        return size, ""
    if size > 0:
        cause = f"the formula gives only {size:.3g}"
    elif rule.gamma2 == 0:
        cause = "there is no task-irrelevant plasticity for size to dilute (gamma2 = 0)"
    else:
        cause = "the formula has no positive optimum for gamma1 ≥ gamma2"
    return float(base), f"{name} is the base size, {base}: {cause}, so growing does not help."


def _beyond_leading_order(model: Model, rule: Rule, variable: Any) -> list[str]:
    """Note, also in the variable, if `steady_error` is lowest well away from the formula's size."""
    _, size, attrs = variable
    if attrs:
        return []
    inputs, outputs = model.students[0]
    sizes = size * np.geomspace(0.1, 10, 461)
    directions = model._ends[0] * np.sqrt(sizes * outputs / inputs)
    pairs = zip(sizes, directions, strict=True)
    lowest = sizes[np.argmin([theory.steady_error(rule, model._memory, *pair) for pair in pairs])]
    if abs(size / lowest - 1) < 0.1:
        return []
    attrs["note"] = (
        f"optimal_synapses = {size:.0f} is the leading order, which is rough here: steady_error "
        f"is lowest at N = {max(lowest, model._base_synapses):.0f}."
    )
    return [attrs["note"]]


def _failed_assumptions(model: Model, rule: Rule) -> list[str]:
    """Return the doubts that concern every student."""
    options = model._departures()
    options += ["label noise"] * bool(model.label_noise)
    doubts = []
    if model.network == "linear":
        options += ["your own data in place of a teacher and white inputs"] * (not model.teacher)
        examples, inputs = model._set_sizes[0], model._ends[0]
        if examples < _LEAST_EXAMPLES * inputs:
            doubts.append(
                f"The theory needs many more examples than inputs; {examples} for {inputs} inputs "
                f"are too few to trust it. Use at least {_LEAST_EXAMPLES * inputs}."
            )
    elif model.start != "expanded":
        options.append("independently drawn students")
    if options:
        doubts.append(f"The theory does not allow for {', '.join(options)}; do not trust it here.")
    if rule.gamma1 == 0:
        doubts.append("With gamma1 = 0 nothing is learnt: the error never settles at any size.")
    return doubts


def _default_error(model: Model, outputs: Array) -> Array:
    """Return E[F]/P of starting weights that are independent of the teacher."""
    inputs, scored = model._ends
    drawn = np.array([model.base or sizes for sizes in model.students])

    def variance(fan_in: Any) -> Any:
        return 1.0 if model.linear_weights == "gaussian" else 16 / fan_in

    active = np.minimum(drawn[:, 1], outputs)
    return inputs * (scored * variance(inputs) + active * variance(drawn[:, 0]))


def _linear_theory(
    model: Model, rule: Rule, request: PredictRequest, doubts: list[str]
) -> dict[str, Any]:
    """Return the corrected theory's variables, and add any doubt about single students."""
    inputs, scored = model._ends
    full = model.lift_error == "full"
    outputs = np.array([sizes[1] if full else scored for sizes in model.students])
    scale, rho = model._set_sizes[0] * model._error_factor, model._memory
    if request.initial_error is None:
        starts = _default_error(model, outputs)[:, None]
    else:
        given = request.initial_error
        starts = np.broadcast_to(given / scale, (len(outputs), given.shape[1]))
    directions, distances, steady, curves = inputs * outputs, [], [], []
    for n, d, start in zip(model.synapses, directions.tolist(), starts, strict=True):
        distances.append(theory.steady_distance(rule, rho, n, d))
        steady.append(scale * theory.steady_error(rule, rho, n, d))
        total = sum(theory.learning_curve(rule, rho, n, d, q, request.cycles) for q in start)
        curves.append(scale * total / len(start))
    steps = max(_LEAST_STEPS, 1 / (1 - rho) if rule.gamma2 else 0)
    failures = {
        f"would settle within {steps:.0f} steps T·gamma1 of the solution, not many": (
            np.less(distances, steps * rule.period * rule.gamma1)
        ),
        f"has fewer than {_LEAST_DIRECTIONS} directions (inputs × outputs) that change the error": (
            directions < _LEAST_DIRECTIONS
        ),
    }
    trusted = np.full(len(outputs), not doubts)
    for reason, failed in failures.items():
        trusted &= ~failed
        if failed.any():
            which = ", ".join(str(list(model.students[i])) for i in np.flatnonzero(failed))
            doubts.append(f"Do not trust the theory for {which}: the student {reason}.")
    if np.isnan(np.array(curves)).any():
        doubts.append(f"The curve is followed for {theory.MOST_FOLLOWED:.1e} cycles, then NaN.")
    return {
        "initial_error": ("network", scale * starts.mean(axis=1)),
        "steady_error": ("network", steady),
        "error": (("network", "cycle"), curves),
        "trusted": ("network", trusted),
    }
