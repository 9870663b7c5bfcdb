"""Dagster's SQLite event log with a persistent connection pool.

The base class creates an engine, opens the file and syncs it for every event, which takes longer
than most steps. Dagster has no setting to change this, hence the subclass.
"""

import os
from contextlib import AbstractContextManager
from functools import cached_property

import dagster as dg
import sqlalchemy
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage


class EventLog(ConsolidatedSqliteEventLogStorage):
    @cached_property
    def _engine(self) -> sqlalchemy.Engine:
        url = sqlalchemy.URL.create("sqlite", database=self.get_db_path())
        engine = sqlalchemy.create_engine(url, connect_args={"timeout": 30}, max_overflow=-1)
        # With synchronous = NORMAL, power loss can drop recent events but not corrupt the log.
        sqlalchemy.event.listen(engine, "connect", lambda c, _: c.execute("pragma synchronous = 1"))
        return engine

    def _connect(self) -> AbstractContextManager[sqlalchemy.Connection]:  # type: ignore[override]
        return self._engine.begin()

    def store_event(self, event: dg.EventLogEntry) -> None:
        super().store_event(event)
        # The UI watches this file's mtime, but events are written to the write-ahead log.
        os.utime(self.get_db_path())

    def dispose(self) -> None:
        super().dispose()
        self._engine.dispose()
