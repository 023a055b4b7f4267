"""The ordering penalty's adaptive steepness during a run."""

from typing import Any

import numpy as np

from tutee._kernels.compiler import helper, kernel
from tutee._settings import Array
from tutee.committee.engines.plan import Chunk, Records
from tutee.committee.overlaps import join
from tutee.committee.rule import BY_ERROR, Rule, growth, steepness
from tutee.committee.system import System
from tutee.committee.theory import erf
from tutee.committee.theory.averages import Averages
from tutee.committee.theory.errors import averages_for
from tutee.committee.theory.jets import scratch


@kernel
def _from_averages(rule: Rule, rate: float, s: Any, I2: Any, U: Any, G: Any) -> Any:
    mean = s[0] - s[0]
    for i in range(len(G)):
        mean += (1 / len(G)) * abs(growth(rule, rate, -s[i], U[i, i], G[i, i]))
    return steepness(rule, 0.5 * erf.quadratic(I2, s), mean)


@helper
def erf_steepness(rule: Rule, rate: float, C: Any, v: Any, teacher_output: Array) -> Any:
    """Return β for erf units, from floats or lanes."""
    K, s = len(v), scratch(C, (len(C),))
    for a in range(len(C)):
        s[a] += -v[a] if a < K else s[a] + teacher_output[a - K]
    I2, U, G = erf.averages(C, s, 0 if rule.adaptive == BY_ERROR else K, rule.label_noise**2)
    return _from_averages(rule, rate, s, I2, U, G)


def other_steepness(system: System, chunk: Chunk, now: Records) -> Array:
    """Return each replica's β for any activation. It is not compiled, and so is far slower."""
    C, s = join(now.Q[:, 0], now.R[:, 0], system.T), system.signs(now.v[:, 0], chunk.task)
    rule, averages = system.rule, averages_for(system)
    assert isinstance(averages, Averages)
    beta, usable = np.full(len(C), np.nan), np.isfinite(C).all(axis=(1, 2))
    with np.errstate(all="ignore"):
        for n in np.flatnonzero(usable):
            if rule.adaptive == BY_ERROR:
                I2, U, G = averages.products(C[n, None]), *np.empty((2, 1, 0, 0))
            else:
                I2, U, G = averages.learning(C[n, None], s[n, None], system.K, rule.label_noise**2)
            beta[n] = _from_averages(rule, chunk.rates[0], s[n], I2[0], U[0], G[0])
    return beta
