"""Assigns points to polygons, snapping those that lie offshore."""

from collections.abc import Iterable

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

BOUNDARY_TOLERANCE_M = 5000  # maximum error of a generalised coastline
ROUTE_SEARCH_RADIUS_M = 200_000
MAX_ISLAND_ROUTES = 8  # within that radius; the Florida Keys have 4

PointArray = NDArray[np.float64]  # rows of x and y, in metres


def find_nearest_shapes(
    shapes: NDArray[np.object_], points: PointArray, max_distance_m: float | None = None
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the index of each point's nearest shape, and the distance to it.

    Ties go to the lowest index. Beyond `max_distance_m` the distance is infinite.
    """
    nearest_index, distance_m = np.full(len(points), len(shapes)), np.full(len(points), np.inf)
    shape_index, point_index = _find_containing_shapes(shapes, points)
    np.minimum.at(nearest_index, point_index, shape_index)
    distance_m[point_index] = 0
    outside_index = np.flatnonzero(distance_m)
    if max_distance_m != 0:
        parts, shape_index_by_part = shapely.get_parts(shapes, return_index=True)
        (query_index, part_index), part_distance_m = shapely.STRtree(parts).query_nearest(
            shapely.points(points[outside_index]), max_distance_m, return_distance=True
        )
        np.minimum.at(nearest_index, outside_index[query_index], shape_index_by_part[part_index])
        distance_m[outside_index[query_index]] = part_distance_m
    return nearest_index, distance_m


def match_points(
    shapes: NDArray[np.object_], points: PointArray, offshore_m: NDArray[np.float64]
) -> NDArray[np.intp]:
    """Return a (2, n) array of shape and point indices.

    A point matches every shape that contains it or, if offshore, the shape on the nearest coast.
    `offshore_m` is each point's distance from mapped land.
    """
    pairs = _find_containing_shapes(shapes, points)
    offshore_index = np.setdiff1d(np.flatnonzero(offshore_m), pairs[1])
    max_distance_m = offshore_m[offshore_index] + BOUNDARY_TOLERANCE_M
    nearest_index, distance_m = find_nearest_shapes(
        shapes, points[offshore_index], max_distance_m.max(initial=0)
    )
    return np.hstack(
        [pairs, np.array([nearest_index, offshore_index])[:, distance_m <= max_distance_m]]
    )


def correct_border_routes(
    shapes: NDArray[np.object_],
    points: PointArray,
    pairs: NDArray[np.intp],
    routes_by_state: Iterable[NDArray[np.intp]],
) -> NDArray[np.intp]:
    """Reassign routes that a generalised border puts in the wrong shape.

    `pairs` comes from `match_points`. A shape represents a state if it contains most of the state's
    routes, and none of the remaining routes is both inside another shape and more than
    `BOUNDARY_TOLERANCE_M` from it.
    """
    for route_index in routes_by_state:
        state_pairs = pairs[:, np.isin(pairs[1], route_index)]
        for majority_shape in np.flatnonzero(np.bincount(state_pairs[0]) > len(route_index) / 2):
            outliers = np.setdiff1d(route_index, state_pairs[1, state_pairs[0] == majority_shape])
            is_near = shapely.dwithin(
                shapes[majority_shape], shapely.points(points[outliers]), BOUNDARY_TOLERANCE_M
            )
            is_snapped = np.isin(outliers, state_pairs[1])
            is_snapped[_find_containing_shapes(shapes, points[outliers])[1]] = False
            if len(outliers) and (is_near | is_snapped).all():
                # Shapes may overlap: one with more routes than there are outliers keeps them.
                minority_shapes = np.flatnonzero(np.bincount(state_pairs[0]) <= len(outliers))
                is_misassigned = np.isin(pairs[0], minority_shapes) & np.isin(pairs[1], outliers)
                pairs = np.hstack(
                    [pairs[:, ~is_misassigned], [np.full(len(outliers), majority_shape), outliers]]
                )
    return pairs


def _find_containing_shapes(shapes: NDArray[np.object_], points: PointArray) -> NDArray[np.intp]:
    shapely.prepare(shapes)
    x_m, y_m = points.T
    pairs = []
    for shape_index, (west, south, east, north) in enumerate(shapely.bounds(shapes)):
        candidate_index = np.flatnonzero(
            (x_m >= west) & (x_m <= east) & (y_m >= south) & (y_m <= north)
        )
        point_index = candidate_index[
            shapely.intersects_xy(shapes[shape_index], x_m[candidate_index], y_m[candidate_index])
        ]
        pairs.append([np.full(len(point_index), shape_index), point_index])
    return np.hstack(pairs)


def snap_to_shapes(
    shapes: NDArray[np.object_], points: PointArray, routes: PointArray, max_distance_m: float
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """As `find_nearest_shapes`, but the distance is infinite for points on unmapped land.

    Roadside `routes` are a proxy for land: offshore there are at most `MAX_ISLAND_ROUTES` nearby,
    and none is more than `max_distance_m` from a shape.
    """
    nearest_index, distance_m = find_nearest_shapes(shapes, points, max_distance_m)
    _, route_distance_m = find_nearest_shapes(shapes, routes, max_distance_m)
    candidate_index = np.flatnonzero(np.isfinite(distance_m) & (distance_m > BOUNDARY_TOLERANCE_M))
    outside_route_count, remote_route_count = (
        KDTree(routes[route_mask]).query_ball_point(
            points[candidate_index], ROUTE_SEARCH_RADIUS_M, return_length=True
        )
        for route_mask in (route_distance_m > BOUNDARY_TOLERANCE_M, np.isinf(route_distance_m))
    )
    is_on_land = (outside_route_count > MAX_ISLAND_ROUTES) | (remote_route_count > 0)
    distance_m[candidate_index[is_on_land]] = np.inf
    return nearest_index, distance_m
