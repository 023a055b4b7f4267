"""How much one example scatters the state: the sources of the 1/N theory, for erf units.

Times N, a step is a sum of the products δ_i u_b, δ_i δ_k and g_i e. Their
joint moments follow from tilting (see `averages`) and from Stein's lemma, ⟨u_b φ⟩ = Σ C_bc ⟨∂_c φ⟩.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from tutee._kernels.compiler import plain
from tutee._settings import Array, Indices
from tutee.committee.moments.base import Scatter
from tutee.committee.moments.erf import averages, fourth_moments
from tutee.committee.parts.drift import Constants
from tutee.committee.parts.machine import Machine
from tutee.committee.parts.step import Products, set_learning

_BATCH = 2e6  # numbers per compiled call: bounds memory, and the wait for Ctrl-C


@cache
def _multisets(students: int, size: int) -> tuple[Indices, Indices]:
    """Return the sorted index tuples, and for every tuple the row that holds its sorted form."""
    rows = np.array(list(combinations_with_replacement(range(students), size)))
    shape = (students,) * size
    row_of = np.zeros(shape, dtype=int)
    row_of[tuple(rows.T)] = np.arange(len(rows))
    return rows, row_of[tuple(np.sort(np.indices(shape), axis=0))]


def _batches(rows: Indices, cost: float) -> Iterator[Indices]:
    step = max(1, int(_BATCH / cost))
    return (rows[first : first + step] for first in range(0, len(rows), step))


def _with_each_unit(rows: Indices, units: int) -> Indices:
    return np.column_stack([np.repeat(rows, units, axis=0), np.tile(np.arange(units), len(rows))])


class JointMoments:
    """Joint moments at one state. Here d_i = g′_i e is δ_i without its factor v_i."""

    def __init__(self, C: Array, s: Array, students: int, noise_variance: float) -> None:
        self.C, self.s, self.K, self.D, self.noise = C, s, students, len(C), noise_variance
        K, D, units = self.K, self.D, np.arange(students)[:, None]
        self.once = averages.tilted(C, units)[1]
        Z, X = averages.tilted(C, _with_each_unit(units, D))
        self.Z, self.twice = Z.reshape(K, D), X.reshape(K, D, D, D)
        self.ge_twice = averages.pair_averages(self.twice) @ s
        self.ee_twice = self.ge_twice @ s + noise_variance
        self.I2 = averages.pair_averages(C)

    def means(self) -> tuple[Array, Array, Array]:
        """Return ⟨d_i u_b⟩, ⟨d_i d_k⟩ and ⟨g_i e⟩."""
        du = np.einsum("ic,ibc->ib", self.Z * self.s, self.once)
        return du, (self.Z * self.ee_twice)[:, : self.K], self.I2[: self.K] @ self.s

    def dd_uu(self) -> tuple[Array, Array]:
        """Return ⟨d_i d_k u_a u_b⟩, and H_ik = ⟨d_i d_k (|ξ|² − N)⟩."""
        K, s, units = self.K, self.s, np.arange(self.D)
        X, Z, ee = self.twice[:, :K], self.Z[:, :K], self.ee_twice[:, :K]
        slopes, variances = averages.pair_averages(X, slopes=True), X[..., units, units]
        W = 2 * np.outer(s, s) * slopes  # ⟨∂_a ∂_b e²⟩
        W[..., units, units] -= 2 * s * ((slopes * X) @ s) / (1 + variances)
        uu = X * ee[..., None, None] + X @ W @ X
        i, k = np.indices((K, K))
        H = (W * X).sum(axis=(2, 3)) - uu[i, k, i, i] - uu[i, k, k, k]
        return Z[..., None, None] * uu, Z * H

    def ddd_u(self) -> Array:
        """Return ⟨d_i d_j d_k u_b⟩."""
        triples, row_of = _multisets(self.K, 3)
        parts = []
        for rows in _batches(triples, self.D**3):
            Z, X = averages.tilted(self.C, _with_each_unit(rows, self.D))
            ee = averages.pair_averages(X) @ self.s @ self.s + self.noise
            weights = 3 * (Z * ee).reshape(-1, self.D) * self.s
            parts.append(np.einsum("nbc,nc->nb", averages.tilted(self.C, rows)[1], weights))
        return np.concatenate(parts)[row_of]

    def dddd(self) -> Array:
        """Return ⟨d_i d_j d_k d_l⟩."""
        quadruples, row_of = _multisets(self.K, 4)
        parts = []
        for rows in _batches(quadruples, self.D**4 / 4):
            Z, X = averages.tilted(self.C, rows)
            clean = averages.pair_averages(X) @ self.s @ self.s
            noisy = 6 * self.noise * clean + 3 * self.noise**2
            parts.append(Z * (fourth_moments.fourth_power(X, self.s) + noisy))
        return np.concatenate(parts)[row_of]

    def with_outputs(self) -> tuple[Array, Array, Array]:
        """Return ⟨d_k u_b g_i e⟩, ⟨d_k d_l g_i e⟩ and ⟨g_k e g_i e⟩, with i last."""
        K, s = self.K, self.s
        du = self.once[..., :K] * (self.Z * self.ee_twice)[:, None, :K]
        du += 2 * np.einsum("kbc,kc,kci->kbi", self.once, self.Z * s, self.ge_twice[..., :K])
        pairs, row_of = _multisets(K, 2)
        cubes = [fourth_moments.pair_times_square(self.twice[k, n], s)[:K] @ s for k, n in pairs]
        dd = np.array(cubes)[row_of] + 3 * self.noise * self.ge_twice[:, :K, :K]
        ge = fourth_moments.pair_times_square(self.C, s) + self.noise * self.I2
        return du, self.Z[:, :K, None] * dd, ge[:K, :K]


class ExactScatter:
    """The moments of a step, from those of the products of which it is a linear function."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._maps: dict[int, list[Array]] = {}

    def _maps_for(self, head: int) -> list[Array]:
        """Return the matrices from the three kinds of product, flat, to the step at η = 1."""
        if head not in self._maps:
            machine, (K, D) = self._machine, (self._machine.K, self._machine.D)
            ends = np.cumsum([K * D, K * K, K])
            pull, squares, output = np.split(np.eye(ends[-1]), ends[:-1])
            units = Products(pull.reshape(K, D, -1), squares.reshape(K, K, -1), output, 0 * output)
            whole, step = np.zeros((machine.P, ends[-1])), machine.step._replace(squares=1.0)
            plain(set_learning)(machine.layout.places, step, 1.0, head, units, whole)
            self._maps[head] = np.split(whole, ends[:-1], axis=1)
        return self._maps[head]

    def __call__(self, constants: Constants, rate: float, state: Array) -> Scatter:
        machine, step = self._machine, constants.step
        K, D, point = machine.K, machine.D, machine.layout.unpack(state)
        s = machine.tasks.signs(point.heads, constants.task)
        moments, gain = JointMoments(point.C, s, K, step.label_noise**2), -rate * s[:K]
        of_du, of_dd, of_ge = self._maps_for(machine.tasks.head[constants.task])
        of_du, of_dd = of_du * gain.repeat(D), of_dd * np.outer(gain, gain).ravel()

        dd_uu, H = moments.dd_uu()
        length_term = of_dd @ H.ravel()
        of_dd *= step.squares
        half = of_du @ dd_uu.transpose(0, 2, 1, 3).reshape(K * D, K * D) @ of_du.T / 2
        if step.squares:
            half += of_dd @ moments.ddd_u().reshape(K * K, K * D) @ of_du.T
            half += of_dd @ moments.dddd().reshape(K * K, K * K) @ of_dd.T / 2
        if machine.layout.trains_heads:
            du, dd, ge = moments.with_outputs()
            half += (
                of_du @ du.reshape(-1, K) + of_dd @ dd.reshape(-1, K) + of_ge @ ge / 2
            ) @ of_ge.T
        du, dd, ge = moments.means()
        mean = of_du @ du.ravel() + of_dd @ dd.ravel() + of_ge @ ge
        return Scatter(mean, half + half.T - np.outer(mean, mean), length_term)
