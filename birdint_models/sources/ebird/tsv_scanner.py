"""Validates every line of a block of text, and extracts selected fields of the season's lines.

A CSV parser spends its time on the nine lines in ten that the study discards. Here such a line
costs a count of its tabs, 64 bytes at a time, and a check of its date and country.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from birdint_models.sources.ebird.downloads import COUNTRIES, MAX_LINE_BYTES

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

VECTOR_BYTES = 64  # a block needs this many readable bytes after its last line
# Line statuses, which are also the indices of `status_counts`.
BLANK, WRONG_WIDTH, BAD_DATE, TOO_LONG, OTHER_MONTH, OTHER_COUNTRY, KEPT = range(7)
STATUS, LINE_NUMBER, START, END, N_TABS = range(5)  # the columns of `line_index`

_TAB, _NEWLINE, _RETURN, _DASH, _ZERO = b"\t\n\r-0"
_COUNTRY_KEYS = tuple(int.from_bytes(code.encode()) for code in COUNTRIES)
_VECTOR = ir.VectorType(ir.IntType(8), VECTOR_BYTES)
vector_operation: Any = intrinsic  # numba's annotations count the typing context as an argument
# Nothing here allocates, and counting references would cost several atomic operations a line.
inlined = njit(forceinline=True, _nrt=False)  # type: ignore[call-overload]
kernel = njit(nogil=True, cache=True, _nrt=False)  # type: ignore[call-overload]


def _get_vector_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any
) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


@vector_operation
def _match_byte(_: Any, text: Any, offset: Any, byte: Any) -> Any:
    """Return a 64-bit mask with bit i set where `text[offset + i] == byte`."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = builder.load(_get_vector_pointer(context, builder, text, *arguments[:2]), align=1)
        broadcast = ir.Constant(_VECTOR, None)
        for lane in range(VECTOR_BYTES):
            broadcast = builder.insert_element(broadcast, arguments[2], ir.IntType(32)(lane))
        return builder.bitcast(
            builder.icmp_unsigned("==", vector, broadcast), ir.IntType(VECTOR_BYTES)
        )

    return types.int64(text, types.int64, types.uint8), generate_ir


