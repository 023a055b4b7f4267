"""Gaussian averages for any activation, by deterministic quadrature.

Two fields are integrated in polar coordinates, in sectors that end where either is zero, so a
kink of g at 0 costs no accuracy and correlations of ±1 need no special case. Given those two,
every other pair follows from Mehler's series, ⟨g_c g_d⟩ = Σ_m ρ^m h_m(c) h_m(d), with h_m the
Hermite coefficients of g. A kink makes that series slow, so its share is taken from ReLU's
closed form. The rules grow with the largest standard deviation.
"""

import math
from functools import cache

import numpy as np
from scipy import special

from tutee._settings import Array
from tutee.committee.activations import evaluate
from tutee.committee.theory import relu
from tutee.committee.theory.averages import Averages, correlations, variances

_RADIUS = 7.0
_FINEST = 6


@cache
def _legendre(count: int) -> tuple[Array, Array]:
    x, weight = special.roots_legendre(count)
    return (x + 1) / 2, weight / 2


@cache
def _hermite(count: int) -> tuple[Array, Array]:
    """Return Gauss-Hermite nodes, and the matrix from values there to Hermite coefficients."""
    x, weight = special.roots_hermitenorm(count)
    x, weight = x[abs(x) < 10], weight[abs(x) < 10] / math.sqrt(2 * math.pi)
    return x, (_polynomials(x, count) * weight).T.copy()


def _polynomials(x: Array, count: int) -> Array:
    """Return He_m(x)/√m! for m < count, on a first axis."""
    values = np.empty((count, *x.shape))
    values[0], values[1] = 1, x
    for m in range(2, count):
        values[m] = (x * values[m - 1] - math.sqrt(m - 1) * values[m - 2]) / math.sqrt(m)
    return values


def _relu_coefficients(t: Array, count: int) -> Array:
    """Return the Hermite coefficients of max(t + x, 0), on a last axis."""
    density, m = np.exp(-t * t / 2) / math.sqrt(2 * math.pi), np.arange(2, count)
    rest = np.moveaxis(density * _polynomials(-t, count - 2), 0, -1) / np.sqrt(m * (m - 1))
    first = np.stack([t * special.ndtr(t) + density, special.ndtr(t)], axis=-1)
    return np.concatenate([first, rest], axis=-1)


def _plane(rho: float, level: float) -> tuple[Array, Array, Array]:
    """Return weights, and standard normals z₁ and z₂, for the pair z₁ and ρz₁ + √(1 − ρ²)z₂."""
    count = round(24 * level)
    (x, weight), gap = _legendre(count), math.acos(rho)
    angle = np.concatenate([gap * x, gap + (np.pi - gap) * x]) - np.pi / 2
    angle_weight = np.concatenate([gap * weight, (np.pi - gap) * weight]) / (2 * np.pi)
    radius = _RADIUS * np.concatenate([x, -x])
    radial_weight = _RADIUS * np.tile(weight, 2) * abs(radius) * np.exp(-radius * radius / 2)
    weights, z1, z2 = (
        np.outer(*pair).ravel()
        for pair in (
            (angle_weight, radial_weight),
            (np.cos(angle), radius),
            (np.sin(angle), radius),
        )
    )
    return weights, z1, z2


def _line(level: float) -> tuple[Array, Array]:
    """Return weights and one standard normal."""
    x, weight = _legendre(round(32 * level))
    z = _RADIUS * np.concatenate([x, -x])
    return _RADIUS * np.tile(weight, 2) * np.exp(-z * z / 2) / math.sqrt(2 * math.pi), z


