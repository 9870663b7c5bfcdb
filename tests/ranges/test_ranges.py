import duckdb
import geopandas
import numpy as np
import pytest
import shapely

from birdint_models.engine.queries import read_sql
from birdint_models.errors import InputError
from birdint_models.geography import grid
from birdint_models.geography.grid import build_cell_squares
from birdint_models.geography.regions import check_regions, read_bcrs, read_regions
from birdint_models.geography.spatial_units import compute_edge_distances_km
from birdint_models.geography.study_units import assign_bcrs
from birdint_models.ranges.model_rows import BBS_COUNTS
from birdint_models.ranges.species_ranges import SPECIES_RANGES
from birdint_models.ranges.steps import RANGE_BCRS
from tests.sources.bbs.factories import (
    BOBWHITE,
    CELL_SIZE_M,
    ROBIN,
    BbsRun,
    StudyHarness,
    create_release_files,
    create_strip_regions,
    create_zip,
)


def get_cell_id(column, row):
    return int(grid.compute_cell_ids(column, row, 1))


def test_projection_matches_albers_formulas():
    """On GRS80, with standard parallels 20 and 60 N and the origin at 96 W, 40 N."""
    a, e = 6378137, np.sqrt(0.00669438002290)

    def compute_q(degrees):
        s = np.sin(np.radians(degrees))
        return (1 - e**2) * (s / (1 - (e * s) ** 2) + np.arctanh(e * s) / e)

    def compute_m_squared(degrees):
        return np.cos(np.radians(degrees)) ** 2 / (1 - (e * np.sin(np.radians(degrees))) ** 2)

    n = (compute_m_squared(20) - compute_m_squared(60)) / (compute_q(60) - compute_q(20))
    longitude, latitude = np.random.default_rng(1).uniform([-170, 20], [-50, 80], (50, 2)).T
    rho, rho_0 = (
        a * np.sqrt(compute_m_squared(20) + n * (compute_q(20) - compute_q(degrees))) / n
        for degrees in (latitude, 40)
    )
    theta = n * np.radians(longitude + 96)
    expected = rho * np.sin(theta), rho_0 - rho * np.cos(theta)
    np.testing.assert_allclose(grid.project_points(longitude, latitude), expected, atol=0.01)


def test_point_is_assigned_to_cell_by_floor_division():
    points = np.random.default_rng(2).uniform(-5e6, 5e6, (2, 500))
    centres = grid.compute_cell_centres(grid.compute_cell_ids(*points, CELL_SIZE_M), CELL_SIZE_M)
    np.testing.assert_allclose(centres, (np.floor(points / CELL_SIZE_M) + 0.5) * CELL_SIZE_M)


@pytest.mark.parametrize(
    ("name", "crs"),
    [("a.gpkg", 3857), ("a.geojson", 4326), ("a.shp", 4269), ("a.fgb", 5070), ("a.parquet", 4326)],
)
def test_regions_are_independent_of_format_and_crs(tmp_path, name, crs):
    frame = create_strip_regions().set_geometry(create_strip_regions().segmentize(2000)).to_crs(crs)
    (frame.to_parquet if "parquet" in name else frame.to_file)(tmp_path / name)
    regions = read_regions(tmp_path / name)
    assert list(regions.region) == ["1", "2", "3"]
    assert regions.hausdorff_distance(create_strip_regions()).max() < 5


def test_zipped_shapefile_parts_are_dissolved_by_id(tmp_path):
    self_intersecting = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])
    parts = [shapely.box(5, 0, 6, 1), shapely.box(8, 0, 9, 1), self_intersecting]
    frame = geopandas.GeoDataFrame({"bcr": [7.0, 7.0, 8.0]}, geometry=parts, crs=grid.CRS)
    frame.to_file(tmp_path / "BCR.shp")
    files = {f"BCR_Terrestrial/{path.name}": path.read_bytes() for path in tmp_path.iterdir()}
    (tmp_path / "bcr.zip").write_bytes(create_zip(files))
    regions = read_regions(tmp_path / "bcr.zip")
    assert dict(zip(regions.region, regions.area, strict=True)) == {"7": 2, "8": 2}
    (tmp_path / "BCR.prj").unlink()
    with pytest.raises(InputError, match="no coordinate system"):
        read_regions(tmp_path / "BCR.shp")


