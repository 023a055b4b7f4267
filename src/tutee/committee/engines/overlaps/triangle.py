"""Students in a basis that follows them, with one replica in each lane.

Teachers span the first M coordinates and never move. Student i has M + i + 1 coordinates, so
the students' own block of J is lower triangular. Plane rotations fold any new direction back
into that block. Overlaps are thus always products of real vectors, and stay possible through
any rounding; refactoring a Gram matrix instead blows up for K = 8, M = 2 and for η = 5.
"""

import math

from tutee._kernels.compiler import helper
from tutee._kernels.lanes import Lanes, splat, where
from tutee._kernels.random import chi_square, fill_normal_lanes
from tutee._settings import Array


@helper
def rotation(a: Lanes, b: Lanes, square: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return n = √square = hypot(a, b), a/n and b/n; no rotation where n vanishes."""
    n, tiny = math.sqrt(square), square < 1e-290
    inverse = 1.0 / n
    return n, where(tiny, 1.0, a * inverse), where(tiny, 0.0, b * inverse)


@helper
def fold_in(J: Lanes, M: int, w: Lanes) -> None:
    """Absorb one more coordinate w of the students into their triangle."""
    K = len(J)
    for j in range(K - 1):
        a, b = J[j, M + j], w[j]
        J[j, M + j], x, y = rotation(a, b, a * a + b * b)
        for i in range(j + 1, K):
            a, b = J[i, M + j], w[i]
            J[i, M + j], w[i] = x * a + y * b, x * b - y * a
    a, b = J[K - 1, M + K - 1], w[K - 1]
    J[K - 1, M + K - 1] = math.sqrt(a * a + b * b)


@helper
def turn_towards(J: Lanes, M: int, turns: Lanes, t: int, w: Lanes) -> None:
    """Turn the basis so that, beyond the teachers, example t lies along one spare coordinate.

    Set w to the students' values of that coordinate.
    """
    K = len(J)
    for j in range(K - 1, -1, -1):
        x, y = turns[t, j, 0], turns[t, j, 1]
        J[j, M + j], w[j] = x * J[j, M + j], y * J[j, M + j]
        for i in range(j + 1, K):
            a, b = J[i, M + j], w[i]
            J[i, M + j], w[i] = x * a - y * b, y * a + x * b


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
