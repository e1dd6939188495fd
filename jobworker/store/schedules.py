"""How far each schedule and its backfill have come."""

import logging
from collections.abc import Collection
from typing import Generic, Literal, NamedTuple, TypeVar

import msgspec

from jobworker.job import Record
from jobworker.store.firings import Overtaken
from jobworker.store.records import decode_record
from jobworker.store.rules import Override, ScheduleRule, decode_schedules
from jobworker.store.scripts import Subject, Text, script

log = logging.getLogger(__name__)

_JOBS_A_CALL = 100


class Claim(msgspec.Struct, frozen=True):
    """A time that is being submitted."""

    time: int
    key: str
    drops: int = 0
    """How many of the time's jobs retention had dropped by then."""


class Gap(msgspec.Struct, frozen=True, omit_defaults=True):
    """Times in a row that got no job."""

    cause: Literal["missed", "skipped", "replaced", "refused", "paused"]
    noted_at: int
    detail: str | None = None
    """The job that had not ended, or the error."""
    first: int = 0
    last: int = 0
    count: int = 0

    def covers(self, time: int) -> bool:
        return self.first <= time <= self.last


class Pause(msgspec.Struct, frozen=True, omit_defaults=True):
    since: int
    until: int | None = None
    """A time at just this moment fires."""
    by: str | None = None

    def lasts(self, time: int) -> bool:
        return self.until is None or time < self.until


class Cursor(msgspec.Struct, frozen=True, omit_defaults=True):
    """Times are milliseconds on Redis' clock."""

    timing: str = ""
    """What `next` was worked out from. Empty for a schedule that no worker has seen."""
    through: int = 0
    """No time up to this one is taken up again. It only grows."""
    next: int = 0
    waiting: int | None = None
    """A time that fires once the jobs that it replaces have ended."""
    claim: Claim | None = None
    last_time: int | None = None
    last_job: str | None = None
    note: str | None = None
    """What has happened since `last_time`, other than a gap."""
    gaps: tuple[Gap, ...] = ()
    warned: int = 0
    """With `warn_at`: no time up to this one is looked at again."""
    pause: Pause | None = None
    """It stays past its end, until its times are among the gaps."""
    fired: tuple[int, ...] = ()
    """The newest times that got a job. Those fired by hand or under an older timing follow from no table."""


class Backfill(msgspec.Struct, frozen=True, omit_defaults=True):
    """A schedule's latest backfill. Without `last`, it has had none."""

    first: int = 0
    last: int = 0
    cron: str | None = None
    every: float | None = None
    timezone: str = "UTC"
    """With `cron` and `every`, the timing that it began with, so that `total` stays true."""
    max_active: int = 1
    created_at: int = 0
    total: int = 0
    through: int = 0
    """No time up to this one is taken up again."""
    left: int = 0
    """How many of the times after `through` are to run."""
    claims: tuple[Claim, ...] = ()
    """The times that are being submitted."""
    active: tuple[Claim, ...] = ()
    """The times that it has submitted, and has not seen end."""
    failed: int = 0
    stopped: bool = False
    note: str | None = None
    """Why a time was not submitted."""


ProgressT = TypeVar("ProgressT", Cursor, Backfill)


class Stored(NamedTuple, Generic[ProgressT]):
    field: str
    value: ProgressT
    text: bytes


class Progress(NamedTuple):
    cursor: Stored[Cursor]
    backfill: Stored[Backfill]


class Reading(NamedTuple):
    rules: dict[str, ScheduleRule]
    overrides: dict[str, Override]
    progress: dict[str, Progress]
    now: int


class _Cursors(msgspec.Struct):
    now: int
    rules: dict[str, Text] = {}
    cursors: dict[str, Text] = {}


class _LivePage(msgspec.Struct):
    records: list[Text] = []
    backfill: Text | None = None
    next: str | None = None


class Schedules(Subject):
    def read(self, names: Collection[str]) -> Reading:
        """What is published, and the progress of those schedules and of these."""
        found = self._read_schedules(list(names), published=True)
        rules, overrides = decode_schedules(found.rules)
        progress = {name: _progress(name, found) for name in {*names, *rules, *overrides}}
        return Reading(rules, overrides, progress, found.now)

    def progress(self, name: str) -> Progress:
        return _progress(name, self._read_schedules([name]))

    def table(self, name: str) -> bytes:
        return self._read_table(name) or b""

    def now(self) -> int:
        return self._read_schedules([]).now

    def move(
        self, old: Stored[ProgressT], new: ProgressT, late: str | Record | None = None
    ) -> Stored[ProgressT]:
        """Compare and set. Raises `Overtaken` if what is stored is no longer `old`.

        `late` is the id of a job or a workflow to tell of unless it has ended, or else a whole event.
        """
        late_id, event = (None, _encode_event(late)) if isinstance(late, Record) else (late, None)
        text = msgspec.json.encode(new)
        if not self._move_schedule(old.field, Text(old.text), Text(text), late_id, event):
            raise Overtaken
        return Stored(old.field, new, text)

    def live(self, name: str) -> tuple[list[Record], set[Claim]]:
        """The jobs with the schedule's label that have not ended, and its backfill's times at that moment."""
        field, after = _backfill_field(name), "0"
        jobs: list[Record] = []
        backfilled: set[Claim] = set()
        while True:
            page = self._find_live(name, field, after, _JOBS_A_CALL)
            backfill = _decode(field, page.backfill or b"", Backfill)
            jobs += map(decode_record, page.records)
            backfilled.update(backfill.claims, backfill.active)
            if page.next is None:
                return jobs, backfilled
            after = page.next

    @script("schedules/read_schedules", "read")
    def _read_schedules(self, names: list[str], published: bool = False) -> _Cursors: ...

    @script("schedules/read_table", "read")
    def _read_table(self, name: str) -> Text | None: ...

    @script("schedules/move_schedule", "new work")
    def _move_schedule(
        self, name: str, old: Text, new: Text, late: str | None = None, event: Text | None = None
    ) -> bool:
        """`old` is empty if the schedule had no cursor."""

    @script("schedules/find_live")
    def _find_live(self, name: str, backfill: str, after: str, limit: int) -> _LivePage: ...


def _encode_event(event: Record) -> Text:
    """Scripts take a null for a field of the wrong type."""
    fields = msgspec.structs.asdict(event)
    return Text(msgspec.json.encode({name: value for name, value in fields.items() if value is not None}))


def _progress(name: str, found: _Cursors) -> Progress:
    def stored(field: str, kind: type[ProgressT]) -> Stored[ProgressT]:
        text = found.cursors.get(field, b"")
        return Stored(field, _decode(field, text, kind), text)

    return Progress(stored(name, Cursor), stored(_backfill_field(name), Backfill))


def _backfill_field(name: str) -> str:
    return f"{name}/backfill"


def _decode(field: str, text: bytes, kind: type[ProgressT]) -> ProgressT:
    try:
        return msgspec.json.decode(text or b"{}", type=kind)
    except msgspec.DecodeError as error:
        log.error("schedule %s starts from now, since its stored progress is damaged: %s", field, error)
        return kind()
