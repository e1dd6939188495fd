"""How far each schedule has come."""

import logging
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from jobworker.store.scripts import Scripts

log = logging.getLogger(__name__)


class Claim(msgspec.Struct, frozen=True):
    """A time that is being submitted, and where its job will be found."""

    time: int
    connection: str
    key: str
    expires_at: int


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
    """Why times since `last_time` have no job."""


class Stored(NamedTuple):
    cursor: Cursor
    text: bytes


class Schedules:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts

    def read(self, names: Collection[str]) -> tuple[dict[str, Stored], int]:
        """Each schedule's cursor, and the time."""
        _, texts, now = self._scripts.run("read_schedules", names=list(names))
        return {name: Stored(_decode(name, text), text) for name, text in zip(names, texts, strict=True)}, now

    def move(self, name: str, old: Stored, cursor: Cursor) -> Stored | None:
        """Compare and set. `None` if the cursor is no longer `old`."""
        text = msgspec.json.encode(cursor)
        moved = self._scripts.run("move_schedule", old.text, text, name=name).result
        return Stored(cursor, text) if moved else None


def _decode(name: str, text: bytes) -> Cursor:
    try:
        return msgspec.json.decode(text or b"{}", type=Cursor)
    except msgspec.DecodeError as error:
        log.error("schedule %s starts afresh, since its cursor is damaged: %s", name, error)
        return Cursor()
