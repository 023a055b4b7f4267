"""Elementary functions of lanes, as polynomials: library calls do not vectorise.

Each polynomial is the Chebyshev interpolant of a smooth remainder, made on import. All but
`asin` and `inverse_root` take and return float32 lanes. NaN goes in, NaN comes out.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from tutee._kernels.compiler import NumbaType, helper
from tutee._kernels.inlining import define
from tutee._kernels.lanes import Lanes, LanesType, any_lane, convert, horner, reinterpret, where


def _fit(f: Callable[[float], float], low: float, high: float, degree: int) -> tuple[float, ...]:
    series = Chebyshev.interpolate(np.vectorize(f), degree, domain=[low, high])
    return tuple(float(c) for c in series.convert(kind=Polynomial).coef[::-1])


def _erfc_remainder(s: float) -> float:
    u = _ERF_KNEE * s / (1 - s)
    return (math.erfc(u / math.sqrt(2)) * math.exp(u * u / 2) - 1) / s


def _asin_remainder(z: float) -> float:
    return math.fsum(math.comb(2 * n, n) / 4**n / (2 * n + 1) * z ** (n - 1) for n in range(1, 40))


_ERF_KNEE, _ERF_END = 3.0, 6.0
_EXP2 = (*_fit(lambda x: math.expm1(x * math.log(2)) / x, -0.5, 0.5, 5), 1.0)
_LOG = _fit(lambda x: math.log1p(x) / x, math.sqrt(0.5) - 1, math.sqrt(2) - 1, 8)
_SIN = _fit(lambda z: math.sin(math.pi * math.sqrt(z)) / math.sqrt(z), 0, 0.25, 4)
_COS = _fit(lambda z: math.cos(math.pi * math.sqrt(z)), 0, 0.25, 4)
_ERFC = (*_fit(_erfc_remainder, 0, _ERF_END / (_ERF_END + _ERF_KNEE), 7), 1.0)
_TANH = _fit(lambda z: math.tanh(math.sqrt(z)) / math.sqrt(z), 0, 0.25, 4)
_ASIN = _fit(_asin_remainder, 0, 0.25, 12)
_INVERSE_ROOT = _fit(lambda t: 1 / math.sqrt(t), 0.932, 1.07, 3)

_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float32's low bits
_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))
_HALF_BITS = 0x5FE6EB50C7B537A9  # less half the bits of x, it is the bits of about 1/√x
_LN2, _LOG2E = math.log(2), 1 / math.log(2)


@helper
def exp(x: Lanes) -> Lanes:
    """Return e^x to a relative 2e-7·(1 + |x|). It saturates at 2^±100, clear of subnormals."""
    y = min(max(x * _LOG2E, -100.0), 100.0)
    shifted = y + _ROUNDER
    power = reinterpret((reinterpret(shifted, np.int32) + 127) << 23, np.float32)
    return power * horner(y - (shifted - _ROUNDER), _EXP2)


@helper
def log(x: Lanes) -> Lanes:
    """Return ln x to a relative 3e-7, for finite, positive, normal x only."""
    bits = reinterpret(x, np.int32)
    exponent = (bits - _SQRT_HALF_BITS) >> 23
    f = reinterpret(bits - (exponent << 23), np.float32) - 1.0
    return f * horner(f, _LOG) + convert(exponent, np.float32) * _LN2


@helper
def sin_cos_pi(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return sin πx and cos πx for |x| ≤ ½, to 3e-7."""
    z = x * x
    return x * horner(z, _SIN), horner(z, _COS)


@helper
def erf_and_bell(u: Lanes) -> tuple[Lanes, Lanes]:
    """Return erf(u/√2), to 3e-7 and exactly odd, and exp(−u²/2)."""
    bell = exp(-0.5 * u * u)
    return erf_from(u, squashed(u), bell), bell


@helper
def squashed(u: Lanes) -> Lanes:
    """Return |u|/(|u| + 3), in which erfc over the bell is nearly a polynomial."""
    size = min(abs(u), _ERF_END)
    return size / (size + _ERF_KNEE)


@helper
def erf_from(u: Lanes, s: Lanes, bell: Lanes) -> Lanes:
    """Return erf(u/√2), given `squashed` u and exp(−u²/2)."""
    value = 1.0 - bell * horner(s, _ERFC)
    return where(u < 0.0, -value, value)


@helper
def inverse_root(x: Lanes) -> Lanes:
    """Return 1/√x to 3e-16 for normal float64 x > 0, and a finite number for smaller x ≥ 0.

    Halving the bits gives it to 3.5%, a cubic to 2e-6, and a step of third order to rounding.
    That takes a fraction of the time of a root and a quotient, which share one slow circuit.
    """
    y = reinterpret(_HALF_BITS - (reinterpret(x, np.uint64) >> 1), np.float64)
    y *= horner(x * y * y, _INVERSE_ROOT)
    miss = 1.0 - x * y * y
    return y + (y * miss) * (0.5 + 0.375 * miss)


@helper
def sigmoid(x: Lanes) -> Lanes:
    """Return 1/(1 + e^−x) to 2e-7."""
    return 1.0 / (1.0 + exp(-x))


@helper
def tanh(x: Lanes) -> Lanes:
    """Return tanh x to a relative 4e-7."""
    far = 1.0 - 2.0 / (1.0 + exp(2.0 * abs(x)))
    return where(abs(x) < 0.5, x * horner(x * x, _TANH), where(x < 0.0, -far, far))


def _asin(x: NumbaType) -> Callable[[Lanes], Lanes] | None:
    """``math.asin`` of float64 lanes, to 5e-16. Arguments rounded past ±1 count as ±1."""

    def asin(x: Lanes) -> Lanes:
        size = min(abs(x), 1.0)
        near_one = size > 0.5
        if not any_lane(near_one):  # the same numbers, without the root
            z = x * x
            return x + x * z * horner(z, _ASIN)
        z = where(near_one, 0.5 - 0.5 * size, size * size)
        s = where(near_one, math.sqrt(z), size)
        angle = s + s * z * horner(z, _ASIN)
        angle = where(near_one, math.pi / 2 - 2.0 * angle, angle)
        return where(x < 0.0, -angle, angle)

    return asin if isinstance(x, LanesType) else None


define(math.asin, _asin)
