"""Steps with `for_each`, and their items.

An item's id follows from its step's record and its index. So any worker can make those that a killed one has
left, and none is made twice.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import msgspec

from jobworker.job import Json, Record, State, StoredOptions
from jobworker.store.jobs import Jobs, NewJob, SeenJob
from jobworker.store.parts import Parts
from jobworker.store.records import decode_record
from jobworker.store.scripts import Scripts, Subject, Text, script

_IDS_A_CALL = 1000
# These hold for the step as a whole. Its items get its other options.
_OF_THE_STEP = {"deadline", "warn_after", "after_delay", "digest", "approval", "condition"}
_OF_ITS_WORKFLOW = {"workflow", "workflow_name", "workflow_labels", "schedule", "scheduled_at"}
_INHERITED = (set(StoredOptions.__struct_fields__) - _OF_THE_STEP) | _OF_ITS_WORKFLOW


class Claim(msgspec.Struct):
    work: Literal["read", "make", "gather"]
    step: Text
    text: Text
    """As JSON: the `for_each` to read, or the list to make items of."""
    made: int

    @property
    def record(self) -> Record:
        return decode_record(self.step)


def item_ids(step: Record, indexes: Iterable[int] | None = None) -> list[str]:
    """Of all its items by default, whether or not they have been made yet."""
    indexes = range(step.items or 0) if indexes is None else indexes
    return [hashlib.sha256(f"{step.batch}:{index}".encode()).hexdigest()[:20] for index in indexes]


class FanOuts(Subject):
    def __init__(self, scripts: Scripts, jobs: Jobs) -> None:
        super().__init__(scripts)
        self._jobs, self._parts = jobs, Parts(scripts)

    @script("fan_outs/claim")
    def claim(self) -> Claim | None: ...

    def keep_list(self, step: Record, seen: Sequence[Record], values: list[Any]) -> None:
        """`seen` are the jobs that it was read from."""
        text = msgspec.json.encode(values)
        # No two lists share a batch, and so their items' marks. One that Redis forgot gets the same again.
        batch = hashlib.sha256(f"{step.id}:{step.batch}:{step.generation}:".encode() + text).hexdigest()[:32]
        self._keep_list(step.id, step.sequence, _versions(seen), Text(text), len(values), batch)

    def refuse(self, step: Record, seen: Sequence[Record], error: str) -> None:
        self._keep_list(step.id, step.sequence, _versions(seen), error=error)

    def make_items(self, step: Record, first: int, values: Sequence[Any]) -> None:
        """Stores none once the step is being stopped, or has dropped its list."""
        shared = NewJob("", slices=list(step.slices) or None, item_of=step.id, batch=step.batch)
        for name in _INHERITED:
            if (value := getattr(step, name)) != getattr(shared, name):  # Scripts expect no defaults.
                setattr(shared, name, value)
        if step.after:
            when = "ended" if step.when == "failed" else step.when  # The step has found the failure.
            shared.run_after(self._parts.value(step.id, "after_names"), when or "succeeded")
        indexes = range(first, first + len(values))
        items = [
            msgspec.structs.replace(
                shared,
                id=id,
                step=f"{step.step}[{index}]",
                index=index,
                item=json.dumps({"item": value, "index": index}),
            )
            for id, index, value in zip(item_ids(step, indexes), indexes, values, strict=True)
        ]
        self._jobs.create(step.home or step.connection, [(item, ()) for item in items])

    def outputs_of_items(self, step: Record) -> Iterator[Json]:
        return self._parts.outputs(item_ids(step))

    def keep_results(self, step: Record, outputs: bytes) -> None:
        self._keep_results(step.id, step.batch, step.items_retried, Text(outputs))

    def ids(self, step: Record, state: State | None, first: int, limit: int) -> list[str]:
        """One page of its items."""
        if not state:
            return item_ids(step, range(step.items or 0)[first : first + limit])
        end = min(first + limit, step.items or 0)
        starts = range(first, end, _IDS_A_CALL)
        pages = (self._list_items(step.id, state, start, min(end - start, _IDS_A_CALL)) for start in starts)
        return [id for page in pages for id in page]

    @script("fan_outs/keep_list", "new work")
    def _keep_list(
        self,
        id: str,
        sequence: int,
        seen: list[SeenJob],
        list: Text | None = None,
        count: int | None = None,
        batch: str | None = None,
        error: str | None = None,
    ) -> None: ...

    @script("fan_outs/keep_results")
    def _keep_results(self, id: str, batch: str | None, items_retried: int, outputs: Text) -> None: ...

    @script("fan_outs/list_items", "read")
    def _list_items(self, id: str, state: State, first: int, limit: int) -> list[str]: ...


def _versions(records: Sequence[Record]) -> list[SeenJob]:
    return [SeenJob(record.id, record.sequence) for record in records]
