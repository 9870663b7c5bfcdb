"""Reads the release's routes, runs and counts line by line, marking malformed lines."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from birdint_models.engine.queries import escape_glob, read_sql
from birdint_models.engine.step import BuildContext
from birdint_models.errors import InputError
from birdint_models.io.archives import Member
from birdint_models.io.table_reader import Header, find_column_indices
from birdint_models.sources.bbs.release import (
    Release,
    format_short_label,
    read_header,
    read_line_blocks,
)

MAX_MALFORMED_FRACTION = 0.01  # of a file's rows
MALFORMED_ROWS_ALLOWED = 3  # regardless of the fraction, which one row can exceed in a small file
_BLANK_CHARACTERS = ' \t\f,;|"\x1a'  # 0x1A is the end-of-file marker of DOS


class Field(NamedTuple):
    name: str
    minimum: float = 0
    maximum: float = 10**9
    is_integer: bool = True
    is_required: bool = True

    def format_cast(self) -> str:
        """SQL that converts the column's text to a number, or to null."""
        # Only coordinates can have a decimal comma, so a count of 1,000 is invalid, not 1.
        text = self.name if self.is_integer else f"replace({self.name}, ',', '.')"
        number = f"try_cast({text} as double)"
        if self.maximum == 1:  # R writes a flag as TRUE or FALSE
            return f"coalesce({number}, try_cast(trim({text}) as boolean)::double)"
        return number

    def format_check(self) -> str:
        """SQL that is true if the converted column is valid."""
        in_range = f"{self.name} between {self.minimum} and {self.maximum}"
        return f"{in_range} and {self.name} = floor({self.name})" if self.is_integer else in_range


_ROUTE_KEY_FIELDS = (
    Field("CountryNum", 0, 999),
    Field("StateNum", 0, 999),
    Field("Route", 0, 99_999),
)
_RUN_KEY_FIELDS = (*_ROUTE_KEY_FIELDS, Field("RPID"), Field("Year", 1900, 2100))

ROUTE_FIELDS = (
    *_ROUTE_KEY_FIELDS,
    Field("Latitude", 5, 85, is_integer=False),
    Field("Longitude", -180, 180, is_integer=False),
    Field("RouteTypeID", is_required=False),
)
RUN_FIELDS = (
    *_RUN_KEY_FIELDS,
    Field("ObsN"),
    Field("RunType", 0, 1),
    Field("Month", 1, 12, is_required=False),
    Field("Day", 1, 31, is_required=False),
    Field("TotalSpp", is_required=False),
)


def list_count_fields(release: Release) -> tuple[Field, ...]:
    count_names = [f"Stop{n}" for n in range(1, 51)] if release.is_stop_level else ["SpeciesTotal"]
    return (*_RUN_KEY_FIELDS, Field("AOU"), *(Field(name, 0, 10**7) for name in count_names))


def locate_fields(file: Member, fields: Sequence[Field]) -> tuple[Header, dict[str, int]]:
    """Return the file's header and the column index of each of `fields` that is present."""
    header = read_header(file)
    required = [field.name for field in fields if field.is_required]
    optional = [field.name for field in fields if not field.is_required]
    return header, find_column_indices(header, required, optional, file.label)


def scan_table(
    build: BuildContext, source: str, files: Sequence[Member], fields: Sequence[Field]
) -> None:
    """Write the step's table: `sql/<name>.sql`, applied to the `fields` of each of `files`."""
    paths = [build.scratch_directory / f"{index}.parquet" for index in range(len(files))]
    n_rows = n_malformed = 0
    for file, path in zip(files, paths, strict=True):
        _convert_to_parquet(build, file, fields, path)
        n_file_rows, n_file_malformed = _check_malformed(build, file, path)
        n_rows += n_file_rows
        n_malformed += n_file_malformed
    if n_rows == n_malformed:
        suffix = " or in any other count file" if len(files) > 1 else ""
        raise InputError(f"{files[0].label}: no usable row in it{suffix}. Download it again.")
    build.record_filter(source, "well formed", n_rows, n_rows - n_malformed)
    build.write_sql("stg_bbs_files", paths=list(map(escape_glob, paths)))


