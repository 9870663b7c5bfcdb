"""A survey's own trend, against simulated truth."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from birdint_models import CountSurvey, ModelSettings, SurveyData
from birdint_models.model.surveys import prepare
from birdint_models.results.survey_agreement import compare_with_bbs, estimate_slope

YEARS = np.arange(2010, 2018)
CELLS = pd.DataFrame({"cell_id": range(6), "bcr": 1, "x_m": 111_000 * np.arange(6), "y_m": 0})


def simulate_survey(seed, **options):
    """A flat population with good and bad years by cell. Counts double in length from 2014."""
    random = np.random.default_rng(seed)
    site, year = np.indices((60, len(YEARS))).reshape(2, -1)
    rows = pd.DataFrame({"site": site, "year": YEARS[year], "cell_id": site % 6})
    rows["minutes"] = np.where(rows["year"] < 2014, 5, 10)
    noise = random.normal(0, 0.5, 60)[site] + random.normal(0, 0.2, (6, 8))[site % 6, year]
    rows["count"] = random.poisson(0.2 * rows["minutes"] * np.exp(noise))
    bbs = rows.assign(route_id=site, observer_id=1, is_first_year=False)
    data = SurveyData(
        CELLS, bbs, (2010, 2017), other_surveys={"points": CountSurvey(rows, **options)}
    )
    lattice, (_, survey) = prepare(data, "joint", ModelSettings())
    return survey, lattice


def test_standard_error_matches_the_spread_of_estimates():
    slopes = [estimate_slope(simulate_survey(seed, effort="minutes")[0], 8) for seed in range(40)]
    estimates, errors, _ = np.transpose(slopes)
    assert abs(estimates.mean()) < 3 * estimates.std() / np.sqrt(40)
    assert errors.mean() == pytest.approx(estimates.std(), rel=0.3)


@pytest.mark.parametrize(
    ("options", "is_conflict"),
    [({}, True), ({"effort": "minutes"}, False), ({"covariates": ["minutes"]}, False)],
)
def test_undeclared_change_of_effort_conflicts_with_a_flat_bbs(options, is_conflict):
    draws = np.random.default_rng(0).normal(0, 0.1, (2, 100, 6, 8))
    variables = {"log_gamma": (("chain", "draw", "cell", "year"), draws)}
    posterior = xr.DataTree.from_dict({"posterior": xr.Dataset(variables, {"year": YEARS})})
    row = compare_with_bbs(*simulate_survey(1, **options), posterior)
    assert row["trends_conflict"] == is_conflict
    assert row["bbs_pct_per_year"] == pytest.approx(0, abs=0.3)
