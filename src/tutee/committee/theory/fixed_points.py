"""The fixed point behind a plateau, and the directions in which it is unstable."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
from scipy import linalg, optimize

from tutee._errors import InputError
from tutee._progress import Progress
from tutee._settings import Array
from tutee.committee.system import System
from tutee.committee.theory import flow, limit
from tutee.committee.theory.drift import Equations
from tutee.committee.theory.errors import averages_for

_MOST_STEPS, _MOST_TRIES = 3000, 12


@dataclass(frozen=True)
class FixedPoint:
    """A zero of the drift."""

    equations: Equations
    state: Array
    jacobian: Array
    visited: float
    """The time at which the N → ∞ solution is closest to rest near it."""
    miss: Array
    """The solution's displacement from it at that time."""

    @property
    def reached(self) -> bool:
        """Whether the solution stays for ever, as from a symmetric start, or only passes by."""
        return bool((abs(self.miss @ self.unstable()[1]) < 1e-10).all())

    @cached_property
    def error(self) -> float:
        errors = self.equations.at(self.visited, self.state).errors
        return max(errors[self.equations.stage.task], 0.0)

    def unstable(self) -> tuple[Array, Array]:
        """Return orthonormal columns U that span the unstable directions, and W with WᵀU = I.

        Wᵀx is the part of a displacement x that grows.
        """
        least = 1e4 * averages_for(self.equations.system).tolerance * abs(self.jacobian).max()
        bases = []
        for matrix in (self.jacobian, self.jacobian.T):
            _, vectors, count = linalg.schur(matrix, sort=lambda real, imaginary: real > least)
            bases.append(vectors[:, :count])
        U, W = bases
        U = U * np.sign(U[abs(U).round(6).argmax(axis=0), np.arange(U.shape[1])])
        return U, W @ np.linalg.inv(U.T @ W)


def find(system: System, alpha: float | None, bar: Progress) -> FixedPoint:
    """Return the fixed point near the solution at `alpha`.

    By default it is the first unstable one that the solution slows down at, or else the one at
    which it ends.
    """
    if alpha is None and len(system.stages) > 1:
        raise InputError(
            "With a schedule or a switch the fixed points move. Use a constant learning_rate "
            "and one teacher, or give find_plateau an alpha."
        )
    stage = system.stages[system.stage_index(alpha or 0.0)]
    rate = float(stage.rate(alpha or 0.0))
    equations = Equations(system, replace(stage, rates=(rate, rate)))
    found = None
    try:
        guesses = _rests(equations, bar) if alpha is None else _visit(system, alpha, bar)
        for time, state in islice(guesses, _MOST_TRIES):
            if (root := _root(equations, state, bar)) is not None:
                found = FixedPoint(
                    equations, root, equations.jacobian(time, root), time, state - root
                )
                if found.unstable()[0].size:
                    break
    except limit.Breakdown:
        pass
    if found is None:
        remedy = system.remedy(
            "If it diverges, lower learning_rate; if its error shows a plateau, give find_plateau "
            "an alpha on it."
        )
        raise InputError(f"The N → ∞ solution passes no fixed point that could be found. {remedy}")
    return found


def _visit(system: System, alpha: float, bar: Progress) -> Iterator[tuple[float, Array]]:
    path = limit.Path(system.start)
    for step in limit.steps(system, alpha):
        path.append(step)
        bar.pulse()
    yield alpha, path(alpha)


def _rests(equations: Equations, bar: Progress) -> Iterator[tuple[float, Array]]:
    """Yield the times and states at which the solution is slowest, then the last."""
    system = equations.system
    unit = flow.natural_step(system, equations.stage)
    still = 100 * averages_for(system).tolerance / unit
    runaway = averages_for(system).largest_overlap * max(1, system.C.max())
    slowest, falling = (0.0, system.start), True
    speed = np.linalg.norm(equations.at(0.0, system.start).drift)
    for step in islice(limit.steps(system, 1e9 * unit), _MOST_STEPS):
        bar.pulse()
        if speed < still:
            break
        if abs(state := step.curve(step.stop)).max() > runaway:
            return
        speed, before = np.linalg.norm(equations.at(step.stop, state).drift), speed
        if falling and speed > before and slowest[0] > 0:
            yield slowest
        slowest, falling = (step.stop, state), bool(speed <= before)
    yield slowest


def _root(equations: Equations, guess: Array, bar: Progress) -> Array | None:
    """Return the zero of the drift that is near the guess, if weights can have it."""
    system = equations.system

    def drift(state: Array) -> Array:
        bar.pulse()
        return np.nan_to_num(equations.at(0.0, state).drift, nan=1e3)

    root = optimize.least_squares(
        drift,
        guess,
        lambda state: np.nan_to_num(equations.jacobian(0.0, state)),
        method="lm",
        xtol=1e-15,
        ftol=1e-15,
        gtol=1e-15,
        max_nfev=200,
    ).x
    residual = abs(drift(root)).max() * flow.natural_step(system, equations.stage)
    possible = np.linalg.eigvalsh(system.unpack(root)[0])[0] > -1e-6
    return root if possible and residual < 10 * averages_for(system).tolerance else None
