"""Gaussian averages for g(u) = max(u, 0), with θ for its derivative.

Averages of two units are closed forms. For four, Stein's lemma leaves closed forms and the
probability that all four fields are positive, which is a one-dimensional integral (Plackett's
reduction). The error is about 1e-10, also at correlations of ±1.
"""

import math
from itertools import pairwise

import numpy as np

from tutee._kernels import functions  # noqa: F401  # gives lanes their math.asin
from tutee._kernels.compiler import helper, kernel
from tutee._kernels.lanes import LANES, as_lanes, splat, total
from tutee._settings import Array
from tutee.committee.theory.averages import Averages, correlations

_SHRINK = 1 - 1e-13  # keeps every conditional variance positive
_SPLITS = np.array(
    [[0, 1, 2, 3], [0, 2, 1, 3], [0, 3, 1, 2], [1, 2, 0, 3], [1, 3, 0, 2], [2, 3, 0, 1]]
)


def _graded_rule() -> tuple[Array, Array]:
    """Nodes and weights for t in (0, 1), with t = 1 − x² and panels that shrink towards x = 0."""
    x, weight = np.polynomial.legendre.leggauss(LANES)
    panels = np.array(list(pairwise([0, *7.0 ** np.arange(-5, 1)])))
    half = np.diff(panels) / 2
    x = panels[:, :1] + half * (x + 1)
    return 1 - x * x, 2 * x * half * weight


_NODES, _WEIGHTS = _graded_rule()


def unit_products(rho: Array) -> Array:
    """Return ⟨g_a g_b⟩ for unit variances."""
    return (np.sqrt(1 - rho * rho) + rho * (np.pi - np.arccos(rho))) / (2 * np.pi)


@helper
def _both_positive(r: Array, split: Array, t: float) -> float:
    """Return P(u_z > 0, u_w > 0 | u_x = u_y = 0) with the correlations scaled by t."""
    x, y, z, w = split[0], split[1], split[2], split[3]
    xy, xz, xw = t * r[x, y], t * r[x, z], t * r[x, w]
    yy, yz, yw = (1.0 - xy) * (1.0 + xy), t * r[y, z] - xy * xz, t * r[y, w] - xy * xw
    zz, ww = (1.0 - xz * xz) * yy - yz * yz, (1.0 - xw * xw) * yy - yw * yw
    partial = ((t * r[z, w] - xz * xw) * yy - yz * yw) / math.sqrt(max(zz * ww, 1e-300))
    return 0.25 + math.asin(min(max(partial, -1.0), 1.0)) / (2 * math.pi)


@helper
def _four_units(r: Array, nodes: Array, weights: Array) -> float:
    """Return ⟨θ_0 θ_1 g_2 g_3⟩ for a 4 × 4 matrix of correlations."""
    integral, closed = splat(0.0), 0.0
    for split in _SPLITS:
        x, y = split[0], split[1]
        for panel in range(len(nodes)):
            t = as_lanes(nodes)[panel]
            density = r[x, y] / math.sqrt((1.0 - t * r[x, y]) * (1.0 + t * r[x, y]))
            integral += as_lanes(weights)[panel] * density * _both_positive(r, split, t)
        pull = r[2, x] * (r[3, y] - r[3, x] * r[x, y]) + r[2, y] * (r[3, x] - r[3, y] * r[x, y])
        closed += pull / math.sqrt((1 - r[x, y]) * (1 + r[x, y])) * _both_positive(r, split, 1.0)
    return r[2, 3] / 16 + (r[2, 3] * total(integral) + closed) / (2 * math.pi)


@kernel
def _gated_squares(rho: Array, s: Array, nodes: Array, weights: Array, G: Array) -> None:
    r = np.eye(4)
    for n in range(len(rho)):
        for i in range(G.shape[1]):
            for k in range(i + 1):
                if rho[n, i, k] < -_SHRINK:
                    continue
                # θ² = θ: for twins, an independent field stands in for k, and halves the result.
                twins = rho[n, i, k] > _SHRINK
                for c in range(s.shape[1]):
                    for d in range(c + 1):
                        units = i, k, c, d
                        for a in range(4):
                            for b in range(a):
                                linked = not (twins and (a == 1 or b == 1))
                                r[a, b] = r[b, a] = _SHRINK * rho[n, units[a], units[b]] * linked
                        weight = s[n, c] * s[n, d] * (1 + twins) * (1 + (c != d))
                        G[n, i, k] += weight * _four_units(r, nodes, weights)
                G[n, k, i] = G[n, i, k]


class Relu(Averages):
    """A student with no weights at all has no slope, and stays silent."""

    tolerance = 1e-9

    def products(self, C: Array) -> Array:
        deviation, rho = correlations(C)
        return deviation[..., None] * deviation[:, None] * unit_products(rho)

    def slopes(self, C: Array, students: int) -> tuple[Array, Array]:
        deviation, rho = correlations(C)
        alive, own, rho = deviation > 0, deviation[:, :students, None], rho[:, :students]
        both = (np.pi - np.arccos(rho)) * alive[:, :students, None] * alive[:, None]
        second = np.sqrt(1 - rho * rho) * deviation[:, None] / np.where(own > 0, own, np.inf)
        return both / (2 * np.pi), second / (2 * np.pi)

    def gated_squares(self, C: Array, s: Array, students: int) -> Array:
        deviation, rho = correlations(C)
        G, alive = np.zeros((len(C), students, students)), deviation[:, :students] > 0
        _gated_squares(rho, s * deviation, _NODES, _WEIGHTS, G)
        return G * alive[..., None] * alive[:, None]
