"""A system whose state holds the overlaps in each band of the inputs' covariance."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from tutee._results import require_memory
from tutee.committee.moments.banded.drift import BandedMoments
from tutee.committee.moments.banded.erf import BandedErfExpansion, BandedErfMoments
from tutee.committee.moments.banded.sampled import BandedSampledExpansion
from tutee.committee.moments.base import Expansion
from tutee.committee.moments.choice import expansion_for, is_erf, moments_for
from tutee.committee.moments.erf.exact import ErfMoments
from tutee.committee.moments.expansion import SampledExpansion
from tutee.committee.parts.banded_layout import BandedLayout
from tutee.committee.parts.bands import Bands, Spread
from tutee.committee.parts.machine import Machine
from tutee.committee.system import Copies, System

BANDS, ROUGHER_BANDS = 32, 24
"""To which a spectrum is compressed, and for the estimate of what that changes."""


class BandedSystem(System):
    """Unless the method is "exact", its bands stand for the spectrum only up to the horizon."""

    layout: BandedLayout

    def __init__(self, white: System) -> None:
        vars(self).update(vars(white))  # its parts, with any eigenvectors that they have found
        covariance, weights = self.inputs.covariance, self.inputs.given_weights
        assert covariance is not None
        self.white_layout, shared = self.layout, self.overlaps.copy()
        count = len(covariance.eigenvalues) if self.method == "exact" else BANDS
        require_memory(40.0 * count * self.D**2, "The overlaps in all bands", "Use fewer units.")
        if weights is not None:
            shared[-len(weights) :, -len(weights) :] = 0
        given = None if weights is None else covariance.project(weights)
        self.spread = Spread(covariance, shared, given)
        self._tau = self.timeline.tau(np.array([float(self._horizon)])).item()
        self._take(self.spread.compressed(count, self._tau))

    def _take(self, bands: Bands) -> None:
        self.layout = BandedLayout(self.white_layout, bands)
        self.fields = Machine(
            self.student, self.teacher, self.signal, self.step, self.tasks, self.layout.of_fields
        )
        """The machine without bands whose overlaps are this one's fields."""
        for name in ("moments", "expansion", "twin_copies"):
            vars(self).pop(name, None)
        self.start = self.twinned(self.layout.starting_state)

    def simplified(self, count: int, highest: float, *, tau: float) -> Self:
        """Return the same system on so many bands, of which none is faster than `highest`."""
        return self._with_bands(self.spread.compressed(count, tau).capped(highest))

    def _with_bands(self, bands: Bands) -> Self:
        other = copy(self)
        other._take(bands)
        return other

    @property
    def largest_eigenvalue(self) -> float:
        return float(self.layout.bands.eigenvalues.max())

    @property
    def mean_eigenvalue(self) -> float:
        return self.spread.covariance.mean

    @cached_property
    def moments(self) -> BandedMoments:
        of_fields = moments_for(self.fields, self.method, self._evaluations())
        kind = BandedErfMoments if isinstance(of_fields, ErfMoments) else BandedMoments
        return kind(self, self.layout, of_fields)

    @cached_property
    def expansion(self) -> Expansion:
        if is_erf(self):
            return BandedErfExpansion(self, self.layout)
        of_fields = expansion_for(self.fields, self.method)
        assert isinstance(of_fields, SampledExpansion)
        return BandedSampledExpansion(self, self.layout, of_fields)

    def rougher(self) -> list[System]:
        if not self.layout.bands.compressed:
            return super().rougher()
        fewer = self._with_bands(self.spread.compressed(ROUGHER_BANDS, self._tau))
        return System.rougher(fewer) or [fewer]

    @cached_property
    def twin_copies(self) -> Copies:
        sources, signs = self._twin_copies_in(self.white_layout)
        return Copies(self.layout.in_same_band(sources), signs[self.layout.entry])
