"""The activation g and its derivative, as the engines evaluate them."""

import math

import numpy as np
from scipy import special

from tutee._kernels import functions
from tutee._kernels.compiler import helper, kernel
from tutee._kernels.lanes import LANES, Lanes, as_lanes, convert, splat, where
from tutee._settings import Array

BUILT_IN = ("erf", "relu", "tanh", "linear", "square")
ERF, RELU, TANH, LINEAR, SQUARE, TABULATED = range(6)

# A user's function reaches compiled code as a table of cubic pieces, indexed by
# [sign of u, piece, g or g′, coefficient]. Each octave of 1 + |u| has equally many pieces.
OCTAVES, PIECES_PER_OCTAVE = 24, 256
NO_TABLE = np.zeros((0, 0, 2, 4))

_SLOPE_AT_ZERO = math.sqrt(2 / math.pi)


@helper
def activate(kind: int, table: Array, u: Lanes) -> tuple[Lanes, Lanes]:
    """Return g(u) and g′(u) for float64 lanes. erf and tanh are accurate to float32."""
    if kind == ERF:
        g, bell = functions.erf_and_bell(convert(u, np.float32))
        return convert(g, np.float64), convert(bell, np.float64) * _SLOPE_AT_ZERO
    if kind == RELU:
        return max(u, 0.0), where(u > 0.0, splat(1.0), 0.0)
    if kind == TANH:
        g = convert(functions.tanh(convert(u, np.float32)), np.float64)
        return g, 1.0 - g * g
    if kind == LINEAR:
        return u, splat(1.0)
    if kind == SQUARE:
        return u * u, 2.0 * u
    cells = np.empty((3, LANES))
    lanes = as_lanes(cells)
    lanes[0] = u
    look_up(table, cells[0], cells[1], cells[2])
    return lanes[1], lanes[2]


@kernel
def look_up(table: Array, u: Array, value: Array, slope: Array) -> None:
    """Evaluate a tabulated activation and its derivative; beyond the table they are NaN."""
    for i in range(len(u)):
        shifted = 1.0 + abs(u[i])
        if not shifted < 2.0**OCTAVES:
            value[i] = slope[i] = np.nan
            continue
        position = np.float64(shifted).view(np.int64) - np.float64(1.0).view(np.int64)
        width = 2**52 // PIECES_PER_OCTAVE
        side, piece, x = int(u[i] <= 0), position // width, (position % width) / width
        g = dg = 0.0
        for power in range(4):
            g, dg = g * x + table[side, piece, 0, power], dg * x + table[side, piece, 1, power]
        value[i], slope[i] = g, dg


def evaluate(kind: int, table: Array, u: Array) -> tuple[Array, Array]:
    """Return g(u) and g′(u) in full precision: the plain twin of `activate`."""
    if kind == ERF:
        return special.erf(u / math.sqrt(2)), _SLOPE_AT_ZERO * np.exp(-u * u / 2)
    if kind == RELU:
        return np.maximum(u, 0), (u > 0).astype(float)
    if kind == TANH:
        g = np.tanh(u)
        return g, 1 - g * g
    if kind == LINEAR:
        return u, np.ones_like(u)
    if kind == SQUARE:
        return u * u, 2 * u
    g, slope = np.empty((2, u.size))
    look_up(table, u.ravel(), g, slope)
    return g.reshape(u.shape), slope.reshape(u.shape)


def parity(kind: int, table: Array) -> int:
    """Return p in g(−u) = p·g(u): −1 for an odd g, 1 for an even one, and otherwise 0."""
    g, mirrored = evaluate(kind, table, np.outer([1, -1], np.linspace(0, 8, 99)))[0]
    return next((p for p in (-1, 1) if abs(mirrored - p * g).max() < 1e-12), 0)


def first_not_finite(table: Array) -> float | None:
    """Return the u nearest to 0 at which a tabulated activation is not finite, if there is one."""
    for piece, side in np.argwhere(~np.isfinite(table).all(axis=(2, 3)).T)[:1]:
        octave, step = divmod(int(piece), PIECES_PER_OCTAVE)
        return (2**octave * (1 + step / PIECES_PER_OCTAVE) - 1) * (-1 if side else 1)
    return None
