"""`simulate`: ensembles of students of several sizes, on threads."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tutee._ensembles import has, replica_count
from tutee._errors import InputError
from tutee._kernels.pool import thread_count
from tutee._results import draw_seed, provenance, require_memory
from tutee._simulation import Simulation
from tutee.plasticity import recording
from tutee.plasticity.autodiff import require_jax
from tutee.plasticity.datasets import FINAL_CYCLES, dataset, no_better_than_constant
from tutee.plasticity.engines import BATCH_WIDTH
from tutee.plasticity.ensemble import Ensemble
from tutee.plasticity.model import Model
from tutee.plasticity.own_model import OwnModel
from tutee.plasticity.request import EngineName, SimulateRequest, require_model
from tutee.plasticity.rules import Rule
from tutee.plasticity.starts import digest, given_weights
from tutee.plasticity.tasks import BLOCK_EXAMPLES, task_numbers


def simulate(
    model: Model,
    *,
    cycles: ArrayLike | Mapping[str, Any],
    replicas: int = 1,
    seed: int | None = None,
    record: str | Sequence[str] = (),
    keep_weights: bool = False,
    initial_weights: Sequence[Any] | xr.Dataset | None = None,
    engine: EngineName = "auto",
    reduce: bool = False,
    threads: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Return `error` (network, replica, cycle), `final_error` and `diverged` (network, replica).

    Each replica draws a teacher and inputs that all its students share. A student's numbers
    depend on the seed, the replica and its shape, not on the other students, the number of
    replicas, the recorded cycles or the threads. Once the norm of a student's weights passes 1e15
    it has `diverged`, and its error is inf.

    Args:
        cycles: how many to run, or the list of those to record. Cycle 0 is before any update.
        record: names of diagnostics to add at each recorded cycle, or "all".
        keep_weights: whether to add the final `weights`; `final_weights` unpacks them.
        initial_weights: a list of matrices for each student, or an earlier result with weights,
            whose seed, and so whose task, is then the default. They replace the model's start
            and pre-training. The noise is new.
        engine: "compiled"; "numpy", its plain float64 twin; or "jax", which batches replicas on
            JAX's device. "auto" takes "numpy" for the second-order rule, and "jax" for higher
            orders and for an `OwnModel`.
        reduce: whether to drop the replicas as they finish. Each variable `x` becomes `x_mean`,
            `x_std` and `x_se`, and each flag a count. Memory then does not grow with `replicas`.

    Examples:
        >>> rule = Rule(gamma1=0.1, gamma2=0.5)
        >>> model = Model(network="linear", teacher=[4, 2], students=[[4, 2], [8, 4]], rule=rule)
        >>> simulate(model, cycles=[0, 100], replicas=3, seed=1).error.shape
        (2, 3, 2)
    """
    if seed is None:
        earlier = initial_weights.attrs if isinstance(initial_weights, xr.Dataset) else {}
        seed = earlier.get("seed", draw_seed())
    request = SimulateRequest(
        cycles=cycles,
        replicas=replicas,
        seed=seed,
        record=cast(Any, record),
        keep_weights=keep_weights,
        engine=engine,
        reduce=reduce,
        threads=threads,
    )
    return PlasticitySimulation(model, request, initial_weights).run(progress=progress)


class PlasticitySimulation(Simulation):
    """Students of several sizes, with room in memory for `copies` of the result."""

    def __init__(
        self, model: Model, request: SimulateRequest, initial_weights: Any, copies: int = 1
    ) -> None:
        self.model, self.initial_weights = model, initial_weights
        engine = _engine(require_model(model), request.engine)
        self.request = request.replace(
            engine=engine, record=recording.resolve(model, request.record)
        )
        if request.reduce and request.keep_weights:
            raise InputError("keep_weights needs each replica, which reduce drops. Remove one.")
        numbers = _numbers_each(model, self.request) + model._base_synapses
        super().__init__(request.replicas, numbers, reduce=request.reduce)
        held = len(self.parts()[0]) if request.reduce else request.replicas
        _check_memory(model, self.request, held, copies)

    def simulate_replicas(self, replicas: range, *, progress: bool) -> xr.Dataset:
        given = self.initial_weights
        return simulate_part(
            self.model, self.request, replicas, initial_weights=given, progress=progress
        )

    def doubts(self, runs: xr.Dataset) -> list[str]:
        return doubts(self.model, runs, self.initial_weights)


