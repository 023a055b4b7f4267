"""A container that carries more than its numbers keeps that meaning, or is refused."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import tutee
from tutee import InputError, committee, plasticity

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 4)), columns=list("abcd"))
TARGET = FRAME["a"] - 2 * FRAME["c"]
DATA = {"inputs": FRAME, "targets": TARGET, "test_inputs": FRAME, "test_targets": TARGET}
LINEAR = {"network": "linear", "students": [[4, 1]], "rule": {"gamma1": 0.05}}
PLAIN = plasticity.Model(**LINEAR, **{key: value.to_numpy() for key, value in DATA.items()})


@given(st.permutations(list("abcd")))
def test_columns_are_matched_by_name_however_they_arrive(order):
    model = plasticity.Model(**LINEAR, **DATA)
    assert model == PLAIN == plasticity.Model(**LINEAR, **DATA | {"test_inputs": FRAME[order]})
    assert model.replace(test_inputs=FRAME[order]) == PLAIN
    weights = {"student_weights": FRAME[:2], "teacher_weights": FRAME[2:3][order]}
    machine = committee.Model(inputs=FRAME, learning_rate=1, **weights)
    np.testing.assert_array_equal(machine.teacher_weights, FRAME[2:3])


def test_a_sweep_matches_columns_too():
    over = {"test_inputs": [FRAME, FRAME[list("dcba")]]}
    tree = tutee.sweep(plasticity.Model(**LINEAR, **DATA), over, cycles=1, theory="none")
    assert len(set(tree["sweep"].key.values)) == 1


def test_units_are_matched_by_name():
    Q = pd.DataFrame(np.diag([0.2, 0.1]), list("pq"), list("pq"))
    R, v = pd.DataFrame([[0], [0.1]], list("qp")), pd.Series([2, 1], list("qp"))
    model = committee.Model(Q=Q, R=R, student_output=v, learning_rate=1)
    assert (model.R.tolist(), model.student_output.tolist()) == ([[0.1], [0]], [1, 2])


def test_names_are_matched_after_a_table_that_has_none():
    weights = {"student_weights": FRAME[:2], "teacher_weights": FRAME[2:3][list("dcba")]}
    machine = committee.Model(inputs=pd.DataFrame(FRAME.to_numpy()), learning_rate=1, **weights)
    np.testing.assert_array_equal(machine.teacher_weights, FRAME[2:3])

    Q = pd.DataFrame(np.diag([0.2, 0.1]), columns=list("pq"))
    R = pd.DataFrame([[0], [0.1]], list("qp"))
    assert committee.Model(Q=Q, R=R, learning_rate=1).R.tolist() == [[0.1], [0]]


def test_a_result_starts_a_model_unless_it_is_transposed():
    model = committee.Model(Q=np.eye(2), R=[[0.1, 0.3], [0, 0]], learning_rate=1)
    end = committee.predict(model, alpha=[0]).isel(alpha=0)
    assert model.replace(Q=end.Q, R=end.R) == model
    with pytest.raises(InputError, match="Transpose"):
        model.replace(R=end.R.T)


def test_starting_errors_follow_their_students():
    model = plasticity.Model(**LINEAR | {"students": [[5, 4], [9, 8]]}, teacher=[5, 4])
    model = model.replace(start="independent", rule={"gamma1": 0.05, "gamma2": 1, "gamma3": 0.05})
    errors = plasticity.simulate(model, cycles=0, replicas=2, seed=1).initial_error
    theory = plasticity.predict(model, initial_error=errors[::-1])
    np.testing.assert_allclose(theory.initial_error, errors.mean("replica"))
    with pytest.raises(InputError, match=r"none for \[6, 6\]"):
        plasticity.predict(model.replace(students=[[5, 4], [6, 6]]), initial_error=errors)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"targets": TARGET[::-1]}, "rows of inputs in another order"),
        ({"test_inputs": FRAME.rename(columns={"b": "x"})}, 'calls input 1 "x"'),
        ({"inputs": FRAME.assign(b="text")}, 'in the column "b"'),
        ({"targets": TARGET.round().astype("category")}, "category"),
        ({"targets": TARGET.astype("Float64").where(TARGET > 0)}, "NaN"),
        ({"inputs": np.ma.masked_less(FRAME.to_numpy(), -1)}, "masked entry"),
        ({"targets": np.ma.masked_less(TARGET.to_numpy(), 0)}, "masked entry"),
        ({"inputs": sparse.csr_array(FRAME.to_numpy())}, "sparse"),
        (
            {
                "inputs": xr.DataArray(FRAME[:4].to_numpy(), dims=("trial", "cell")),
                "test_inputs": xr.DataArray(FRAME[:4].to_numpy(), dims=("cell", "trial")),
            },
            "Transpose",
        ),
    ],
)
def test_what_would_lose_its_meaning_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        plasticity.Model(**LINEAR, **DATA | changes)


@pytest.mark.parametrize("method", ["model_copy", "copy"])
def test_copies_are_checked_like_replace(method):
    model = committee.Model(Q=[[0.2]], R=[[0.1]], learning_rate=1)
    copy = getattr(model, method)
    assert copy() == model != copy(update={"R": [[0.1, 0]]}) == model.replace(R=[[0.1, 0]])
    for make in (
        lambda **x: copy(update=x),
        lambda **x: model.model_construct(**model.given() | x),
    ):
        with pytest.raises(InputError, match="learning_rate must be greater"):
            make(learning_rate=-1)
