"""Reading many jobs, a bounded page at a time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec

from jobworker.job import Change, Record
from jobworker.store.jobs import Reading
from jobworker.store.parts import decode_entries
from jobworker.store.scripts import Subject, Text, script

LARGEST_PAGE = 100


class Query(msgspec.Struct, omit_defaults=True):
    """Which jobs to list. Times are milliseconds."""

    states: list[str]
    """Skipped jobs go by that word, and are not among the cancelled."""
    limit: int
    """How many jobs one page looks at. Fewer may match."""
    connections: list[str] | None = None
    labels: Mapping[str, str] | None = None
    name: str | None = None
    key: str | None = None
    search: str | None = None
    cause: str | None = None
    failed_with: str | None = None
    without: str | None = None
    since: int | None = None
    before: str | None = None
    """Only jobs whose `order` is lower."""
    ended_since: int | None = None
    records_only: bool = False
    """Leaves out what jobs wait for, which takes several commands for each."""


class _Lists(msgspec.Struct):
    texts: list[Text] = []
    lengths: list[int] = []


class Ended(msgspec.Struct):
    now: int
    ids: list[str] = []


class Past(NamedTuple):
    """A job with all that led up to its record."""

    job: Record
    history: list[Change]
    earlier_attempts: list[Record]


class Listing(Subject):
    @script("jobs/read_clock", "read")
    def now(self) -> int: ...

    def pages(self, query: Query) -> Iterator[Reading]:
        """Newest first."""
        while True:
            page = self._list_jobs(query)
            yield page
            if page.next is None:
                return
            query = msgspec.structs.replace(query, before=page.next)

    @script("jobs/list_ended", "read")
    def last_ended(self, since: int, limit: int) -> Ended: ...

    @script("jobs/list_failed", "read")
    def last_failed(self, limit: int, connections: list[str] | None) -> Ended: ...

    def pasts(self, jobs: Sequence[Record]) -> Iterator[Past]:
        """Leaves out damaged entries, and whatever has happened since the records were read."""
        ids = [job.id for job in jobs]
        lists = zip(jobs, self._lists("history", ids), self._lists("attempts", ids), strict=True)
        for job, history, attempts in lists:
            changes, _ = decode_entries("history", history)
            records, _ = decode_entries("attempts", attempts)
            yield Past(
                job,
                [change for change in changes if change.sequence <= job.sequence],
                [record for record in records if record.sequence < job.sequence],
            )

    def _lists(self, part: Literal["history", "attempts"], ids: Sequence[str]) -> Iterator[list[Text]]:
        texts: list[Text] = []
        while ids:
            found = self._read_lists(part, ids, offset=len(texts))
            texts += found.texts
            for length in found.lengths:
                yield texts[:length]
                del texts[:length]
            ids = ids[len(found.lengths) :]

    @script("jobs/list", "read")
    def _list_jobs(self, query: Query) -> Reading: ...

    @script("jobs/read_lists", "read")
    def _read_lists(
        self, part: Literal["history", "attempts"], ids: Sequence[str], offset: int
    ) -> _Lists: ...
