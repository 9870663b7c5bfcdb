"""Held-out scores, against known rates and closed forms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from birdint_models import (
    InputError,
    ModelSettings,
    SamplerSettings,
    compare_scores,
    score_held_out_runs,
)
from birdint_models.model.cross_validation import assign_folds
from birdint_models.simulation.design import Design
from birdint_models.simulation.tables import simulate_tables

DATA = simulate_tables(Design(cells=36, routes=110, checklists=0))[0]
SHORT = SamplerSettings(draws=200, max_draws=200)


def test_folds_keep_routes_and_blocks_whole_and_years_are_the_last():
    runs = DATA.bbs.merge(DATA.cells, how="left")
    blocks = [runs["x_m"] // 333_000, runs["y_m"] // 333_000]
    for scheme, clusters in (("routes", runs["route_id"]), ("blocks", blocks)):
        folds = pd.Series(assign_folds(DATA, scheme, 3, seed=1))
        assert set(folds) == {0, 1, 2} and (folds.groupby(clusters).nunique() == 1).all()
    assert set(runs["year"][assign_folds(DATA, "years", 4, seed=1) == 0]) == {2018, 2019}


@pytest.mark.slow
def test_scores_use_a_routes_effect_only_where_it_has_training_runs():
    """Each route has a constant Poisson rate, and the rates are lognormal with sd 1."""
    random, route = np.random.default_rng(0), pd.factorize(DATA.bbs["route_id"])[0]
    rate = 8 * random.lognormal(0, 1, route.max() + 1)[route]
    data = replace(DATA, bbs=DATA.bbs.assign(count=random.poisson(rate), observer_id=route))
    data, options = replace(data, allow_no_zeros=True), ModelSettings(trajectory="linear")
    count = data.bbs["count"].to_numpy()
    population = 8 * np.exp(stats.norm.ppf(np.linspace(0.0005, 0.9995, 1000)))
    expected = {
        "years": stats.poisson.logpmf(count, rate),
        "routes": np.log(stats.poisson.pmf(count[:, None], population).mean(axis=1)),
    }
    for scheme, ideal in expected.items():
        scores = score_held_out_runs(data, 3, options, SHORT, scheme=scheme, max_folds=1)
        assert list(scores["count"]) == list(count[scores["row_index"]])
        loss = (ideal[scores["row_index"]] - scores["log_predictive_density"]).mean()
        assert -0.03 < loss < 0.2, scheme
        assert not scores["converged"].any()


def test_standard_error_is_that_of_the_cell_means_when_cells_are_equal():
    gains = np.random.default_rng(0).normal(0.1, 1, (12, 5))
    baseline = pd.DataFrame({"row_index": range(60), "cell_id": np.repeat(range(12), 5)})
    baseline = baseline.assign(route_id=1, year=2000, count=0, fold=1, converged=True)
    baseline["log_predictive_density"] = -2.0
    scores = baseline.assign(log_predictive_density=gains.ravel() - 2)[::-1]
    expected = gains.mean(), stats.sem(gains.mean(axis=1)), 60, True
    assert compare_scores(scores, baseline) == pytest.approx(expected)
    with pytest.raises(InputError, match="same runs and folds"):
        compare_scores(scores.assign(fold=2), baseline)


def test_hold_out_that_leaves_one_year_is_refused():
    with pytest.raises(InputError, match="under two years"):
        score_held_out_runs(replace(DATA, bbs=DATA.bbs.query("year < 2012")), 2, scheme="years")
