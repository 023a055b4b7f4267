"""The mean change of the state per unit α for inputs with a covariance (Yoshida and Okada, 2019).

By Stein's lemma, the mean of δ_i times a field within band l is λ_l (A C^l)_ib, where the
*response* A_ic = ⟨∂δ_i/∂u_c⟩ is taken at the fields' covariance. With G = ⟨δ δᵀ⟩,

    dC^l/dα = ηλ_l (A C^l + C^l Aᵀ) + η² λ_l φ_l G − (c_a + c_b) C^l_ab + φ_l s² [a = b]

So each band follows `drift`'s equations, with its own products. Heads and biases are as there. The
penalty and the sphere act on the lengths of whole weights, which are sums over the bands.
"""

from typing import NamedTuple

from tutee._kernels.compiler import helper
from tutee._kernels.generic import Reals, zeros_like_kind
from tutee._settings import Array
from tutee.committee.parts.drift import Constants, Terms
from tutee.committee.parts.layout import FIXED, Places, Point, head_place, unpack
from tutee.committee.parts.step import Products, set_learning, set_shrinkage


class BandConstants(NamedTuple):
    """The bands, for compiled code. The places in `Constants` are those of the fields."""

    eigenvalues: Array
    fractions: Array
    overlaps: Array
    """At the start. Only the teachers' blocks are read."""


@helper
def field_point(state: Reals, places: Places, eigenvalues: Array) -> Point:
    """`BandedLayout.unpack` for compiled code."""
    each = len(places.rows)
    further = (len(eigenvalues) - 1) * each
    summed = zeros_like_kind(state, (len(state) - further,))
    for band in range(len(eigenvalues)):
        for n in range(each):
            summed[n] += eigenvalues[band] * state[band * each + n]
    for n in range(each, len(summed)):
        summed[n] = state[further + n]
    return unpack(summed, places)


@helper
def set_band_terms(
    constants: Constants,
    bands: BandConstants,
    rate: float,
    state: Reals,
    means: Products,
    terms: Terms,
) -> None:
    """Fill in terms that hold the errors, and otherwise zeros. `means.pull` holds the response."""
    places, step, head = constants.places, constants.step, constants.tasks.head[constants.task]
    (K, D), each, count = means.pull.shape, len(places.rows), len(bands.eigenvalues)
    further = (count - 1) * each
    room = zeros_like_kind(state, (3, D))
    lengths, c, stretch = room[0, :K], room[1, :K], room[2]
    for n in range(each):
        for band in range(count if places.rows[n] == places.columns[n] else 0):
            lengths[places.rows[n]] += state[band * each + n]
    set_shrinkage(step, rate, lengths, c[0] + step.beta, c)

    C, change = zeros_like_kind(state, (D, D)), zeros_like_kind(state, (len(state) - further,))
    pull, squares = zeros_like_kind(state, (K, D)), zeros_like_kind(state, (K, K))
    zero = stretch[0]
    for band in range(count):
        first, value, fraction = band * each, bands.eigenvalues[band], bands.fractions[band]
        for a in range(K, D):
            for b in range(K, D):
                C[a, b] = zero + bands.overlaps[band, a, b]
        for n in range(each):
            i, b = places.rows[n], places.columns[n]
            C[i, b] = C[b, i] = state[first + n]
        for i in range(K):
            for b in range(D):
                product = zero
                for a in range(D):
                    product += means.pull[i, a] * C[a, b]
                pull[i, b] = value * product
            for k in range(K):
                squares[i, k] = (value * fraction) * means.squares[i, k]
        set_learning(
            places, step, rate, head, Products(pull, squares, means.output, means.delta), change
        )
        for n in range(each):
            i, b = places.rows[n], places.columns[n]
            drift = change[n] - c[i] * C[i, b]
            if b < K:
                drift -= c[b] * C[i, b]
                pulls = c[b] * pull[i, b] + c[i] * pull[b, i]
                terms.shrinkage[first + n] = c[i] * c[b] * C[i, b] - rate * pulls
            if i == b:
                drift += fraction * step.synaptic_noise**2
                if step.spherical:
                    stretch[i] += 0.5 * drift / lengths[i]
            terms.drift[first + n] = drift

    for n in range(each, len(change)):
        terms.drift[further + n] = change[n]
    for i in range(K if places.first_head != FIXED else 0):
        place = further + head_place(places, head, i)
        terms.drift[place] -= step.decay * state[place]
    for n in range(count * each if step.spherical else 0):
        i, b = places.rows[n % each], places.columns[n % each]
        terms.drift[n] -= (stretch[i] + stretch[b]) * state[n]
