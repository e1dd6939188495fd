"""What a schedule fires. The timetable and backfills know it only through `Target`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from jobworker.config.schedule import LABEL, Schedule, default_key
from jobworker.errors import ConfigError, KeyConflict, WrongState
from jobworker.job import SKIPPED, Record, State
from jobworker.operations import gaps
from jobworker.operations.intake import Intake
from jobworker.operations.tables import Tables
from jobworker.store import Store
from jobworker.store.firings import Firing, Overtaken, Standing, id_of_time
from jobworker.store.records import decode_record
from jobworker.store.schedules import Claim
from jobworker.store.workflows import WorkflowSnapshot


class Fired(NamedTuple):
    """What stands for one time. Once it is past retention, it has neither `job` nor `workflow`."""

    state: State
    run_may_be_alive: bool
    """A run that a restore may hide does not count, since the next attempt finds it by its mark."""
    standing: Standing
    ended_at: int | None = None
    job: Record | None = None
    workflow: WorkflowSnapshot | None = None

    @property
    def id(self) -> str | None:
        return self.standing.id if self.job or self.workflow else None

    @property
    def outcome(self) -> str:
        return self.job.outcome if self.job else self.state.value

    @property
    def ended_badly(self) -> bool:
        return self.state.ended and self.outcome not in (State.SUCCEEDED, SKIPPED)

    @property
    def may_run_again(self) -> bool:
        return self.ended_badly and not self.run_may_be_alive

    def is_as(self, other: "Fired") -> bool:
        return (self.standing, self.state, self.ended_at) == (other.standing, other.state, other.ended_at)


class _KeyOwner(NamedTuple):
    id: str
    schedule: str | None


class Target(ABC):
    noun: ClassVar[str]

    def __init__(self, name: str, schedule: Schedule, store: Store, intake: Intake, tables: Tables) -> None:
        self.name, self.schedule, self._tables = name, schedule, tables
        self._store, self._intake = store, intake
        self.refusal = tables.refusal(name)

    def check_rights(self) -> None:
        if self.refusal:
            raise WrongState(self.refusal)

    def may_touch(self, job: Record) -> bool:
        """Any job can have the schedule's label, also one on a connection that its token is not for."""
        override = self._tables.overrides.get(self.name)
        return not (override and override.confined_to) or job.connections.issubset(override.confined_to)

    def claim(self, time: int) -> Claim:
        return Claim(time, self.schedule.key_of(self.name, time))

    def find(self, claims: Sequence[Claim]) -> list[Fired | None]:
        standings = self.standings(claims)
        return [self._fired(claim, standing) for claim, standing in zip(claims, standings, strict=True)]

    def standings(self, claims: Sequence[Claim]) -> list[Standing]:
        times = [(claim.time, list({claim.key, default_key(self.name, claim.time)})) for claim in claims]
        return self._store.firings.find(self.name, times)

    def fire(self, time: int, found: Fired | None) -> Fired:
        """Give the time a job, or another run. If it is no longer as it was `found`, it is left as it is."""
        self.check_rights()
        firing = Firing(self.name, time, self._store.firings.seed(), found.standing.drops if found else 0)
        if found:
            firing = replace(firing, replaces=found.standing.id, sequence=found.job and found.job.sequence)
        claim = self.claim(time)
        try:
            with suppress(Overtaken):
                self._submit(firing, claim.key, found)
        except KeyConflict:
            if (owner := self._owner_of(claim.key)) and owner.schedule:
                # Another time has the key for other work. That must not keep this one from running.
                with suppress(Overtaken, KeyConflict):
                    self._submit(firing, default_key(self.name, time), found)
        [fired] = self.find([claim])
        if fired and not (found and fired.is_as(found)):
            return fired
        owner = self._owner_of(claim.key)
        if fired and owner and owner.id == fired.id:
            return fired  # It has nothing that could run again.
        whose = f"{self.noun} {owner.id}" if owner else f"another {self.noun}"
        raise KeyConflict(
            f"its key {claim.key!r} belongs to {whose}, which is not this time's work. "
            "Give the schedule another key, or none."
        )

    def fire_by_hand(self, time: int) -> Fired:
        """A time that is active or has succeeded is left, as long as its job can be shown."""
        [found] = self.find([self.claim(time)])
        if found and found.id and found.ended_badly and found.run_may_be_alive:
            command = "workflow retry" if found.workflow else "retry"
            raise WrongState(
                f"the last run for {self.schedule.show(time)} was not seen to end, and may still be alive. "
                f"Look at the service, and then run `jobworker {command} {found.id}`."
            )
        if not (found and found.id) or found.ended_badly:
            found = self.fire(time, found)
        self.close_gaps([time])
        return found

    def close_gaps(self, times: Collection[int]) -> None:
        """These times have jobs, so the schedule is no longer to say that they got none."""
        while times:
            stored = self._store.schedules.progress(self.name).cursor
            cursor = gaps.filled(stored.value, times, self.schedule)
            with suppress(Overtaken):
                if cursor != stored.value:
                    self._store.schedules.move(stored, cursor)
                return

    def cancel(self, jobs: Sequence[Record]) -> None:
        """A step goes with its whole workflow, or those that wait for any ending would start."""
        wanted = [job for job in jobs if job.stop != "cancel"]
        for workflow_id in {job.workflow for job in wanted if job.workflow}:
            if workflow := self._store.workflows.read(workflow_id):
                self._store.workflows.cancel(workflow)
        for job in wanted:
            if not job.workflow:
                self._store.jobs.cancel(job.id)

    def _upstream(self, time: int) -> dict[str, str]:
        """The `after` of a time's job or workflow."""
        after = {}
        for name in self.schedule.after or ():
            if not (other := self._tables.schedules.get(name)):
                raise ConfigError(f"it runs after [schedules.{name}], which is wrong or missing")
            its_time = max(other.newest(1, 0, time), default=0)
            target = target_of(name, other, self._store, self._intake, self._tables)
            [found] = target.find([target.claim(its_time)])
            if not (found and found.standing.untimed):
                after[f"{name} of {other.show(its_time)}"] = id_of_time(name, its_time)
            elif found.id:  # The store does not know which time a migrated one stands for.
                after[f"{name} of {other.show(its_time)}"] = found.id
        return after

    def _fired(self, claim: Claim, standing: Standing) -> Fired | None:
        if standing.record:
            job = decode_record(standing.record)
            return Fired(job.state, job.given_up, standing, job.ended_at, job=job)
        if standing.id and standing.digest:
            if not (workflow := self._store.workflows.read(standing.id)):
                return self.find([claim])[0]  # It has just been dropped.
            steps = [step.record for step in workflow.jobs.values()]
            ended_at = max((step.ended_at or 0 for step in steps), default=None)
            in_doubt = any(step.given_up for step in steps)
            return Fired(State(workflow.state), in_doubt, standing, ended_at, workflow=workflow)
        if not standing.outcome:
            return None
        state = State.SUCCEEDED if standing.outcome == "succeeded" else State.FAILED
        return Fired(state, standing.outcome == "unknown", standing)

    @abstractmethod
    def _submit(self, firing: Firing, key: str, found: Fired | None) -> None: ...

    @abstractmethod
    def _owner_of(self, key: str) -> _KeyOwner | None: ...


