"""Gaussian averages for g(u) = erf(u/√2), over fields u with covariance C.

No formula inverts C. A factor g′(u_a) only *tilts* the Gaussian: ⟨g′_a φ⟩_C = z_a ⟨φ⟩_X, with
z_a = √(2/(π(1 + C_aa))) and X_bc = C_bc − C_ab C_ac/(1 + C_aa). The error signal is
e = Σ s_a g(u_a) plus label noise. The helpers work on floats, lanes and jets alike.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from tutee._kernels.compiler import OPTIONS, helper, kernel
from tutee._kernels.lanes import LANES, as_lanes
from tutee._settings import Array
from tutee.committee.theory.averages import Products
from tutee.committee.theory.jets import scratch

_TWO_OVER_PI = 2 / math.pi


@helper
def tilt(C: Any, row: Any, variance: Any, X: Any) -> Any:
    """Set X to C tilted by g′(u_a), given C's row a and C_aa; return z_a. `row` is not in X."""
    inverse = 1.0 / (1.0 + variance)
    for b in range(len(C)):
        weight = row[b] * inverse
        for c in range(b + 1):
            X[b, c] = X[c, b] = C[b, c] - weight * row[c]
    return math.sqrt(_TWO_OVER_PI * inverse)


@helper
def output_products(C: Any, I2: Any, scale: Any) -> None:
    """Set I2[a, b] = ⟨g_a g_b⟩ = (2/π) asin(C_ab/√((1 + C_aa)(1 + C_bb))); `scale` is scratch."""
    for a in range(len(C)):
        scale[a] = 1.0 / math.sqrt(1.0 + C[a, a])
        for b in range(a + 1):
            I2[a, b] = I2[b, a] = _TWO_OVER_PI * math.asin(C[a, b] * scale[a] * scale[b])


@helper
def slope_product(C: Any, a: int, b: int) -> Any:
    """Return ⟨g′_a g′_b⟩."""
    return _TWO_OVER_PI / math.sqrt((1.0 + C[a, a]) * (1.0 + C[b, b]) - C[a, b] * C[a, b])


@helper
def quadratic(A: Any, s: Any) -> Any:
    """Return sᵀAs for a symmetric A."""
    result = A[0, 0] - A[0, 0]
    for a in range(len(s)):
        row = 0.5 * s[a] * A[a, a]
        for b in range(a):
            row += s[b] * A[a, b]
        result += s[a] * row
    return 2.0 * result


@helper
def _gated_square(C: Any, row: Any, variance: Any, s: Any, noise: float, work: Any) -> Any:
    """Return ⟨g′_a e²⟩, given C's row a and C_aa. `work` has one row more than C."""
    X = work[: len(C)]
    z = tilt(C, row, variance, X)
    output_products(X, X, work[len(C)])  # in place, to stay in the first-level cache
    return z * (quadratic(X, s) + noise)


def _gated_squares(C: Any, s: Any, noise: float, G: Any) -> None:
    """In compiled code, set G[i, k] = ⟨g′_i g′_k e²⟩."""
    raise TypeError("_gated_squares is for compiled code")


@overload(_gated_squares, jit_options=OPTIONS)
def _choose_gated_squares(C: Any, s: Any, noise: Any, G: Any) -> Any:
    def one_by_one(C: Any, s: Any, noise: Any, G: Any) -> None:
        once, work = scratch(C, C.shape), scratch(C, (len(C) + 1, len(C)))
        for i in range(len(G)):
            z = tilt(C, C[i], C[i, i], once)
            for k in range(i + 1):
                G[i, k] = G[k, i] = z * _gated_square(once, once[k], once[k, k], s, noise, work)

    def a_pair_in_each_lane(C: Any, s: Any, noise: Any, G: Any) -> None:
        size, pairs = len(C), [(i, k) for i in range(len(G)) for k in range(i + 1)]
        cells, given = np.empty((size + 1, size, LANES)), np.zeros((size + 1, LANES))
        work, row = as_lanes(cells), as_lanes(given)  # a row ends in its own variance
        for first in range(0, len(pairs), LANES):
            group = pairs[first : first + LANES]
            for lane, (i, _) in enumerate(group):
                for b in range(size + 1):
                    given[b, lane] = C[i, b if b < size else i]
            z = tilt(C, row, row[size], work)
            for lane, (_, k) in enumerate(group):
                for b in range(size + 1):
                    given[b, lane] = cells[k, b if b < size else k, lane]
            row[0] = z * _gated_square(work[:size], row, row[size], s, noise, work)
            for lane, (i, k) in enumerate(group):
                G[i, k] = G[k, i] = given[0, lane]

    return a_pair_in_each_lane if C.dtype == types.float64 else one_by_one


@helper
def averages(C: Any, s: Any, students: int, noise_variance: float) -> tuple[Any, Any, Any]:
    """Return I2[a, b] = ⟨g_a g_b⟩, U[i, b] = ⟨g′_i e u_b⟩ and G[i, k] = ⟨g′_i g′_k e²⟩."""
    size = len(C)
    U, G = scratch(C, (students, size)), scratch(C, (students, students))
    I2, once, scale = scratch(C, C.shape), scratch(C, C.shape), scratch(C, (size,))
    for i in range(students):
        tilt(C, C[i], C[i, i], once)
        for c in range(size):
            weight = s[c] * slope_product(C, i, c)
            for b in range(size):
                U[i, b] += weight * once[b, c]
    _gated_squares(C, s, noise_variance, G)
    output_products(C, I2, scale)
    return I2, U, G


@kernel
def _tilted(C: Array, indices: NDArray[np.int64], Z: Array, X: Array) -> None:
    for n in range(len(indices)):
        Z[n], source = 1.0, C
        for a in indices[n]:
            Z[n] *= tilt(source, source[a], source[a, a], X[n])
            source = X[n].copy()


def tilted(C: Array, indices: NDArray[np.int64]) -> tuple[Array, Array]:
    """For each row (a, b, …) of indices, return ⟨g′_a g′_b …⟩ and C tilted by all of them."""
    Z, X = np.empty(len(indices)), np.empty((len(indices), *C.shape))
    _tilted(C, np.ascontiguousarray(indices), Z, X)
    return Z, X


@kernel
def _pair_averages(C: Array, slopes: bool, out: Array) -> None:
    scale = np.empty(C.shape[1])
    for n in range(len(C)):
        if slopes:
            for a in range(len(scale)):
                for b in range(len(scale)):
                    out[n, a, b] = slope_product(C[n], a, b)
        else:
            output_products(C[n], out[n], scale)


def pair_averages(C: Array, *, slopes: bool = False) -> Array:
    """Return ⟨g_a g_b⟩, or ⟨g′_a g′_b⟩, for matrices with any leading axes."""
    stack = np.ascontiguousarray(C).reshape(-1, *C.shape[-2:])
    out = np.empty_like(stack)
    _pair_averages(stack, slopes, out)
    return out.reshape(C.shape)


class Erf(Products):
    """The rest of erf's averages are compiled into the equations, by way of `averages`."""

    def products(self, C: Array) -> Array:
        return pair_averages(C)
