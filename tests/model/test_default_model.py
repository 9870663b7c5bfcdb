"""The default model's own terms, against a truth that is simulated here without them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

from birdint_models import SamplerSettings, fit, index_table
from birdint_models.model.families import PowerNegativeBinomial
from birdint_models.simulation.design import Design
from birdint_models.simulation.tables import simulate_tables

TRUTH = {"sd_bbs_route": 0.7, "sd_bbs_observer": 0.3, "sd_bbs_count": 0.8, "power_bbs_count": 1.4}
YEAR_EFFECTS = np.array([0, 0.1, 0, 0, -0.5, 0, 0.1, 0, 0, 0])  # with one severe winter


@pytest.fixture(scope="module")
def simulated():
    """Abundance is a hill in space, which ignores the BCRs."""
    data = simulate_tables(Design(cells=100, bcrs=2, routes=220, checklists=0))[0]
    random, runs, cells = np.random.default_rng(0), data.bbs, data.cells.set_index("cell_id")
    centres = cells[["x_m", "y_m"]]
    surface = 3 - ((centres - centres.mean()) ** 2).sum(axis=1) / 350_000**2
    route = pd.factorize(runs["route_id"])[0]
    group = runs.groupby(["route_id", "observer_id"]).ngroup().to_numpy()
    rate = np.exp(
        surface[runs["cell_id"]].to_numpy()
        + YEAR_EFFECTS[runs["year"] - 2010]
        + random.normal(0, TRUTH["sd_bbs_route"], route.max() + 1)[route]
        + random.normal(0, TRUTH["sd_bbs_observer"], group.max() + 1)[group]
    )
    excess = TRUTH["sd_bbs_count"] ** 2 * rate ** (TRUTH["power_bbs_count"] - 1)
    runs = runs.assign(count=random.negative_binomial(rate / excess, 1 / (1 + excess)), rate=rate)
    with pytest.warns(match="Not converged"):
        posterior = fit(replace(data, bbs=runs), sampler=SamplerSettings(draws=200, max_draws=200))
    return posterior, runs, surface


@pytest.mark.parametrize("name", TRUTH)
def test_recovers_route_and_count_parameters(simulated, name):
    draws = simulated[0]["posterior"][name]
    assert abs(draws.mean() - TRUTH[name]) < 3.5 * draws.std() < 0.35


def test_surface_predicts_cells_without_routes(simulated):
    posterior, _, surface = simulated
    error = posterior["posterior"]["alpha"].mean(("chain", "draw")).to_series() - surface
    is_unsurveyed = ~posterior["constant_data"]["has_data"].to_series()
    assert is_unsurveyed.sum() >= 5
    assert error[is_unsurveyed].std() < 0.5 * surface[is_unsurveyed].std()


def test_birds_per_route_follow_the_true_rates_through_a_severe_winter(simulated):
    posterior, runs, _ = simulated
    mean_rates = runs["rate"] / np.exp(YEAR_EFFECTS[runs["year"] - 2010])
    expected = mean_rates.groupby(runs["cell_id"]).mean().mean() * np.exp(YEAR_EFFECTS)
    actual = index_table(posterior).query("region_type == 'range'")["birds_per_route"]
    assert actual.to_numpy() == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("sd", [1e-5, 0.03, 0.5, 30])
def test_power_kernel_is_accurate_in_single_precision(sd):
    count, log_rate = np.meshgrid([1, 2, 30, 800], np.linspace(-6, 7, 9))
    shape, excess = np.exp(0.7 * log_rate) / sd**2, sd**2 * np.exp(0.3 * log_rate)
    rising = np.vectorize(lambda n, r: special.log1p(np.arange(n) / r).sum())(count, shape)
    expected = rising + count * log_rate - (count + shape) * np.log1p(excess)
    arguments = map(np.float32, (count, log_rate, sd, 1.3))
    actual = PowerNegativeBinomial().compute_log_kernel(*arguments)
    assert actual.dtype == np.float32
    assert np.asarray(actual) == pytest.approx(expected, rel=1e-5, abs=2e-4)
