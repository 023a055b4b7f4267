"""The quicker of the comparisons with the reference ensembles that verification/ holds."""

import sys
from importlib import import_module
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "verification"))
verification = import_module("plasticity")


@pytest.mark.parametrize("name", verification.QUICK)
@pytest.mark.statistical
def test_reference_ensembles(name):
    outcomes = dict(verification.checks([name]))
    assert outcomes and [description for description, ok in outcomes.items() if not ok] == []


@pytest.mark.statistical
def test_the_comparison_notices_a_missing_noise_memory(monkeypatch):
    case = verification.CASES["fig6_linear_0.05"]
    monkeypatch.setitem(verification.CASES, "fig6_linear_0.05", case | {"rho": 0})
    description, passed = next(verification.checks(["fig6_linear_0.05"]))
    assert "final errors" in description and not passed
