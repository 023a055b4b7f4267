"""Rough seconds on one core, from counts of operations.

They decide what to announce and how large a check may be. No clock is read, so that the same call
gives the same answer on any machine.
"""

import math

from tutee._kernels.lanes import LANES
from tutee.committee.rule import FIXED
from tutee.committee.system import System
from tutee.committee.theory import flow
from tutee.committee.theory.errors import averages_for

_USUAL_EVALUATIONS, _USUAL_STEPS = 1000, 40  # of the limit, and of the 1/N theory


def _arcsines(system: System) -> float:
    """Return how many the erf equations take: a pair of units for each pair of students."""
    return system.K * (system.K + 1) * system.D * (system.D + 1) / 4


def limit_seconds(system: System) -> float:
    """Return the cost of a whole N → ∞ solution of the usual length."""
    return _USUAL_EVALUATIONS * averages_for(system).seconds_each * _arcsines(system)


def correction_step_seconds(system: System) -> float:
    """Return the cost of one step of the 1/N equations, with its share of their sources."""
    derivatives = 7e-5 + 3e-8 * _arcsines(system) * math.ceil(system.P / LANES)
    fourth_moments = math.comb(system.K + 3, 4) * (system.D * (system.D + 1) / 2) ** 2
    sources = 3e-4 + 1.5e-8 * fourth_moments * system.rule.squares
    return 20 * derivatives + 2 * sources


def corrections_seconds(system: System) -> float:
    """Return the cost of a whole 1/N theory of the usual length."""
    return _USUAL_STEPS * correction_step_seconds(system)


def example_seconds(system: System, n_inputs: int) -> float:
    """Return the cost of one example of one replica, on the exact engine that "auto" takes."""
    K, D, rule = system.K, system.D, system.rule
    work = 8 + 0.6 * K * D * (1 + (2 + K / 2) * bool(rule.synaptic_noise))
    work += 15 * K * bool(rule.beta) + 2 * _arcsines(system) * (rule.adaptive != FIXED)
    return 1e-9 * work * (1 if n_inputs >= D else LANES)


def diffusion_seconds(system: System, replicas: int) -> float:
    """Return the cost of one unit of α for a whole ensemble, on the diffusion engine."""
    step = min(flow.natural_step(system, stage) for stage in system.stages)
    return (1.5e-4 + 5e-9 * replicas * _arcsines(system)) / step