def test_parallel_is_densified_before_projection(tmp_path):
    box = geopandas.GeoDataFrame({"BCR": [1]}, geometry=[shapely.box(-120, 45, -72, 49)], crs=4326)
    box.to_file(tmp_path / "a.gpkg")
    [shape] = read_regions(tmp_path / "a.gpkg").geometry
    assert list(shapely.contains_xy(shape, *grid.project_points([-96, -96], [48.9, 49.1]))) == [
        True,
        False,
    ]


def test_non_numeric_ids_keep_their_names(tmp_path):
    study = StudyHarness(tmp_path, {}, data={"regions": "a.gpkg", "region_column": "name"})
    create_strip_regions().assign(name=["BCR3S", "BCR 22", "<O'Neil>"]).to_file(tmp_path / "a.gpkg")
    rows = read_bcrs(study.settings)[["bcr", "bcr_name"]].to_numpy().tolist()
    assert rows == [[22, "22"], [1001, "<O'Neil>"], [1002, "BCR3S"]]


def write_two_layers(path):
    create_strip_regions().to_file(path, layer="old")
    create_strip_regions().to_file(path, layer="new")


@pytest.mark.parametrize(
    ("write_file", "expected_message"),
    [
        (lambda path: None, "no such regions file"),
        (lambda path: path.write_text("<html>"), "not readable as polygons"),
        (
            lambda path: create_strip_regions().rename(columns={"BCR": "zone"}).to_file(path),
            "available columns: zone",
        ),
        (
            lambda path: create_strip_regions().assign(BCR=[1, None, 3]).to_file(path),
            "1 polygon.* no value",
        ),
        (
            lambda path: (
                create_strip_regions().set_geometry(create_strip_regions().centroid).to_file(path)
            ),
            "0 polygon layers",
        ),
        (
            lambda path: create_strip_regions().set_crs(4326, allow_override=True).to_file(path),
            "in degrees",
        ),
        (write_two_layers, r"2 polygon layers \['old', 'new'\]"),
    ],
)
def test_invalid_regions_file_raises_input_error(tmp_path, write_file, expected_message):
    write_file(tmp_path / "a.gpkg")
    with pytest.raises(InputError, match=f"a.gpkg.*{expected_message}"):
        read_regions(tmp_path / "a.gpkg")


def test_check_regions_rejects_unknown_bcr(tmp_path):
    with pytest.raises(InputError, match="names BCR 9"):
        check_regions(StudyHarness(tmp_path, {}, options={"2890": {"exclude_bcrs": [9]}}).settings)


def test_cells_are_assigned_containing_or_nearest_bcr():
    shapes = [
        shapely.box(0, 0, 1.6 * CELL_SIZE_M, CELL_SIZE_M),
        shapely.box(1.6 * CELL_SIZE_M, 0, 2.2 * CELL_SIZE_M, CELL_SIZE_M),
    ]
    bcrs = geopandas.GeoDataFrame({"bcr": [1, 2], "bcr_name": ["1", "2"]}, geometry=shapes)
    offshore_cell_id = get_cell_id(4, 0)
    cells = assign_bcrs(bcrs, np.array([offshore_cell_id]), CELL_SIZE_M)
    assert list(cells.cell_id) == [
        get_cell_id(0, 0),
        get_cell_id(1, 0),
        get_cell_id(2, 0),
        offshore_cell_id,
    ]
    assert list(cells.bcr) == [1, 1, 2, 2]
    np.testing.assert_allclose(cells.snap_distance_km, np.array([0, 0, 0.3, 2.3]) * 111)


