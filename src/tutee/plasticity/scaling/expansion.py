"""`expansion_scaling`: what growing a network does to its gradient and curvature."""

import numpy as np
import xarray as xr

from tutee._errors import InputError
from tutee._results import provenance
from tutee._settings import Settings, Whole
from tutee.plasticity.datasets import dataset
from tutee.plasticity.model import Model
from tutee.plasticity.request import require_model
from tutee.plasticity.simulation import simulate


class _Request(Settings):
    cycles: Whole


def expansion_scaling(
    model: Model,
    *,
    cycles: int = 0,
    replicas: int = 8,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Measure how F, ‖g‖², Tr H and ĝᵀHĝ grow from the base network to each student.

    The result has `ratio` (quantity, network, replica, cycle), just after the expansion and after
    `cycles` of training, and `curvature_ratio`, the C of each student. `heuristic` (quantity,
    network) is the ratio expected just after it. For nonlinear networks those are the paper's
    (eq. S.22), which the measurement need not bear out: 1, Ñ/N, Ñ/N and 1. For the linear lift
    they are exact: only Tr H grows, with the outputs that are scored (eq. S.15).
    """
    last = _Request(cycles=cycles).cycles
    if (shape := require_model(model).base) is None:
        raise InputError('expansion_scaling needs start = "expanded". Set it.')
    students = tuple(dict.fromkeys([*model.students, shape]))
    runs = simulate(
        model.replace(students=students),
        cycles=sorted({0, last}),
        replicas=replicas,
        seed=seed,
        record=["gradient_norm", "hessian_trace", "gradient_curvature", "curvature_ratio"],
        threads=threads,
        progress=progress,
    )
    names = ["error", "gradient_norm_squared", "hessian_trace", "gradient_curvature"]
    values = runs.assign(gradient_norm_squared=runs.gradient_norm**2)[names].to_dataarray().values
    count, base = len(model.students), students.index(shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = values[:, :count] / values[:, base, None]
    heuristic = np.ones((len(names), count))
    if model.network != "linear":
        heuristic[1:3] = np.divide(model.synapses, model._base_synapses)
    elif model.lift_error == "full":
        heuristic[2] = [sizes[1] / shape[1] for sizes in model.students]
    dims = ("quantity", "network", "replica", "cycle")
    variables = {
        "ratio": (dims, ratio, {"long_name": "value over that of the base network"}),
        "heuristic": (dims[:2], heuristic, {"long_name": "ratio expected just after expansion"}),
        "curvature_ratio": runs.curvature_ratio.variable[:count],
    }
    arguments = {"cycles": last, "replicas": runs.sizes["replica"], "seed": runs.attrs["seed"]}
    attrs = provenance("plasticity", "expansion_scaling", model, arguments)
    quantity = ("quantity", names, {"long_name": "property of the error"})
    return dataset(model, variables, attrs, quantity=quantity, cycle=runs.cycle.values)
