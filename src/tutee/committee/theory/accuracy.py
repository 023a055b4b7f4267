"""Warnings about averages that are not exact at given states."""

import numpy as np

from tutee._settings import Array
from tutee.committee.system import System

_WORTH_A_WARNING, _NO_BOUND = 1e-4, 0.5


def quadrature_warnings(system: System, states: Array, *, learning: bool) -> list[str]:
    """Warn if finer rules change the averages at the first, middle, last or widest state.

    Without `learning`, only the averages behind the error are checked.
    """
    if not len(states):
        return []
    widest = states[:, system.layout.lengths].max(axis=1).argmax()
    points = system.layout.unpack(states[np.unique([0, len(states) // 2, len(states) - 1, widest])])
    accuracy = system.moments.accuracy(points, learning=learning)
    if accuracy.averages < _WORTH_A_WARNING:
        return []
    causes = system.moments.weak_spots
    if np.isnan(accuracy.averages):
        return [system.remedy("The Gaussian averages of this activation could not be computed.")]
    if (bound := max(accuracy)) > _NO_BOUND:
        return [
            "The Gaussian averages of this activation cannot be computed accurately at these "
            f"overlaps, so the error may be wrong by any amount. {causes}"
        ]
    digit = 10 ** np.floor(np.log10(bound))
    return [
        "The Gaussian averages of this activation, and the error at given overlaps, are only good "
        f"to about {np.ceil(bound / digit) * digit:.0e} of their size. {causes}"
    ]
