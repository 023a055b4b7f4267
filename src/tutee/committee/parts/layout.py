"""The state of a student, as one vector. Its order is set here and nowhere else.

It lists R by rows, then Q's upper triangle by rows, then the second-layer weights of each head if
they are trained, and then the students' biases if they are.
"""

from typing import NamedTuple

import numpy as np

from tutee._kernels.compiler import helper
from tutee._kernels.generic import Reals, zeros_like_kind
from tutee._settings import Array, Indices

FIXED = -1
"""In `Places`, the place of a block that is not trained, and so is not in the state."""


class Point(NamedTuple):
    """All that Gaussian inputs can tell about student and teachers. Any leading axes are shared."""

    C: Array
    """[[Q, R], [Rᵀ, T]]: the K students first, and then the units of every teacher."""
    heads: Array
    """The second-layer weights v, [head, student]."""
    bias: Array
    """Of all units, in the order of C."""


class Places(NamedTuple):
    """The layout, for compiled code."""

    rows: Indices
    """With `columns`: where in C each overlap of the state lies. A row is always a student."""
    columns: Indices
    first_head: int
    first_bias: int
    start: Point
    """It supplies whatever is not in the state."""


class Block(NamedTuple):
    """A part of the state, as results show it."""

    dims: tuple[str, ...]
    values: Array


def field_blocks(C: Array, students: int) -> dict[str, Block]:
    """Return the blocks of the fields' covariance, by their names in results."""
    return {
        "field_Q": Block(("student", "student_2"), C[..., :students, :students]),
        "field_R": Block(("student", "teacher"), C[..., :students, students:]),
    }


class Layout:
    """The named blocks of the state. Arrays may have leading axes."""

    def __init__(self, start: Point, *, trains_heads: bool, trains_biases: bool) -> None:
        self.start = start
        self.K, self.D = start.heads.shape[1], len(start.C)
        self.M = self.D - self.K
        student, teacher = np.divmod(np.arange(self.K * self.M), self.M)
        upper_rows, upper_columns = np.triu_indices(self.K)
        self.rows = np.concatenate([student, upper_rows])
        self.columns = np.concatenate([self.K + teacher, upper_columns])

        self.R = slice(0, len(student))
        self.Q = slice(self.R.stop, len(self.rows))
        self.overlaps = slice(0, self.Q.stop)
        self.heads = slice(self.Q.stop, self.Q.stop + (start.heads.size if trains_heads else 0))
        self.biases = slice(self.heads.stop, self.heads.stop + (self.K if trains_biases else 0))
        self.size = self.biases.stop
        self.trains_heads, self.trains_biases = trains_heads, trains_biases

        self._places_in_rows = np.empty((self.K, self.D), dtype=int)
        self._places_in_rows[self.rows, self.columns] = np.arange(self.Q.stop)
        self._places_in_rows[upper_columns, upper_rows] = np.arange(self.Q.start, self.Q.stop)
        self.lengths = np.flatnonzero(self.rows == self.columns)
        """The places of the Q_ii."""
        self.entry = np.arange(self.size)
        """What each place holds, as a place in `R`, `Q` and so on. Under bands these repeat."""
        self.field_weights = np.ones(self.size)
        """What each entry counts for in the fields: its band's λ, or 1."""
        self.typical = np.ones(self.size, dtype=bool)
        """The entries that show any symmetry of the whole state: under bands, one band's."""
        self.places = Places(
            self.rows,
            self.columns,
            first_head=self.heads.start if trains_heads else FIXED,
            first_bias=self.biases.start if trains_biases else FIXED,
            start=start,
        )

    def labels(self) -> list[str]:
        """Name the state's entries."""
        K, heads = self.K, len(self.start.heads)
        pairs = zip(self.rows, self.columns, strict=True)
        names = [f"Q[{a},{b}]" if b < K else f"R[{a},{b - K}]" for a, b in pairs]
        if self.trains_heads:
            places = [f"{h},{i}" if heads > 1 else i for h in range(heads) for i in range(K)]
            names += [f"student_output[{place}]" for place in places]
        if self.trains_biases:
            names += [f"student_bias[{i}]" for i in range(K)]
        return names

    def pack(self, point: Point) -> Array:
        """Return the state of a point."""
        blocks = [point.C[..., self.rows, self.columns]]
        if self.trains_heads:
            blocks.append(point.heads.reshape(*point.heads.shape[:-2], self.start.heads.size))
        if self.trains_biases:
            blocks.append(point.bias[..., : self.K])
        return np.concatenate(blocks, axis=-1)

    def unpack(self, state: Array) -> Point:
        """Return the point of a state."""
        lead = state.shape[:-1]
        C, heads, bias = (np.empty(lead + part.shape) for part in self.start)
        C[..., self.K :, self.K :] = self.start.C[self.K :, self.K :]
        students = state.take(self._places_in_rows, axis=-1)
        C[..., : self.K, :], C[..., self.K :, : self.K] = students, students[..., self.K :].mT
        heads[:] = (
            state[..., self.heads].reshape(heads.shape) if self.trains_heads else self.start.heads
        )
        bias[:] = self.start.bias
        if self.trains_biases:
            bias[..., : self.K] = state[..., self.biases]
        return Point(C, heads, bias)

    def kicks(self, C: Array, gram: Array) -> Array:
        """Return the covariance of the overlaps' first-order response to Gaussian kicks.

        Student i is moved by w_i, with ⟨w_i w_kᵀ⟩ = gram_ik · I.
        """
        a, b = self.rows, self.columns
        padded = np.pad(gram, (0, self.M))
        terms = (
            padded[np.ix_(moved, moved_2)] * C[np.ix_(other, other_2)]
            for moved, other in ((a, b), (b, a))
            for moved_2, other_2 in ((a, b), (b, a))
        )
        return sum(terms, np.zeros((len(a), len(a))))

    def noise_covariance(self, state: Array) -> Array:
        """Return the covariance of the state's response to N(0, I) on every student."""
        overlaps = self.kicks(self.unpack(state).C, np.eye(self.K))
        return np.pad(overlaps, (0, self.size - len(overlaps)))

    def blocks(self, state: Array, head: Indices | int = 0) -> dict[str, Block]:
        """Return the blocks of states, or of changes of them, by their names in results.

        Of the second layer they show one `head`, or one for each place along the last leading axis.
        """
        lead, K = state.shape[:-1], self.K
        Q = state.take(self._places_in_rows[:, :K], axis=-1)
        blocks = {
            "Q": Block(("student", "student_2"), Q),
            "R": Block(("student", "teacher"), state[..., self.R].reshape(*lead, K, self.M)),
        }
        if self.trains_heads:
            places = self.heads.start + K * np.asarray(head)[..., None] + np.arange(K)
            v = np.take_along_axis(state, np.broadcast_to(places, (*lead, K)), axis=-1)
            blocks["student_output"] = Block(("student",), v)
        if self.trains_biases:
            blocks["student_bias"] = Block(("student",), state[..., self.biases])
        return blocks


