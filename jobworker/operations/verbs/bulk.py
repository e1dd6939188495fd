"""Cancels or retries many jobs at once."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

from jobworker.errors import InvalidOption, UnknownConnection, suggest
from jobworker.job import OUTCOMES, SKIPPED, State, cancel_rank
from jobworker.operations.filters import Filters, check_names, matching, named_connections, named_states
from jobworker.operations.verbs.job import Job, JobContext, JobView, stop_problems, warn_of_completed_tasks


@dataclass(frozen=True)
class BulkResult:
    jobs: list[Job]
    """Those that were acted on, or that would be in a dry run."""
    skipped: list[Job]
    """Those left alone: their state does not allow it, they changed meanwhile, or they have no spec."""
    may_be_alive: list[Job]
    """Among `jobs`, the lost or abandoned ones, whose retry may run beside their last run."""
    downstream: list[Job] = field(default_factory=list)
    """The other jobs that a retry runs again, since they came after one of `jobs`."""
    dependents: list[Job] = field(default_factory=list)
    """In a dry run: the other jobs that may end with a cancel, or that never ran and may come back."""


class BulkAction(ABC):
    verb: ClassVar[str]
    states: ClassVar[frozenset[str]]
    only_if_named: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, client: JobContext) -> None:
        self._client = client

    def run(
        self, jobs: Iterable[JobView] | None, filters: Filters, *, everything: bool, dry_run: bool
    ) -> BulkResult:
        chosen = self._choose(jobs, filters, everything)
        fit = [job for job in chosen if self._allows(job)]
        doubtful = [job for job in fit if job.run_may_be_alive]
        done = {job.id for job in fit} if dry_run else set(self._apply(fit))
        if not dry_run:
            self._refresh(fit)
        return BulkResult(
            jobs=[job for job in chosen if job.id in done],
            skipped=[job for job in chosen if job.id not in done],
            may_be_alive=[job for job in doubtful if job.id in done],
            dependents=[job for job in self._dependents(fit) if job.id not in done] if dry_run else [],
        )

    @abstractmethod
    def _apply(self, jobs: Sequence[Job]) -> Collection[str]:
        """Returns the ids of those that it acted on."""

    @abstractmethod
    def _dependents(self, jobs: Sequence[Job]) -> list[Job]: ...

    def _allows(self, job: Job) -> bool:
        return job.state in self.states

    def _read(self, ids: Sequence[str]) -> list[Job]:
        return [Job(self._client, found) for found in self._client.store.jobs.read(ids) if found]

    def _choose(self, jobs: Iterable[JobView] | None, filters: Filters, everything: bool) -> list[Job]:
        check_names(filters)
        named, connections = named_states(filters.get("state")), named_connections(filters.get("connection"))
        # No states and no labels narrow nothing, whereas an empty name or key matches no job.
        others = (value for name, value in filters.items() if name not in ("state", "labels"))
        filtered = named or filters.get("labels") or any(value is not None for value in others)
        if jobs is not None:
            if filtered or everything:
                raise InvalidOption(f"give the jobs to {self.verb}, or filters, but not both")
            return list(dict.fromkeys(job._job for job in jobs))
        if not filtered and not everything:
            raise InvalidOption(f"give jobs or a filter, or pass all=True to {self.verb} every job")
        if wrong := sorted(named - self.states):
            right = ", ".join(state for state in OUTCOMES if state in self.states)
            raise InvalidOption(f"cannot {self.verb} a job that is {wrong[0]}. Choose among: {right}")
        for connection in connections or ():
            self._check_connection(connection)
        states = named or self.states - self.only_if_named
        narrowed: Filters = {**filters, "state": states, "connection": connections}
        return [Job(self._client, found) for found in matching(self._client.store, narrowed)]

    def _check_connection(self, name: str) -> None:
        """Jobs can outlive their connection's place in the config."""
        if name not in self._client.config.connections:
            stats = self._client.store.monitor.read(self._client.config)
            known = [connection.name for connection in stats.connections]
            if name not in known:
                raise UnknownConnection(f"no connection {name!r}. {suggest(name, known)}")

    def _refresh(self, jobs: Sequence[Job]) -> None:
        for job, found in zip(jobs, self._client.store.jobs.read([job.id for job in jobs]), strict=True):
            if found:
                job.update(found)