class Quadrature(Averages):
    """The averages of tanh, or of a tabulated activation."""

    tolerance = 1e-8

    def __init__(self, kind: int, table: Array, refinement: float = 1) -> None:
        self._kind, self._table, self._refinement = kind, table, refinement
        left, right = self._g(np.array([-1e-12, 1e-12]))[1]
        self._kink = right - left if abs(right - left) > 1e-6 else 0.0

    def _g(self, u: Array) -> tuple[Array, Array]:
        return evaluate(self._kind, self._table, u)

    def _levels(self, C: Array) -> Array:
        """Return, for each matrix, the factor by which the rules are refined."""
        widest = np.sqrt(variances(C).max(axis=-1).clip(0))
        return np.clip(np.ceil(2 * widest - 0.3) / 2, 1, _FINEST) * self._refinement

    def _coefficients(self, mean: Array, deviation: Array, count: int) -> Array:
        """Return the Hermite coefficients of x ↦ g(mean + deviation·x), on a last axis."""
        x, transform = _hermite(count)
        u = mean[..., None] + deviation[..., None] * x
        if not self._kink:
            return self._g(u)[0] @ transform
        t = mean / np.maximum(deviation, np.maximum(abs(mean) / 30, 1e-300))
        sharp = deviation[..., None] * _relu_coefficients(t, count)
        sharp[..., 0] += np.maximum(mean, 0) - deviation * np.maximum(t, 0)  # where t was capped
        return (self._g(u)[0] - self._kink * np.maximum(u, 0)) @ transform + self._kink * sharp

    def _tail(self, deviation: Array, rho: Array, count: int) -> Array:
        """Return what the kink adds to Mehler's series beyond `count` terms, at zero mean."""
        summed = np.polynomial.polynomial.polyval(rho, _relu_coefficients(np.zeros(()), count) ** 2)
        scale = self._kink**2 * deviation[..., None] * deviation[..., None, :]
        return scale * (relu.unit_products(rho) - summed)

    def products(self, C: Array) -> Array:
        result, levels = np.full(C.shape, np.nan), self._levels(C)
        for level in np.unique(levels[np.isfinite(levels)]):
            count, (deviation, rho) = round(48 * level**2), correlations(C[levels == level])
            series = self._tail(deviation, rho, count) if self._kink else np.zeros_like(rho)
            power = np.ones_like(rho)
            for h in np.moveaxis(self._coefficients(0 * deviation, deviation, count), -1, 0):
                series += power * h[..., None] * h[:, None]
                power *= rho
            result[levels == level] = series
        return result

    def slopes(self, C: Array, students: int) -> tuple[Array, Array]:
        both, second = np.full((2, len(C), students, C.shape[1]), np.nan)
        (deviation, rho), levels = correlations(C), self._levels(C)
        for n, i, c in np.ndindex(both.shape):
            if np.isfinite(C[n]).all():
                r, own, other = rho[n, i, c], deviation[n, i], deviation[n, c]
                weights, z1, z2 = _plane(float(r), levels.item(n))
                gate = weights * self._g(own * z1)[1]
                g, slope = self._g(other * (r * z1 + math.sqrt(1 - r * r) * z2))
                both[n, i, c] = gate @ slope
                # Stein's lemma gives ⟨g″_i g_c⟩; it is multiplied by zero if unit i is silent.
                second[n, i, c] = own and (gate @ (z1 * g) - r * other * both[n, i, c]) / own
        return both, second

    def gated_squares(self, C: Array, s: Array, students: int) -> Array:
        G, levels = np.full((len(C), students, students), np.nan), self._levels(C)
        for n, i, k in np.ndindex(G.shape):
            if k <= i and np.isfinite(C[n]).all():
                G[n, i, k] = G[n, k, i] = self._gated_square(C[n], s[n], i, k, levels.item(n))
        return G

    def _gated_square(self, C: Array, s: Array, i: int, k: int, level: float) -> float:
        deviation, rho = correlations(C)
        r, first = rho[i, k], deviation * rho[i]  # each field's part along z₁, then along z₂
        if 1 - abs(r) < 1e-14:
            weights, z1 = _line(level)
            z2, second = 0 * z1, 0 * first
        else:
            weights, z1, z2 = _plane(r, level)
            second = deviation * (rho[k] - r * rho[i]) / math.sqrt(1 - r * r)
        mean = np.outer(first, z1) + np.outer(second, z2)
        values, slopes = self._g(mean[[i, k]])
        weights = weights * slopes[0] * slopes[1]

        rest = np.delete(np.arange(len(C)), [i, k])
        left = C - np.outer(first, first) - np.outer(second, second)
        spread, linked = correlations(left[np.ix_(rest, rest)])
        count = round(48 * level**2)
        h = s[rest, None, None] * self._coefficients(mean[rest], spread[:, None], count)
        e = s[i] * values[0] + (k != i) * s[k] * values[1] + h[..., 0].sum(axis=0)
        gram = np.einsum("cpm,dpm->cdm", h[..., 1:] * weights[:, None], h[..., 1:])
        result = weights @ e**2 + (gram * linked[..., None] ** np.arange(1, count)).sum()
        if self._kink:  # the tail is in proportion to the chance of being at the kink
            t = mean[rest] / np.maximum(spread[:, None], 1e-150)
            near = s[rest, None] * np.exp(-t * t / 4)
            result += (self._tail(spread, linked, count) * ((near * weights) @ near.T)).sum()
        return result

    def error_estimate(self, C: Array, s: Array, students: int) -> float:
        finer = Quadrature(self._kind, self._table, 1.3 * self._refinement)
        pairs = zip(*(each.learning(C, s, students, 0) for each in (self, finer)), strict=True)
        return max(abs(a - b).max() / max(1, abs(b).max()) for a, b in pairs)
