"""Storing, reading and retrying jobs."""

import json
import secrets
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import count

import msgspec

from jobworker.job import Change, Json, Milliseconds, Record, Slice, State, StoredOptions, Stray
from jobworker.spec import digest_of
from jobworker.store.firings import Firing, Overtaken
from jobworker.store.parts import Parts
from jobworker.store.records import decode_record
from jobworker.store.scripts import Scripts, Subject, Text, in_batches, in_weighed_batches, script
from jobworker.store.snapshot import Snapshot
from jobworker.store.subscriptions import Polling, Subscription, subscribe
from jobworker.store.waits import Wait

_JOBS_A_CALL = 100
# A new job costs Redis three times as much just after a fork, when each page that it writes to is copied.
_NEW_JOBS_A_CALL = 50
_BYTES_A_CALL = 2 * 1024 * 1024


class NewJob(StoredOptions, omit_defaults=True):
    """The first fields of a record."""

    id: str
    key: str | None = None
    delay: Milliseconds = 0
    rerun: bool = False
    slices: list[Slice] | None = None
    endpoint: str | None = None
    remote_id: str | None = None
    """Of a run to follow, instead of submitting one."""
    on_end: str | None = None
    """A Celery signature as JSON. It is stored beside the record, which every sink is given."""
    after_names: str | None = None
    """Its `after` as JSON, and in `after_pages` just the ids. Both are stored beside the record."""
    after_pages: list[str] | None = None
    workflow: str | None = None
    workflow_name: str | None = None
    workflow_labels: tuple[str, ...] = ()
    step: str | None = None
    fans_out: bool = False
    max_active: int | None = None
    for_each: str | None = None
    """As JSON. It is stored beside the record, and so is `item`."""
    item: str | None = None
    item_of: str | None = None
    index: int | None = None
    batch: str | None = None
    schedule: str | None = None
    scheduled_at: int | None = None

    @property
    def upstream_ids(self) -> list[str]:
        return [job_id for page in self.after_pages or () for job_id in json.loads(page)]

    @property
    def size(self) -> int:
        return (
            len(self.on_end or "")
            + len(self.condition or "")
            + len(self.for_each or self.item or "")
            + len(self.labels_json)
            + 2 * len(self.after_names or "")
        )

    def stand_for(self, firing: Firing, step: str = "") -> None:
        self.id, self.schedule, self.scheduled_at = firing.id_of(step), firing.schedule, firing.time
        self.traceparent = None  # That of the sweep would join unrelated schedules in one trace.

    def run_after(self, after: Mapping[str, str], when: str) -> None:
        ids = list(dict.fromkeys(after.values()))
        self.after, self.when, self.after_names = len(ids), when, json.dumps(after)
        self.after_pages = [json.dumps(page) for page in in_batches(ids, _JOBS_A_CALL)]


Entry = tuple[NewJob, Sequence[bytes]]
"""A new job, and the spec of each of its slices."""


class NewWaiter(msgspec.Struct):
    """A Celery task to complete when the job ends."""

    task: str
    request: str
    renew_in: int


class KeyOwner(msgspec.Struct):
    id: str
    may_rerun: bool
    digest: str | None = None


class KeyOwners(msgspec.Struct):
    owners: dict[str, KeyOwner] = {}


class Reading(msgspec.Struct):
    now: int
    records: list[Text] = []
    """Empty text where there is no such job."""
    problems: dict[str, str] = {}
    """Why lanes make no calls, by "<kind>:<name>"."""
    waits: dict[str, Wait] = {}
    """For each queued job."""
    item_counts: dict[str, dict[State, int]] = {}
    next: str | None = None
    """For a page of a list that may go on: the `before` of the next page."""

    def snapshots(self) -> list[Snapshot | None]:
        records = (decode_record(text) if text else None for text in self.records)
        return [
            Snapshot(job, self.problems, self.waits.get(job.id), self.now, self.item_counts.get(job.id))
            if job
            else None
            for job in records
        ]


class SeenJob(msgspec.Struct):
    id: str
    sequence: int


