"""The exact equations of erf units under a covariance, and their 1/N sources."""

from functools import cached_property

import numpy as np

from tutee._kernels.compiler import borrowed, kernel
from tutee._kernels.jets import Taylor, vector_of_any_kind
from tutee._settings import Array
from tutee.committee.moments.banded.drift import BandedMoments, band_constants
from tutee.committee.moments.banded.scatter import Symbols, banded_scatter, symbol_places
from tutee.committee.moments.base import Expansion, Scatter
from tutee.committee.moments.compiled import CompiledMoments, GenericTerms
from tutee.committee.moments.erf import averages
from tutee.committee.moments.erf.scatter import JointMoments
from tutee.committee.parts.band_drift import BandConstants, field_point, set_band_terms
from tutee.committee.parts.banded_layout import BandedLayout
from tutee.committee.parts.drift import Constants, split_terms
from tutee.committee.parts.machine import Machine

_PROBE = 1e-3


@kernel
def _set_terms(
    bands: BandConstants, constants: Constants, rate: float, flat_state: Array, flat_terms: Array
) -> None:
    """Fill in packed `Terms`, which hold zeros, at one state of floats, lanes or jets."""
    bands, constants, flat_state, flat_terms = borrowed((bands, constants, flat_state, flat_terms))
    state, packed = vector_of_any_kind(flat_state), vector_of_any_kind(flat_terms)
    point, tasks = field_point(state, constants.places, bands.eigenvalues), constants.tasks
    C, K = point.C, point.heads.shape[1]
    terms = split_terms(packed, len(state), K)
    s = averages.signs(
        point.heads[tasks.head[constants.task]], tasks.teacher_outputs[constants.task]
    )
    means, I2 = averages.mean_products(C, s, K, constants.step.label_noise**2)
    for i in range(K):  # the response takes the place of the pull
        bend = C[i, i] - C[i, i]
        for c in range(len(C)):
            means.pull[i, c] = -s[i] * s[c] * averages.slope_product(C, i, c)
            bend += means.pull[i, c] * C[i, c]
        means.pull[i, i] -= bend / (1.0 + C[i, i])
    for task in range(len(tasks.head)):
        s = averages.signs(point.heads[tasks.head[task]], tasks.teacher_outputs[task])
        terms.errors[task] = 0.5 * averages.quadratic(I2, s)
    set_band_terms(constants, bands, rate, state, means, terms)


class BandedErfMoments(CompiledMoments, BandedMoments):
    """The same equations as `BandedMoments` gives, in one kernel."""

    @cached_property
    def generic(self) -> GenericTerms:
        return GenericTerms(self.machine, _set_terms, self._bands)


class BandedErfExpansion(Expansion):
    """Exact derivatives, and the exact covariance of a step."""

    sampled = False

    def __init__(self, machine: Machine, layout: BandedLayout) -> None:
        self._machine, self._layout = machine, layout
        self._generic = GenericTerms(machine, _set_terms, band_constants(layout))

    def along(
        self,
        constants: Constants,
        rate: float,
        state: Array,
        directions: Array,
        *,
        curves: bool = True,
    ) -> Taylor:
        return self._generic.along(constants, rate, state, directions)

    def scatter(self, constants: Constants, rate: float, state: Array) -> Scatter:
        point = self._layout.unpack(state)
        s = self._machine.tasks.signs(point.heads, constants.task)
        symbols = self._symbols(point.C, s, constants.step.label_noise**2)
        return banded_scatter(self._layout, constants, rate, state, symbols)

    def _symbols(self, C: Array, s: Array, noise: float) -> Symbols:
        """A silent field with no variance, and the covariance t with u_c alone, acts as t∂_c.

        No such field exists, but the closed forms invert nothing and hold for it all the same.
        """
        K, D = self._machine.K, self._machine.D
        link = _PROBE * np.eye(D)
        with_probes = np.block([[C, link], [link, 0 * link]])
        probed = JointMoments(with_probes, np.append(s, 0 * s), K, noise)
        pull, squares, output, delta = symbol_places(K, D)
        mean, second = np.zeros(delta.stop), np.zeros((delta.stop, delta.stop))

        du, dd, mean[output] = probed.means()
        mean[pull], mean[squares] = du[:, D:].ravel(), dd.ravel()
        second[pull, pull] = probed.dd_uu()[0][..., D:, D:].transpose(0, 2, 1, 3).reshape(K * D, -1)
        second[squares, pull] = probed.ddd_u()[..., D:].reshape(K * K, -1)
        second[squares, squares] = JointMoments(C, s, K, noise).dddd().reshape(K * K, -1)
        if self._layout.trains_heads:
            du, dd, second[output, output] = probed.with_outputs()
            second[output, pull] = du[:, D:].reshape(-1, K).T
            second[output, squares] = dd.reshape(-1, K).T
        second = np.tril(second) + np.tril(second, -1).T

        v = -s[:K]
        factors = np.concatenate([v.repeat(D) / _PROBE, np.outer(v, v).ravel(), np.ones(2 * K)])
        return Symbols(factors * mean, np.outer(factors, factors) * second)
