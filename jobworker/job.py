"""What a job is submitted with, and what is known of it. A job is ours; a run is the service's."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any, Literal, Protocol, TypedDict

import msgspec

Json = dict[str, Any]
Time = Annotated[int, msgspec.Meta(ge=0, lt=250 * 10**12)]
"""Milliseconds since 1970, as far as a `datetime` can show them."""
Milliseconds = Annotated[int, "a duration"]
DurationLike = float | str | timedelta
ActionSubject = Literal["job", "workflow", "schedule", "connection", "limit", "sink"]

CANNOT_STOP = "this service cannot stop a run, so it is followed to its own end"
CANNOT_REPAIR = "this service cannot run only the failed parts of a run again"
UNAVAILABLE = "outputs_unavailable"
"""The key of the reason that stands in place of an output which is not there in full."""


class State(StrEnum):
    QUEUED = "queued"
    SUBMITTING = "submitting"
    STARTING = "starting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"

    @property
    def ended(self) -> bool:
        return self in _ENDED


FAILURES = (State.FAILED, State.TIMED_OUT)
SKIPPED = "skipped"
"""The `error_kind` of a job that had no need to run. Its state is `cancelled`, but people are told this."""
OUTCOMES = (*(state.value for state in State), SKIPPED)

When = Literal["succeeded", "none_failed", "failed", "ended", "always"]
CLEAN_UPS = ("failed", "ended", "always")
"""With such a `when`, a job may run after a bad ending."""


_ENDED = frozenset({State.SUCCEEDED, State.FAILED, State.CANCELLED, State.TIMED_OUT})
_BAD_ENDINGS = _ENDED - {State.SUCCEEDED}

TRANSITIONS: Mapping[State, frozenset[State]] = {
    State.QUEUED: _ENDED | {State.QUEUED, State.SUBMITTING},
    State.SUBMITTING: _BAD_ENDINGS | {State.QUEUED, State.STARTING},
    State.STARTING: _ENDED | {State.QUEUED, State.STARTING, State.RUNNING},
    State.RUNNING: _ENDED | {State.QUEUED, State.RUNNING},
    **{state: frozenset({State.QUEUED}) for state in _ENDED},
}
"""The states that may follow each. A job is queued again for a retry, a next slice or a preemption. A state
follows itself when only the slice changes, or the reason why the run is not moving."""


class Slice(msgspec.Struct, omit_defaults=True, gc=False):
    """One way to run a job."""

    connection: str
    dimensions: Sequence[str] = ()
    wait: int | None = None
    """The milliseconds to wait for it, before the next is tried."""


class HasId(Protocol):
    @property
    def id(self) -> str: ...


AfterLike = str | HasId | Iterable[str | HasId] | Mapping[str, str | HasId] | None


class OptionValues(TypedDict, total=False):
    """The keywords of `submit`, each with the help of its flag. `None` means the default.

    `spec.options.Options` checks them. They stand apart from it, so that `--help` need not import pydantic.
    """

    key: Annotated[str | None, "A repeat with this key makes no second job."]
    on_existing: Annotated[
        Literal["return", "rerun"] | None, "With rerun, retry the key's job if it did not succeed."
    ]
    approval: Annotated[str | None, "A question. The job waits until somebody approves it."]
    name: Annotated[str | None, "What to call the job."]
    labels: Annotated[Mapping[str, str] | None, "A label. Repeatable."]
    priority: Annotated[int | None, "A higher priority goes first."]
    delay: Annotated[DurationLike | None, "Wait this long before starting."]
    run_timeout: Annotated[DurationLike | None, "Stop an attempt this long after its submission."]
    deadline: Annotated[DurationLike | None, "Give up after this long, retries included."]
    warn_after: Annotated[DurationLike | None, "Report it as late after this long. It goes on."]
    retries: Annotated[int | None, "How many times to retry a failed attempt."]
    retry_delay: Annotated[DurationLike | None, "Wait this long before a retry."]
    retry_on: Annotated[
        Literal["any", "infrastructure"] | Sequence[str] | None,
        "Retry on any failure, on infrastructure, or on this code. Repeatable.",
    ]
    retry_backoff: Annotated[float | None, "Make each wait this many times the last."]
    retry_max_delay: Annotated[DurationLike | None, "Wait no longer than this before a retry."]
    repair: Annotated[bool | None, "Retry only the failed parts, if possible."]
    poke_interval: Annotated[DurationLike | None, "A failure means not yet: try again after this long."]
    dimensions: Annotated[
        Mapping[str, str | Sequence[str]] | Sequence[str] | None,
        "A need, for an outside scheduler. Repeatable.",
    ]
    slices: Annotated[Sequence[Mapping[str, Any]] | None, "Ways to run it, tried in order, as JSON or YAML."]
    on_end: Annotated[Mapping[str, Any] | None, "A Celery task to send when it ends: a name, or JSON."]
    after: Annotated[AfterLike, "A job or a workflow to wait for. Repeatable."]
    when: Annotated[When | None, "How the jobs of --after must end."]


class StoredOptions(msgspec.Struct, kw_only=True, gc=False):
    """What a record keeps of its submit, and a rerun replaces. A field gets the option of the same name."""

    name: str | None = None
    labels_json: str = "{}"
    priority: int = 0
    retries: int = 0
    retry_delay: Milliseconds = 0
    retry_on: Sequence[str] = ()
    """The error codes that use a retry, and perhaps "infrastructure". Empty for any failure."""
    retry_backoff: float = 1.0
    retry_max_delay: Milliseconds | None = None
    repair: bool = False
    poke_interval: Milliseconds | None = None
    run_timeout: Milliseconds | None = None
    deadline: Milliseconds | None = None
    warn_after: Milliseconds | None = None
    after: int = 0
    """How many jobs it runs after."""
    when: str | None = None
    """How they must end."""
    condition: str | None = None
    """A step's `if`, with the parameters written in."""
    approval: str | None = None
    only_asks: bool = False
    """It is a step with no spec, which succeeds when it is approved."""
    after_delay: Milliseconds | None = None
    """The `delay` that it was given with `after`. It follows each later wait too."""
    digest: str | None = None
    """A hash of the spec, so that a second submit with the same key and another spec is refused."""
    caller: str | None = None
    """With no config: the Python and the variables of the process that submitted it, as JSON."""
    traceparent: str | None = None
    """The span that submitted it, as W3C writes that."""


