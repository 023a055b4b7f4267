"""Warnings about averages that are not exact at given states."""

import numpy as np

from tutee._settings import Array
from tutee.committee.moments.base import Accuracy, variances
from tutee.committee.parts.layout import Point
from tutee.committee.system import System

_WORTH_A_WARNING, _NO_BOUND = 1e-4, 0.5


def accuracy_at(system: System, states: Array, *, learning: bool) -> Accuracy:
    """Return `accuracy_among` the points of some states."""
    return accuracy_among(system, system.layout.unpack(states), learning=learning)


def accuracy_among(system: System, points: Point, *, learning: bool) -> Accuracy:
    """Return how far the averages may be off at the first, middle, last or widest point.

    Without `learning`, only the averages behind the error are checked.
    """
    if not (count := len(points.C)):
        return Accuracy()
    widest = variances(points.C)[:, : system.K].max(axis=1).argmax()
    chosen = np.unique([0, count // 2, count - 1, widest])
    return system.moments.accuracy(Point(*(part[chosen] for part in points)), learning=learning)


def accuracy_warnings(system: System, accuracy: Accuracy) -> list[str]:
    """Return the warning that an accuracy calls for, if any."""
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
