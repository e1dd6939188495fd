"""A job, as application code sees it."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Protocol, Self

from jobworker.backends.base import Node, Submission
from jobworker.backends.outputs import first_gap, whole
from jobworker.config import Config
from jobworker.errors import (
    InvalidOption,
    JobFailed,
    JobNotFound,
    ScriptError,
    WaitTimeout,
    WrongState,
    suggest,
)
from jobworker.job import CANNOT_STOP, Change, DurationLike, Json, Record, State, Stray, moment
from jobworker.operations.connections import Connections, loaded_run
from jobworker.operations.logs import log_pages
from jobworker.operations.outputs import fit_outputs
from jobworker.operations.repair import check_repair
from jobworker.operations.verbs import Seen, Verb
from jobworker.spec.for_each import MAX_ITEMS
from jobworker.spec.options import read_remote_id
from jobworker.spec.references import ITEM, checked_spec
from jobworker.store import Store
from jobworker.store.snapshot import Snapshot

log = logging.getLogger(__name__)

_LOG_PAUSE = 2.0


@dataclass(frozen=True)
class Attempt:
    number: int
    state: State
    endpoint: str | None
    remote_id: str | None
    url: str | None
    remote_state: str | None
    error: str | None
    submitted_at: datetime | None
    started_at: datetime | None
    ended_at: datetime | None
    error_code: str | None = None
    repair: bool = False
    """Whether it ran the failed parts of an earlier attempt's run again."""
    connection: str = ""
    not_yet: bool = False
    """Whether it was a sensor's poke that ended badly, which is no failure."""
    given_up: bool = False
    """Whether it was lost or abandoned, so that its run may be alive."""


