"""Redacts survey rows from event logs written by Birdint 0.1.0, preserving all other data."""

import json
import re
import sqlite3
from contextlib import AbstractContextManager, closing
from typing import Any

import dagster as dg
import sqlalchemy

from birdint_models.engine.step import SURVEY_ID_COLUMNS
from birdint_models.pipeline import STEPS

MIGRATION_KEY = "birdint/survey_rows_removed"
JSON_COLUMNS = {
    "event_logs": "event",
    "asset_keys": "last_materialization",
    "asset_check_executions": "evaluation_event",
}
_PRIVATE_ASSET_PATTERN = "|".join(step.name for step in STEPS if step.has_survey_rows)
_CHECKLIST_IDS_PATTERN = re.compile(r"(in no sampling file), such as S[S\d, ]+")
_EXAMPLE_ROW_PATTERN = re.compile(r"(\(\d+ rows), such as \{.*?\}\)")


def redact_survey_rows(instance: dg.DagsterInstance) -> None:
    """Runs once per instance. Dagster can delete runs but not edit them, hence the SQL."""
    storage: Any = instance.event_log_storage
    if instance.is_ephemeral or instance.daemon_cursor_storage.get_cursor_values({MIGRATION_KEY}):
        return
    _redact_database(storage.index_connection())
    for run_id in instance.get_run_ids() if storage.is_run_sharded else ():
        _redact_database(storage.run_connection(run_id))
    instance.daemon_cursor_storage.set_cursor_values({MIGRATION_KEY: "true"})


def _redact_database(connection_context: AbstractContextManager[sqlalchemy.Connection]) -> None:
    substrings = [*(f'"{column}": ' for column in SURVEY_ID_COLUMNS), ", such as "]
    updated_count = 0
    with connection_context as connection:
        url = connection.engine.url
        for table_name in JSON_COLUMNS.keys() & sqlalchemy.inspect(connection).get_table_names():
            id_column = sqlalchemy.column("id", sqlalchemy.Integer)
            json_column = sqlalchemy.column(JSON_COLUMNS[table_name], sqlalchemy.Text)
            table = sqlalchemy.table(table_name, id_column, json_column)
            is_candidate = sqlalchemy.or_(
                *(json_column.contains(substring) for substring in substrings)
            )
            for row_id, event_json in connection.execute(table.select().where(is_candidate)).all():
                event = json.loads(event_json)
                if (
                    re.search(_PRIVATE_ASSET_PATTERN, event_json)
                    and (redacted := _redact_json(event)) != event
                ):
                    values = {json_column.name: json.dumps(redacted)}
                    connection.execute(table.update().where(id_column == row_id).values(values))
                    updated_count += 1
    if updated_count and url.get_backend_name() == "sqlite":
        # Free pages and the write-ahead log still contain the unredacted text.
        with closing(sqlite3.connect(str(url.database), timeout=60)) as database:
            database.executescript("vacuum; pragma wal_checkpoint(truncate)")


def _redact_json(value: Any) -> Any:
    match value:
        case {"records": [{"data": dict() as row}, *_]} if SURVEY_ID_COLUMNS & row.keys():
            return value | {"records": []}
        case dict():
            return {key: _redact_json(item) for key, item in value.items()}
        case list():
            return [_redact_json(item) for item in value]
        case str():
            return _EXAMPLE_ROW_PATTERN.sub(r"\1)", _CHECKLIST_IDS_PATTERN.sub(r"\1", value))
    return value
