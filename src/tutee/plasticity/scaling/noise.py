"""`noise_scaling`: whether a source of noise acts like γ2 or like γ3."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from tutee._ensembles import moments
from tutee._errors import InputError
from tutee._kernels.pool import Job, run_jobs
from tutee._kernels.random import seed_streams
from tutee._progress import Progress
from tutee._results import provenance, warn
from tutee._settings import Array, Count, Settings, Whole
from tutee.plasticity.datasets import dataset
from tutee.plasticity.engines import plain
from tutee.plasticity.landscape import around
from tutee.plasticity.model import Model
from tutee.plasticity.networks import Examples, join
from tutee.plasticity.own_model import OwnModel
from tutee.plasticity.request import require_model
from tutee.plasticity.simulation import simulate
from tutee.plasticity.tasks import Draw, Problem, Task

Source: TypeAlias = Callable[[Any, Array, Array, np.random.Generator], Any]

_MIDWAY = 0.25  # between the exponents of γ2 and γ3


class _Request(Settings):
    cycles: Whole
    probes: Count = 1


def noise_scaling(
    model: Model,
    source: Literal["dropout", "decay"] | Source,
    *,
    cycles: int,
    replicas: int = 8,
    probes: int = 100,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Measure p in ‖ε‖ ∝ N^p, where ε is what a source of noise adds to one update.

    The students train for `cycles`, and ‖ε‖ is then averaged over `probes` batches. The result has
    `noise_norm` (network, replica), the slope `exponent` (replica), and `acts_like`: "gamma2" if
    the 95% interval of the mean p lies below ¼, nearer to the p = 0 of task-irrelevant plasticity;
    "gamma3" if it lies above, nearer to the p = ½ of intrinsic noise; otherwise "undecided".

    Args:
        source: "dropout" is the model's task-relevant update with its dropout minus that without,
            on the same batch. "decay" is its decay term. Your own source is called as
            ``source(weights, inputs, targets, generator)``, with one matrix for each layer and a
            batch, and returns ε as such matrices or as a flat vector. For an `OwnModel` the
            weights and ε are pytrees like the student's parameters.
    """
    request = _Request(cycles=cycles, probes=probes)
    _check_source(require_model(model), source)
    options: dict[str, Any] = {"seed": seed, "threads": threads, "progress": progress}
    runs = simulate(model, cycles=[request.cycles], replicas=replicas, keep_weights=True, **options)
    norms = np.full(runs.diverged.shape, np.nan)

    def probe(index: int, replica: int) -> Job:
        problem = Problem(Task(model, runs.attrs["seed"], replica), model.students[index])
        weights = runs.weights.values[index, replica, : problem.network.synapses]
        total, draw = 0.0, _sampler(problem, weights, source)
        for _ in range(request.probes):
            total += float(np.linalg.norm(draw()))
            yield 1
        norms[index, replica] = total / request.probes

    bar = Progress("probing", norms.size * request.probes, shown=progress)
    places = np.argwhere(~runs.diverged.values).tolist()
    run_jobs((probe(*place) for place in places), 1, bar)  # a user's source need not be thread-safe
    sizes = np.log(model.synapses) - np.log(model.synapses).mean()
    with np.errstate(divide="ignore", invalid="ignore"):
        exponents = sizes @ np.log(norms) / (sizes @ sizes)
    mean, low, high = _mean_interval(exponents)
    verdict = "gamma2" if high < _MIDWAY else "gamma3" if low > _MIDWAY else "undecided"
    variables = {
        "noise_norm": (("network", "replica"), norms, {"long_name": "mean norm of the noise"}),
        "exponent": ("replica", exponents, {"long_name": "slope of ln norm against ln N"}),
        "mean_exponent": ((), mean, {"long_name": "mean exponent", "interval": [low, high]}),
        "acts_like": ((), verdict, {"long_name": "the term that scales most like this source"}),
    }
    name = source if isinstance(source, str) else getattr(source, "__qualname__", repr(source))
    arguments = request.model_dump() | {"source": name}
    arguments |= {"replicas": runs.sizes["replica"], "seed": runs.attrs["seed"]}
    result = dataset(model, variables, provenance("plasticity", "noise_scaling", model, arguments))
    if not np.isfinite(exponents).all():
        warn(result, "The noise was zero, or a run diverged, so there is no exponent.")
    return result


def _check_source(model: Model, source: Any) -> None:
    if len(set(model.synapses)) < 2:
        raise InputError("students must have at least two sizes to show a scaling. Add one.")
    if callable(source):
        return
    if source not in ("dropout", "decay"):
        raise InputError(f'source must be "dropout", "decay" or a function, not {source!r}.')
    if source == "dropout" and not model._drops:
        raise InputError('source = "dropout" needs input_dropout or hidden_dropout. Set one.')
    if source == "decay" and not model.weight_decay:
        raise InputError('source = "decay" needs weight_decay. Set it.')


def _sampler(problem: Problem, weights: Array, source: str | Source) -> Callable[[], Array]:
    """Return a function that draws one ε at these weights."""
    task, network, model = problem.task, problem.network, problem.task.model
    stream = seed_streams(task.seed, (Draw.PROBES, task.replica, *problem.sizes), 0, 1)[0]
    generator = task.generator(Draw.PROBES, *problem.sizes)
    batches = problem.batches(salt=Draw.PROBES)

    def dropout() -> Array:
        batch = next(batches)
        masks = plain.dropout_masks(model, network, len(batch.inputs), stream)
        dropped = plain.descent(model, around(network, weights, batch, masks))
        return dropped - plain.descent(model, around(network, weights, batch))

    def own() -> Array:
        assert callable(source)
        batch = Examples(*(array.copy() for array in next(batches)))
        value = source(network.arrange(weights.copy()), *batch, generator)
        try:
            if isinstance(model, OwnModel):
                return network.flatten(value)
            layers = value if isinstance(value, list | tuple) else [value]
            return network.flatten(join(np.asarray(layer, dtype=float) for layer in layers))
        except ValueError as error:
            wanted = f"source must return {weights.size} finite numbers, one per weight"
            raise InputError(f"{wanted}. Its result {error}") from None

    if callable(source):
        return own
    return dropout if source == "dropout" else lambda: plain.decay(model, weights, stream)


def _mean_interval(values: Array) -> tuple[float, float, float]:
    """Return the mean and its 95% interval."""
    if not np.isfinite(values).all():
        return np.nan, -np.inf, np.inf
    found, count = moments(values), len(values)
    mean = float(found["mean"])
    half = stdtrit(count - 1, 0.975) * found["se"] if count > 1 else np.inf
    return mean, float(mean - half), float(mean + half)
