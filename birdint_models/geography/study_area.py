"""The polygons that the settings name besides the BCRs: states, the study area and strata."""

from typing import TYPE_CHECKING

import numpy as np

from birdint_models.errors import InputError
from birdint_models.geography.regions import (
    SettingNames,
    read_bcrs,
    read_outline,
    read_regions,
    read_trend_regions,
)
from birdint_models.settings import Settings

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from shapely import Geometry

# As in the file that `birdint fetch` gets, Natural Earth's and the US Census Bureau's.
STATE_NAME_COLUMNS = ("province_state", "name", "state", "strata_name")
STATE_CODE_COLUMNS = ("iso_3166_2", "prov_state", "stusps", "postal", "code", "strata_name")
CANADIAN_CODES = ("AB", "BC", "MB", "NB", "NL", "NS", "NT", "NU", "ON", "PE", "QC", "SK", "YT")
MIN_PART_AREA_M2 = 1.0  # a shared border leaves slivers of rounding error

_STATE_SETTING_NAMES = SettingNames("a heading in that file", "that file")
_STRATA_SETTING_NAMES = SettingNames("`column` in study.strata", "`layer` in study.strata")


def read_state_codes(settings: Settings) -> GeoDataFrame:
    """One row per state, with its ISO 3166-2 code as `region`."""
    if settings.data.states is None:
        raise InputError(
            'study.area has state codes, which need outlines. Set states = "raw/states.gpkg" '
            "under [data], and run `birdint fetch`."
        )
    states = read_regions(settings.data.states, STATE_CODE_COLUMNS, None, _STATE_SETTING_NAMES)
    codes = states["region"].str.upper()
    countries = np.where(codes.isin(CANADIAN_CODES), "CA-", "US-")
    return states.assign(region=codes.where(codes.str.contains("-"), countries + codes))


def read_area(settings: Settings) -> Geometry | None:
    """`study.area` as one shape."""
    area = settings.study.area
    if not isinstance(area, tuple):
        return area and read_outline(area)
    states = read_state_codes(settings)
    if unknown_codes := sorted(set(area) - set(states["region"])):
        raise InputError(
            f"study.area: {settings.data.states} has no state {', '.join(unknown_codes)}. "
            f"Its codes are {', '.join(sorted(states['region']))}."
        )
    return states[states["region"].isin(area)].union_all()


def clip_regions(regions: GeoDataFrame, area: Geometry | None) -> GeoDataFrame:
    """The parts of `regions` in `area`, for those that have more than a sliver there."""
    if area is not None:
        regions = regions.set_geometry(regions.intersection(area).buffer(0))  # drops lines, points
    return regions[regions.area > MIN_PART_AREA_M2].reset_index(drop=True)


def read_study_bcrs(settings: Settings) -> GeoDataFrame:
    """As `read_bcrs`, within the study area."""
    bcrs = clip_regions(read_bcrs(settings), read_area(settings))
    if bcrs.empty:
        raise InputError(
            f"study.area ({settings.study.area}) overlaps no region of {settings.data.regions}. "
            "Check the coordinate systems of both."
        )
    return bcrs


def read_strata(settings: Settings) -> GeoDataFrame:
    """One row per polygon of `study.strata` in the study area, in order of its name `region`."""
    strata = settings.study.strata
    assert strata
    polygons = read_regions(strata.file, strata.column, strata.layer, _STRATA_SETTING_NAMES)
    polygons = clip_regions(polygons, read_area(settings))
    if polygons.empty:
        raise InputError(f"{strata.file}: no polygon overlaps study.area.")
    return polygons


def read_region_layers(settings: Settings) -> dict[str, GeoDataFrame]:
    """By `region_type`, the polygons that get trends besides the range and its BCRs."""
    layers, area = {}, read_area(settings)
    if path := settings.data.states:
        layers["state"] = read_regions(path, STATE_NAME_COLUMNS, None, _STATE_SETTING_NAMES)
    if settings.study.strata:
        layers["stratum"] = read_strata(settings)
    for region_type, polygons in settings.trends.regions.items():
        layers[region_type] = read_trend_regions(region_type, polygons)
    return {name: clip_regions(layer, area) for name, layer in layers.items()}
