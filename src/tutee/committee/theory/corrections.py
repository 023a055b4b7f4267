"""The 1/N corrections along the N → ∞ path: the state has mean a⁰ + m/N and covariance S/N.

With f the drift, L its Jacobian, and Γ and H from `fluctuations`,

    dS/dα = L S + S Lᵀ + Γ
    dm/dα = L m + ½ (S:∂²) f − ½ df/dα + H

These are Barber, Saad and Sollich's eqs. (12) and (13), carried to any η. The term −½ df/dα
accounts for steps being discrete.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.polynomial import chebyshev
from scipy.integrate import DOP853
from scipy.optimize import brentq

from tutee._settings import Array
from tutee.committee.rule import BY_GRADIENT, FIXED
from tutee.committee.system import Stage, System
from tutee.committee.theory.drift import Equations
from tutee.committee.theory.fluctuations import fluctuations, kick_covariance
from tutee.committee.theory.limit import Breakdown, Path

SMALLEST_RESOLVED_ERROR = 1e-9
"""Below it, rounding in the state spoils the ratio of the error's shift to the error."""

_TOLERANCE = 1e-11
_NODES = chebyshev.chebpts2(17)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))


@dataclass(frozen=True)
class Correction:
    """The corrections at one time, before division by N."""

    mean: Array
    covariance: Array
    errors: Array
    """ε⁰ against each teacher; the next three go with it."""
    error_shifts: Array
    error_variances: Array
    error_slopes: Array
    drift: Array


@dataclass(frozen=True)
class Span:
    """One step of the solver. `at` is valid until the next span is asked for."""

    start: float
    stop: float
    task: int
    at: Callable[[float], Correction]


def spans(system: System, path: Path, stop: float, n_inputs: int) -> Iterator[Span]:
    """Yield the corrections from 0 to `stop`, beginning with a span of no length.

    `n_inputs` matters only where a stage begins between two examples.
    """
    S = np.zeros((system.P, system.P))
    if (start := system.model.start) is not None:
        S = start.variance * kick_covariance(system, system.C)
        S[system.K * system.M :] /= 2  # Q is quadratic in the draw, which halves its variance
    y = np.concatenate([S.ravel(), np.zeros(system.P)])
    follower = _Follower(system, system.stages[0], path)
    yield Span(0.0, 0.0, follower.stage.task, partial(follower.correction, y=y))
    for stage in system.stages:
        if stage.start >= stop:
            return
        before, follower = follower.equations, _Follower(system, stage, path)
        # The stage really begins after a whole number of examples.
        late, state = np.rint(stage.start * n_inputs) - stage.start * n_inputs, path(stage.start)
        drifts = [each.at(stage.start, state).drift for each in (before, follower.equations)]
        y[-system.P :] += late * (drifts[0] - drifts[1])
        end = min(stage.stop, stop)
        final = path.step_at(end)
        moving = final.start if final.learnt else end
        for first, last in pairwise([stage.start, *follower.kinks(moving), moving]):
            if first > stage.start:
                y[-system.P :] += follower.jump_at_kink(first, y)
            yield from follower.spans(first, last, y)
        if moving < end:
            yield Span(moving, end, stage.task, partial(follower.correction, y=y))