class _JobTarget(Target):
    noun = "job"

    def _submit(self, firing: Firing, key: str, found: Fired | None) -> None:
        spec, options = self.schedule.submission(self.name, firing.time)
        options |= {"key": key, "after": self._upstream(firing.time) if self.schedule.after else None}
        # A job cannot change its connection, so after such a change the time gets a new one.
        if (job := found and found.job) and (job.home or job.connection) == self.schedule.connection:
            options |= {"key": job.key, "on_existing": "rerun"}
        self._intake.fire(self.schedule.connection, spec, options, firing)

    def _owner_of(self, key: str) -> _KeyOwner | None:
        [found] = self._store.jobs.read_by_key(self.schedule.connection, [key])
        return _KeyOwner(found.record.id, found.record.labels.get(LABEL)) if found else None


class _WorkflowTarget(Target):
    noun = "workflow"

    def _submit(self, firing: Firing, key: str, found: Fired | None) -> None:
        params, _, labels = self.schedule.workflow_submission(self.name, firing.time)
        plan = self._intake.check_workflow(
            self.schedule.definition, params, key, labels, firing, self._upstream(firing.time)
        )
        # Steps that have changed would run as they were stored, so then the time gets a new workflow.
        if found and found.workflow and found.standing.digest == plan.digest:
            self._store.workflows.retry(found.workflow)
        else:
            self._intake.create_workflow(plan, self.schedule.connections)

    def _owner_of(self, key: str) -> _KeyOwner | None:
        found = self._store.workflows.find_within(key, self.schedule.connections)
        return _KeyOwner(found.id, found.labels.get(LABEL)) if found else None


def target_of(name: str, schedule: Schedule, store: Store, intake: Intake, tables: Tables) -> Target:
    return (_WorkflowTarget if schedule.workflow else _JobTarget)(name, schedule, store, intake, tables)
