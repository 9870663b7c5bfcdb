"""Table checks derived from a step's declaration: key uniqueness and column constraints."""

from dataclasses import dataclass
from typing import Any

import duckdb

from birdint_models.engine.step import Step

PREVIEW_ROW_COUNT = 10


@dataclass(frozen=True)
class CheckViolation:
    check_name: str
    row_count: int
    example_rows: list[dict[str, Any]]


class CheckError(Exception):
    """A built table violates its step's checks, and was not stored."""

    def __init__(self, step: Step, violations: list[CheckViolation]) -> None:
        details = map(_format_violation, violations)
        super().__init__(f"{step.name} fails its checks: {'; '.join(details)}")
        self.violations = violations


def _format_violation(violation: CheckViolation) -> str:
    example = f", such as {violation.example_rows[0]}" if violation.example_rows else ""
    return f"{violation.check_name} ({violation.row_count} rows{example})"


def build_check_queries(step: Step) -> dict[str, str]:
    """Map each check name to a query for the violating rows of the view `checked`."""
    queries = {}
    if step.key:
        key_columns = ", ".join(f'"{name}"' for name in step.key)
        queries["key_is_unique"] = (
            f"select {key_columns}, count(*) as copies from checked "
            f"group by {key_columns} having copies > 1"
        )
    if conditions := " and ".join(
        f"({column.constraint})" for column in step.columns if column.constraint
    ):
        queries["values_are_in_range"] = f"from checked where not ({conditions})"
    return queries


def enforce_checks(step: Step, table: duckdb.DuckDBPyRelation) -> None:
    violations = []
    for check_name, query in build_check_queries(step).items():
        violating_rows = table.query("checked", query)
        assert violating_rows is not None
        [(row_count,)] = violating_rows.count("*").fetchall()
        if row_count:
            example_rows = [] if step.has_survey_rows else fetch_first_rows(violating_rows)
            violations.append(CheckViolation(check_name, row_count, example_rows))
    if violations:
        raise CheckError(step, violations)


def fetch_first_rows(table: duckdb.DuckDBPyRelation) -> list[dict[str, Any]]:
    return [
        dict(zip(table.columns, row, strict=True))
        for row in table.limit(PREVIEW_ROW_COUNT).fetchall()
    ]
