"""Claiming jobs to submit, and committing how that went."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from jobworker.config.scopes import Scope
from jobworker.job import Record
from jobworker.store.calls import CallReport
from jobworker.store.outcomes import Outcome, StoredRun, commits
from jobworker.store.records import readable_record
from jobworker.store.scripts import Seconds, Subject, Text, script


class Accepted(Outcome):
    runs: list[StoredRun]
    """The attempt's own run, then any strays."""
    note: str | None = None
    schedule: str | None = None
    scheduled_at: int | None = None


class Rejected(Outcome, tag="refused"):
    error: str


class Postponed(Outcome):
    wait: int
    unknown: bool
    """Whether a run may exist."""
    error: str | None = None
    denied: bool = False
    """Permission was refused. A second such refusal ends the job, unless other specs get the same."""
    settled_at: int | None = None
    """That of the earlier call, if a repeat is known to have made no run."""


class Unrepairable(Outcome):
    """No repair of this attempt's is running, and none can be made."""

    error: str


SubmitOutcome = Accepted | Rejected | Postponed | Unrepairable


class SubmitClaim(NamedTuple):
    record: Record
    spec: bytes
    claimed_at: int


class RulesAreOlder(Exception):
    """Redis has older rules than the caller's config, so nothing was claimed."""


class _StoredClaim(msgspec.Struct):
    record: Text
    spec: Text
    claimed_at: int


class _Claimed(msgspec.Struct):
    claims: list[_StoredClaim] = []
    rules_are_older: bool = False


class Submits(Subject):
    def claim(
        self, lease: str, *, limit: int, scopes: Sequence[Scope], loaded_at: int | None = None
    ) -> list[SubmitClaim]:
        """`loaded_at` is when the caller's config was loaded, in milliseconds on Redis' clock."""
        claimed = self._claim_submits(lease, limit, loaded_at, scopes or None)
        if claimed.rules_are_older:
            raise RulesAreOlder
        return [
            SubmitClaim(record, claim.spec, claim.claimed_at)
            for claim in claimed.claims
            if (record := readable_record(claim.record))
        ]

    @script("submit/announce_create")
    def announce(
        self,
        lease: str,
        id: str,
        *,
        attempt: int,
        endpoint: str,
        settle: Seconds,
        memo: str | None,
        resolved: bool,
        early: bool = False,
    ) -> bool:
        """Note that a create call is about to be made. Returns whether to make it.

        `settle` is how long the call and its run may take to show. `resolved` says whether a late enough
        lookup has found nothing of the call before, and `early` whether one has that came too soon to tell.
        """

    def commit(
        self, lease: str, outcomes: Sequence[SubmitOutcome], calls: CallReport | None, *, first_poll: float
    ) -> None:
        for batch, report in commits(outcomes, calls):
            self._commit_submits(lease, batch, first_poll, report)

    @script("submit/claim_submits")
    def _claim_submits(
        self, lease: str, limit: int, loaded_at: int | None = None, scopes: Sequence[Scope] | None = None
    ) -> _Claimed: ...

    @script("submit/commit_submits")
    def _commit_submits(
        self,
        lease: str,
        outcomes: Sequence[SubmitOutcome],
        first_poll: Seconds,
        calls: CallReport | None = None,
    ) -> None: ...