def _convert_to_parquet(
    build: BuildContext, file: Member, fields: Sequence[Field], target: Path
) -> None:
    header, indices = locate_fields(file, fields)
    csv_path = target.with_suffix(".csv")
    _extract_records(file, header, csv_path)
    name_by_index = {index: name for name, index in indices.items()}
    names = [name_by_index.get(index, f"unused_{index}") for index in range(len(header.names))]
    absent_names = [field.name for field in fields if field.name not in indices]  # read as null
    build.execute_statement(
        f"copy (with stg_bbs_fields as ({_format_fields_query(fields)}) "
        f"{read_sql(build.step.name)}) to $target",
        target=str(target),
        path=escape_glob(csv_path),
        file=format_short_label(file, build.partition.settings.data.bbs),
        delimiter=header.delimiter,
        columns={"line_number": "integer"}
        | dict.fromkeys(["problem", *names, *absent_names], "varchar"),
    )
    csv_path.unlink()


def _format_fields_query(fields: Sequence[Field]) -> str:
    """The records with each of `fields` as a valid number or null, and their first problem."""
    casts = ", ".join(f"{field.format_cast()} as {field.name}" for field in fields)
    checks = ", ".join(f"if({f.format_check()}, {f.name}, null) as {f.name}" for f in fields)
    problems = ", ".join(
        f"if({field.name} is null, '{field.name} is missing or not valid', null)"
        for field in fields
        if field.is_required
    )
    return f"""
        with parsed as (select * replace ({casts}) from ({read_sql("stg_bbs_records")})),
        validated as (select * replace ({checks}) from parsed)
        select * replace (coalesce(problem, {problems}) as problem) from validated
    """


def _extract_records(file: Member, header: Header, target: Path) -> None:
    """Write each data line as one valid CSV record, after its line number and any width error.

    Given the file itself, `read_csv` would number only rejected records, discard their values, and
    merge or drop the lines below an unclosed quote.
    """
    delimiter, width = header.delimiter, len(header.names)
    min_width = max(number for number, name in enumerate(header.names, 1) if name)
    with target.open("w", encoding="utf-8", newline="") as output:
        writer = csv.writer(output, delimiter=delimiter, lineterminator="\n")
        for first_line, lines in read_line_blocks(file):
            if lines[-1][:1].isdigit() and lines[-1].count(delimiter) + 1 < min_width:
                raise InputError(
                    f"{file.label}: the file is truncated in the middle of line "
                    f"{first_line + len(lines) - 1:,}. Download it again."
                )
            for number, line in enumerate(lines, first_line):
                if number <= header.line or not line.strip(_BLANK_CHARACTERS):
                    continue
                if line.count(delimiter) == width - 1 and '"' not in line:
                    output.write(f"{number}{delimiter}{delimiter}{line}\n")
                    continue
                cells = _split_line(line, delimiter)
                is_valid = len(cells) >= min_width and not "".join(cells[width:]).strip()
                problem = "" if is_valid else f"{len(cells)} fields under a header of {width}"
                writer.writerow([number, problem, *cells[:width]])


def _split_line(line: str, delimiter: str) -> list[str]:
    if line.count('"') % 2:  # an unclosed quote would absorb the remaining fields
        return [cell.strip(' "') for cell in line.split(delimiter)]
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _check_malformed(build: BuildContext, file: Member, path: Path) -> tuple[int, int]:
    [(n_rows, n_malformed, examples)] = build.execute_query(
        "audit_bbs_file_problems", path=escape_glob(path)
    ).fetchall()
    if n_malformed:
        summary = f"{file.label}: {n_malformed:,} of {n_rows:,} rows are malformed ({examples})"
        if n_malformed > max(MAX_MALFORMED_FRACTION * n_rows, MALFORMED_ROWS_ALLOWED):
            raise InputError(
                f"{summary}, above the limit of {MAX_MALFORMED_FRACTION:.0%}. "
                "Correct them, or download the file again."
            )
        build.log.warning(f"{summary}. They are excluded, and listed in bbs_malformed_rows.")
    return n_rows, n_malformed
