import duckdb
import numpy as np
import pandas as pd
import pytest

from birdint_models.engine.queries import read_sql
from birdint_models.errors import InputError
from birdint_models.results.steps import STEPS
from birdint_models.results.trend_settings import check_trend_settings
from birdint_models.settings import PolygonSettings, TrendSettings

BOBWHITE_FILTER = "species = 'Northern Bobwhite'"


def test_cv_tables_match_pandas_reference(study):
    estimates = study.query(f"from cell_estimates where {BOBWHITE_FILTER}").fillna({"year": 0})
    cv = estimates.pivot(index=["parameter", "cell_id", "year"], columns="model", values="cv")
    actual = study.query(
        f"from cv_comparison where {BOBWHITE_FILTER} order by parameter, cell_id, year"
    )
    np.testing.assert_allclose(actual.cv_difference, cv.bbs - cv.joint)
    summary = study.query(f"from cv_summary where {BOBWHITE_FILTER} order by parameter")
    np.testing.assert_allclose(
        summary.share_improved, (cv.joint < cv.bbs).groupby("parameter").mean()
    )
    assert summary.share_improved.between(0.1, 0.99).all()


@pytest.mark.parametrize(
    "grouped_by", ["abundance", "edge_distance_km", "n_routes", "n_checklists"]
)
def test_quartiles_keep_tied_cells_together(study, grouped_by):
    cells = study.query(
        f"""select species_ranges.*, q50 as abundance, cv_difference from species_ranges
        join cell_estimates using (species, cell_id) join cv_comparison using (species, cell_id)
        where {BOBWHITE_FILTER} and model = 'joint' and cell_estimates.parameter = 'mean_abundance'
        and cv_comparison.parameter = 'beta'"""
    )
    breaks = cells[grouped_by].quantile([0.25, 0.5, 0.75])
    expected = cells.groupby(1 + np.searchsorted(breaks, cells[grouped_by])).cv_difference
    actual = study.query(
        f"from cv_quartiles where {BOBWHITE_FILTER} and parameter = 'beta' and grouped_by = ?",
        grouped_by,
    ).set_index("quartile")
    assert actual.n_cells.to_dict() == expected.size().to_dict()
    assert actual.difference_q50.to_dict() == pytest.approx(expected.median().to_dict())


def test_effort_correlation_matches_pearson_r(study):
    cells = study.query(f"from species_ranges where {BOBWHITE_FILTER}")
    [actual] = study.query(f"from effort_correlation where {BOBWHITE_FILTER}").correlation
    assert actual == pytest.approx(np.corrcoef(cells.n_routes, cells.n_checklists)[0, 1])


def test_effort_is_filtered_by_region_period_and_model(study):
    bcr = study.query("select mode(region) as r from region_cells where region_type = 'bcr'").r[0]
    filter_clause = (
        f"join grid_cells using (cell_id) where {BOBWHITE_FILTER} and bcr = ? and year >= 2019"
    )
    runs = study.query(f"from bbs_counts {filter_clause}", int(bcr))
    checklists = study.query(
        f"from ebird_counts join ebird_checklists using (checklist_id) {filter_clause}", int(bcr)
    )
    actual = study.query(
        f"from regional_trends where {BOBWHITE_FILTER} and region = ? and start_year = 2019", bcr
    ).set_index("model")
    assert set(actual.n_routes) == {runs.route_id.nunique()}
    assert actual.n_checklists.to_dict() == {"bbs": 0, "joint": len(checklists)}
    detections = [(rows["count"] > 0).sum() for rows in (runs, checklists)]
    all_trends = study.query("from regional_trends")
    assert all_trends.is_thin.equals((all_trends.n_detections < 30) | (all_trends.coverage < 0.25))
    assert all_trends.is_thin.nunique() == 2
    assert actual.n_detections.to_dict() == {"bbs": detections[0], "joint": sum(detections)}


