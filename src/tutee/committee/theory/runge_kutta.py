"""Many states carried along the N → ∞ equations at once, on a shared grid of times."""

import numpy as np

from tutee._settings import Array
from tutee.committee.parts.schedule import Stage
from tutee.committee.system import System
from tutee.committee.theory.equations import Equations

_MOST_HALVINGS = 10


def natural_step(system: System, stage: Stage) -> float:
    """Return a step in α that is short against the fastest relaxation that the model suggests."""
    step, start, rate = system.step, system.layout.start, stage.highest_rate
    longest = np.sqrt(start.C.diagonal().max())
    u = np.outer([longest, min(longest, 0.1)], np.linspace(-1.5, 1.5, 30))
    g, slope = system.student.evaluate(u + np.unique(start.bias[: system.K])[:, None, None])
    heads = (start.heads**2).sum(axis=1).max()
    outputs = max(heads, (system.tasks.teacher_outputs**2).sum(axis=1).max())
    learning = max(rate * system.largest_eigenvalue, step.bias_rate) * outputs * np.max(slope**2)
    second_layer = step.output_rate * system.K * np.mean(g[:, 0] ** 2)
    shrinking = 2 * step.decay + rate * step.beta**2 / 2
    return 0.4 / (learning + second_layer + shrinking + step.synaptic_noise**2 + 1e-12)


def advance(
    equations: Equations,
    alpha: float,
    states: Array,
    step: float,
    tolerance: float = np.inf,
    halvings: int = 0,
) -> Array:
    """Make one Runge-Kutta step of order 4. A row for which it is too long takes two halves.

    It is too long if it is close to unstable, or if the embedded formula of order 3 differs by
    more than `tolerance`, relative to the row's largest entry or to 1.
    """

    def drift(part: float, direction: Array | float) -> Array:
        return equations.at_many(alpha + part * step, states + part * step * direction).drift.T

    first = drift(0, 0)
    second = drift(0.5, first)
    third = drift(0.5, second)
    fourth = drift(1, third)
    result = states + step / 6 * (first + 2 * (second + third) + fourth)
    # Each stage's change is about step·rate/2 times the one before.
    change, next_change = abs(second - first).max(axis=1), abs(third - second).max(axis=1)
    hasty = ~(step * next_change <= step * change / 2 + 1e-6) & np.isfinite(first).all(axis=1)
    allowed = tolerance * np.maximum(abs(states).max(axis=1), 1)
    if (doubtful := ~hasty & (step * next_change > 4 * allowed)).any():  # the rest are well within
        at_end = equations.at_many(alpha + step, result[doubtful]).drift.T
        hasty[doubtful] = step / 6 * abs(at_end - fourth[doubtful]).max(axis=1) > allowed[doubtful]
    if hasty.any() and halvings < _MOST_HALVINGS:
        shorter = step / 2, tolerance, halvings + 1
        half = advance(equations, alpha, states[hasty], *shorter)
        result[hasty] = advance(equations, alpha + step / 2, half, *shorter)
    elif hasty.any():
        result[hasty] = np.nan
    return result
