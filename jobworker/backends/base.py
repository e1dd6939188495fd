"""What a backend is: a small class that speaks to one service, with no Redis and no Celery in it.

A backend makes calls and raises the `ServiceError` that fits. The engine does all retrying and
bookkeeping. One instance serves many threads at once.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Generic, TypeVar

from jobworker.backends.caller import Caller
from jobworker.errors import Refused, UsageError
from jobworker.http import Http
from jobworker.job import Json, State, mark_of
from jobworker.redaction import excerpt
from jobworker.settings import ConnectionSettings

log = logging.getLogger(__name__)

SettingsT = TypeVar("SettingsT", bound=ConnectionSettings)


@dataclass(frozen=True, slots=True)
class Submission:
    """One attempt to start a job. Every call about the attempt gets the same values."""

    job_id: str
    attempt: int
    spec: Json
    name: str | None = None
    memo: Json | None = None
    """What `find` or `memo` noted before the attempt's first create call."""
    caller: Caller | None = None
    """With no config, whose Python and variables a command on this machine is to get."""
    traceparent: str | None = None
    """The span that the run's own should hang under, as W3C writes that."""

    @property
    def mark(self) -> str:
        """This attempt's idempotency token or tag: 35 lower-case letters, digits and hyphens."""
        return mark_of(self.job_id, self.attempt)


@dataclass(frozen=True, slots=True)
class Request:
    """A create call that is shown and not made."""

    method: str | None
    """`None` if the backend does not say how it calls. `body` is then the spec."""
    url: str
    headers: Mapping[str, str]
    body: Json
    warnings: Sequence[str] = ()
    """What `Backend.warnings` says of the spec. `client.preview` fills this in."""

    def as_dict(self) -> Json:
        shown = asdict(self)
        warnings = shown.pop("warnings")
        return shown | {"warnings": list(warnings)} if warnings else shown


@dataclass(slots=True)
class Run:
    """A run on the service."""

    id: str
    url: str | None = None
    handle: Json = field(default_factory=dict)
    """The little that later calls need beside the id. It is stored, so it never holds a secret."""


@dataclass(frozen=True, slots=True)
class Found:
    runs: Sequence[Run] = ()
    """The attempt's runs, oldest first. The first is adopted; the others are strays."""
    memo: Json | None = None
    """Stored before the create call, and given back in `Submission.memo`."""


@dataclass(slots=True)
class Status:
    """What the service says of a run."""

    state: State | None
    """`STARTING`, `RUNNING` or an ending. `None` for a word that the backend does not know."""
    word: str
    """The service's own word."""
    message: str | None = None
    """Why the run ended badly, or what it waits for, as far as the status call says."""
    url: str | None = None
    held: str | None = None
    """Why an active run is not moving. It is shown as stalled, and sinks are told."""
    needs_start: bool = False
    """The run is made but idle, and `start` is to be called unless the job was cancelled."""
    doomed: str | None = None
    """Why an active run is not worth finishing. The engine stops it, and fails the job with these words."""
    raw: Any = None
    """The reply, for `outputs` and `cause`. It is not stored."""
    code: str | None = None
    """The service's own code for a bad ending. `cause` may correct this and the next, since it reads more."""
    infrastructure: bool | None = None
    """Whether the ending is the infrastructure's fault. `None` leaves it to `infrastructure_codes`."""


@dataclass(frozen=True, slots=True)
class LogPage:
    lines: Sequence[str]
    cursor: Any = None
    """Given to the next call, which returns only the lines after these."""


@dataclass(frozen=True, slots=True)
class Node:
    """A part of a run, such as one task of a pipeline."""

    name: str
    path: str
    """The names from the root down, joined by dots."""
    word: str | None
    """The service's own status word."""
    started_at: datetime | None = None
    ended_at: datetime | None = None
    children: Sequence["Node"] = ()
    message: str | None = None
    """What the service says of it, such as what it waits for."""


