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
    "test_simulation_case": ("sim_fig1_N10", "sim_fig1_N50", "sim_fig2_N2"),
    "test_every_argument_is_used_warned_of_or_refused": ("predict_escape", "find_plateau"),
    "test_finite_networks_reach_what_is_promised": ("activation", "input_covariance", "switch"),
    "test_runs_in_bands_need_the_shift": ("relu",),
    "test_published_experiments_are_judged_from_their_stored_results": (
        "raman-2",
        "raman-4",
        "raman-6-linear",
        "raman-s2",
        "raman-scaling",
    ),
    "test_dask_gives_the_local_result": ("plasticity reduced", "plasticity sweep", "reduced"),
    "test_sampling_does_not_shorten_a_plateau": ("five", "loss", "kink"),
    "test_runs_need_the_shift": ("gelu", "softplus", "he2", "kinks", "other", "fixed", "own"),
    "test_ensemble_mean_needs_the_finite_size_term": (
        *("label noise", "decay", "second layer", "synaptic noise"),  # "all four" stays
        *("error rule", "ramp"),
    ),
    "test_the_quantiles_through_an_escape_divide_the_runs_as_they_should": ("gelu", "random"),
    "test_reference_case": ("erf_16x16",),
    "test_reference_optima": ("control_linear", "control_three"),
    "test_reference_runs": ("digits",),
    "test_training_case": ("training_fig3",),
    "test_runs_that_drift_apart_under_a_small_shift_are_not_trusted": ("",),
    "test_a_symmetric_start_needs_its_size_and_then_leaves_the_plateau": ("",),
    "test_corrections_settle_at_a_noisy_fixed_point": ("",),
}
"""The dearest cases of some tests, by how their names start. They run only with ``-m long``, as in
verification/long_tests.py, so that the usual run stays short."""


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
