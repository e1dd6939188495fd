"""Fires schedules.

A time takes three writes: claim it on the schedule's cursor, submit its job, and note the job on the cursor.
The cursor moves by compare-and-set, so one worker decides what becomes of each time. Any worker may finish a
claim, since the store gives a time one job however often it is submitted.
"""

import logging
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from msgspec.structs import replace

from jobworker.config import Config
from jobworker.config.schedule import Schedule
from jobworker.errors import UsageError
from jobworker.job import Record
from jobworker.operations import gaps, lateness
from jobworker.operations.backfill import BackfillReport, carry_on, report_on
from jobworker.operations.intake import Intake
from jobworker.operations.recent_times import TimeReport, recent_times
from jobworker.operations.tables import Tables, in_force
from jobworker.operations.target import Target, target_of
from jobworker.operations.times import TimeLike, end_of_pause
from jobworker.redaction import excerpt
from jobworker.store import Store
from jobworker.store.asking import acting_as, asking
from jobworker.store.firings import Overtaken
from jobworker.store.schedules import Claim, Cursor, Gap, Pause, Reading, Stored
from jobworker.store.scripts import milliseconds

log = logging.getLogger(__name__)

_GRACE_TICKS = 10
_TIMES_REMEMBERED = _TIMES_LOOKED_UP = 100


class ScheduleReport(NamedTuple):
    name: str
    timing: str
    next_time: datetime | None
    """In the past, if no worker is firing the schedule. `None` while it is paused with no end."""
    last_time: datetime | None
    last_job: str | None
    """For a schedule that fires a workflow, the workflow's id."""
    last_state: str | None
    """`None` once the job is no longer retained."""
    note: str | None
    paused: bool = False
    paused_until: datetime | None = None
    set_by: str | None = None
    """Who gave it its table with `set_schedule`. `None` if that comes from a config."""


