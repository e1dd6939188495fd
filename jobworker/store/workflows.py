"""Workflows: names for jobs that were submitted together.

No script may store 10,000 jobs. So they are first put aside in pages, and one script then commits the
workflow. Whoever finds a committed workflow with pages left makes their jobs, which is safe to repeat.
"""

import logging
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple, TypeVar, get_args

import msgspec

from jobworker.errors import InvalidOption, ScriptError, StoreUnavailable
from jobworker.job import Milliseconds, Slice, State, cancel_rank
from jobworker.store.asking import acting_as
from jobworker.store.firings import Firing, Overtaken
from jobworker.store.jobs import Jobs, NewJob
from jobworker.store.scripts import Scripts, Subject, Text, in_batches, in_weighed_batches, script
from jobworker.store.snapshot import Snapshot

log = logging.getLogger(__name__)

T = TypeVar("T")

_JOBS_A_PAGE, _BYTES_A_PAGE = 100, 1024 * 1024
# A worker takes over after this many milliseconds: from a producer that makes no more jobs, or from a cancel.
_PATIENCE = 10_000

WorkflowState = Literal["running", "succeeded", "failed", "cancelled"]


class Head(msgspec.Struct):
    id: str
    name: str
    key: str | None
    labels: dict[str, str]
    params: dict[str, str]
    traceparent: str | None = None


class WorkflowOptions(msgspec.Struct, frozen=True, omit_defaults=True):
    warn_after: Milliseconds | None = None
    deadline: Milliseconds | None = None
    on_end: str | None = None
    """A Celery signature as JSON."""


class StoredStep(msgspec.Struct, array_like=True):
    name: str
    job_id: str
    after: list[str]


class NewStep(msgspec.Struct, array_like=True):
    connection: str
    job: NewJob
    specs: list[bytes]

    @property
    def size(self) -> int:
        return sum(map(len, self.specs)) + self.job.size


class WorkflowSnapshot(NamedTuple):
    id: str
    name: str
    key: str | None
    labels: dict[str, str]
    params: dict[str, str]
    traceparent: str | None
    created_at: int
    after: dict[str, list[str]]
    """For each step, those that it runs after. A step stands behind all of them."""
    jobs: dict[str, Snapshot]
    """By step, in the same order, without those that are not made yet."""
    whole: bool
    """Whether all its jobs have been made."""
    state: WorkflowState
    changed_at: int
    """When it came into that state."""
    stop: str | None
    """`cancel` or `deadline`, from the request to stop it until it has ended."""
    late: bool
    reopened: int


class Listed(NamedTuple):
    """What is known of a workflow before its jobs are read."""

    order: str
    """Its place in the order of creation."""
    head: Head
    state: WorkflowState
    changed_at: int


class Committed(msgspec.Struct):
    id: str
    """Empty if its firing was overtaken."""
    digest: str


class _Page(msgspec.Struct):
    number: int
    text: Text
    by: str = ""
    """Who submitted the workflow. Another process may be the one that makes its jobs."""


class _Stored(msgspec.Struct):
    id: str
    head: Text
    steps: Text
    created_at: int
    whole: bool
    state: str
    changed_at: int
    late: bool
    reopened: int
    stop: str | None = None
    sharing_key: list[str] = []


class _Duty(msgspec.Struct):
    id: str
    left: Literal["make jobs", "stop steps"] | None = None


class _Entry(msgspec.Struct):
    id: str
    order: str
    head: Text
    state: str
    changed_at: int


