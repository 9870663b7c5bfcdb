"""Records the row counts before and after each filter in a sequence."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from birdint_models.engine.step import BuildContext


class FilterCount(NamedTuple):
    filter_name: str
    rows_in: int
    rows_out: int


def audit_filters(
    build: BuildContext, source: str, table: str, filter_names: Sequence[str]
) -> list[FilterCount]:
    """Record the filter counts of `table`.

    Its `failed_filter` column holds the first of `filter_names` that a row fails, or null.
    """
    failure_counts = dict(
        build.connection.table(table)
        .aggregate("failed_filter, count(*)", "failed_filter")
        .fetchall()
    )
    assert set(failure_counts) <= {*filter_names, None}, (
        f"{table}.failed_filter has values outside {filter_names}"
    )
    removed_counts = {
        filter_name: failure_counts.get(filter_name, 0) for filter_name in filter_names
    }
    return audit_removals(build, source, sum(failure_counts.values()), removed_counts)


def audit_removals(
    build: BuildContext, source: str, row_count: int, removed_counts: Mapping[str, int]
) -> list[FilterCount]:
    """`removed_counts` maps each filter name, in order, to the rows that first fail it."""
    filter_counts = []
    for filter_name, removed_count in removed_counts.items():
        filter_counts.append(FilterCount(filter_name, row_count, row_count - removed_count))
        build.record_filter(source, *filter_counts[-1])
        row_count -= removed_count
    return filter_counts
