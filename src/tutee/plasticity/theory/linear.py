"""The theory of linear networks: the best size, the learning curve, and when to trust them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial

import numpy as np
import xarray as xr

from tutee._settings import Array, Indices
from tutee.plasticity.networks.examples import Ends
from tutee.plasticity.theory import formulae
from tutee.plasticity.theory.base import PLAIN_RULE, BestSize, Findings, Theory, unbounded
from tutee.plasticity.theory.linear_curves import Starts, Student, drawn_start
from tutee.plasticity.theory.recursions import MOST_FOLLOWED

# Where the theory is trusted; verification/plasticity.py measures its error on both sides.
_LEAST_STEPS = 5  # r ≫ Tγ1; and r must also outlast the noise memory, 1/(1 − ρ) steps
_LEAST_EXAMPLES = 20  # for each input: P ≫ inputs
_LEAST_DIRECTIONS = 20  # d ≫ 1, so that r stays near its mean
_NEARBY = 0.1  # of a cycle's number
_MOST_NEGLECTED = 0.07  # of the 10% that `trusted` promises; the rest is for the estimate's error


def proportional(students: Iterable[Sequence[int]]) -> bool:
    """Tell whether linear students all have the same ratio of inputs to outputs, to 10%."""
    ratios = [inputs / outputs for inputs, outputs in students]
    return max(ratios) <= 1.1 * min(ratios)


class LinearTheory(Theory):
    """The published optima, and the corrected theory for a teacher on white inputs."""

    scope = PLAIN_RULE.plus('network = "linear"', 'start = "independent"')
    has_curve = True

    @property
    def _projected(self) -> bool:
        return self.parts.architecture.options.lift_error == "projected"

    def findings(self, cycles: Indices, initial_error: Array | None, C: float | None) -> Findings:
        found = Findings(self._optima(C), doubts=self.failed_assumptions())
        self._add_curves(found, cycles, initial_error)
        if self._projected:
            return found
        if not proportional(self.parts.students):
            found.doubts.insert(
                0,
                "optimal_synapses is for students that grow in inputs and outputs by the same "
                "factor, and these do not. Compare their steady_error instead.",
            )
        elif not found.doubts and not (best := found.optima["optimal_synapses"]).note:
            found.optima["optimal_synapses"] = self._beyond_leading_order(best.synapses)
        return found

    def failed_assumptions(self) -> list[str]:
        examples, inputs = self.parts.source.n_fitted, self.parts.source.ends.inputs
        if examples >= _LEAST_EXAMPLES * inputs:
            return super().failed_assumptions()
        too_few = (
            f"The theory needs many more examples than inputs; {examples} for {inputs} inputs "
            f"are too few to trust it. Use at least {_LEAST_EXAMPLES * inputs}."
        )
        return [too_few, *super().failed_assumptions()]

    def _optima(self, C: float | None) -> dict[str, BestSize]:
        rule = self.rule
        sizes = {"published_optimal_synapses": formulae.published_linear_optimum(rule)}
        if C is not None:
            sizes["curvature_optimal_synapses"] = formulae.linear_optimum_given(rule, C)
        sizes["optimal_synapses"] = formulae.corrected_optimum(rule)
        optima = self.attainable(sizes)
        if self._projected and rule.gamma2:
            optima["optimal_synapses"] = unbounded("optimal_synapses", "with the projected error")
        return optima

    def _beyond_leading_order(self, size: float) -> BestSize:
        """Return the formula's size, with a note if `steady_error` is lowest well away from it."""
        shape = Ends(*self.parts.students[0])
        sizes = size * np.geomspace(0.1, 10, 461)
        directions = self.parts.source.ends.inputs * np.sqrt(sizes * shape.outputs / shape.inputs)
        pairs = zip(sizes, directions, strict=True)
        lowest = sizes[np.argmin([formulae.steady_error(self.rule, n, d) for n, d in pairs])]
        if abs(size / lowest - 1) < 0.1:
            return BestSize(size)
        return BestSize(
            size,
            f"optimal_synapses = {size:.0f} is the leading order, which is rough here: "
            f"steady_error is lowest at N = {max(lowest, self.parts.base_synapses):.0f}.",
        )

    def _add_curves(self, found: Findings, cycles: Indices, initial_error: Array | None) -> None:
        """Add each student's errors and `trusted`, and any doubt about single students."""
        parts = self.parts
        scale = parts.source.n_fitted * parts.architecture.options.error_factor  # F over q
        # Effects of opposite sign cancel at single cycles, so the check looks to either side too.
        nearby = np.rint(np.outer([1, 1 - _NEARBY, 1 + _NEARBY], cycles)).astype(np.int64)
        followed = np.unique(nearby)
        asked_for = followed.searchsorted(cycles)
        drawn = cache(partial(drawn_start, parts, self.rule))
        initial, steady, curves = [], [], []
        doubted: dict[str, list[int]] = defaultdict(list)
        for index, shape in enumerate(parts.students):
            student = Student.of(parts, self.rule, shape)
            if initial_error is None:
                starts = drawn(parts.base or shape)
            else:
                errors = initial_error[index % len(initial_error)] / scale
                starts = Starts(errors, np.zeros_like(errors))
            curve = student.follow(starts, followed).error
            initial.append(scale * starts.mean.mean())
            steady.append(scale * student.steady_error)
            curves.append(scale * curve[asked_for])
            reasons = _out_of_range(student)
            if not (reasons or found.doubts):
                reasons = _unreliable(student, starts, followed, curve, parts.source.shared_teacher)
            for reason in reasons:
                doubted[reason].append(index)
        trusted = np.full(len(parts.students), not found.doubts)
        for reason, indices in doubted.items():
            trusted[indices] = False
            which = ", ".join(str(list(parts.students[i])) for i in indices)
            found.doubts.append(f"Do not trust the theory for {which}: {reason}.")
        if np.isnan(curves).any():
            found.doubts.append(f"The curve is followed for {MOST_FOLLOWED:.1e} cycles, then NaN.")
        found.variables |= {
            "initial_error": xr.Variable("network", initial),
            "steady_error": xr.Variable("network", steady),
            "error": xr.Variable(("network", "cycle"), curves),
            "trusted": xr.Variable("network", trusted),
        }


def _out_of_range(student: Student) -> list[str]:
    """Return the assumptions about one student that fail."""
    rule, reasons = student.rule, []
    steps = max(_LEAST_STEPS, 1 / (1 - rule.memory) if rule.gamma2 else 0)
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
    student: Student, starts: Starts, cycles: Indices, curve: Array, shared_teacher: bool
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
    if shared_teacher and starts.variance.any():
        for side in (-3, 3):  # standard deviations of the start, which the teachers mostly set
            start = (starts.mean + side * np.sqrt(starts.variance)).clip(0)
            other = student.follow(Starts(start, starts.variance), cycles).error
            if (abs(other / curve - 1) > _MOST_NEGLECTED).any():
                return [
                    "with shared_teacher the curve depends on the one teacher that the seed draws. "
                    "Give the runs' initial_error"
                ]
    return []
