"""How much one example scatters the state under a covariance.

Band l has its own fields x^l, of covariance Ĉ^l = λ_l C^l, and δ depends only on their sum u. For
any ψ(u), Stein's lemma gives

    ⟨ψ x^l⟩ = Ĉ^l ⟨∂ψ⟩,    ⟨ψ x^l x^mᵀ⟩ = Ĉ^l ⟨∂∂ψ⟩ Ĉ^m + [l = m] ⟨ψ⟩ Ĉ^l.

So x^l acts as Ĉ^l ∂, plus a Gaussian of its own. A step is then a linear function of the *symbols*
δ_i ∂_c, δ_i δ_k, g_i e and δ_i, whose moments are the same for all bands.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from tutee._kernels.compiler import plain
from tutee._settings import Array
from tutee.committee.moments.base import Scatter
from tutee.committee.parts.banded_layout import BandedLayout
from tutee.committee.parts.drift import Constants
from tutee.committee.parts.step import Products, set_learning


class Symbols(NamedTuple):
    """The first two moments of the symbols, which are listed flat, in the order of `Products`."""

    mean: Array
    second: Array


def symbol_places(K: int, D: int) -> Products:
    """Return the slice that each kind of symbol takes."""
    ends = np.cumsum([0, K * D, K * K, K, K]).tolist()
    return Products(*map(slice, ends[:-1], ends[1:]))


def banded_scatter(
    layout: BandedLayout, constants: Constants, rate: float, state: Array, symbols: Symbols
) -> Scatter:
    """Return the moments of one example's step."""
    K, D, bands, each = layout.K, layout.D, layout.bands, layout.of_fields.overlaps.stop
    places, head = symbol_places(K, D), constants.tasks.head[constants.task]
    pull, squares, output, delta = (np.eye(len(symbols.mean))[place] for place in places)
    G = symbols.mean[places.squares].reshape(K, K)
    curvature = symbols.second[places.pull, places.pull].reshape(K, D, K, D)

    def change(products: Products, *, with_squares: float = constants.step.squares) -> Array:
        result = np.zeros((layout.of_fields.size, products.delta.shape[-1]))
        step = constants.step._replace(squares=with_squares)
        plain(set_learning)(constants.places, step, rate, head, products, result)
        return result

    maps, own, lengths = [], [], []
    for value, fraction, C in zip(
        bands.eigenvalues, bands.fractions, layout.band_matrices(state), strict=True
    ):
        fields = value * C
        in_band = Products(
            pull=fields @ pull.reshape(K, D, -1),
            squares=value * fraction * squares.reshape(K, K, -1),
            output=output,
            delta=delta,
        )
        maps.append(change(in_band))
        own.append(layout.kicks(fields, rate**2 * G))
        # δ_i δ_k is correlated with the band's |ξ|², by λ_l Ĉ^l : ⟨∂∂(δ_i δ_k)⟩.
        with_length = value * np.einsum("iakb,ab->ik", curvature, fields)[..., None]
        only_squares = Products(np.zeros((K, D, 1)), with_length, *np.zeros((2, K, 1)))
        lengths.append(change(only_squares, with_squares=1.0)[:each, 0])

    linear = np.vstack([*(rows[:each] for rows in maps), maps[0][each:]])
    mean, rest = linear @ symbols.mean, (0, layout.size - layout.overlaps.stop)
    second = linear @ symbols.second @ linear.T + np.pad(block_diag(*own), rest)
    return Scatter(mean, second - np.outer(mean, mean), np.pad(np.concatenate(lengths), rest))
