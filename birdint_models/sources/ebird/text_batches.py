"""Streams an eBird file as Arrow batches of text, decompressing and parsing concurrently."""

import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from typing import IO

import numpy as np
import pyarrow as pa

from birdint_models.errors import InputError
from birdint_models.sources.ebird import tsv_scanner
from birdint_models.sources.ebird.downloads import (
    MAX_LINE_BYTES,
    OPTIONAL_COLUMNS,
    REQUIRED_COLUMNS,
    EbirdFile,
    FileKind,
    create_line_length_error,
)
from birdint_models.sources.ebird.limits import DEFAULT_MONTHS
from birdint_models.sources.ebird.tsv_scanner import END, LINE_NUMBER, N_TABS, START, STATUS

BLOCK_BYTES = 2 * 2**20
BATCH_ROWS = 16_384
# A block, the rest of its last line, a newline and padding for vector loads.
_BUFFER_BYTES = BLOCK_BYTES + MAX_LINE_BYTES + 2 + tsv_scanner.VECTOR_BYTES
MALFORMED_ROWS_ALLOWED = 5  # regardless of the fraction
MAX_MALFORMED_FRACTION = 0.01
_EARLY_ABORT_MALFORMED_ROWS = 20_000
# Recover these fields from a misaligned row, so that its checklist does not become a false zero.
_RECOVERY_PATTERNS = {
    "sampling_event_identifier": re.compile(r"\t(S\d{1,18})\t"),
    "scientific_name": re.compile(r"\t([A-Z][a-z]+ [a-z]+)\t"),
}


def create_text_schema(kind: FileKind) -> pa.Schema:
    string_columns = ("file", "problem", *REQUIRED_COLUMNS[kind], *OPTIONAL_COLUMNS[kind])
    return pa.schema(
        [("line", pa.int64()), *((name, pa.large_string()) for name in string_columns)]
    )


def exceeds_malformed_limit(n_malformed: int, n_rows: int) -> bool:
    return n_malformed > max(MALFORMED_ROWS_ALLOWED, MAX_MALFORMED_FRACTION * n_rows)


def create_malformed_file_error(
    file: EbirdFile, n_malformed: int, n_rows: int, line: int, problem: str
) -> InputError:
    return InputError(
        f"{file.member.label}: {n_malformed:,} of {n_rows:,} rows are malformed, above the limit "
        f"of {MAX_MALFORMED_FRACTION:.0%} (line {line:,}: {problem}). Use the file as eBird "
        "delivered it, not a copy saved by a spreadsheet."
    )


class _FieldBuffer:
    """Accumulates the selected fields of kept lines across blocks, up to one batch."""

    def __init__(self, columns: tsv_scanner.Integers) -> None:
        self.columns, self.n_rows = columns, 0
        self._column_capacity = 2 * _BUFFER_BYTES
        # Only the pages that are written become resident.
        self._characters = np.empty(len(columns) * self._column_capacity, np.uint8)
        max_rows = BATCH_ROWS + _BUFFER_BYTES // len("YYYY-MM-DD")
        self._offsets = np.empty((len(columns), max_rows), np.int64)
        self._offsets[:, 0] = 0
        self._line_numbers: list[tsv_scanner.Integers] = []

    @property
    def is_full(self) -> bool:
        max_column_bytes = int(self._offsets[:, self.n_rows].max())
        return self.n_rows >= BATCH_ROWS or max_column_bytes > _BUFFER_BYTES

    def append_lines(self, text: tsv_scanner.Bytes, lines: tsv_scanner.Integers) -> None:
        offsets = self._offsets[:, self.n_rows :]
        tsv_scanner.extract_fields(text, lines, self.columns, offsets, self._characters)
        self._line_numbers.append(lines[:, LINE_NUMBER].copy())
        self.n_rows += len(lines)

    def flush_arrays(self) -> tuple[tsv_scanner.Integers, list[pa.Array]]:
        """Return copies of the line numbers and of each column, and reset the buffer."""
        arrays = [
            _create_string_array(
                offsets[: self.n_rows + 1].copy(), characters[: offsets[self.n_rows]].copy()
            )
            for offsets, characters in zip(
                self._offsets, self._characters.reshape(-1, self._column_capacity), strict=True
            )
        ]
        line_numbers, self._line_numbers, self.n_rows = np.concatenate(self._line_numbers), [], 0
        return line_numbers, arrays


