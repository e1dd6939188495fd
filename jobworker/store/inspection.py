"""Checks records against queues, indexes and timers, and those against the records, a page at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal

import msgspec

from jobworker.errors import ScriptError
from jobworker.store.outbox import Outbox
from jobworker.store.parts import Parts
from jobworker.store.scripts import Scripts, Subject, in_batches, script
from jobworker.store.workflows import Workflows

_RECORDS_A_CALL = 100

FlawKind = Literal[
    "stranded",
    "unindexed",
    "no_timer",
    "no_cancel",
    "set_aside",
    "misplaced",
    "miscounted",
    "no_record",
    "unreadable",
    "damaged_past",
    "damaged_part",
    "damaged_workflow",
    "wrong_workflow_state",
    "damaged_letter",
]


class InspectionReport(msgspec.Struct, frozen=True):
    records: int
    """How many were looked at. Redis' scan may give one twice."""
    flaws: dict[FlawKind, set[str]]
    """The ids of the jobs that had each, or of the workflows, or the names of the sinks."""


class Totals(msgspec.Struct, frozen=True):
    stored: int
    indexed: int


class _Flaw(msgspec.Struct):
    id: str
    kind: FlawKind


class _Keys(msgspec.Struct):
    cursor: str
    ids: list[str] = []
    lists: list[str] = []
    of_admission: list[str] = []
    """The keys of lines, and of pools' places."""


class _Page(msgspec.Struct):
    cursor: str
    flaws: list[_Flaw] = []


class Inspection(Subject):
    def __init__(self, scripts: Scripts, workflows: Workflows, outbox: Outbox) -> None:
        super().__init__(scripts)
        self._parts, self._workflows, self._outbox = Parts(scripts), workflows, outbox

    @script("upkeep/read_totals", "read")
    def totals(self) -> Totals: ...

    def run(self, *, repair: bool) -> InspectionReport:
        """With `repair`, every flaw that can be mended is: `miscounted` by the next kick."""
        records, flaws = 0, defaultdict[FlawKind, set[str]](set)
        for keys in self._keys():
            records += len(keys.ids)
            found: list[_Flaw] = []
            for name in keys.lists:
                found += self._entries(partial(self._inspect_entries, name, repair=repair))
            for name in keys.of_admission:
                found += self._entries(partial(self._inspect_admission, repair, list=name))
            for ids in in_batches(keys.ids, _RECORDS_A_CALL):
                found += self._damaged_parts(ids, repair)  # First, since a repair may write to a history.
                found += self._inspect_admission(repair, ids).flaws
                found += self._inspect_records(ids, repair)
            for flaw in found:
                flaws[flaw.kind].add(flaw.id)
        for workflow_id in self._workflows.ids():
            try:
                if self._workflows.inspect(workflow_id, repair=repair):
                    flaws["wrong_workflow_state"].add(workflow_id)
            except ScriptError:
                flaws["damaged_workflow"].add(workflow_id)
        for sink in self._outbox.sinks():
            if self._outbox.has_damaged_letters(sink.name):
                flaws["damaged_letter"].add(sink.name)
        return InspectionReport(records, dict(flaws))

    def _damaged_parts(self, ids: Sequence[str], repair: bool) -> Iterator[_Flaw]:
        for past in ("history", "attempts"):
            for job_id, index in self._parts.damaged(ids, past):
                if repair:
                    self._parts.blank(job_id, past, index)
                yield _Flaw(job_id, "damaged_past")
        for part in ("spec", "outputs", "after_names", "strays"):
            yield from (_Flaw(job_id, "damaged_part") for job_id, _ in self._parts.damaged(ids, part))

    def _keys(self) -> Iterator[_Keys]:
        cursor = None
        while cursor != "0":
            keys = self._read_keys(cursor or "0")
            yield keys
            cursor = keys.cursor

    def _entries(self, inspect: Callable[..., _Page]) -> Iterator[_Flaw]:
        cursor = None
        while cursor != "0":
            page = inspect(cursor=cursor or "0")
            yield from page.flaws
            cursor = page.cursor

    @script("upkeep/read_keys", "read")
    def _read_keys(self, cursor: str) -> _Keys: ...

    @script("upkeep/inspect_entries")
    def _inspect_entries(self, list: str, cursor: str, repair: bool) -> _Page:
        """`list` is the key of a queue, an index or a set of timers."""

    @script("upkeep/inspect_records")
    def _inspect_records(self, ids: Sequence[str], repair: bool) -> list[_Flaw]: ...

    @script("upkeep/inspect_admission")
    def _inspect_admission(
        self, repair: bool, ids: Sequence[str] = (), list: str | None = None, cursor: str | None = None
    ) -> _Page:
        """`cursor` is where to go on in `list`."""