class Timetable:
    def __init__(self, config: Config, store: Store, intake: Intake) -> None:
        self._config, self._store, self._intake = config, store, intake
        self._fired: dict[str, tuple[int, ...]] = {}
        """The last times that this process fired, which a failover may make Redis forget."""

    def fire(self, now: int | None = None) -> None:
        """Submit what is due at `now`, in milliseconds, which by default is read from Redis' clock."""
        tables, reading = self._read()
        # A table that is wrong on one worker, as when it lacks a file, does not stop the others.
        wrong = tables.set_aside.keys() - tables.overrides.keys()
        own = {name: table for name, table in self._config.schedules.items() if name in wrong}
        for name, schedule in (tables.schedules | own).items():
            if not schedule.connections <= self._config.connections.keys():
                continue
            target, (cursor, backfill) = self._target(name, schedule, tables), reading.progress[name]
            firing = _Firing(target, cursor, self._config, self._store, now or reading.now)
            with _contained(f"schedule {name}"), acting_as(f"schedule:{name}"):
                firing.run(self._fired.get(name, ()))
            if firing.fired:
                self._fired[name] = (*self._fired.get(name, ()), *firing.fired)[-_TIMES_REMEMBERED:]
            with _contained(f"the warn_at of {name}"):
                lateness.warn(target, cursor.value, self._store, now or reading.now)
            with _contained(f"the backfill of {name}"), acting_as(f"schedule:{name}"):
                carry_on(target, backfill, self._store)

    def tables(self) -> Tables:
        return self._read()[0]

    def target(self, name: str) -> Target:
        tables = self.tables()
        return self._target(name, tables.schedule(name), tables)

    def pause(self, name: str, until: TimeLike | timedelta | None) -> None:
        while True:
            with suppress(Overtaken):
                return self._firing(name).pause(until)

    def resume(self, name: str) -> None:
        while True:
            with suppress(Overtaken):
                return self._firing(name).resume()

    def recent_times(self, names: Collection[str]) -> dict[str, list[TimeReport]]:
        tables, (*_, progress, now) = self._read()
        grace, found = milliseconds(_GRACE_TICKS * self._config.tick), {}
        for name in names or tables.schedules:
            target = self._target(name, tables.schedule(name), tables)
            cursor = _retimed(progress[name].cursor.value, target.schedule, now)
            found[name] = recent_times(target, cursor, now, grace)
        return found

    def backfills(self) -> dict[str, BackfillReport]:
        tables, reading = self._read()
        return {
            name: report_on(self._target(name, schedule, tables), backfill)
            for name, schedule in tables.schedules.items()
            if (backfill := reading.progress[name].backfill.value).last
        }

    def report(self) -> list[ScheduleReport]:
        tables, (*_, progress, now) = self._read()
        pauses = {
            name: pause
            for name, each in progress.items()
            if (pause := each.cursor.value.pause) and pause.lasts(now)
        }
        states = self._states_of([each.cursor.value.last_job for each in progress.values()])
        reports = []
        for name, schedule in tables.schedules.items():
            cursor = progress[name].cursor.value
            pause, upcoming = pauses.get(name), _upcoming(cursor, schedule, now)
            note = _joined(
                _pause_in_words(pause, schedule) if pause else None,
                tables.refusal(name),
                *(
                    f"its times wait for {other}, which is paused"
                    for other in schedule.after or ()
                    if other in pauses
                ),
                cursor.note if cursor.timing else "no worker has seen this schedule yet",
                self._without_jobs(cursor, schedule, now),
            )
            reports.append(
                ScheduleReport(
                    name,
                    schedule.timing_in_words,
                    next_time=schedule.local(upcoming) if upcoming else None,
                    last_time=schedule.local(cursor.last_time) if cursor.last_time else None,
                    last_job=cursor.last_job,
                    last_state=states.get(cursor.last_job or ""),
                    note=note,
                    paused=bool(pause),
                    paused_until=schedule.local(pause.until) if pause and pause.until else None,
                    set_by=tables.overrides[name].by if name in tables.overrides else None,
                )
            )
        return reports

    def next_warnings(self) -> list[int]:
        """When each schedule with `warn_at` next has a time judged."""
        tables, (*_, progress, now) = self._read()
        return [
            lateness.next_hour(schedule, progress[name].cursor.value, now)
            for name, schedule in tables.schedules.items()
            if schedule.warn_at
        ]

    def times_without_jobs(self) -> dict[str, str]:
        """For each schedule that has such times, outside a pause: which they are, and why."""
        tables, (*_, progress, now) = self._read()
        notes = {}
        for name, schedule in tables.schedules.items():
            cursor = progress[name].cursor.value
            unmeant = tuple(gap for gap in cursor.gaps if gap.cause != "paused")
            if note := self._without_jobs(replace(cursor, gaps=unmeant), schedule, now):
                notes[name] = note
        return notes

    def _without_jobs(self, cursor: Cursor, schedule: Schedule, now: int) -> str | None:
        upcoming = _upcoming(cursor, schedule, now) or now
        is_overdue = not cursor.waiting and now - upcoming > milliseconds(_GRACE_TICKS * self._config.tick)
        recent = [gap for gap in cursor.gaps if now - gap.noted_at < milliseconds(self._config.retention)]
        return _joined(
            f"no worker has fired the times from {schedule.show(upcoming)}" if is_overdue else None,
            gaps.describe(recent, schedule),
        )

    def _states_of(self, fired: Iterable[str | None]) -> dict[str, str]:
        """By id, for those of the jobs and workflows that are retained."""
        ids = list(filter(None, fired))
        states = {job.record.id: job.record.outcome for job in self._store.jobs.read(ids) if job}
        return states | self._store.workflows.states([each for each in ids if each not in states])

    def _read(self) -> tuple[Tables, Reading]:
        reading = self._store.schedules.read(self._config.schedules)
        return in_force(self._config, self._store, reading.rules, reading.overrides), reading

    def _firing(self, name: str) -> "_Firing":
        tables, reading = self._read()
        target = self._target(name, tables.schedule(name), tables)
        return _Firing(target, reading.progress[name].cursor, self._config, self._store, reading.now)

    def _target(self, name: str, schedule: Schedule, tables: Tables) -> Target:
        return target_of(name, schedule, self._store, self._intake, tables)