class Workflows(Subject):
    def __init__(self, scripts: Scripts, jobs: Jobs) -> None:
        super().__init__(scripts)
        self._jobs = jobs

    def create(
        self,
        head: Head,
        digest: str,
        steps: Sequence[StoredStep],
        jobs: Sequence[NewStep],
        firing: Firing | None = None,
        options: WorkflowOptions | None = None,
        confined_to: Collection[str] | None = None,
        hidden: Sequence[str] = (),
    ) -> Committed:
        """Each job must stand behind its upstream jobs. Where the key is taken, gives that workflow.

        One that reaches beyond the connections `confined_to` is passed over, and the two then share the key.
        """
        pages = list(in_weighed_batches(jobs, _JOBS_A_PAGE, _BYTES_A_PAGE, lambda step: step.size))
        for number, page in enumerate(pages):
            self._add_page(head.id, number, Text(msgspec.msgpack.encode(page)))
        texts = Text(msgspec.json.encode(head)), Text(msgspec.json.encode(steps))
        names = {way.connection for step in jobs for way in step.job.slices or [Slice(step.connection)]}
        slices, options = list(map(Slice, sorted(names))), options or WorkflowOptions()
        committed = self._commit(
            head.id, *texts, digest, len(pages), _PATIENCE, slices, options, hidden, head.key, firing
        )
        if committed is None:
            raise StoreUnavailable(
                "Redis lost a part of the workflow, so none of it is stored. Submit it again."
            )
        if not committed.id:
            raise Overtaken
        self.make_jobs(committed.id)
        if (
            committed.digest != digest
            and confined_to is not None
            and self.beyond([committed.id], confined_to)
        ):
            return self.create(
                head, digest, steps, jobs, firing, options, confined_to, [*hidden, committed.id]
            )
        return committed

    def make_jobs(self, workflow_id: str) -> None:
        """Make those of a workflow's jobs that have not been made yet."""
        number = 0
        while page := self._next_page(workflow_id, number, _PATIENCE):
            steps = msgspec.msgpack.decode(page.text, type=list[NewStep])
            with acting_as(page.by):
                for connection, group in groupby(steps, lambda step: step.connection):
                    self._jobs.create(connection, [(step.job, step.specs) for step in group])
            number = page.number + 1

    def do_next_duty(self) -> bool:
        """Serve one workflow whose time has run out, or whose producer has died. False if there is none."""
        duty = self._claim_duty(_PATIENCE)
        if duty and duty.left:
            self.make_jobs(duty.id)
        if duty and duty.left == "stop steps":
            workflow = self.readable(duty.id)
            pages = list(in_batches(_to_stop(workflow) if workflow else [], _JOBS_A_PAGE)) or [[]]
            for page in pages:
                self._stop_steps(duty.id, page, page is pages[-1])
        return duty is not None

    def read(self, workflow_id: str) -> WorkflowSnapshot | None:
        return self._with_jobs(self._read_workflow(id=workflow_id))

    def states(self, ids: Sequence[str]) -> dict[str, WorkflowState]:
        """Without those that are gone. None of their jobs is read."""
        return {id: _state(stored.state) for id in ids if (stored := self._read_workflow(id=id))}

    def is_stopping(self, workflow_id: str) -> bool:
        """Whether a cancel or its deadline is stopping it. None of its jobs is read."""
        stored = self._read_workflow(id=workflow_id)
        return bool(stored and stored.stop)

    def find(self, key: str) -> WorkflowSnapshot | None:
        stored = self._read_workflow(key=key)
        if stored and stored.sharing_key:
            raise InvalidOption(
                f"workflows on different connections have the key {key!r}. Name one by its id, which "
                "`jobworker workflow list` shows."
            )
        return self._with_jobs(stored)

    def find_within(self, key: str, connections: Collection[str]) -> WorkflowSnapshot | None:
        """The key's owner as `create` sees it, when that is confined to these connections."""
        stored = self._read_workflow(key=key)
        owners = (stored.sharing_key or [stored.id]) if stored else []
        hidden = self.beyond(owners, connections)
        return next((self.read(each) for each in reversed(owners) if each not in hidden), None)

    def newest_first(self, since: int | None = None) -> Iterator[Head]:
        return (each.head for each in self.in_order(since))

    def in_order(self, since: int | None = None, before: str | None = None) -> Iterator[Listed]:
        """Newest first."""
        for each in self._entries(since, before):
            try:
                yield Listed(
                    each.order, _decode(each.id, each.head, Head), _state(each.state), each.changed_at
                )
            except ScriptError as damage:
                log.error("%s", damage)

    def readable(self, workflow_id: str) -> WorkflowSnapshot | None:
        """As `read`, for a list that one damaged workflow must not fail."""
        try:
            return self.read(workflow_id)
        except ScriptError as damage:
            log.error("%s", damage)
            return None

    def ids(self) -> Iterator[str]:
        return (each.id for each in self._entries(None, None))

    def inspect(self, workflow_id: str, *, repair: bool) -> bool:
        """Whether its record disagrees with its jobs. `ScriptError` if it cannot be read."""
        if not (stored := self._read_workflow(id=workflow_id)):
            return False
        _decode(workflow_id, stored.head, Head)
        ids = [step.job_id for step in _decode(workflow_id, stored.steps, list[StoredStep])]
        pages = list(in_batches(ids, _JOBS_A_PAGE))
        wrong = [self._inspect_workflow(workflow_id, page, repair, page is pages[-1]) for page in pages]
        return any(wrong)

    def cancel(
        self, workflow: WorkflowSnapshot, problems: dict[str, str] | None = None, seen: int | None = None
    ) -> None:
        """`problems` are by connection."""
        self._request_cancel(workflow.id, _PATIENCE, seen)
        if not workflow.whole:
            self.make_jobs(workflow.id)
            workflow = self.read(workflow.id) or workflow
        self._jobs.cancel_many(_to_stop(workflow), problems or {})

    def retry(self, workflow: WorkflowSnapshot) -> list[str]:
        """Queue the jobs that ended badly of themselves, and so those behind them. Gives their ids."""
        records = (job.record for job in workflow.jobs.values())
        bad = (record for record in records if record.state.ended and record.state != State.SUCCEEDED)
        own = (job for job in bad if job.error_kind != "upstream" and not job.skipped)
        return self._jobs.retry_many([(job.id, job.sequence) for job in own])

    def beyond(self, ids: Sequence[str], connections: Collection[str]) -> set[str]:
        """Those that use another connection. One that is gone, or cannot be read, is in nobody's sight."""
        hidden = set()
        for batch in in_batches(ids, _JOBS_A_PAGE):
            for workflow_id, slices in zip(batch, self._read_connections(batch), strict=True):
                used = {way.connection for way in slices or ()}
                if not slices and (migrated := self.readable(workflow_id)):
                    used = {name for job in migrated.jobs.values() for name in job.record.connections}
                if not (used and used.issubset(connections)):
                    hidden.add(workflow_id)
        return hidden

    def _entries(self, since: int | None, before: str | None) -> Iterator[_Entry]:
        while page := self._list_workflows(since, before):
            yield from page
            before = page[-1].order

    def _with_jobs(self, stored: _Stored | None) -> WorkflowSnapshot | None:
        if stored is None:
            return None
        head = _decode(stored.id, stored.head, Head)
        steps = _decode(stored.id, stored.steps, list[StoredStep])
        # The jobs are read after the record, so those of a workflow that has ended have ended too.
        found = zip(steps, self._jobs.read([step.job_id for step in steps]), strict=True)
        return WorkflowSnapshot(
            **msgspec.structs.asdict(head),
            created_at=stored.created_at,
            after={step.name: step.after for step in steps},
            jobs={step.name: job for step, job in found if job},
            whole=stored.whole,
            state=_state(stored.state),
            changed_at=stored.changed_at,
            stop=stored.stop,
            late=stored.late,
            reopened=stored.reopened,
        )

    @script("workflows/add_page", "new work")
    def _add_page(self, id: str, number: int, page: Text) -> None: ...

    @script("workflows/commit", "new work")
    def _commit(
        self,
        id: str,
        head: Text,
        steps: Text,
        digest: str,
        pages: int,
        patience: int,
        slices: list[Slice],
        options: WorkflowOptions,
        hidden: Sequence[str],
        key: str | None = None,
        firing: Firing | None = None,
    ) -> Committed | None: ...

    @script("workflows/read_connections", "read")
    def _read_connections(self, ids: Sequence[str]) -> list[list[Slice] | None]: ...

    @script("workflows/next_page")
    def _next_page(self, id: str, number: int, patience: int) -> _Page | None: ...

    @script("workflows/claim_duty")
    def _claim_duty(self, patience: int) -> _Duty | None: ...

    @script("workflows/request_cancel")
    def _request_cancel(self, id: str, patience: int, seen: int | None) -> None: ...

    @script("workflows/stop_steps")
    def _stop_steps(self, id: str, jobs: Sequence[str], is_last: bool) -> None: ...

    @script("workflows/read", "read")
    def _read_workflow(self, id: str | None = None, key: str | None = None) -> _Stored | None: ...

    @script("workflows/list", "read")
    def _list_workflows(self, since: int | None = None, before: str | None = None) -> list[_Entry]: ...

    @script("workflows/inspect")
    def _inspect_workflow(self, id: str, jobs: Sequence[str], repair: bool, is_last: bool) -> bool: ...


def _to_stop(workflow: WorkflowSnapshot) -> list[str]:
    """The ids of the steps that a cancel or a deadline stops, in an order that lets none of them start."""
    records = sorted((job.record for job in workflow.jobs.values()), key=cancel_rank)
    return [record.id for record in records if record.when != "always"]


def _state(stored: str) -> WorkflowState:
    """A damaged one must not pass for an ending."""
    return next((state for state in get_args(WorkflowState) if state == stored), "running")


def _decode(workflow_id: str, text: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except ValueError:
        raise ScriptError(
            f"workflow {workflow_id} is damaged in Redis. Its jobs go on, and `jobworker list` shows them."
        ) from None
