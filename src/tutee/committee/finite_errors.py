"""The mean error that networks of a given N reach, from the 1/N theory or else from runs."""

from typing import NamedTuple

import numpy as np

from tutee._ensembles import mean_and_se
from tutee._kernels.lanes import LANES
from tutee._results import quietly
from tutee.committee.arguments import EngineName, SimulateRequest
from tutee.committee.coverage import obstacle_to_corrections, theory_system
from tutee.committee.engines.choice import ENGINES
from tutee.committee.engines.plan import Plan
from tutee.committee.model import Model
from tutee.committee.prediction import predict
from tutee.committee.simulation import CommitteeSimulation
from tutee.committee.system import System
from tutee.committee.theory import costs

_SEED = 0
_SECONDS = 10.0  # for the runs, by a count of operations
_FEWEST, _MOST = 32, 512


class FiniteError(NamedTuple):
    """NaN stands for whatever could not be had."""

    mean: float
    standard_error: float
    """NaN if the mean is the theory's."""
    shift: float
    """That of the 1/N theory, whether or not it is trusted."""
    trusted: bool


def finite_error(model: Model, alpha: float, n_inputs: int) -> FiniteError:
    """Return the mean error at one time. The same call gives the same numbers."""
    system, shift = theory_system(model, horizon=alpha), np.nan
    if not obstacle_to_corrections(system, n_inputs):
        with quietly():
            theory = predict(model, alpha=[alpha], n_inputs=n_inputs)
        shift = theory.error_shift.item()
        if theory.trusted.item():
            return FiniteError(theory.error.item() + shift, np.nan, shift, trusted=True)
    engine, replicas = _affordable(system, alpha, n_inputs)
    if replicas < _FEWEST:
        return FiniteError(np.nan, np.nan, shift, trusted=False)
    request = SimulateRequest(
        alpha=np.array([alpha]), n_inputs=n_inputs, replicas=replicas, seed=_SEED, engine=engine
    )
    with quietly():
        mean, error = mean_and_se(CommitteeSimulation(model, request).run(), "error")
    return FiniteError(mean.item(), error.item(), shift, trusted=False)


def _affordable(system: System, alpha: float, n_inputs: int) -> tuple[EngineName, int]:
    """Return an engine, and how many replicas it can run in time."""
    plan = Plan(system, np.array([alpha]), n_inputs, _MOST, _SEED)
    example = costs.example_seconds(system, n_inputs)
    if ENGINES["overlaps"].obstacles(plan):
        example = 1e-9 * (n_inputs + 100) * (1 + system.D / 4)
    replicas = int(min(_SECONDS / (example * n_inputs * alpha), _MOST)) // LANES * LANES
    diffuses = system.moments.compiled and not ENGINES["diffusion"].obstacles(plan)
    if (
        replicas < _MOST / 4
        and diffuses
        and alpha * costs.diffusion_seconds(system, _MOST) < 3 * _SECONDS
    ):
        return "diffusion", _MOST
    return "auto", replicas
