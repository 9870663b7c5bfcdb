"""Reads region polygons in any supported format and reprojects them to the grid's CRS."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from birdint_models.errors import InputError
from birdint_models.geography.grid import CRS
from birdint_models.io.archives import Member, list_members
from birdint_models.io.checksums import FileSignature, compute_signatures
from birdint_models.settings import PolygonSettings, Settings

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries
    from shapely import Geometry

ID_COLUMNS = ("BCR", "strata_name")
NAMED_REGION_ID_OFFSET = 1000
# Edges that are straight in degrees, such as the 49th parallel, are curves after projection.
MAX_SEGMENT_DEGREES = 0.1

_POLYGON_SUFFIXES = (".shp", ".gpkg", ".geojson", ".fgb")


class SettingNames(NamedTuple):
    """The names of the column and layer settings, for error messages."""

    column: str
    layer: str


BCR_SETTING_NAMES = SettingNames("`region_column` under [data]", "`regions_layer` under [data]")


def compute_region_signatures(path: Path) -> list[FileSignature]:
    """Include a shapefile's sidecar files, which store its attributes and CRS."""
    suffixes = [".shp", ".shx", ".dbf", ".prj", ".cpg"] if path.suffix.lower() == ".shp" else []
    paths = [path.with_suffix(s) for suffix in suffixes for s in (suffix, suffix.upper())] or [path]
    return [signature for file in paths for signature in compute_signatures(file)]


def read_trend_regions(region_type: str, polygons: PolygonSettings) -> GeoDataFrame:
    section = f"[trends.regions.{region_type}]"
    setting_names = SettingNames(f"`column` under {section}", f"`layer` under {section}")
    return read_regions(polygons.file, polygons.column, polygons.layer, setting_names)


def read_regions(
    path: Path,
    column: str | tuple[str, ...] | None = None,
    layer: str | None = None,
    setting_names: SettingNames = BCR_SETTING_NAMES,
) -> GeoDataFrame:
    """Return one row per region: its id as text in `region`, and its dissolved `geometry`."""
    id_columns = [column] if isinstance(column, str) and column else column or ID_COLUMNS
    frame = _read_polygons(path, id_columns, layer, setting_names)
    column_names = [name for name in frame.columns if name != frame.geometry.name]
    if not (column := _find_first_match(id_columns, column_names)):
        raise InputError(
            f"{path}: no column {' or '.join(map(repr, id_columns))}. Set "
            f"{setting_names.column} to the region id column; available columns: "
            f"{', '.join(column_names) or 'none'}."
        )
    region_ids = (
        frame[column].astype("string").str.strip().str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    )
    if (is_blank := region_ids.fillna("") == "").any():
        raise InputError(
            f"{path}: {is_blank.sum()} polygon(s) have no value in {column!r}. "
            "Assign ids to them, remove them, or choose another column."
        )
    shapes = project_polygons(frame, str(path)).to_frame("geometry")
    return shapes.assign(region=region_ids.astype(str)).dissolve("region", as_index=False)


def read_outline(path: Path) -> Geometry:
    """The union of a file's polygons."""
    frame = _read_polygons(path, (), None, SettingNames("", "the file"))
    return project_polygons(frame, str(path)).union_all()


def project_polygons(frame: GeoDataFrame, path: str) -> GeoSeries:
    """Valid polygons in the grid's CRS. `path` names their source in errors."""
    if frame.crs.is_geographic:
        if (np.abs(frame.total_bounds) > [360, 90, 360, 90]).any():
            raise InputError(
                f"{path}: the coordinate system is in degrees, but the bounds "
                f"{frame.total_bounds.tolist()} are outside the range of longitude and latitude. "
                "Assign the correct coordinate system in a GIS."
            )
        frame = frame.set_geometry(frame.segmentize(MAX_SEGMENT_DEGREES))
    frame = frame.to_crs(CRS)
    if not np.isfinite(frame.total_bounds).all():
        raise InputError(
            f"{path}: reprojection to {CRS} gives non-finite coordinates. "
            "Assign the correct coordinate system in a GIS."
        )
    return frame.make_valid(method="structure", keep_collapsed=False)


def read_bcrs(settings: Settings) -> GeoDataFrame:
    """One row per BCR: `bcr`, `bcr_name` and `geometry`.

    `22`, `BCR22` and `BCR 22` are BCR 22. Other ids, such as `BCR3N` or `Ontario`, keep their name
    and are numbered in alphabetical order from 1001.
    """
    data_settings = settings.data
    regions = read_regions(
        data_settings.regions, data_settings.region_column, data_settings.regions_layer
    )
    return number_bcrs(regions)


