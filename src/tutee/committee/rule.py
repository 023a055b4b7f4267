"""The constants of the learning rule, and its penalty, for compiled code.

The helpers work on floats, lanes and jets alike.
"""

import math
from typing import Any, NamedTuple

from tutee._kernels.compiler import helper

ADAPTIVE = (None, "error", "gradient")
FIXED, BY_ERROR, BY_GRADIENT = range(3)

_SMALLEST_DIVISOR = 1e-7


class Rule(NamedTuple):
    """Everything about a step but the learning rate, which may change with time."""

    activation: int
    label_noise: float
    decay: float
    output_rate: float
    synaptic_noise: float
    beta: float  # 0 without the ordering penalty
    adaptive: int
    squares: float  # 1, or 0 in the small-η theory, which drops the η² δ_i δ_k term


@helper
def growth(rule: Rule, rate: float, v: Any, U_ii: Any, G_ii: Any) -> Any:
    """Return dQ_ii/dτ from learning alone, given ⟨g′_i e u_i⟩ and ⟨g′_i² e²⟩."""
    return 2.0 * v * U_ii + (rule.squares * rate) * v * v * G_ii


@helper
def steepness(rule: Rule, error: Any, mean_growth: Any) -> Any:
    """Return the adaptive β, given ε_g and the mean of the students' absolute `growth`."""
    if rule.adaptive == BY_ERROR:
        return rule.beta / math.sqrt(max(error, _SMALLEST_DIVISOR**2))
    return rule.beta / max(mean_growth, _SMALLEST_DIVISOR)


@helper
def ordering_force(lengths: Any, beta: Any, force: Any) -> None:
    """Set p_i, by which the penalty's gradient is p_i J_i, from the squared lengths Q_ii."""
    force[0] = lengths[0] - lengths[0]
    for j in range(len(lengths) - 1):
        gap = beta * (lengths[j + 1] - lengths[j])
        force[j + 1] = (1 / math.sqrt(2 * math.pi)) * beta * math.exp(-0.5 * gap * gap)
        force[j] -= force[j + 1]
