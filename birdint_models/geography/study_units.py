"""Builds a study's units of estimation, as grid cells or strata, and finds each survey's unit."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike, NDArray

from birdint_models.errors import InputError
from birdint_models.geography.grid import (
    MAX_UNITS,
    build_cell_squares,
    compute_cell_centres,
    compute_cell_ids,
    list_covering_cells,
    unproject_points,
)
from birdint_models.geography.snapping import find_nearest_shapes
from birdint_models.geography.spatial_units import ShapeArray, compute_area_shares
from birdint_models.geography.study_area import read_strata, read_study_bcrs
from birdint_models.settings import Settings

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

NO_UNIT = 0  # the `cell_id` of a position far from every stratum
MAX_OVERLAP_SHARE = 0.01  # of all strata's area; generalised borders overlap in slivers

type UnitLocator = Callable[[ArrayLike, ArrayLike], NDArray[np.int64]]  # from x_m and y_m


def create_unit_locator(settings: Settings) -> UnitLocator:
    if not settings.study.strata:
        return lambda x_m, y_m: compute_cell_ids(x_m, y_m, settings.study.cell_size_m)
    shapes = read_strata(settings).geometry.to_numpy()
    by_area = np.argsort(shapely.area(shapes), kind="stable")  # an overlap goes to the smaller

    def locate_strata(x_m: ArrayLike, y_m: ArrayLike) -> NDArray[np.int64]:
        max_distance_m = 1000 * settings.ranges.max_snap_km
        points = np.column_stack([x_m, y_m])
        index, _ = find_nearest_shapes(shapes[by_area], points, max_distance_m)
        return np.append(by_area + 1, NO_UNIT)[index]

    return locate_strata


def build_study_units(
    settings: Settings, surveyed_cell_ids: ArrayLike = ()
) -> tuple[pd.DataFrame, ShapeArray]:
    """One row and one shape per unit."""
    bcrs, study = read_study_bcrs(settings), settings.study
    if study.strata:
        strata = read_strata(settings)
        return tabulate_strata(bcrs, strata, str(study.strata.file)), strata.geometry.to_numpy()
    cells = assign_bcrs(bcrs, np.asarray(surveyed_cell_ids, np.int64), study.cell_size_m)
    return cells, build_cell_squares(cells["cell_id"], study.cell_size_m)


def assign_bcrs(
    bcrs: GeoDataFrame, surveyed_cell_ids: NDArray[np.int64], cell_size_m: float
) -> pd.DataFrame:
    """Assign each cell the BCR that contains its centre, or else the nearest BCR.

    Cells that neither overlap a BCR nor appear in `surveyed_cell_ids` are dropped.
    """
    cell_id = np.union1d(list_covering_cells(bcrs.total_bounds, cell_size_m), surveyed_cell_ids)
    shapes = bcrs.geometry.to_numpy()
    shapely.prepare(shapes)
    x_m, y_m = compute_cell_centres(cell_id, cell_size_m)
    half_size_m = cell_size_m / 2 - 1e-3  # excludes cells that only share an edge with a region
    squares = shapely.box(
        x_m - half_size_m, y_m - half_size_m, x_m + half_size_m, y_m + half_size_m
    )
    overlapping = shapely.STRtree(squares).query(shapes, predicate="intersects")[1]
    is_kept = np.isin(cell_id, np.append(cell_id[overlapping], surveyed_cell_ids))
    _check_unit_count(len(np.unique(overlapping)), f"With cell_size_m = {cell_size_m}, the study")
    return _tabulate_units(bcrs, cell_id[is_kept], np.column_stack([x_m, y_m])[is_kept])


def tabulate_strata(bcrs: GeoDataFrame, strata: GeoDataFrame, label: str) -> pd.DataFrame:
    """Number the strata from 1, and assign each the BCR that holds most of it."""
    shapes, names = strata.geometry.to_numpy(), strata["region"].to_numpy()
    _check_unit_count(len(shapes), label)
    _check_overlaps(strata.reset_index(drop=True), label)
    centres = shapely.get_coordinates(shapely.point_on_surface(shapes))
    units = _tabulate_units(bcrs, np.arange(1, len(shapes) + 1), centres).set_index("cell_id")
    shares = compute_area_shares(bcrs.set_index(["bcr", "bcr_name"]).geometry, units.index, shapes)
    if shares.empty:
        raise InputError(f"{label}: no polygon overlaps a region. Check its coordinate system.")
    largest = shares.reset_index().sort_values("area_share").groupby("cell_id").last()
    units.update(largest[["bcr", "bcr_name"]].assign(snap_distance_km=0.0))
    return units.reset_index().assign(unit_name=names)


def describe_units(units: pd.DataFrame, max_count: int = 5) -> str:
    """Name the first units, for an error message."""
    names = [
        unit.unit_name or f"cell {unit.cell_id} at {unit.latitude:.2f}, {unit.longitude:.2f}"
        for unit in units[:max_count].itertuples()
    ]
    n_unlisted = len(units) - len(names)
    return "; ".join(map(str, names)) + f"; and {n_unlisted:,} more" * (n_unlisted > 0)


def _tabulate_units(
    bcrs: GeoDataFrame, cell_id: NDArray[np.int64], centres: NDArray[np.float64]
) -> pd.DataFrame:
    bcr_index, distance_m = find_nearest_shapes(bcrs.geometry.to_numpy(), centres)
    longitude, latitude = unproject_points(*centres.T)
    columns = {
        "cell_id": cell_id,
        "x_m": centres[:, 0],
        "y_m": centres[:, 1],
        "latitude": latitude,
        "longitude": longitude,
        "bcr": bcrs.bcr.to_numpy()[bcr_index],
        "bcr_name": bcrs.bcr_name.to_numpy()[bcr_index],
        "snap_distance_km": distance_m / 1000,
        "unit_name": None,
    }
    return pd.DataFrame(columns)


def _check_overlaps(strata: GeoDataFrame, label: str) -> None:
    pairs = compute_area_shares(strata.geometry, strata.index, strata.geometry.to_numpy())
    pairs = pairs[pairs.index < pairs["cell_id"]]
    areas = pairs["area_share"].to_numpy() * strata.area.to_numpy()[pairs["cell_id"]]
    if (share := areas.sum() / strata.area.sum()) > MAX_OVERLAP_SHARE:
        indices = pairs.index[areas.argmax()], pairs["cell_id"].iloc[areas.argmax()]
        names = " and ".join(repr(strata["region"][index]) for index in indices)
        raise InputError(
            f"{label}: the strata overlap in {share:.0%} of their area, which would count twice; "
            f"most of all {names}. For trends of overlapping polygons, use [trends.regions]."
        )


def _check_unit_count(unit_count: int, label: str) -> None:
    if unit_count > MAX_UNITS:
        raise InputError(
            f"{label} has {unit_count:,} units, above the limit of {MAX_UNITS:,}. Use larger "
            "units, or a smaller study.area."
        )