@helper
def head_place(places: Places, head: int, student: int) -> int:
    """Return where a trained second-layer weight lies in the state."""
    return places.first_head + head * places.start.heads.shape[1] + student


@helper
def unpack(state: Reals, places: Places) -> Point:
    """`Layout.unpack` for compiled code, on any kind of number."""
    start = places.start
    (count, K), D = start.heads.shape, len(start.C)
    C, heads = zeros_like_kind(state, (D, D)), zeros_like_kind(state, (count, K))
    bias = zeros_like_kind(state, (D,))
    for a in range(D):
        if a < K and places.first_bias != FIXED:
            bias[a] = state[places.first_bias + a]
        else:
            bias[a] += start.bias[a]
    for a in range(K, D):
        for b in range(K, D):
            C[a, b] += start.C[a, b]
    for n in range(len(places.rows)):
        C[places.rows[n], places.columns[n]] = C[places.columns[n], places.rows[n]] = state[n]
    for head in range(count):
        for i in range(K):
            if places.first_head != FIXED:
                heads[head, i] = state[head_place(places, head, i)]
            else:
                heads[head, i] += start.heads[head, i]
    return Point(C, heads, bias)


@helper
def pack(C: Reals, heads: Reals, bias: Reals, places: Places, state: Reals) -> None:
    """`Layout.pack` for compiled code. Only the students' rows of C are read."""
    for n in range(len(places.rows)):
        state[n] = C[places.rows[n], places.columns[n]]
    for i in range(heads.shape[1]):
        if places.first_head != FIXED:
            for head in range(len(heads)):
                state[head_place(places, head, i)] = heads[head, i]
        if places.first_bias != FIXED:
            state[places.first_bias + i] = bias[i]
