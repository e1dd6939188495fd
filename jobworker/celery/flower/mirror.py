"""Keeps Flower's rows equal to the store. Events alone would not: Flower misses those of every outage."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from jobworker.celery.flower.rows import NAMESPACE, is_of_a_job, notice_row, row_of
from jobworker.client import Client
from jobworker.errors import JobworkerError
from jobworker.job import FAILURES, SKIPPED, Json, State
from jobworker.redaction import redact
from jobworker.store.listing import LARGEST_PAGE, Query
from jobworker.store.scripts import in_batches
from jobworker.store.snapshot import Snapshot

if TYPE_CHECKING:
    from jobworker.celery.compat.flower import RunningFlower

log = logging.getLogger(__name__)

_MOST_ACTIVE, _MOST_ENDED = 10_000, 1000
# After a round, it pauses this many times as long as the round took, so that many jobs do not tie Redis up.
_REST = 5
_LONGEST_TICK = 2
_OUT_OF_DATE = "[Redis cannot be read] last known: "

T = TypeVar("T")


def served_connections(client: Client) -> set[str]:
    return {name for worker in client.stats().workers for name in worker.connections}


class Mirror:
    """It runs in Flower's event loop and reads one page at a time, so no reading overtakes a later one."""

    def __init__(self, flower: "RunningFlower", client: Client) -> None:
        self._flower, self._client = flower, client
        self._config, self._store = client.config, client.store
        self._tick = min(self._config.tick, _LONGEST_TICK)
        # Past Flower's own limit, each row pushes another out. So active and ended jobs
        # get half of them each, after one for the notice.
        self._half = (flower.most_rows - 1) // 2
        # Flower's few threads can all be waiting for a broker that is down.
        self._thread = ThreadPoolExecutor(1, "jobworker-flower")
        self._served: set[str] = set()
        self._events: list[Json] = []
        """Those whose jobs have yet to be read."""
        self._changed: set[str] = set()
        self._woken = asyncio.Event()
        self._round = 0
        self._active: dict[str, int] = {}
        """The rows that show an active job, and the round in which each was read, the earliest first."""
        self._ended_from = 0
        """The jobs that ended before this time have been shown. 0 at the start, and after an outage."""
        self._failing = self._full = False

    def hear(self, event: Json) -> None:
        if event.get(NAMESPACE, self._config.namespace) != self._config.namespace:
            # A `task-sent` names no namespace, so it may have left a row that would stay pending.
            if not is_of_a_job(self._flower.row(event["uuid"]) or {}):
                self._flower.remove(event["uuid"])
        elif self._config.task_events and is_of_a_job(event):
            self._events.append(event)
            self.refresh(event["uuid"])
        else:
            self._flower.record(event)

    def refresh(self, job_id: str) -> None:
        if self._config.task_events:
            self._changed.add(job_id)
            self._woken.set()

    async def run(self) -> None:
        while self._config.task_events:
            try:
                began = time.monotonic()
                await self._read_all()
                self._failing = False
                await self._rest(max(self._tick, _REST * (time.monotonic() - began)))
            except Exception as error:  # If the loop ended, the rows would stand still without a word.
                self._fall_back_on_events(error)
                await asyncio.sleep(self._tick)

    async def _read_all(self) -> None:
        self._round += 1
        self._served = await self._call(served_connections, self._client)
        if not self._ended_from:
            self._active = {row["uuid"]: 0 for row in self._flower.unfinished_rows() if is_of_a_job(row)}
        most_active, most_ended = min(_MOST_ACTIVE, self._half), min(_MOST_ENDED, self._half)
        ended = await self._call(self._store.listing.last_ended, self._ended_from, most_ended)
        await self._read(ended.ids)
        room = await self._list([State.SUBMITTING, State.STARTING, State.RUNNING], most_active)
        was_full, self._full = self._full, not await self._list([State.QUEUED], room)
        if self._full and not was_full:
            log.warning("%d jobs or more are active, so the oldest may have no row", most_active)
        unlisted = (job_id for job_id, read_in in self._active.items() if read_in < self._round)
        await self._read(list(islice(unlisted, most_active)))
        if not self._ended_from and len(ended.ids) == most_ended:
            await self._catch_up()
        self._ended_from = ended.now

    async def _catch_up(self) -> None:
        """After a restart, more jobs have ended than a round reads. Failures get the rows first."""
        room = self._half
        for states in (FAILURES, [State.CANCELLED, State.SUCCEEDED, SKIPPED]):
            room = await self._list(list(states), room)
        if not room:
            notice = f"{self._half:,} jobs or more have ended, so the oldest have no row. Raise --max-tasks"
            log.warning("%s", notice)
            self._flower.show(notice_row(notice))

    async def _list(self, states: list[str], room: int) -> int:
        """Returns how much room is left."""
        pages = self._store.listing.pages(Query(states, LARGEST_PAGE))
        while room and (page := await self._call(next, pages, None)):
            jobs = [job for job in page.snapshots() if job][:room]
            room -= len(jobs)
            self._show(jobs)
            await self._read_changed()
        return room

    async def _rest(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), left)
            await self._read_changed()

    async def _read_changed(self) -> None:
        """An event only says which job to read, since it may be old. Flower still counts it."""
        self._woken.clear()
        ids, self._changed, heard = list(self._changed), set(), len(self._events)
        if not ids:
            return
        found = await self._call(self._store.jobs.read, ids)
        jobs = {job.record.id: job for job in found if job}
        for event in self._events[:heard]:
            if event["uuid"] in jobs:
                self._flower.record(event)
        del self._events[:heard]
        self._show(jobs.values())

    async def _read(self, ids: Sequence[str]) -> None:
        for batch in in_batches(ids, LARGEST_PAGE):
            found = await self._call(self._store.jobs.read, batch)
            self._show(filter(None, found))
            for job_id, job in zip(batch, found, strict=True):
                if not job:  # It is past retention, or Redis has lost it.
                    self._active.pop(job_id, None)
                    self._flower.remove(job_id)

    async def _call(self, read: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, read, *arguments)

    def _show(self, jobs: Iterable[Snapshot]) -> None:
        for job in jobs:
            pushed_out = self._flower.show(row_of(job, self._config.web_url, self._served))
            self._active.pop(pushed_out or "", None)
            self._active.pop(job.record.id, None)
            if not job.record.state.ended:
                self._active[job.record.id] = self._round

    def _fall_back_on_events(self, error: Exception) -> None:
        """The broker may be another server, and still be up."""
        if not self._failing:
            cause = error if isinstance(error, JobworkerError) else redact(repr(error))
            log.warning("the jobs' rows may be out of date, until Redis can be read again: %s", cause)
            for row in self._flower.unfinished_rows():
                if is_of_a_job(row):
                    result = _OUT_OF_DATE + str(row.get("result")).removeprefix(_OUT_OF_DATE)
                    self._flower.show({"uuid": row["uuid"], "result": result})
        self._failing, self._ended_from = True, 0
        events, self._events, self._changed = self._events, [], set()
        for event in events:
            self._flower.record(event)
