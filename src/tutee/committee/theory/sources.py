"""What drives the 1/N corrections: one example's scatter, with synaptic noise and the sphere."""

from typing import NamedTuple

import numpy as np

from tutee._settings import Array
from tutee.committee.parts.layout import Layout
from tutee.committee.system import System


class Sources(NamedTuple):
    """The moments of φ, which is N times one step of the state."""

    covariance: Array
    """Γ."""
    shift: Array
    """H, the mean's term of order 1/N, but for the part in `Terms.shrinkage`."""


def sources(system: System, state: Array, task: int, rate: float) -> Sources:
    """Return Γ and H."""
    step, layout = system.step, system.layout
    mean, covariance, shift = system.expansion.scatter(system.constants(task), rate, state)
    if not (step.synaptic_noise or step.spherical):
        return Sources(covariance, shift)
    covariance = covariance + step.synaptic_noise**2 * layout.noise_covariance(state)
    if not step.spherical:
        return Sources(covariance, shift)
    mean = mean.copy()
    mean[layout.lengths] += step.synaptic_noise**2
    mean[layout.R] -= step.decay * state[layout.R]
    mean[layout.Q] -= 2 * step.decay * state[layout.Q]
    return _on_sphere(layout, state, mean, Sources(covariance, shift))


def _on_sphere(layout: Layout, state: Array, mean: Array, free: Sources) -> Sources:
    """Return the sources once each step is followed by the projection Π back to the lengths.

    With r_a = ΔQ_aa/Q_aa, and 0 for teachers, Π multiplies C_ab + ΔC_ab by
    1 − (r_a + r_b)/2 + 3(r_a² + r_b²)/8 + r_a r_b/4. Then Γ → Π′ΓΠ′ᵀ and H → Π′H + ½Π″:⟨φφᵀ⟩.
    """
    to_r = np.zeros((layout.D, layout.size))
    to_r[np.arange(layout.K), layout.lengths] = 1 / state[layout.lengths]
    a, b = layout.rows, layout.columns
    C, entries = state[layout.overlaps], np.arange(len(a))
    linear = np.eye(layout.size)
    linear[layout.overlaps] -= C[:, None] * (to_r[a] + to_r[b]) / 2
    linear[layout.lengths] = 0
    r_step = to_r @ (free.covariance + np.outer(mean, mean))
    r_r = r_step @ to_r.T
    shift = linear @ free.shift
    shift[layout.overlaps] += C * (3 * (r_r[a, a] + r_r[b, b]) / 8 + r_r[a, b] / 4)
    shift[layout.overlaps] -= (r_step[a, entries] + r_step[b, entries]) / 2
    shift[layout.lengths] = 0
    return Sources(linear @ free.covariance @ linear.T, shift)


def starting_covariance(system: System) -> Array:
    """Return S at α = 0, which is 0 but for a random start."""
    if system.start_variance is None:
        return np.zeros((system.P, system.P))
    layout = system.layout
    S = system.start_variance * layout.noise_covariance(system.start)
    in_Q = (layout.Q.start <= layout.entry) & (layout.entry < layout.Q.stop)
    S[in_Q] /= 2  # Q is quadratic in the draw, which halves its variance
    return S
