"""Where runs end once they have left a plateau, and so which level marks their escape."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.integrate import LSODA

from tutee._settings import Array
from tutee.committee.theory.drift import Equations
from tutee.committee.theory.fixed_points import FixedPoint
from tutee.committee.theory.fluctuations import fluctuations

HORIZON = 300
"""In units of the fastest growth time; later counts as never."""

_NEGLIGIBLE = 0.02  # of the plateau's error
_NUDGE, _MOST_STEPS = 1e-3, 5000


class Floor(NamedTuple):
    """The lowest error that the N → ∞ equations reach from the plateau, and the state there."""

    plateau: FixedPoint
    error: float
    """0 if it is negligible beside the plateau's."""
    state: Array

    @property
    def halves(self) -> bool:
        """Whether the error gets clearly below half the plateau's."""
        return self.error < 0.45 * self.plateau.error

    @property
    def level(self) -> float:
        """The default: half the plateau's error, or failing that, half of the way down."""
        return (self.plateau.error + (0 if self.halves else self.error)) / 2

    def clearance(self, level: float, n_inputs: int) -> float:
        """Return by how many deviations of a run's error a level clears both ends; erf only."""
        ends: list[FixedPoint | Floor] = [self.plateau, self] if self.error else [self.plateau]
        jitters = [_error_variance(self.plateau.equations, end.state) / n_inputs for end in ends]
        return float(np.min(np.abs([end.error - level for end in ends]) / np.sqrt(jitters)))


def _error_variance(equations: Equations, state: Array) -> float:
    """Return N times the error's stationary variance at a fixed point, from its stable modes."""
    slopes = equations.expand(0.0, state, np.eye(len(state)))[1]
    least = 1e-6 * abs(slopes.drift).max()
    # The Schur vectors of the stable modes span a space that the flow keeps.
    T, U, count = linalg.schur(slopes.drift, sort=lambda real, imaginary: real < -least)
    Gamma = fluctuations(equations.system, state, 0, equations.stage.rates[0])[0]
    U, gradient = U[:, :count], slopes.errors[0] @ U[:, :count]
    S = linalg.solve_continuous_lyapunov(T[:count, :count], -U.T @ Gamma @ U)
    return max(gradient @ S @ gradient, 1e-300)


def floor(point: FixedPoint) -> Floor:
    """Follow both signs of some unstable directions, until the error is negligible or at rest."""
    equations, U = point.equations, point.unstable()[0]
    stop = HORIZON / np.linalg.eigvals(point.jacobian).real.max()
    mixes = np.random.default_rng(0).standard_normal((min(U.shape[1], 2), U.shape[1]))
    lowest = Floor(point, point.error, point.state)
    for mix in (*mixes, *-mixes):
        start = point.state + _NUDGE * U @ mix / np.linalg.norm(mix)
        solver = LSODA(
            lambda _, x: equations.at(0.0, x).drift, 0, start, stop, rtol=1e-6, atol=1e-8
        )
        for _ in range(_MOST_STEPS):
            solver.step()
            if (error := equations.at(0.0, solver.y).errors[0]) < _NEGLIGIBLE * point.error:
                return Floor(point, 0.0, solver.y)
            if error < lowest.error:
                lowest = Floor(point, error, solver.y.copy())
            if solver.status != "running" or not np.isfinite(error):
                break
    return lowest
