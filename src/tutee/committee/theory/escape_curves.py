"""The learning curves of finite networks through an escape, where the 1/N expansion fails.

`escape` says when each run leaves the plateau. The shift and the jitter of the stable modes come
from the 1/N theory. Curves are arrays [time, run].
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from tutee._progress import Progress
from tutee._settings import Array
from tutee.committee.system import System
from tutee.committee.theory import escape, runge_kutta
from tutee.committee.theory.escape import Growth, Samples

_JITTERS = 31
_LEAST_ERROR = 1e-13


def _errors(system: System, states: Array) -> Array:
    known, errors = np.isfinite(states).all(axis=1), np.full(len(states), np.inf)
    errors[known] = system.moments.errors(system.layout.unpack(states[known]))[:, 0]
    return errors.clip(_LEAST_ERROR)


def _log_errors(grown: Growth, samples: Samples, stop: float, bar: Progress) -> tuple[Array, Array]:
    """Follow samples until `stop`, or to rest. Return the times of the steps, and ln ε_g there."""
    equations, step = escape.for_many(grown, len(samples.states)), escape.time_step(grown)

    def rows() -> Iterator[Array]:
        alpha, states = samples
        while True:
            yield (errors := _errors(equations.system, states))
            if alpha > stop or errors.max() <= 100 * _LEAST_ERROR:
                return
            moved, alpha = runge_kutta.advance(equations, alpha, states, step), alpha + step
            if not abs(moved - states).max() > escape.rest_threshold(grown, alpha):
                return
            states = moved
            bar.pulse()

    logarithms = np.log(list(rows()))
    return samples.alpha + step * np.arange(len(logarithms)), logarithms


def _limit(grown: Growth, alpha: Array) -> Array:
    """Return the limit's error, which stays as it is once the fluctuations have taken over."""
    states = np.array([grown.path(min(time, grown.times[-1])) for time in alpha])
    return _errors(grown.point.equations.system, states)


def along_one_direction(
    grown: Growth, times: Array, level: float, alpha: Array, bar: Progress
) -> Array:
    """With one unstable direction, all runs follow one curve, and pass the level at `times`."""
    start = escape.nudged(grown)
    own_time = escape.passage_times(grown, *start, level, bar).item()
    steps, logarithms = _log_errors(grown, start, own_time + alpha[-1] - times.min(), bar)
    fall = np.interp(alpha[:, None] - times + own_time, steps, logarithms[:, 0] - logarithms[0, 0])
    return _limit(grown, alpha)[:, None] * np.exp(fall)


def of_samples(grown: Growth, samples: Samples, alpha: Array, bar: Progress) -> Array:
    """Follow each sample. Steps are too long for the first fall, so the limit's shape is kept."""
    steps, logarithms = _log_errors(grown, samples, alpha[-1], bar)
    logarithms = logarithms - np.log(_limit(grown, steps))[:, None]
    relative = np.array([np.interp(alpha, steps, column) for column in logarithms.T]).T
    return _limit(grown, np.minimum(alpha, steps[-1]))[:, None] * np.exp(relative)


def quantiles(grown: Growth, curves: Array, n_inputs: int, alpha: Array, levels: Array) -> Array:
    """Return quantiles of the error over runs, [level, time], with the stable modes' part added.

    From when the unstable modes begin to dominate the 1/N theory, its shift and its spread are held
    at the same part of the error. On a symmetric plateau they do not move the error to first order,
    so the spread holds for far longer.
    """
    size = np.trace(grown.covariances, axis1=1, axis2=2)
    seed = size[0] + abs(np.trace(grown.source)) / (2 * grown.rate)
    small = max(3 * seed, size[grown.times < 0.5 / grown.rate].max())
    limits, shifts, variances = grown.errors

    def relative(part: Array, largest: float) -> Array:
        early = np.logical_and.accumulate(size <= largest)
        ratios = part[early] / limits[early].clip(_LEAST_ERROR)
        return np.interp(alpha, grown.times[early], ratios)[:, None]

    shift = relative(shifts / n_inputs, small)
    deviation = relative(
        np.sqrt(variances.clip(0) / n_inputs), small * (100 if grown.point.reached else 1)
    )
    normals = ndtri((np.arange(_JITTERS) + 0.5) / _JITTERS)
    factors = (1 + shift) * np.exp(deviation * normals - deviation**2 / 2)
    return np.array(
        [np.quantile(np.outer(*each), levels) for each in zip(curves, factors, strict=True)]
    ).T
