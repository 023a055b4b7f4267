"""The state under a covariance: the overlaps of each band in turn, and then heads and biases."""

import numpy as np
from scipy.linalg import block_diag

from tutee._settings import Array, Indices
from tutee.committee.parts.bands import Bands
from tutee.committee.parts.layout import Block, Layout, Point, field_blocks


class BandedLayout(Layout):
    """`unpack` gives the point of the *fields*, on which all averages depend.

    Args:
        white: the layout without bands, whose slices and places describe one band here.
    """

    def __init__(self, white: Layout, bands: Bands) -> None:
        fields = (bands.eigenvalues[:, None, None] * bands.overlaps).sum(axis=0)
        kinds = {"trains_heads": white.trains_heads, "trains_biases": white.trains_biases}
        super().__init__(white.start._replace(C=fields), **kinds)
        self.of_fields, self.bands = Layout(self.start, **kinds), bands

        count, each = len(bands.eigenvalues), white.overlaps.stop
        further = (count - 1) * each
        self.size += further
        self.overlaps = slice(0, count * each)
        self.heads = slice(white.heads.start + further, white.heads.stop + further)
        self.biases = slice(white.biases.start + further, white.biases.stop + further)

        self.entry = np.append(np.tile(np.arange(each), count), np.arange(each, white.size))
        self.band = np.append(np.arange(count).repeat(each), np.zeros(white.size - each, dtype=int))
        self.lengths = np.flatnonzero(np.isin(self.entry, white.lengths))
        self.field_weights = np.append(bands.eigenvalues.repeat(each), np.ones(white.size - each))
        strongest = (bands.eigenvalues * bands.fractions).argmax()
        self.typical = (self.band == strongest) | (self.entry >= each)
        self.starting_state = np.append(
            bands.overlaps[:, self.rows, self.columns], white.pack(white.start)[each:]
        )

    def labels(self) -> list[str]:
        names = self.of_fields.labels()
        return [
            f"{names[entry]}, band {band}" if place < self.overlaps.stop else names[entry]
            for place, (entry, band) in enumerate(zip(self.entry, self.band, strict=True))
        ]

    def in_same_band(self, entries: Indices) -> Indices:
        """Turn a map between the entries of the layout without bands into one for this layout."""
        target, each = entries[self.entry], self.of_fields.overlaps.stop
        return target + each * np.where(target < each, self.band, len(self.bands.eigenvalues) - 1)

    def by_band(self, state: Array) -> Array:
        """Return the overlaps of states as [..., band, entry]."""
        shape = len(self.bands.eigenvalues), self.of_fields.overlaps.stop
        return state[..., self.overlaps].reshape(*state.shape[:-1], *shape)

    def _summed(self, state: Array, weights: Array) -> Array:
        return np.concatenate([weights @ self.by_band(state), state[..., self.overlaps.stop :]], -1)

    def field_state(self, state: Array) -> Array:
        """Return Σ λ_l C^l, with heads and biases, in the layout without bands."""
        return self._summed(state, self.bands.eigenvalues)

    def band_matrices(self, state: Array) -> Array:
        """Return each C^l of one state."""
        C, entries = self.bands.overlaps.copy(), self.by_band(state)
        C[:, self.rows, self.columns] = C[:, self.columns, self.rows] = entries
        return C

    def noise_covariance(self, state: Array) -> Array:
        each = (self.kicks(C, np.eye(self.K)) for C in self.band_matrices(state))
        return np.pad(block_diag(*each), (0, self.size - self.overlaps.stop))

    def pack(self, point: Point) -> Array:
        raise TypeError("A point does not say how its overlaps lie in the bands.")

    def unpack(self, state: Array) -> Point:
        return self.of_fields.unpack(self.field_state(state))

    def blocks(self, state: Array, head: Indices | int = 0) -> dict[str, Block]:
        total = self._summed(state, np.ones(len(self.bands.eigenvalues)))
        return self.of_fields.blocks(total, head) | field_blocks(self.unpack(state).C, self.K)
