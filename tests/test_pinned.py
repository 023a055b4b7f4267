"""Nothing that users have stored or written may move. The cases are in pinned_cases.py."""

import numpy as np
import pinned_cases
import pytest
from pinned_cases import CASES, FILES, pinned

NUMBERS = {family: pinned(family) for family in CASES}

# The engines draw and activate in float32, whose last digit depends on the processor.
TOLERANCES = {"theory": 1e-9, "runs": 2e-5}
# These are read off at the solver's own times, and rounding alone moves those.
SAMPLED_IN_TIME = {"min_inputs": 2e-3} | dict.fromkeys(
    ("escape_time", "mean_time", "std_time"), 1e-7
)
SOLVER_TOLERANCE = 1e-11
UNDETERMINED = {("theory/random start", "principal_direction")}  # its eigenvalue is a multiple one


@pytest.mark.parametrize(("family", "name"), [(f, name) for f in CASES for name in CASES[f]])
def test_numbers_are_unchanged(family, name, request):
    kind = name.split("/")[0]
    if request.config.getoption("--reseed"):
        pytest.skip("the pinned numbers belong to their seeds")
    found = pinned_cases.numbers(CASES[family][name])
    for variable, expected in NUMBERS[family][name].items():
        allowed = (
            SAMPLED_IN_TIME.get(variable, TOLERANCES[kind])
            * np.abs(np.nan_to_num(expected, posinf=0)).max()
        )
        if (name, variable) not in UNDETERMINED:
            allowed = max(allowed, SOLVER_TOLERANCE)
            np.testing.assert_allclose(found[variable], expected, 0, allowed, err_msg=variable)


@pytest.mark.parametrize("name", FILES)
def test_keys_of_sweep_points_are_unchanged(name):
    assert pinned_cases.key(name) == pinned("keys")[name]


def test_public_names_keep_their_arguments():
    now = pinned_cases.public_names()
    for name, arguments in pinned("names").items():
        for argument, (default, position) in arguments.items():
            new_default, new_position = now[name][argument]
            assert default in (None, new_default), f"the default of {name}({argument})"
            assert position in (None, new_position), f"the position of {name}({argument})"
        required = {key for key, (default, _) in now[name].items() if default is None}
        assert required <= arguments.keys(), f"{name} has a new argument without a default"
