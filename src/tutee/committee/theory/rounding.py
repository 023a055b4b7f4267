"""The time from which rounding, and no longer the model, decides the N → ∞ solution.

`symmetry` protects entries of the state that are exactly equal. Entries that differ by less than
the solver resolves have no such protection, and an unstable plateau magnifies whatever rounding
has made of their difference. So where entries come that close, the solution is followed a second
time under a push of the size of rounding, to see whether that shows.
"""

from collections import deque

import numpy as np

from tutee._settings import Array
from tutee.committee.system import System
from tutee.committee.theory import flow, limit
from tutee.committee.theory.errors import averages_for

_CLOSE = 1e5  # times the rounding of the averages
_SHOWS = 1e-2  # a change in an overlap, relative to the largest
_SETTLING_STEPS = 5  # entries that are equal by chance have parted after so many natural steps


class RoundingWatch:
    """Is shown each step of the solution, and then says how long it was safe from rounding."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._rounding = averages_for(system).rounding
        self._settled = [
            stage.start + _SETTLING_STEPS * flow.natural_step(system, stage)
            for stage in system.stages
        ]
        self._branch: limit.Branch | None = None
        self._since: dict[float, Array] = {}  # the solution from there on

    def see(self, step: limit.Step) -> None:
        """Note the first time that two free entries, or one and zero, are too close to tell."""
        if self._branch is None and step.stop >= self._settled[self._system.stage_index(step.stop)]:
            moving = step.end != 0  # an exact zero is safe
            sizes = np.sort(abs(step.end[moving]))
            if (np.diff(sizes, prepend=0) < _CLOSE * self._rounding * sizes[-1:]).any():
                direction = np.random.default_rng(0).standard_normal(len(moving)) * moving
                push = self._rounding * sizes[-1] * direction
                self._branch = limit.Branch(step.start, step.tied, step.begin, push)
        if self._branch is not None:
            self._since[step.stop] = step.end

    def safe_until(self) -> float:
        """Return the last time before the push shows; inf if it never does."""
        if self._branch is None:
            return np.inf
        last, unseen = self._branch.alpha, deque(self._since.items())
        try:
            for step in limit.steps(self._system, max(self._since), self._branch):
                while unseen and unseen[0][0] <= step.stop:
                    alpha, state = unseen.popleft()
                    change = abs(step.curve(alpha)[step.tied.kept] - state).max()
                    if change > _SHOWS * max(abs(state).max(), self._system.T.max()):
                        return last
                    last = alpha
        except limit.Breakdown:
            return last
        return np.inf
