"""A workflow, as application code sees it."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import Annotated, Protocol, Self, get_args

from jobworker.errors import InvalidOption, WorkflowNotFound, WrongState, suggest
from jobworker.job import FAILURES, DurationLike, Json, State, moment, timestamp
from jobworker.operations.filters import Times, check_names, times_of, upper_bound
from jobworker.operations.verbs import Verb
from jobworker.operations.verbs.job import Job, JobContext, as_dicts, stop_problems
from jobworker.operations.verbs.waiting import Countdown, Watch, follow
from jobworker.spec.options import read_options
from jobworker.store import Store
from jobworker.store.workflows import Listed, WorkflowSnapshot, WorkflowState

_RECORDS_A_PAGE = 10_000
_Seen = Annotated[
    int | None, "Its `reopened` when you decided. If it has been retried since, nothing is done."
]
_STOPS = {"cancel": "being cancelled", "deadline": "being stopped at its deadline"}


class WorkflowContext(JobContext, Protocol):
    def _watch(self, jobs: Iterable[Job], timeout: DurationLike | None) -> Watch: ...


class WorkflowView:
    """What is known of a workflow without a call to Redis."""

    _snapshot: WorkflowSnapshot

    @property
    def id(self) -> str:
        return self._snapshot.id

    @property
    def name(self) -> str:
        return self._snapshot.name

    @property
    def key(self) -> str | None:
        return self._snapshot.key

    @property
    def labels(self) -> dict[str, str]:
        return self._snapshot.labels

    @property
    def params(self) -> dict[str, str]:
        return self._snapshot.params

    @property
    def after(self) -> dict[str, list[str]]:
        """For each step, the steps that it runs after."""
        return self._snapshot.after

    @property
    def created_at(self) -> datetime:
        return moment(self._snapshot.created_at)

    @property
    def scheduled_time(self) -> datetime | None:
        """The time of its schedule that it stands for."""
        time = next((job.record.scheduled_at for job in self._snapshot.jobs.values()), None)
        return moment(time) if time else None

    @property
    def state(self) -> WorkflowState:
        """`running` until every job has ended. Then `failed` if one failed or timed out."""
        return self._snapshot.state

    @property
    def cancel_requested(self) -> bool:
        """Whether a cancel or its deadline has asked it to stop, and it has not ended yet."""
        return self._snapshot.stop is not None

    @property
    def late(self) -> bool:
        """Whether it had not ended by its `warn_after`, or by its schedule's `warn_at`."""
        return self._snapshot.late

    @property
    def note(self) -> str | None:
        """What people should know of a running workflow besides its state."""
        return _STOPS.get(
            self._snapshot.stop or "", "late" if self.late and self.state == "running" else None
        )

    def _summary(self) -> Json:
        """Its attributes in the types of JSON, without its steps."""
        names = "id", "name", "key", "labels", "params", "state", "cancel_requested", "late"
        plain = {name: getattr(self, name) for name in names}
        return plain | {"created_at": timestamp(self._snapshot.created_at)}

    @property
    def reopened(self) -> int:
        """How often a retry by hand has queued one of its steps again."""
        return self._snapshot.reopened

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} {self.name}: {self.state}>"


