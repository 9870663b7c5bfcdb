"""A synthetic block of grid cells in mid-continent, its regions, and points within it."""

import math

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from birdint_models.geography.grid import CRS, compute_cell_ids, unproject_points
from birdint_models.simulation.design import Design

CELL_SIZE_M = 111_000
CELL_AREA_KM2 = (CELL_SIZE_M / 1000) ** 2


def build_cell_grid(design: Design) -> pd.DataFrame:
    """Return `cell_id`, `bcr`, `x_m` and `y_m` per cell. The BCRs are blocks of similar size."""
    side_length = math.ceil(math.sqrt(design.cells))
    column, row = np.divmod(np.arange(design.cells), side_length)
    bcrs = np.arange(1, min(design.bcrs, design.cells) + 1)
    strips = np.array_split(bcrs, round(math.sqrt(len(bcrs))))
    strip_of_bcr = np.repeat(np.arange(len(strips)), [len(strip) for strip in strips])
    bcr_index = np.arange(design.cells) * len(bcrs) // design.cells
    bcr = np.empty(design.cells, int)
    bcr[np.lexsort((column, row, strip_of_bcr[bcr_index]))] = bcrs[bcr_index]
    x_m, y_m = (
        (column - side_length // 2 + 0.5) * CELL_SIZE_M,
        (row - side_length // 3 + 0.5) * CELL_SIZE_M,
    )
    cells = {"cell_id": compute_cell_ids(x_m, y_m, CELL_SIZE_M), "bcr": bcr, "x_m": x_m, "y_m": y_m}
    return pd.DataFrame(cells).sort_values("cell_id", ignore_index=True)


def build_region_polygons(cells: pd.DataFrame) -> gpd.GeoDataFrame:
    squares = shapely.buffer(
        shapely.points(cells[["x_m", "y_m"]]), CELL_SIZE_M / 2, cap_style="square"
    )
    regions = gpd.GeoDataFrame({"BCR": cells["bcr"].to_numpy()}, geometry=squares, crs=CRS)
    regions = regions.dissolve("BCR", as_index=False)
    # A negative buffer keeps the adjacent cells from intersecting any region.
    return regions.set_geometry(regions.buffer(-500, join_style="mitre"))


def draw_points(
    cells: pd.DataFrame, cell_indices: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """Draw one uniform point in the cell at each of `cell_indices`."""
    selected_cells = cells.iloc[cell_indices]
    offsets = rng.uniform(-0.49, 0.49, (len(cell_indices), 2)) * CELL_SIZE_M
    x_m, y_m = (selected_cells[["x_m", "y_m"]].to_numpy() + offsets).T
    longitude, latitude = np.round(unproject_points(x_m, y_m), 6)
    return pd.DataFrame(
        {
            "cell_id": selected_cells["cell_id"].to_numpy(),
            "bcr": selected_cells["bcr"].to_numpy(),
            "latitude": latitude,
            "longitude": longitude,
        }
    )


def compute_cell_distances(cells: pd.DataFrame) -> np.ndarray:
    """Return the pairwise distance matrix, in cell widths."""
    x, y = cells[["x_m", "y_m"]].to_numpy().T / CELL_SIZE_M
    return np.hypot(x[:, None] - x, y[:, None] - y)
