"""Where a BBS route lies among the cells.

Only a route's start is published. On a grid that is finer than a route, its stops are taken to lie
in any direction, evenly out to `MAX_STOP_DISTANCE_M`, and within the study's cells. On a coarser
grid it is a point between the cells' centres.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from birdint_models.geography.grid import project_points

ROUTE_LENGTH_M = 39_400
MAX_STOP_DISTANCE_M = 28_000  # in a straight line, along roads that wind
N_POINTS = 1000
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def compute_footprints(
    runs: pd.DataFrame, cells: pd.DataFrame, cell_size_m: int
) -> sparse.csr_array:
    """Cells by cells: where the stops lie, of the routes that start in each. Rows sum to 1.

    A cell without a route has all its weight on itself.
    """
    starts = runs[["longitude", "latitude", "cell_id"]].drop_duplicates()
    start_cells = pd.Index(cells["cell_id"]).get_indexer(starts["cell_id"])
    point = np.arange(N_POINTS)
    directions = np.column_stack([np.cos(_GOLDEN_ANGLE * point), np.sin(_GOLDEN_ANGLE * point)])
    offsets = directions * MAX_STOP_DISTANCE_M * (point[:, None] + 0.5) / N_POINTS
    points = (
        np.column_stack(project_points(starts["longitude"], starts["latitude"]))[:, None] + offsets
    )
    distance_m, point_cells = KDTree(cells[["x_m", "y_m"]]).query(
        points, p=np.inf, distance_upper_bound=cell_size_m / 2
    )
    is_inside = np.isfinite(distance_m)
    indices = start_cells[np.nonzero(is_inside)[0]], point_cells[is_inside]
    counts = sparse.csr_array((np.ones(is_inside.sum()), indices), (len(cells),) * 2)
    counts += sparse.diags_array((counts.sum(axis=1) == 0).astype(float))
    return sparse.csr_array(sparse.diags_array(1 / counts.sum(axis=1)) @ counts)


def compute_route_offsets(
    runs: pd.DataFrame, cells: pd.DataFrame, cell_size_m: int
) -> sparse.csr_array:
    """Routes, in order of appearance, by cells: bilinear weights, less 1 for the route's own cell.

    A route that starts a cell's width or more from its own cell's centre has no offset.
    """
    routes = runs.drop_duplicates("route_id")
    own_cells = pd.Index(cells["cell_id"]).get_indexer(routes["cell_id"])
    centres = cells[["x_m", "y_m"]].to_numpy(float) / cell_size_m
    starts = np.column_stack(project_points(routes["longitude"], routes["latitude"])) / cell_size_m
    is_near = np.abs(starts - centres[own_cells]).max(axis=1, keepdims=True) < 1
    starts = np.where(is_near, starts, centres[own_cells])
    pairs = KDTree(starts).sparse_distance_matrix(KDTree(centres), 1, np.inf, "ndarray")
    route, cell = pairs["i"], pairs["j"]
    weights = np.prod(1 - np.abs(starts[route] - centres[cell]), axis=1)
    weights = weights / np.bincount(route, weights)[route] - (cell == own_cells[route])
    return sparse.csr_array((weights, (route, cell)), (len(routes), len(cells)))