class CancelMany(BulkAction):
    verb = "cancel"
    states = frozenset(state for state in State if not state.ended)

    def __init__(self, client: JobContext, seen: Mapping[str, int] | None = None) -> None:
        super().__init__(client)
        self._seen = seen

    @staticmethod
    def in_order(jobs: Iterable[Job]) -> list[Job]:
        return sorted(jobs, key=lambda job: cancel_rank(job._record))

    def _apply(self, jobs: Sequence[Job]) -> Collection[str]:
        ids = [job.id for job in self.in_order(jobs)]
        return self._client.store.jobs.cancel_many(ids, stop_problems(self._client, jobs), self._seen)

    def _dependents(self, jobs: Sequence[Job]) -> list[Job]:
        ids = self._client.store.dependencies.all_behind(_steps(jobs))
        return [job for job in self._read(ids) if job.state == State.QUEUED]


class RetryMany(BulkAction):
    verb = "retry"
    states = frozenset({*(state for state in State if state.ended), SKIPPED})
    only_if_named = frozenset({State.SUCCEEDED, SKIPPED})

    def __init__(self, client: JobContext, *, downstream: bool) -> None:
        super().__init__(client)
        self._downstream, self._just_read = downstream, False
        self._behind: list[str] = []

    @staticmethod
    def in_order(jobs: Iterable[Job]) -> list[Job]:
        """The oldest go first, since workers start on the first batch before the last is queued."""
        return sorted(jobs, key=lambda job: job._record.order)

    def run(
        self, jobs: Iterable[JobView] | None, filters: Filters, *, everything: bool, dry_run: bool
    ) -> BulkResult:
        self._just_read = jobs is None
        result = super().run(jobs, filters, everything=everything, dry_run=dry_run)
        if dry_run:
            self._look_behind(result.jobs)
        named = {job.id for job in result.jobs}
        behind = set(self._behind)
        result = replace(
            result,
            downstream=self._read([job_id for job_id in self._behind if job_id not in named]),
            dependents=[job for job in result.dependents if job.id not in behind],
        )
        if not dry_run:
            warn_of_completed_tasks([*result.jobs, *result.downstream])
        return result

    def _allows(self, job: Job) -> bool:
        return not job.why_no_retry

    def _dependents(self, jobs: Sequence[Job]) -> list[Job]:
        dependencies = self._client.store.dependencies
        return self._read(dependencies.started_by_retry(_steps(jobs), downstream=self._downstream))

    def _apply(self, jobs: Sequence[Job]) -> Collection[str]:
        store = self._client.store
        self._look_behind(jobs)
        seen = [(job.id, job.sequence) for job in self.in_order(jobs)]
        queued = store.jobs.retry_many(seen, downstream=self._downstream)
        if self._behind:
            store.dependencies.finish_retries()
        # An earlier batch may have queued one of the jobs before its own turn came.
        return {*queued, *self._behind}

    def _look_behind(self, jobs: Sequence[Job]) -> None:
        """A job that has changed since it was read is left alone, and so is what came after it."""
        if self._downstream:
            store, records = self._client.store, [job._record for job in jobs]
            if not self._just_read:
                readings = zip(jobs, store.jobs.read([job.id for job in jobs]), strict=True)
                records = [now.record for job, now in readings if now and now.record.sequence == job.sequence]
            needed = {
                record.item_of or record.id: None for record in records if record.needed or record.item_of
            }
            self._behind = store.dependencies.downstream(needed)


def _steps(jobs: Iterable[Job]) -> set[str]:
    """Their ids. What waits for an item waits for its step."""
    return {job.item_of or job.id for job in jobs}