def test_area_shares_of_tiling_polygons_sum_to_one(study):
    shares = study.query(
        f"""select sum(area_share) as total, count(*) as parts from region_cells
        where {BOBWHITE_FILTER} and region_type = 'state' group by cell_id"""
    )
    np.testing.assert_allclose(shares.total, 1, atol=1e-6)
    assert set(shares.parts) == {1, 2}
    names = study.query("from regional_trends where region_type = 'state'").region
    assert set(names) == {study.special_character_name, "East"}


def test_year_without_routes_has_no_data_flag(study):
    indices = study.query(f"from annual_indices where {BOBWHITE_FILTER} and region_type = 'range'")
    assert indices[~indices.has_data][["model", "year"]].values.tolist() == [["bbs", 2020]]


def test_every_estimate_table_flags_unconverged_fit(study):
    steps_with_flag = [
        step
        for step in STEPS
        if step.is_published and "converged" in [column.name for column in step.columns]
    ]
    assert len(steps_with_flag) == 14
    # This study has no covariate, is too short to roll, and has no woodcock fit to compare.
    empty_tables = {"covariate_effects", "rolling_trends", "survey_agreement"}
    for step in (each for each in steps_with_flag if each.name not in empty_tables):
        rows = study.query(f"from {step.name} where species != 'American Woodcock'")
        is_unconverged = (rows.species == "Canada Goose") & (rows.get("model", "joint") == "joint")
        assert is_unconverged.any() and (rows.converged == ~is_unconverged).all(), step.name


def test_fits_without_draws_have_status_and_no_estimates(study):
    woodcock_filter = "where species = 'American Woodcock'"
    fits = study.query(f"from fit_diagnostics {woodcock_filter} order by model")
    assert list(fits.status) == ["too few data", "failed"] and not fits.converged.any()
    assert study.query(f"from regional_trends {woodcock_filter}").empty


@pytest.mark.parametrize(
    ("joint", "p_decline", "reason"),
    [(-1.0, 0.9, None), (0.2, 0.4, None), (0.2, 0.05, "opposite"), (-5.0, 1.0, "outside")],
)
def test_trend_agreement_classifies_disagreement(joint, p_decline, reason):
    trends = pd.DataFrame(
        {
            "model": ["bbs", "joint"],
            "trend_pct_per_year": [-2, joint],
            "p_decline": [0.94, p_decline],
        }
    ).assign(q025=-4.5, q975=0.5, converged=True, species="A", region_type="range", region="range")
    connection = duckdb.connect()
    trends = trends.assign(start_year=2010, end_year=2019)
    connection.register("regional_trends", trends)
    connection.register("joint_trends", trends[1:])
    actual = connection.sql(read_sql("trend_agreement")).select("trends_disagree, disagreement")
    [(trends_disagree, disagreement)] = actual.fetchall()
    assert trends_disagree == bool(reason) and (reason or "") in (disagreement or "")


def test_check_trend_settings_validates_periods_and_regions(study):
    def check_trends(**trends):
        return check_trend_settings(
            study.settings.model_copy(update={"trends": TrendSettings(**trends)})
        )

    states = study.settings.trends.regions["state"]
    actual = check_trends(periods=[(2019, 2021), (2016, 2021)], regions={"state": states})
    assert actual[0].endswith(": 2016-2021, 2019-2021") and actual[1].endswith("(state): 2")
    with pytest.raises(InputError, match=r"within study\.years.*got \[2010, 2019\]"):
        check_trends(periods=[(2010, 2019)])
    with pytest.raises(InputError, match="another name"):
        check_trends(regions={"BCR": states})
    with pytest.raises(InputError, match="title"):
        check_trends(regions={"state": PolygonSettings(file=states.file, column="title")})


def test_observed_means_are_those_of_the_bbs_runs(study):
    actual, expected = (
        study.query(
            f"{select} and species = 'Northern Bobwhite' group by year order by year"
        ).dropna()
        for select in (
            "select year, max(observed_mean) as mean from annual_indices where region = 'range'",
            "select year, avg(count) as mean from bbs_counts where true",
        )
    )
    assert len(actual) == 5 and actual.to_numpy() == pytest.approx(expected.to_numpy())