class Workflow(WorkflowView):
    """The workflow as it was when last read. `refresh` reads it again, with its jobs."""

    def __init__(self, client: WorkflowContext, snapshot: WorkflowSnapshot, *, is_new: bool = False) -> None:
        self._client = client
        self.is_new = is_new
        """Whether `submit_workflow` has just made it, and did not find it by its key."""
        self.steps: dict[str, Job] = {}
        """Each step's job, behind those that it runs after."""
        self._update(snapshot)

    @cached_property
    def jobs(self) -> dict[str, Job]:
        """As `steps`, with each item behind its step, as "load[0]". Those are read when first asked for."""
        return {
            name: job
            for step, own in self.steps.items()
            for name, job in [(step, own), *((str(item.step), item) for item in own.items())]
        }

    def as_dict(self, *, items: bool = False) -> Json:
        """Its attributes and its steps' jobs, in the types of JSON. With `items`, those of fan-outs too."""
        shown = self.jobs if items else self.steps
        names = {job.id: name for name, job in shown.items()}  # A damaged record may lack its step's name.
        jobs = {names[job["id"]]: job for job in as_dicts(shown.values())}
        return {**self._summary(), "after": self.after, "reopened": self.reopened, "jobs": jobs}

    def refresh(self) -> Self:
        return self._update(read(self._client.store, self.id))

    def watch(self, timeout: DurationLike | None = None) -> Iterator[Job]:
        """Each job as it is now, then again whenever it changes, until the workflow has ended."""
        countdown = Countdown(timeout)
        while True:  # A retry may come between the last ending and the refresh.
            jobs = self._make_whole().steps.values()
            yield from follow(self._client._watch(jobs, countdown.left()).together())
            if self.refresh().state != "running":
                return
            if all(job.state.ended for job in self.steps.values()):
                # Its record is wrong, as when one of its jobs was deleted. This loop would never end.
                self._client.store.workflows.inspect(self.id, repair=True)

    def wait(self, timeout: DurationLike | None = None) -> Self:
        """The workflow, once it has ended in any state. Else `WaitTimeout`, and it goes on."""
        for _ in self.watch(timeout):
            pass
        return self

    @Verb("workflow", "cancelled", role="submit", route="POST /workflows/{id}/cancel")
    def cancel(self, *, seen: _Seen = None) -> Self:
        """Ask its steps to stop. Those with `when: always` still run."""
        self._client.store.dependencies.finish_retries()  # Else a step could come back after the cancel.
        problems = stop_problems(self._client, self.refresh().steps.values())
        self._client.store.workflows.cancel(self._snapshot, problems, seen)
        self._client.store.dependencies.finish_retries()  # This carries it to the items too.
        return self.refresh()

    @Verb("workflow", "retried", role="submit", starts_runs=True, route="POST /workflows/{id}/retry")
    def retry(self, *, seen: _Seen = None) -> Self:
        """Queue every job that ended badly again, and those that ran after one, such as a clean-up."""
        if self.refresh().cancel_requested:
            raise WrongState(
                f"workflow {self.id} is {self.note}, and a retry would miss the steps that are still "
                f"stopping. Retry it once it has ended: `jobworker workflow wait {self.id}` waits for that."
            )
        if seen not in (None, self.reopened):  # The script then checks each step against this reading.
            raise WrongState.outdated("workflow")
        self._client.store.workflows.retry(self._snapshot)
        going_on = [job for job in self.steps.values() if job.item_counts and not job.state.ended]
        bad = (
            item for job in going_on for state in (State.CANCELLED, *FAILURES) for item in job.items(state)
        )
        self._client.store.jobs.retry_many([(item.id, item.sequence) for item in bad])
        self._client.store.dependencies.finish_retries()
        return self.refresh()

    @property
    def _all_connections(self) -> frozenset[str] | None:
        """For the audit trail. They are not known while it is being stored."""
        names = frozenset(name for job in self.steps.values() for name in job.connections)
        return names if self._snapshot.whole else None

    def _make_whole(self) -> Self:
        if self._snapshot.whole:
            return self
        self._client.store.workflows.make_jobs(self.id)
        return self.refresh()

    def _update(self, snapshot: WorkflowSnapshot) -> Self:
        self._snapshot = snapshot
        vars(self).pop("jobs", None)
        self.steps = {
            step: self.steps[step].update(found) if step in self.steps else Job(self._client, found)
            for step, found in snapshot.jobs.items()
        }
        return self


def read(store: Store, workflow_id: str) -> WorkflowSnapshot:
    if found := store.workflows.read(str(workflow_id)):
        return found
    raise WorkflowNotFound.named(workflow_id)


class WorkflowFilters(Times, total=False):
    state: str | None
    name: str | None
    key: str | None
    labels: Mapping[str, str] | None


def matching_workflows(store: Store, filters: WorkflowFilters) -> Iterator[WorkflowSnapshot]:
    return (found for _, _, found in _search(store, filters, None) if found)


def page_of_workflows(
    store: Store, filters: WorkflowFilters, limit: int, cursor: str | None
) -> tuple[list[WorkflowSnapshot], str | None]:
    """Also gives the next page's cursor."""
    page, effort, last = list[WorkflowSnapshot](), 0, None
    for order, records, found in _search(store, filters, cursor):
        if len(page) >= limit or effort >= _RECORDS_A_PAGE:
            return page, last
        page += [found] if found else []
        effort, last = effort + records, order
    return page, None


def _search(
    store: Store, filters: WorkflowFilters, cursor: str | None
) -> Iterator[tuple[str, int, WorkflowSnapshot | None]]:
    """For every workflow: its order, how many records were read to judge it, and itself if it matches."""
    check_names(filters, WorkflowFilters)
    state, name, key = filters.get("state"), filters.get("name"), filters.get("key")
    if state not in (None, *get_args(WorkflowState)):
        raise InvalidOption(
            f"a workflow has no state {state!r}. {suggest(str(state), get_args(WorkflowState))}"
        )
    wanted = read_options({"labels": filters.get("labels")}).labels or {}
    since, until, ended_since = times_of(filters, store.listing.now)

    def stands_so(workflow: Listed | WorkflowSnapshot) -> bool:
        has_ended = ended_since is None or (
            workflow.state != "running" and workflow.changed_at >= ended_since
        )
        return state in (None, workflow.state) and has_ended

    for listed in store.workflows.in_order(since, upper_bound(until, cursor)):
        head = listed.head
        named = (
            name in (None, head.name) and key in (None, head.key) and wanted.items() <= head.labels.items()
        )
        found = store.workflows.readable(head.id) if named and stands_so(listed) else None
        # It may have moved on since it was listed.
        yield listed.order, 1 + len(found.jobs) if found else 1, found if found and stands_so(found) else None
