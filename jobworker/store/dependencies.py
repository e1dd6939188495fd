"""Jobs that wait for others."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

import msgspec

from jobworker.errors import JobNotFound
from jobworker.job import Record
from jobworker.store.jobs import SeenJob
from jobworker.store.parts import Parts
from jobworker.store.scripts import Scripts, Subject, Text, script

_JOBS_A_CALL, _LINKS_A_CALL = 100, 500


class Clearance(msgspec.Struct):
    spec: Text
    filled: bool = False
    """Whether its references have been filled in for this attempt."""


class Decision(msgspec.Struct, omit_defaults=True):
    """Whether a job runs, as of this sequence and generation of it, and of the jobs `seen`."""

    sequence: int
    generation: str | None = None
    seen: list[SeenJob] = []
    skip: str | None = None
    """Why it is skipped."""
    error: str | None = None
    question: str | None = None
    """Its `approval`, filled in."""


class _Dependent(NamedTuple):
    id: str
    runs_again: bool
    """Whether a retry upstream would replace its result."""
    may_come_back: bool
    """It ended without a run, so even a retry that leaves the results downstream alone may start it."""


class _Behind(msgspec.Struct):
    count: int
    dependents: list[_Dependent] = []


class Dependencies(Subject):
    def __init__(self, scripts: Scripts) -> None:
        super().__init__(scripts)
        self._parts = Parts(scripts)

    def work_off_notes(self) -> bool:
        """One chunk. Returns whether there may be more to do."""
        return self._work_off_notes()

    def finish_retries(self) -> None:
        """Carry the retries so far to every job downstream. If the caller dies, a worker does the rest."""
        while self._work_off_notes(only_urgent=True):
            pass

    def downstream(self, job_ids: Iterable[str], nearest: int | None = None) -> list[str]:
        """The ids of the jobs that a retry of these would run again, among the `nearest` behind them."""
        return [job.id for job in islice(self._behind(job_ids), nearest) if job.runs_again]

    def started_by_retry(self, job_ids: Iterable[str], *, downstream: bool) -> list[str]:
        """As `downstream`, and also those that may come back. Workflows' ids may be among them."""
        behind = self._behind(job_ids, only_comebacks=not downstream)
        return [job.id for job in behind if job.runs_again or job.may_come_back]

    def all_behind(self, job_ids: Iterable[str]) -> list[str]:
        """Every job that runs after these, however far behind. Workflows' ids may be among them."""
        return [job.id for job in self._behind(job_ids)]

    def clear_to_start(
        self, lease: str, job: Record, seen: Sequence[Record] = (), filled: bytes | None = None
    ) -> Clearance | None:
        """`None` if the job is not to start. `filled`, made from the jobs `seen`, is kept for the attempt."""
        versions = [SeenJob(record.id, record.sequence) for record in seen]
        return self._clear_to_start(
            lease, job.id, job.attempt, versions or None, Text(filled) if filled else None
        )

    @script("dependencies/read_undecided", "read")
    def undecided(self, limit: int) -> list[str]: ...

    @script("dependencies/decide")
    def decide(self, id: str, decision: Decision | None = None) -> None:
        """With no decision, it only takes a job that needs none out of the lane."""

    def after(self, job_id: str) -> dict[str, str]:
        """The ids of the jobs that it runs after, by name."""
        try:
            return self._parts.value(job_id, "after_names")
        except JobNotFound:  # Retention may drop a job while its links are followed.
            return {}

    def _behind(self, job_ids: Iterable[str], *, only_comebacks: bool = False) -> Iterator[_Dependent]:
        ahead, seen = deque(job_ids), set[str]()
        while ahead:
            batch = [ahead.popleft() for _ in range(min(len(ahead), _JOBS_A_CALL))]
            for job in self._dependents(batch):
                if job.id not in seen and (job.may_come_back or not only_comebacks):
                    seen.add(job.id)
                    ahead.append(job.id)
                    yield job

    def _dependents(self, ids: Sequence[str]) -> Iterator[_Dependent]:
        limit = _LINKS_A_CALL // len(ids)
        for first in count(0, limit):
            page = self._read_behind(ids, first, limit)
            yield from page.dependents
            if page.count < limit:
                return

    @script("dependencies/work_off_notes")
    def _work_off_notes(self, only_urgent: bool = False) -> bool: ...

    @script("dependencies/clear_to_start")
    def _clear_to_start(
        self, lease: str, id: str, attempt: int, seen: list[SeenJob] | None = None, spec: Text | None = None
    ) -> Clearance | None: ...

    @script("dependencies/read_behind", "read")
    def _read_behind(self, ids: Sequence[str], first: int, limit: int) -> _Behind: ...
