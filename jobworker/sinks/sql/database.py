"""Reaches the database, within deadlines, and turns its errors into ours."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, exc, false, inspect, make_url

from jobworker.errors import CredentialError, Refused, Unreachable
from jobworker.job import Record
from jobworker.redaction import redact
from jobworker.settings import Secret
from jobworker.sinks.sql import tables
from jobworker.sinks.sql.settings import SqlSettings, checked_url


class Database:
    def __init__(self, settings: SqlSettings) -> None:
        self._settings = settings
        self._engine: Engine | None = None
        self._has_tables = False

    def write(self, namespace: str, changes: Sequence[Record]) -> None:
        with self._connection() as connection:
            if not self._has_tables:
                self._create_tables(connection)
            with self._transaction(connection):
                tables.write(connection, namespace, changes)

    def check(self) -> None:
        """Changes nothing."""
        url = self._url()
        if url.get_backend_name() == "sqlite" and not (file := Path(url.database or "")).exists():
            if not os.access(file.parent, os.W_OK):
                raise Unreachable(f"{file.parent} is no folder that can be written to")
            return
        with self._connection() as connection, self._transaction(connection):
            for table in tables.metadata.sorted_tables:
                if inspect(connection).has_table(table.name):
                    connection.execute(table.select().where(false()))

    def _create_tables(self, connection: Connection) -> None:
        """Another worker may be doing the same, and be first with each of them."""
        for tries_left in reversed(range(len(tables.metadata.tables) + 1)):
            with suppress(*[exc.DBAPIError] if tries_left else []), self._transaction(connection):
                tables.metadata.create_all(connection)
                break
        self._has_tables = True

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        """A new one for each call, so that none is stale, and a rotated password counts at once."""
        url = self._url()
        try:
            if not self._engine or self._engine.url != url:
                self._engine, self._has_tables = self._new_engine(url), False
            connection = self._engine.connect()
        except (ImportError, exc.ArgumentError) as error:
            raise CredentialError(
                f"url: no driver for {url.drivername}: {_cause(error)}. Install one"
            ) from None
        except exc.DBAPIError as error:
            if isinstance(secret := self._settings.url, Secret) and "password" in _cause(error):
                secret.refused(secret.reveal())
            raise Unreachable(f"cannot connect to the database: {_cause(error)}") from None
        try:
            with connection:
                yield connection
        except (exc.StatementError, UnicodeError) as error:
            self._has_tables = False  # They may have been dropped.
            # A repeat writes nothing, so it passes even on a full disk. With `Unavailable`, the engine
            # would take that for proof that the other rows are bad.
            kind = Refused if _is_about_a_row(error) else Unreachable
            raise kind(f"the database said: {_cause(error)}") from None

    @contextmanager
    def _transaction(self, connection: Connection) -> Iterator[None]:
        with connection.begin():
            if connection.dialect.name == "postgresql":
                # The second frees the rows of a worker that froze. LOCAL also works through PgBouncer.
                for limit in ("statement_timeout", "idle_in_transaction_session_timeout"):
                    connection.exec_driver_sql(f"SET LOCAL {limit} = {self._timeout * 1000}")
            yield

    def _new_engine(self, url: URL) -> Engine:
        limits: dict[str, Any] = {}
        if url.get_backend_name() == "sqlite":
            limits = {"timeout": self._settings.request_timeout}
        elif url.get_driver_name() in ("psycopg", "psycopg2"):
            limits = dict.fromkeys(("connect_timeout", "keepalives_idle"), self._timeout)
            limits["tcp_user_timeout"] = self._timeout * 1000
        return create_engine(
            url,
            poolclass=NullPool,
            connect_args={name: value for name, value in limits.items() if name not in url.query},
            json_serializer=tables.json_text,
            hide_parameters=True,
        )

    def _url(self) -> URL:
        given = self._settings.url
        try:
            text = checked_url(given.reveal()) if isinstance(given, Secret) else given
        except ValueError as error:
            raise CredentialError(f"url: the secret's value {error}") from None
        try:
            url = make_url(text)
        except (ValueError, exc.ArgumentError):  # Its message may quote the password.
            raise CredentialError(
                "url: cannot be read. Write KIND://user:password@host:port/database"
            ) from None
        if url.get_backend_name() == "sqlite":
            return url.set(database=str(self._settings.folder / (url.database or "")))
        return url

    @property
    def _timeout(self) -> int:
        return math.ceil(self._settings.request_timeout)


def _is_about_a_row(error: Exception) -> bool:
    """PostgreSQL's class 54 is for a value past one of its limits, and P0 for a trigger's refusal."""
    state = getattr(getattr(error, "orig", None), "sqlstate", None) or ""
    return isinstance(error, exc.DataError | exc.IntegrityError | UnicodeError) or state[:2] in ("54", "P0")


def _cause(error: Exception) -> str:
    """The driver's first line, since the others quote the row."""
    return redact(getattr(error, "orig", None) or error).partition("\n")[0]
