"""Loads and executes the files in `sql/`, with every value bound as a parameter."""

import glob
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import birdint_sql
import duckdb

OFFLINE_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


@cache
def index_sql_files() -> dict[str, Path]:
    """Map each SQL file's stem, which is unique across subdirectories, to its path."""
    return {path.stem: path for path in Path(birdint_sql.__file__).parent.rglob("*.sql")}


def read_sql(name: str) -> str:
    return index_sql_files()[name].read_text(encoding="utf-8")


def execute_statement(
    connection: duckdb.DuckDBPyConnection, statement: str, parameters: Mapping[str, object]
) -> duckdb.DuckDBPyConnection:
    """Bind only the `parameters` that `statement` references; DuckDB rejects unused ones."""
    parameter_names = connection.extract_statements(statement)[0].named_parameters
    return connection.execute(statement, {name: parameters[name] for name in parameter_names})


def escape_glob(path: Path) -> str:
    """DuckDB interprets `*`, `?` and `[` in a path as glob syntax."""
    return glob.escape(str(path))


@cache
def open_shared_database() -> duckdb.DuckDBPyConnection:
    """For empty tables and previews, which take less time than a database does to open."""
    return duckdb.connect(config=OFFLINE_CONFIG | {"threads": 1})
