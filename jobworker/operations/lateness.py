"""A schedule's `warn_at`: tells the sinks of a time that has not ended by that hour, or never started."""

import json

from msgspec.structs import replace

from jobworker.config.schedule import Schedule, default_key
from jobworker.job import Record, Slice, State
from jobworker.operations import gaps
from jobworker.operations.target import Target
from jobworker.store import Store
from jobworker.store.schedules import Cursor

# After a long outage, older nights are left to the schedule's note.
_LOOKS_BACK = 10 * 24 * 3600 * 1000


def warn(target: Target, cursor: Cursor, store: Store, now: int) -> None:
    """The alarm and the cursor are one write, so that of all workers one tells of each time."""
    schedule = target.schedule
    if not (schedule.warn_at and cursor.warned):
        if schedule.warn_at or cursor.warned:
            _begin_or_end(target, store, now)
        return
    if next_hour(schedule, cursor, now) > now:
        return
    stored = store.schedules.progress(target.name).cursor
    while stored.value.warned and (hour := next_hour(schedule, stored.value, now)) <= now:
        cursor = stored.value
        # Of several times since the last such hour, the latest is judged.
        time = max(schedule.newest(1, cursor.warned, hour - 1), default=cursor.last_time or 0)
        [fired] = target.find([target.claim(time)])
        late = fired.id if fired else _never_started(target, cursor, time, now)
        stored = store.schedules.move(stored, replace(cursor, warned=hour - 1), late)


def next_hour(schedule: Schedule, cursor: Cursor, now: int) -> int:
    """When a time is next to be judged. The last one may be from before `warn_at` or `cron` was changed."""
    warned = max(cursor.warned, now - _LOOKS_BACK)
    if cursor.last_time and cursor.last_time <= warned < schedule.late_at(cursor.last_time) - 1:
        return schedule.late_at(cursor.last_time)
    return schedule.late_at(next(schedule.times_after(warned)))


def _begin_or_end(target: Target, store: Store, now: int) -> None:
    stored = store.schedules.progress(target.name).cursor
    if stored.value.timing:
        warned = (stored.value.warned or now) if target.schedule.warn_at else 0
        store.schedules.move(stored, replace(stored.value, warned=warned))


def _never_started(target: Target, cursor: Cursor, time: int, now: int) -> Record:
    schedule, (_, options) = target.schedule, target.schedule.submission(target.name, time)
    why = gaps.describe(
        [replace(gap, first=time, last=time) for gap in cursor.gaps if gap.covers(time)], schedule
    )
    return Record(
        about=target.noun,
        event="late",
        late=True,
        id=default_key(target.name, time),
        name=schedule.definition.name if schedule.workflow else options["name"],
        key=options["key"],
        labels_json=json.dumps(options["labels"]),
        connection=schedule.connection,
        slices=list(map(Slice, sorted(schedule.connections))),
        state=State.QUEUED,
        error_kind="never_started",
        error=f"it never started: schedule {target.name} {why or f'has no job for {schedule.show(time)}'}",
        schedule=target.name,
        scheduled_at=time,
        created_at=time,
        changed_at=now,
    )