class Record(StoredOptions, kw_only=True, gc=False):
    """A job as Redis holds it. Times are milliseconds on Redis' clock, and so are durations.

    This is the record's one schema: scripts check what they load against it. The outbox holds a copy for
    each change, so it is also what a sink is given.
    """

    id: str
    connection: str
    state: State
    sequence: int = 1
    """Numbers the job's changes."""
    attempt: int = 0
    """Numbers its submissions; 0 before the first."""
    order: str = ""
    """Its place in the order of creation: 16 digits, as text because Lua would round them."""

    # What else it was submitted with.
    key: str | None = None
    home: str | None = None
    """The connection that its key belongs to, if slices can move it to another."""
    attached: bool = False
    """Something else started the run, so there is no spec."""
    slices: Sequence[Slice] = ()
    """Empty if there is one way to run it, with no dimensions and no limit on the wait."""
    workflow: str | None = None
    """The id of the workflow that it is a step of."""
    workflow_name: str | None = None
    workflow_labels: Sequence[str] = ()
    """The names of those of its labels that its workflow has too."""
    step: str | None = None
    fans_out: bool = False
    """It has `for_each`, so it makes no run itself."""
    max_active: int | None = None
    item_of: str | None = None
    """The id of the step that it is an item of."""
    index: int | None = None
    batch: str | None = None
    """Names the step's last list, or the one that this item is from."""
    schedule: str | None = None
    scheduled_at: Time | None = None
    """The time of that schedule which it stands for."""

    # How far it has come.
    waits_for: str | None = None
    """Names an upstream job that has not ended, while this one waits outside the queue."""
    deciding: bool = False
    """It now waits only for a worker to say whether it runs."""
    decided: bool = False
    """A worker has said so, from the inputs that it has now."""
    question: str | None = None
    """Its `approval` as filled in, while it waits for the answer."""
    asked: str | None = None
    """When it asked or was decided, like a `stamp`, for as long as its inputs are those of that time."""
    later_delay: int | None = None
    """Its delay, which begins when that wait is over."""
    never_ready: bool = False
    """It ended in that wait, behind a run that failed, so not even a restore can hide a run of it."""
    needed: bool = False
    """Another job runs after it."""
    generation: str | None = None
    """Names the last retry by hand, of it or of a job upstream. Later ones are greater, like `order`."""
    stale: str | None = None
    """The first generation that came after the present attempt had begun, whose input is therefore old."""
    cancel_settles_at: int | None = None
    """Until when a cancel call that had no answer may still arrive. No repair starts before."""
    retried: int = 0
    """How many of its retries it has used."""
    last_poke: str | None = None
    """Why a sensor's last poke said "not yet"."""
    dropped_pokes: int = 0
    """How many pokes are missing from its attempts and its history."""
    slice: int = 0
    slice_ends: int | None = None
    """When the wait for the present slice runs out."""
    scheduler: str | None = None
    """The sink whose assignment it waits for."""
    ready_at: Time | None = None
    """When its delay ends."""
    deadline_at: Time | None = None
    warn_at: int | None = None
    late: bool = False
    """It had not ended by `warn_at`."""
    event: str | None = None
    """`late` or `approval` in the copy that tells a sink so. That is no change, and no job has it itself."""
    about: str = "job"
    """`workflow` in a workflow's event, which is `late` or its ending. `id` is then the workflow's, `slices`
    name its connections, and `step`, `url` and the error are those of the step that is to blame."""
    step_id: str | None = None
    """The id of that step's job."""
    failed_steps: int = 0
    action_json: str | None = None
    """Only where `about` is `action`: see `action`. No other field means anything then."""
    created_at: Time = 0
    reopened_at: Time | None = None
    """When its last ending was taken back."""
    changed_at: Time = 0
    stamp: str | None = None
    """Tells this change from one with the same `sequence` that Redis forgot in a restore."""
    started_at: Time | None = None
    ended_at: Time | None = None
    error: str | None = None
    error_kind: str | None = None
    error_code: str | None = None
    stalled: str | None = None
    """Why the last call about this job failed."""
    held: str | None = None
    """Why the service says that the run is not moving."""
    damaged: bool = False
    """The stored record cannot be read, and this one was put together from what is left."""
    completed_task: str | None = None
    """The id of a `jobworker.run` task that an ending has completed, unless another waits for the next."""
    completed_as: State | None = None
    """The job's state at that ending."""
    open_lookups: int = 0
    """Lookups of a run that Redis may have forgotten in a restore, which the service has not answered."""
    last_request: str | None = None
    """Names the last retry, abandon or attach, so that its repeat after a lost reply changes nothing."""

    # A step with `for_each`.
    held_back: bool = False
    """It waits for its items. For an item: it waits for its step to let it go."""
    items: int | None = None
    """The length of its list, while that counts."""
    items_generation: str | None = None
    """Its generation when its wait was over. `None` once a later one has come from upstream."""
    retries_items: bool = False
    """Some of the items that ended badly are still to be queued again."""
    items_retried: int = 0
    """Grows whenever an item runs again, so that results which were read before that are not kept."""

    # A request to stop the present attempt.
    stop: str | None = None
    """Why the run is to be stopped: the `error_kind` that the attempt is to end with."""
    stop_at: int | None = None
    stop_by: str | None = None
    stop_error: str | None = None
    """The `error` that it is to end with, if not the usual one of its kind."""
    stop_problem: str | None = None
    """Why the last cancel call failed."""
    stop_accepted: bool = False
    """The service has accepted a cancel call."""

    # The present attempt.
    slot: str | None = None
    """The slot that a scheduler assigned to it."""
    lease: str | None = None
    """The lease of the turn that is submitting it."""
    endpoint: str | None = None
    submitted_at: Time | None = None
    remote_id: str | None = None
    remote_state: str | None = None
    remote_message: str | None = None
    """What a run that is still starting waits for. A new one is no change, so sinks are not told."""
    url: str | None = None
    handle: str | None = None
    memo: str | None = None
    repair_of: str | None = None
    """The earlier run that this attempt repairs, as the JSON of a `StoredRun`."""
    must_repair: bool = False
    """The repair was asked for by hand, so the attempt fails rather than start afresh."""
    not_repaired: str | None = None
    """Why the attempt starts afresh, though it was to be a repair."""
    unknown: bool = False
    """A create call may have made a run whose id we lack."""
    resent: bool = False
    """The create call was made again, after a lookup found no run of the one before."""
    settle: int | None = None
    """How long after the create call its run may take to show."""
    settled_at: int | None = None
    """From this time on, a lookup that finds no run is believed."""
    keep_run_until: int | None = None
    """A create call was repeated while another might yet arrive, so the run is not released before this."""
    denied_at: int | None = None
    """When its create call was first refused permission."""
    setbacks: int = 0
    """Failed tries in a row at the attempt's present stage."""
    run_ended: bool = False
    """Only the run's outputs or cause are still to be read, so `run_timeout` no longer applies."""
    not_yet: bool = False
    """It was a sensor's poke, so that its bad ending is no failure."""
    misses: int = 0
    """How often in a row the service has said that the run does not exist."""
    missing_since: int | None = None

    @property
    def change_id(self) -> str:
        """No two changes share one, and a change keeps its own however often it is sent."""
        change = f"{self.id}:{self.sequence}:{self.stamp}" if self.stamp else f"{self.id}:{self.sequence}"
        return f"{change}:{self.event}" if self.event else change

    @property
    def action(self) -> "Action | None":
        """The entry of the audit trail that this record carries to a sink, if it is no job's."""
        return Action.stored(self.id, self.action_json) if self.action_json else None

    @property
    def connections(self) -> set[str]:
        return {self.connection, *(way.connection for way in self.slices)} - {""}

    @property
    def delayed(self) -> bool:
        """Whether, as of `changed_at`, it may not start yet."""
        return self.state == State.QUEUED and (bool(self.waits_for) or (self.ready_at or 0) > self.changed_at)

    @property
    def skipped(self) -> bool:
        return self.error_kind == SKIPPED

    @property
    def outcome(self) -> str:
        """Its state, as people are told it."""
        return SKIPPED if self.skipped else self.state.value

    @property
    def given_up(self) -> bool:
        """Whether it ended as lost or abandoned, with a run that was not seen to end."""
        submitted = bool(self.submitted_at or self.remote_id)
        return self.state.ended and self.error_kind in ("lost", "abandoned") and submitted

    @property
    def run_may_be_alive(self) -> bool:
        return self.given_up or (self.state.ended and self.open_lookups > 0)

    @property
    def why_no_repair(self) -> str | None:
        """What rules out a repair of an ended job, whatever its service can do."""
        if self.state == State.SUCCEEDED:
            return "it has succeeded"
        if self.error_kind in ("lost", "abandoned"):
            return f"it was {self.error_kind}, so its run was not seen to end"
        if self.stale:
            return "a job upstream of it has been retried since, so its run had an old input"
        return None if self.remote_id or self.repair_of else "its last attempt made no run"

    @property
    def slot_name(self) -> str | None:
        """What schedulers call the place where it runs, while it does."""
        if self.state == State.QUEUED or self.state.ended:
            return None
        return self.slot or f"{self.connection}#{self.id}.{self.attempt}"

    @property
    def labels(self) -> dict[str, str]:
        try:
            return msgspec.json.decode(self.labels_json, type=dict[str, str])
        except msgspec.DecodeError:  # one damaged record must not fail a listing
            return {}


