"""The changes that wait for sinks, and those that a sink refused."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Literal, NamedTuple

import msgspec

from jobworker.job import Record, Time
from jobworker.store.records import readable_record
from jobworker.store.scripts import Seconds, Subject, Text, in_batches, script

log = logging.getLogger(__name__)

_LETTERS_A_CALL = 100

Source = Literal["outbox", "replay"]
Place = tuple[Source, int]
"""A list of changes, and a number in it."""


class Page(NamedTuple):
    source: Source
    first: int
    """The number of the first record."""
    records: list[Record | None]
    """`None` for one that is too damaged to name its job."""
    tail: int
    """The number past the last change that there is."""
    doubted: int
    """Below this number, a worker that lost its lease may have sent these changes, or later ones."""
    failures: int
    """How often in a row the sink has been backed off from."""
    now: int


class SinkReport(msgspec.Struct, frozen=True):
    name: str
    backlog: int
    dropped: int
    dead_letters: int
    problem: str | None = None
    skipped: int = 0
    """A scheduler's assignments and cancellations that were wrong or stale."""


class DeadLetter(NamedTuple):
    change: Record
    error: str
    refused_at: int


class StoredPage(msgspec.Struct):
    """A `Page` whose records are not decoded yet."""

    source: Source
    first: int
    tail: int
    records: list[Text] = []
    doubted: int = 0
    failures: int = 0
    now: int = 0


class _StoredLetter(msgspec.Struct):
    record: str
    error: str
    at: Time


class Kicked(msgspec.Struct):
    more: bool
    """Whether there is more to trim, or there are more late jobs."""
    dropped: dict[str, int] = {}
    """How many changes each sink has just lost to its `max_backlog`."""


class _ChangeName(msgspec.Struct, omit_defaults=True):
    id: str
    stamp: str | None = None


class Outbox(Subject):
    @script("outbox/kick")
    def kick(
        self,
        *,
        max_backlog: Mapping[str, int],
        at_once: Sequence[str],
        retention: Seconds,
        patience: Seconds,
        archives: Mapping[str, bool] | None = None,
    ) -> Kicked:
        """One chunk. `archives` says whether retention waits for a sink. One left out stays as it was."""

    def read(self, lease: str, *, limit: int, start: Place | None = None) -> Page | None:
        """The sink's next changes, or those from `start` on.

        `None` if the lease is lost or the sink is to be left alone.
        """
        page = self._read_changes(lease, limit, *(start or ()))
        if page is None:
            return None
        records = list(map(readable_record, page.records))
        return Page(page.source, page.first, records, page.tail, page.doubted, page.failures, page.now)

    def commit(
        self,
        lease: str,
        source: Source,
        through: int,
        *,
        accepted: Record | None = None,
        unwanted: Record | None = None,
    ) -> bool:
        """Let go of the changes numbered below `through`, whose last was `accepted` or `unwanted`.

        Returns whether the turn may go on.
        """
        last = _name(accepted or unwanted)
        return self._commit_changes(
            lease, source, through, last, accepted=_text(accepted) if accepted else None
        )

    def bury(self, lease: str, source: Source, through: int, *, refused: Record, error: str) -> bool:
        """Like `commit`, keeping the last of them as a dead letter."""
        return self._commit_changes(
            lease, source, through, _name(refused), refused=_text(refused), error=error
        )

    def repeat(self, sink: str, job_ids: Sequence[str]) -> None:
        """Have the sink told of these jobs again."""
        for batch in in_batches(job_ids, _LETTERS_A_CALL):
            self._repeat_changes(sink, batch)

    def last_accepted(self, sink: str) -> Record | None:
        """The last change that the sink took, unless it has refused many since."""
        text = self._read_last_accepted(sink)
        return readable_record(text) if text else None

    def lately_refused(self, sink: str) -> set[str]:
        """The ids of the jobs of the sink's newest dead letters."""
        texts = self._read_dead_letters(sink, -_LETTERS_A_CALL, _LETTERS_A_CALL)
        return {letter.change.id for letter in map(_letter, texts) if letter}

    def sinks(self) -> list[SinkReport]:
        return sorted(self._read_sinks(), key=lambda report: report.name)

    def dead_letters(self, sink: str) -> Iterator[DeadLetter]:
        return filter(None, self._letters(sink))

    def has_damaged_letters(self, sink: str) -> bool:
        return None in self._letters(sink)

    def replay(self, sink: str) -> int:
        """Line up the sink's dead letters to be sent again. Returns how many."""
        # They are counted first, so that letters which are refused again do not keep this going.
        letters = sum(report.dead_letters for report in self.sinks() if report.name == sink)
        return sum(self._replay(sink, len(batch)) for batch in in_batches(range(letters), _LETTERS_A_CALL))

    def _letters(self, sink: str) -> Iterator[DeadLetter | None]:
        for offset in count(0, _LETTERS_A_CALL):
            texts = self._read_dead_letters(sink, offset, _LETTERS_A_CALL)
            yield from map(_letter, texts)
            if len(texts) < _LETTERS_A_CALL:
                return

    @script("outbox/read_changes")
    def _read_changes(
        self, lease: str, limit: int, source: Source | None = None, after: int | None = None
    ) -> StoredPage | None: ...

    @script("outbox/commit_changes")
    def _commit_changes(
        self,
        lease: str,
        source: Source,
        through: int,
        last: _ChangeName | None = None,
        accepted: Text | None = None,
        refused: Text | None = None,
        error: str | None = None,
    ) -> bool:
        """`last` is the change numbered `through` - 1, as it was read."""

    @script("outbox/repeat_changes")
    def _repeat_changes(self, sink: str, ids: Sequence[str]) -> None: ...

    @script("outbox/read_last_accepted", "read")
    def _read_last_accepted(self, sink: str) -> Text | None: ...

    @script("outbox/read_sinks", "read")
    def _read_sinks(self) -> list[SinkReport]: ...

    @script("outbox/read_dead_letters", "read")
    def _read_dead_letters(self, sink: str, offset: int, limit: int) -> list[Text]: ...

    @script("outbox/replay")
    def _replay(self, sink: str, limit: int) -> int: ...


def _letter(text: bytes) -> DeadLetter | None:
    """`None` if it is damaged."""
    try:
        letter = msgspec.json.decode(text.decode(errors="replace"), type=_StoredLetter)
    except ValueError as error:
        log.error("skipped a damaged dead letter: %s", error)
        return None
    change = readable_record(letter.record.encode())
    return DeadLetter(change, letter.error, letter.at) if change else None


def _name(change: Record | None) -> _ChangeName | None:
    return _ChangeName(change.id, change.stamp) if change else None


def _text(record: Record) -> Text:
    return Text(msgspec.json.encode(record))