@vector_operation
def _copy_as_ascii(_: Any, text: Any, offset: Any, target: Any, target_offset: Any) -> Any:
    """Copy 64 bytes, with `?` for those outside ASCII."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = builder.load(_get_vector_pointer(context, builder, text, *arguments[:2]), align=1)
        is_ascii = builder.icmp_signed(">=", vector, ir.Constant(_VECTOR, None))
        ascii_vector = builder.select(
            is_ascii, vector, ir.Constant(_VECTOR, [ord("?")] * VECTOR_BYTES)
        )
        builder.store(
            ascii_vector, _get_vector_pointer(context, builder, target, *arguments[2:]), align=1
        )

    return types.void(text, types.int64, target, types.int64), generate_ir


@vector_operation
def _count_bits(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, masks: builder.ctpop(masks[0])


@vector_operation
def _count_trailing_zeros(_: Any, mask: Any) -> Any:
    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate_ir


@inlined
def _find_line_end(text: Bytes, offset: int) -> tuple[int, int]:
    """Return the offset of the next newline, and the number of tabs before it."""
    n_tabs = 0
    while not _match_byte(text, offset, _NEWLINE):
        n_tabs += _count_bits(_match_byte(text, offset, _TAB))
        offset += VECTOR_BYTES
    newlines = _match_byte(text, offset, _NEWLINE)
    before_newline = ~newlines & (newlines - 1)
    n_tabs += _count_bits(_match_byte(text, offset, _TAB) & before_newline)
    return offset + _count_trailing_zeros(newlines), n_tabs


@inlined
def _skip_fields(text: Bytes, offset: int, n_fields: int) -> int:
    """Return the offset after `n_fields` tabs, which the line must contain."""
    if n_fields == 0:
        return offset
    tabs = _match_byte(text, offset, _TAB)
    while _count_bits(tabs) < n_fields:
        n_fields -= _count_bits(tabs)
        offset += VECTOR_BYTES
        tabs = _match_byte(text, offset, _TAB)
    for _ in range(n_fields - 1):
        tabs &= tabs - 1
    return offset + _count_trailing_zeros(tabs) + 1


@inlined
def _find_field_end(text: Bytes, offset: int) -> int:
    ends = _match_byte(text, offset, _TAB) | _match_byte(text, offset, _NEWLINE)
    while not ends:
        offset += VECTOR_BYTES
        ends = _match_byte(text, offset, _TAB) | _match_byte(text, offset, _NEWLINE)
    end = offset + _count_trailing_zeros(ends)
    return end - 1 if text[end] == _NEWLINE and text[end - 1] == _RETURN else end


@inlined
def _parse_month(text: Bytes, date: int) -> int:
    """Return the month of a field in the form YYYY-MM-DD, else 0."""
    tens, units = int(text[date + 5] - _ZERO), int(text[date + 6] - _ZERO)
    has_dashes = text[date + 4] == _DASH and text[date + 7] == _DASH
    is_date = has_dashes and 0 <= units <= 9 and _find_field_end(text, date) == date + 10
    return 10 * tens + units if is_date else 0


@inlined
def _classify_line(
    text: Bytes, start: int, date_column: int, country_column: int, month_mask: int
) -> int:
    month = _parse_month(text, _skip_fields(text, start, date_column))
    if month < 1 or month > 12:
        return BAD_DATE
    if not month_mask >> month & 1:
        return OTHER_MONTH
    country = _skip_fields(text, start, country_column)
    while text[country] == ord(" "):
        country += 1
    key = (256 * np.int64(text[country]) + np.int64(text[country + 1])) & ~0x2020  # upper case
    return KEPT if key in _COUNTRY_KEYS else OTHER_COUNTRY


@kernel
def classify_lines(
    text: Bytes,
    size: int,
    layout: tuple[int, int, int, int, int],
    status_counts: Integers,
    line_index: Integers,
) -> int:
    """Add the lines of `text[:size]`, which ends in a newline, to `status_counts`.

    Fill `line_index` with the kept and the malformed lines, and return how many there are.
    """
    n_columns, min_field_count, date_column, country_column, month_mask = layout
    line_number = 2  # the header is line 1
    for n_lines in status_counts:
        line_number += n_lines
    n_indexed = start = 0
    while start < size:
        newline, n_tabs = _find_line_end(text, start)
        end = newline - 1 if newline > start and text[newline - 1] == _RETURN else newline
        # A line as delivered ends in a tab, so a short one that does not has been trimmed.
        if end > start and text[end - 1] == _TAB:
            has_valid_width = n_columns - 1 <= n_tabs <= n_columns
        else:
            has_valid_width = min_field_count - 1 <= n_tabs < n_columns
        if newline - start > MAX_LINE_BYTES:
            status = TOO_LONG
        elif n_tabs == end - start:
            status = BLANK
        elif not has_valid_width:
            status = WRONG_WIDTH
        else:
            status = _classify_line(text, start, date_column, country_column, month_mask)
        status_counts[status] += 1
        if status == KEPT or WRONG_WIDTH <= status <= TOO_LONG:
            line_index[n_indexed, STATUS], line_index[n_indexed, LINE_NUMBER] = status, line_number
            line_index[n_indexed, START], line_index[n_indexed, END] = start, end
            line_index[n_indexed, N_TABS] = n_tabs
            n_indexed += 1
        line_number += 1
        start = newline + 1
    return n_indexed


@kernel
def extract_fields(
    text: Bytes, lines: Integers, columns: Integers, offsets: Integers, characters: Bytes
) -> None:
    """Append the lines' fields in the ascending `columns` to one Arrow string array per column.

    Each column has an equal slice of `characters`, filled up to `offsets[column, 0]`. No id, number
    or scientific name has bytes outside ASCII; replacing them leaves valid text in any encoding.
    """
    column_capacity = len(characters) // len(columns)
    for line in range(len(lines)):
        start, column = lines[line, START], 0
        for field in range(len(columns)):
            if columns[field] > lines[line, N_TABS]:
                offsets[field, line + 1] = offsets[field, line]
                continue
            start, column = _skip_fields(text, start, columns[field] - column), columns[field]
            length, n_filled = _find_field_end(text, start) - start, offsets[field, line]
            for n_copied in range(0, length, VECTOR_BYTES):
                _copy_as_ascii(
                    text,
                    start + n_copied,
                    characters,
                    field * column_capacity + n_filled + n_copied,
                )
            offsets[field, line + 1] = n_filled + length
