"""Where `trusted` is true, the mean of the runs lies within 10% of the prediction."""

import numpy as np
import pytest
from command_line import parse

from tutee.plasticity import Model, measure_optimum, predict, simulate

pytestmark = pytest.mark.filterwarnings("ignore::tutee.TuteeWarning")

NOISY = {"gamma1": 0.05, "gamma2": 1, "gamma3": 0.05}
QUIET = {"gamma1": 0.05, "gamma2": 0.2, "gamma3": 0.01}
MODEL = Model(network="linear", teacher=[10, 5], students=[[20, 10]], rule=NOISY, examples=400)


def beyond(runs, curve):
    """Return how far the mean is from a curve, relative to it and less four standard errors."""
    mean, se = runs.error.mean("replica"), runs.error.std("replica") / runs.sizes["replica"] ** 0.5
    return ((abs(mean - curve) - 4 * se) / curve).max()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"pretraining": 60},
        {"conventions": "authors", "base": [14, 8]},
        {"start": "independent", "pretraining": 300},
        {"lift_error": "projected", "base": [10, 6]},
    ],
)
@pytest.mark.statistical
def test_the_curve_allows_for_pretraining(changes):
    model, cycles = MODEL.replace(**changes), [0, 50, 200]
    runs, theory = (
        simulate(model, cycles=cycles, replicas=200, seed=1),
        predict(model, cycles=cycles),
    )
    assert theory.trusted.all() and beyond(runs, theory.error) < 0.02
    assert beyond(runs, predict(model.replace(pretraining=0), cycles=cycles).error) > 0.1


@pytest.mark.statistical
def test_the_curve_is_a_mean_over_starts_and_not_that_of_the_mean_start():
    model, cycles = MODEL.replace(rule=QUIET, pretraining=0, examples=2000), [0, 150, 250, 1000]
    runs, theory = (
        simulate(model, cycles=cycles, replicas=400, seed=1),
        predict(model, cycles=cycles),
    )
    assert theory.trusted.all() and beyond(runs, theory.error) < 0.04
    one = predict(model, cycles=cycles, initial_error=theory.initial_error)
    assert beyond(runs, one.error) > 0.04


@pytest.mark.statistical
def test_a_reduced_run_keeps_the_spread_of_its_starts():
    def curve(reduce):
        text = """[plasticity]
            network = "linear"
            teacher = [10, 5]
            students = [[10, 5]]
            rule = { gamma1 = 0.05, gamma3 = 0.02 }
            pretraining = 0
            [run]
            cycles = [0, 250]
            replicas = 400
            seed = 1
        """
        return parse(f"{text}reduce = {reduce}").compute()["theory"].error

    np.testing.assert_allclose(curve("true"), curve("false"), rtol=0.05)


@pytest.mark.statistical
def test_a_steep_fall_in_few_directions_is_not_trusted():
    shapes = {"teacher": [10, 2], "students": [[10, 2]], "examples": 200, "pretraining": 0}
    model = MODEL.replace(rule={"gamma1": 0.02, "gamma3": 0.016}, **shapes)
    start = [[np.full((2, 10), 0.0)]]
    runs = simulate(model, cycles=[0, 400, 450, 500], replicas=1000, seed=1, initial_weights=start)
    early = predict(model, cycles=[0, 50], initial_error=runs.initial_error)
    steep = predict(model, cycles=runs.cycle, initial_error=runs.initial_error)
    assert early.trusted.all() and not steep.trusted.any()
    assert "few directions" in steep.attrs["warnings"] and beyond(runs, steep.error) > 0


def test_a_shared_teacher_needs_the_runs_own_starts():
    model = MODEL.replace(shared_teacher=True, pretraining=0)
    assert "shared_teacher" in predict(model, cycles=10).attrs["warnings"]
    assert predict(model, cycles=10, initial_error=1e5).trusted.all()
    assert predict(model, cycles=[5000]).trusted.all()


@pytest.mark.statistical
def test_runs_that_learn_nothing_say_so_and_draw_no_conclusion():
    model = MODEL.replace(students=[[10, 5], [20, 10], [30, 15]], rule=NOISY | {"gamma3": 0.3})
    runs = simulate(model, cycles=100, replicas=8, seed=1)
    assert "better than a constant output" in runs.attrs["warnings"]
    assert "better than a constant output" in (said := str(measure_optimum(runs)))
    assert "smallest" not in said and "does not help" not in predict(model).attrs["warnings"]
    assert "warnings" not in simulate(model.replace(rule=QUIET), cycles=500, seed=1).attrs
