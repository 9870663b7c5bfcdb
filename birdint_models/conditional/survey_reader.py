"""Reads and validates the input table of `birdint trend-test`."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from birdint_models.conditional.trends import LABEL_COLUMNS
from birdint_models.errors import InputError
from birdint_models.io.numeric_columns import parse_numeric_column, reject_rows
from birdint_models.io.table_reader import normalize_name, read_table

COLUMN_ALIASES = {
    "location": "location_id location_name locality locality_id site site_id site_name",
    "observer": "observer_id observer_name observer_code observers_id obs obs_id obsn surveyor",
    "species": "species_id species_name species_code common_name scientific_name taxon spp aou",
    "group": "group_id ci_group",
    "time": "timepoint year",
    "count": "counts",
    "effort": "efforts",
}
# Ignoring such a column would pool units or species.
IDENTIFIER_PATTERN = re.compile("observer|species|taxon")
QUANTITY_PATTERN = re.compile("^(n|no|num|number)(of)?(observers|species)|count$|total|richness")
TOTAL_LABEL_PATTERN = (
    r"(grand |sub-? ?)?(totals?|sum)( (of|for|all) .*)?:?|.* total|overall|all"
    r"|all (sites|locations|observers|species|groups)"
)
WHITESPACE_PATTERN = "[\\x00-\\x20\u200b]+"
MAX_LOG_MULTIPLIER = 30


def read_surveys(path: Path, effort_column: str, covariates: Mapping[str, float]) -> pd.DataFrame:
    """Read `path`, multiplying effort by exp(coefficient x value) for each of `covariates`.

    Unused columns are kept, since they distinguish repeat surveys, and listed in `attrs`.
    """
    required = ["location", "time", "count", effort_column, *covariates]
    required_names = set(map(normalize_name, required))
    aliases = {
        column_name: column
        for column, alias_names in COLUMN_ALIASES.items()
        for column_name in alias_names.split()
        if normalize_name(column_name) not in required_names
    }
    optional = [column for column in LABEL_COLUMNS if column not in required_names]
    raw_table = read_table(path, required, optional, aliases, keep_other_columns=True)
    unused_columns = [column for column in raw_table if column not in (*required, *optional)]
    _reject_unused_identifiers(raw_table, unused_columns)
    surveys = pd.DataFrame(index=raw_table.index)
    for column in raw_table.columns.intersection(["location", *optional]):
        # Normalize, so that visually identical labels compare equal.
        normalized = (
            raw_table[column].str.normalize("NFKC").str.replace(WHITESPACE_PATTERN, " ", regex=True)
        )
        raw_table[column] = normalized.str.strip()
        if column == "location" or (raw_table[column] != "").any():
            reject_rows(
                raw_table, column, raw_table[column] == "", "is blank. Fill it in on every row"
            )
            surveys[column] = raw_table[column]
    label_columns = surveys.columns.tolist()
    _reject_near_duplicate_labels(raw_table, label_columns)
    surveys = surveys.assign(
        time=parse_numeric_column(raw_table, "time"),
        count=parse_numeric_column(raw_table, "count", is_integer=True, minimum=0),
        effort=parse_numeric_column(raw_table, effort_column, minimum=0),
    )
    _reject_abbreviated_years(raw_table, surveys["time"])
    for column in label_columns:
        _reject_total_rows(raw_table, surveys, column)
    surveys["effort"] *= _compute_effort_multiplier(raw_table, covariates)
    surveys = surveys.join(raw_table[unused_columns].add_prefix("unused "))
    surveys.attrs["unused_columns"] = unused_columns
    return surveys


def _reject_unused_identifiers(raw_table: pd.DataFrame, unused_columns: list[str]) -> None:
    for column_name in unused_columns:
        if (match := IDENTIFIER_PATTERN.search(column_name)) and not QUANTITY_PATTERN.search(
            column_name
        ):
            column = "observer" if match[0] == "observer" else "species"
            if column not in raw_table and raw_table[column_name].nunique() > 1:
                raise InputError(
                    f"{raw_table.attrs['label']}: the column {column_name!r} may identify the "
                    f"{column}. Rename it `{column}` if it does, and otherwise remove it."
                )


def _reject_abbreviated_years(raw_table: pd.DataFrame, time: pd.Series) -> None:
    times = np.unique(time)
    is_year = time.between(1900, 2100)
    if is_year.any() and np.diff(times).max(initial=0) > 1000:
        message = f"is not a year, unlike {time[is_year].iloc[0]:g}. Write each with four digits"
        reject_rows(raw_table, "time", ~is_year, message)
    # Two-digit years that span 2000 would sort in the wrong order.
    if 0 <= times[0] < 30 and 80 <= times[-1] <= 99 and np.diff(times).max() > 50:
        message = (
            f"and {times[-1]:g} may be years of different centuries. Write years with four "
            "digits or, if these are not years, add 100 to every time"
        )
        reject_rows(raw_table, "time", time == times[0], message)


def _reject_total_rows(raw_table: pd.DataFrame, surveys: pd.DataFrame, column: str) -> None:
    """Reject labels that match `TOTAL_LABEL_PATTERN`, or whose rows sum two or more others."""
    labels = surveys[column]
    if labels.nunique() < 2:
        return
    sums = surveys.groupby([column, "time"])[["count", "effort"]].sum()
    by_time = sums.groupby("time")
    is_sum = np.isclose(2 * sums, by_time.transform("sum")).all(axis=1) & (sums["count"] > 0)
    is_sum &= by_time["count"].transform("size") > 2
    is_always_sum = is_sum.groupby(column).all() & (is_sum.groupby(column).size() > 1)
    unique_labels = labels.drop_duplicates()
    matching_labels = unique_labels[unique_labels.str.fullmatch(TOTAL_LABEL_PATTERN, case=False)]
    is_total = labels.isin([*matching_labels, *is_always_sum.index[is_always_sum]])
    if is_total.any():
        line_numbers = ", ".join(map(str, labels.index[is_total][:10]))
        raise InputError(
            f"{raw_table.attrs['label']}, line {line_numbers}: {column} "
            f"{labels[is_total].iloc[0]!r} is a total of other rows, whose birds would be counted "
            "twice. Remove those lines."
        )


def _reject_near_duplicate_labels(raw_table: pd.DataFrame, columns: list[str]) -> None:
    """Reject labels such as `Pond` and `pond`: it is ambiguous whether they are one unit."""
    for column in columns:
        unique_labels = raw_table[column].drop_duplicates()
        reject_rows(
            raw_table,
            column,
            unique_labels.str.lower().str.rstrip(".").duplicated(),
            "differs from an earlier one only in letter case or a final full stop. "
            "Use one spelling, or rename one",
        )


def _compute_effort_multiplier(
    raw_table: pd.DataFrame, covariates: Mapping[str, float]
) -> np.ndarray:
    log_multiplier = np.zeros(len(raw_table))
    for name, coefficient in covariates.items():
        values = parse_numeric_column(raw_table, name).to_numpy()
        log_multiplier += coefficient * (values - values.mean())  # only ratios of effort matter
    if not np.abs(log_multiplier).max() <= MAX_LOG_MULTIPLIER:
        raise InputError(
            f"{raw_table.attrs['label']}: the covariates' absolute log effort multiplier must be "
            f"at most {MAX_LOG_MULTIPLIER}; got {np.abs(log_multiplier).max():g}. Give each "
            "coefficient on the log scale, per unit of its column."
        )
    return np.exp(log_multiplier)
