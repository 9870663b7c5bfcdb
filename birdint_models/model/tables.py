"""Makes a fit's cells and covariates from polygons and rasters, and places surveys in the cells."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from birdint_models.errors import InputError
from birdint_models.geography.covariates import ALL_YEARS, summarise_covariate
from birdint_models.geography.grid import build_cell_squares, project_points
from birdint_models.geography.regions import number_bcrs, project_polygons
from birdint_models.geography.snapping import find_nearest_shapes
from birdint_models.geography.spatial_units import (
    add_geometry_columns,
    compute_area_shares,
    format_simplified_outlines,
    parse_outlines,
)
from birdint_models.geography.study_area import clip_regions
from birdint_models.geography.study_units import NO_UNIT, assign_bcrs, tabulate_strata
from birdint_models.model.data import Covariate
from birdint_models.settings import CovariateSettings

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from numpy.typing import ArrayLike


def build_cells(
    regions: GeoDataFrame,
    area: GeoDataFrame | None = None,
    strata: GeoDataFrame | None = None,
    cell_size_m: int = 111_000,
) -> pd.DataFrame:
    """`SurveyData.cells`: the grid cells or `strata` that lie in `regions` and `area`.

    `regions` and `strata` name their polygons in a column `region`.
    """
    outline = None if area is None else _project_frame(area, "area").union_all()
    bcrs = clip_regions(number_bcrs(_dissolve_regions(regions, "regions")), outline)
    if bcrs.empty:
        raise InputError("area overlaps none of regions. Check the coordinate systems of both.")
    if strata is None:
        cells = assign_bcrs(bcrs, np.array([], np.int64), cell_size_m)
        shapes = build_cell_squares(cells["cell_id"], cell_size_m)
    else:
        strata = clip_regions(_dissolve_regions(strata, "strata"), outline)
        cells, shapes = tabulate_strata(bcrs, strata, "strata"), strata.geometry.to_numpy()
        cells["stratum_wkt"] = format_simplified_outlines(shapes)
    shares = compute_area_shares(bcrs.geometry, cells["cell_id"], shapes).groupby("cell_id").sum()
    cells["area_share"] = shares["area_share"].reindex(cells["cell_id"]).fillna(0).clip(0, 1).array
    return add_geometry_columns(cells, shapes)


def locate_surveys(
    rows: pd.DataFrame, cells: pd.DataFrame, area: GeoDataFrame | None = None
) -> pd.DataFrame:
    """Add `cell_id` from `latitude` and `longitude`. It is null outside `cells` or `area`."""
    if missing := {"latitude", "longitude"} - set(rows):
        raise InputError(f"rows: no column {min(missing)}.")
    points = np.column_stack(project_points(rows["longitude"], rows["latitude"]))
    cell_id = _locate_points(cells, *points.T)
    is_inside = cell_id != NO_UNIT
    if area is not None:
        shapes = _project_frame(area, "area").to_numpy()
        is_inside &= find_nearest_shapes(shapes, points, 0)[1] == 0
    return rows.assign(cell_id=pd.Series(cell_id, rows.index, "Int64").where(is_inside))


def read_covariate(
    name: str,
    file: Path | str,
    cells: pd.DataFrame,
    years: tuple[int, int],
    on: Sequence[str] | str = "abundance",
    **options: Any,
) -> Covariate:
    """Summarise a file over the result of `build_cells`. `options` are those of `[covariates]`."""
    settings = CovariateSettings.model_validate({"file": file, "on": on, **options})
    values = summarise_covariate(
        name, settings, cells, parse_outlines(cells), years, lambda *xy: _locate_points(cells, *xy)
    )
    table = values.melt(var_name="year", ignore_index=False).reset_index()
    return Covariate(table.drop(columns="year") if ALL_YEARS in values else table, settings.on)


def _locate_points(cells: pd.DataFrame, x_m: ArrayLike, y_m: ArrayLike) -> np.ndarray:
    import shapely

    cells = cells.sort_values("area_km2", kind="stable")  # an overlap goes to the smaller
    tree = shapely.STRtree(parse_outlines(cells))
    point_index, cell_index = tree.query(shapely.points(x_m, y_m), predicate="intersects")
    first_index = np.full(np.shape(x_m), len(cells))
    np.minimum.at(first_index, point_index, cell_index)
    return np.append(cells["cell_id"], NO_UNIT)[first_index]


def _project_frame(frame: GeoDataFrame, name: str) -> Any:
    if getattr(frame, "crs", None) is None or frame.empty:
        raise InputError(f"{name} must be a GeoDataFrame with a CRS and at least one polygon.")
    return project_polygons(frame, name)


def _dissolve_regions(frame: GeoDataFrame, name: str) -> GeoDataFrame:
    shapes = _project_frame(frame, name).to_frame("geometry")
    if "region" not in frame or frame["region"].isna().any():
        raise InputError(f"{name} must name each polygon in a column `region`.")
    return shapes.assign(region=frame["region"].astype(str)).dissolve("region", as_index=False)
