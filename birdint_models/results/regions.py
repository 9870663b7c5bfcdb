"""The cells and surveys of each region that trends are reported for."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from birdint_models.errors import InputError
from birdint_models.geography.grid import CRS

if TYPE_CHECKING:
    import xarray as xr
    from geopandas import GeoDataFrame

REGION = ["region_type", "region"]
MIN_SHARE_FOR_EFFORT = 0.5  # of a cell in a polygon, for surveys without a position to count


class Membership(NamedTuple):
    """Each table has the columns of `REGION`."""

    names: pd.DataFrame  # every region, in the range or not
    cells: pd.DataFrame  # and `cell_id`, `area_share`
    effort: pd.DataFrame | None  # and `year`, `n_surveys`, `n_detections`; None if not stored


type Regions = Mapping[str, GeoDataFrame] | Membership | None  # polygons are by region type


def read_cells(posterior: xr.DataTree) -> pd.DataFrame:
    """The fit's cells, in the order of its draws."""
    constants = posterior["constant_data"].dataset
    cells = constants[["bcr_of_cell", "x_m", "y_m", "has_data"]].to_dataframe().reset_index()
    areas = {n: constants[n].values if n in constants else 1.0 for n in ("area_share", "area_km2")}
    if "strata" in posterior:
        cells["stratum_wkt"] = posterior["strata"].dataset["stratum_wkt"].values
    return cells.assign(cell_id=cells["cell"], bcr=cells["bcr_of_cell"], **areas)


def resolve_regions(posterior: xr.DataTree, regions: Regions) -> Membership:
    """The range, its BCRs and any polygons, from what the posterior stores."""
    if isinstance(regions, Membership):
        return regions
    cells = read_cells(posterior)
    effort, bcr_shares = (
        posterior[group].to_dataset().to_dataframe() if group in posterior else None
        for group in ("effort", "bcr_shares")
    )
    bcr_shares = cells if bcr_shares is None else bcr_shares
    members = [
        _label_rows(cells, "range", "range"),
        _label_rows(bcr_shares, "bcr", bcr_shares["bcr"]),
    ]
    names, surveys = [rows[REGION] for rows in members], []
    if effort is not None:
        by_bcr = effort.merge(cells[["cell_id", "bcr"]])
        surveys += [
            _label_rows(effort, "range", "range"),
            _label_rows(by_bcr, "bcr", by_bcr["bcr"]),
        ]
    for region_type, polygons in (regions or {}).items():
        if "region" not in polygons or getattr(polygons, "crs", None) is None:
            raise InputError(
                f"regions[{region_type!r}] must be a GeoDataFrame with a CRS and a `region` column."
            )
        polygons = _label_rows(polygons.to_crs(CRS), region_type, polygons["region"])
        names.append(polygons[REGION])
        shapes = build_shapes(cells, posterior.attrs["cell_size_m"])
        members.append(overlay_cells(polygons, cells["cell_id"], shapes))
        if effort is not None:
            surveys.append(_select_surveys(polygons, members[-1], effort))
    return Membership(
        pd.concat(names).drop_duplicates(),
        pd.concat(rows[[*REGION, "cell_id", "area_share"]] for rows in members),
        pd.concat(surveys) if surveys else None,
    )


def overlay_cells(polygons: GeoDataFrame, cell_id: pd.Series, shapes: np.ndarray) -> pd.DataFrame:
    """One row per polygon and cell that it overlaps, with the share of the cell inside it."""
    from birdint_models.geography.spatial_units import compute_area_shares

    return compute_area_shares(polygons.set_index(REGION).geometry, cell_id, shapes).reset_index()


def has_strata(cells: pd.DataFrame) -> bool:
    return "stratum_wkt" in cells and bool(cells["stratum_wkt"].notna().any())


def build_shapes(cells: pd.DataFrame, cell_size_m: float) -> np.ndarray:
    """Squares are built from their centres, since a library user's ids need not be the grid's."""
    import shapely

    if has_strata(cells):
        return shapely.from_wkt(cells["stratum_wkt"].to_numpy(object))
    centres = cells[["x_m", "y_m"]].to_numpy(float).T
    return shapely.box(*(centres - cell_size_m / 2), *(centres + cell_size_m / 2))


def _label_rows(rows: pd.DataFrame, region_type: str, region: str | pd.Series) -> pd.DataFrame:
    return rows.assign(region_type=region_type, region=region).astype({"region": str})


def _select_surveys(
    polygons: GeoDataFrame, members: pd.DataFrame, effort: pd.DataFrame
) -> pd.DataFrame:
    """The surveys in each polygon: by position where that is stored, else by cell."""
    import shapely

    has_position = np.isfinite(effort["x_m"])
    located = effort[has_position]
    tree = shapely.STRtree(shapely.points(located[["x_m", "y_m"]].to_numpy()))
    polygon_index, survey_index = tree.query(polygons.geometry.to_numpy(), predicate="intersects")
    labels = {name: polygons[name].to_numpy()[polygon_index] for name in REGION}
    if has_position.any():
        members = members[members["area_share"] >= MIN_SHARE_FOR_EFFORT]
    by_cell = effort[~has_position].merge(members, on="cell_id")
    return pd.concat([located.iloc[survey_index].assign(**labels), by_cell])
