"""Claiming cancel requests, and committing how they went."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from jobworker.store.calls import CallReport
from jobworker.store.outcomes import StoredRun, commits
from jobworker.store.scripts import Seconds, Subject, script


class CancelRequest(msgspec.Struct, array_like=True):
    """A call to make: `stop` a job's run or a `stray`, `look` a mark up, `release` or `discard` a run."""

    kind: Literal["stop", "stray", "look", "release", "discard"]
    job_id: str
    attempt: int
    endpoint: str
    """Empty for an attempt that, as far as Redis knows, was never submitted."""
    remote_id: str
    handle: str
    memo: str
    slice: int


class CancelOutcome(msgspec.Struct, omit_defaults=True):
    request: str
    """The text by which it was claimed."""
    problem: str | None = None
    again_in: int | None = None
    """The milliseconds after which to repeat it, if that is worth it."""
    runs: list[StoredRun] | None = None
    """What a lookup found."""
    unanswered: str | None = None
    """Words for the job's error, where the service cannot say whether a forgotten attempt has a run."""


class Cancels(Subject):
    def claim(self, lease: str, *, limit: int) -> dict[str, CancelRequest]:
        """The requests, by the text that names them in a commit."""
        texts = self._claim_cancels(lease, limit)
        return {text: msgspec.json.decode(text, type=CancelRequest) for text in texts}

    def commit(
        self, lease: str, outcomes: Sequence[CancelOutcome], calls: CallReport | None, *, first_poll: float
    ) -> None:
        for batch, report in commits(outcomes, calls):
            self._commit_cancels(lease, batch, first_poll, report)

    @script("cancel/claim_cancels")
    def _claim_cancels(self, lease: str, limit: int) -> list[str]: ...

    @script("cancel/commit_cancels")
    def _commit_cancels(
        self,
        lease: str,
        outcomes: Sequence[CancelOutcome],
        first_poll: Seconds,
        calls: CallReport | None = None,
    ) -> None: ...
