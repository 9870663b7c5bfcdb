"""Validates the tables of a `SurveyData`, and converts their columns to numbers."""

from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from birdint_models.errors import InputError
from birdint_models.model.data import CountSurvey, SurveyData
from birdint_models.periods import parse_period
from birdint_models.sources.registry import PROTOCOLS

# Without an id, checklists from one location at the same time on different days can be identical.
MAX_IDENTICAL_CHECKLIST_SHARE = 0.25


class Domain(NamedTuple):
    description: str
    minimum: float = -np.inf
    maximum: float = np.inf
    is_integer: bool = False


_FLAG = Domain("true or false (1 or 0)", 0, 1, is_integer=True)
_DOMAINS = {
    "year": Domain("a whole number", 0, 9999, is_integer=True),
    "count": Domain("a whole number from 0 to 1e9", 0, 1e9, is_integer=True),
    "is_first_year": _FLAG,
    "is_stationary": _FLAG,
    "stops": Domain("a whole number from 1 to 1000", 1, 1000, is_integer=True),
    "distance_km": Domain("from 0 to 500", 0, 500),
    "duration_min": Domain("from 0 to 1440", 0, 1440),
    "n_observers": Domain("a whole number from 1 to 500", 1, 500, is_integer=True),
    "solar_seconds": Domain("from 0 to 86400", 0, 86_400),
    "zero_keep_rate": Domain("in (0, 1]", 1e-12, 1),
    "latitude": Domain("from -90 to 90", -90, 90),
    "longitude": Domain("from -180 to 180", -180, 180),
    "x_m": Domain("a finite number"),
    "y_m": Domain("a finite number"),
    "area_km2": Domain("positive", 1e-12),
    "area_share": Domain("from 0 to 1", 0, 1),
}
_SURVEY_COLUMNS = ("year", "cell_id", "count")
_CELL_COLUMNS = ("cell_id", "bcr", "x_m", "y_m")
_BCR_SHARE_COLUMNS = ("cell_id", "bcr", "area_share")


def validate_data(data: SurveyData) -> SurveyData:
    """Raise InputError for a table that would give a wrong fit, else return it with numbers."""
    first_year, last_year = years = parse_period(data.years, "years")
    if not (isinstance(data.cell_size_m, Real) and 0 < data.cell_size_m < np.inf):
        raise InputError(f"cell_size_m must be a positive number; got {data.cell_size_m!r}.")
    cells = _convert_table(data.cells, "cells", _CELL_COLUMNS, ("area_share", "area_km2"))
    if "neighbour_ids" in cells:
        is_list = cells["neighbour_ids"].map(pd.api.types.is_list_like).to_numpy(bool)
        _refuse_values(cells, "cells", "neighbour_ids", ~is_list, "a list of cell ids")

    def refuse_unknown_cells(table: pd.DataFrame, name: str) -> None:
        is_known = table["cell_id"].isin(cells["cell_id"])
        _refuse_values(table, name, "cell_id", ~is_known, "one of `cells`")

    if (bcr_shares := data.bcr_shares) is not None:
        bcr_shares = _convert_table(bcr_shares, "bcr_shares", _BCR_SHARE_COLUMNS)
        refuse_unknown_cells(bcr_shares, "bcr_shares")
    for name, survey in data.other_surveys.items():
        if name in PROTOCOLS or not isinstance(survey, CountSurvey):
            raise InputError(
                f"other_surveys: {name!r} must be a CountSurvey, under another name than "
                f"{', '.join(PROTOCOLS)}."
            )
    tables = {}
    for name, table in data.get_surveys().items():
        if protocol := PROTOCOLS.get(name):
            required = (*_SURVEY_COLUMNS, *protocol.columns)
            optional = (
                "zero_keep_rate",
                *("latitude", "longitude") * protocol.has_public_positions,
            )
            table = _convert_table(table, name, required, optional)
            _refuse_duplicates(table, name, required)
        else:
            table = _convert_count_survey(data.other_surveys[name], name)
        tables[name] = table
        refuse_unknown_cells(table, name)
        is_in_study = table["year"].between(first_year, last_year)
        _refuse_values(table, name, "year", ~is_in_study, f"from {first_year} to {last_year}")
        if not data.allow_no_zeros:
            _refuse_detections_only(table, name)
    return replace(data.replace_surveys(tables), years=years, cells=cells, bcr_shares=bcr_shares)