class JobView:
    """What is known of a job without a call to Redis."""

    if TYPE_CHECKING:

        @property
        def _record(self) -> Record: ...

        @property
        def _snapshot(self) -> Snapshot: ...

        @property
        def _job(self) -> "Job": ...

    @property
    def id(self) -> str:
        return self._record.id

    @property
    def name(self) -> str | None:
        return self._record.name

    @property
    def connection(self) -> str:
        return self._record.connection

    @property
    def connections(self) -> set[str]:
        """Its connection, and those of its slices."""
        return self._record.connections

    @property
    def key(self) -> str | None:
        return self._record.key

    @property
    def labels(self) -> dict[str, str]:
        return self._record.labels

    @property
    def workflow(self) -> str | None:
        """The id of the workflow that it is a step of."""
        return self._record.workflow

    @property
    def workflow_name(self) -> str | None:
        return self._record.workflow_name

    @property
    def step(self) -> str | None:
        return self._record.step

    @property
    def item_counts(self) -> dict[str, int] | None:
        """For a step with `for_each`: how many of its items are in each state. `None` for any other job."""
        return self._snapshot.item_counts

    @property
    def item_of(self) -> str | None:
        """The id of the step that it is an item of."""
        return self._record.item_of

    @property
    def index(self) -> int | None:
        """An item's place in its step's list, from 0."""
        return self._record.index

    @property
    def when(self) -> str:
        """How the jobs that it runs after must end."""
        return self._record.when or "succeeded"

    @property
    def scheduled_time(self) -> datetime | None:
        """The time of its schedule that it stands for."""
        return _moment(self._record.scheduled_at)

    @property
    def priority(self) -> int:
        return self._record.priority

    @property
    def retries(self) -> int:
        """How many times it may be run again after a failure."""
        return self._record.retries

    @property
    def retries_used(self) -> int:
        """How many of its retries it has used. A retry by hand sets this back to 0."""
        return self._record.retried

    @property
    def retry_delay(self) -> float | None:
        """The seconds before each retry. `None` for a job without retries."""
        return _seconds(self._record.retry_delay) if self.retries else None

    @property
    def retry_on(self) -> str | list[str]:
        """Which failures use a retry: "any", "infrastructure", or a list of error codes."""
        codes = list(self._record.retry_on)
        return "infrastructure" if codes == ["infrastructure"] else codes or "any"

    @property
    def retry_backoff(self) -> float:
        return self._record.retry_backoff

    @property
    def retry_max_delay(self) -> float | None:
        return _seconds(self._record.retry_max_delay)

    @property
    def repair(self) -> bool:
        """Whether its automatic retries run only the failed parts again."""
        return self._record.repair

    @property
    def poke_interval(self) -> float | None:
        """The seconds between a sensor's pokes. `None` for any other job."""
        return _seconds(self._record.poke_interval)

    @property
    def run_timeout(self) -> float | None:
        """The seconds that one attempt may run."""
        return _seconds(self._record.run_timeout)

    @property
    def deadline(self) -> float | None:
        """The seconds that the whole job may take, queueing and retries included."""
        return _seconds(self._record.deadline)

    @property
    def deadline_at(self) -> datetime | None:
        """When the deadline runs out. A retry by hand starts it again."""
        return _moment(self._record.deadline_at)

    @property
    def warn_after(self) -> float | None:
        """The seconds after its submit at which it is late, unless it has ended."""
        return _seconds(self._record.warn_after)

    @property
    def late(self) -> bool:
        """Whether it had not ended by its `warn_after`. A retry by hand starts that time again."""
        return self._record.late

    @property
    def state(self) -> State:
        return self._record.state

    @property
    def attempt(self) -> int:
        """How many attempts have begun."""
        return self._record.attempt

    @property
    def remote_id(self) -> str | None:
        return self._record.remote_id

    @property
    def error(self) -> str | None:
        return self._record.error

    @property
    def error_kind(self) -> str | None:
        """Who or what ended the job badly, such as `remote`, `refused`, `lost` or `deadline`."""
        return self._record.error_kind

    @property
    def skipped(self) -> bool:
        """Whether it had no need to run. Its state is then `cancelled`, but nothing went wrong."""
        return self._record.skipped

    @property
    def outcome(self) -> str:
        """Its state, or "skipped"."""
        return self._record.outcome

    @property
    def error_code(self) -> str | None:
        """The service's own code for a bad ending, such as `CLOUD_FAILURE`."""
        return self._record.error_code

    @property
    def remote_state(self) -> str | None:
        """The run's state in the service's own words."""
        return self._record.remote_state

    @property
    def remote_message(self) -> str | None:
        """What the service says that the run waits for, while it is starting."""
        return self._record.remote_message

    @property
    def url(self) -> str | None:
        return self._record.url

    @property
    def cancel_requested(self) -> bool:
        """Whether a cancel or a timeout has asked the run to stop."""
        return self._record.stop is not None

    @property
    def stalled_reason(self) -> str | None:
        """Why the job is not moving, if something is wrong."""
        return self._snapshot.stalled_reason

    @property
    def waiting_for(self) -> str | None:
        """Why a queued job has not started, such as its delay or a limit. `None` for any other job."""
        return self._snapshot.waiting_for

    @property
    def question(self) -> str | None:
        """Its `approval` with the references filled in, while it waits for the answer."""
        return self._record.question

    @property
    def created_at(self) -> datetime:
        return moment(self._record.created_at)

    @property
    def started_at(self) -> datetime | None:
        """When the present attempt was first seen running."""
        return _moment(self._record.started_at)

    @property
    def ended_at(self) -> datetime | None:
        return _moment(self._record.ended_at)

    @property
    def sequence(self) -> int:
        """The number of its last change."""
        return self._record.sequence

    @property
    def attached(self) -> bool:
        """Whether it follows a run that something else started."""
        return self._record.attached

    @property
    def run_may_be_alive(self) -> bool:
        """Whether the job ended before its run was seen to: lost, abandoned, or forgotten in a restore."""
        return self._record.run_may_be_alive

    @property
    def why_no_retry(self) -> str | None:
        """What rules out a retry by hand. Whether one that `is_blocked` may run, only the store knows."""
        if self.attached:
            return f"job {self.id} follows a run that something else started, so it has no spec to retry."
        if not self.state.ended:
            return f"job {self.id} is {self.state}. Only an ended job can be retried: cancel it first."
        return None

    @property
    def why_no_answer(self) -> str | None:
        """What rules out `approve` and `reject`."""
        record = self._record
        if record.question:
            return None
        if not record.approval:
            return f"job {self.id} has no `approval`, so it asks nothing."
        if record.asked or record.state != State.QUEUED:
            return f"job {self.id} is {self.state}, and no longer waits for an answer. Its history says why."
        return f"job {self.id} has not asked yet: it waits for {self.waiting_for}. Answer once it has."

    @property
    def why_no_mark(self) -> str | None:
        """What rules out `mark_succeeded`, with or without `force`."""
        if self.state == State.SUCCEEDED:
            return f"job {self.id} has succeeded already."
        if self.state == State.QUEUED and self._record.items:
            return f"job {self.id} has items that may be running. Cancel it first, or mark those."
        if self.state == State.QUEUED or self.state.ended:
            return None
        remedy = "Wait until it has stopped" if self.cancel_requested else "Cancel it first"
        return f"job {self.id} is {self.state}, so its run may be alive. {remedy}."

    @property
    def is_blocked(self) -> bool:
        """Whether it never ran, and comes back only with the job that it runs after."""
        return self.error_kind == "upstream" or (self.skipped and not self._record.decided)

    @property
    def task_notice(self) -> str | None:
        """If a retry cannot reach the Celery task that waited for the job: why, and what to do."""
        task, state = self._record.completed_task, self._record.completed_as
        if not task or (state == State.SUCCEEDED and self.state == state):
            return None
        return (
            f"Its Celery task {task} has completed already, when the job ended as {state}. A retry runs the "
            "job again, but not the task's links, chain or chord. Send those tasks yourself, or send the "
            "canvas again if its jobs have keys. To be told of every ending, submit with on_end."
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, JobView) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} on {self.connection}: {self.state}>"


