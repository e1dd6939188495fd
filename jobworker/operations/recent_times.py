"""What became of a schedule's last times. Each is looked up by itself, so stored jobs add no cost."""

from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from jobworker.operations import gaps
from jobworker.operations.target import Target
from jobworker.store.firings import Standing
from jobworker.store.records import decode_record
from jobworker.store.schedules import Cursor

# "skipped" is also how a job can end.
_WORDS = {"skipped": "passed_over", "replaced": "passed_over"}


class TimeReport(NamedTuple):
    time: datetime
    outcome: str
    """The state of its job or workflow. Or else due, missed, paused, passed_over, refused or unknown."""
    job: str | None = None
    workflow: str | None = None
    note: str | None = None


def recent_times(target: Target, cursor: Cursor, now: int, grace: int) -> list[TimeReport]:
    """Newest first. Times from before the schedule began are left out, unless they were fired."""
    own = target.schedule.newest(gaps.RECENT_TIMES, 0, now)
    ends_of_gaps = (time for gap in cursor.gaps for time in (gap.first, gap.last))
    times = sorted({*own, *cursor.fired, *ends_of_gaps}, reverse=True)
    standings = target.standings([target.claim(time) for time in times])
    reports = (
        _with_job(target.schedule.local(time), standing) or _without_job(target, cursor, time, now - grace)
        for time, standing in zip(times, standings, strict=True)
    )
    return list(filter(None, reports))[: gaps.RECENT_TIMES]


def _with_job(time: datetime, standing: Standing) -> TimeReport | None:
    if standing.record:
        return TimeReport(time, decode_record(standing.record).outcome, job=standing.id)
    if standing.state:
        return TimeReport(time, standing.state, workflow=standing.id)
    return TimeReport(time, standing.outcome, note="it is no longer retained") if standing.outcome else None


def _without_job(target: Target, cursor: Cursor, time: int, overdue: int) -> TimeReport | None:
    local, pause = target.schedule.local(time), cursor.pause
    for gap in cursor.gaps:
        if gap.covers(time):
            why = gaps.describe([replace(gap, first=time, last=time)], target.schedule)
            return TimeReport(local, _WORDS.get(gap.cause, gap.cause), note=why if gap.detail else None)
    if time in (cursor.waiting, cursor.claim and cursor.claim.time):
        return TimeReport(local, "due", note=cursor.note)
    if time <= cursor.through:
        return None
    if pause and pause.since <= time and pause.lasts(time):
        return TimeReport(local, "paused")
    return (
        TimeReport(local, "missed", note="no worker has fired it")
        if time < overdue
        else TimeReport(local, "due")
    )
