"""The verbs for schedules."""

from jobworker.operations import backfill
from jobworker.operations.backfill import BackfillReport, PlannedTime
from jobworker.operations.tables import Tables
from jobworker.operations.times import TimeLike, span_of, time_of
from jobworker.operations.timetable import ScheduleReport, Timetable
from jobworker.operations.verbs import Verb
from jobworker.operations.verbs.job import Job
from jobworker.operations.verbs.jobs import JobVerbs
from jobworker.operations.verbs.workflow import Workflow


class ScheduleVerbs(JobVerbs):
    def schedules(self) -> list[ScheduleReport]:
        """Each schedule, with its next and last times, its last job, and the times that got none."""
        return self._timetable.report()

    def timetable(self) -> Tables:
        """The schedules' tables as the workers have them, which may differ from this client's config."""
        return self._timetable.tables()

    def backfills(self) -> dict[str, BackfillReport]:
        """The latest backfill of each schedule that has had one."""
        return self._timetable.backfills()

    @Verb(
        "schedule",
        "fired",
        role="admin",
        starts_runs=True,
        route="POST /schedules/{id}/fire",
        console_only=True,
    )
    def fire(self, schedule: str, *, at: TimeLike | None = None) -> Job | Workflow:
        """Fire a schedule now, for the time `at`. A time that is active or has succeeded is not repeated."""
        target = self._timetable.target(schedule)
        time = self.store.schedules.now() // 1000 * 1000 if at is None else time_of(at, target.schedule)
        fired = target.fire_by_hand(time)
        return self.get_workflow(fired.id or "") if fired.workflow else self.get(fired.id or "")

    @Verb("schedule", "backfilled", role="admin", starts_runs=True)
    def backfill(
        self, schedule: str, start: TimeLike, end: TimeLike, *, max_active: int = 1, dry_run: bool = False
    ) -> list[PlannedTime]:
        """Have the workers fire the past times of a span, both ends included. Returns what each needs."""
        target = self._timetable.target(schedule)
        (first, _), (_, last) = span_of(start, target.schedule), span_of(end, target.schedule)
        return backfill.start(target, self.store, first, last, max_active, dry_run=dry_run)

    @Verb("schedule", "backfill stopped", role="admin")
    def stop_backfill(self, schedule: str) -> BackfillReport | None:
        """Fire no more of its times. Active ones go on. `None` if no backfill is running."""
        return backfill.stop(self._timetable.target(schedule), self.store)

    @property
    def _timetable(self) -> Timetable:
        return Timetable(self.config, self.store, self._intake)
