"""The spectral theory of linear networks: the best size, the curves, and when to trust them."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cache

import numpy as np
import xarray as xr

from tutee._errors import InputError
from tutee._settings import Array, Indices
from tutee.plasticity.networks.base import Shape
from tutee.plasticity.options import OWN_DATA, STARTS
from tutee.plasticity.rules import three_term
from tutee.plasticity.theory import formulae
from tutee.plasticity.theory.base import PLAIN_RULE, BestSize, Findings, Question, Theory, unbounded
from tutee.plasticity.theory.minima import Widening, best_compensation, best_size
from tutee.plasticity.theory.starts import LinearTask, Starts
from tutee.plasticity.theory.steady import Dynamics
from tutee.plasticity.theory.student import MOST_NEGLECTED, Student, out_of_range

_NEARBY = 0.1  # of a cycle's number
_FEW_EXAMPLES = 5  # for each input: below it, the spectrum differs much between replicas
_OTHER_SPLITS = 4
_MORE_STARTS = 8  # times as many, for a curve of drawn runs
_OPTIMAL = "optimal_synapses"


class LinearTheory(Theory):
    """The published optima, and the spectral theory for a teacher or for own data."""

    scope = PLAIN_RULE.plus('network = "linear"', *STARTS, *OWN_DATA)
    has_curve = True

    def findings(self, question: Question) -> Findings:
        task, rule = LinearTask(self.parts, question.seed), self.rule
        if not len(task.h):
            raise InputError("inputs are all zero, so no weight changes the error.")
        sizes = {"published_optimal_synapses": formulae.published_linear_optimum(rule)}
        if (C := question.curvature_ratio) is not None:
            sizes["curvature_optimal_synapses"] = formulae.linear_optimum_given(rule, C)
        found = Findings(self.attainable(sizes), doubts=self.failed_assumptions())
        if (least := task.floor_with_dropped_modes()) < (1 - MOST_NEGLECTED) * task.floor:
            found.doubts.append(
                "The inputs vary over a million times less in some directions than in others, and "
                "the theory leaves those out; do not trust it here. With them, minimum_error "
                f"would be {self._factor * least:.4g}. Standardise the inputs."
            )
        students = [self._student(task, shape) for shape in self.parts.students]
        in_scope = not self.parts.neglected_by(self.scope)
        self._add_curves(found, students, question)
        self._add_compensation(found, students, question.compensation_cosine, in_scope)
        self._add_best_size(found, task)
        return found

    @property
    def _factor(self) -> float:
        return self.parts.architecture.options.error_factor

    def _student(self, task: LinearTask, shape: Shape) -> Student:
        return Student(task, Dynamics.of(self.rule, math.prod(shape)), task.scored(shape))

    def _add_best_size(self, found: Findings, task: LinearTask) -> None:
        rule, students, base = self.rule, self.parts.students, self.parts.base_synapses
        projected = self.parts.architecture.options.lift_error == "projected"
        widening = Widening.through(students)
        if widening is None and not projected:
            found.doubts.insert(
                0,
                "optimal_synapses is for students that grow in inputs and outputs by the same "
                "factor, and these do not. Compare their steady_error instead.",
            )
        widening = widening or Widening.in_proportion(students)
        if rule.gamma2 and projected:
            best = unbounded(_OPTIMAL, "with the projected error")
        elif rule.gamma2 and widening.power == 0:
            best = unbounded(_OPTIMAL, "if only the inputs grow, and not both by the same factor")
        elif not (rule.gamma2 and rule.gamma3):
            best = self.attainable({_OPTIMAL: formulae.leading_optimum(rule)})[_OPTIMAL]
        elif (size := best_size(rule, task.h, widening, base)) > base:
            best = BestSize(size, layers=widening.nearest(size))
        else:
            cause = "the steady error rises from there on, so it favours no larger size"
            best = BestSize(float(base), f"{_OPTIMAL} is the base size, {base}: {cause}.")
        found.optima[_OPTIMAL] = best

    def _add_compensation(
        self, found: Findings, students: list[Student], cosine: float, in_scope: bool
    ) -> None:
        rows = []
        for student in students:
            best = best_compensation(student.dynamics, student.modes, cosine)
            floor = student.task.floor
            if best is None:
                rows.append((0.0, 0.0, self._factor * floor, in_scope))
                continue
            trusted = in_scope and not out_of_range(best.state, self.rule.memory)
            error = self._factor * (floor + best.state.excess)
            rows.append((best.descent / self.rule.period, best.ratio, error, trusted))
        names = ("optimal_gamma1", "optimal_ratio", "least_error", "compensation_trusted")
        for name, values in zip(names, zip(*rows, strict=True), strict=True):
            found.variables[name] = xr.Variable("network", np.array(values))

    def _add_curves(self, found: Findings, students: list[Student], question: Question) -> None:
        """Add each student's errors and `trusted`, and any doubt about single students."""
        parts, cycles = self.parts, question.cycles
        # Effects of opposite sign cancel at single cycles, so the check looks to either side too.
        nearby = np.rint(np.outer([1, 1 - _NEARBY, 1 + _NEARBY], cycles)).astype(np.int64)
        followed, begin = np.unique(nearby), _Beginnings(question, self._factor)
        initial, curves = [], []
        doubted: dict[str, list[int]] = defaultdict(list)
        for index, student in enumerate(students):
            starts = begin.of(student.task, index)
            curve = student.curve(starts, followed)
            initial.append(student.task.floor + starts.totals.mean())
            curves.append(curve[followed.searchsorted(cycles)])
            if student.steady is None:
                continue
            reasons = out_of_range(student.steady, self.rule.memory)
            if not (reasons or found.doubts):
                unknowns = self._unknowns(student, index, begin, cycles, curves[-1])
                reasons = _unreliable(student, starts, followed, curve)
                if reasons and not unknowns:
                    drawn = student.drawn_curve(begin.many_of(student.task, index), cycles)
                    if drawn is not None:
                        curves[-1], reasons = np.where(cycles > 0, drawn, curves[-1]), []
                reasons = reasons or unknowns
            for reason in reasons:
                doubted[reason].append(index)
        trusted = np.full(len(students), not found.doubts)
        for reason, indices in doubted.items():
            trusted[indices] = False
            which = ", ".join(str(list(parts.students[i])) for i in indices)
            found.doubts.append(f"Do not trust the theory for {which}: {reason}.")
        if np.isnan(curves).any():
            found.doubts.append("The curve is followed for millions of steps at most, then NaN.")
        relaxation = [each.steady.relaxation if each.steady else math.inf for each in students]
        steady = [student.steady_error for student in students]
        found.variables |= {
            "initial_error": xr.Variable("network", self._factor * np.array(initial)),
            "steady_error": xr.Variable("network", self._factor * np.array(steady)),
            "error": xr.Variable(("network", "cycle"), self._factor * np.array(curves)),
            "minimum_error": xr.Variable((), self._factor * students[0].task.floor),
            "relaxation_cycles": xr.Variable("network", relaxation),
            "trusted": xr.Variable("network", trusted),
        }

    def _unknowns(
        self, student: Student, index: int, begin: "_Beginnings", cycles: Indices, curve: Array
    ) -> list[str]:
        """Return what the theory has not been told, if that could change its curve."""
        task, source, question = student.task, self.parts.source, begin.question
        starts = begin.of(task, index)

        def differs(other: Array | float, ours: Array | float = curve) -> bool:
            return bool(np.any(np.abs(other - ours) > MOST_NEGLECTED * ours))

        least = 0.999 * task.floor - task.rounding
        if question.initial_error is not None and (begin.given(index) < least).any():
            return ["initial_error is below minimum_error, which no weights can reach"]
        if source.shared_teacher and starts.sampled and question.seed is None:
            extremes = (Starts(starts.errors[[side]]) for side in (0, -1))
            if any(differs(student.curve(each, cycles)) for each in extremes):
                return [
                    "with shared_teacher the curve depends on the one teacher that the seed draws. "
                    "Give the seed, or the runs' initial_error"
                ]
        if not begin.is_predictable(task, index):
            halved, doubled = (Starts(factor * starts.errors) for factor in (0.5, 2))
            if differs(student.curve(halved, cycles)) or differs(student.curve(doubled, cycles)):
                return [
                    "the theory does not hold for the pre-training of the base, and so does not "
                    "know the start. Give initial_weights, or set pretraining = 0"
                ]
        if task.own is None:
            few = source.n_fitted < _FEW_EXAMPLES * source.ends.inputs
            if few and differs(curve[cycles > 0], student.steady_error):
                return ["there are too few examples for the replicas to learn at one speed"]
            return []
        if begin.is_foreign(task, index):
            other = task.at_zero().scaled_to(starts.totals, task.h)
            if differs(student.curve(other, cycles)):
                return [
                    "initial_error is not that of the model's start, and on these data the curve "
                    "depends on more than the error. Give initial_weights"
                ]
        if question.seed is None and source.split is not None and source.split.is_random:
            for seed in range(1, 1 + _OTHER_SPLITS):
                other_task = begin.task(task, seed)
                twin = self._student(other_task, self.parts.students[index])
                again = twin.curve(begin.of(other_task, index), cycles)
                if differs(2 * again - curve) or differs(
                    2 * twin.steady_error - student.steady_error, student.steady_error
                ):
                    return ["the error depends on which rows are held out. Give the seed"]
        return []


