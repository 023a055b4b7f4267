"""Explicit starting weights for a group of replicas."""

import math

import numpy as np

from tutee._kernels.random import Streams, normals
from tutee._settings import Array
from tutee.committee import overlaps
from tutee.committee.engines.plan import Plan


def starting_weights(plan: Plan, streams: Streams) -> tuple[Array, Array]:
    """Return each replica's J and B. Trailing columns of zeros may be left off."""
    system, N, model = plan.system, plan.n_inputs, plan.system.model
    if model.inputs is not None and model.teacher_weights is not None:
        given = (model.student_weights, model.teacher_weights)
        weights = np.vstack([w for w in given if w is not None])
    else:
        weights = overlaps.coordinates(system.T if model.start else system.C)[:, :N]
        if model.inputs is not None:  # real data has directions, so the weights' must be random
            frame, triangle = np.linalg.qr(normals(streams, N, weights.shape[1]))
            weights = weights @ (frame * np.sign(triangle.diagonal(axis1=1, axis2=2))[:, None]).mT
    weights = np.broadcast_to(weights, (len(streams), *weights.shape[-2:]))
    if model.start is not None:
        return math.sqrt(model.start.variance / N) * normals(streams, system.K, N), weights
    return weights[:, : system.K], weights[:, system.K :]
