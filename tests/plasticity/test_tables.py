"""Tables: what is read, what is refused, and studies that start from one."""

import numpy as np
import pandas as pd
import pytest
from command_line import run_text, stored, tutee
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits

from tutee import InputError, TuteeWarning, plasticity
from tutee.plasticity import Model, Rule, Table, draw_task

CLEAN = "width,rate,type\n0.5,40,fast\n1.5,5,slow\n0.25,30,fast\n2,7,slow\n"


def classifier(table, classes=2):
    students = [[len(table.input_columns), 4, classes]]
    return Model(
        network="relu", students=students, loss="cross_entropy", data=table, rule=Rule(0.1)
    )


def read(folder, text, target="type", **options):
    (path := folder / "cells.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return draw_task(classifier(Table(path, target, standardise=False, **options)), seed=0)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("slow\n", "slow\n\n,,\n"), {}),
        (CLEAN.replace(",", " , ").replace("\n", ",\n"), {}),
        (CLEAN.replace("fast", '"fast, spiking"').replace("40", '"4e1"'), {}),
        (CLEAN.replace("fast", "9").replace("slow", "10.0"), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {"separator": ";", "decimal": ","}),
    ],
)
def test_tables_as_people_save_them_give_the_same_examples(tmp_path, text, options):
    task = read(tmp_path, text, **options)
    assert task.inputs.tolist() == [[0.5, 40], [1.5, 5], [0.25, 30], [2, 7]]
    assert task.targets.tolist() == [[1, 0], [0, 1], [1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN.replace("30", ""), {}, 'row 4 of the column "rate" has a missing value'),
        (CLEAN.replace("7,slow", "7,N/A"), {}, 'row 5 of the column "type" has a missing value'),
        (CLEAN.replace("7,slow", "7"), {}, 'row 5 of the column "type" has a missing value'),
        (CLEAN.replace("30", "high"), {}, "row 4 of the column \"rate\" has 'high'"),
        (CLEAN.replace("30", "inf"), {}, "row 4 of the column \"rate\" has 'inf'"),
        (CLEAN.replace("30", '"3,0"'), {}, "decimal comma"),
        (CLEAN.replace(",", ";"), {"separator": ";", "decimal": ","}, "has '0.5'"),
        (CLEAN, {"target": "typ"}, 'target "typ" is not a column.*Closest: "type"'),
        (CLEAN.replace(",", ";"), {}, 'semicolons: set separator = ";"'),
        (CLEAN.replace(",", ";").replace(".", ","), {}, 'semicolons: set separator = ";"'),
        ("My cells\n" + CLEAN, {}, "remove any title"),
        ("My cells,,\n" + CLEAN, {}, "remove any title"),
        (CLEAN.replace("width", ""), {}, "Column 1 of cells.csv has no name"),
        (CLEAN.replace("width,", ""), {}, "Expected 2 fields in line 2"),
        (CLEAN.replace("width", "rate"), {}, "two columns called 'rate'"),
        (CLEAN.replace("7,slow", "7,Slow"), {}, "Spell them alike"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8"),
        (CLEAN + "1,1,rare\n", {"test_fraction": 0.6}, "row 6 .* 'rare', which would be absent"),
        (CLEAN, {"test_fraction": 0.01}, "no row for testing"),
        (CLEAN[:16], {}, "no rows of data"),
        ("", {}, "begins with nothing"),
    ],
)
def test_faults_are_named(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, **options)


def test_words_need_cross_entropy_and_a_lone_class_is_pointed_out():
    table = Table(pd.DataFrame({"x": [1, 2, 3], "y": ["a", "a", "Total"]}), "y")
    with pytest.raises(InputError, match='set loss = "cross_entropy"'):
        classifier(table).replace(loss="square")
    with pytest.warns(TuteeWarning, match="row 2 .* 'Total', which no other row has"):
        plasticity.simulate(classifier(table), cycles=1)


@given(st.integers(20, 60), st.floats(0.1, 0.5), st.integers(0, 10**6))
def test_the_split_keeps_every_row_and_standardises_with_the_training_rows(rows, fraction, seed):
    cells = pd.DataFrame({"id": np.arange(rows), "same": 0.1, "kind": np.arange(rows) % 3})
    raw, scaled = (
        draw_task(classifier(Table(cells, "kind", fraction, x), 3), seed=seed)
        for x in (False, True)
    )
    training, test = raw.inputs[:, 0], raw.test_inputs[:, 0]
    assert sorted([*training, *test]) == list(range(rows)) and len(test) == round(fraction * rows)
    assert (raw.test_targets.argmax(axis=1) == test % 3).all() and np.ptp(
        raw.test_targets.sum(axis=0)
    ) <= 1
    np.testing.assert_allclose(scaled.test_inputs[:, 0], (test - training.mean()) / training.std())
    assert not scaled.inputs[:, 1].any()


def test_the_split_follows_the_seed_for_all_replicas():
    model = classifier(Table(pd.DataFrame({"x": np.arange(40), "y": [0, 1] * 20}), "y", 0.5))
    first, again, other = (
        draw_task(model, seed=s, replica=r).inputs for s, r in [(1, 0), (1, 3), (2, 0)]
    )
    assert (first == again).all() and (first != other).any()


STUDY = """
[plasticity]
network = "relu"
loss = "cross_entropy"
"""


def test_editing_the_table_gives_new_sweep_points(tmp_path, capsys):
    text = (
        STUDY
        + "students = [[2, 3, 2]]\nrule.gamma1 = 0.1\n"
        + 'data = { source = "cells.csv", target = "type" }\n'
    )
    text += '[run]\ncycles = 3\nseed = 1\n[sweep]\n"data.standardise" = [true, false]'
    keys = []
    for cells in (CLEAN, CLEAN, CLEAN.replace("40", "41")):
        (tmp_path / "cells.csv").write_text(cells)
        assert run_text(tmp_path, text) == 0
        keys.append(set(stored(tmp_path / "out")["sweep"].key.values))
    assert keys[0] == keys[1] and len(keys[0] | keys[2]) == 4
    assert capsys.readouterr().out.count("2 were already stored") == 1


@pytest.mark.statistical
def test_a_relu_network_reads_digits_from_one_file(tmp_path, capsys):
    load_digits(as_frame=True).frame.to_csv(tmp_path / "digits.csv", index=False)
    text = (
        STUDY
        + "students = [[64, 100, 10]]\nrule = { learning_rate = 0.002 }\n"
        + 'mode = "online"\nbatch = 32\n'
    )
    text += 'data = { source = "digits.csv", target = "target", test_fraction = 0.25 }\n'
    assert run_text(tmp_path, text + "[run]\ncycles = { stop = 3000, count = 11 }\nseed = 1") == 0
    assert stored(tmp_path / "out")["simulation"].final_test_accuracy > 0.95
    (tmp_path / "digits.csv").unlink()
    assert tutee("plot", tmp_path / "out") == 0 and "test accuracy" in capsys.readouterr().out


def test_a_student_that_does_not_fit_is_told_the_columns_and_the_rarest_classes():
    cells = pd.DataFrame({"id": range(5), "rate": 1.0, "type": ["fast", "slow"] * 2 + ["slwo"]})
    with pytest.raises(InputError, match=r"input: 'id', 'rate'\. .* 'slwo' 1, 'fast' 2"):
        classifier(Table(cells, "type"))
