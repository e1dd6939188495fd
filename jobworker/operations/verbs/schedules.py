"""The verbs for schedules."""

from datetime import timedelta
from typing import Annotated

from jobworker.config.schedule_source import ScheduleSource
from jobworker.operations import backfill
from jobworker.operations.backfill import BackfillReport, PlannedTime
from jobworker.operations.overrides import reset_override, set_override
from jobworker.operations.recent_times import TimeReport
from jobworker.operations.tables import Tables
from jobworker.operations.times import TimeLike, span_of, time_of
from jobworker.operations.timetable import ScheduleReport, Timetable
from jobworker.operations.verbs import Verb
from jobworker.operations.verbs.job import Job
from jobworker.operations.verbs.jobs import JobVerbs
from jobworker.operations.verbs.workflow import Workflow

_Until = Annotated[
    TimeLike | timedelta | None, "A duration such as `2h`, or a date or a time. Default: until it is resumed."
]


class ScheduleVerbs(JobVerbs):
    def schedules(self) -> list[ScheduleReport]:
        """Each schedule, with its next and last times, its last job, and the times that got none."""
        return self._timetable.report()

    def schedule_times(self, *schedules: str) -> dict[str, list[TimeReport]]:
        """What became of the last 30 times of these schedules, or of all, newest first."""
        return self._timetable.recent_times(schedules)

    def timetable(self) -> Tables:
        """The schedules' tables as the workers have them, which may differ from this client's config."""
        return self._timetable.tables()

    def backfills(self) -> dict[str, BackfillReport]:
        """The latest backfill of each schedule that has had one."""
        return self._timetable.backfills()

    @Verb("schedule", "set", role="admin")
    def set_schedule(self, schedule: str, table: ScheduleSource | None, *, token: str | None = None) -> None:
        """Add a schedule, or override the config's, until `None` resets it. `table` may be a file's path.

        With `token`, it fires only while the `[tokens]` table of that name has the rights for it.
        """
        if table is None:
            self.reset_schedule(schedule)
        else:
            set_override(self.config, self.store, self.connections, schedule, table, token)

    @Verb("schedule", "reset", role="admin", route="DELETE /schedules/{id}")
    def reset_schedule(self, schedule: str) -> bool:
        """Go back to the config's table, or stop if there is none. Returns whether it had been set."""
        if not (was_set := reset_override(self.config, self.store, schedule)):
            self.timetable().schedule(schedule)  # A name with a typo is an error.
        return was_set

    @Verb("schedule", "paused", role="admin", route="POST /schedules/{id}/pause")
    def pause_schedule(self, schedule: str, until: _Until = None) -> None:
        """Fire none of its times meanwhile. They are not caught up. Jobs, `fire` and a backfill go on."""
        self._timetable.pause(schedule, until)

    @Verb("schedule", "resumed", role="admin", route="POST /schedules/{id}/resume")
    def resume_schedule(self, schedule: str) -> None:
        """Fire its times again, from the next one on."""
        self._timetable.resume(schedule)

    @Verb("schedule", "fired", role="admin", starts_runs=True, route="POST /schedules/{id}/fire")
    def fire(self, schedule: str, *, at: TimeLike | None = None) -> Job | Workflow:
        """Fire a schedule now, for the time `at`. A time that is active or has succeeded is not repeated."""
        target = self._timetable.target(schedule)
        time = self.store.schedules.now() // 1000 * 1000 if at is None else time_of(at, target.schedule)
        fired = target.fire_by_hand(time)
        return self.get_workflow(fired.id or "") if fired.workflow else self.get(fired.id or "")

    @Verb(
        "schedule",
        "backfilled",
        role="admin",
        starts_runs=True,
        route="POST /schedules/{id}/backfill",
        console_only=True,
    )
    def backfill(
        self, schedule: str, start: TimeLike, end: TimeLike, *, max_active: int = 1, dry_run: bool = False
    ) -> list[PlannedTime]:
        """Have the workers fire the past times of a span, both ends included. Returns what each needs."""
        target = self._timetable.target(schedule)
        (first, _), (_, last) = span_of(start, target.schedule), span_of(end, target.schedule)
        return backfill.start(target, self.store, first, last, max_active, dry_run=dry_run)

    @Verb(
        "schedule",
        "backfill stopped",
        role="admin",
        route="DELETE /schedules/{id}/backfill",
        console_only=True,
    )
    def stop_backfill(self, schedule: str) -> BackfillReport | None:
        """Fire no more of its times. Active ones go on. `None` if no backfill is running."""
        return backfill.stop(self._timetable.target(schedule), self.store)

    def _fired_at(self, schedule: str, at: TimeLike) -> list[str]:
        """The id of the job or the workflow that `fire` would find, if there is one."""
        target = self._timetable.target(schedule)
        found = target.find([target.claim(time_of(at, target.schedule))])
        return [fired.id for fired in found if fired and fired.id]

    @property
    def _timetable(self) -> Timetable:
        return Timetable(self.config, self.store, self._intake)
