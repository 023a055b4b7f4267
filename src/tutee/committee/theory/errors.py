"""A system's averages, and from them its generalisation error."""

from collections.abc import Callable

import numpy as np

from tutee._settings import Array
from tutee.committee import activations
from tutee.committee.overlaps import join
from tutee.committee.system import System
from tutee.committee.theory import erf
from tutee.committee.theory.averages import Accuracy, Products
from tutee.committee.theory.polynomial import Linear, Square
from tutee.committee.theory.quadrature import Quadrature
from tutee.committee.theory.relu import Relu

_WORTH_A_WARNING, _NO_BOUND = 1e-4, 0.5
_CLOSED_FORMS: dict[int, Callable[[], Products]] = {
    activations.ERF: erf.Erf,
    activations.RELU: Relu,
    activations.LINEAR: Linear,
    activations.SQUARE: Square,
}


def averages_for(system: System) -> Products:
    """Return the averages of the system's activation."""
    kind = system.rule.activation
    return _CLOSED_FORMS[kind]() if kind in _CLOSED_FORMS else Quadrature(kind, system.table)


def generalisation_errors(system: System, Q: Array, R: Array, v: Array) -> Array:
    """Return ε_g = ½⟨e²⟩ against each noiseless teacher, on a last axis, for stacks of overlaps."""
    I2 = averages_for(system).products(join(Q, R, system.T))
    signs = (system.signs(v, task) for task in range(len(system.teacher_outputs)))
    errors = [((I2 * s[:, None]).sum(axis=-1) * s).sum(axis=-1) / 2 for s in signs]
    return np.maximum(np.stack(errors, axis=-1), 0)  # rounding can leave −1e-16


def quadrature_warnings(system: System, Q: Array, R: Array, v: Array, students: int) -> list[str]:
    """Warn if finer rules change the averages at the first, middle, last or widest state.

    With no `students`, only the averages behind the error are checked.
    """
    if not len(Q):
        return []
    at = np.unique([0, len(Q) // 2, len(Q) - 1, Q.max(axis=(1, 2)).argmax()])
    C, tasks = join(Q[at], R[at], system.T), range(len(system.teacher_outputs))
    found = [
        averages_for(system).error_estimate(C, system.signs(v[at], n), students) for n in tasks
    ]
    accuracy = Accuracy(*np.max(found, axis=0))
    if accuracy.averages < _WORTH_A_WARNING:
        return []
    causes = (
        "Kinks away from 0, steep bends, fast growth and very long weights are the usual causes."
    )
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