def _convert_table(
    table: pd.DataFrame, name: str, required: tuple[str, ...], optional: tuple[str, ...] = ()
) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"{name} must be a pandas DataFrame; got {type(table).__name__}.")
    if missing := [column for column in required if column not in table]:
        raise InputError(f"{name}: no column {missing[0]}. It needs {', '.join(required)}.")
    converted = {}
    for column in (*required, *table.columns.intersection(optional)):
        if (table.columns == column).sum() > 1:
            raise InputError(f"{name}: more than one column is named {column}. Keep one.")
        if table[column].isna().any():
            raise InputError(f"{name}: {column} has missing values. Drop or fill those rows.")
        if domain := _DOMAINS.get(column):
            values = pd.to_numeric(table[column], errors="coerce").to_numpy(float, na_value=np.nan)
            is_valid = np.isfinite(values) & (values >= domain.minimum) & (values <= domain.maximum)
            if domain.is_integer:
                is_valid &= values == np.floor(values)
            _refuse_values(table, name, column, ~is_valid, domain.description)
            converted[column] = values.astype(np.int32) if domain.is_integer else values
    return table.assign(**converted)


def _convert_count_survey(survey: CountSurvey, name: str) -> pd.DataFrame:
    table = _convert_table(survey.rows, name, ("site", *_SURVEY_COLUMNS), ("observer_id",))
    for column in filter(None, (survey.effort, *survey.covariates)):
        _convert_table(table.rename(columns={column: f"`{column}`"}), name, (f"`{column}`",))
        if column == survey.effort:
            table[column] = pd.to_numeric(table[column], errors="coerce").astype(float)
            _refuse_values(table, name, column, ~(table[column] > 0), "a positive number")
        _refuse_values(table, name, column, table[column].isin([np.inf, -np.inf]), "finite")
    return table


def _refuse_values(
    table: pd.DataFrame, name: str, column: str, is_invalid: np.ndarray, expected: str
) -> None:
    if is_invalid.any():
        index = np.argmax(is_invalid)
        raise InputError(
            f"{name}.{column} must be {expected}; got {table[column].iloc[index]} at row "
            f"{table.index[index]} ({is_invalid.sum():,} invalid in all)."
        )


def _refuse_duplicates(table: pd.DataFrame, name: str, required: tuple[str, ...]) -> None:
    has_routes = "route_id" in required
    tolerated_share, id_column = 0.0, "run_protocol" if has_routes else "checklist_id"
    if has_routes:
        key = table.columns.intersection(["route_id", "observer_id", "year", id_column, "date"])
    elif id_column in table:
        key = [id_column]
    else:
        key = table.columns.intersection([*required, "date"])
        tolerated_share = MAX_IDENTICAL_CHECKLIST_SHARE
    is_duplicate = table.duplicated(key).to_numpy()
    if is_duplicate.sum() > tolerated_share * len(table):
        raise InputError(
            f"{name}: {is_duplicate.sum():,} duplicated rows repeat the {', '.join(key)} of an "
            f"earlier row, first at row {table.index[is_duplicate][0]}. Remove them or, if they "
            f"are separate surveys, give them distinct values in a column {id_column}."
        )


def _refuse_detections_only(table: pd.DataFrame, name: str) -> None:
    """A species that is never missed is also never counted singly."""
    if table["count"].min() == 1:
        raise InputError(
            f"{name}: the table has no zeros, so the surveys that missed the species seem to be "
            "absent. Add them with count 0, or pass allow_no_zeros=True if there were none."
        )