class _Follower:
    """Follows y = (S, m) through one stage."""

    def __init__(self, system: System, stage: Stage, path: Path) -> None:
        self.system, self.stage, self.path = system, stage, path
        self.equations = Equations(system, stage)
        self.scale = max(*stage.rates, system.rule.output_rate, system.rule.synaptic_noise)

    def _split(self, y: Array) -> tuple[Array, Array]:
        P = self.system.P
        S = y[:-P].reshape(P, P)
        twinned = self.system.twinned
        return twinned(twinned((S + S.T) / 2).T), twinned(y[-P:])

    def correction(self, alpha: float, y: Array) -> Correction:
        S, m = self._split(y)
        value, gradient, curvature = self.equations.expand(alpha, self.path(alpha), S)
        slopes = gradient.errors
        shifts, variances = slopes @ m + curvature.errors / 2, (slopes @ S * slopes).sum(axis=1)
        return Correction(m, S, value.errors, shifts, variances, slopes @ value.drift, value.drift)

    def _slope(self, alpha: float, y: Array, sources: Array) -> Array:
        if not np.isfinite(y).all():
            return y  # a trial step that the solver will reject
        S, m = self._split(y)
        Gamma, H = self._split(sources)
        state = self.path(alpha)
        value, gradient, curvature = self.equations.expand(alpha, state, S)
        L, LS = gradient.drift, gradient.drift @ S
        change = L @ value.drift + self._explicit_change(alpha, state)
        dm = L @ m + (curvature.drift - change) / 2 + H + value.shrinkage
        return np.concatenate([(LS + LS.T + Gamma).ravel(), dm])

    def _explicit_change(self, alpha: float, state: Array) -> Array | float:
        """Return ∂f/∂α, which a schedule causes."""
        stage = self.stage
        if stage.steady:
            return 0.0
        step = 1e-7 * (stage.stop - stage.start)
        before, after = max(alpha - step, stage.start), min(alpha + step, stage.stop)
        rise = self.equations.at(after, state).drift - self.equations.at(before, state).drift
        return rise / (after - before)

    def spans(self, start: float, stop: float, y: Array) -> Iterator[Span]:
        """Yield spans, and keep `y` up to date."""
        step = None
        for first, last, sources in self._panels(start, stop):
            solver = DOP853(
                lambda alpha, y, sources=sources: self._slope(alpha, y, sources(alpha)),
                first,
                y.copy(),
                last,
                rtol=_TOLERANCE,
                atol=self._allowance(first, y),
                first_step=step and min(step, last - first),
            )
            while solver.status == "running":
                solver.atol, step = self._allowance(solver.t, y), solver.h_abs
                solver.step()
                if solver.status == "failed":
                    raise Breakdown(solver.t, diverged=False)
                y[:], dense = solver.y, solver.dense_output()
                yield Span(
                    solver.t_old,
                    solver.t,
                    self.stage.task,
                    lambda alpha, dense=dense: self.correction(alpha, dense(alpha)),  # type: ignore[misc]
                )
                if solver.t < stop and self._stationary(solver.t, y, solver.f):
                    yield Span(solver.t, stop, self.stage.task, partial(self.correction, y=y))
                    return

    def _stationary(self, alpha: float, y: Array, slope: Array) -> bool:
        """Tell whether the limit has come to rest, and the corrections have too."""
        still = abs(slope).max() <= 10 * _TOLERANCE * self.scale * abs(y).max()
        return still and self.stage.steady and self.path.step_at(alpha).resting

    def _allowance(self, alpha: float, y: Array) -> float:
        """Errors count against the largest entry: rounding leaks from it into all the others."""
        tolerance = _TOLERANCE
        if self.system.rule.adaptive != FIXED:
            error = self.equations.at(alpha, self.path(alpha)).errors[self.stage.task]
            tolerance = max(tolerance, 1e-13 / max(error, SMALLEST_RESOLVED_ERROR))
        return tolerance * (abs(y).max() + 1e-5 * self.scale + 1e-100)

    def _panels(
        self, start: float, stop: float
    ) -> Iterator[tuple[float, float, Callable[[float], Array]]]:
        """Yield intervals with Chebyshev interpolants of (Γ, H), which are dear but smooth."""

        def sources(alpha: float) -> Array:
            state, rate = self.path(alpha), self.stage.rate(alpha)
            Gamma, H = fluctuations(self.system, state, self.stage.task, rate)
            return np.concatenate([Gamma.ravel(), H])

        def path_step(alpha: float) -> float:
            step = self.path.step_at(np.nextafter(alpha, np.inf))
            return step.stop - step.start

        width, left = (
            16 * max(path_step(start), path_step(start + path_step(start))),
            sources(start),
        )
        while start < stop:
            end = stop if start + 1.2 * width > stop else start + width
            middle, half = (start + end) / 2, (end - start) / 2
            values = np.array([left, *(sources(middle + half * x) for x in _NODES[1:])])
            series = _TO_COEFFICIENTS @ values
            allowed = 3e-8 * abs(values).max(axis=1).min() + 1e-12 * self.scale**2 + 1e-100
            excess = abs(series[-2:]).max() / allowed
            width = 2 * half * np.clip(0.85 * max(excess, 1e-9) ** (-1 / 12), 0.3, 3)
            if excess > 1 and 2 * half > path_step(start):
                width = min(width, 1.6 * half)  # short enough not to be stretched to `stop` again
                continue

            def curve(alpha: float, c: Array = series, m: float = middle, h: float = half) -> Array:
                angle = np.arccos(min(max((alpha - m) / h, -1), 1))
                return np.cos(np.arange(len(c)) * angle) @ c

            yield start, end, curve
            start, left, width = end, values[-1], max(width, path_step(end))

    def _growth(self, alpha: float) -> Array:
        return self.equations.at(alpha, self.path(alpha)).growth

    def kinks(self, stop: float) -> list[float]:
        """Return the times at which the gradient rule's |dQ_ii/dτ| passes through zero."""
        if self.system.rule.adaptive != BY_GRADIENT:
            return []
        start = self.stage.start
        times = [start, *(t for t in self.path.ends if start < t < stop), stop]
        values = np.array([self._growth(t) for t in times])
        crossed = (values[:-1] * values[1:] < 0) & (abs(values[:-1] - values[1:]) > 1e-9)
        roots = {
            brentq(lambda alpha, i=i: self._growth(alpha)[i], times[n], times[n + 1])
            for n, i in np.argwhere(crossed)
        }
        return sorted(roots - {start, stop})

    def jump_at_kink(self, alpha: float, y: Array) -> Array:
        """Return what m gains while the ensemble straddles a zero of x = dQ_ii/dτ.

        The mean of |x| exceeds |mean x| by an amount whose integral is Var(x)/|dx/dα|.
        """
        S, state, rule = self._split(y)[0], self.path(alpha), self.system.rule
        value, gradient, _ = self.equations.expand(alpha, state, S)
        slope = gradient.growth[abs(value.growth).argmin()]
        excess = slope @ S @ slope / abs(slope @ value.drift)
        # β is inversely proportional to Σ|x|, so the response to Σ|x| is that to β.
        steeper = Equations(self.system, self.stage, rule._replace(beta=rule.beta * (1 + 1e-6)))
        response = (steeper.at(alpha, state).drift - value.drift) / 1e-6
        return -response * excess / max(abs(value.growth).sum(), 1e-7)
