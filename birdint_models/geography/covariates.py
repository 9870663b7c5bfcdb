"""Summarises a raster, or a table of points, over each spatial unit."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from birdint_models.errors import InputError
from birdint_models.geography.grid import CRS, project_points
from birdint_models.geography.spatial_units import ShapeArray
from birdint_models.geography.study_units import UnitLocator, describe_units
from birdint_models.io.numeric_columns import MISSING_VALUES, parse_numeric_column
from birdint_models.io.table_reader import TABLE_SUFFIXES, read_table
from birdint_models.settings import CovariateSettings

if TYPE_CHECKING:
    from rasterio import DatasetReader

ALL_YEARS = 0  # the column of a covariate that does not change
MIN_COVERED_SHARE = 0.5  # of the part of a unit that lies in the study area
EDGE_SEGMENTS = 4  # per side of a unit, since a straight edge is curved in the raster's CRS


def summarise_covariate(
    name: str,
    options: CovariateSettings,
    units: pd.DataFrame,
    shapes: ShapeArray,
    years: tuple[int, int],
    locate_units: UnitLocator,
    is_one_year: bool = False,
) -> pd.DataFrame:
    """By `cell_id`, with a column for each of `years`, or the one column `ALL_YEARS`.

    `units` has each unit's `area_share` in the study area. For a quick check, `is_one_year` reads
    one band of a raster in place of each year's.
    """
    if options.file.suffix.lower() in TABLE_SUFFIXES:
        values = _summarise_points(name, options, locate_units).reindex(units["cell_id"])
        values = values[_select_years(list(values), years, options)]
    else:
        values = _summarise_raster(
            options, shapes, units["area_share"].to_numpy(), years, is_one_year
        )
    if (is_missing := values.isna().any(axis=1).to_numpy()).any():
        raise InputError(
            f"{options.file}: {name} does not cover {is_missing.sum():,} of {len(units):,} units "
            f"({describe_units(units[is_missing])}). Extend the file, or narrow study.area."
        )
    if np.ptp(values.to_numpy()) == 0:
        raise InputError(
            f"{options.file}: {name} is {values.iloc[0, 0]:g} in every unit, so it has no effect "
            "to estimate." + " Check `classes`." * bool(options.classes)
        )
    columns = [ALL_YEARS] if ALL_YEARS in values else range(years[0], years[1] + 1)
    return values.set_axis(pd.Index(units["cell_id"])).set_axis(columns, axis=1)


def _select_years(
    available: Sequence[int], years: tuple[int, int], options: CovariateSettings
) -> list[int]:
    """For each year of the study, the year of the file that stands for it."""
    if list(available) == [ALL_YEARS]:
        return [ALL_YEARS]
    required = range(years[0], years[1] + 1)
    if (missing := sorted(set(required) - set(available))) and not options.nearest_year:
        raise InputError(
            f"{options.file}: there are no values for {', '.join(map(str, missing))}. Set "
            "nearest_year = true to use the nearest year's, or narrow study.years."
        )
    return [min(available, key=lambda each: (abs(each - year), each)) for year in required]


def _summarise_points(
    name: str, options: CovariateSettings, locate_units: UnitLocator
) -> pd.DataFrame:
    aliases = {"lat": "latitude", "lon": "longitude", "long": "longitude", "lng": "longitude"}
    table = read_table(options.file, ("latitude", "longitude", name), ("year",), aliases)
    table = table[~table[name].str.lower().isin(MISSING_VALUES)]
    values = parse_numeric_column(table, name)
    x_m, y_m = project_points(
        parse_numeric_column(table, "longitude", minimum=-180, maximum=180),
        parse_numeric_column(table, "latitude", minimum=-90, maximum=90),
    )
    points = {
        "cell_id": locate_units(x_m, y_m),
        "year": parse_numeric_column(table, "year", True, 1900, 2100)
        if "year" in table
        else ALL_YEARS,
        "value": values.isin(options.classes).astype(float) if options.classes else values,
    }
    if table.empty:
        raise InputError(f"{options.file}: the column {name} has no values.")
    return pd.DataFrame(points).pivot_table("value", "cell_id", "year", "mean")


def _summarise_raster(
    options: CovariateSettings,
    shapes: ShapeArray,
    area_shares: np.ndarray,
    years: tuple[int, int],
    is_one_year: bool,
) -> pd.DataFrame:
    """Each pixel counts by the share of it in the unit. A unit with too few is null."""
    import geopandas
    import shapely
    from exactextract import exact_extract
    from exactextract.raster import RasterioRasterSource

    with _open_raster(options.file) as raster:
        band_by_year = _identify_bands(raster, options)
        selected_years = _select_years(list(band_by_year), years, options)
        if is_one_year:
            selected_years = selected_years[-1:] * len(selected_years)
        shapes = shapely.segmentize(shapes, np.sqrt(shapely.area(shapes)) / EDGE_SEGMENTS)
        polygons = geopandas.GeoDataFrame(geometry=shapes, crs=CRS).to_crs(raster.crs)
        n_pixels = shapely.area(polygons.geometry.to_numpy()) / abs(raster.transform.determinant)
        distinct_years = sorted(set(selected_years))
        sources = [
            RasterioRasterSource(raster, band_by_year[y], name=f"y{y}") for y in distinct_years
        ]
        operations = ["count", *(["unique", "frac"] if options.classes else ["mean"])]
        summary = exact_extract(
            sources, polygons, operations, output="pandas", strategy="raster-sequential"
        )
    columns = {}
    for year in distinct_years:
        count, *parts = (summary[f"y{year}_{n}" if len(sources) > 1 else n] for n in operations)
        values = parts[0]
        if options.classes:
            pairs = zip(*parts, strict=True)
            values = [shares[np.isin(classes, options.classes)].sum() for classes, shares in pairs]
        is_covered = (count > 0) & (count / n_pixels >= MIN_COVERED_SHARE * area_shares)
        columns[year] = np.where(is_covered, values, np.nan).round(10)
    return pd.DataFrame(columns)[selected_years]


def _open_raster(path: Path) -> DatasetReader:
    import rasterio

    try:
        raster = rasterio.open(path)
    except rasterio.RasterioIOError as error:
        raise InputError(
            f"{path}: not readable as a raster ({error}). Use a GeoTIFF, or a .csv or .xlsx table."
        ) from None
    if not raster.crs or raster.transform.b or raster.transform.d or raster.transform.e >= 0:
        raster.close()
        raise InputError(
            f"{path}: the raster needs a coordinate system, and rows from north to south. Assign "
            "one, or warp it, in a GIS."
        )
    return raster


def _identify_bands(raster: DatasetReader, options: CovariateSettings) -> dict[int, int]:
    """Band numbers by year."""
    if options.band and options.band > raster.count:
        raise InputError(
            f"{options.file}: band is {options.band}, and the file has {raster.count}."
        )
    if options.band or raster.count == 1:
        return {ALL_YEARS: options.band or 1}
    if options.first_year:
        return dict(enumerate(raster.indexes, options.first_year))
    matches = (re.search(r"(?<!\d)(19|20)\d\d(?!\d)", text or "") for text in raster.descriptions)
    band_by_year = {int(match[0]): band for band, match in enumerate(matches, 1) if match}
    if len(band_by_year) < raster.count:
        raise InputError(
            f"{options.file}: its {raster.count} bands are not named by distinct years. Set "
            "first_year if there is one for each year, or choose one with `band`."
        )
    return band_by_year
