"""Trends are omitted for regions and periods without sufficient data."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr

from birdint_models import InputError, index_table, list_omitted_trends, trend_draws, trend_table
from birdint_models.geography.grid import CRS, project_points
from birdint_models.model.posterior import open_posterior
from birdint_models.results import trend_eligibility as support
from birdint_models.results.regions import read_cells

CELL_SIZE_M = 111_000
BOBWHITE_FILTER = "species = 'Northern Bobwhite'"


def test_periods_are_clipped_to_data_years(posterior_factory):
    posterior = posterior_factory(years=(2016, 2025))
    posterior["constant_data"]["year_has_data"][6:] = False
    periods = [(2018, 2024), (2023, 2025)]
    trends = trend_table(posterior, periods).query("region == 'range'")
    assert trends[support.PERIOD_COLUMNS].values.tolist() == [[2016, 2021], [2018, 2021]]
    assert index_table(posterior)["year"].max() == 2021
    omitted = list_omitted_trends(posterior, periods).query("region == 'range'")
    assert list(omitted["start_year"]) == [2016, 2018, 2023]
    assert set(omitted["reason"]) == {"the data span only 2016 to 2021"}
    with pytest.raises(InputError, match="span only 2016 to 2021"):
        trend_draws(posterior, (2023, 2025))


def test_omitted_regions_are_listed_with_reason(posterior_factory):
    posterior = posterior_factory()
    cell = read_cells(posterior).iloc[0]
    surveys = [
        (0.1, 2016, 1),
        (0.1, 2021, 0),
        (0.3, 2016, 0),
        (0.3, 2021, 0),
        (0.5, 2016, 1),
        (0.5, 2017, 1),
    ]
    effort = pd.DataFrame(surveys, columns=["x_m", "year", "n_detections"])
    effort = effort.assign(
        x_m=CELL_SIZE_M * effort["x_m"], y_m=CELL_SIZE_M / 2, cell_id=cell["cell_id"], n_surveys=1
    )
    posterior["effort"] = xr.Dataset({name: ("row", column) for name, column in effort.items()})
    west_edges = {"eligible": 0, "absent": 0.2, "early": 0.4, "unsurveyed": 0.6, "far": 50}
    boxes = [
        shapely.box(x * CELL_SIZE_M, 0, (x + 0.2) * CELL_SIZE_M, CELL_SIZE_M)
        for x in west_edges.values()
    ]
    regions = {
        "unit": geopandas.GeoDataFrame({"region": list(west_edges)}, geometry=boxes, crs=CRS)
    }
    omitted = list_omitted_trends(posterior, regions=regions).query("region_type == 'unit'")
    assert dict(zip(omitted["region"], omitted["reason"], strict=True)) == {
        "absent": support.NO_DETECTION,
        "early": support.SHORT_SPAN,
        "unsurveyed": support.NO_SURVEY,
        "far": support.OUTSIDE_RANGE,
    }
    assert set(trend_table(posterior, regions=regions)["region"]) == {"range", "22", "eligible"}
    assert list(trend_draws(posterior, regions=regions)["unit"]) == ["eligible"]


def test_polygon_effort_counts_only_contained_surveys(study):
    east = geopandas.read_file(study.settings.trends.regions["state"].file).geometry.iloc[1]
    runs = study.query(f"from bbs_counts where {BOBWHITE_FILTER}")
    runs_in_polygon = runs[
        shapely.contains_xy(east, *project_points(runs.longitude, runs.latitude))
    ]
    cells = study.query(f"from region_cells where {BOBWHITE_FILTER} and region = 'East'").cell_id
    [row] = study.query(
        f"from regional_trends where {BOBWHITE_FILTER} and region = 'East' and model = 'bbs' "
        "and start_year = 2016"
    ).itertuples()
    assert (
        row.n_routes
        == runs_in_polygon.route_id.nunique()
        < runs[runs.cell_id.isin(cells)].route_id.nunique()
    )
    assert row.n_detections == (runs_in_polygon["count"] > 0).sum()


def test_trend_agreement_uses_only_cells_with_bbs_data(study):
    paths = (study.output / f"posteriors/northern-bobwhite-{m}.nc" for m in ("bbs", "joint"))
    bbs, joint = map(open_posterior, paths)
    has_routes = bbs["constant_data"]["has_data"].values
    assert has_routes.sum() < joint["constant_data"]["has_data"].sum()
    shares = study.query(
        f"from region_cells where {BOBWHITE_FILTER} and region = 'range' order by cell_id"
    )
    gamma = np.exp(joint["posterior"]["log_gamma"].values.astype(float))
    index = np.einsum("cdiy,i->ycd", gamma, has_routes * shares.area_share).reshape(6, -1)
    expected = np.median(100 * np.expm1(np.polyfit(range(6), np.log(index), 1)[0]))
    [actual] = study.query(
        f"from trend_agreement where {BOBWHITE_FILTER} and region = 'range' and start_year = 2016"
    ).joint_pct_per_year
    assert actual == pytest.approx(expected, abs=1e-3)
