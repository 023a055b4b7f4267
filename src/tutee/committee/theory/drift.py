"""The mean change of the state per unit α: the right-hand side of the N → ∞ equations.

With δ_i = v_i g′_i e, a shrinkage c_i = decay + η p_i, and δ = c = 0 for teachers,

    dC_ab/dα = η⟨δ_a u_b + δ_b u_a⟩ + η²⟨δ_a δ_b⟩ − (c_a + c_b) C_ab + s² [a = b]
    dv_i/dα  = η_v ⟨g_i e⟩ − decay·v_i

The first two terms are Barber, Saad and Sollich's eq. (8), and p is their penalty (15).
"""

from typing import Any, NamedTuple

import numpy as np

from tutee._kernels.compiler import helper, kernel
from tutee._kernels.lanes import LANES, as_lanes
from tutee._settings import Array
from tutee.committee.activations import ERF
from tutee.committee.rule import FIXED, Rule, growth, ordering_force, steepness
from tutee.committee.system import Stage, System
from tutee.committee.theory import erf
from tutee.committee.theory.averages import Averages
from tutee.committee.theory.errors import averages_for
from tutee.committee.theory.jets import as_jets, scratch


class Terms(NamedTuple):
    """What one evaluation yields. Each part has the evaluation's trailing axes."""

    drift: Array
    shrinkage: Array
    """The 1/N term that decay and the penalty add to the drift."""
    growth: Array
    """dQ_ii/dτ from learning alone."""
    errors: Array
    """ε_g against each teacher."""


@helper
def unpack(state: Any, T: Array, v: Array, teacher_output: Array) -> tuple[Any, Any]:
    """Return C, and the signs s = (−v, v*)."""
    K, M = len(v), len(T)
    C, s, n = scratch(state, (K + M, K + M)), scratch(state, (K + M,)), 0
    for m in range(M):
        s[K + m] += teacher_output[m]
        for other in range(M):
            C[K + m, K + other] += T[m, other]
    for i in range(K):
        for m in range(M):
            C[i, K + m] = C[K + m, i] = state[n]
            n += 1
    for i in range(K):
        for k in range(i, K):
            C[i, k] = C[k, i] = state[n]
            n += 1
    for i in range(K):
        s[i] = -state[n + i] if n < len(state) else s[i] + -v[i]
    return C, s


@helper
def _assemble(
    C: Any, s: Any, averages: Any, outputs: Array, task: int, rate: float, rule: Rule, out: Any
) -> None:
    """Write the parts of `Terms` one after another."""
    I2, U, G = averages
    K, D = U.shape
    P = (len(out) - K - len(outputs)) // 2
    signs = scratch(C, (D,))
    for which in range(len(outputs)):
        for a in range(D):
            signs[a] = s[a] if a < K else s[a] - s[a] + outputs[which, a - K]
        out[2 * P + K + which] = 0.5 * erf.quadratic(I2, signs)

    lengths, c, mean_growth = scratch(C, (K,)), scratch(C, (K,)), s[0] - s[0]
    for i in range(K):
        lengths[i] = C[i, i]
        out[2 * P + i] = growth(rule, rate, -s[i], U[i, i], G[i, i])
        mean_growth += (1 / K) * abs(out[2 * P + i])
    if rule.adaptive != FIXED:
        ordering_force(lengths, steepness(rule, out[2 * P + K + task], mean_growth), c)
    elif rule.beta > 0:
        ordering_force(lengths, rule.beta, c)
    for i in range(K):
        c[i] = rate * c[i] + rule.decay

    n = 0
    for i in range(K):
        for b in range(K, D):
            out[n] = -rate * s[i] * U[i, b] - c[i] * C[i, b]
            n += 1
    for i in range(K):
        for k in range(i, K):
            pull_i, pull_k = -rate * s[i] * U[i, k], -rate * s[k] * U[k, i]
            squares = (rule.squares * rate * rate) * s[i] * s[k] * G[i, k]
            out[n] = pull_i + pull_k + squares - (c[i] + c[k]) * C[i, k]
            out[n] += rule.synaptic_noise**2 * (i == k)
            out[P + n] = c[i] * c[k] * C[i, k] - c[k] * pull_i - c[i] * pull_k
            n += 1
    for i in range(P - n):
        out[n + i] = rule.decay * s[i]
        for a in range(D):
            out[n + i] += rule.output_rate * s[a] * I2[i, a]


@helper
def _erf_terms(state: Any, fixed: Any, task: int, rate: float, rule: Rule, out: Any) -> None:
    T, v, outputs = fixed
    C, s = unpack(state, T, v, outputs[task])
    averages = erf.averages(C, s, len(v), rule.label_noise**2)
    _assemble(C, s, averages, outputs, task, rate, rule, out)


@kernel
def _erf_floats(
    state: Array, T: Array, v: Array, outputs: Array, task: int, rate: float, r: Array, out: Array
) -> None:
    """The rule comes as an array: passing tuples would cost more than a small model's terms."""
    rule = Rule(ERF, r[1], r[2], r[3], r[4], r[5], int(r[6]), r[7])
    _erf_terms(state, (T, v, outputs), task, rate, rule, out)