@pytest.mark.parametrize("seed", range(5))
def test_edge_distance_equals_distance_to_boundary(seed):
    columns, rows = np.nonzero(np.random.default_rng(seed).random((12, 12)) < 0.9)
    cells = grid.compute_cell_ids(columns - 6, rows - 6, 1)
    outline = shapely.union_all(grid.build_cell_squares(cells, CELL_SIZE_M)).boundary
    expected = (
        shapely.distance(outline, shapely.points(*grid.compute_cell_centres(cells, CELL_SIZE_M)))
        / 1000
    )
    np.testing.assert_allclose(
        compute_edge_distances_km(build_cell_squares(cells, CELL_SIZE_M)), expected
    )


def build_runs_with_vagrant():
    """Bobwhite are resident in BCR 1 and on an unmapped route, with one count of 40 in BCR 2."""
    return [
        BbsRun(state, route, year, {ROBIN: 1} | ({BOBWHITE: count} if count else {}))
        for state, routes in {1: (1, 2), 2: range(5), 3: (1,), 20: (1,)}.items()
        for route in routes
        for year in range(2010, 2015)
        for count in [3 if state in (1, 20) else 40 * ((state, route, year) == (2, 1, 2011))]
    ]


def test_vagrant_rule_applies_thresholds_and_overrides(tmp_path):
    def read_reasons(**sections):
        table = StudyHarness(tmp_path, {}, years=(2010, 2014), **sections).table(RANGE_BCRS)
        return dict(zip(table.bcr, table.reason, strict=True))

    study = StudyHarness(
        tmp_path, create_release_files(build_runs_with_vagrant()), years=(2010, 2014)
    )
    ranges = study.table(SPECIES_RANGES)
    assert list(ranges.cell_id) == [get_cell_id(1, row) for row in range(5)]
    assert list(ranges.n_routes) == [0, 1, 1, 0, 0]
    assert set(ranges.edge_distance_km) == {55.5}
    audit = study.audit(BBS_COUNTS, "bbs")
    assert (audit["in or near a region"], audit["in the species' range"]) == ((45, 40), (40, 10))
    assert read_reasons() == {1: "detected", 2: "vagrant"}
    assert read_reasons(ranges={"min_occurrences": 1}) == {1: "detected", 2: "detected"}
    assert read_reasons(ranges={"min_occurrences": 1, "vagrant_share": 0.1})[2] == "vagrant"
    assert read_reasons(ranges={"vagrant_occupancy": 0.04})[2] == "detected"
    overrides = {"2890": {"include_bcrs": [3], "exclude_bcrs": [1]}}
    assert read_reasons(options=overrides) == {1: "excluded", 2: "vagrant", 3: "included"}


def test_single_detection_keeps_bcr_and_no_detection_gives_empty_tables(tmp_path):
    files = create_release_files([run for run in build_runs_with_vagrant() if run.state == 2])
    assert len(StudyHarness(tmp_path, files, years=(2010, 2014)).table(BBS_COUNTS)) == 25
    undetected_study = StudyHarness(tmp_path, {}, "Canada Goose", years=(2010, 2014))
    assert undetected_study.table(SPECIES_RANGES).empty
    assert undetected_study.table(BBS_COUNTS).empty


def test_second_source_does_not_remove_bcr_from_range():
    connection = duckdb.connect()
    connection.execute("""
        create table spatial_units as
            select range as cell_id, 1 + (range >= 50)::int as bcr, 'name' as bcr_name
            from range(100);
        create table survey_positions as select 0 as latitude, 0 as longitude;
        create table occurrences as
            select 'bbs' as source, *, 2010 as year, 1 as count
            from spatial_units, survey_positions where cell_id <= 50
            union all
            select 'ebird', *, 2010, (cell_id < 50)::int from spatial_units, survey_positions;
    """)
    parameters = {"vagrant_occupancy": 0.05, "min_occurrences": 2, "vagrant_share": 0.01}
    parameters |= {"species": "any", "include_bcrs": [], "exclude_bcrs": []}
    table = connection.execute(read_sql("range_bcrs"), parameters).df().set_index("bcr")
    assert table.loc[2, ["n_surveyed", "n_occurrences", "reason"]].tolist() == [50, 1, "detected"]