def number_bcrs(regions: GeoDataFrame) -> GeoDataFrame:
    matches = [re.fullmatch(r"(?:BCR[ _-]?)?([0-9]{1,9})", id_, re.I) for id_ in regions.region]
    last_numeric_id = max([NAMED_REGION_ID_OFFSET, *(int(match[1]) for match in matches if match)])
    regions["bcr"] = [
        int(match[1]) if match else last_numeric_id + rank
        for match, rank in zip(matches, np.cumsum([not match for match in matches]), strict=True)
    ]
    regions["bcr_name"] = regions.region.where(
        regions.bcr > last_numeric_id, regions.bcr.astype(str)
    )
    return regions[["bcr", "bcr_name", "geometry"]].dissolve("bcr", as_index=False)


def check_regions(settings: Settings) -> list[str]:
    path = settings.data.regions
    bcrs = read_bcrs(settings)
    for name, options in settings.species.items():
        if unknown_bcrs := {*options.include_bcrs, *options.exclude_bcrs} - set(bcrs.bcr):
            raise InputError(
                f'[species."{name}"] names BCR {min(unknown_bcrs)}, which {path} does not have. '
                f"Choose from {', '.join(map(str, bcrs.bcr))}."
            )
    named_regions = bcrs[bcrs.bcr_name != bcrs.bcr.astype(str)]
    numbering = ", ".join(
        f"{region.bcr_name} is {region.bcr}" for region in named_regions.itertuples()
    )
    return [f"Regions: {len(bcrs)} in {path.name}" + (f"; {numbering}" if numbering else "")]


def _read_polygons(
    path: Path, id_columns: Sequence[str], layer: str | None, setting_names: SettingNames
) -> GeoDataFrame:
    import geopandas
    from pyogrio.errors import DataLayerError, DataSourceError

    if not path.exists():
        raise InputError(
            f"{path}: no such regions file. `birdint fetch` downloads BCRs and states."
        )
    try:
        if path.suffix.lower() in (".parquet", ".geoparquet"):
            frame = geopandas.read_parquet(path)
        else:
            gdal_path = _resolve_gdal_path(path)
            layer = _select_layer(path, gdal_path, id_columns, layer, setting_names)
            frame = geopandas.read_file(gdal_path, layer=layer)
    except (DataSourceError, DataLayerError, ValueError) as error:
        raise InputError(
            f"{path}: not readable as polygons ({error}). Use a GeoPackage, GeoJSON, or a "
            "shapefile with its .shx, .dbf and .prj."
        ) from None
    frame = frame[frame.geom_type.isin(["Polygon", "MultiPolygon", "GeometryCollection"])]
    if frame.empty:
        raise InputError(f"{path}: the file contains no polygons. Provide region polygons.")
    if frame.crs is None:
        raise InputError(
            f"{path}: no coordinate system is defined. Restore the .prj, or assign one in a GIS."
        )
    return frame.set_geometry(frame.force_2d())


def _resolve_gdal_path(path: Path) -> str:
    """GDAL finds a shapefile at the root of a zip archive, but not in a subdirectory."""
    if path.suffix.lower() != ".zip":
        return str(path)
    members: list[Member] = [
        member for member in list_members(path) if member.name.lower().endswith(_POLYGON_SUFFIXES)
    ]
    return f"/vsizip/{path}/{members[0].layers[0].entry}" if len(members) == 1 else str(path)


def _select_layer(
    path: Path,
    gdal_path: str,
    id_columns: Sequence[str],
    requested_layer: str | None,
    setting_names: SettingNames,
) -> str:
    """Prefer `requested_layer`, then a sole polygon layer, then a sole one with an id column."""
    from pyogrio import list_layers, read_info

    layer_names = [
        name
        for name, geometry_type in list_layers(gdal_path)
        if geometry_type and not re.search("Point|Line", geometry_type)
    ]
    if requested_layer:
        candidates = [match] if (match := _find_first_match([requested_layer], layer_names)) else []
    elif len(layer_names) == 1:
        candidates = layer_names
    else:
        candidates = [
            name
            for name in layer_names
            if _find_first_match(id_columns, read_info(gdal_path, name)["fields"])
        ]
    if len(candidates) != 1:
        raise InputError(
            f"{path}: found {len(layer_names)} polygon layers {layer_names}. Set "
            f"{setting_names.layer} to one of them."
        )
    return candidates[0]


def _find_first_match(candidates: Iterable[str], names: Sequence[str]) -> str | None:
    """Return the first of `candidates` in `names`, ignoring case but preferring exact case."""
    lookup = {name.casefold(): name for name in names} | {name: name for name in names}
    matches = (lookup.get(name, lookup.get(name.casefold())) for name in candidates)
    return next(filter(None, matches), None)
