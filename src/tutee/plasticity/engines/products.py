"""Compiled sums and matrix products. Examples lie along the last, contiguous axis.

Most layers here are too narrow for BLAS to reach its peak, so their products run in lanes, with
as many accumulators as fit the registers of AVX2. BLAS takes wide layers and small batches.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from tutee._kernels.compiler import helper, kernel
from tutee._kernels.lanes import LANES, Lanes, as_lanes, convert, splat, total

Single = NDArray[np.float32]
Matrix = NDArray[np.floating[Any]]

_WIDE_LAYER = 2**17  # weights, from which the blocking in BLAS pays


@intrinsic
def window(typing: Any, array: Any, start: Any, shape: Any) -> Any:
    """``window(a, start, shape)`` views the entries of a C array from a flat index on.

    It is a slice and a reshape without their checks and reference counts, which cost more than
    the arithmetic of a small layer. The view must not outlive the array.
    """
    if array.layout != "C":
        return None
    result, sizes = (
        types.Array(array.dtype, len(shape), "C"),
        types.UniTuple(types.intp, len(shape)),
    )

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        old = context.make_array(array)(context, builder, values[0])
        new = context.make_array(result)(context, builder)
        lengths, strides = cgutils.unpack_tuple(builder, values[2]), [old.itemsize]
        for length in lengths[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        data = builder.gep(old.data, [values[1]])
        context.populate_array(
            new, data=data, shape=lengths, strides=strides, itemsize=old.itemsize, meminfo=None
        )
        return new._getvalue()

    return result(array, types.intp, sizes), emit


@helper
def _in_lanes(matrix: Matrix) -> Lanes:
    return as_lanes(window(matrix, 0, (matrix.shape[0], matrix.shape[1] // LANES, LANES)))


@kernel
def sum_of_squares(values: NDArray[Any]) -> float:
    """Return Σx² of a contiguous vector, in float64 so that no square underflows."""
    whole = values.size // (2 * LANES) * (2 * LANES)
    pairs = as_lanes(window(values, 0, (whole // (2 * LANES), 2, LANES)))
    even = odd = splat(0.0)
    for i in range(len(pairs)):
        a, b = convert(pairs[i, 0], np.float64), convert(pairs[i, 1], np.float64)
        even += a * a
        odd += b * b
    result = total(even + odd)
    for i in range(whole, values.size):
        result += np.float64(values[i]) * values[i]
    return result


@kernel
def multiply(matrix: Matrix, activity: Matrix, out: Matrix) -> None:
    """Set out = matrix @ activity."""
    if activity.shape[1] % LANES or matrix.size >= _WIDE_LAYER:
        np.dot(matrix, activity, out)
        return
    x, y, last = _in_lanes(activity), _in_lanes(out), matrix.shape[0] - 1
    single = np.finfo(out.dtype).bits == 32  # float64 lanes take twice the registers
    for a in range(0, last + 1, 6 if single else 3):  # rows past the end repeat the last one
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        e, f = min(a + 4, last), min(a + 5, last)
        for j in range(x.shape[1]):
            ya = yb = yc = yd = ye = yf = splat(out.dtype.type(0))
            for k in range(x.shape[0]):
                lanes = x[k, j]
                ya += matrix[a, k] * lanes
                yb += matrix[b, k] * lanes
                yc += matrix[c, k] * lanes
                if single:
                    yd += matrix[d, k] * lanes
                    ye += matrix[e, k] * lanes
                    yf += matrix[f, k] * lanes
            y[a, j], y[b, j], y[c, j] = ya, yb, yc
            if single:
                y[d, j], y[e, j], y[f, j] = yd, ye, yf


@kernel
def correlate(delta: Matrix, activity: Matrix, out: Matrix) -> None:
    """Set out = delta @ activity.T."""
    if activity.shape[1] == 1:
        column = window(activity, 0, (len(activity),))
        for i in range(len(out)):
            factor = delta[i, 0]
            for k in range(len(column)):
                out[i, k] = factor * column[k]
        return
    if activity.shape[1] % LANES or out.size >= _WIDE_LAYER:
        np.dot(delta, activity.T, out)
        return
    d, x = _in_lanes(delta), _in_lanes(activity)
    for a in range(0, len(d), 3):
        b, c = min(a + 1, len(d) - 1), min(a + 2, len(d) - 1)
        for p in range(0, len(x), 2):
            q = min(p + 1, len(x) - 1)
            ap = aq = bp = bq = cp = cq = splat(out.dtype.type(0))
            for j in range(x.shape[1]):
                ap += d[a, j] * x[p, j]
                aq += d[a, j] * x[q, j]
                bp += d[b, j] * x[p, j]
                bq += d[b, j] * x[q, j]
                cp += d[c, j] * x[p, j]
                cq += d[c, j] * x[q, j]
            out[a, p], out[b, p], out[c, p] = total(ap), total(bp), total(cp)
            out[a, q], out[b, q], out[c, q] = total(aq), total(bq), total(cq)
