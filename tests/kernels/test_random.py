import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy import stats

from tutee._kernels import random
from tutee._kernels.lanes import LANES, as_lanes, convert


def stream(seed=0):
    return random.seed_streams(seed, (), 0, 1)[0]


def normals(shape, seed=0):
    out = np.empty(shape, np.float32)
    random.fill_normal(stream(seed), out)
    return out.astype(float)


@njit
def draw_bits(state, out):
    state, out = as_lanes(state), as_lanes(out)
    for i in range(len(out)):
        out[i] = random.random_bits(state)


@njit
def draw_chi_square(state, dof, out):
    state, out = as_lanes(state), as_lanes(out)
    for i in range(len(out)):
        out[i] = random.chi_square(state, dof, convert(random.normal_pair(state)[0], np.float64))


@njit
def transform(bits, out):
    out = as_lanes(out)
    out[0], out[1] = random.box_muller(as_lanes(bits)[0])


@given(st.integers(0, 2**80), st.integers(0, 9), st.integers(0, 50))
def test_streams_start_from_numpys_seed_sequences(seed, purpose, first):
    sequences = (np.random.SeedSequence(seed, spawn_key=(purpose, group)) for group in range(5))
    states = np.array([each.generate_state(16 * 4 * LANES, np.uint64) for each in sequences])
    expected = states.reshape(-1, 4, LANES)[first : first + 20]
    assert (random.seed_streams(seed, (purpose,), first, 20) == expected).all()


def test_generator_is_xoshiro256_plus_plus():
    state = np.repeat(np.uint64([[1], [2], [3], [4]]), LANES, axis=1)
    out = np.empty((5, LANES), np.uint64)
    draw_bits(state, out)
    published = [41943041, 58720359, 3588806011781223, 3591011842654386, 9228616714210784205]
    assert out.T.tolist() == [published] * LANES


@pytest.mark.statistical
def test_normals_have_the_right_body_tails_and_moments():
    x = normals(2**24)
    edges = np.concatenate([[-np.inf], np.linspace(-4.5, 4.5, 181), [np.inf]])
    expected = np.diff(stats.norm.cdf(edges)) * x.size
    assert stats.chisquare(np.histogram(x, edges)[0], expected).pvalue > 1e-5
    assert stats.chisquare(np.histogram(1.003 * x, edges)[0], expected).pvalue < 1e-5
    for power, mean, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert abs(np.mean(x**power) - mean) < 4.5 * np.sqrt(variance / x.size)


def test_far_tails_follow_the_exact_radius():
    top = np.uint64([0, 1, 2, 511, 512, 513, *(2 ** np.arange(12, 39, 3)), 2**40 - 1])
    out = np.empty((2, LANES), np.float32)
    transform((top << np.uint64(24) | np.uint64(0x123456))[None], out)
    exact = np.sqrt(-2 * np.log((top + 0.5) / 2**40))
    np.testing.assert_allclose(np.hypot(*out), exact, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.statistical
def test_lanes_pairs_steps_and_seeds_are_uncorrelated(power):
    n = 50_000
    x = np.hstack([normals((n, 4 * LANES), seed) for seed in (0, 1)]) ** power
    z = np.corrcoef(x.T)[np.triu_indices(x.shape[1], 1)] * np.sqrt(n)
    assert abs(z).max() < stats.norm.isf(1e-5 / z.size)
    assert abs(z.var() - 1) < 4.5 * np.sqrt(2 / z.size)


@pytest.mark.parametrize("dof", [1, 2, 3, 7, 96, 1e4, 1e9])
@pytest.mark.statistical
def test_chi_square_distribution(dof):
    out = np.empty((2**15, LANES))
    draw_chi_square(stream(), float(dof), out)
    assert stats.kstest(out.ravel(), stats.chi2(dof).cdf).pvalue > 1e-5
    assert stats.kstest(out.ravel(), stats.chi2(dof + 0.03 * dof**0.5).cdf).pvalue < 1e-5


def test_a_lane_does_not_feel_its_neighbours_rejections():
    first, second = stream(0), stream(1)
    second[:, 5] = first[:, 5]
    out = np.empty((2, 1000, LANES))
    draw_chi_square(first, 2.0, out[0])
    draw_chi_square(second, 2.0, out[1])
    assert (out[0, :, 5] == out[1, :, 5]).all()


@given(st.integers(0, 2**63 - 1), st.integers(0, 40), st.integers(1, 40))
def test_a_stream_depends_only_on_its_number(seed, first, count):
    whole = random.seed_streams(seed, (3,), 0, 80)
    assert (random.seed_streams(seed, (3,), first, count) == whole[first : first + count]).all()
    assert np.unique([whole, random.seed_streams(seed, (4,), 0, 80)]).size == 2 * whole.size


@given(st.integers(1, 100))
def test_any_length_is_filled(size):
    assert (normals(size) == normals(128)[:size]).all()