class FileReader:
    """Yields a file's kept and malformed lines, and counts all lines by status."""

    def __init__(self, file: EbirdFile, months: Collection[int] = DEFAULT_MONTHS) -> None:
        self.file, self._month_mask = file, sum(1 << month for month in months)
        self.status_counts = np.zeros(tsv_scanner.KEPT + 1, np.int64)
        self._schema = create_text_schema(file.kind)

    @property
    def n_rows(self) -> int:
        return int(self.status_counts.sum() - self.status_counts[tsv_scanner.BLANK])

    def read_batches(self) -> Iterator[pa.RecordBatch]:
        header = self.file.header
        date_column, country_column = map(header.index, ("observation_date", "country_code"))
        layout = (
            len(header),
            self.file.min_field_count,
            date_column,
            country_column,
            self._month_mask,
        )
        used_columns = set(header).intersection(
            REQUIRED_COLUMNS[self.file.kind] + OPTIONAL_COLUMNS[self.file.kind]
        )
        fields = _FieldBuffer(np.array(sorted(map(header.index, used_columns))))
        line_index = np.empty((_BUFFER_BYTES // 2, N_TABS + 1), np.int64)
        with self.file.member.open() as stream:
            stream.readline(MAX_LINE_BYTES + 1)
            for text, size, lacks_final_newline in _read_blocks(stream):
                n_lines = tsv_scanner.classify_lines(
                    text, size, layout, self.status_counts, line_index
                )
                lines = line_index[:n_lines]
                is_truncated = lacks_final_newline and self._is_last_line_short(text, size)
                if is_truncated or not (lines[:, STATUS] == tsv_scanner.KEPT).all():
                    is_kept = lines[:, STATUS] == tsv_scanner.KEPT
                    malformed, lines = lines[~is_kept], lines[is_kept]
                    self._check_integrity(malformed, is_truncated)
                    yield self._build_malformed_batch(text, malformed)
                fields.append_lines(text, lines)
                if fields.is_full:
                    yield self._build_kept_batch(fields)
        if fields.n_rows:
            yield self._build_kept_batch(fields)

    def _is_last_line_short(self, text: tsv_scanner.Bytes, size: int) -> bool:
        """Check an unterminated last line. It may be trimmed only if earlier lines are."""
        *earlier, last = bytes(text[:size]).rsplit(b"\n", 101)[-101:-1]
        widths = [line.count(b"\t") + 1 for line in earlier if line.strip()]
        is_trimmed = min(widths, default=len(self.file.header)) < len(self.file.header)
        min_width = self.file.min_field_count if is_trimmed else len(self.file.header)
        return bool(last.strip()) and last.count(b"\t") + 1 < min_width

    def _build_kept_batch(self, fields: _FieldBuffer) -> pa.RecordBatch:
        line_numbers, arrays = fields.flush_arrays()
        names = [self.file.header[column] for column in fields.columns]
        return self._build_batch(line_numbers, dict(zip(names, arrays, strict=True)))

    def _check_integrity(self, lines: tsv_scanner.Integers, is_truncated: bool) -> None:
        if self.status_counts[tsv_scanner.TOO_LONG]:
            raise create_line_length_error(
                self.file.member, lines[lines[:, STATUS] == tsv_scanner.TOO_LONG][0, LINE_NUMBER]
            )
        if is_truncated:
            raise InputError(
                f"{self.file.member.label}: the file is truncated: it ends in the middle of line "
                f"{1 + self.status_counts.sum():,}. Download or extract it again."
            )
        n_malformed = int(
            self.status_counts[tsv_scanner.WRONG_WIDTH] + self.status_counts[tsv_scanner.BAD_DATE]
        )
        if n_malformed > _EARLY_ABORT_MALFORMED_ROWS and exceeds_malformed_limit(
            n_malformed, self.n_rows
        ):
            line, problem = lines[0, LINE_NUMBER], self._describe_problem(lines[0, STATUS])
            raise create_malformed_file_error(self.file, n_malformed, self.n_rows, line, problem)

    def _build_malformed_batch(
        self, text: tsv_scanner.Bytes, lines: tsv_scanner.Integers
    ) -> pa.RecordBatch:
        rows = [bytes(text[line[START] : line[END]]).decode(errors="replace") for line in lines]
        fields = {
            name: [match and match[1] for match in map(pattern.search, rows)]
            for name, pattern in _RECOVERY_PATTERNS.items()
        }
        fields["problem"] = [self._describe_problem(status) for status in lines[:, STATUS]]
        arrays = {name: pa.array(values, pa.large_string()) for name, values in fields.items()}
        return self._build_batch(lines[:, LINE_NUMBER].copy(), arrays)

    def _build_batch(
        self, line_numbers: tsv_scanner.Integers, fields: dict[str, pa.Array]
    ) -> pa.RecordBatch:
        # Built from buffers, since converting Python values would import pandas.
        n_rows, name = len(line_numbers), self.file.name.encode(errors="replace")
        fields["line"] = pa.Array.from_buffers(
            pa.int64(), n_rows, [None, pa.py_buffer(line_numbers)]
        )
        fields["file"] = _create_string_array(np.arange(n_rows + 1) * len(name), name * n_rows)
        nulls = pa.nulls(n_rows, pa.large_string())
        arrays = [fields.get(name, nulls) for name in self._schema.names]
        return pa.RecordBatch.from_arrays(arrays, schema=self._schema)

    def _describe_problem(self, status: int) -> str:
        if status == tsv_scanner.BAD_DATE:
            return "OBSERVATION DATE is not YYYY-MM-DD"
        return f"not the header's {len(self.file.header)} fields"


def _create_string_array(
    offsets: tsv_scanner.Integers, characters: tsv_scanner.Bytes | bytes
) -> pa.Array:
    buffers = pa.py_buffer(offsets), pa.py_buffer(characters)
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers)


def _read_blocks(stream: IO[bytes]) -> Iterator[tuple[tsv_scanner.Bytes, int, bool]]:
    """Yield a buffer of complete lines, its size, and whether a final newline was appended."""
    buffers = cycle([np.zeros(_BUFFER_BYTES, np.uint8) for _ in range(2)])

    def fill_buffer(text: tsv_scanner.Bytes) -> tuple[tsv_scanner.Bytes, int, bool]:
        size = stream.readinto(text[:BLOCK_BYTES].data)  # type: ignore[attr-defined]
        line_remainder = stream.readline(MAX_LINE_BYTES + 1)
        text[size : size + len(line_remainder)] = np.frombuffer(line_remainder, np.uint8)
        size += len(line_remainder)
        lacks_final_newline = bool(size and text[size - 1] != ord("\n"))
        text[size] = ord("\n")
        return text, size + lacks_final_newline, lacks_final_newline

    with ThreadPoolExecutor(1) as executor:
        next_block = executor.submit(fill_buffer, next(buffers))
        while (block := next_block.result())[1]:
            next_block = executor.submit(fill_buffer, next(buffers))
            yield block