class Backend(ABC, Generic[SettingsT]):
    Settings: ClassVar[type[ConnectionSettings]] = ConnectionSettings
    idempotent: bool = False
    """Whether `submit` with the same mark always gives the same run."""
    refuses_repeats: bool = False
    """Whether the service refuses a second run with the same mark, until `release_run` lets the first go.

    After an unknown outcome, `submit` is then repeated as soon as `find` gives no run.
    """
    forgets_after: float | None = None
    """The seconds after which the service may have forgotten a mark. No create call is repeated later."""
    bulk_size: ClassVar[int] = 1
    """The most runs that `poll_many` takes."""
    infrastructure_codes: frozenset[str] = frozenset()
    """The values of `Status.code` that are no fault of the job's."""
    needs_release: ClassVar[bool] = False
    """Whether to call `release_run` once an attempt has ended."""
    releases_with_job: ClassVar[bool] = False
    """Whether to call `release_run` for each attempt when retention drops the job."""
    runs_commands: ClassVar[bool] = False
    """Whether a spec can do all that the worker's user can. An API token must then name the connection."""
    only_watches: bool = False
    """Whether `submit` starts nothing, so that a job which is to stop ends with no word from the service."""

    def __init__(self, settings: SettingsT, gate: Callable[[], None] = lambda: None) -> None:
        """Makes no call and reads no secret: producers build a backend only to `check` specs."""
        self.settings = settings
        self.http = Http.from_settings(settings, settings.url.rstrip("/"), gate=gate)
        self.hasten: Callable[[Sequence[str]], None] = lambda _: None
        """Has the runs with these ids polled at once, for a backend that hears of their endings."""
        self.hold_watch: Callable[[str, str, float, str | None], str | None] = lambda *_: None
        """Lets one process of the fleet watch a topic for endings, while the connection has runs.

        It takes the topic, this holder's name, the seconds to hold it for, and the cursor reached, if any.
        It gives the cursor to go on from, which is empty at first, or `None` if this holder is not to watch.
        """

    def offers(self, method: str) -> bool:
        """Whether it has its own version of an optional method."""
        return getattr(type(self), method) is not getattr(Backend, method)

    @abstractmethod
    def check(self, spec: Json) -> None:
        """Raise `InvalidSpec`, naming the field, if the service could not take this spec."""

    def check_template(self, spec: Json) -> None:
        """Raise `InvalidSpec` for a reference that stands where none may. The spec need not be valid."""
        return

    def literal(self, place: Sequence[str | int], text: str) -> str:
        """`text`, escaped so that neither the backend nor its service expands it at this place of a spec.

        It is another job's output. `place` has the keys and indexes that lead to the string. Raise
        `InvalidSpec` if it needs an escape and there is none.
        """
        return text

    def is_code(self, spec: Json, place: Sequence[str | int]) -> bool:
        """Whether a shell or another parser reads the string at this place of the spec.

        Another job's output may then stand in it only if it is one plain word.
        """
        return False

    def keeps_types(self, place: Sequence[str | int]) -> bool:
        """Whether a run could take the text "2" at this place for a number, and nothing would object.

        A string there that is one reference must then refer to text.
        """
        return False

    def warnings(self, spec: Json) -> Sequence[str]:
        """A sentence for each thing in a valid spec that is unlikely to do what its author meant.

        A preview shows them, and the worker logs them. They never stop a job. Makes no call.
        """
        return ()

    def privileged(self, spec: Json) -> str | None:
        """The field by which a spec picks one of the workers' own secrets, if any. It need not be valid.

        The HTTP API takes such a spec only from an admin.
        """
        return None

    def runs_in_notice(self, notice: Json) -> Sequence[str] | None:
        """The ids of the runs that the service's webhook names, unchecked. `None` if it is no such notice."""
        return None

    @abstractmethod
    def submit(self, submission: Submission) -> Run:
        """Make the create call, once.

        The error says what became of this call:

        - `BadRequest`: the service found fault with the request's content. The job fails.
        - `Denied`, for a permission that this one job lacks, or any other `Refused`: this call made no
          run. The job fails, unless an earlier call's outcome is unknown. Then it waits, since that
          call's run may be alive.
        - `Throttled`, `CredentialError`, `Blocked` or `Unreachable`: this call made no run, and the
          job is not at fault. It waits.
        - Any other, such as `Unavailable` for an answer that means "repeat the call": the outcome is
          unknown.
        """

    def preview(self, submission: Submission) -> Request:
        """What `submit` would send, with `MASK` for each secret. Makes no call and reads no secret."""
        return Request(None, self.settings.url, {}, submission.spec)

    def verify(self) -> bool:
        """Try the address and the credentials with a call that changes nothing. `False` if there is none."""
        return False

    def memo(self) -> Json | None:
        """What to store before an attempt's first create call, where no `find` has come first to say."""
        return None

    def find(self, submission: Submission) -> Found | None:
        """The runs that carry the attempt's mark, ended ones too. `None` if the service cannot say.

        Unless the backend is `idempotent`, this is called before each `submit`. `Refused` from an
        attempt's first lookup fails the job.
        """
        return None

    def handle_of(self, submission: Submission) -> Json:
        """The handle for a run that a person attaches to the attempt. Makes no call."""
        return {}

    def finish_submit(self, submission: Submission, run: Run) -> None:
        """Do what `submit` does after its create call, for a run that `find` gave; safe to repeat.

        The job waits until it succeeds, or is cancelled. The run exists, so never raise `Refused`.
        """
        return

    @abstractmethod
    def poll(self, run: Run) -> Status:
        """The run's status, or `RunMissing`."""

    def poll_many(self, runs: Sequence[Run]) -> Mapping[str, Status]:
        """Statuses by run id, from a bulk call. The engine calls `poll` for each run left out."""
        return {}

    @property
    def survey_from(self) -> int | None:
        """From how many runs on `survey` is worth calling, if the service can list its active runs."""
        return None

    def survey(self, runs: Sequence[Run]) -> Mapping[str, Status]:
        """Like `poll_many`, but from a listing whose cost does not depend on how many runs are asked for."""
        return {}

    def start(self, run: Run) -> None:
        """Start a run whose status says `needs_start`; safe to repeat. `Refused` fails the job."""
        raise NotImplementedError(f"{type(self).__name__} reports needs_start, so it needs a start method")

    @property
    def can_cancel(self) -> bool:
        return self.offers("cancel")

    def cancel(self, run: Run) -> bool:
        """Ask the service to stop the run; safe to repeat. `False` if the service cannot stop runs."""
        return False

    def release_run(self, run: Run) -> float | None:
        """Let go of what the service keeps for a run that is no longer followed; safe to repeat.

        It is called once the attempt's ending is stored, until it succeeds or is `Refused`. The run may
        be alive, if it was abandoned or is a stray. A number asks for another call after so many seconds.
        """
        return None

    def discard_run(self, run: Run) -> None:
        """Delete an ended run that `release_run` would leave, which is called next; safe to repeat.

        It is a sensor's old poke, and a day has hundreds of them.
        """

    @property
    def nothing_to_repair(self) -> Collection[str]:
        """The service's words for the endings that leave no failed part to offer a repair of."""
        return ()

    @property
    def can_repair(self) -> bool:
        return self.offers("repair")

    def find_repair(self, run: Run) -> Run | None:
        """The run as repaired, if it has been since `run` was returned. It is called before each `repair`.

        `None` says that a repair may be made, and `Refused` why none can be.
        """
        raise Refused(f"{type(self).__name__} has no find_repair, without which a repair could be made twice")

    def repair(self, submission: Submission, run: Run) -> Run:
        """Make the call, once, that runs an ended run's failed parts again. Errors are as for `submit`.

        The result's handle must let `poll` tell the repair's ending from the one before it.
        """
        raise NotImplementedError

    def outputs(self, run: Run, status: Status) -> Json:
        """What a run that succeeded gave back. `outputs.unavailable` stands in for a value that was cut."""
        return {}

    def cause(self, run: Run, status: Status) -> str:
        """Why a run failed or timed out: the cause first, then the tail of its trace or log."""
        return status.message or f"the run ended as {status.word}"

    def logs(self, run: Run, cursor: Any = None) -> LogPage:
        """The lines after `cursor`. An empty page means that there are no more for now."""
        return LogPage([], cursor)

    def nodes(self, run: Run) -> Sequence[Node]:
        """The run's parts as a tree, where it has any."""
        return ()

    @property
    def has_nodes(self) -> bool:
        return self.offers("nodes")

    def service(self) -> Any:
        """The service's other calls, for `client.service(...)`."""
        raise UsageError(f"a connection of kind {self.settings.kind!r} offers no further calls")

    def close(self) -> None:
        self.http.close()


def warnings_about(backend: Backend[Any], spec: Json) -> list[str]:
    """The backend's warnings, fit to show. They are only advice, so a fault in them must not stop a job."""
    try:
        return [excerpt(warning, 1000) for warning in backend.warnings(spec)]
    except Exception:
        log.exception("%s could not look for warnings in a spec", type(backend).__name__)
        return []
