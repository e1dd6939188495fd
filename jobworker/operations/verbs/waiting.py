"""Waits for jobs by listening for their changes."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Self

from jobworker.errors import InvalidOption, JobNotFound, StoreUnavailable, WaitTimeout
from jobworker.job import DurationLike
from jobworker.operations.stand_in import CHECK_INTERVAL, StandIn
from jobworker.operations.verbs.job import Job
from jobworker.settings import seconds
from jobworker.store import Store

# All jobs are read this often, since a connection can die silently, and a job can stall without a change.
_LOOK_ANYWAY = 10.0
# The counts of a fan-out's items move without a change of its step.
_RECOUNT = 2.0
# A wait for a job of hours should outlast a restart or a failover of Redis.
_OUTAGE_PATIENCE, OUTAGE_PAUSE = 120.0, 0.5


class Countdown:
    """One timeout for several waits in a row."""

    def __init__(self, timeout: DurationLike | None) -> None:
        self._deadline = time.monotonic() + _seconds(timeout)
        self._timeout, self._first = timeout, True

    def left(self) -> DurationLike | None:
        """The first wait gets all of it exactly, since the test kit moves its clock by that much."""
        first, self._first = self._first, False
        return self._timeout if first or self._timeout is None else max(self._deadline - time.monotonic(), 0)


def _seconds(timeout: DurationLike | None) -> float:
    try:
        return math.inf if timeout is None else seconds(timeout)
    except ValueError as error:
        raise InvalidOption(f"timeout: {error}") from None


class Watch:
    """One wait: what to read, what is news, and when to give up. Its caller does the pausing."""

    def __init__(
        self,
        store: Store,
        jobs: Iterable[Job],
        timeout: DurationLike | None,
        clock: Callable[[], float] = time.monotonic,
        *,
        stand_in: StandIn | None = None,
    ) -> None:
        self.store, self._clock, self._stand_in = store, clock, stand_in
        self.deadline = clock() + _seconds(timeout)
        self.waiting: defaultdict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            self.waiting[job.id].append(job)
        self._unended = dict.fromkeys(self.waiting)
        self._keeps_ended = False
        self._shown: dict[str, object] = {}
        self._fanned_out: set[str] = set()
        self._last_contact = self._looked_at_all = self._recounted = -math.inf

    def together(self) -> Self:
        """Follow also the jobs that have ended, which a retry may bring back, until all have at once."""
        self._keeps_ended = True
        return self

    def look(self, changed: Collection[str]) -> Iterator[Job]:
        """Read these jobs, or all when that is due, and give those that have news."""
        began = self._clock()
        at_all = began >= self._look_at_all_by
        if began >= self._recounted + _RECOUNT:
            changed, self._recounted = [*changed, *self._fanned_out.difference(changed)], began
        ids = [job_id for job_id in (self.waiting if at_all else changed) if job_id in self.waiting]
        snapshots = self.store.jobs.read(ids)
        if ids:
            self._last_contact = self._clock()
        if at_all:
            self._looked_at_all = began
        for job_id, snapshot in zip(ids, snapshots, strict=True):
            if snapshot is None:
                raise JobNotFound.named(job_id)
            jobs = self.waiting[job_id]
            if snapshot.record.state.ended:
                self._unended.pop(job_id, None)
                if not self._keeps_ended:
                    del self.waiting[job_id]
            else:
                self._unended[job_id] = None
            for job in jobs:
                job.update(snapshot)
            if snapshot.record.fans_out and snapshot.record.held_back:
                self._fanned_out.add(job_id)
            else:
                self._fanned_out.discard(job_id)
            seen = (snapshot.record.sequence, jobs[0].stalled_reason, snapshot.item_counts)
            if self._shown.get(job_id) != seen:
                self._shown[job_id] = seen
                yield from jobs
        if not self._unended:
            self.waiting.clear()
        elif self._stand_in:
            self._stand_in.check()

    def patience(self) -> float:
        """How long to listen before the next look. `WaitTimeout` after a last look at the deadline."""
        if self._looked_at_all >= self.deadline:
            raise WaitTimeout(f"gave up waiting: {self.unfinished}. Nothing was stopped.")
        recount_by = self._recounted + _RECOUNT if self._fanned_out else math.inf
        patience = max(min(self._look_at_all_by, recount_by) - self._clock(), 0)
        return min(patience, CHECK_INTERVAL) if self._stand_in else patience

    def ride_out(self, outage: StoreUnavailable) -> None:
        """Raise `outage` if it has lasted too long. Otherwise the caller tries again after `OUTAGE_PAUSE`."""
        if self._clock() > min(self._last_contact + _OUTAGE_PATIENCE, self.deadline):
            raise outage
        self._looked_at_all = -math.inf

    @property
    def unfinished(self) -> str:
        [job, *_], *others = (self.waiting[job_id] for job_id in self._unended)
        more = f", and {len(others)} more have not ended" if others else ""
        why = f" (it waits for {job.waiting_for})" if job.waiting_for else ""
        return f"job {job.id} is still {job.state}{why}{more}"

    @property
    def _look_at_all_by(self) -> float:
        return min(self._looked_at_all + _LOOK_ANYWAY, self.deadline)


def follow(watch: Watch) -> Iterator[Job]:
    """Carry out a wait in the caller's thread."""
    while watch.waiting:
        try:
            with watch.store.jobs.subscribe(watch.waiting) as subscription:
                yield from watch.look(())
                while watch.waiting:
                    yield from watch.look(subscription.changed(watch.patience()))
        except StoreUnavailable as outage:
            watch.ride_out(outage)
            time.sleep(OUTAGE_PAUSE)
