"""Transitions leave a known density invariant, with retries and persistent momentum."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpyro.infer.hmc_util import IntegratorState
from scipy import stats

from birdint_models.sampling.chain import ChainState, advance_chain
from birdint_models.sampling.problem import compute_log_mean
from birdint_models.sampling.skew import apply_skew, compute_skew_slope, remove_skew

WALL_SLOPE = 8  # as for a region with only zeros: a normal left tail and a steep right limit


def evaluate_potential(z):
    wall = np.exp(np.minimum(WALL_SLOPE * z, 100))
    return z * z / 2 + wall, z + WALL_SLOPE * wall


def integrate_leapfrog(start, step_size, n_steps):
    z, r = float(start.z[0]), float(start.r[0])
    for _ in range(n_steps):
        r -= step_size / 2 * evaluate_potential(z)[1]
        z += step_size * r
        r -= step_size / 2 * evaluate_potential(z)[1]
    return IntegratorState(np.array([z]), np.array([r]), evaluate_potential(z)[0], None)


def test_chain_has_the_quantiles_of_a_density_with_a_steep_limit():
    density = SimpleNamespace(
        integrate_trajectory=integrate_leapfrog, transform_position=lambda z: ({}, 0)
    )
    start = IntegratorState(np.array([-1.0]), None, evaluate_potential(-1.0)[0], None)
    state, random, draws, n_steps = ChainState(start, {}), np.random.default_rng(0), [], []
    for _ in range(40_000):
        state, info = advance_chain(density, state, random, 0.5)
        draws.append(state.position[0])
        n_steps.append(info.n_steps)
    assert np.mean(np.array(n_steps) > 5) > 0.1  # retries
    grid = np.linspace(-7, 1, 8001)
    cdf = np.cumsum(np.exp(-evaluate_potential(grid)[0]))
    probabilities = [0.05, 0.25, 0.5, 0.75, 0.95]
    quantiles = np.interp(probabilities, cdf / cdf[-1], grid)
    shares = (np.array(draws)[:, None] < quantiles).mean(axis=0)
    assert shares == pytest.approx(probabilities, abs=0.012)


def test_skew_is_invertible_and_centred_with_the_expected_skewness():
    z = stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000)
    for likelihood_precision, sd in [(0.0, 2.0), (1.0, 0.5), (0.3, 1.5), (50.0, 3.0)]:
        slope = compute_skew_slope(np.float64(likelihood_precision), np.float64(sd))
        value, derivative = map(np.asarray, apply_skew(z, slope))
        assert np.asarray(remove_skew(value, slope)) == pytest.approx(z, abs=1e-4)
        assert derivative[1000:-1000] == pytest.approx(np.gradient(value, z)[1000:-1000], abs=0.02)
        assert value.mean() == pytest.approx(0, abs=1e-3)
    # The log of a gamma variable with shape 25 has a skewness of -0.2.
    value, _ = apply_skew(z, compute_skew_slope(np.float64(25), np.float64(0.2)))
    assert -0.2 < stats.skew(value) < -0.1


def test_expansion_point_ignores_one_vanishing_spread():
    spreads = np.array([[0.2, 1.0]] * 3 + [[1e-12, 1.0]])
    assert np.exp(compute_log_mean(np.log(spreads))) == pytest.approx([0.15, 1.0])
