"""Which equations a model gets, what they cover, and what they must say about its inputs."""

from tutee._errors import InputError
from tutee._progress import Progress
from tutee.committee import scopes
from tutee.committee.banded_system import BandedSystem
from tutee.committee.model import Model
from tutee.committee.moments.choice import Method, is_erf
from tutee.committee.parts.inputs import CorrelatedInputs
from tutee.committee.parts.step import CONSTANT
from tutee.committee.system import System
from tutee.committee.theory import costs

CORRECTIONS_SCOPE = scopes.ONLINE.plus("ordering.adaptive", *scopes.COVARIANCE)
LIMIT_SCOPE = CORRECTIONS_SCOPE.plus("batch_size", "inputs", "training_examples")
"""A batch of fixed size changes nothing at N = ∞. Fixed sets get a warning from `Inputs`."""

_LARGEST_SAMPLED_STATE = 650  # entries; only erf has a theory that does without their covariance
_MOST_BANDS, _LARGEST_BANDED_STATE = 8, 320


def announce_theory(system: System, bar: Progress, *, corrected: bool) -> None:
    """Say at once if the theory will take minutes."""
    seconds, remedy = costs.limit_seconds(system), "Fewer hidden units are much quicker."
    if corrected:
        seconds += costs.corrections_seconds(system)
        remedy += " So is the limit alone, without n_inputs."
    bar.announce(seconds, remedy)


def obstacle_to_corrections(system: System, n_inputs: int) -> str | None:
    """Name what, if anything, the 1/N theory does not cover."""
    if unhandled := CORRECTIONS_SCOPE.unhandled(system.options, scopes.PHRASES):
        return unhandled[0]
    if isinstance(system, BandedSystem):
        return _obstacle_in_bands(system, n_inputs)
    if system.P > _LARGEST_SAMPLED_STATE and system.method != "exact" and not is_erf(system):
        return "networks this wide, unless they have erf units, no biases and the square loss"
    return None


def _obstacle_in_bands(system: BandedSystem, n_inputs: int) -> str | None:
    inputs = system.inputs
    assert isinstance(inputs, CorrelatedInputs)
    if len(inputs.covariance.eigenvalues) > _MOST_BANDS:
        return f"input_covariance with over {_MOST_BANDS} distinct eigenvalues"
    if not system.square_loss:
        return "input_covariance with a loss other than the square one"
    if system.step.spherical:
        return "input_covariance on the sphere"
    if system.P > _LARGEST_BANDED_STATE and system.method != "exact":
        return 'input_covariance with so many units, unless method = "exact"'
    if inputs.given_weights is None and not inputs.spreads_evenly(system.given_overlaps, n_inputs):
        return "a band of input_covariance with too few dimensions for its share of the overlaps"
    return None


def theory_system(
    model: Model, *, small_rate: bool = False, method: Method = "auto", horizon: float
) -> System:
    """Return a model's system, or refuse an option that not even the limit handles."""
    system = System(model, small_rate=small_rate, method=method, horizon=horizon)
    for option in LIMIT_SCOPE.unhandled(system.options)[:1]:
        raise InputError(f"There is no theory for {option}. Remove it.")
    covariance = system.inputs.covariance
    if covariance is None or system.step.adaptive != CONSTANT or covariance.white:
        return system
    return BandedSystem(system)


def _leaves_out_covariance(system: System) -> bool:
    covariance = system.inputs.covariance
    return not (covariance is None or isinstance(system, BandedSystem) or covariance.white)


def assumed_inputs(system: System) -> str:
    """Return the inputs that a system's equations are for, if runs get others."""
    return "white Gaussian inputs" if _leaves_out_covariance(system) else system.inputs.description


def caveats(system: System, n_inputs: int | None = None, rate: float | None = None) -> list[str]:
    """Return the warnings that any result of a system's equations owes to the inputs.

    `rate` takes the place of the model's own highest one.
    """
    if _leaves_out_covariance(system):
        return [
            "The theory is that of fresh Gaussian inputs that are white, not of this training "
            "set: it cannot use the covariance of inputs here."
        ]
    return system.inputs.caveats(rate or system.highest_rate, n_inputs)


def white_system(model: Model, verb: str, *, method: Method = "auto") -> System:
    """Return the system for a verb that needs fixed points, which bands do not isolate."""
    system = theory_system(model, method=method, horizon=100)
    if not isinstance(system, BandedSystem):
        return system
    if isinstance(system.inputs, CorrelatedInputs):
        raise InputError(
            f"{verb} cannot use input_covariance: slow bands keep moving, so a plateau is no fixed "
            "point. Follow it with predict, or measure it with simulate and escape_times."
        )
    return System(model, method=method, horizon=100)
