"""The square grid in the Albers equal-area projection, with a cell corner at the origin."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from birdint_models.errors import InputError

if TYPE_CHECKING:
    from pyproj import Transformer

CRS = "ESRI:102008"
# BBS positions are NAD83, as is the grid. WGS84 differs by a metre or two, and skipping that
# shift keeps results independent of the datum grids installed.
GEOGRAPHIC_CRS = "EPSG:4269"
MAX_UNITS = 100_000
MAX_BOUNDING_CELLS = 1_000_000

# A cell id concatenates the column and row indices, each offset to be positive, in 6 digits each.
_COLUMN_STRIDE = 1_000_000
_INDEX_OFFSET = _COLUMN_STRIDE // 2

Coordinates = tuple[NDArray[np.float64], NDArray[np.float64]]


@cache
def _get_transformer() -> Transformer:
    from pyproj import Transformer

    return Transformer.from_crs(GEOGRAPHIC_CRS, CRS, always_xy=True)


def project_points(longitude: ArrayLike, latitude: ArrayLike) -> Coordinates:
    """Return easting and northing in `CRS`, in metres."""
    x_m, y_m = _get_transformer().transform(
        np.asarray(longitude, float), np.asarray(latitude, float)
    )
    return np.asarray(x_m), np.asarray(y_m)


def unproject_points(x_m: ArrayLike, y_m: ArrayLike) -> Coordinates:
    """Return the longitude and latitude of points given in `CRS`."""
    longitude, latitude = _get_transformer().transform(
        np.asarray(x_m, float), np.asarray(y_m, float), direction="INVERSE"
    )
    return np.asarray(longitude), np.asarray(latitude)


def compute_cell_ids(x_m: ArrayLike, y_m: ArrayLike, cell_size_m: float) -> NDArray[np.int64]:
    """Return the id of the cell that contains each point."""
    column = np.floor(np.asarray(x_m) / cell_size_m).astype(np.int64)
    row = np.floor(np.asarray(y_m) / cell_size_m).astype(np.int64)
    return (column + _INDEX_OFFSET) * _COLUMN_STRIDE + row + _INDEX_OFFSET


def compute_cell_centres(cell_id: ArrayLike, cell_size_m: float) -> Coordinates:
    column, row = np.divmod(np.asarray(cell_id, np.int64), _COLUMN_STRIDE)
    return (column - _INDEX_OFFSET + 0.5) * cell_size_m, (row - _INDEX_OFFSET + 0.5) * cell_size_m


def list_covering_cells(bounds: ArrayLike, cell_size_m: float) -> NDArray[np.int64]:
    """Return the sorted ids of the cells that cover `bounds` (west, south, east, north)."""
    west, south, east, north = np.floor(np.asarray(bounds) / cell_size_m)
    if (cell_count := (east - west + 1) * (north - south + 1)) > MAX_BOUNDING_CELLS:
        raise InputError(
            f"With cell_size_m = {cell_size_m}, the regions' bounding box has {cell_count:,.0f} "
            f"cells, above the limit of {MAX_BOUNDING_CELLS:,}. Increase cell_size_m, or set "
            "a smaller study.area."
        )
    columns, rows = np.meshgrid(np.arange(west, east + 1), np.arange(south, north + 1))
    return np.sort(compute_cell_ids(columns.ravel(), rows.ravel(), 1))


def build_cell_squares(cell_id: ArrayLike, cell_size_m: float) -> NDArray[np.object_]:
    """Return a shapely polygon for each cell."""
    import shapely

    x_m, y_m = compute_cell_centres(cell_id, cell_size_m)
    half_size_m = cell_size_m / 2
    return shapely.box(x_m - half_size_m, y_m - half_size_m, x_m + half_size_m, y_m + half_size_m)
