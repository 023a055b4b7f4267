"""`predict`: the best size, the error at which learning settles, and when to doubt them."""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tutee._errors import InputError
from tutee._results import provenance, require_memory, warn
from tutee._settings import Array
from tutee.plasticity import linear_curves, theory
from tutee.plasticity.datasets import dataset
from tutee.plasticity.linear_curves import Starts, Student
from tutee.plasticity.model import Model
from tutee.plasticity.own_model import OwnModel
from tutee.plasticity.recursions import MOST_FOLLOWED
from tutee.plasticity.request import PredictRequest, require_model
from tutee.plasticity.rules import Rule, three_term

# Where the theory is trusted; verification/plasticity.py measures its error on both sides.
_LEAST_STEPS = 5  # r ≫ Tγ1; and r must also outlast the noise memory, 1/(1 − ρ) steps
_LEAST_EXAMPLES = 20  # for each input: P ≫ inputs
_LEAST_DIRECTIONS = 20  # d ≫ 1, so that r stays near its mean
_NEARBY = 0.1  # of a cycle's number
_MOST_NEGLECTED = 0.07  # of the 10% that `trusted` promises; the rest is for the estimate's error


def predict(
    model: Model,
    *,
    cycles: ArrayLike | Mapping[str, Any] = 0,
    initial_error: ArrayLike | None = None,
    curvature_ratio: float | None = None,
) -> xr.Dataset:
    """Return `published_optimal_synapses` and, for linear networks, the corrected theory.

    That is `optimal_synapses`, the stationary `steady_error` (network), the curve `error`
    (network, cycle), and `trusted` (network). Where that is true, the mean error of the runs lies
    within 10% of both; where it is false, a warning says why. Sigmoid networks have no verified
    closed form.

    An optimal size is never below the base size N0, and is inf where larger is always better.
    Its attribute `note`, repeated as a warning, then gives the reason.

    Args:
        cycles: the last cycle of the curve, or the list of its cycles.
        initial_error: F at cycle 0: one value, or one for each student, or a simulation's
            `initial_error` (network, replica), whose curves are then averaged. By default the
            curve is averaged over the starts that the model draws and pre-trains.
        curvature_ratio: a measured C = ĝᵀHĝ/Tr H, which adds `curvature_optimal_synapses`.

    Examples:
        >>> rule = Rule(gamma1=0.05, gamma2=1, gamma3=0.05)
        >>> best = predict(Model(network="linear", teacher=[10, 5], students=[[40, 20]], rule=rule))
        >>> round(best.published_optimal_synapses.item()), round(best.optimal_synapses.item())
        (399, 770)
    """
    request = PredictRequest(
        cycles=cycles,
        initial_error=_of_students(model, initial_error),
        curvature_ratio=curvature_ratio,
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


def _of_students(model: Model, errors: Any) -> Any:
    """Return errors that name their students in the order of the model's."""
    if not isinstance(errors, xr.DataArray) or not getattr(errors.coords.get("layers"), "ndim", 0):
        return errors
    known = errors.layers.values.tolist()
    wanted = [str(list(sizes)) for sizes in require_model(model).students]
    if len(known) == 1:
        return errors  # one student's stand for all
    if missing := [label for label in wanted if label not in known]:
        raise InputError(
            f"initial_error is of the students {', '.join(known)}, and has none for {missing[0]}. "
            "Give its values to take them in order."
        )
    return errors.isel({errors.layers.dims[0]: [known.index(label) for label in wanted]})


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
    return float(base), f"{name} is the base size, {base}: {cause}, so it favours no larger size."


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


def _linear_theory(
    model: Model, rule: Rule, request: PredictRequest, doubts: list[str]
) -> dict[str, Any]:
    """Return the corrected theory's variables, and add any doubt about single students."""
    examples, cycles, given = model._set_sizes[0], request.cycles, request.initial_error
    scale = examples * model._error_factor
    variables: dict[str, list[Any]] = {"initial_error": [], "steady_error": [], "error": []}
    doubted: dict[str, list[int]] = defaultdict(list)
    # Effects of opposite sign cancel at single cycles, so the check looks to either side too.
    nearby = np.rint(np.outer([1, 1 - _NEARBY, 1 + _NEARBY], cycles)).astype(np.int64)
    followed, places = np.unique(nearby, return_inverse=True)
    drawn = cache(partial(linear_curves.drawn_start, model, rule))
    for index, sizes in enumerate(model.students):
        student = Student.of(model, rule, sizes)
        if given is None:
            starts = drawn(model.base or sizes)
        else:
            errors = given[index % len(given)] / scale
            starts = Starts(errors, np.zeros_like(errors))
        curve = student.follow(starts, followed).error
        variables["initial_error"].append(scale * starts.mean.mean())
        variables["steady_error"].append(scale * student.steady_error)
        variables["error"].append(scale * curve[places[0]])
        reasons = _out_of_range(student)
        if not (reasons or doubts):
            reasons = _unreliable(model, student, starts, followed, curve)
        for reason in reasons:
            doubted[reason].append(index)
    trusted = np.full(len(model.students), not doubts)
    for reason, indices in doubted.items():
        trusted[indices] = False
        which = ", ".join(str(list(model.students[i])) for i in indices)
        doubts.append(f"Do not trust the theory for {which}: {reason}.")
    if np.isnan(variables["error"]).any():
        doubts.append(f"The curve is followed for {MOST_FOLLOWED:.1e} cycles, then NaN.")
    dims = {"error": ("network", "cycle")}
    found = {name: (dims.get(name, "network"), values) for name, values in variables.items()}
    return found | {"trusted": ("network", trusted)}


def _out_of_range(student: Student) -> list[str]:
    """Return the assumptions about one student that fail."""
    rule, reasons = student.rule, []
    steps = max(_LEAST_STEPS, 1 / (1 - student.memory) if rule.gamma2 else 0)
    if student.steady_distance < steps * rule.period * rule.gamma1:
        reasons.append(
            f"the student would settle within {steps:.0f} steps T·gamma1 of the solution, not many"
        )
    if student.directions < _LEAST_DIRECTIONS:
        reasons.append(
            f"the student has fewer than {_LEAST_DIRECTIONS} directions (inputs × outputs) that "
            "change the error"
        )
    return reasons


def _unreliable(
    model: Model, student: Student, starts: Starts, cycles: Any, curve: Array
) -> list[str]:
    """Return why the runs' mean may be over 10% from this student's curve or steady error."""
    if np.isnan(curve).any():
        return ["the curve does not reach the last cycle"]
    if abs(student.renormalised().steady_error / student.steady_error - 1) > _MOST_NEGLECTED:
        return ["the student has too few synapses for so long a noise memory"]
    change = student.neglected(starts, cycles, curve)
    if (change > _MOST_NEGLECTED).any():
        first, last = cycles[change > _MOST_NEGLECTED][[0, -1]]
        when = f"around cycle {first}" if first == last else f"around cycles {first} to {last}"
        return [
            f"{when}, effects that the theory neglects (few directions, inputs that are not quite "
            f"white) may move the mean error by {change.max():.0%}"
        ]
    if model.shared_teacher and starts.variance.any():
        for side in (-3, 3):  # standard deviations of the start, which the teachers mostly set
            start = (starts.mean + side * np.sqrt(starts.variance)).clip(0)
            other = student.follow(Starts(start, starts.variance), cycles).error
            if (abs(other / curve - 1) > _MOST_NEGLECTED).any():
                return [
                    "with shared_teacher the curve depends on the one teacher that the seed draws. "
                    "Give the runs' initial_error"
                ]
    return []
