"""What each attempt of a job took, and why it failed."""

from typing import NamedTuple

from jobworker.job import FAILURES, Change, Record, State
from jobworker.store.listing import Past


class Usage(NamedTuple):
    """One attempt, or else a job's time in the queue after its last one. Durations are milliseconds."""

    connection: str
    is_attempt: bool
    queued: int | None
    """From when it could have started. `None` for an attached run, and for a job that ended in the queue."""
    ran: int
    cause: str | None
    """Set if it failed or timed out."""


def usage_of(past: Past, now: int) -> list[Usage]:
    job, attempts = past.job, past.earlier_attempts
    waits = _waits(job, past.history)
    usage = [_attempt(record, waits, now) for record in attempts]
    if job.state != State.QUEUED and job.attempt > max((record.attempt for record in attempts), default=0):
        return [*usage, _attempt(job, waits, now)]
    since = waits.get(job.attempt + 1, (None, None))[0]
    waiting = job.state == State.QUEUED and not job.waits_for and (job.ready_at or 0) <= now
    queued = now - max(since, job.ready_at or 0) if waiting and since is not None else None
    return [*usage, Usage(job.connection, False, queued, 0, _cause(job))]


def _attempt(record: Record, waits: dict[int, tuple[int, int | None]], now: int) -> Usage:
    since, until = waits.get(record.attempt, (0, None))
    queued = None if until is None else max(until - max(since, record.ready_at or 0), 0)
    ran = max((record.ended_at or now) - record.started_at, 0) if record.started_at else 0
    return Usage(record.connection, True, queued, ran, _cause(record))


def _waits(job: Record, history: list[Change]) -> dict[int, tuple[int, int | None]]:
    """By attempt: when the job entered the queue for it, and when it left."""
    waits: dict[int, tuple[int, int | None]] = {}
    since = None
    for change in history:
        if change.state == State.QUEUED:
            # A job with `after` is queued anew when its upstream jobs have ended.
            since = change.at_ms if since is None or job.after or job.approval else since
            waits[change.attempt + 1] = since, None
            continue
        if change.state == State.SUBMITTING and since is not None:
            waits[change.attempt] = since, change.at_ms
        since = None
    return waits


def _cause(record: Record) -> str | None:
    if record.state not in FAILURES or record.not_yet:
        return None
    return record.error_code or record.error_kind or record.state.value
