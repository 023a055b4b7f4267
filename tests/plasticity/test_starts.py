"""How a linear student starts: after pre-training on another set, at the solution, and lifted."""

import numpy as np
import pytest

from tutee.plasticity import Model, Rule, draw_task, final_weights, outputs, predict, simulate

pytestmark = pytest.mark.filterwarnings("ignore::tutee.TuteeWarning")


def test_pretraining_on_the_fixed_set_has_that_sets_curvatures():
    model = Model(
        network="linear",
        teacher=[20, 5],
        students=[[20, 5]],
        rule=Rule(gamma1=0.05, gamma2=0, gamma3=0.03),
        mode="training_set",
        training_examples=10,
        examples=400,
        pretraining=40,
        pretraining_mode="fixed",
    )
    runs = simulate(model, cycles=[0, 1], replicas=400, seed=1).initial_error
    predicted = predict(model, cycles=[0, 1]).initial_error.item()
    assert abs(predicted - runs.mean()) < 4 * runs.std() / np.sqrt(runs.size)


def test_the_solution_of_noisy_labels_is_at_rest():
    inputs, targets = np.split(np.random.default_rng(0).normal(size=(30, 6)), [4], axis=1)
    model = Model(
        network="linear",
        inputs=inputs,
        targets=targets,
        test_inputs=inputs,
        test_targets=targets,
        students=[[4, 2]],
        rule=Rule(gamma1=0.1, gamma2=0, gamma3=0),
        mode="training_set",
        label_noise=0.3,
        start="solution",
    )
    first, second = simulate(model, cycles=[0, 1], seed=1).error.values.ravel()
    assert second == pytest.approx(first, rel=1e-12)


def test_outputs_with_the_readout_are_those_that_are_scored():
    rule = Rule(gamma1=0.1, gamma2=0, gamma3=0.1)
    model = Model(
        network="linear", teacher=[3, 2], students=[[6, 4]], rule=rule, lift_error="projected"
    )
    runs, task = simulate(model, cycles=3, seed=1, keep_weights=True), draw_task(model, seed=1)
    found = outputs(final_weights(runs), task.inputs, network="linear", readout=task.readout)
    assert np.sum((found - task.targets) ** 2) == pytest.approx(runs.error.values.flat[-1])
