from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats

from birdint_models.conditional.power import PowerDesign, draw_detections, simulate_power
from birdint_models.conditional.two_surveys import two_survey_trend
from birdint_models.errors import InputError


def draw_units(seed):
    rng = np.random.default_rng(seed)
    effort = rng.lognormal(0, 1.5, (2, rng.integers(1, 40)))
    return *(rng.poisson(effort) + np.array([[1], [0]])), *effort


@pytest.mark.parametrize(
    ("units", "expected"),
    [
        ([(10, 4, 1, 1)], (0.1174, 0.4103, 1.199, 0.9472)),
        (
            [(5, 2, 1, 2), (3, 1, 2, 1), (0, 1, 1, 4), (4, 0, 3, 3)],
            (0.0706, 0.2498, 0.7346, 0.9946),
        ),
    ],
)
def test_posterior_matches_reference_values(units, expected):
    assert astuple(two_survey_trend(*np.transpose(units))) == pytest.approx(expected, abs=6e-5)


@pytest.mark.parametrize("r", [1e-6, 1, 3.5])
@pytest.mark.parametrize(("d1", "d2"), [(1, 0), (0, 1), (7, 7), (10**6, 0), (10**8, 10**8 + 999)])
def test_equal_effort_ratios_match_beta_prime_distribution(d1, d2, r):
    odds = stats.betaprime(d2 + 0.5, d1 + 0.5)
    actual = two_survey_trend([d1 // 2, d1 - d1 // 2], [d2, 0], [1, 5], [r, 5 * r])
    assert astuple(actual)[:3] == pytest.approx(odds.ppf([0.025, 0.5, 0.975]) / r, rel=1e-4)
    assert actual.p_decline == pytest.approx(odds.cdf(r), abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_swapping_surveys_inverts_phi_and_rescaling_effort_preserves_it(seed):
    d1, d2, s1, s2 = draw_units(seed)
    actual, swapped = two_survey_trend(d1, d2, s1, s2), two_survey_trend(d2, d1, s2, s1)
    inverse = 1 / swapped.q975, 1 / swapped.q50, 1 / swapped.q025, 1 - swapped.p_decline
    assert astuple(actual) == pytest.approx(inverse, rel=1e-4, abs=1e-5)
    scale = np.random.default_rng(seed).lognormal(0, 5, len(d1))
    rescaled = two_survey_trend(d1, d2, s1 * scale, s2 * scale)
    assert astuple(rescaled) == pytest.approx(astuple(actual), rel=1e-4, abs=1e-5)


def test_units_without_detections_or_second_survey_are_ignored():
    assert two_survey_trend([10, 0, 8], [4, 0, 0], 1, [1, 9, 0]) == two_survey_trend(10, 4)


def test_million_units_recover_phi():
    rng = np.random.default_rng(1)
    s1, s2, rate = rng.exponential(2, (3, 10**6))
    actual = two_survey_trend(rng.poisson(rate * s1), rng.poisson(0.9 * rate * s2), s1, s2)
    assert 0.895 < actual.q025 < 0.9 < actual.q975 < 0.905


@pytest.mark.parametrize(
    ("units", "message"),
    [
        (([0, 0], [0, 0]), "no detections"),
        (([], []), "no detections"),
        (([1, -2], [0, 3]), "unit 1: a count is negative"),
        (([1, 2], [0, 3], 1, [1, 0]), "unit 1: birds were counted with zero effort"),
        ((1.5, 2), "whole number"),
        ((1, np.nan), "missing"),
        ((1, 2, -1, 1), "effort is negative"),
        (([1, 2], [1, 2, 3]), "one value per unit"),
    ],
)
def test_invalid_units_raise_input_error(units, message):
    with pytest.raises(InputError, match=message):
        two_survey_trend(*units)


@pytest.mark.parametrize("abundance", [10, 100])  # with and without rejection sampling
def test_draw_detections_matches_direct_simulation(abundance):
    size, rng = 400_000, np.random.default_rng(1)
    s1, s2 = rng.exponential(0.1, (2, size))
    rate = rng.beta(0.5, 2, size) * rng.poisson(abundance, size)
    d1, d2 = rng.poisson(rate * s1), rng.poisson(0.5 * rate * s2)
    reference = np.array([d1, d2, s1, s2])[:, d1 + d2 > 0]
    samples = draw_detections(
        PowerDesign(abundance=abundance, detection=(0.5, 2), observers=[1]), 0.5, size, rng
    )
    assert len(samples[0]) == pytest.approx(reference.shape[1], rel=0.015)
    for actual, expected in zip(samples, reference, strict=True):
        assert stats.ks_2samp(actual, expected).pvalue > 0.001


def test_power_increases_with_observers_and_false_positive_rate_is_nominal():
    table = simulate_power(PowerDesign(ratios=(0.5, 1), observers=(100, 200_000)))
    small_study_power, large_study_power, _, false_positive_rate = table["power"]
    assert (
        small_study_power < 0.02 and large_study_power > 0.98 and 0.015 < false_positive_rate < 0.1
    )
