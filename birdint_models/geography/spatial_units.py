"""The geometry of spatial units of any shape: areas, neighbours, overlaps and edges."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

if TYPE_CHECKING:
    from geopandas import GeoSeries

MAX_GAP_M = 50  # between neighbours, whose shared border may have been digitised twice

type ShapeArray = NDArray[np.object_]  # shapely polygons in the grid's CRS, in metres


def add_geometry_columns(units: pd.DataFrame, shapes: ShapeArray) -> pd.DataFrame:
    """Add `area_km2`, `neighbour_ids` and `outline_wkt` to a table with a `cell_id` per shape."""
    unit_index, neighbour_index = shapely.STRtree(shapes).query(shapes, "dwithin", MAX_GAP_M)
    is_distinct = unit_index != neighbour_index
    unit_index, neighbour_index = unit_index[is_distinct], neighbour_index[is_distinct]
    neighbour_ids = units["cell_id"].to_numpy()[neighbour_index]
    split_indices = np.searchsorted(unit_index, np.arange(1, len(shapes)))
    return units.assign(
        area_km2=shapely.area(shapes) / 1e6,
        neighbour_ids=[sorted(ids.tolist()) for ids in np.split(neighbour_ids, split_indices)],
        outline_wkt=shapely.to_wkt(shapes, rounding_precision=-1),
    )


def format_simplified_outlines(shapes: ShapeArray) -> NDArray[np.str_]:
    """As WKT, to within a 200th of each shape's width."""
    simplified = shapely.simplify(shapes, np.sqrt(shapely.area(shapes)) / 200)
    return shapely.to_wkt(simplified, rounding_precision=1)


def parse_outlines(units: pd.DataFrame) -> ShapeArray:
    return shapely.from_wkt(units["outline_wkt"].to_numpy(object))


def compute_area_shares(
    polygons: GeoSeries, cell_id: pd.Series, shapes: ShapeArray
) -> pd.DataFrame:
    """Return one row per overlapping polygon and unit, with the index of `polygons`."""
    regions = polygons.to_numpy()
    shapely.prepare(regions)
    region_index, unit_index = shapely.STRtree(shapes).query(regions, predicate="intersects")
    regions, shapes = regions[region_index], shapes[unit_index]
    shares = np.ones(len(regions))
    for index in np.flatnonzero(~shapely.contains_properly(regions, shapes)):
        unit = shapes[index]
        # Clipping is far faster than an intersection, and is exact for a rectangular unit.
        if np.isclose(unit.area, unit.envelope.area, rtol=1e-12):
            overlap = shapely.clip_by_rect(regions[index], *unit.bounds)
        else:
            overlap = unit.intersection(regions[index])
        shares[index] = min(overlap.area / unit.area, 1)
    columns = {"cell_id": np.asarray(cell_id)[unit_index], "area_share": shares}
    return pd.DataFrame(columns, polygons.index[region_index]).query("area_share > 1e-9")


def compute_edge_distances_km(shapes: ShapeArray) -> NDArray[np.float64]:
    """Return the distance from each unit's centroid to the boundary of the units' union."""
    rings = shapely.get_parts(shapely.union_all(shapes).boundary)
    vertices, ring_index = shapely.get_coordinates(rings, return_index=True)
    edges = np.stack([vertices[:-1], vertices[1:]], axis=1)[np.diff(ring_index) == 0]
    _, distances_m = shapely.STRtree(shapely.linestrings(edges)).query_nearest(
        shapely.centroid(shapes), return_distance=True, all_matches=False
    )
    return distances_m / 1000
