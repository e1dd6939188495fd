"""Fires a span of a schedule's past times, oldest first and so many at a time.

A backfill is one stored value, which moves by compare-and-set. Each sweep forgets the times that have
ended, claims the next ones and submits them. If that worker dies, the next submits them, which is safe
to repeat.
"""

import logging
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from jobworker.errors import InvalidOption, UsageError, WrongState
from jobworker.operations.target import Fired, Target
from jobworker.store import Store
from jobworker.store.firings import Overtaken
from jobworker.store.schedules import Backfill, Claim, Stored

log = logging.getLogger(__name__)

MOST_TIMES = 10_000
MOST_ACTIVE = 1000
# The rest of the sweep waits for these.
_TIMES_A_SWEEP = 250
_TIMES_A_LOOKUP = 25


class PlannedTime(NamedTuple):
    time: datetime
    action: Literal["run", "rerun", "leave"]
    """A time that ended badly is left if its run may still be alive."""
    id: str | None
    """Of the job or the workflow that the time has already, unless that is past retention."""
    state: str | None


class BackfillReport(NamedTuple):
    state: Literal["running", "stopped", "finished"]
    first_time: datetime
    last_time: datetime
    total: int
    """The times that were to run, or to run again, when it began."""
    left: int
    """Those of them that it has not come to."""
    active: int
    failed: int
    """The times that it fired and that ended badly, or that it could not submit."""
    max_active: int
    note: str | None

    def __str__(self) -> str:
        return (
            f"{self.state}, {self.first_time.isoformat()} to {self.last_time.isoformat()}: {self.active} "
            f"active, {self.failed} failed, {self.left} of {self.total} left"
            + (f"; {self.note}" if self.note else "")
        )


def start(
    target: Target, store: Store, first: int, last: int, max_active: int, *, dry_run: bool
) -> list[PlannedTime]:
    if type(max_active) is not int or not 1 <= max_active <= MOST_ACTIVE:
        raise InvalidOption(
            f"max_active must be a whole number from 1 to {MOST_ACTIVE:,}, not {max_active!r}"
        )
    target.check_rights()
    stored, now = _read(target.name, store)
    schedule, times = target.schedule, _times(target, first, last, now)
    found = target.find([target.claim(time) for time in times])
    plan = [_planned(schedule.local(time), fired) for time, fired in zip(times, found, strict=True)]
    to_run = sum(planned.action != "leave" for planned in plan)
    new = Backfill(
        first=times[0],
        last=times[-1],
        cron=schedule.cron,
        every=schedule.every,
        timezone=schedule.timezone,
        max_active=max_active,
        total=to_run,
        through=times[0] - 1,
        left=to_run,
    )
    while not dry_run:
        old = stored.value
        if _state(old) == "running" and old.left and not new.first <= old.first <= old.last <= new.last:
            raise WrongState(
                f"{target.name} has a backfill already ({report_on(target, old)}). Wait for it, give a span "
                f"that includes it, or stop it with `jobworker backfill {target.name} --stop`."
            )
        try:
            # What the old one started still takes up room.
            store.schedules.move(stored, replace(new, created_at=now, claims=old.claims, active=old.active))
            break
        except Overtaken:
            stored, now = _read(target.name, store)
    return plan


def stop(target: Target, store: Store) -> BackfillReport | None:
    while True:
        stored, _ = _read(target.name, store)
        if _state(stored.value) != "running":
            return None
        try:
            return report_on(target, store.schedules.move(stored, replace(stored.value, stopped=True)).value)
        except Overtaken:
            continue


def report_on(target: Target, backfill: Backfill) -> BackfillReport:
    return BackfillReport(
        _state(backfill),
        target.schedule.local(backfill.first),
        target.schedule.local(backfill.last),
        backfill.total,
        backfill.left,
        len(backfill.claims) + len(backfill.active),
        backfill.failed,
        backfill.max_active,
        backfill.note,
    )


def carry_on(target: Target, stored: Stored[Backfill], store: Store) -> None:
    backfill = stored.value
    if _state(backfill) == "running" or backfill.claims or backfill.active:
        _Chunk(target, stored, store).run()


