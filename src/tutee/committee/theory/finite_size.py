"""The 1/N corrections for one N at the requested times, and the time up to which they hold."""

import numpy as np

from tutee._progress import Progress
from tutee._settings import Array
from tutee.committee.system import System
from tutee.committee.theory.corrections import SMALLEST_RESOLVED_ERROR, Correction, spans
from tutee.committee.theory.limit import Breakdown, Path

_LARGEST_VARIANCE = 1e12  # past it `min_inputs` is reported as infinite
# A correlation whose variance exceeds both of these has drifted, not just jittered. Among 173
# random models, every trusted error that was clearly over 3% off had passed them.
_WIDE_SCALED, _WIDE = 2.5, 0.1**2  # before and after division by N
_PROBES = np.linspace(0, 1, 5)[1:]  # where in each step the trust is checked


class FiniteSize:
    """Collects the corrections. What is never reached stays NaN, with infinite `min_inputs`."""

    def __init__(self, system: System, alpha: Array, n_inputs: int, rounding: Array) -> None:
        self.system, self.alpha, self.n_inputs, self._rounding = system, alpha, n_inputs, rounding
        count, P = len(alpha), system.P
        self.error_shift, self.error_std = np.full((2, count, len(system.teacher_outputs)), np.nan)
        self.shift, self.direction = np.full((2, count, P), np.nan)
        self.covariance = np.full((count, P, P), np.nan)
        self.variance, self.min_inputs = np.full(count, np.nan), np.full(count, np.inf)
        self.trusted_until = self._wide_from = np.inf
        self._needed = self._largest_variance = 0.0
        self._last = 0.0, 0.0  # the time last looked at, and the N that it needed

    def follow(self, path: Path, bar: Progress) -> None:
        """Fill everything in.

        Trust is checked between the requested times too: during an escape the shift changes
        sign, and may look small at any one time.
        """
        done = 0
        try:
            for span in spans(self.system, path, path.ends[-1], self.n_inputs):
                reached = int(self.alpha.searchsorted(span.stop, side="right"))
                probes = np.minimum(span.start + (span.stop - span.start) * _PROBES, span.stop)
                for alpha in np.union1d(probes, self.alpha[done:reached]):
                    correction = span.at(alpha)
                    self._judge(alpha, correction, span.task)
                    self._watch_spread(alpha, correction, path)
                    if done < reached and alpha == self.alpha[done]:
                        self._record(done, correction)
                        done += 1
                bar.update(span.stop)
                if self._largest_variance > max(_LARGEST_VARIANCE, self.n_inputs):
                    break
        except Breakdown:
            pass
        if done < len(self.alpha):
            self.trusted_until = min(self.trusted_until, self._last[0])

    def _judge(self, alpha: float, correction: Correction, task: int) -> None:
        error = max(correction.errors[task], SMALLEST_RESOLVED_ERROR)
        self._largest_variance = max(self._largest_variance, correction.covariance.max())
        needed = max(10 * abs(correction.error_shifts[task]) / error, self._largest_variance)
        if self._needed <= self.n_inputs < needed:
            self.trusted_until = np.interp(
                self.n_inputs, (self._last[1], needed), (self._last[0], alpha)
            ).item()
        self._needed, self._last = max(self._needed, needed), (alpha, needed)

    def _watch_spread(self, alpha: float, correction: Correction, path: Path) -> None:
        """Note when runs first differ so much that terms beyond 1/N can outgrow the shift."""
        system, limit = self.system, max(_WIDE_SCALED, _WIDE * self.n_inputs)
        if alpha < self._wide_from and self._largest_variance > limit:
            scale = 1 + system.unpack(path(alpha))[0].diagonal()
            variances = correction.covariance.diagonal()[: len(system.rows)]
            if (variances > limit * scale[system.rows] * scale[system.columns]).any():
                self._wide_from = alpha

    def _record(self, index: int, correction: Correction) -> None:
        self.min_inputs[index], N, rounding = self._needed, self.n_inputs, self._rounding[index]
        if self._largest_variance >= N:
            return
        shift = (correction.error_shifts + rounding * correction.error_slopes) / N
        unresolved = correction.errors < SMALLEST_RESOLVED_ERROR
        floor = np.where(unresolved, -0.1 * np.maximum(correction.errors - 1e-15, 0), -np.inf)
        self.error_shift[index] = np.maximum(shift, floor) if self._needed <= N else shift
        self.error_std[index] = np.sqrt(np.maximum(correction.error_variances, 0) / N)
        self.shift[index] = (correction.mean + rounding * correction.drift) / N
        self.covariance[index] = correction.covariance / N
        variances, directions = np.linalg.eigh(self.covariance[index])
        top = directions[:, -1] * (variances[-1] > 0)
        # The sign is a convention: continue the last direction, or else point upwards.
        previous = self.direction[index - 1] if index else 0 * top
        turn = top @ previous if abs(top @ previous) > 0.5 else top[abs(top).round(6).argmax()]
        self.variance[index], self.direction[index] = variances[-1], -top if turn < 0 else top

    def notes(self) -> list[str]:
        """Return the warnings that are due."""
        notes = []
        if self._wide_from <= self.alpha[self.min_inputs <= self.n_inputs].max(initial=-1):
            notes.append(
                f"From alpha = {self._wide_from:.4g} on, runs at n_inputs = {self.n_inputs} differ "
                "by over 0.1 in their correlations. The shift is still small, but higher orders "
                "may not be: check the later trusted values by simulation."
            )
        if self.min_inputs[-1] <= self.n_inputs:
            return notes
        needed = self.min_inputs[-1]
        remedy = (
            f"The whole run would need n_inputs ≥ {np.ceil(needed):.3g}."
            if np.isfinite(needed)
            else "No practical n_inputs would cover the whole run; simulate it."
        )
        return [
            *notes,
            f"The 1/N expansion is not to be trusted from alpha = {self.trusted_until:.4g} on, at "
            f"n_inputs = {self.n_inputs}: its corrections are no longer small. {remedy}",
        ]
