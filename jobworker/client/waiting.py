"""Waits for jobs by listening for their changes."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING

from jobworker.errors import InvalidOption, JobNotFound, StoreUnavailable, WaitTimeout
from jobworker.options import DurationLike
from jobworker.settings import seconds
from jobworker.store import Store

if TYPE_CHECKING:
    from jobworker.client.job import Job

# A connection can die without a word, and a job can stall without a change, so look anyway this often.
_LOOK_ANYWAY = 10.0
# A wait for a job of hours should outlast a restart or a failover of Redis.
_OUTAGE_PATIENCE, _OUTAGE_PAUSE = 120.0, 0.5


def watch(store: Store, jobs: Iterable["Job"], timeout: DurationLike | None) -> Iterator["Job"]:
    try:
        deadline = time.monotonic() + (math.inf if timeout is None else seconds(timeout))
    except ValueError as error:
        raise InvalidOption(f"timeout: {error}") from None
    return _Watch(store, jobs, deadline).run()


class _Watch:
    def __init__(self, store: Store, jobs: Iterable["Job"], deadline: float) -> None:
        self._store, self._deadline = store, deadline
        self._waiting: defaultdict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            self._waiting[job.id].append(job)
        self._shown: dict[str, tuple[int, str | None]] = {}
        self._last_contact = -math.inf

    def run(self) -> Iterator["Job"]:
        while self._waiting:
            try:
                yield from self._listen()
            except StoreUnavailable:
                if time.monotonic() > min(self._last_contact + _OUTAGE_PATIENCE, self._deadline):
                    raise
                time.sleep(_OUTAGE_PAUSE)

    def _listen(self) -> Iterator["Job"]:
        with self._store.jobs.subscribe(self._waiting) as subscription:
            look_at = time.monotonic() + _LOOK_ANYWAY
            yield from self._look(self._waiting)
            while self._waiting:
                if time.monotonic() >= self._deadline:
                    raise self._timeout()
                changed: Collection[str] = subscription.changed(
                    max(min(self._deadline, look_at) - time.monotonic(), 0)
                )
                if time.monotonic() >= min(self._deadline, look_at):
                    changed, look_at = self._waiting, time.monotonic() + _LOOK_ANYWAY
                yield from self._look(changed)

    def _look(self, wanted: Collection[str]) -> Iterator["Job"]:
        ids = [job_id for job_id in wanted if job_id in self._waiting]
        snapshots = self._store.jobs.read(ids)
        self._last_contact = time.monotonic()
        for job_id, snapshot in zip(ids, snapshots, strict=True):
            if snapshot is None:
                raise JobNotFound.named(job_id)
            jobs = self._waiting.pop(job_id) if snapshot.record.state.ended else self._waiting[job_id]
            for job in jobs:
                job.update(snapshot)
            seen = (snapshot.record.sequence, jobs[0].stalled_reason)
            if self._shown.get(job_id) != seen:
                self._shown[job_id] = seen
                yield from jobs

    def _timeout(self) -> WaitTimeout:
        [job, *_], *others = self._waiting.values()
        more = f", and {len(others)} more have not ended" if others else ""
        return WaitTimeout(f"gave up waiting: job {job.id} is still {job.state}{more}. Nothing was stopped.")