class Jobs(Subject):
    def __init__(self, scripts: Scripts) -> None:
        super().__init__(scripts)
        self._parts = Parts(scripts)

    def create(
        self,
        connection: str,
        jobs: Sequence[Entry],
        waiter: NewWaiter | None = None,
        firing: Firing | None = None,
    ) -> list[Record]:
        """Store jobs with their specs. Where the id or the key is taken, the record is that job's."""
        records: list[Record] = []
        for batch in in_weighed_batches(jobs, _NEW_JOBS_A_CALL, _BYTES_A_CALL, _size):
            new, specs = [job for job, _ in batch], [list(map(Text, specs)) for _, specs in batch]
            records += map(decode_record, self._create(connection, new, specs, waiter, firing))
        if firing and not records:
            raise Overtaken
        return records

    def key_owners(self, connection: str, keys: Sequence[str]) -> dict[str, KeyOwner]:
        pages = (self._read_key_owners(connection, batch) for batch in in_batches(keys, _JOBS_A_CALL))
        return {key: owner for page in pages for key, owner in page.owners.items()}

    def read(self, ids: Sequence[str]) -> list[Snapshot | None]:
        readings = (self.reading(ids=batch) for batch in in_batches(ids, _JOBS_A_CALL))
        return [found for reading in readings for found in reading.snapshots()]

    def read_by_key(self, connection: str, keys: Sequence[str]) -> list[Snapshot | None]:
        readings = (
            self.reading(connection=connection, keys=batch) for batch in in_batches(keys, _JOBS_A_CALL)
        )
        return [found for reading in readings for found in reading.snapshots()]

    def ids_starting(self, prefix: str, limit: int) -> list[str]:
        return self._list_ids(prefix, prefix + chr(sys.maxunicode), limit)

    def spec(self, job_id: str, slice_number: int = 0) -> Json:
        return self._parts.value(job_id, "spec", slice_number)

    def specs(self, ids: Sequence[str]) -> Iterator[Json | None]:
        """Of each job's present slice. `None` for one that is damaged or gone."""
        return self._parts.values(ids, "spec")

    def outputs(self, job_id: str) -> Json:
        return self._parts.value(job_id, "outputs")

    def item(self, job_id: str) -> Json:
        """An item's `item` and `index`."""
        return self._parts.value(job_id, "item")

    def history(self, job_id: str) -> list[Change]:
        return self._parts.entries(job_id, "history")

    def earlier_attempts(self, job_id: str) -> list[Record]:
        return self._parts.entries(job_id, "attempts")

    def strays(self, job_id: str) -> list[Stray]:
        return self._parts.entries(job_id, "strays")

    def with_strays(self) -> Iterator[str]:
        """Ids, by when each job's last stray was found."""
        for offset in count(0, _JOBS_A_CALL):
            ids = self._list_strays(offset, _JOBS_A_CALL)
            yield from ids
            if len(ids) < _JOBS_A_CALL:
                return

    @script("cancel/cancel_job")
    def cancel(self, id: str, problem: str | None = None, seen: int | None = None) -> None:
        """`problem` is given where the caller knows that the service cannot stop a run."""

    def cancel_many(
        self, ids: Sequence[str], problems: Mapping[str, str], seen: Mapping[str, int] | None = None
    ) -> list[str]:
        """Returns the ids of those that were asked. `problems` are by connection, and `seen` is by id."""
        asked = []
        for batch in in_batches(ids, _JOBS_A_CALL):
            asked += self._cancel_jobs(batch, problems, seen and {id: seen[id] for id in batch if id in seen})
        return asked

    def retry(
        self,
        job_id: str,
        spec: bytes | None = None,
        *,
        repair: bool = False,
        downstream: bool = True,
        seen: int | None = None,
    ) -> bool:
        corrected, digest = (Text(spec), digest_of(spec)) if spec else (None, None)
        return self._retry(job_id, _new_request(), downstream, corrected, digest, repair, seen)

    def retry_many(self, seen: Sequence[tuple[str, int]], *, downstream: bool = True) -> list[str]:
        """Takes ids with sequences. Returns the ids of those that had not changed since."""
        batches = ([SeenJob(*job) for job in batch] for batch in in_batches(seen, _JOBS_A_CALL))
        return [id for batch in batches for id in self._retry_many(batch, downstream)]

    def set_caller(self, ids: Sequence[str], caller: str) -> None:
        for batch in in_batches(ids, _JOBS_A_CALL):
            self._set_caller(batch, caller)

    def abandon(self, job_id: str, *, release: bool = False, seen: int | None = None) -> bool:
        """With `release`, the backend is told that the job's run is no longer followed."""
        return self._abandon(job_id, _new_request(), release, seen)

    def answer(self, job_id: str, sequence: int, *, yes: bool) -> bool:
        """`sequence` is that of the change in which the job asked."""
        return self._answer(job_id, _new_request(), sequence, yes)

    def mark_succeeded(
        self, job_id: str, outputs: str | None = None, *, force: bool = False, seen: int | None = None
    ) -> bool:
        """With `force`, also if the job has ended with a run that may be alive."""
        text = Text(outputs.encode()) if outputs else None
        return self._mark_succeeded(job_id, _new_request(), force, seen, text)

    def attach(self, job_id: str, remote_id: str, handle: Json | None = None) -> bool:
        packed = msgspec.json.encode(handle).decode() if handle else None
        return self._attach_run(job_id, remote_id, packed, _new_request())

    def subscribe(self, ids: Collection[str]) -> AbstractContextManager[Subscription | Polling]:
        """Hear of every change to these jobs from now on."""
        return subscribe(self._scripts, ids)

    @script("jobs/create", "new work")
    def _create(
        self,
        connection: str,
        jobs: list[NewJob],
        specs: list[list[Text]],
        waiter: NewWaiter | None = None,
        firing: Firing | None = None,
    ) -> list[Text]:
        """Returns each job's record, or none if the firing was overtaken.

        `specs` has, for each job, the spec of each of its slices.
        """

    @script("jobs/read_key_owners", "read")
    def _read_key_owners(self, connection: str, keys: Sequence[str]) -> KeyOwners: ...

    @script("jobs/read", "read")
    def reading(
        self,
        ids: Sequence[str] | None = None,
        connection: str | None = None,
        keys: Sequence[str] | None = None,
    ) -> Reading: ...

    @script("jobs/list_ids", "read")
    def _list_ids(self, first: str, last: str, limit: int) -> list[str]: ...

    @script("jobs/list_strays", "read")
    def _list_strays(self, offset: int, limit: int) -> list[str]: ...

    @script("jobs/retry", "new work")
    def _retry(
        self,
        id: str,
        request: str,
        downstream: bool,
        spec: Text | None = None,
        digest: str | None = None,
        repair: bool = False,
        seen: int | None = None,
    ) -> bool: ...

    @script("jobs/retry_many", "new work")
    def _retry_many(self, jobs: list[SeenJob], downstream: bool) -> list[str]: ...

    @script("jobs/set_caller")
    def _set_caller(self, ids: Sequence[str], caller: str) -> None: ...

    @script("jobs/abandon")
    def _abandon(self, id: str, request: str, release: bool, seen: int | None) -> bool: ...

    @script("jobs/answer")
    def _answer(self, id: str, request: str, sequence: int, yes: bool) -> bool: ...

    @script("jobs/mark_succeeded")
    def _mark_succeeded(
        self, id: str, request: str, force: bool, seen: int | None, outputs: Text | None = None
    ) -> bool: ...

    @script("jobs/attach_run")
    def _attach_run(self, id: str, remote_id: str, handle: str | None, request: str) -> bool: ...

    @script("cancel/cancel_jobs")
    def _cancel_jobs(
        self, ids: Sequence[str], problems: Mapping[str, str], seen: Mapping[str, int] | None
    ) -> list[str]: ...


def _new_request() -> str:
    """Lets a script know the repeat of a call whose reply was lost."""
    return secrets.token_hex(8)


def _size(entry: Entry) -> int:
    job, specs = entry
    return sum(map(len, specs)) + job.size
