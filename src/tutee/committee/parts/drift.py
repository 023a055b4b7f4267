"""The mean change of the state per unit α, given the mean products of `step`.

With δ = c = 0 for teachers, and s the synaptic noise,

    dC_ab/dα = η⟨δ_a x_b + δ_b x_a⟩ + η²⟨δ_a δ_b⟩ − (c_a + c_b) C_ab + s² [a = b]
    dv_i/dα  = η_v ⟨g_i e⟩ − decay·v_i
    db_i/dα  = η_b ⟨δ_i⟩
"""

from typing import NamedTuple

from tutee._kernels.compiler import helper
from tutee._kernels.generic import Reals, zeros_like_kind
from tutee.committee.parts.layout import FIXED, Places, Point, head_place
from tutee.committee.parts.step import (
    CONSTANT,
    Products,
    Step,
    adapted_steepness,
    growth,
    keep_on_sphere,
    set_learning,
    set_shrinkage,
)
from tutee.committee.parts.tasks import Tasks


class Constants(NamedTuple):
    """What stays the same while one task is learnt."""

    places: Places
    step: Step
    tasks: Tasks
    task: int


class Terms(NamedTuple):
    """What one evaluation of the equations yields. Any further axes come last."""

    drift: Reals
    shrinkage: Reals
    """The 1/N term that decay and the penalty add to the drift."""
    growth: Reals
    """dQ_ii/dτ from learning alone."""
    errors: Reals
    """ε_g in each task."""


def packed_size(state_size: int, students: int, tasks: int) -> int:
    """Return the length of the terms, one after another."""
    return 2 * state_size + students + tasks


@helper
def split_terms(packed: Reals, state_size: int, students: int) -> Terms:
    """Return views of the terms in one packed array."""
    rest = packed[2 * state_size :]
    return Terms(
        packed[:state_size], packed[state_size : 2 * state_size], rest[:students], rest[students:]
    )


@helper
def set_terms(
    constants: Constants,
    rate: float,
    point: Point,
    means: Products,
    terms: Terms,
    shrinks: bool | None = True,
) -> None:
    """Fill in terms that hold the errors, and otherwise zeros.

    `shrinks` may be None if there is no decay, penalty or sphere. Their code is then left out.
    """
    places, step = constants.places, constants.step
    for i in range(len(means.squares)):
        terms.growth[i] = growth(step, rate, means, i)
    set_learning(places, step, rate, constants.tasks.head[constants.task], means, terms.drift)
    for n in range(len(places.rows) if step.synaptic_noise else 0):
        if places.rows[n] == places.columns[n]:
            terms.drift[n] += step.synaptic_noise * step.synaptic_noise
    if shrinks is not None:
        _add_shrinkage(constants, rate, point, means, terms)


@helper
def _add_shrinkage(
    constants: Constants, rate: float, point: Point, means: Products, terms: Terms
) -> None:
    """Add what decay, the penalty and the sphere do."""
    places, step, C = constants.places, constants.step, point.C
    K, head = len(means.squares), constants.tasks.head[constants.task]
    lengths, c = zeros_like_kind(C, (K,)), zeros_like_kind(C, (K,))
    for i in range(K):
        lengths[i] = C[i, i]
    beta = c[0] + step.beta
    if step.adaptive != CONSTANT:
        beta = adapted_steepness(step, rate, terms.errors[constants.task], means)
    set_shrinkage(step, rate, lengths, beta, c)

    for n in range(len(places.rows)):
        i, b = places.rows[n], places.columns[n]
        terms.drift[n] -= c[i] * C[i, b]
        if b < K:
            terms.drift[n] -= c[b] * C[i, b]
            pulls = c[b] * means.pull[i, b] + c[i] * means.pull[b, i]
            terms.shrinkage[n] = c[i] * c[b] * C[i, b] - rate * pulls
    for i in range(K if places.first_head != FIXED else 0):
        terms.drift[head_place(places, head, i)] -= step.decay * point.heads[head, i]
    if step.spherical:
        keep_on_sphere(places, C, terms.drift)
        keep_on_sphere(places, C, terms.shrinkage)
