"""Keeps each job and the audit trail in a database."""

from collections.abc import Sequence

from jobworker.http import Http
from jobworker.job import Record
from jobworker.sinks.base import Sink
from jobworker.sinks.sql.settings import SqlSettings


class SqlSink(Sink[SqlSettings]):
    Settings = SqlSettings

    def __init__(self, settings: SqlSettings, namespace: str) -> None:
        # Each process that loads the config imports this module, but only a worker needs SQLAlchemy.
        from jobworker.sinks.sql.database import Database

        self.settings, self.namespace, self._database = settings, namespace, Database(settings)
        self.http = Http("", timeout=settings.request_timeout)

    def send(self, changes: Sequence[Record]) -> None:
        self._database.write(self.namespace, changes)

    def verify(self) -> bool:
        self._database.check()
        return True