class _Chunk:
    """One sweep's work on one backfill."""

    def __init__(self, target: Target, stored: Stored[Backfill], store: Store) -> None:
        self._target, self._stored, self._store = target, stored, store
        self._backfill = stored.value
        self._with_jobs: list[int] = []

    def run(self) -> None:
        self._forget_ended()
        if not self._backfill.stopped and not self._backfill.claims:
            self._take_next()
        self._save()
        claims = self._backfill.claims
        for claim, fired in zip(claims, self._target.find(claims), strict=True):
            self._submit(claim, fired)
        self._target.close_gaps(self._with_jobs)
        self._change(claims=())
        self._save()

    def _forget_ended(self) -> None:
        found = dict(zip(self._backfill.active, self._target.find(self._backfill.active), strict=True))
        self._change(
            active=tuple(claim for claim, fired in found.items() if fired and not fired.state.ended),
            failed=self._backfill.failed + sum(fired.ended_badly for fired in found.values() if fired),
        )

    def _take_next(self) -> None:
        room = self._backfill.max_active - len(self._backfill.active)
        for claim, fired in self._upcoming() if room > 0 else ():
            if fired and not self._is_owed(fired):
                self._leave(claim.time, fired)
            elif len(self._backfill.claims) < room:
                claim = replace(claim, drops=fired.standing.drops if fired else 0)
                self._change(claims=(*self._backfill.claims, claim), left=max(self._backfill.left - 1, 0))
            else:
                break
            self._change(through=claim.time)
        if self._backfill.through == self._backfill.last:  # Some may have been fired by hand meanwhile.
            self._change(left=0)

    def _upcoming(self) -> Iterator[tuple[Claim, Fired | None]]:
        backfill = self._backfill
        timing = {"cron": backfill.cron, "every": backfill.every, "timezone": backfill.timezone}
        schedule = self._target.schedule.model_copy(update=timing)
        times = schedule.between(backfill.through, backfill.last)
        for _ in range(_TIMES_A_SWEEP // _TIMES_A_LOOKUP):
            batch = islice(times, _TIMES_A_LOOKUP)
            claims = [Claim(time, schedule.key_of(self._target.name, time)) for time in batch]
            yield from zip(claims, self._target.find(claims), strict=True)
            if len(claims) < _TIMES_A_LOOKUP:
                self._change(through=backfill.last)  # The zone's rules may have moved its last time.
                return

    def _is_owed(self, fired: Fired) -> bool:
        """A failure since the backfill began may be its own, and is not run once more."""
        return fired.may_run_again and (fired.ended_at or 0) <= self._backfill.created_at

    def _leave(self, time: int, fired: Fired) -> None:
        self._with_jobs.append(time)
        if fired.ended_badly and fired.run_may_be_alive:
            self._fail(f"left {self._target.schedule.show(time)}, since its last run may still be alive")

    def _submit(self, claim: Claim, fired: Fired | None) -> None:
        """Another worker may have submitted it already, and retention may even have dropped that job."""
        name, time = self._target.name, self._target.schedule.show(claim.time)
        is_owed = not fired or (self._is_owed(fired) and fired.standing.drops == claim.drops)
        if is_owed and not self._backfill.stopped:
            try:
                fired = self._target.fire(claim.time, fired)
            except UsageError as error:
                self._fail(f"could not submit {time}: {error}")
                return
            log.info("the backfill of %s fired %s as %s %s", name, time, self._target.noun, fired.id)
        if fired:
            self._with_jobs.append(claim.time)
            self._change(active=(*self._backfill.active, claim))

    def _fail(self, note: str) -> None:
        self._change(failed=self._backfill.failed + 1, note=note)
        log.error("the backfill of %s %s", self._target.name, note)

    def _change(self, **changes: Any) -> None:
        self._backfill = replace(self._backfill, **changes)

    def _save(self) -> None:
        if self._backfill != self._stored.value:
            self._stored = self._store.schedules.move(self._stored, self._backfill)


def _read(name: str, store: Store) -> tuple[Stored[Backfill], int]:
    reading = store.schedules.read([name])
    return reading.progress[name].backfill, reading.now


def _state(backfill: Backfill) -> Literal["running", "stopped", "finished"]:
    if backfill.stopped:
        return "stopped"
    return "running" if backfill.through < backfill.last or backfill.claims or backfill.active else "finished"


def _times(target: Target, first: int, last: int, now: int) -> list[int]:
    schedule = target.schedule
    span = f"from {schedule.local(first).isoformat()} to {schedule.local(last).isoformat(timespec='seconds')}"
    if last < first:
        raise InvalidOption(f"the span {span} ends before it starts. Swap its ends.")
    times = list(islice(schedule.between(first - 1, min(last, now)), MOST_TIMES + 1))
    if not times:
        raise InvalidOption(
            f"{target.name} ({schedule.timing_in_words}) has no past time {span}. Widen the span, or use "
            f"`jobworker fire {target.name} --at TIME`."
        )
    if len(times) > MOST_TIMES:
        raise InvalidOption(
            f"{target.name} has over {MOST_TIMES:,} times {span}, which is the most for one backfill. "
            f"End this one at {schedule.local(times[MOST_TIMES - 1]).isoformat()}."
        )
    return times


def _planned(time: datetime, fired: Fired | None) -> PlannedTime:
    if not fired or (fired.may_run_again and not fired.id):
        return PlannedTime(time, "run", None, None)
    return PlannedTime(time, "rerun" if fired.may_run_again else "leave", fired.id, fired.outcome)