@contextmanager
def _contained(subject: str) -> Iterator[None]:
    try:
        with suppress(Overtaken):
            yield
    except Exception:
        # A full Redis is among these, and it is the rest of the sweep that frees memory.
        log.exception("%s could not fire, and will be tried again", subject)


class _Firing:
    """One sweep's work on one schedule."""

    def __init__(
        self, target: Target, stored: Stored[Cursor], config: Config, store: Store, now: int
    ) -> None:
        self._target, self._stored, self._now = target, stored, now
        self._config, self._store = config, store
        self._name, self._schedule = target.name, target.schedule
        self.fired: list[int] = []

    @property
    def _cursor(self) -> Cursor:
        return self._stored.value

    def run(self, fired_before: Collection[int]) -> None:
        if self._cursor.claim:
            self._finish(self._cursor.claim)
        self._retime()
        self._sit_out()
        if self._cursor.pause:
            return
        due = self._due()
        for gap in self._cursor.gaps:
            # Redis has forgotten these. Their runs may be alive, so they count as missed under no policy.
            for time in filter(gap.covers, fired_before if gap.cause != "refused" else ()):
                self._submit(time)
        for time in due or filter(None, [self._cursor.waiting]):
            self._take_up(time)

    def pause(self, until: TimeLike | timedelta | None) -> None:
        end = None if until is None else end_of_pause(until, self._schedule, self._now)
        self._retime()
        self._sit_out()  # An earlier pause may have times that no worker has noted.
        self._write(replace(self._cursor, pause=Pause(self._now, end, asking.get().get("by"))))
        self._sit_out()

    def resume(self) -> None:
        if (pause := self._cursor.pause) and pause.lasts(self._now):
            self._retime()
            self._write(replace(self._cursor, pause=replace(pause, until=self._now)))
            self._sit_out()

    def _retime(self) -> None:
        if self._cursor.timing != self._schedule.timing:
            is_damaged = self._stored.text and self._cursor == Cursor()
            note = (
                "its progress was damaged, so times may have been missed" if is_damaged else self._cursor.note
            )
            self._write(replace(_retimed(self._cursor, self._schedule, self._now), note=note))

    def _sit_out(self) -> None:
        """Pass over the times of a pause so far, and those that were still owed when it began."""
        if not (pause := self._cursor.pause):
            return
        if waiting := self._cursor.waiting:
            self._pass_over(Gap("paused", self._now), waiting - 1, waiting, waiting=None, note=None)
        overdue = pause.since - milliseconds(_GRACE_TICKS * self._config.tick)
        if self._cursor.next <= overdue:
            self._pass_over(Gap("missed", self._now), self._cursor.through, overdue)
        last = min(self._now, pause.until - 1) if pause.until else self._now
        if self._cursor.next <= last:
            self._pass_over(Gap("paused", self._now), self._cursor.through, last)
        if not pause.lasts(self._now):
            self._write(replace(self._cursor, pause=None))

    def _due(self) -> list[int]:
        cursor = self._cursor
        if self._now < cursor.next:
            return []
        times = self._schedule.due(cursor.through, self._now, _GRACE_TICKS * self._config.tick)
        if not times or times[0] > cursor.next:
            self._pass_over(Gap("missed", self._now), cursor.through, times[0] - 1 if times else self._now)
        if times and cursor.waiting:
            self._pass_over(Gap("replaced", self._now), cursor.waiting - 1, cursor.waiting, waiting=None)
        if len(times) > 1 and self._schedule.overlap == "replace":  # Each would only replace the one before.
            self._pass_over(Gap("replaced", self._now), times[0] - 1, times[-2])
            return times[-1:]
        return times

    def _take_up(self, time: int) -> None:
        earlier = [] if self._schedule.overlap == "allow" or self._target.refusal else self._overlapping(time)
        if not earlier:
            self._submit(time, waiting=None)
        elif self._schedule.overlap == "skip":
            self._pass_over(Gap("skipped", self._now, earlier[0].id), time - 1, time, waiting=None)
        else:
            # Moving first proves that nobody has fired `time`, so its own job is not among these.
            self._move(time, waiting=time, note=f"waiting for job {earlier[0].id} to end")
            self._target.cancel(earlier)

    def _submit(self, time: int, **changes: Any) -> None:
        claim = self._target.claim(time)
        self._move(time, claim=claim, gaps=gaps.without(self._cursor.gaps, [time], self._schedule), **changes)
        self._finish(claim)

    def _finish(self, claim: Claim) -> None:
        time = claim.time
        [fired] = self._target.find([claim])
        try:
            fired = fired or self._target.fire(time, None)
        except UsageError as error:
            self._pass_over(Gap("refused", self._now, excerpt(error, 500)), time - 1, time, claim=None)
            return
        self.fired.append(time)
        is_latest = time >= (self._cursor.last_time or 0)
        latest = {"last_time": time, "last_job": fired.id, "note": None} if is_latest else {}
        self._move(time, claim=None, fired=gaps.filled(self._cursor, [time], self._schedule).fired, **latest)
        shown = self._schedule.show(time)
        log.info("schedule %s fired %s as %s %s", self._name, shown, self._target.noun, fired.id)

    def _pass_over(self, gap: Gap, after: int, until: int, **changes: Any) -> None:
        """Note that the times in (`after`, `until`] get no job, but for those that were fired by hand."""
        schedule = self._schedule
        newest = [self._target.claim(time) for time in schedule.newest(_TIMES_LOOKED_UP, after, until)]
        with_jobs = [
            claim.time for claim, fired in zip(newest, self._target.find(newest), strict=True) if fired
        ]
        new = gaps.without(gaps.narrowed(gap, schedule, after, until), with_jobs, schedule)
        self._move(until, gaps=gaps.added(self._cursor.gaps, new, schedule), **changes)
        if new:
            level = {"refused": logging.ERROR, "paused": logging.INFO}.get(gap.cause, logging.WARNING)
            log.log(level, "schedule %s %s", self._name, gaps.describe(new, schedule))

    def _overlapping(self, time: int) -> list[Record]:
        """A backfill's jobs do not count. Nor does anything if `time` was fired by hand: it needs no room."""
        jobs, backfilled = self._store.schedules.live(self._name)
        if not jobs:
            return []
        own, *others = self._target.find([self._target.claim(time), *backfilled])
        exempt = {fired.id for fired in others if fired}
        exempt |= {job.workflow or job.id for job in jobs if not self._target.may_touch(job)}
        return [] if own else [job for job in jobs if (job.workflow or job.id) not in exempt]

    def _move(self, through: int, **changes: Any) -> None:
        if through > self._cursor.through:
            changes |= {"through": through, "next": next(self._schedule.times_after(through))}
        self._write(replace(self._cursor, **changes))

    def _write(self, cursor: Cursor) -> None:
        self._stored = self._store.schedules.move(self._stored, cursor)


def _upcoming(cursor: Cursor, schedule: Schedule, now: int) -> int | None:
    if pause := cursor.pause:
        return next(schedule.times_after(pause.until - 1)) if pause.until else None
    return cursor.claim.time if cursor.claim else cursor.waiting or _retimed(cursor, schedule, now).next


def _pause_in_words(pause: Pause, schedule: Schedule) -> str:
    return f"paused by {pause.by} until {schedule.show(pause.until) if pause.until else 'it is resumed'}"


def _joined(*notes: str | None) -> str | None:
    """Leaves out a note that another one quotes."""
    said = list(filter(None, notes))
    distinct = [note for note in said if not any(note != other and note in other for other in said)]
    return "; ".join(distinct) or None


def _retimed(cursor: Cursor, schedule: Schedule, now: int) -> Cursor:
    """New times count from now, or from the first old time that is still owed."""
    if cursor.timing == schedule.timing:
        return cursor
    through = max(cursor.through, min(now, cursor.next - 1)) if cursor.timing else now
    upcoming, warned = next(schedule.times_after(through)), cursor.warned and max(cursor.warned, through)
    return replace(cursor, timing=schedule.timing, through=through, next=upcoming, warned=warned)