def as_dicts(jobs: Iterable[JobView]) -> Iterator[Json]:
    """Each job's `as_dict()`, with one call for many specs. A job that is gone by now is left out."""
    found = [job._job for job in jobs]
    specs = found[0]._client.store.jobs.specs([job.id for job in found]) if found else ()
    for job, spec in zip(found, specs, strict=True):
        with suppress(JobNotFound):
            yield job.as_dict() if spec is None else job._snapshot.as_dict(spec)


def stop_problems(client: "JobContext", jobs: Iterable[JobView]) -> dict[str, str]:
    """What a cancel has to report, for each of these jobs' connections that cannot stop a run."""
    names = {job.connection for job in jobs} & client.config.connections.keys()
    return {name: CANNOT_STOP for name in names if not client.connections.backend(name).can_cancel}


def warn_of_completed_tasks(retried: Sequence[JobView]) -> None:
    """Without this warning the retried jobs would succeed, and nobody would know why their canvas stopped."""
    if jobs := [job for job in retried if job.task_notice]:
        others = f" (and {len(jobs) - 1} more like it)" if len(jobs) > 1 else ""
        log.warning("job %s%s: %s", jobs[0].id, others, jobs[0].task_notice)


class JobContext(Protocol):
    """What a job needs of the client that it came from."""

    config: Config
    store: Store
    connections: Connections

    def watch(self, jobs: Iterable["Job"], timeout: DurationLike | None = None) -> Iterator["Job"]: ...


