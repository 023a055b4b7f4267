"""The ordering penalty's adaptive steepness during a run."""

import numpy as np

from tutee._kernels.compiler import helper, kernel
from tutee._kernels.generic import Real, Reals
from tutee._settings import Array
from tutee.committee.engines.plan import Chunk
from tutee.committee.moments.erf import averages
from tutee.committee.moments.erf.exact import ErfMoments
from tutee.committee.parts.step import BY_ERROR, CONSTANT, Products, Step, adapted_steepness
from tutee.committee.system import System


def adapts_in_kernel(system: System) -> bool | None:
    """Return `Group.adapts` for a compiled engine: only erf's averages are compiled."""
    return (system.step.adaptive != CONSTANT and isinstance(system.moments, ErfMoments)) or None


@helper
def erf_steepness(step: Step, rate: float, C: Reals, v: Reals, teacher_output: Array) -> Real:
    """Return β for erf units, from floats or lanes."""
    s = averages.signs(v, teacher_output)
    students = 0 if step.adaptive == BY_ERROR else len(v)
    means, I2 = averages.mean_products(C, s, students, step.label_noise**2)
    return adapted_steepness(step, rate, 0.5 * averages.quadratic(I2, s), means)


@kernel
def _steepness(step: Step, rate: float, error: float, means: Products) -> float:
    return adapted_steepness(step, rate, error, means)


def steepness_at(system: System, chunk: Chunk, states: Array) -> Array:
    """Return β at each state, for any unit and loss. It is not compiled, and so is far slower."""
    beta, moments = np.full(len(states), np.nan), system.moments
    with np.errstate(all="ignore"):
        for n in np.flatnonzero(np.isfinite(states).all(axis=1)):
            points = system.layout.unpack(states[n, None])
            if system.step.adaptive == BY_ERROR:
                errors, means = moments.errors(points), Products.zeros(1, system.K, system.D)
            else:
                errors, means = moments.means(points, chunk.task)
            here = Products(*(np.ascontiguousarray(part[0]) for part in means))
            beta[n] = _steepness(system.step, chunk.rates[0], errors[0, chunk.task], here)
    return beta
