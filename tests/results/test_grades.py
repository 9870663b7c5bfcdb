"""Trend classes and reliability grades, at their published limits."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from birdint_models import index_draws, index_table, trend_table
from birdint_models.results.grades import grade_trends
from birdint_models.results.trend_settings import select_three_generations


@pytest.mark.parametrize(
    ("interval", "shares", "expected"),
    [
        ((-8, -5.1), (0.51, 0.91), ("steep decline", "high")),
        ((-8, -4), (0.51, 0.91), ("moderate decline", "medium")),
        ((-1, 1), (0.5, 1), ("stable", "medium")),
        ((-5.1, 1), (1, 0.75), ("uncertain", "medium")),
        ((-4, 4), (1, 1), ("stable", "low")),
        ((0.1, 2), (0.24, 1), ("moderate increase", "low")),
        ((5.1, 6), (1, 0.74), ("strong increase", "low")),
    ],
)
def test_reliability_is_the_worst_grade(interval, shares, expected):
    columns = ["q025", "q975", "period_coverage", "local_data_share"]
    [row] = grade_trends(pd.DataFrame([[*interval, *shares]], columns=columns)).itertuples()
    assert (row.trend_class, row.reliability) == expected


def test_shares_count_the_surveyed_cells_and_the_years_since_detection(posterior_factory):
    """BCR 22 has cells 0 to 2, and BCR 23 cells 3 to 5, of which the last has no data."""
    posterior = posterior_factory()
    assert trend_table(posterior)["reliability"].isna().all()  # it was stored without `effort`
    cell_ids = posterior["posterior"]["cell"].values
    surveys = [(0, 2016, 1), (1, 2016, 0), (2, 2021, 0), (3, 2016, 0), (3, 2018, 1), (4, 2021, 1)]
    cell, year, n_detections = np.transpose(surveys)
    effort = {"cell_id": cell_ids[cell], "year": year, "n_detections": n_detections}
    effort |= {"x_m": np.full(6, np.nan), "y_m": np.full(6, np.nan)}
    posterior["effort"] = xr.Dataset({name: ("row", values) for name, values in effort.items()})
    posterior["constant_data"]["area_km2"] = xr.DataArray(np.full(6, 111.0**2), dims="cell")
    trends = trend_table(posterior, [(2018, 2021)]).set_index(["region", "start_year"])
    shares = trends[["period_coverage", "local_data_share"]]
    assert shares.loc["range", 2016].tolist() == pytest.approx([5 / 6, (3 + 2 * 4 / 6) / 5])
    assert shares.loc["23", 2018].tolist() == pytest.approx([2 / 3, 1])
    assert shares.loc["range", 2018]["period_coverage"] == pytest.approx(3 / 6)


def test_decline_is_faster_only_where_the_period_before_was_flatter(posterior_factory):
    posterior = posterior_factory(years=(2000, 2020), noise=0.01)
    posterior["posterior"]["log_gamma"][..., 10:] -= 0.03 * np.arange(11)
    trends = trend_table(posterior, [(2010, 2020)]).query("region == 'range'")
    assert trends["p_decline_faster"].tolist() == pytest.approx([np.nan, 1], nan_ok=True)


def test_index_draws_give_the_index_table(posterior_factory):
    posterior = posterior_factory()
    medians = index_draws(posterior).median().rename("median").reset_index()
    table = index_table(posterior).merge(medians, "outer")
    assert table["median"].to_numpy() == pytest.approx(table["q50"].to_numpy())


@pytest.mark.parametrize(("generation_years", "start"), [(2, 2006), (4.4, 2003), (20, 1970)])
def test_three_generations_span_ten_years_to_the_whole_series(generation_years, start):
    assert select_three_generations((1970, 2016), generation_years) == (start, 2016)
