"""Claiming runs to poll, and committing what the service said of them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

import msgspec

from jobworker.job import Record, State
from jobworker.store.calls import CallReport
from jobworker.store.outcomes import Outcome, commits
from jobworker.store.records import readable_record
from jobworker.store.scripts import Seconds, Subject, Text, in_batches, script

_IDS_A_CALL = 500
_MOST_IN_A_SURVEY = 20_000


class _Polled(Outcome, kw_only=True):
    wait: int = 0
    """The milliseconds until the next poll."""


class Seen(_Polled):
    word: str
    state: State
    url: str | None = None
    held: str | None = None
    error: str | None = None
    outputs: str | None = None
    stop: Literal["remote", "refused"] | None = None
    """Stop the run, and fail the job with `error` and this as its kind."""
    message: str | None = None
    """What the run waits for, while it is starting."""
    code: str | None = None
    infrastructure: bool = False
    release: bool = False
    """Whether the backend is to be told once this ending is stored."""


class Missing(_Polled):
    error: str


class Unseen(_Polled):
    error: str
    setback: bool = False
    """Whether this counts as one of the tries to read an ended run's details."""
    run_ended: bool = False


PollOutcome = Seen | Missing | Unseen


class Survey(msgspec.Struct):
    """When to claim all of a connection's jobs, for one listing."""

    fewest: int
    interval: int


class PollClaim(NamedTuple):
    jobs: list[Record]
    claimed_at: int


class _SurveyBegun(msgspec.Struct):
    through: int
    """The survey is to have all the jobs that are due by this time."""
    count: int


class _Claimed(msgspec.Struct):
    now: int
    records: list[Text] = []
    survey: _SurveyBegun | None = None


class Polls(Subject):
    def claim(
        self,
        lease: str,
        *,
        calls: int,
        bulk_size: int,
        early: float,
        fill: float,
        survey: Survey | None = None,
    ) -> PollClaim:
        claim = partial(self._claim_polls, lease, calls, bulk_size, early, fill, survey)
        first = claim()
        texts = first.records
        while first.survey and len(texts) < min(first.survey.count, _MOST_IN_A_SURVEY):
            if not (more := claim(through=first.survey.through).records):
                break
            texts += more
        return PollClaim([record for record in map(readable_record, texts) if record], first.now)

    def reschedule(self, lease: str, waits: Mapping[str, int], calls: CallReport | None = None) -> None:
        """Commit polls that brought no news. `waits` has the milliseconds until each job's next."""
        for ids in in_batches(list(waits), _IDS_A_CALL):
            self._reschedule_polls(lease, ids, [waits[id] for id in ids], calls)
            calls = None

    def hasten(self, connection: str, remote_ids: Sequence[str]) -> None:
        place = None
        while place := self._hasten_polls(connection, remote_ids, place):
            pass

    @script("poll/hold_watch")
    def hold_watch(
        self, connection: str, topic: str, holder: str, duration: Seconds, cursor: str | None
    ) -> str | None:
        """See `Backend.hold_watch`."""

    def commit(
        self, lease: str, outcomes: Sequence[PollOutcome], calls: CallReport | None, *, settle: float
    ) -> None:
        for batch, report in commits(outcomes, calls, _size):
            self._commit_polls(lease, batch, settle, report)

    @script("poll/claim_polls")
    def _claim_polls(
        self,
        lease: str,
        calls: int,
        bulk_size: int,
        early: Seconds,
        fill: Seconds,
        survey: Survey | None = None,
        through: int | None = None,
    ) -> _Claimed:
        """With `through`, it goes on claiming for a survey that has begun."""

    @script("poll/reschedule_polls")
    def _reschedule_polls(
        self, lease: str, ids: Sequence[str], waits: Sequence[int], calls: CallReport | None = None
    ) -> None: ...

    @script("poll/hasten_polls")
    def _hasten_polls(
        self, connection: str, remote_ids: Sequence[str], place: dict[str, str] | None
    ) -> dict[str, str] | None:
        """Returns the `place` of the next page, if there is one."""

    @script("poll/commit_polls")
    def _commit_polls(
        self, lease: str, outcomes: Sequence[PollOutcome], settle: Seconds, calls: CallReport | None = None
    ) -> None:
        """`settle` is how long a run must stay missing to be lost."""


def _size(outcome: PollOutcome) -> int:
    return len(outcome.outputs or "") if isinstance(outcome, Seen) else 0
