"""What only an operator decides: to skip a sink's change, and to forget a sink or a connection."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from jobworker.errors import WrongState
from jobworker.job import Record
from jobworker.store.outbox import Source, StoredPage
from jobworker.store.records import readable_record
from jobworker.store.scripts import Seconds, Subject, Text, script

_PAGE = 250


class Forgotten(msgspec.Struct, frozen=True):
    """What was dropped with a sink or a connection."""

    changes: int = 0
    """Those that still waited for the sink."""
    dead_letters: int = 0
    stray_calls: int = 0
    """Cancels of stray runs, and searches for them, that the connection had yet to make."""


class _Verdict(msgspec.Struct):
    dropped: Forgotten = Forgotten()
    wait: int = 0
    """It is refused for this long yet, since a worker has just had the sink."""
    live: int = 0
    """It is refused, since this many of the connection's jobs have not ended."""


class _Waiting(NamedTuple):
    source: Source
    number: int
    text: Text


class Operator(Subject):
    def skip_head(
        self, sink: str, wanted: Callable[[Record], bool], seen: str | None = None
    ) -> Record | None:
        """Make the sink's first `wanted` change a dead letter. `None` if none waits."""
        for place, (source, number, text) in enumerate(self._waiting(sink)):
            if place == 0 and seen not in (None, f"{source}:{number}"):
                raise WrongState.outdated("sink")
            # A change that cannot be read is sent to no sink, so it is not what this one is stuck on.
            change = readable_record(text)
            if change is None or not wanted(change):
                continue
            if self._skip_head(sink, source, number, text, "an operator skipped this change"):
                return change
            raise WrongState(f"that change no longer waits for sink {sink!r}. Look again.")
        return None

    def forget_sink(self, sink: str, *, silence: float) -> Forgotten:
        """Refused if a worker has had the sink within `silence`, even with its table set aside."""
        verdict = self._forget_sink(sink, silence)
        if verdict.wait:
            raise WrongState(
                f"a worker had [sinks.{sink}] a moment ago. Remove the table from every worker's config, "
                f"send them SIGHUP, and try again in {math.ceil(verdict.wait / 1000)} s."
            )
        return verdict.dropped

    def forget_connection(self, connection: str) -> Forgotten:
        verdict = self._forget_connection(connection)
        if verdict.live:
            remedy = how_to_end_jobs(connection)
            raise WrongState(
                f"connection {connection!r} has jobs that have not ended: {verdict.live}. {remedy}"
            )
        return verdict.dropped

    def _waiting(self, sink: str) -> Iterator[_Waiting]:
        """In the order of delivery: the replayed changes, then the outbox."""
        source: Source = "replay"
        first = 0
        while (page := self._read_head(sink, _PAGE, source, first)) and (
            page.records or page.source == "replay"
        ):
            for number, text in enumerate(page.records, page.first):
                yield _Waiting(page.source, number, text)
            source, first = (page.source, page.first + len(page.records)) if page.records else ("outbox", 0)

    @script("outbox/read_head", "read")
    def _read_head(self, sink: str, limit: int, source: Source, first: int) -> StoredPage | None: ...

    @script("outbox/skip_head")
    def _skip_head(self, sink: str, source: Source, number: int, record: Text, error: str) -> bool:
        """Returns false if the sink has got past the change by itself."""

    @script("outbox/forget_sink")
    def _forget_sink(self, sink: str, silence: Seconds) -> _Verdict: ...

    @script("upkeep/forget_connection")
    def _forget_connection(self, connection: str) -> _Verdict: ...


def how_to_end_jobs(connection: str) -> str:
    """For a connection that no worker has."""
    return (
        "Keep it in the workers' config until those end. Or run "
        f"`jobworker cancel --connection {connection}`, and `jobworker abandon` each job that is left."
    )
