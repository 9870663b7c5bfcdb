"""Reads small user-supplied tables: delimited text, which may be gzipped, and workbooks."""

import csv
import gzip
import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from xml.etree.ElementTree import ParseError

from birdint_models.errors import InputError
from birdint_models.io.numeric_columns import MISSING_VALUES, reject_rows

if TYPE_CHECKING:
    import pandas as pd

MAX_TABLE_BYTES = 128 * 2**20
MAX_TITLE_ROWS = 50
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".xlsm")
DELIMITERS = ",;\t|"

NumberedRows = Iterator[tuple[int, list[str]]]


class Header(NamedTuple):
    line: int
    names: list[str]  # normalized
    delimiter: str


@lru_cache(maxsize=4096)  # header detection sees the same cells in every file of a release
def normalize_name(name: str) -> str:
    """Casefold `name` and remove its whitespace and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def normalize_header(cells: Iterable[str], aliases: Mapping[str, str]) -> list[str]:
    """Normalize each name and resolve `aliases`, unless another column has the target name."""
    targets = {normalize_name(alias): normalize_name(name) for alias, name in aliases.items()}
    names = list(map(normalize_name, cells))
    present = {name for name in names if name and name not in targets}
    return [name if targets.get(name) in present else targets.get(name, name) for name in names]


def find_header(
    lines: Iterable[str], expected_names: Iterable[str], aliases: Mapping[str, str]
) -> Header:
    """Select the line and the delimiter that yield the most `expected_names`."""
    headers = [
        Header(
            number,
            normalize_header(next(csv.reader([line], delimiter=delimiter), []), aliases),
            delimiter,
        )
        for number, line in enumerate(islice(lines, MAX_TITLE_ROWS), start=1)
        for delimiter in DELIMITERS
    ]
    return _select_best_header(headers, expected_names)


def find_column_indices(
    header: Header, required: Sequence[str], optional: Sequence[str], label: str
) -> dict[str, int]:
    """Map column names to indices. Raises InputError for a missing or duplicate column."""
    if missing := [name for name in required if normalize_name(name) not in header.names]:
        found_names = ", ".join(filter(None, header.names))[:200] or "nothing"
        raise InputError(
            f"{label}: the header lacks {', '.join(missing)} (found: {found_names}). "
            f"Include the columns {', '.join(required[:12])}, and save text as UTF-8."
        )
    keys = {name: normalize_name(name) for name in (*required, *optional)}
    if repeated := [name for name, key in keys.items() if header.names.count(key) > 1]:
        raise InputError(f"{label}: more than one column maps to {repeated[0]}. Keep one.")
    return {name: header.names.index(key) for name, key in keys.items() if key in header.names}


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    keep_other_columns: bool = False,
    expected_names: Sequence[str] = (),
) -> pd.DataFrame:
    """Read the `required` and `optional` columns as stripped strings, indexed by line number.

    `aliases` maps other spellings to column names. Title rows, empty rows and repeats of the
    header are skipped. With `keep_other_columns`, the other columns get normalized names.
    The header is the row with the most `expected_names`, which by default are `required`.
    """
    import pandas as pd

    aliases = aliases or {}
    read_rows = (
        _read_workbook_rows if path.suffix.lower() in (".xlsx", ".xlsm") else _read_text_rows
    )
    try:
        _check_size(path, path.stat().st_size)
        header, rows = read_rows(path, expected_names or required, aliases)
        header_row = next((row for row in rows if row[0] == header.line), (header.line, []))
        indices = find_column_indices(header, required, optional, str(path))
        for index, name in enumerate(header.names if keep_other_columns else ()):
            if name and index not in indices.values():
                if expected_names and name in indices:
                    raise InputError(f"{path}: more than one column is named {name}. Keep one.")
                indices.setdefault(name, index)
        records = {
            line: [row[index].strip() for index in indices.values()]
            for line, row in _iterate_data_rows(path, header, chain([header_row], rows))
        }
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Check the path.") from None
    except (csv.Error, EOFError, zlib.error) as error:
        raise InputError(
            f"{path}: not readable as a table ({error}). Save it as CSV UTF-8 or as .xlsx."
        ) from None
    if not records:
        raise InputError(f"{path}: there are no rows below the header. Add the data.")
    table = pd.DataFrame(records.values(), pd.Index(records, name="line"), list(indices), "str")
    headings = dict(zip(header.names, map(str.strip, header_row[1]), strict=False))
    table.attrs = {"label": str(path), "delimiter": header.delimiter, "headings": headings}
    return table


def normalize_ids(table: pd.DataFrame, column: str) -> pd.Series:
    """Normalize letter case and leading zeros, which vary with data entry and spreadsheets."""
    reject_rows(
        table, column, table[column].str.lower().isin(MISSING_VALUES), "is missing. Fill it in"
    )
    text = (
        table[column]
        .str.normalize("NFKC")
        .str.upper()
        .str.rstrip(".")
        .str.replace(r"\s+", " ", regex=True)
    )
    return text.str.replace(r"^0*([0-9]+?)(?:\.0)?$", r"\1", regex=True)


def _select_best_header(headers: Iterable[Header], expected_names: Iterable[str]) -> Header:
    names = set(map(normalize_name, expected_names))
    return max(
        headers,
        key=lambda header: (len(names.intersection(header.names)), any(header.names)),
        default=Header(0, [], ","),
    )


def _iterate_data_rows(path: Path, header: Header, rows: NumberedRows) -> NumberedRows:
    width = len(header.names)
    header_row = None
    for line, row in rows:
        if line == header.line:
            header_row = row
        if line <= header.line or not "".join(row).strip():
            continue
        if len(row) > width and "".join(row[width:]).strip():
            raise InputError(
                f"{path}, line {line}: {len(row)} values, but the header has {width}. "
                "Quote any value that contains the delimiter."
            )
        if row != header_row:
            yield line, row + [""] * (width - len(row))


def _read_text_rows(
    path: Path, expected_names: Sequence[str], aliases: Mapping[str, str]
) -> tuple[Header, NumberedRows]:
    # Non-UTF-8 bytes occur only in labels. Escaping them keeps distinct labels distinct.
    open_file: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with open_file(path, "rt", encoding="utf-8-sig", errors="backslashreplace") as file:
        text = io.StringIO(content := file.read(MAX_TABLE_BYTES + 1))
    _check_size(path, len(content))
    header = find_header(text, expected_names, aliases)
    text.seek(0)
    reader = csv.reader(
        islice(text, max(header.line - 1, 0), None),
        delimiter=header.delimiter,
        skipinitialspace=True,
    )

    def iterate_rows() -> NumberedRows:
        line = header.line
        for row in reader:
            next_line = header.line + reader.line_num
            # An unclosed quote absorbs the following rows.
            if next_line > line + 1 and any(
                part.count(header.delimiter) >= len(header.names) - 1
                for cell in row
                for part in cell.split("\n")[1:]
            ):
                raise InputError(f"{path}, line {line}: a quote is not closed. Close or remove it.")
            yield line, row
            line = next_line

    return header, iterate_rows()


def _read_workbook_rows(
    path: Path, expected_names: Sequence[str], aliases: Mapping[str, str]
) -> tuple[Header, NumberedRows]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(entry.file_size for entry in archive.infolist()))
        with path.open("rb") as file:
            sheets = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs write incorrect dimensions
                sheets[sheet.title] = [list(map(_format_cell, row)) for row in sheet.values]
    except (zipfile.BadZipFile, KeyError, ValueError, ParseError) as error:
        raise InputError(f"{path}: not a readable workbook ({error}). Save it again.") from None
    headers = {
        title: _select_best_header(
            (
                Header(n, normalize_header(row, aliases), "")
                for n, row in enumerate(rows[:MAX_TITLE_ROWS], 1)
            ),
            expected_names,
        )
        for title, rows in sheets.items()
    }
    header = _select_best_header(headers.values(), expected_names)
    names = set(map(normalize_name, expected_names)).intersection(header.names)
    matching_titles = [title for title in sheets if names <= set(headers[title].names)]
    if names and len(matching_titles) > 1:
        raise InputError(
            f"{path}: the sheets {matching_titles} all have the required columns. Keep one."
        )
    title = next(title for title in sheets if headers[title] is header)
    return header, ((n, row[: len(header.names)]) for n, row in enumerate(sheets[title], 1))


def _format_cell(value: object) -> str:
    return "" if value is None else str(value).removesuffix(" 00:00:00")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(
            f"{path}: a table may be at most {MAX_TABLE_BYTES >> 20} MiB. Remove unused columns."
        )
