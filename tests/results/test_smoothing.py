"""The smooth part of a draw, against dense Gaussian conditioning and known trajectories."""

import json

import numpy as np
import pytest
import xarray as xr

from birdint_models import index_table, trend_table
from birdint_models.model.lattice import compute_temporal_modes
from birdint_models.results.smoothing import draw_smooth

SDS = {"sd_curve_range": 0.3, "sd_curve_cell": 0.2, "sd_year": 0.15, "sd_gamma": 0.25}


def add_spreads(posterior, trajectory="smooth", **sds):
    for name, sd in sds.items():
        shape = posterior["posterior"]["mu_beta"].shape
        posterior["posterior"][name] = xr.DataArray(np.full(shape, sd), dims=("chain", "draw"))
    posterior.attrs["settings"] = json.dumps({"model": {"trajectory": trajectory}})


@pytest.mark.parametrize(("trajectory", "order"), [("smooth", 2), ("first_difference", 1)])
def test_smooth_has_the_conditional_mean_and_covariance(posterior_factory, trajectory, order):
    posterior, n_cells, n_years = posterior_factory(draws=20_000), 3, 6
    add_spreads(posterior, trajectory, **SDS)
    posterior["posterior"]["alpha"][:] = posterior["posterior"]["beta"][:] = 0
    total = np.random.default_rng(0).normal(0, 0.4, (n_cells, n_years))
    log_gamma = np.broadcast_to(total, (2, 20_000, n_cells, n_years))
    smooth = draw_smooth(posterior, log_gamma, 0, np.arange(6) < n_cells).reshape(-1, total.size)

    basis, variance = compute_temporal_modes(n_years, order)
    shared, own = np.ones((n_cells, n_cells)), np.eye(n_cells)
    by_cell = SDS["sd_curve_range"] ** 2 * shared + SDS["sd_curve_cell"] ** 2 * own
    signal = np.kron(by_cell, basis * variance @ basis.T)
    noise = SDS["sd_year"] ** 2 * np.kron(shared, basis * (variance > 0) @ basis.T)
    gain = signal @ np.linalg.inv(signal + noise + SDS["sd_gamma"] ** 2 * np.eye(total.size))
    assert smooth.mean(axis=0) == pytest.approx(gain @ total.ravel(), abs=0.004)
    assert np.cov(smooth.T) == pytest.approx(signal - gain @ signal, abs=0.001)


def test_bad_last_year_moves_the_end_point_change_but_not_the_smooth(posterior_factory):
    posterior = posterior_factory(years=(2000, 2019), noise=0.001)
    posterior["posterior"]["log_gamma"][..., -1] -= 0.5
    add_spreads(posterior, sd_curve_range=1e-3, sd_curve_cell=1e-3, sd_year=0.1, sd_gamma=0.01)
    trend = trend_table(posterior, [(2009, 2019)]).query("region == 'range'").iloc[-1]
    assert trend["end_point_change_pct"] == pytest.approx(100 * np.expm1(-0.8), abs=0.1)
    assert trend["trend_pct_per_year"] < -5 < trend["smooth_trend_q025"]
    assert trend["smooth_trend_pct_per_year"] == pytest.approx(100 * np.expm1(-0.03), abs=0.02)
    assert trend["trend_class"] == "steep decline"
    assert trend["smooth_trend_class"] == "moderate decline"
    last = index_table(posterior).query("region == 'range'").iloc[-1]
    assert last["q50"] / last["smooth_index"] == pytest.approx(np.exp(-0.5), rel=0.01)


def test_linear_trajectory_is_its_own_smooth(posterior_factory):
    trends = trend_table(posterior_factory(noise=0.02), [(2016, 2017)])
    expected = 100 * np.expm1(-0.03)
    assert trends["smooth_trend_pct_per_year"].to_numpy() == pytest.approx(expected, abs=0.05)