class WholeJob(Record, kw_only=True):
    """A job as it is now, for a sink that archives."""

    spec: Json | None
    """`None` if it is damaged."""
    outputs: Json


class Change(msgspec.Struct, frozen=True, array_like=True):
    """One entry of a job's history."""

    sequence: int
    state: State
    at_ms: Time
    attempt: int
    note: str | None = None
    by: str | None = None
    """Who asked for it. `None` for the engine."""

    @property
    def at(self) -> datetime:
        return moment(self.at_ms)

    @property
    def outcome(self) -> str:
        return SKIPPED if self.note == SKIPPED else self.state.value


class Action(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One entry of the audit trail."""

    id: str = ""
    """Its time in microseconds, which no other has."""
    request: str
    """An action on many jobs is stored in batches, which share this."""
    by: str | None
    action: str
    subject: ActionSubject
    name: str = ""
    """The subject's, unless that is jobs."""
    detail: str = ""
    """The arguments, such as `max_active=5`."""
    connections: frozenset[str] | None = None
    """A workflow's, if all were known."""
    jobs: dict[str, list[str]] = {}
    """The ids of those that it changed, each with its connections."""

    @classmethod
    def stored(cls, id: str, text: str | bytes) -> "Action":
        return msgspec.structs.replace(msgspec.json.decode(text, type=cls), id=id)

    @property
    def at(self) -> datetime:
        return moment(int(self.id) // 1000)

    @property
    def target(self) -> str:
        return self.name or (next(iter(self.jobs)) if len(self.jobs) == 1 else f"{len(self.jobs):,} jobs")

    def as_dict(self) -> Json:
        plain = {name: getattr(self, name) for name in ("id", "by", "action", "subject", "target", "detail")}
        return {"at": timestamp(int(self.id) // 1000), **plain, "jobs": list(self.jobs)}


class Stray(msgspec.Struct, frozen=True):
    """A run that carries the job's mark but is not the one that is followed."""

    attempt: int
    remote_id: str
    url: str | None = None
    cancelled: bool = False
    problem: str | None = None
    """Why it could not be cancelled."""


def mark_of(job_id: str, attempt: int) -> str:
    """The attempt's idempotency token or tag. Derived, so that a Redis that forgot a claim agrees."""
    return "jw-" + hashlib.sha256(f"{job_id}:{attempt}".encode()).hexdigest()[:32]


def moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def timestamp(milliseconds: int) -> str:
    """RFC 3339 in UTC, such as 2026-01-31T09:30:00.123Z."""
    return moment(milliseconds).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def cancel_rank(job: Record) -> tuple[int, int]:
    """Sorts jobs that are cancelled together, so that no cancel lets another of them start.

    Dependents go before the jobs whose ending they wait for, and queued jobs before those that hold slots.
    """
    order = int(job.order or 0)
    if job.waits_for:
        return 0, -order
    return (1 if job.state == State.QUEUED else 2), order
