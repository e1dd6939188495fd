"""Starts runs, so that one attempt never pays for two."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from jobworker.backends.base import Backend, Run, Submission
from jobworker.config.routing import Gate, Router
from jobworker.engine.connections import pack, stored_run, unpack
from jobworker.engine.health import describe
from jobworker.engine.lane import INTERRUPTIONS, Lane, Step
from jobworker.engine.turn import Turn
from jobworker.errors import CredentialError, Denied, InvalidSpec, Refused, Throttled, Unreachable
from jobworker.job import Record
from jobworker.store.lanes import Health
from jobworker.store.work import Accepted, Postponed, Rejected, SubmitClaim, SubmitOutcome

log = logging.getLogger(__name__)

_NO_RUN_MADE = (Refused, InvalidSpec, Throttled, CredentialError, Unreachable)
_UNKNOWN = "the service may or may not have started the run"


class SubmitLane(Lane[SubmitOutcome]):
    kind = "submit"

    @cached_property
    def _gates(self) -> Sequence[Gate]:
        return Router(self.config).gates

    def claim(self, turn: Turn, calls: int) -> Sequence[Step[SubmitOutcome]]:
        claims = self.store.work.claim_submits(
            turn.lease, limit=calls, max_active=self.settings.max_active, gates=self._gates
        )
        return [partial(self._submit, turn, claim) for claim in claims]

    def commit(self, turn: Turn, outcomes: Sequence[SubmitOutcome], health: Health | None) -> None:
        self.store.work.commit_submits(turn.lease, outcomes, health, first_poll=self.first_poll)

    def _submit(self, turn: Turn, claim: SubmitClaim) -> list[SubmitOutcome]:
        job = claim.record
        try:
            backend = self.connections.backend_at(self.name, job.endpoint if job.unknown else None)
            submission = Submission(job.id, job.attempt, json.loads(claim.spec), job.name, unpack(job.memo))
            found = None if backend.idempotent else backend.find(submission)
        except Exception as error:
            return [self._failed(turn, job, error, unknown=job.unknown, refusal_counts=not job.unknown)]
        if found and found.runs:
            return [self._accepted(job, backend, found.runs)]

        resolved = job.unknown and not backend.idempotent
        if resolved and not found:
            advice = "and cannot be asked. Look there, then attach the run to this job, or abandon the job"
            return [self._postponed(job, f"{_UNKNOWN}, {advice}", unknown=True)]
        if resolved and claim.claimed_at < (job.settled_at or 0):
            self.vitals.succeeded()
            waiting = f"{_UNKNOWN}. None shows yet; it is submitted again if none does within settle_time"
            return [self._postponed(job, waiting, unknown=True)]

        if found and submission.memo is None:
            submission = replace(submission, memo=found.memo)
        may_create = self.store.work.announce(
            turn.lease,
            job.id,
            attempt=job.attempt,
            endpoint=backend.settings.endpoint,
            settle=backend.settings.request_timeout + backend.settings.settle_time,
            memo=pack(submission.memo),
            resolved=resolved,
        )
        if not may_create:
            return []
        return [self._create(turn, job, backend, submission, was_unknown=job.unknown and not resolved)]

    def _create(
        self, turn: Turn, job: Record, backend: Backend[Any], submission: Submission, *, was_unknown: bool
    ) -> SubmitOutcome:
        try:
            return self._accepted(job, backend, [backend.submit(submission)])
        except INTERRUPTIONS:
            turn.halt()
            return Postponed(job.id, job.attempt, wait=0, unknown=was_unknown)
        except Exception as error:
            # With a token, the service would have answered with the earlier call's run, had there been
            # one. That holds only if it looked at the request.
            considered = not isinstance(error, Denied | InvalidSpec)
            unknown = was_unknown or not isinstance(error, _NO_RUN_MADE)
            return self._failed(
                turn, job, error, unknown=unknown, refusal_counts=considered or not was_unknown
            )

    def _accepted(self, job: Record, backend: Backend[Any], runs: Sequence[Run]) -> Accepted:
        self.vitals.succeeded()
        log.info("job %s: attempt %d is run %s on %s", job.id, job.attempt, runs[0].id, self.name)
        return Accepted(job.id, job.attempt, [stored_run(backend, run) for run in runs])

    def _failed(
        self, turn: Turn, job: Record, error: Exception, *, unknown: bool, refusal_counts: bool
    ) -> SubmitOutcome:
        if refusal_counts and isinstance(error, Refused | InvalidSpec):
            self.vitals.succeeded()
            log.warning("job %s: %s refused it: %s", job.id, self.name, error)
            return Rejected(job.id, job.attempt, describe(error))
        problem = self.note_failure(turn, job.id, error)
        if isinstance(error, Throttled) and not unknown:
            # The lane's hold does the waiting, and the job keeps its place ahead of the queue.
            return Postponed(job.id, job.attempt, wait=0, unknown=False, error=problem)
        return self._postponed(job, f"{_UNKNOWN}: {problem}" if unknown else problem, unknown=unknown)

    def _postponed(self, job: Record, why: str, *, unknown: bool) -> Postponed:
        return Postponed(job.id, job.attempt, self.backoff_ms(job.setbacks), unknown, why)
