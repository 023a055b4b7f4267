"""The best direction for a step of given length on a quadratic model of the error."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # its optimize is slow to import, and so loads on first use

from tutee._display import as_call
from tutee._errors import InputError
from tutee._settings import Array
from tutee.plasticity.networks.vectors import unit

DENSE_LIMIT = 128
"""H is formed for up to this many weights; beyond, that takes more products than iterating."""

_TOLERANCE = 1e-11
_SEARCH, _LARGEST_BASIS, _KEPT, _ROUNDS = 24, 96, 16, 5000


class SecondOrder(NamedTuple):
    """The unit x that minimises s g·x + ½s² xᵀHx. It solves (sH + μI)x = −g, μ ≥ −sλ_min.

    This is eq. S.12 with the ½ that is missing there. A rule steps along +x.
    """

    direction: Array
    multiplier: float
    """μ, which may be negative."""
    curvature: float
    """xᵀHx, at most the curvature along the gradient."""

    def __repr__(self) -> str:
        return as_call("SecondOrder", self._asdict())


def second_order(product: Callable[[Array], Array], gradient: Array, step: float) -> SecondOrder:
    """Return the direction for step length `step`; `product` multiplies a vector by H.

    Examples:
        >>> best = second_order(lambda v: [-1, 1] * v, np.array([0.0, 1.0]), 1.0)  # the hard case
        >>> abs(best.direction).round(6).tolist(), round(best.multiplier, 6)
        ([0.866025, 0.5], 1.0)
    """
    if gradient.size > DENSE_LIMIT:
        sample = np.concatenate([gradient, product(np.ones(gradient.size))])
        scale = float(np.abs(sample).max()) or 1.0  # so that no norm underflows
        x, multiplier, curvature = _iterate(lambda v: product(v) / scale, gradient / scale, step)
        return SecondOrder(x, scale * multiplier, scale * curvature)
    values, vectors = np.linalg.eigh([product(row) for row in np.eye(gradient.size)])
    x, multiplier = _solve_diagonal(step * values, gradient @ vectors)
    return SecondOrder(vectors @ x, multiplier, float(values @ x**2))


def _solve_diagonal(values: Array, gradient: Array) -> tuple[Array, float]:
    """Return x and μ where sH is diagonal, with `values` ascending.

    The unknown is t = μ + values[0], on a log scale, because it can be far smaller than μ.
    """
    scale = float(max(np.abs(gradient).max(), np.abs(values).max())) or 1.0
    gaps, gradient = (values - values[0]) / scale, gradient / scale  # so that no square underflows

    def excess(log_t: float) -> float:
        return float(np.linalg.norm(gradient / (gaps + np.exp(log_t)))) - 1

    least = np.log(1e-14)
    if excess(least) > 0:
        t = np.exp(
            scipy.optimize.brentq(excess, least, np.log(2 * np.linalg.norm(gradient)), xtol=1e-15)
        )
        return unit(-gradient / (gaps + t)), float(scale * t - values[0])
    x = -gradient / (gaps + np.exp(least))  # no root: fill the norm along the lowest eigenvector
    x[0] = np.copysign(np.sqrt(max(1 - x[1:] @ x[1:], 0)), -gradient[0])
    return x, float(-values[0])


def _iterate(product: Callable[[Array], Array], gradient: Array, step: float) -> SecondOrder:
    """Solve the problem exactly in a growing subspace, by Davidson's method with restarts.

    The subspace grows along the residual of x and that of the lowest eigenvector. A Krylov space
    of g alone would miss that eigenvector in the hard case, so a random one is added at the start.
    """
    basis, images = np.empty((2, _LARGEST_BASIS + 2, gradient.size))
    size = 0

    def extend(vector: Array) -> None:
        nonlocal size
        for _ in range(2):
            vector = unit(vector)
            vector = vector - (basis[:size] @ vector) @ basis[:size]
        if np.linalg.norm(vector) > 0.5:  # otherwise only rounding error was left
            basis[size] = unit(vector)
            images[size] = product(basis[size])
            size += 1

    extend(np.random.default_rng(0).standard_normal(gradient.size))
    for _ in range(_SEARCH):
        extend(images[size - 1])
    extend(gradient)
    previous = gradient
    for _ in range(_ROUNDS):
        values, vectors = np.linalg.eigh(basis[:size] @ images[:size].T)
        y, multiplier = _solve_diagonal(step * values, basis[:size] @ gradient @ vectors)
        x, curved = vectors @ y @ basis[:size], vectors @ y @ images[:size]
        residual = step * curved + multiplier * x + gradient
        drift = step * vectors[:, 0] @ (images[:size] - values[0] * basis[:size])
        limit = _TOLERANCE * max(np.linalg.norm(gradient), step * np.abs(values).max())
        solved = np.linalg.norm(residual) <= limit
        # x is the global minimum if μ ≥ −sλ_min, so λ_min must be known well within the margin.
        certain = np.linalg.norm(drift) <= max(0.01 * (multiplier + step * values[0]), limit)
        if solved and certain:
            return SecondOrder(x, multiplier, float(x @ curved))
        if size >= _LARGEST_BASIS:
            kept = [vectors @ y, basis[:size] @ previous, basis[:size] @ gradient]
            rotation = np.linalg.qr(np.column_stack([vectors[:, :_KEPT], *kept]))[0].T
            for rows in (basis, images):
                rows[: len(rotation)] = rotation @ rows[:size]
            size = len(rotation)
        previous = x
        if not solved:
            extend(residual)
        if not certain:
            extend(drift)
    raise InputError(
        f"The second-order direction was not found in {_ROUNDS} rounds: the curvatures of the "
        "error differ too widely. Standardise the inputs, take a shorter step, or do without "
        "that direction."
    )