class Job(JobView):
    """The job as it was when last read. `refresh` reads it again."""

    _record: Record
    _snapshot: Snapshot

    def __init__(self, client: JobContext, snapshot: Snapshot, *, is_new: bool = False) -> None:
        self._client = client
        self.is_new = is_new
        """Whether `submit` has just made it, and did not find it by its key."""
        self._record, self._snapshot = snapshot.record, snapshot
        self._spec: Json | None = None
        self._log_setback: str | None = None
        """Why the log that is being followed cannot be read just now."""

    @property
    def spec(self) -> Json:
        """Read when it is first asked for, since it may be large."""
        if self._spec is None:
            self._spec = self._client.store.jobs.spec(self.id, self._record.slice)
        return self._spec

    def as_dict(self) -> Json:
        """Its main attributes and its spec, in the types of JSON."""
        try:
            return self._snapshot.as_dict(self.spec)
        except ScriptError as damage:  # One job must not fail a whole list.
            log.error("%s", damage)
            return self._snapshot.as_dict({})

    def refresh(self) -> Self:
        [found] = self._client.store.jobs.read([self.id])
        if found is None:
            raise JobNotFound.named(self.id)
        return self.update(found)

    def update(self, snapshot: Snapshot) -> Self:
        """Take on a reading that was made for many jobs at once."""
        if snapshot.record.sequence != self._record.sequence:
            self._spec = None  # A retry or another slice may have replaced it.
        self._record, self._snapshot = snapshot.record, snapshot
        return self

    @Verb("job", "cancelled", role="submit", route="POST /jobs/{id}/cancel")
    def cancel(self, *, seen: Seen = None) -> Self:
        """Ask the job to stop. It ends when the service says so. An ended job stays as it is."""
        problem = stop_problems(self._client, [self]).get(self.connection)
        self._client.store.jobs.cancel(self.id, problem, seen)
        if self._record.fans_out:
            self._client.store.dependencies.finish_retries()  # This carries it to the items too.
        return self.refresh()

    @Verb("job", "retried", role="submit", starts_runs=True, route="POST /jobs/{id}/retry")
    def retry(
        self,
        spec: Annotated[Json | None, "A corrected spec."] = None,
        *,
        repair: Annotated[bool, "Run only the failed parts of the last run again."] = False,
        downstream: Annotated[bool, "Run the jobs that ran after it again too."] = True,
        seen: Seen = None,
    ) -> Self:
        """Queue an ended job again, with its retries and its deadline as new."""
        if repair and spec is not None:
            raise InvalidOption(
                "a repair goes on with the old run, so it takes no spec. Give one or the other"
            )
        if refusal := self.refresh().why_no_retry:
            raise WrongState(refusal)
        if repair:
            check_repair(self._client.connections, self._record)
        corrected = None
        if spec is not None and self._record.only_asks:
            raise InvalidOption(f"job {self.id} is only a question, so it takes no spec")
        if spec is not None:
            after = [*self.after(), *([ITEM] if self._record.fans_out or self.item_of else [])]
            corrected = checked_spec(self._client.connections.backend(self.connection), spec, after)
        queued = self._client.store.jobs.retry(
            self.id, corrected, repair=repair, downstream=downstream, seen=seen
        )
        self._client.store.dependencies.finish_retries()
        if not queued and self.item_of and self.refresh().state.ended and not self.is_blocked:
            raise WrongState(
                f"job {self.id} cannot run, since its step has dropped the list that it came from, or is "
                f"being stopped. See job {self.item_of}."
            )
        if not queued and self.refresh().is_blocked:
            first = "was skipped" if self.skipped else "failed"
            raise WrongState(
                f"job {self.id} cannot run, since {self.error}. Retry the job that {first} first, which "
                "also retries the jobs that run after it."
            )
        self._after(queued, "It was not retried, since it has just changed or its record is damaged.")
        warn_of_completed_tasks([self])
        return self

    @Verb("job", "approved", role="submit", starts_runs=True, route="POST /jobs/{id}/approve")
    def approve(self, *, seen: Seen = None) -> Self:
        """Let a job go on that waits for an answer."""
        return self._answer(seen, yes=True)

    @Verb("job", "rejected", role="submit", route="POST /jobs/{id}/reject")
    def reject(self, *, seen: Seen = None) -> Self:
        """End a job that waits for an answer as cancelled, and with it the jobs that need it."""
        return self._answer(seen, yes=False)

    @Verb(
        "job", "marked as succeeded", role="submit", starts_runs=True, route="POST /jobs/{id}/mark-succeeded"
    )
    def mark_succeeded(
        self,
        outputs: Annotated[Json | None, "What the jobs after it get as its outputs."] = None,
        *,
        force: Annotated[bool, "Its last run was not seen to end, but you know that it has."] = False,
        seen: Seen = None,
    ) -> Self:
        """End a waiting or failed job well, with no run, so that the jobs after it go on."""
        if not isinstance(outputs, Mapping | None):
            raise InvalidOption('outputs are one object of keys and values, such as {"rows": 42}')
        self.refresh()._check_mark(force)
        fitted = fit_outputs(outputs) if outputs else None
        marked = self._client.store.jobs.mark_succeeded(self.id, fitted, force=force, seen=seen)
        self._client.store.dependencies.finish_retries()
        self._after(marked, "It was not marked: it or its step has changed, or its record is damaged.")
        if fitted and (gap := first_gap(json.loads(fitted))):
            log.warning("job %s: its %s", self.id, gap)
        warn_of_completed_tasks([self])
        return self

    @Verb("job", "abandoned", role="admin", route="POST /jobs/{id}/abandon")
    def abandon(self, *, seen: Seen = None) -> Self:
        """Fail the job without a word from the service, to free its slot. Its run may still be alive."""
        release = False
        with suppress(Exception):  # This is the way out of a removed connection or a broken plugin too.
            release = self._client.connections.backend(self.connection).needs_release
        abandoned = self._client.store.jobs.abandon(self.id, release=release, seen=seen)
        return self._after(abandoned, "There is nothing to abandon.")

    @Verb("job", "attached", role="admin", route="POST /jobs/{id}/attach")
    def attach(self, remote_id: str | int, *, seen: Seen = None) -> Self:
        """Settle a submit whose outcome is unknown, with the run that you found on the service."""
        client, record, handle = self._client, self.refresh()._record, None
        if seen not in (None, record.sequence):  # The run that was found may be an earlier attempt's.
            raise WrongState.outdated("job")
        if record.unknown and record.connection in client.config.connections:
            submission = Submission(record.id, record.attempt, client.store.jobs.spec(self.id, record.slice))
            handle = client.connections.backend(record.connection).handle_of(submission)
        settled = client.store.jobs.attach(self.id, read_remote_id(remote_id), handle)
        return self._after(settled, "A run can be attached only while the outcome of a submit is unknown.")

    def wait(self, timeout: DurationLike | None = None) -> Self:
        """The job, once it has ended in any state. Else `WaitTimeout`, and the job goes on."""
        for _ in self._client.watch([self], timeout):
            pass
        return self

    def result(self, timeout: DurationLike | None = None) -> Json:
        """The outputs, once the job has succeeded. Else `JobFailed`, as when one is unavailable."""
        if self.wait(timeout).state != State.SUCCEEDED:
            raise JobFailed.of(self._record, self)
        return whole(self.outputs(), self.id, self)

    def outputs(self) -> Json:
        """What the run gave back. Empty unless the job has succeeded."""
        return self._client.store.jobs.outputs(self.id)

    def after(self) -> dict[str, str]:
        """The ids of the jobs that it runs after, by the names that its spec calls them."""
        return self._client.store.dependencies.after(self.id)

    def items(self, state: str | None = None, first: int = 0, limit: int | None = None) -> list["Job"]:
        """A page of the items of a step with `for_each`, by index. With `state`, only of those in it."""
        if first < 0 or (limit or 0) < 0:
            raise InvalidOption("first and limit count items, so they cannot be negative")
        if state not in (None, *State):
            raise InvalidOption(f"an item has no state {state!r}. {suggest(str(state), map(str, State))}")
        store, wanted = self._client.store, State(state) if state else None
        ids = store.fan_outs.ids(self._record, wanted, first, MAX_ITEMS if limit is None else limit)
        return [Job(self._client, each) for each in store.jobs.read(ids) if each]

    def downstream(self, nearest: int | None = None) -> list["Job"]:
        """The jobs that its retry would run again. With `nearest`, only so many are looked at."""
        store = self._client.store
        found = store.jobs.read(store.dependencies.downstream([self.item_of or self.id], nearest))
        return [Job(self._client, each) for each in found if each]

    def history(self) -> list[Change]:
        return self._client.store.jobs.history(self.id)

    def attempts(self) -> list[Attempt]:
        return [
            Attempt(
                *(record.attempt, record.state, record.endpoint, record.remote_id, record.url),
                *(record.remote_state, record.error),
                submitted_at=_moment(record.submitted_at),
                started_at=_moment(record.started_at),
                ended_at=_moment(record.ended_at),
                error_code=record.error_code,
                repair=record.repair_of is not None,
                connection=record.connection,
                not_yet=record.not_yet,
                given_up=record.given_up,
            )
            for record in self._attempt_records()
        ]

    def strays(self) -> list[Stray]:
        return self._client.store.jobs.strays(self.id)

    def nodes(self) -> Sequence[Node]:
        """The parts of the present run as a tree, from the service: its tasks or pipeline nodes."""
        record = self._record
        if not record.remote_id or not self._client.connections.backend(record.connection).has_nodes:
            return ()
        backend = self._client.connections.backend_at(record.connection, record.endpoint)
        return backend.nodes(loaded_run(record.remote_id, record.handle, record.url))

    def logs(self, follow: bool = False, *, attempt: int | None = None) -> Iterator[str]:
        """The lines of the latest run, or of that attempt's, from the service.

        With `follow`, also those to come, until the job or that attempt ends.
        """
        for page in self._log_pages(follow, attempt):
            if page:
                yield from page
            else:
                with suppress(WaitTimeout):
                    self.wait(self._log_pause)

    @property
    def _job(self) -> "Job":
        return self

    @property
    def _log_pause(self) -> float:
        return min(_LOG_PAUSE, self._client.config.connection(self.connection).poll_interval)

    def _log_pages(self, follow: bool, attempt: int | None) -> Iterator[list[str]]:
        return log_pages(
            self._client.connections,
            lambda: (self.refresh().state, self._attempt_records()),
            follow,
            attempt,
            self._note_log_setback,
        )

    def _note_log_setback(self, setback: str | None) -> None:
        if setback and not self._log_setback:
            log.warning("job %s: its log cannot be read for now: %s", self.id, setback)
        self._log_setback = setback

    def _answer(self, seen: int | None, *, yes: bool) -> Self:
        if seen is None and self.question:  # The caller has read this question, and means no other.
            seen = self.sequence
        if refusal := self.refresh().why_no_answer:
            raise WrongState(refusal)
        if seen not in (None, self.sequence):
            raise WrongState(
                f"job {self.id} has asked anew, so nothing was done. It now asks: {self.question}"
            )
        answered = self._client.store.jobs.answer(self.id, self.sequence, yes=yes)
        return self._after(answered, "The answer came too late: it has just changed, or passed its deadline.")

    def _check_mark(self, force: bool) -> None:
        if refusal := self.why_no_mark:
            raise WrongState(refusal)
        is_in_doubt = self._record.given_up or self._record.open_lookups
        if not force and (is_in_doubt or not all(stray.cancelled for stray in self.strays())):
            raise WrongState(
                f"job {self.id} has a run that was not seen to end. Make sure on the service that it has, "
                "and then repeat this with force."
            )

    def _after(self, done: bool, otherwise: str) -> Self:
        self.refresh()
        if not done:
            raise WrongState(f"job {self.id} is {self.state}. {otherwise}")
        return self

    def _attempt_records(self) -> list[Record]:
        earlier = self._client.store.jobs.earlier_attempts(self.id)
        latest = earlier[-1].attempt if earlier else 0
        return earlier if self.state == State.QUEUED or latest >= self.attempt else [*earlier, self._record]


def _seconds(milliseconds: int | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000


def _moment(milliseconds: int | None) -> datetime | None:
    return None if milliseconds is None else moment(milliseconds)
