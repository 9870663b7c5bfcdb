"""The validation's sampling of species and its comparisons, on tables with known answers."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from benchmarks.validation.reference import compute_fixed_effects_trend
from benchmarks.validation.report import (
    add_cws_trends,
    add_usgs_trends,
    correlate_yearly_changes,
    format_report,
)
from benchmarks.validation.species import draw_samples
from benchmarks.validation.tmb import build_mesh
from birdint_models import index_table, trend_table
from tests.results.conftest import make_posterior

YEARS = np.arange(2000, 2011)


def test_samples_are_disjoint_and_each_eight_species_cover_the_strata():
    traits = np.random.default_rng(0).lognormal(size=(200, 3))
    species = pd.DataFrame(traits, columns=["n_routes", "abundance", "flocking"]).reset_index()
    development, final = draw_samples(species).values()
    assert not set(development["index"]) & set(final["index"])
    for sample in (development, final):
        assert sample["stratum"].tolist() == [*range(8)] * 4
        assert (sample["n_routes"] > species["n_routes"].median()).mean() == 0.5


def test_published_trend_is_the_slope_over_the_same_region_and_years():
    index = np.where(YEARS <= 2005, 1.02 ** (YEARS - 2005), 0.9 ** (YEARS - 2005))
    cws = pd.DataFrame({"aou": 1, "region": "BCR_12", "year": YEARS, "index": index})
    trends = pd.DataFrame(
        [("12", 2000, 2005), ("12", 2005, 2010), ("12", 2005, 2015), ("13", 2000, 2005)],
        columns=["region", "start_year", "end_year"],
    ).assign(aou=1, region_type="bcr", state_code=None, trend_pct_per_year=1, q025=0, q975=3)
    compared = add_cws_trends(trends, cws)
    assert compared["gap"].tolist() == pytest.approx([-1, 11])
    assert compared["is_inside"].tolist() == [True, False]


def test_yearly_changes_ignore_scale_and_trend():
    index = np.random.default_rng(0).lognormal(size=len(YEARS))
    cws = pd.DataFrame({"aou": 1, "region": "Continental", "year": YEARS, "index": index})
    ours = pd.DataFrame({"year": YEARS, "q50": 40 * index * 1.1 ** (YEARS - 2000)})[::-1]
    ours = ours.assign(aou=1, species="a", task="long", candidate="robust")
    assert correlate_yearly_changes(ours, cws).item() == pytest.approx(1)


def test_report_reads_the_librarys_tables(tmp_path):
    posterior = make_posterior(years=(2000, 2010), trend=np.log(0.97), noise=1e-6)
    cws = pd.DataFrame({"aou": 1, "region": "Continental", "year": YEARS, "index": 0.99**YEARS})
    cws.to_parquet(tmp_path / "cws-annual-indices.parquet")
    usgs = pd.DataFrame({"AOU": [1], "Region Name": "Ohio", "Trend": 1.0})
    usgs.to_parquet(tmp_path / "usgs-trends-1966-2019.parquet")
    tables = {
        "trends": trend_table(posterior).assign(state_code=None),
        "indices": index_table(posterior).query("region_type == 'range'"),
        "diagnostics": pd.DataFrame({"converged": [1], "seconds": 1, "problems": ""}),
        "checks": pd.DataFrame({"is_outside": [True], "is_misfit": False}),
    }
    labels = {"aou": 1, "species": "a", "task": "short", "candidate": "robust"}
    labels["n_detection_routes"] = 600
    results = [(name, table.assign(**labels)) for name, table in tables.items()]
    report = " ".join(format_report(results, "robust", tmp_path).split())
    assert "short robust range 10 1 2.0 -2.0 0.0" in report
    without_indices = [(name, table) for name, table in results if name != "indices"]
    assert "Correlation" not in format_report(without_indices, "robust", tmp_path)


def test_usgs_trend_is_also_compared_with_the_end_points():
    usgs = pd.DataFrame({"AOU": [1], "Region Name": "Ohio", "Trend": -1.0})
    trends = pd.DataFrame(
        {"start_year": [1966, 2009], "end_year": 2019, "aou": 1, "region": "Ohio"}
    )
    trends = trends.assign(region_type="state", trend_pct_per_year=-4, q025=-5, q975=-3)
    compared = add_usgs_trends(trends.assign(end_point_change_pct=100 * (0.97**53 - 1)), usgs)
    assert compared[["gap", "end_point_gap"]].to_numpy() == pytest.approx(np.array([[-3, -2]]))


def test_fixed_effects_trend_is_not_misled_by_a_change_of_routes():
    runs = pd.DataFrame(product(range(3), range(1966, 1984)), columns=["route_id", "year"])
    runs["count"] = 400 * (1 + runs["route_id"]) // 2 ** ((runs["year"] - 1966) // 6)
    runs = runs.query("route_id == 0 or year > 1973")
    assert compute_fixed_effects_trend(runs) == pytest.approx(100 * (0.5 ** (1 / 6) - 1))
    assert np.isnan(compute_fixed_effects_trend(runs.assign(count=runs["year"] < 1975)))


def test_mesh_interpolates_a_plane_exactly():
    points = np.random.default_rng(0).uniform(-3, 4, (200, 2))
    laplacian, interpolation = build_mesh(points)
    assert interpolation.sum(axis=1) == pytest.approx(1)
    assert laplacian.diagonal().max() == 4
    nodes = np.linalg.lstsq(interpolation.toarray(), points)[0]
    assert interpolation @ nodes == pytest.approx(points)
