import math
from functools import cache

import numpy as np
import pytest
from numba import njit
from scipy import special

from tutee._kernels import functions
from tutee._kernels.compiler import helper
from tutee._kernels.lanes import LANES, as_lanes, total


@helper
def erf(x):
    return functions.erf_and_bell(x)[0]


@helper
def sin(x):
    return functions.sin_cos_pi(x)[0]


@helper
def cos(x):
    return functions.sin_cos_pi(x)[1]


@helper
def asin(x):
    return math.asin(x)


@cache
def _on_arrays(function):
    @njit
    def fill(x, out):
        x, out = as_lanes(x), as_lanes(out)
        for i in range(len(x)):
            out[i] = function(x[i])

    return fill


def apply(function, x):
    out = np.empty_like(x)
    _on_arrays(function)(x.reshape(-1, LANES), out.reshape(-1, LANES))
    return out


def grid(low, high, spacing=np.linspace):
    return spacing(low, high, 2**18).astype(np.float32)


@pytest.mark.parametrize(
    ("function", "exact", "x", "rtol", "atol"),
    [
        (functions.log, np.log, grid(2.0**-41, 1, np.geomspace), 3e-7, 0),
        (functions.log, np.log, grid(0.5, 2), 3e-7, 0),
        (functions.sigmoid, special.expit, grid(-200, 200), 0, 2e-7),
        (functions.tanh, np.tanh, grid(-20, 20), 4e-7, 0),
        (erf, lambda x: special.erf(x / np.sqrt(2)), grid(-12, 12), 0, 3e-7),
        (sin, lambda x: np.sin(np.pi * x), grid(-0.5, 0.5), 0, 3e-7),
        (cos, lambda x: np.cos(np.pi * x), grid(-0.5, 0.5), 0, 3e-7),
        (asin, np.arcsin, np.linspace(-1, 1, 2**18), 0, 5e-16),
    ],
)
def test_stated_accuracy(function, exact, x, rtol, atol):
    np.testing.assert_allclose(apply(function, x), exact(x.astype(float)), rtol=rtol, atol=atol)


def test_exp_has_its_stated_accuracy():
    x = grid(-69, 69)
    relative = apply(functions.exp, x) / np.exp(x.astype(float)) - 1
    assert (abs(relative) < 2e-7 * (1 + abs(x))).all()


def test_erf_is_odd_and_saturates():
    x = np.resize(np.float32([0, 1e-4, 0.3, 7, 1e30, np.inf]), LANES)
    assert (apply(erf, x) == -apply(erf, -x)).all()
    assert apply(erf, x)[[0, 3, 4, 5]].tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("function", [functions.exp, functions.sigmoid, functions.tanh, erf])
def test_nan_is_not_hidden(function):
    assert np.isnan(apply(function, np.full(LANES, np.nan, np.float32))).all()


def test_total_sums_every_lane():
    assert njit(lambda x: total(as_lanes(x)[0]))(2.0 ** np.arange(LANES)[None]) == 2**LANES - 1


def test_inverse_root_is_right_to_rounding_and_finite_at_zero():
    x = np.append(np.geomspace(1e-300, 1e300, 2**14), np.linspace(1, 4, 2**16))
    np.testing.assert_allclose(apply(functions.inverse_root, x) * np.sqrt(x), 1, rtol=5e-16)
    assert np.isfinite(apply(functions.inverse_root, np.resize([0, 5e-324, 1e-310], LANES))).all()
    assert np.isnan(apply(functions.inverse_root, np.full(LANES, np.nan))).all()