class _Beginnings:
    """The starts that a question means, for each student. What students share is computed once."""

    def __init__(self, question: Question, factor: float) -> None:
        self.question, self._factor = question, factor
        self._drawn: Callable[..., Starts] = cache(LinearTask.drawn)
        self.task = cache(lambda like, seed: LinearTask(like.parts, seed))
        self.of = cache(self._of)

    def given(self, index: int) -> Array:
        """Return a student's `initial_error`, as plain sums of squares."""
        errors = self.question.initial_error
        assert errors is not None
        return errors[index % len(errors)] / self._factor

    def _of(self, task: LinearTask, index: int) -> Starts:
        shape, weights = task.parts.students[index], self.question.initial_weights
        if weights is None:
            starts = self._drawn(task, task.parts.base or shape)
        else:
            starts = task.given(shape, weights[index], per_replica=self.question.per_replica)
        if self.question.initial_error is None:
            return starts
        excess = self.given(index) - task.floor
        return starts.scaled_to(np.where(excess > task.rounding, excess, 0), task.h)

    def many_of(self, task: LinearTask, index: int) -> Starts:
        """Return the same starts, as a larger sample if they are the model's own for a teacher."""
        given = self.question.initial_weights, self.question.initial_error
        if task.own or any(each is not None for each in given):
            return self.of(task, index)
        return self._drawn(task, task.parts.base or task.parts.students[index], _MORE_STARTS)

    def is_predictable(self, task: LinearTask, index: int) -> bool:
        """Tell whether the theory holds for any pre-training that it has to follow."""
        parts, question = task.parts, self.question
        told = question.initial_error is not None and task.own is None  # the modes are then alike
        if not parts.pretraining or told or question.initial_weights is not None:
            return True
        shape, rule = parts.base or parts.students[index], three_term(parts.rule)
        earlier = task.pretraining
        if earlier is not task and len(earlier.h) < parts.source.ends.inputs:
            return False  # the task's modes reach into directions that were never trained
        steady = Student(earlier, Dynamics.of(rule, math.prod(shape)), task.scored(shape)).steady
        return steady is None or not out_of_range(steady, rule.memory)

    def is_foreign(self, task: LinearTask, index: int) -> bool:
        """Tell whether given errors, without weights, cannot have come from the model's start."""
        if self.question.initial_error is None or self.question.initial_weights is not None:
            return False
        ours = self._drawn(task, task.parts.base or task.parts.students[index]).totals
        theirs = self.given(index) - task.floor
        allowed = 4 * ours.std() / math.sqrt(len(theirs)) + 0.1 * ours.mean() + task.rounding
        identical = np.ptp(theirs) <= 1e-9 * theirs.max() and ours.any()
        return bool(identical or abs(theirs.mean() - ours.mean()) > allowed)


def _unreliable(student: Student, starts: Starts, cycles: Indices, curve: Array) -> list[str]:
    """Return why the runs' mean may be over 10% from this student's curve."""
    if np.isnan(curve).any():
        return ["the curve does not reach the last cycle"]
    change = student.neglected(starts, cycles, curve)
    if not (bad := ~(change <= MOST_NEGLECTED)).any():
        return []
    first, last = cycles[bad][[0, -1]]
    when = f"around cycle {first}" if first == last else f"around cycles {first} to {last}"
    return [
        f"{when}, the scatter between runs with so few directions, which the curve neglects, may "
        f"move the mean error by {change.max():.0%}"
    ]
