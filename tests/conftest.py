import signal

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# A shell's background job ignores Ctrl-C, and the tests that end a run with it would never return.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Seeded, and patient with the first call of a compiled function.
settings.register_profile(
    "tutee",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("tutee")


LONG = {
    "test_reproduce": ("barber-2", "barber-3", "barber-4", "barber-adaptive", "escape-time"),
    "test_escape_case": ("escape_N100]", "escape_N10000"),
    "test_prediction_beyond_one_symmetric_direction": ("several directions",),
    "test_simulation_case": ("sim_fig1_N10", "sim_fig2_N2"),
    "test_every_argument_is_used_warned_of_or_refused": ("predict_escape", "find_plateau"),
    "test_finite_networks_reach_what_is_promised": ("activation", "input_covariance"),
    "test_runs_in_bands_need_the_shift": ("relu",),
    "test_published_experiments_are_judged_from_their_stored_results": (
        "raman-2",
        "raman-4",
        "raman-s2",
        "raman-scaling",
    ),
    "test_dask_gives_the_local_result": ("plasticity reduced", "plasticity sweep"),
    "test_sampling_does_not_shorten_a_plateau": ("five",),
}
"""The dearest cases of tests that have others, by how their names start. They run only with
``-m long``, as in verification/long_tests.py, so that the usual run stays short."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        test, _, case = item.name.partition("[")
        if case.startswith(LONG.get(test, ())):
            item.add_marker("long")


def pytest_addoption(parser):
    parser.addoption("--reseed", type=int, default=0, help="give every simulation other noise")


def pytest_configure(config):
    """The statistical tests must not depend on their seeds; verification/seeds.py tries others."""
    if other := config.getoption("--reseed"):
        sequence = np.random.SeedSequence

        def reseeded(entropy=None, **options):
            return sequence([other, *np.atleast_1d(entropy).tolist()], **options)

        np.random.SeedSequence = reseeded