def simulate_part(
    model: Model,
    request: SimulateRequest,
    replicas: range,
    *,
    initial_weights: Any = None,
    progress: bool = True,
) -> xr.Dataset:
    """Simulate some of the replicas of a request; warn of nothing."""
    arguments = request.model_dump(mode="json", exclude={"threads"})
    starts = None
    if initial_weights is not None:
        starts = given_weights(model, initial_weights, request.replicas)
        arguments["initial_weights"] = [{"digest": digest(start)} for start in starts]
    ensemble = Ensemble(model, request, replicas, starts)
    ensemble.run(progress)
    attrs = provenance("plasticity", "simulate", model, arguments)
    attrs |= {"engine": request.engine, "cycles": int(request.cycles[-1])} | ensemble.attrs
    attrs["examples"], test_examples = model._set_sizes
    if test_examples:
        attrs["test_examples"] = test_examples
    labels = {"cycle": request.cycles, "replica": np.array(replicas)}
    return dataset(model, ensemble.variables(), attrs, **labels)


def _numbers_each(model: Model, request: SimulateRequest) -> int:
    """Return how many numbers one replica gives, at most."""
    curves = 1 + bool(model._set_sizes[1]) + len(request.record)
    per_run = len(request.cycles) * curves + 8 + max(model.synapses) * request.keep_weights
    return len(model.students) * per_run


def _engine(model: Model, wanted: EngineName) -> EngineName:
    own, order = isinstance(model, OwnModel), model.rule._order
    if wanted == "compiled" and (own or order > 1):
        reason = "An OwnModel" if own else f"rule.direction of order {order}"
        raise InputError(f'{reason} needs engine = "numpy", "jax" or "auto".')
    if wanted == "jax" or order > 2:
        require_jax('engine = "jax"' if wanted == "jax" else f"rule.direction = {order}")
    if wanted != "auto":
        return wanted
    return "jax" if own or order > 2 else "numpy" if order == 2 else "compiled"


def _check_memory(model: Model, request: SimulateRequest, held: int, copies: int) -> None:
    """Refuse a simulation that would not fit while it holds so many replicas."""
    engine = request.engine
    runs, largest = len(model.students) * held, max(model.synapses)
    require_memory(
        8 * held * (copies * _numbers_each(model, request) + model._base_synapses),
        f"The result of {runs} runs at {len(request.cycles)} cycles",
        "Lower replicas, set reduce, or give cycles as a shorter list of those to record.",
    )
    examples = sum(model._set_sizes) + max(model.batch or 0, BLOCK_EXAMPLES)
    units = max(sum(model._network(sizes).sizes) for sizes in model.students)
    if request.engine == "compiled" and not (request.record or model._drops or model.batch):
        # A student sees a few hundred examples at a time; only the teacher sees them all at once.
        units = sum(model._ends) + units * 400 // examples
    vectors = 210 if model.rule._order > 1 or "second_order_curvature" in request.record else 12
    at_once = min(thread_count(request.threads), runs) * (BATCH_WIDTH if engine == "jax" else 1)
    require_memory(
        8 * at_once * (vectors * largest + 6 * examples * units + task_numbers(model, examples)),
        f"Training {largest} synapses on {examples} examples",
        "Use a smaller teacher or students, fewer examples, a smaller batch or fewer threads.",
    )


def doubts(model: Model, result: xr.Dataset, initial_weights: Any) -> list[str]:
    """Return the warnings about a whole ensemble."""
    found = []
    if count := int(result.diverged.sum()):
        found.append(
            f"{count} of {len(model.students) * replica_count(result)} runs diverged; "
            "their error is inf from then on. Take smaller steps."
        )
    if result.attrs["cycles"] >= FINAL_CYCLES and (unlearnt := no_better_than_constant(result)):
        found.append(unlearnt)
    targets = model.targets
    if model.network == "sigmoid" and targets is not None and np.abs(targets - 0.5).max() > 0.5:
        found.append("targets has values outside 0 to 1, which sigmoid outputs cannot reach.")
    earlier = getattr(initial_weights, "attrs", {}).get("seed", result.attrs["seed"])
    if earlier != result.attrs["seed"]:
        found.append(f"initial_weights learnt another task. To continue it, set seed={earlier}.")
    if isinstance(rule := model.rule, Rule):
        memory = ["noise memory"] * bool(model._memory and rule.gamma2)
        blurred = ["label noise"] * bool(model.label_noise and model.mode == "online")
        for formulas, departures in (
            (("expected_rate", "threshold"), model._departures() + memory),
            (("online_gamma1", "online_gamma2"), model._departures(batches=False) + blurred),
        ):
            if departures and (names := [name for name in formulas if has(result, name)]):
                found.append(
                    f"The formula for {' and '.join(names)} does not allow for "
                    f"{', '.join(departures)}, so the run may disagree with it."
                )
    return found
