"""The bodies of requests and replies, as the OpenAPI document describes them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from jobworker.client.diagnosis import Cause
from jobworker.job import ActionSubject, Json, Record, State
from jobworker.spec.options import After, Options
from jobworker.store.workflows import WorkflowState
from jobworker.web.parameters import Input


class _Request(Input):
    @model_validator(mode="before")
    @classmethod
    def _null_is_the_default(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        return {
            name: value for name, value in values.items() if value is not None or name not in cls.model_fields
        }


class NewJob(Options, _Request):
    connection: str
    spec: Json
    """What the connection's service is to run."""


class Arguments(_Request):
    """What a verb takes."""

    model_config = ConfigDict(strict=True)


class NewWorkflow(_Request):
    definition: Json
    """What a workflow's file holds: `name`, `steps` and perhaps `params` and `defaults`. No `spec_file`."""
    params: Json | None = None
    key: str | None = None
    """The same key gives the same workflow, while it is retained."""
    labels: dict[str, str] | None = None
    after: After | None = None
    """The jobs and workflows that must succeed first."""


class _Reply(BaseModel):
    """Replies are the client's own dicts, and are not passed through these. A later version may add keys."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class Problem(_Reply):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
    """The cause and the remedy."""


class Job(_Reply):
    id: str
    name: str | None
    connection: str
    key: str | None
    labels: dict[str, str]
    state: State
    attempt: int
    """How many attempts have begun."""
    sequence: int
    """The number of its last change."""
    remote_id: str | None
    remote_state: str | None
    url: str | None
    """The run's page on its service."""
    error: str | None
    error_kind: str | None
    """`skipped` for a cancelled job that had no need to run, which is no bad ending."""
    error_code: str | None
    workflow: str | None
    step: str | None
    item_of: str | None
    """The id of the step that it is an item of."""
    item_counts: dict[str, int] | None
    """For a step with `for_each`: how many of its items are in each state."""
    scheduled_time: datetime | None
    """The time of its schedule that it stands for."""
    cancel_requested: bool
    late: bool
    """Whether it had not ended by its `warn_after`."""
    stalled_reason: str | None
    waiting_for: str | None
    question: str | None
    """Its `approval`, while it waits for the answer."""
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    spec: Json


class RetriedJob(Job):
    downstream: list[str]
    """The ids of the jobs that run again with it."""


class JobPage(_Reply):
    jobs: list[Job]
    next: str | None
    """The next page's `cursor`. A page may be short, or empty, and still have one."""


class Items(_Reply):
    items: list[Job]


class Change(_Reply):
    sequence: int
    state: State
    at: datetime
    attempt: int
    note: str | None
    by: str | None
    """Who asked for it. Null for the engine."""


class History(_Reply):
    history: list[Change]


class Action(_Reply):
    id: str
    at: datetime
    by: str | None
    action: str
    subject: ActionSubject
    target: str
    """The subject's id or name, or a count such as `30 jobs`."""
    detail: str
    jobs: list[str]
    """The ids of those that it changed, if its subject is `job`."""


class ActionPage(_Reply):
    actions: list[Action]
    next: str | None


class Connection(_Reply):
    name: str
    paused: bool
    cause: Cause
    diagnosis: str
    """Why its jobs are not starting, and the remedy."""


class Connections(_Reply):
    connections: list[Connection]


class Notification(_Reply):
    about: str
    """`job`, `workflow` or `action`."""
    id: str
    sequence: int
    state: State | None
    """Null for an action."""

    @classmethod
    def of(cls, change: Record, **more: Any) -> Self:
        state = None if change.about == "action" else change.state
        return cls(about=change.about, id=change.id, sequence=change.sequence, state=state, **more)


class DeadLetter(Notification):
    refused_at: datetime
    error: str


class DeadLetters(_Reply):
    dead_letters: list[DeadLetter]


class Stray(_Reply):
    job_id: str
    connection: str
    attempt: int
    remote_id: str
    url: str | None
    cancelled: bool
    problem: str | None
    """Why it could not be cancelled."""


class Strays(_Reply):
    strays: list[Stray]


class ReportRow(_Reply):
    group: str | None = None
    start: datetime | None = None
    """A period has this in place of `group`."""
    jobs: int
    succeeded: int
    failed: int
    timed_out: int
    cancelled: int
    skipped: int
    active: int
    attempts: int
    run_hours: float
    mean_queue_seconds: float | None
    max_queue_seconds: float | None
    failures: dict[str, int]
    """By cause."""


class Report(_Reply):
    by: str
    since: datetime | None
    until: datetime
    retained_since: datetime | None
    notes: list[str]
    """What the figures leave out."""
    total: ReportRow
    rows: list[ReportRow]
    periods: list[ReportRow]


class Log(_Reply):
    lines: list[str]
    truncated: bool
    """Whether lines are left out."""


class _WorkflowHead(_Reply):
    id: str
    name: str
    key: str | None
    labels: dict[str, str]
    params: dict[str, str]
    state: WorkflowState
    cancel_requested: bool
    """Whether a cancel or its deadline is stopping it. Until it has ended, a retry is refused."""
    late: bool
    created_at: datetime


class Workflow(_WorkflowHead):
    reopened: int
    """How often a retry by hand has queued one of its steps again."""
    after: dict[str, list[str]]
    """For each step, those that it runs after."""
    jobs: dict[str, Job]
    """By step, without the items of one that fans out."""


class WorkflowSummary(_WorkflowHead):
    steps: dict[str, int]
    """How many of its jobs are in each state, or skipped."""


class WorkflowPage(_Reply):
    workflows: list[WorkflowSummary]
    next: str | None
