"""Parses date columns, in ISO form, as spreadsheets save them, or with the month's name."""

from typing import TYPE_CHECKING

from birdint_models.io.numeric_columns import reject_rows

if TYPE_CHECKING:
    import pandas as pd

_NUMERIC_PATTERN = r"^(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}|\d\d)\b"
_SPREADSHEET_EPOCH = "1899-12-30"


def parse_date_column(table: pd.DataFrame, column: str, needs_day: bool) -> pd.Series:
    """Local timestamps. If day and month could be swapped, that is an error only if `needs_day`."""
    import pandas as pd

    text = table[column].str.replace(
        r"(?<=\d:\d\d)([:.\d]*)\s*(Z|[+-]\d\d:?\d\d)$", r"\1", regex=True
    )
    parts = text.str.extract(_NUMERIC_PATTERN).astype(float)
    is_day_first, is_month_first = (parts[0] > 12).any(), (parts[1] > 12).any()
    if is_day_first:
        reason = "has the month first, and other rows have the day first"
        reject_rows(table, column, parts[1] > 12, f"{reason}. Write dates as YYYY-MM-DD")
    elif needs_day and not is_month_first:
        is_ambiguous = (parts[0] - parts[1]).abs() > 0
        reason = "is ambiguous: the day or the month may be first"
        reject_rows(table, column, is_ambiguous, f"{reason}. Write dates as YYYY-MM-DD")
    if is_day_first:
        text = text.str.replace(_NUMERIC_PATTERN, r"\2/\1/\3", regex=True)
    is_serial = text.str.fullmatch(r"\d{5}(\.\d+)?")
    # The parser would supply a missing year, and would read a bare year as 1 January.
    has_three_parts = (text.str.count(r"\d+|[^\W\d]{3,}") >= 3) | text.str.fullmatch(r"\d{8}")
    dates = pd.to_datetime(text.where(has_three_parts), errors="coerce", format="mixed")
    serials = pd.to_datetime(text[is_serial].astype(float), unit="D", origin=_SPREADSHEET_EPOCH)
    dates = dates.astype("datetime64[s]").fillna(serials.dt.round("s").astype("datetime64[s]"))
    is_valid = dates.dt.year.between(1900, 2100)
    reject_rows(table, column, ~is_valid, "is not a date. Write it as YYYY-MM-DD")
    return dates