@kernel
def _erf_lanes(state: Array, fixed: Any, task: int, rate: float, rule: Rule, out: Array) -> None:
    for block in range(len(state)):
        _erf_terms(as_lanes(state[block]), fixed, task, rate, rule, as_lanes(out[block]))


@kernel
def _erf_jets(state: Array, fixed: Any, task: int, rate: float, rule: Rule, out: Array) -> None:
    _erf_terms(as_jets(state), fixed, task, rate, rule, as_jets(out))


@kernel
def _from_averages(
    C: Array, s: Array, averages: Any, outputs: Array, task: int, rate: float, rule: Rule, out: Any
) -> None:
    I2, U, G = averages
    for n in range(len(C)):
        _assemble(C[n], s[n], (I2[n], U[n], G[n]), outputs, task, rate, rule, out[n])


def to_lanes(rows: Array) -> Array:
    """Return rows as blocks of lanes, shape (blocks, entries, 16); spare lanes repeat rows."""
    return np.resize(rows, (-(-len(rows) // LANES), LANES, rows.shape[1])).mT.copy()


def from_lanes(blocks: Array, count: int) -> Array:
    """Return the first `count` lanes as columns."""
    return blocks.transpose(1, 0, 2).reshape(blocks.shape[1], len(blocks) * LANES)[:, :count]


class Equations:
    """The equations of one system during one stage."""

    def __init__(self, system: System, stage: Stage, rule: Rule | None = None) -> None:
        self.system, self.stage, self.rule = system, stage, rule or system.rule
        self._fixed = (system.T, system.v, system.teacher_outputs)
        self._flat_rule = np.array(self.rule, dtype=float)
        self._size = 2 * system.P + system.K + len(system.teacher_outputs)
        self._averages = averages_for(system)

    def _terms(self, out: Array) -> Terms:
        P, K = self.system.P, self.system.K
        return Terms(out[:P], out[P : 2 * P], out[2 * P : 2 * P + K], out[2 * P + K :])

    def _when(self, alpha: float) -> tuple[int, float, Rule]:
        return self.stage.task, float(self.stage.rate(alpha)), self.rule

    def packed(self, alpha: float, state: Array) -> Array:
        """Return `at`'s parts as one vector, which begins with the drift and ends in the errors."""
        if self.rule.activation != ERF:
            return np.concatenate(self.at_many(alpha, state[None]))[:, 0]
        out = np.zeros(self._size)
        when = self.stage.task, float(self.stage.rate(alpha)), self._flat_rule
        _erf_floats(np.ascontiguousarray(state), *self._fixed, *when, out)
        return out

    def at(self, alpha: float, state: Array) -> Terms:
        """Evaluate at one state."""
        return self._terms(self.packed(alpha, state))

    def at_many(self, alpha: float, states: Array) -> Terms:
        """Evaluate at each row of `states`; the parts end in an axis for the rows."""
        system, count = self.system, len(states)
        if isinstance(self._averages, Averages):
            C, v = system.unpack(states)
            s, out = system.signs(v, self.stage.task), np.zeros((count, self._size))
            parts = self._averages.learning(C, s, system.K, self.rule.label_noise**2)
            averages = tuple(np.ascontiguousarray(part) for part in parts)
            _from_averages(C, s, averages, system.teacher_outputs, *self._when(alpha), out)
            return self._terms(out.T)
        lanes = to_lanes(states)
        packed = np.zeros((len(lanes), self._size, LANES))
        _erf_lanes(lanes, self._fixed, *self._when(alpha), packed)
        return self._terms(from_lanes(packed, count))

    def expand(self, alpha: float, state: Array, S: Array) -> tuple[Terms, Terms, Terms]:
        """Return the terms, their gradients, and Σ S_bc ∂_b ∂_c of them, exactly; erf only.

        Second derivatives along the eigenvectors of S are all that the contraction needs.
        """
        P = self.system.P
        variances, directions = np.linalg.eigh(S)
        slopes, curves = np.empty((2, self._size, P))
        for first in range(0, P, LANES):
            group, width = slice(first, first + LANES), min(LANES, P - first)
            jets, out = np.zeros((P, 3, LANES)), np.zeros((self._size, 3, LANES))
            jets[:, 0], jets[:, 1, :width] = state[:, None], directions[:, group]
            _erf_jets(jets, self._fixed, *self._when(alpha), out)
            slopes[:, group], curves[:, group] = out[:, 1, :width], out[:, 2, :width]
        parts = out[:, 0, 0], slopes @ directions.T, curves @ variances
        return self._terms(parts[0]), self._terms(parts[1]), self._terms(parts[2])

    def jacobian(self, alpha: float, state: Array) -> Array:
        """Return ∂drift_a/∂state_c: exact for erf, otherwise by central differences."""
        identity = np.eye(self.system.P)
        if self.rule.activation == ERF:
            return self.expand(alpha, state, identity)[1].drift
        step = 1e-5 * (1 + abs(state))
        ahead, behind = (self.at_many(alpha, state + d * step * identity).drift for d in (1, -1))
        return (ahead - behind) / (2 * step)
