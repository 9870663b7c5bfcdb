"""Geometry of non-grid spatial units, checked against analytic values."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

from birdint_models.geography.grid import build_cell_squares, list_covering_cells
from birdint_models.geography.spatial_units import (
    add_geometry_columns,
    compute_area_shares,
    compute_edge_distances_km,
    parse_outlines,
)

# Two triangles that make a 3 km square, and an island.
SHAPES = np.array(
    [
        shapely.Polygon([(0, 0), (3000, 0), (0, 3000)]),
        shapely.Polygon([(3000, 3000), (3000, 0), (0, 3000)]),
        shapely.box(9000, 0, 10_000, 1000),
    ]
)
UNITS = pd.DataFrame({"cell_id": [7, 8, 9]})


def test_polygon_areas_neighbours_and_edge_distances_match_expected():
    units = add_geometry_columns(UNITS, SHAPES)
    assert list(units["area_km2"]) == [4.5, 4.5, 1]
    assert list(units["neighbour_ids"]) == [[8], [7], []]
    assert compute_edge_distances_km(parse_outlines(units)) == pytest.approx([1, 1, 0.5])


def test_area_shares_use_polygon_instead_of_bounding_box():
    western_third = geopandas.GeoSeries([shapely.box(-1, -1, 1000, 4000)])
    shares = compute_area_shares(western_third, UNITS["cell_id"], SHAPES).set_index("cell_id")
    assert shares["area_share"].to_dict() == pytest.approx({7: 2.5 / 4.5, 8: 0.5 / 4.5})


@pytest.mark.parametrize("cell_size_m", [111_000, 27_001])
def test_grid_neighbours_share_edge_or_corner(cell_size_m):
    cell_id = list_covering_cells(cell_size_m * np.array([-0.5, -0.5, 1.5, 1.5]), cell_size_m)
    squares = build_cell_squares(cell_id, cell_size_m)
    units = add_geometry_columns(pd.DataFrame({"cell_id": cell_id}), squares)
    assert list(units["neighbour_ids"].map(len)) == [3, 5, 3, 5, 8, 5, 3, 5, 3]
