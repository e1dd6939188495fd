"""Counts, cancels or retries many jobs for a token. One that it may not or cannot act on stops no other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from jobworker.client.async_job import AsyncJob
from jobworker.client.client import Client
from jobworker.client.threads import Threads
from jobworker.errors import JobNotFound, JobworkerError, StoreUnavailable
from jobworker.operations.filters import count_matches
from jobworker.operations.verbs import VERBS, Verb
from jobworker.web.operations import Operations
from jobworker.web.problems import Problem, problem_of

Action = Literal["cancel", "retry"]

MOST_JOBS = 10_000
"""In one request."""

_counts = Threads("counts")

_CHANGED = "It has changed since you saw it."


@dataclass(frozen=True)
class Outcome:
    jobs: list[AsyncJob]
    """Those that were acted on, or that would be in a dry run."""
    downstream: list[AsyncJob]
    dependents: list[AsyncJob]
    skipped: dict[str, str]
    """Why, by id."""

    @property
    def item_count(self) -> int:
        """A step with `for_each` takes its items with it."""
        return sum(sum(job.item_counts.values()) for job in self.jobs if job.item_counts)


class BulkOperations(Operations):
    def require(self, action: Action) -> None:
        self._require(_verb(action))

    async def count(self, most: int, cursor: str | None = None, **filters: Any) -> tuple[int, bool]:
        """How many match, up to `most`, and whether that is all."""
        own: Any = self._permissions.own_filters(filters)
        return await _counts.run(
            count_matches,
            self._client.store,
            own,
            most,
            cursor,
            lambda job: self.caller.may_use(job.connections),
        )

    async def do_many(
        self,
        action: Action,
        ids: Sequence[str],
        seen: Mapping[str, int],
        *,
        dry_run: bool,
        downstream: bool = True,
    ) -> Outcome:
        """`seen` has, by id, the `sequence` at which the caller decided."""
        self.require(action)
        jobs = await self.jobs_among(list(dict.fromkeys(ids)))
        found = {job.id for job in jobs}
        skipped = {each: str(JobNotFound.named(each)) for each in ids if each not in found}
        if action == "cancel":
            done = await self._client.cancel_many(jobs, dry_run=dry_run, seen=seen)
        else:
            skipped |= {job.id: _CHANGED for job in jobs if seen.get(job.id, job.sequence) != job.sequence}
            skipped |= await self._refusals([job for job in jobs if job.id not in skipped], downstream)
            allowed = [job for job in jobs if job.id not in skipped]
            done = await self._client.retry_many(allowed, dry_run=dry_run, downstream=downstream)
        for job in () if dry_run else done.jobs:
            self._log(_verb(action), job.id)
        skipped |= {job.id: _why_skipped(action, job) for job in done.skipped}
        sees = self._permissions.sees_job
        return Outcome(done.jobs, [*filter(sees, done.downstream)], [*filter(sees, done.dependents)], skipped)

    async def _refusals(self, jobs: list[AsyncJob], downstream: bool) -> dict[str, str]:
        """Why the token may not run each of these again. It mostly may, so all are checked together first."""
        try:
            self._permissions.check_starting(name for job in jobs for name in job.connections)
            await self._check_retry([job for job in jobs if job.state.ended], downstream=downstream)
        except StoreUnavailable:
            raise
        except (Problem, JobworkerError) as error:
            if len(jobs) == 1:
                return {jobs[0].id: problem_of(error).detail}
            half = len(jobs) // 2
            return await self._refusals(jobs[:half], downstream) | await self._refusals(
                jobs[half:], downstream
            )
        return {}


def _verb(action: Action) -> Verb:
    return VERBS[Client.cancel_many if action == "cancel" else Client.retry_many]


def _why_skipped(action: Action, job: AsyncJob) -> str:
    if job._record.damaged:
        return job.stalled_reason or "Its record is damaged."
    if action == "cancel":
        return f"It has ended as {job.state}." if job.state.ended else _CHANGED
    if job.is_blocked:
        return f"It cannot run, since {job.error}. Retry the job that failed first."
    return job.why_no_retry or _CHANGED
