"""Assigns a BCR to each survey position and each spatial unit."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from birdint_models.engine.step import BuildContext
from birdint_models.errors import InputError
from birdint_models.geography.grid import build_cell_squares, project_points
from birdint_models.geography.regions import read_bcrs
from birdint_models.geography.snapping import (
    PointArray,
    correct_border_routes,
    match_points,
    snap_to_shapes,
)
from birdint_models.geography.spatial_units import (
    add_geometry_columns,
    compute_area_shares,
    format_simplified_outlines,
    parse_outlines,
)
from birdint_models.geography.study_area import (
    read_area,
    read_state_codes,
    read_strata,
    read_study_bcrs,
)
from birdint_models.geography.study_units import NO_UNIT, build_study_units
from birdint_models.sources.registry import SURVEYS

if TYPE_CHECKING:
    from birdint_models.geography.spatial_units import ShapeArray


def project_positions(rows: pd.DataFrame) -> PointArray:
    return np.column_stack(project_points(rows["longitude"], rows["latitude"]))


def match_positions(
    build: BuildContext, shapes: ShapeArray, positions: pd.DataFrame
) -> NDArray[np.intp]:
    """Indices of shapes and of the `positions` in them, allowing for generalised borders."""
    points, positions = project_positions(positions), positions.reset_index(drop=True)
    states = build.execute_query("int_bbs_route_states").df().merge(positions.reset_index())
    routes_by_state = [rows["index"].to_numpy() for _, rows in states.groupby("state")]
    pairs = match_points(shapes, points, 1000 * positions["snap_distance_km"].to_numpy())
    return correct_border_routes(shapes, points, pairs, routes_by_state)


def build_survey_positions(build: BuildContext) -> None:
    settings, bcrs = build.partition.settings, read_bcrs(build.partition.settings)
    build.create_union(
        "visits",
        [f"select latitude, longitude, cell_id from {s.visits.name}" for s in SURVEYS.values()],
    )
    positions = build.execute_query("survey_positions").df()
    bcr_index, distance_m = snap_to_shapes(
        bcrs.geometry.to_numpy(),
        project_positions(positions),
        project_positions(build.execute_query("int_bbs_routes").df().dropna()),
        1000 * settings.ranges.max_snap_km,
    )
    is_mapped = np.isfinite(distance_m)
    build.record_filter("survey_positions", "in or near a region", len(positions), is_mapped.sum())
    if not is_mapped.any():
        raise InputError(
            f"{settings.data.regions}: no survey lies in or near these regions. Check the file's "
            "coordinate system and extent."
        )
    if not (is_mapped.all() or settings.study.has_own_area):
        build.log.warning(
            f"{np.sum(~is_mapped):,} of {len(positions):,} survey positions lie outside the "
            "regions, and are excluded."
        )
    positions = positions[is_mapped].assign(
        bcr_name=bcrs.bcr_name.to_numpy()[bcr_index[is_mapped]],
        snap_distance_km=distance_m[is_mapped] / 1000,
    )
    if settings.study.has_own_area:
        n_mapped, positions = len(positions), _select_in_study_area(build, positions)
        build.record_filter("survey_positions", "in the study area", n_mapped, len(positions))
        if positions.empty:
            raise InputError(
                f"None of {n_mapped:,} survey positions lies in study.area and study.strata. "
                "Check that the surveys cover them."
            )
    build.write_frame(positions)


def _select_in_study_area(build: BuildContext, positions: pd.DataFrame) -> pd.DataFrame:
    settings = build.partition.settings

    def select_in_shapes(shapes: ShapeArray, is_selected: NDArray[np.bool_]) -> pd.DataFrame:
        shape_index, point_index = match_positions(build, shapes, positions)
        return positions.iloc[np.unique(point_index[is_selected[shape_index]])]

    if isinstance(codes := settings.study.area, tuple):
        states = read_state_codes(settings)  # all, so that a neighbour's border routes stay its own
        is_selected = states["region"].isin(codes).to_numpy()
        positions = select_in_shapes(states.geometry.to_numpy(), is_selected)
    elif settings.study.area:
        positions = select_in_shapes(np.array([read_area(settings)]), np.array([True]))
    if settings.study.strata:
        outline = read_strata(settings).union_all()
        positions = select_in_shapes(np.array([outline]), np.array([True]))
    return positions[positions["cell_id"] != NO_UNIT]


def build_grid(build: BuildContext) -> None:
    surveyed = build.connection.table("survey_positions").unique("cell_id").fetchnumpy()["cell_id"]
    build.write_frame(build_study_units(build.partition.settings, np.asarray(surveyed))[0])


def build_spatial_units(build: BuildContext) -> None:
    settings, cells = build.partition.settings, build.connection.table("grid_cells").df()
    if settings.study.strata:
        shapes = read_strata(settings).geometry.to_numpy()
        outlines = format_simplified_outlines(shapes)
    else:
        shapes, outlines = build_cell_squares(cells["cell_id"], settings.study.cell_size_m), None
    build.write_frame(add_geometry_columns(cells, shapes).assign(stratum_wkt=outlines))


def build_bcr_cells(build: BuildContext) -> None:
    bcrs = read_study_bcrs(build.partition.settings).set_index(["bcr", "bcr_name"])
    units = build.connection.table("spatial_units").df()
    shares = compute_area_shares(bcrs.geometry, units["cell_id"], parse_outlines(units))
    build.write_frame(shares.reset_index())
