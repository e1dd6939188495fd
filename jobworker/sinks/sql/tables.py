"""The tables, and writes that a repeat or a late call cannot spoil."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from jobworker.http import read_json
from jobworker.job import Action, Json, Record, WholeJob, moment

_TEXTS = (
    *("name", "key", "connection", "state", "error", "error_kind", "error_code", "remote_id", "url"),
    *("workflow", "workflow_name", "step", "item_of", "schedule"),
)
_TIMES = ("scheduled_at", "created_at", "started_at", "ended_at", "changed_at")
_JSON = sa.JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")
_ESCAPE = re.compile(r"\\(?:\\|u0000)")

metadata = sa.MetaData()
jobs = sa.Table(
    "jobworker_jobs",
    metadata,
    *(sa.Column(name, sa.String(255), primary_key=True) for name in ("id", "namespace")),
    *(sa.Column(name, sa.Text) for name in _TEXTS),
    *(sa.Column(name, sa.DateTime(timezone=True), index=name == "ended_at") for name in _TIMES),
    *(sa.Column(name, _JSON) for name in ("labels", "spec", "outputs")),
    sa.Column("late", sa.Boolean),
    *(sa.Column(name, sa.BigInteger) for name in ("attempt", "priority", "sequence", "stamp")),
)
audit = sa.Table(
    "jobworker_audit",
    metadata,
    *(sa.Column(name, sa.String(255), primary_key=True) for name in ("id", "namespace", "target")),
    sa.Column("at", sa.DateTime(timezone=True)),
    *(sa.Column(name, sa.Text) for name in ("by", "action", "subject", "detail", "request")),
)

# A restore takes `sequence` back, so the time of the change counts first.
_stamp, _sequence = (sa.bindparam(name, type_=sa.BigInteger) for name in ("its_stamp", "its_sequence"))
_is_later = (jobs.c.stamp < _stamp) | ((jobs.c.stamp == _stamp) & (jobs.c.sequence < _sequence))
_update = jobs.update().where(
    jobs.c.id == sa.bindparam("its_id"), jobs.c.namespace == sa.bindparam("its_namespace")
)


def write(connection: sa.Connection, namespace: str, changes: Sequence[Record]) -> None:
    """If two workers insert one row at once, one fails, and finds the row at its next try."""
    actions = [row for change in changes if change.action for row in _action_rows(change.action)]
    _insert_new(connection, audit, namespace, actions)
    known = _insert_new(connection, jobs, namespace, [_job_row(job) for job in changes if not job.action])
    rows = [
        row | {f"its_{name}": row[name] for name in ("id", "namespace", "stamp", "sequence")} for row in known
    ]
    # What Redis holds now is also later if only its `sequence` is, since Redis' clock may have gone back.
    if present := [row for row in rows if row["spec"] is not None]:
        connection.execute(_update.where(_is_later | (jobs.c.sequence < _sequence)), present)
    if gone := [{name: row[name] for name in row if name != "spec"} for row in rows if row["spec"] is None]:
        connection.execute(_update.where(_is_later), gone)


def json_text(value: Any) -> str:
    """PostgreSQL refuses NUL, half a surrogate pair and NaN in JSON too."""
    strict = msgspec.json.encode(read_json(json.dumps(value), object)).decode()
    return _ESCAPE.sub(lambda found: "\ufffd" if found[0] == r"\u0000" else found[0], strict)


def _insert_new(connection: sa.Connection, table: sa.Table, namespace: str, rows: list[Json]) -> list[Json]:
    """Returns the rows whose ids were there already."""
    if not rows:
        return []
    rows = [{name: _plain(value) for name, value in row.items()} | {"namespace": namespace} for row in rows]
    asked = table.c.id.in_({row["id"] for row in rows}), table.c.namespace == namespace
    known = set(connection.scalars(sa.select(table.c.id).where(*asked)))
    if new := [row for row in rows if row["id"] not in known]:
        connection.execute(table.insert(), new)
    return [row for row in rows if row["id"] in known]


def _job_row(job: Record) -> Json:
    return {
        **{name: getattr(job, name) for name in ("id", *_TEXTS, "labels", "late", "attempt", "priority")},
        **{name: _time(getattr(job, name)) for name in _TIMES},
        "spec": job.spec if isinstance(job, WholeJob) else None,
        "outputs": job.outputs if isinstance(job, WholeJob) else None,
        "sequence": job.sequence,
        "stamp": int(job.stamp or job.changed_at * 1000),
    }


def _action_rows(action: Action) -> Iterator[Json]:
    """One for each job that it changed, so that the two tables can be joined."""
    shared = {
        name: getattr(action, name) for name in ("id", "at", "by", "action", "subject", "detail", "request")
    }
    return (shared | {"target": target} for target in action.jobs or [action.name])


def _time(milliseconds: int | None) -> datetime | None:
    return moment(milliseconds) if milliseconds else None


def _plain(value: Any) -> Any:
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value
