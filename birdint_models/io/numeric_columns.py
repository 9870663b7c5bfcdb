"""Parses numeric columns, with any decimal and thousands separators."""

from typing import TYPE_CHECKING

from birdint_models.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "null")

_NUMBER_PATTERN = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]{1,2})?"
_GROUPED_TEMPLATE = r"[+-]?[1-9][0-9]{{0,2}}(?:{0}[0-9]{{3}})+(?:{1}[0-9]+)?"
_AMBIGUOUS_PATTERN = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"


def parse_numeric_column(
    table: pd.DataFrame,
    column: str,
    is_integer: bool = False,
    minimum: float | None = None,
    maximum: float | None = None,
) -> pd.Series:
    """Parse a column of `read_table` as int64 if `whole`, else as float64."""
    is_missing = table[column].str.lower().isin(MISSING_VALUES)
    reject_rows(table, column, is_missing, "is missing. Fill it in, or remove the row")
    text = table[column].str.replace("\N{MINUS SIGN}", "-")
    text = _strip_thousands_separators(table, column, text, is_integer, maximum)
    reject_rows(table, column, ~text.str.fullmatch(_NUMBER_PATTERN), "is not a number. Correct it")
    values = text.str.replace(",", ".").astype(float)
    if is_integer:
        reject_rows(table, column, values % 1 > 0, "is not an integer. Correct it")
        reject_rows(table, column, values.abs() > 2**53, "exceeds 2^53 in magnitude. Correct it")
    if minimum is not None:
        bound = "negative" if minimum == 0 else f"below {minimum:g}"
        reject_rows(table, column, values < minimum, f"is {bound}. Correct it")
    if maximum is not None:
        reject_rows(table, column, values > maximum, f"is above {maximum:g}. Correct it")
    return values.astype("int64") if is_integer else values


def reject_rows(table: pd.DataFrame, column: str, is_invalid: pd.Series, reason: str) -> None:
    """Raise InputError with the line and value of the first row where `is_bad` is true."""
    if is_invalid.any():
        line = is_invalid.idxmax()
        count_suffix = (
            f" ({is_invalid.sum():,} rows have this error)" if is_invalid.sum() > 1 else ""
        )
        raise InputError(
            f"{table.attrs['label']}, line {line}: {column} {table.at[line, column][:50]!r} "
            f"{reason}{count_suffix}."
        )


def _strip_thousands_separators(
    table: pd.DataFrame, column: str, text: pd.Series, is_integer: bool, maximum: float | None
) -> pd.Series:
    """The separator in `1,234` is ambiguous, so its role is inferred from the other values."""
    if not text.str.contains(r"[^0-9]").any():
        return text
    is_ambiguous = text.str.fullmatch(_AMBIGUOUS_PATTERN)
    for thousands, decimal in (("[ '\xa0\u202f]", "[.,]"), (",", r"\."), (r"\.", ",")):
        is_grouped = text.str.fullmatch(_GROUPED_TEMPLATE.format(thousands, decimal))
        is_grouped &= ~is_ambiguous
        text = text.mask(is_grouped, text[is_grouped].str.replace(thousands, "", regex=True))
    if maximum is not None and maximum < 1000:
        return text
    unambiguous = text[~is_ambiguous]
    decimal_separators = {s for s in ".," if unambiguous.str.contains(s, regex=False).any()}
    implies_decimal_point = table.attrs["delimiter"] in (",", "")  # a workbook has no delimiter
    for separator in sorted(set(".,") - decimal_separators):
        if separator == "." and not decimal_separators and implies_decimal_point:
            continue
        has_separator = is_ambiguous & text.str.contains(separator, regex=False)
        if not decimal_separators and (not is_integer or has_separator.all()):
            reason = f"is ambiguous: {separator!r} may be a thousands or decimal separator"
            remedy = "Write it without a separator, or with one more decimal place"
            reject_rows(table, column, has_separator, f"{reason}. {remedy}")
        text = text.mask(has_separator, text.str.replace(separator, "", regex=False))
    return text
