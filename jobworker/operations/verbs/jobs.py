"""The verbs that make jobs and workflows, get and watch them, or change many at once."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, Unpack

from jobworker.config import Config
from jobworker.errors import JobNotFound
from jobworker.job import AfterLike, DurationLike, Json, OptionValues
from jobworker.operations.connections import Connections
from jobworker.operations.filters import Filters
from jobworker.operations.intake import Intake
from jobworker.operations.stand_in import StandIn
from jobworker.operations.verbs import Verb
from jobworker.operations.verbs.bulk import BulkResult, CancelMany, RetryMany
from jobworker.operations.verbs.job import Job, JobView
from jobworker.operations.verbs.waiting import Watch, follow
from jobworker.operations.verbs.workflow import Workflow, read
from jobworker.spec.workflow import WorkflowSource
from jobworker.store import Store
from jobworker.store.snapshot import Snapshot


class JobVerbs:
    """A part of `Client`, which sets the attributes."""

    config: Config
    store: Store
    connections: Connections
    _intake: Intake
    _stand_in: StandIn | None = None

    # A submit is in the audit trail only if it runs a stored job again.
    @Verb("job", "submitted", role="submit", action="rerun")
    def submit(self, connection: str, spec: Json, **options: Unpack[OptionValues]) -> Job:
        """Store a job. From the moment that this returns, it is followed to its end."""
        record, is_new = self._intake.submit_or_find(connection, spec, options)
        return Job(self, Snapshot(record, {}), is_new=is_new)

    @Verb("job", "submitted", role="submit", action="rerun")
    def submit_many(
        self, connection: str, specs: Iterable[Json], **options: Unpack[OptionValues]
    ) -> list[Job]:
        """Store many jobs, in order. If one is refused, none is stored.

        An item is a spec, or `{"spec": ..., "key": ..., ...}` to have options of its own.
        """
        return [
            Job(self, Snapshot(record, {})) for record in self._intake.submit_many(connection, specs, options)
        ]

    @Verb("workflow", "submitted", role="submit")
    def submit_workflow(
        self,
        definition: WorkflowSource,
        params: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        labels: Mapping[str, str] | None = None,
        after: AfterLike = None,
        confined_to: Collection[str] | None = None,
    ) -> Workflow:
        """Store a workflow whole, or not at all. `definition` is a mapping, or a YAML or JSON file's path.

        It starts once the jobs and workflows of `after` have succeeded.
        `confined_to` names connections. A workflow with a step on any other does not count as having `key`.
        """
        plan = self._intake.check_workflow(definition, params, key, labels, after=after)
        stored = self._intake.create_workflow(plan, confined_to)
        return Workflow(self, read(self.store, stored), is_new=stored == plan.head.id)

    @Verb("job", "attached", role="admin", route="POST /connections/{id}/attach")
    def attach(self, connection: str, remote_id: str | int, **options: Unpack[OptionValues]) -> Job:
        """Follow a run that something else started. Attaching it again gives the same job."""
        return Job(self, Snapshot(self._intake.attach(connection, remote_id, options), {}))

    @Verb("job", "cancelled", role="submit", action="cancel")
    def cancel_many(
        self,
        jobs: Iterable[JobView] | None = None,
        *,
        all: bool = False,
        dry_run: bool = False,
        seen: Mapping[str, int] | None = None,
        **filters: Unpack[Filters],
    ) -> BulkResult:
        """Cancel these jobs, or those that the filters of `list` match. With neither, it needs `all`.

        `seen` has, by id, the `sequence` at which you decided. A job with a newer attempt is then skipped.
        """
        return CancelMany(self, seen).run(jobs, filters, everything=all, dry_run=dry_run)

    @Verb("job", "retried", role="submit", starts_runs=True, action="retry")
    def retry_many(
        self,
        jobs: Iterable[JobView] | None = None,
        *,
        all: bool = False,
        dry_run: bool = False,
        downstream: bool = True,
        **filters: Unpack[Filters],
    ) -> BulkResult:
        """Like `cancel_many`. Filters match a succeeded job only if they name that state."""
        return RetryMany(self, downstream=downstream).run(jobs, filters, everything=all, dry_run=dry_run)

    def get(self, job_id: str) -> Job:
        """The job with this id, or `JobNotFound`."""
        [found] = self.store.jobs.read([str(job_id)])
        if found is None:
            raise JobNotFound.named(job_id)
        return Job(self, found)

    def get_workflow(self, workflow_id: str) -> Workflow:
        """The workflow with this id, or `WorkflowNotFound`."""
        return Workflow(self, read(self.store, workflow_id))

    def watch(self, jobs: Iterable[Job], timeout: DurationLike | None = None) -> Iterator[Job]:
        """Each job as it is now, then again whenever it changes, until all have ended."""
        return follow(self._watch(jobs, timeout))

    def _started_by_retry(self, job_ids: Iterable[str], downstream: bool, waiting: bool = False) -> list[Job]:
        """Every other job that a retry of these may start, for one who must be allowed to start them all."""
        links = self.store.dependencies
        ids = links.all_behind(job_ids) if waiting else links.started_by_retry(job_ids, downstream=downstream)
        found = self.store.jobs.read(ids)
        return [Job(self, each) for each in found if each]

    def _watch(self, jobs: Iterable[Job], timeout: DurationLike | None) -> Watch:
        return Watch(self.store, jobs, timeout, stand_in=self._stand_in)
