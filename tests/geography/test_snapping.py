"""Surveys are snapped across water, and not across land."""

import geopandas
import numpy as np
import pytest
import shapely

from birdint_models.errors import InputError
from birdint_models.geography.grid import CRS
from birdint_models.geography.regions import read_regions, read_trend_regions
from birdint_models.geography.snapping import correct_border_routes, match_points, snap_to_shapes
from birdint_models.ranges.steps import RANGE_BCR_CELLS, RANGE_CELLS
from birdint_models.settings import PolygonSettings
from tests.sources.bbs.factories import (
    CELL_SIZE_M,
    StudyHarness,
    create_default_runs,
    create_release_files,
    create_strip_regions,
)

METRES_PER_KM = 1000
SQUARE = np.array([shapely.box(-500 * METRES_PER_KM, -500 * METRES_PER_KM, 0, 500 * METRES_PER_KM)])


def build_points(*east_km):
    return METRES_PER_KM * np.array([(x, 0.0) for x in east_km])


@pytest.mark.parametrize(
    ("route_km", "expected"),
    [
        ([-10, 60], [0, 3, 60, np.inf]),
        ([-10, 60, 200], [0, 3, np.inf, np.inf]),
        (range(10, 100, 10), [0, 3, np.inf, np.inf]),
    ],
    ids=["an island", "land continues", "too many routes for an island"],
)
def test_only_offshore_points_are_snapped(route_km, expected):
    _, distance_m = snap_to_shapes(
        SQUARE, build_points(-10, 3, 60, 300), build_points(*route_km), 110 * METRES_PER_KM
    )
    assert list(distance_m / METRES_PER_KM) == expected


def test_polygon_matches_offshore_points_but_not_points_on_other_land():
    points, offshore_m = build_points(-10, 2, 2, 80), METRES_PER_KM * np.array([0, 0, 2, 1])
    assert match_points(SQUARE, points, offshore_m).tolist() == [[0, 0], [0, 2]]


@pytest.mark.parametrize(("east_km", "expected_shape"), [(2, 0), (20, 1)])
def test_route_within_border_tolerance_is_assigned_to_its_state(east_km, expected_shape):
    shapes = np.append(
        SQUARE, shapely.box(0, -500 * METRES_PER_KM, 500 * METRES_PER_KM, 500 * METRES_PER_KM)
    )
    points = build_points(-90, -50, east_km)
    pairs = match_points(shapes, points, np.zeros(3))
    corrected = correct_border_routes(shapes, points, pairs, [np.arange(3)])
    assert corrected.tolist() == [[0, 0, expected_shape], [0, 1, 2]]


def test_cells_are_weighted_by_area_in_regions(tmp_path):
    study = StudyHarness(tmp_path, create_release_files(create_default_runs()))
    boxes = [
        shapely.box(w * CELL_SIZE_M, CELL_SIZE_M, e * CELL_SIZE_M, 3 * CELL_SIZE_M)
        for w, e in [(1.2, 2.1), (2.1, 2.7)]
    ]
    geopandas.GeoDataFrame({"BCR": [1, 2]}, geometry=boxes, crs=CRS).to_file(tmp_path / "bcr.gpkg")
    assert list(study.table(RANGE_CELLS)["area_share"]) == pytest.approx([0.8, 0.8, 0.7, 0.7])
    areas = study.table(RANGE_BCR_CELLS).groupby("bcr")["area_share"].sum()
    assert list(areas) == pytest.approx([box.area / CELL_SIZE_M**2 for box in boxes])


def test_layer_with_id_column_is_selected(tmp_path):
    path = tmp_path / "layers.gpkg"
    create_strip_regions(2).rename(columns={"BCR": "county"}).to_file(path, layer="counties")
    create_strip_regions(3).to_file(path, layer="regions")
    assert (len(read_regions(path)), len(read_regions(path, "County"))) == (3, 2)
    create_strip_regions(1).to_file(path, layer="old")
    with pytest.raises(InputError, match="`regions_layer` under"):
        read_regions(path)
    assert len(read_regions(path, layer="old")) == 1
    with pytest.raises(InputError, match=r"`column` under \[trends.regions.state\]"):
        read_trend_regions("state", PolygonSettings(file=path, column="name", layer="old"))
