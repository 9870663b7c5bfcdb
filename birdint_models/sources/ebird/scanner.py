"""Scans all files of one kind in a single pass, from compressed text to a typed table."""

import calendar
from collections.abc import Iterator

import pyarrow as pa

from birdint_models.engine.queries import escape_glob
from birdint_models.engine.step import BuildContext
from birdint_models.sources.ebird import tsv_scanner
from birdint_models.sources.ebird.audit import audit_ebird_filters
from birdint_models.sources.ebird.downloads import FileKind, filter_by_kind, find_files
from birdint_models.sources.ebird.limits import list_scan_months, record_scan_months
from birdint_models.sources.ebird.text_batches import (
    FileReader,
    create_malformed_file_error,
    create_text_schema,
    exceeds_malformed_limit,
)


def scan_files(build: BuildContext, kind: FileKind) -> None:
    directory = build.partition.settings.data.ebird
    assert directory is not None
    record_scan_months(build.partition)
    months = list_scan_months(build.partition)
    readers = [FileReader(file, months) for file in filter_by_kind(find_files(directory), kind)]
    _write_rows(build, kind, readers)
    n_malformed = _report_malformed(build, readers)
    status_counts = sum(reader.status_counts for reader in readers)
    assert not isinstance(status_counts, int)
    removed = {
        "well formed": n_malformed,
        f"in {' or '.join(calendar.month_name[n] for n in months)}": status_counts[
            tsv_scanner.OTHER_MONTH
        ],
        "in the US or Canada": status_counts[tsv_scanner.OTHER_COUNTRY],
    }
    audit_ebird_filters(build, f"{kind} rows", sum(reader.n_rows for reader in readers), removed)


def _write_rows(build: BuildContext, kind: FileKind, readers: list[FileReader]) -> None:
    errors: list[Exception] = []

    def read_batches() -> Iterator[pa.RecordBatch]:
        try:
            for reader in readers:
                build.log.info("Scanning %s", reader.file.member.label)
                yield from reader.read_batches()
        except Exception as error:  # DuckDB would replace it with its own exception type
            errors.append(error)

    stream = pa.RecordBatchReader.from_batches(create_text_schema(kind), read_batches())
    build.connection.register("ebird_text", stream)
    build.execute_statement("set preserve_insertion_order = false")
    build.write_sql()
    if errors:
        raise errors[0]


def _report_malformed(build: BuildContext, readers: list[FileReader]) -> int:
    by_name = {reader.file.name: reader for reader in readers}
    malformed_counts = build.execute_query(
        "audit_ebird_malformed_counts", path=escape_glob(build.target)
    ).fetchall()
    for name, n_malformed, lines, first_problem in malformed_counts:
        reader = by_name[name]
        if exceeds_malformed_limit(n_malformed, reader.n_rows):
            raise create_malformed_file_error(
                reader.file, n_malformed, reader.n_rows, lines[0], first_problem
            )
        build.log.warning(
            "%s: excluded %d malformed rows, first at line %s. See ebird_malformed_rows.",
            reader.file.member.label,
            n_malformed,
            ", ".join(map(str, lines)),
        )
    return sum(n_malformed for _, n_malformed, *_ in malformed_counts)
