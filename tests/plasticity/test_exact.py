"""The independently computed exact cases, to 1e-9."""

import numpy as np
import pytest

from tutee import plasticity
from tutee.plasticity.directions import second_order
from tutee.plasticity.model import parts_of
from tutee.plasticity.networks.catalogue import built_in
from tutee.plasticity.networks.examples import Examples
from tutee.plasticity.networks.linear import Lift
from tutee.plasticity.networks.vectors import join, unit


def exact(value):
    return pytest.approx(value, rel=1e-9, abs=1e-12)


def assert_matches(found, case):
    assert found.error == exact(case["F"])
    for name in ("gradient_norm", "gradient_curvature", "hessian_trace"):
        assert getattr(found, name) == exact(case[name])


@pytest.fixture
def mlp(reference):
    return reference["exact_mlp"]


@pytest.fixture
def point(mlp):
    return mlp["weights"], mlp["inputs"], mlp["targets"]


def landscape(case):
    weights = join(map(np.array, case["weights"]))
    examples = Examples(np.array(case["inputs"]), np.array(case["targets"]))
    return built_in("sigmoid").network(tuple(case["sizes"])).landscape(weights, examples)


def test_error_and_derivatives(mlp, point):
    found = plasticity.diagnose(*point)
    assert_matches(found, mlp)
    assert found.synapses == mlp["N"]
    assert found.gradient == exact(mlp["gradient"])
    assert found.difficulty_parts()[0] == exact(mlp["G1"])
    values = np.linalg.eigvalsh([found.hessian_product(row) for row in np.eye(mlp["N"])])
    assert values[[0, -1]] == exact(mlp["hessian_extreme_eigenvalues"])


def test_the_teacher_has_no_error(mlp):
    assert plasticity.diagnose(mlp["teacher_weights"], mlp["inputs"], mlp["targets"]).error < 1e-28


def test_padding(mlp, point):
    found = plasticity.diagnose(*plasticity.expand(*point, sizes=mlp["padded"]["sizes"]))
    assert_matches(found, mlp["padded"])
    assert found.synapses == mlp["padded"]["N"]
    assert found.difficulty_parts()[0] == exact(mlp["padded"]["G1"])


@pytest.mark.parametrize("dense_limit", [128, 0], ids=["dense", "iterative"])
def test_second_order_direction(mlp, point, dense_limit, monkeypatch):
    monkeypatch.setattr(second_order, "DENSE_LIMIT", dense_limit)
    for case in mlp["second_order"]:
        found = plasticity.diagnose(*point).second_order(case["step_length"])
        assert found.direction == pytest.approx(case["direction"], abs=1e-9)
        assert found.multiplier == exact(case["multiplier"])
        assert found.curvature == exact(case["curvature"])


def test_online_decomposition(mlp, point):
    case, here = mlp["online"], landscape(mlp)
    found = plasticity.diagnose(*point).online_noise(plasticity.Rule(gamma1=0.1, gamma2=0.3))
    assert found.mean_cosine == exact(case["mean_cosine"])
    assert found.mean_squared_cosine == exact(case["mean_squared_cosine"])
    assert found.gamma1 == exact(0.1 * case["mean_cosine"])
    assert found.gamma2**2 == exact(0.09 + 0.01 * (1 - case["mean_squared_cosine"]))

    norms, mean = here.example_norms, here.gradient / len(mlp["inputs"])
    spread = norms**2 - 2 * here.example_slopes(mean) + mean @ mean
    assert np.mean(np.linalg.norm(mean) / norms) == exact(case["mean_S29b_ratio"])
    assert np.mean(spread / norms**2) == exact(case["mean_S29c_ratio"])
    assert np.mean(spread) == exact(case["covariance_trace"])
    mean_step = unit(here.weighted_gradient(1 / norms))
    assert mean_step @ unit(mean) == exact(case["cosine_of_mean_step"])


def test_one_update_and_its_rates(mlp, point):
    case, here = mlp["update"], landscape(mlp)
    gammas = dict(zip(("gamma1", "gamma2", "gamma3"), case["gamma"], strict=True))
    rule = plasticity.Rule(**gammas, period=case["T"], memory=case["rho"])
    sizes = mlp["sizes"]
    model = plasticity.Model(network="sigmoid", teacher=sizes, students=[sizes], rule=rule)
    norm, noise = parts_of(model).norm(here.network), {k: np.array(case[k]) for k in ("nu", "n3")}
    descent = rule._descent(here.gradient, norm)
    update = rule._step(descent, np.array(case["previous_n2"]), noise, norm).change
    assert here.weights + update == exact(case["new_weights"])

    found = plasticity.diagnose(*point)
    assert found.difficulty(update) == exact(case["G"])
    assert found.rate(update, period=case["T"]) == exact(case["k_actual"])
    assert found.predicted_rate(update, period=case["T"]) == exact(case["k_S5"])
    assert found.expected_rate(rule) == exact(case["k_S11"])
    parts = np.dot(np.square(case["gamma"]), found.difficulty_parts(period=case["T"]))
    from_parts = found.gradient_norm / found.error * (rule.gamma1 - case["T"] * parts)
    assert from_parts == exact(case["k_S11"])


def test_linear_lift(reference):
    case = reference["exact_linear"]
    B, D, W, inputs = (np.array(case[name]) for name in ("B", "D", "weights", "inputs"))
    examples = Examples(inputs, inputs @ np.transpose(case["teacher"]))
    lift, base = Lift(B, D), D.T @ W @ B
    lifted = lift.weights(base).reshape(W.shape)
    for name, weights, data in [
        ("full", W, lift.examples(examples)),
        ("base", base, examples),
        ("lifted", lifted, lift.examples(examples)),
    ]:
        assert_matches(plasticity.diagnose([weights], *data, network="linear"), case[name])

    grown = plasticity.expand([base], *examples, sizes=[5, 4], network="linear", seed=3)
    assert_matches(plasticity.diagnose(*grown, network="linear"), case["lifted"])
    projected = lift.examples(examples, projected=True)
    assert_matches(plasticity.diagnose([W], *projected, network="linear", readout=D), case["base"])
