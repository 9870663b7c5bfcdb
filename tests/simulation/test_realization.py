"""Checks the simulator against an independent implementation of the equations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from birdint_models.errors import InputError
from birdint_models.simulation.design import BOBWHITE, GOOSE, WOODCOCK, Design
from birdint_models.simulation.landscape import compute_cell_distances
from birdint_models.simulation.realization import Realization
from birdint_models.simulation.tables import simulate_tables

# No observer effects, so that each row's expected count is known exactly.
NO_OBSERVER_EFFECTS = Design(
    routes=3000, checklists=150_000, route_observer_sd=0.0, ebird_observer_sd=0.0
)


def get_gamma(truth, rows):
    by_cell_year = truth["log_gamma"].to_series()
    return np.exp(by_cell_year.loc[pd.MultiIndex.from_frame(rows[["cell_id", "year"]])].to_numpy())


def compute_ebird_rate(truth, rows):
    angle = 2 * np.pi * rows["solar_seconds"] / 86400
    rows = rows.assign(intercept=1, cos_time=np.cos(angle), sin_time=np.sin(angle))
    names = "intercept is_stationary distance_km cos_time sin_time duration_min n_observers"
    effort = sum(float(truth[f"ebird_{name}"]) * rows[name] for name in names.split())
    return get_gamma(truth, rows) * np.exp(effort.to_numpy())


def assert_zero_inflated_poisson(count, rate, omega, *covariates):
    mean, variance = (1 - omega) * rate, (1 - omega) * rate * (1 + omega * rate)
    for covariate in (np.ones(len(rate)), *covariates):
        x = np.asarray(covariate, float)
        assert abs(x @ (count - mean)) < 4 * np.sqrt(x**2 @ variance)
    p_zero = omega + (1 - omega) * np.exp(-rate)
    assert abs(np.sum((count == 0) - p_zero)) < 4 * np.sqrt(np.sum(p_zero * (1 - p_zero)))


def estimate_yearly_drift(design):
    """Return the slope on year of log(observed eBird count / expected count under the model)."""
    data, truth = simulate_tables(design)
    sums = data.ebird.assign(rate=compute_ebird_rate(truth, data.ebird)).groupby("year")[
        ["count", "rate"]
    ]
    totals = sums.sum()
    return np.polyfit(totals.index, np.log(totals["count"] / totals["rate"]), 1)[0]


def test_counts_follow_observation_equations():
    data, truth = simulate_tables(replace(NO_OBSERVER_EFFECTS, species=(WOODCOCK,)))
    bbs, ebird, sgs = data.bbs, data.ebird, data.sgs
    rate = get_gamma(truth, bbs) * 25 / 12321 * np.exp(-0.15 * bbs["is_first_year"])
    assert_zero_inflated_poisson(bbs["count"], rate, 0.1, bbs["is_first_year"], bbs["year"] - 2014)
    efforts = ebird[["is_stationary", "distance_km", "duration_min", "n_observers"]].T.to_numpy()
    is_morning = ebird["solar_seconds"] < 43200
    assert_zero_inflated_poisson(
        ebird["count"], compute_ebird_rate(truth, ebird), 0.4, is_morning, *efforts
    )
    rate = get_gamma(truth, sgs) * 0.3 * sgs["stops"] / 12321
    rate *= np.exp(float(truth["sgs_intercept"]) - 0.15 * sgs["is_first_year"])
    assert_zero_inflated_poisson(sgs["count"], rate, 0.1, sgs["stops"] < 10)


def test_abundance_follows_process_equations():
    realization = Realization(Design(cells=1600, bcrs=60))
    truth = realization.truths[BOBWHITE]
    noise = truth["log_gamma"] - truth["alpha"] - truth["beta"] * (truth["year"] - 2014.5)
    assert noise.std() == pytest.approx(0.15, rel=0.03)
    for name, cell_sd, bcr_sd in [("alpha", 0.6, 0.5), ("beta", 0.03, 0.02)]:
        by_bcr = pd.Series(truth[name]).groupby(realization.cells["bcr"])
        assert by_bcr.var().mean() ** 0.5 == pytest.approx(cell_sd, rel=0.07)
        assert by_bcr.mean().std() == pytest.approx(bcr_sd, rel=0.3)


def test_effort_grows_and_is_concentrated_by_observer_and_cell():
    ebird = simulate_tables(Design(checklists=100_000, observers=5000, effort_growth=0.25))[0].ebird
    yearly = ebird["year"].value_counts().sort_index()
    assert np.polyfit(yearly.index, np.log(yearly), 1)[0] == pytest.approx(np.log(1.25), abs=0.01)
    assert ebird["observer_id"].value_counts().head(500).sum() > 0.5 * len(ebird)
    assert ebird["cell_id"].value_counts().head(12).sum() > 0.5 * len(ebird)
    home_cell_counts = ebird.groupby(["observer_id", "cell_id"]).size().groupby("observer_id").max()
    assert 0.75 < home_cell_counts.sum() / len(ebird) < 0.95


@pytest.mark.parametrize("preference", [0.6, -0.6])
def test_habitat_preference_shifts_mean_sampled_habitat(preference):
    habitat = Realization(replace(NO_OBSERVER_EFFECTS, habitat_preference=preference)).checklists[
        "habitat"
    ]
    assert habitat.mean() == pytest.approx(1.5 * preference, abs=0.25)


def test_spreading_and_observer_improvement_bias_apparent_trend():
    good_habitat = replace(NO_OBSERVER_EFFECTS, habitat_sd=0.5, habitat_preference=0.6)
    assert estimate_yearly_drift(good_habitat) == pytest.approx(0, abs=0.01)
    assert estimate_yearly_drift(replace(good_habitat, spreading=0.7)) < -0.02
    assert estimate_yearly_drift(
        replace(NO_OBSERVER_EFFECTS, observer_improvement=0.04)
    ) == pytest.approx(0.04, abs=0.01)


def test_overdispersion_and_flock_sd_add_expected_variance():
    no_zero_inflation = replace(NO_OBSERVER_EFFECTS, ebird_zero_inflation=0.0)
    for design, factorial_moment in [
        (replace(no_zero_inflation, overdispersion=0.7), 1.7),
        (replace(no_zero_inflation, species=(replace(GOOSE, flock_sd=0.5),)), np.exp(2 * 0.5**2)),
    ]:
        data, truth = simulate_tables(design)
        count, rate = data.ebird["count"], compute_ebird_rate(truth, data.ebird)
        assert (count * (count - 1)).sum() / (rate @ rate) == pytest.approx(
            factorial_moment, rel=0.1
        )


def test_rise_and_fall_preserves_least_squares_alpha_and_beta():
    truth = Realization(Design(rise_and_fall=0.5, year_sd=0.0, years=(2010, 2020))).truths[BOBWHITE]
    log_gamma = truth["log_gamma"].to_numpy()
    coefficients = np.polyfit(np.arange(-5, 6), log_gamma.T, 1)
    np.testing.assert_allclose(coefficients, [truth["beta"], truth["alpha"]])
    np.testing.assert_allclose(log_gamma[:, 5] - log_gamma[:, [0, -1]].mean(axis=1), 0.5)


@pytest.mark.parametrize(("smoothness", "correlation"), [(0.0, 0), (1.5, np.exp(-1 / 9))])
def test_smoothness_correlates_neighbouring_cells(smoothness, correlation):
    realization = Realization(Design(cells=900, bcrs=1, smoothness_cells=smoothness))
    beta = realization.truths[BOBWHITE]["beta"].to_numpy()
    cell_index, neighbour_index = np.nonzero(compute_cell_distances(realization.cells) == 1)
    assert np.corrcoef(beta[cell_index], beta[neighbour_index])[0, 1] == pytest.approx(
        correlation, abs=0.07
    )


def test_2020_has_ebird_rows_but_no_bbs_runs():
    data, _ = simulate_tables(Design(years=(1966, 2024), effort_growth=0.02))
    assert set(data.bbs["year"]) == set(range(1966, 2025)) - {2020}
    assert set(data.ebird["year"]) == set(range(1966, 2025))


def test_seed_determines_data_and_bbs_is_independent_of_checklists():
    data = simulate_tables(Design())[0]
    pd.testing.assert_frame_equal(data.ebird, simulate_tables(Design())[0].ebird)
    pd.testing.assert_frame_equal(data.bbs, simulate_tables(Design(checklists=0))[0].bbs)
    assert not data.bbs.equals(simulate_tables(Design(seed=2))[0].bbs)


def test_input_bbs_counts_determine_abundance():
    data, truth = simulate_tables(Design(routes=1500, checklists=0, beta_cell_sd=0.05))
    joint, estimated = simulate_tables(Design(seed=9), data.cells, data.bbs)
    pd.testing.assert_frame_equal(joint.bbs, data.bbs)
    assert np.corrcoef(truth["alpha"], estimated["alpha"])[0, 1] > 0.95
    assert np.corrcoef(truth["beta"], estimated["beta"])[0, 1] > 0.75
    assert float((estimated["alpha"] - truth["alpha"]).mean()) == pytest.approx(0, abs=0.3)


@pytest.mark.parametrize(
    "overrides", [{"cells": 0}, {"checklists": 10**9}, {"years": (2019, 2010)}, {"spreading": 2}]
)
def test_invalid_design_raises_input_error(overrides):
    with pytest.raises(InputError, match=next(iter(overrides))):
        Design(**overrides)


def test_route_effects_are_shared_by_observers():
    design = replace(NO_OBSERVER_EFFECTS, checklists=0, route_sd=1.5, bbs_zero_inflation=0.0)
    data, truth = simulate_tables(
        replace(design, species=(replace(BOBWHITE, birds_per_route=1e4),))
    )
    runs = data.bbs.query("not is_first_year")
    by_route = np.log(runs["count"] / get_gamma(truth, runs)).groupby(runs["route_id"])
    assert by_route.mean().std() == pytest.approx(1.5, rel=0.05)
    assert by_route.std().median() < 0.02


def test_range_edge_and_shared_years_change_only_their_part_of_the_truth():
    plain, structured = (
        Realization(Design(cells=25, **options)).truths[BOBWHITE]
        for options in ({}, {"range_edge": 4.0, "shared_year_sd": 0.3})
    )
    difference = (structured["log_gamma"] - plain["log_gamma"]).to_numpy()
    levels = difference.mean(axis=1)
    assert np.sort(levels) == pytest.approx([-4] * 5 + [-2] * 5 + [0] * 15, abs=1e-9)
    year_effects = difference - levels[:, None]
    assert np.ptp(year_effects, axis=0).max() < 1e-9 < 0.1 < year_effects[0].std()
    assert np.polyfit(np.arange(10), year_effects[0], 1) == pytest.approx([0, 0], abs=1e-9)


def test_ebird_cell_slopes_have_their_spread():
    species = replace(BOBWHITE, birds_per_checklist=50)
    data, truth = simulate_tables(
        replace(NO_OBSERVER_EFFECTS, species=(species,), ebird_trend_sd=0.1)
    )
    rows = data.ebird.query("count > 0")
    rows = rows.assign(residual=np.log(rows["count"] / compute_ebird_rate(truth, rows)))
    slopes = [
        np.polyfit(cell["year"], cell["residual"], 1)[0] for _, cell in rows.groupby("cell_id")
    ]
    assert np.std(slopes) == pytest.approx(0.1, rel=0.3)
