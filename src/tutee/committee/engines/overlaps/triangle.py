"""Students in a basis that follows them, with one replica in each lane.

Teachers span the first M coordinates and never move. Student i has M + i + 1 coordinates, so
the students' own block of J is lower triangular. Plane rotations fold any new direction back
into that block. Overlaps are thus always products of real vectors, and stay possible through
any rounding; refactoring a Gram matrix instead blows up for K = 8, M = 2 and for η = 5.
"""

import math

import numpy as np

from tutee._kernels.compiler import helper
from tutee._kernels.functions import inverse_root
from tutee._kernels.lanes import Lanes, convert, multiply_add, splat, where
from tutee._kernels.random import chi_square, fill_normal_lanes
from tutee._settings import Array

_VANISHING = 1e-290  # a squared length


@helper
def set_turns(normals: Lanes, first: int, square: Lanes, turns: Lanes, t: int) -> Lanes:
    """Set the rotations that gather example t in one coordinate, and return its value there.

    The example has the normals from `first` on as its coordinates in the triangle, and a squared
    length of `square` outside it. `turns` is [example, column, cosine or sine].
    """
    square = max(square, _VANISHING)
    r = math.sqrt(square)
    for j in range(turns.shape[1] - 1, -1, -1):
        x = convert(normals[first + j], np.float64)
        square += x * x
        inverse = inverse_root(square)
        r, turns[t, j, 0], turns[t, j, 1] = square * inverse, r * inverse, x * inverse
    return r


@helper
def turn(J: Lanes, M: int, i: int, turns: Lanes, t: int) -> Lanes:
    """Turn student i to a basis in which, beyond the teachers, example t has one spare coordinate.

    Return the student's value w of that coordinate.
    """
    a = J[i, M + i]
    J[i, M + i], w = turns[t, i, 0] * a, turns[t, i, 1] * a
    for j in range(i - 1, -1, -1):
        a, x, y = J[i, M + j], turns[t, j, 0], turns[t, j, 1]
        J[i, M + j], w = x * a - y * w, y * a + x * w
    return w


@helper
def fold_in(J: Lanes, M: int, w: Lanes) -> None:
    """Absorb one more coordinate, w[i] for student i, into the triangle. This uses w up.

    The rotation that clears student j's w turns column j, and the w of the students that follow.
    `multiply_add` fixes which product is rounded; the other choice changes a seed's last bits.
    """
    last = len(J) - 1
    for j in range(last):
        a, b = J[j, M + j], w[j]
        square = multiply_add(b, b, a * a)
        inverse, vanishes = inverse_root(square), square < _VANISHING
        J[j, M + j] = square * inverse
        x, y = where(vanishes, 1.0, a * inverse), where(vanishes, 0.0, b * inverse)
        for i in range(j + 1, len(J)):
            a, b = J[i, M + j], w[i]
            J[i, M + j], w[i] = multiply_add(x, a, y * b), x * b - y * a
    a, b = J[last, M + last], w[last]
    J[last, M + last] = math.sqrt(multiply_add(b, b, a * a))


@helper
def add_noise(J: Lanes, M: int, N: int, deviation: float, stream: Lanes, spare: Lanes) -> None:
    """Add N(0, deviation²) to all N weights of each student.

    The part outside the current span has Wishart overlaps, drawn as Bartlett's triangle.
    `spare` has K + 1 rows of K + M lanes.
    """
    K, D = J.shape
    for i in range(K):
        fill_normal_lanes(stream, spare[K], D)
        for c in range(M):
            J[i, c] += deviation * spare[K, c]
        for j in range(K):
            spare[j, i] = J[i, M + j] + deviation * spare[K, M + j]
        fill_normal_lanes(stream, spare[K], i + 1)
        for j in range(i):
            J[i, M + j] = (deviation if j < N - D else 0.0) * spare[K, j]
        J[i, M + i] = deviation * math.sqrt(chi_square(stream, float(N - D - i), spare[K, i]))
    for j in range(K):
        fold_in(J, M, spare[j])


@helper
def squared_length(J: Lanes, M: int, i: int) -> Lanes:
    """Return Q_ii."""
    length = splat(0.0)
    for c in range(M + i + 1):
        length += J[i, c] * J[i, c]
    return length


@helper
def scale_student(J: Lanes, M: int, i: int, factor: Lanes) -> None:
    for c in range(M + i + 1):
        J[i, c] *= factor


@helper
def set_overlaps(J: Lanes, B: Array, C: Lanes) -> None:
    """Set the students' rows and columns of C."""
    K, M = len(J), len(B)
    for i in range(K):
        for k in range(i + 1):
            dot = splat(0.0)
            for c in range(M + k + 1):
                dot += J[i, c] * J[k, c]
            C[i, k] = C[k, i] = dot
        for m in range(M):
            dot = splat(0.0)
            for c in range(m + 1):
                dot += J[i, c] * B[m, c]
            C[i, K + m] = C[K + m, i] = dot
