"""Study areas, strata and states."""

import geopandas
import numpy as np
import pytest
import shapely
from pydantic import ValidationError

from birdint_models import build_cells, locate_surveys
from birdint_models.errors import InputError
from birdint_models.geography.grid import CRS
from birdint_models.preflight import check_inputs
from birdint_models.ranges.model_rows import BBS_COUNTS
from birdint_models.ranges.spatial_units import GRID_CELLS
from birdint_models.ranges.steps import RANGE_CELLS
from birdint_models.results.steps.regions import REGION_EFFORT
from tests.sources.bbs.factories import create_strip_regions
from tests.studies.factories import BORDER, EAST, NORTH, STATES, WEST, YEARS, create_study

STRATA = geopandas.GeoDataFrame(
    {"name": ["South <A>", "North", "Island"]},
    geometry=[
        shapely.box(WEST, 0, 250_000, 200_000),
        shapely.box(WEST, 200_000, EAST, NORTH),
        shapely.box(400_000, 20_000, 410_000, 30_000),
    ],
    crs=CRS,
)
STRATA_SETTINGS = {"file": "strata.gpkg", "column": "name"}


@pytest.mark.parametrize("area", [["us-ks"], "kansas.geojson"])
def test_only_surveys_in_the_area_are_used_and_the_rest_are_audited(tmp_path, area):
    STATES[:1].set_geometry(STATES[:1].segmentize(5000)).to_crs(4326).to_file(
        tmp_path / "kansas.geojson"
    )
    study = create_study(tmp_path, {"area": area, "cell_size_m": 50_000})
    n_inside = len(YEARS) * (study.routes["x_m"] < BORDER).sum()
    assert len(study.table(BBS_COUNTS)) == n_inside
    assert study.audit(BBS_COUNTS, "bbs")["in the study area"] == (150 * len(YEARS), n_inside)
    cells = study.table(RANGE_CELLS)
    assert cells["area_km2"] @ cells["area_share"] == pytest.approx(222 * 555, rel=1e-4)
    effort = study.table(REGION_EFFORT).query("region_type == 'state'")
    assert effort.groupby("region")["n_surveys"].sum().to_dict() == {"Kansas": n_inside}


def test_strata_have_true_areas_neighbours_and_their_own_surveys(tmp_path):
    strata = STRATA.copy()
    strata.loc[3] = "Sliver of an overlay", shapely.box(WEST, 0, WEST + 1e-7, 1000)
    strata.set_crs(CRS).to_file(tmp_path / "strata.gpkg")
    study = create_study(tmp_path, {"strata": STRATA_SETTINGS})
    units = study.table(GRID_CELLS)[["cell_id", "unit_name"]].merge(study.table(RANGE_CELLS))
    assert units["unit_name"].tolist() == ["Island", "North", "South <A>"]
    assert units["area_km2"].tolist() == pytest.approx([100, 333 * 355, 139 * 200])
    assert list(map(list, units["neighbour_ids"])) == [[], [3], [2]]
    assert units["bcr"].tolist()[::2] == [3, 1]
    expected = [
        shapely.contains_xy(shape, study.routes[["x_m", "y_m"]]).sum() for shape in STRATA.geometry
    ]
    actual = study.table(BBS_COUNTS).groupby("cell_id")["route_id"].nunique()
    assert actual.reindex([3, 2, 1], fill_value=0).tolist() == expected


@pytest.mark.parametrize(
    ("study", "data", "expected_message"),
    [
        ({"area": ["US-GA"]}, {}, "states.gpkg has no state US-GA. Its codes are US-KS, US-MO"),
        ({"area": ["US-KS"]}, {"states": None}, "need outlines"),
        ({"area": "missing.gpkg"}, {}, "missing.gpkg: no such"),
        ({"area": "far.gpkg"}, {}, "far.gpkg.* overlaps no region"),
        ({"strata": {"file": "far.gpkg", "column": "name"}}, {}, "far.gpkg: no polygon overlaps"),
        ({"strata": STRATA_SETTINGS}, {}, "strata.gpkg: the strata overlap in 6% .*'Island'"),
        ({"cell_size_m": 1300}, {}, "units, above the limit of 100,000"),
        ({"cell_size_m": 100}, {}, "above the limit of 1,000,000"),
    ],
)
def test_check_names_the_file_and_the_cause(tmp_path, study, data, expected_message):
    STRATA.set_geometry(STRATA.translate(2e6)).to_file(tmp_path / "far.gpkg")
    moved = [*STRATA.geometry[:2], shapely.box(200_000, 300_000, 300_000, 400_000)]
    STRATA.set_geometry(moved, crs=CRS).to_file(tmp_path / "strata.gpkg")
    with pytest.raises(InputError, match=expected_message):
        check_inputs(create_study(tmp_path, study, data).settings)


@pytest.mark.parametrize("area", [[], ["Kansas"], 3])
def test_area_must_be_codes_or_a_path(tmp_path, area):
    with pytest.raises(ValidationError, match="ISO 3166-2"):
        create_study(tmp_path, {"area": area})


@pytest.mark.parametrize("has_strata", [False, True])
def test_library_gives_the_pipelines_units_and_locations(tmp_path, has_strata):
    STRATA.to_file(tmp_path / "strata.gpkg")
    options = {"strata": STRATA_SETTINGS} if has_strata else {"cell_size_m": 50_000}
    study = create_study(tmp_path, {"area": "US-KS", **options})
    strata = STRATA.rename(columns={"name": "region"}) if has_strata else None
    regions = create_strip_regions().rename(columns={"BCR": "region"})
    cells = build_cells(regions, STATES[:1], strata, 50_000)
    columns = ["cell_id", "bcr", "area_km2", "area_share"]
    np.testing.assert_allclose(cells[columns], study.table(RANGE_CELLS)[columns])
    runs = study.table(BBS_COUNTS).drop_duplicates("route_id")
    located = locate_surveys(study.routes, cells, STATES[:1])
    assert sorted(located["cell_id"].dropna()) == sorted(runs["cell_id"])
