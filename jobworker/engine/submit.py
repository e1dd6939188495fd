"""Starts runs, so that one attempt never pays for two."""

import json
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import msgspec

from jobworker.backends.base import Backend, Run, Submission, warnings_about
from jobworker.backends.caller import Caller
from jobworker.config import Config
from jobworker.config.scopes import Scope, ScopeTable
from jobworker.engine.border import checked_found, packed, stored_run
from jobworker.engine.circuit_breaker import NeedsPerson, describe, longest_backoff
from jobworker.engine.dependencies import spec_to_send
from jobworker.engine.lane import Call, Lane
from jobworker.engine.publisher import Publisher
from jobworker.engine.turn import INTERRUPTIONS, Turn
from jobworker.errors import (
    BadRequest,
    CredentialError,
    Denied,
    InvalidSpec,
    Refused,
    RunMissing,
    Throttled,
    Unreachable,
)
from jobworker.job import CANNOT_REPAIR, Json, Record
from jobworker.operations.connections import Connections, loaded_run, unpack
from jobworker.redaction import excerpt
from jobworker.spec import digest_of
from jobworker.store import Store
from jobworker.store.calls import CallReport, Denial
from jobworker.store.outcomes import StoredRun
from jobworker.store.scripts import milliseconds
from jobworker.store.submits import (
    Accepted,
    Postponed,
    Rejected,
    RulesAreOlder,
    SubmitClaim,
    SubmitOutcome,
    Unrepairable,
)
from jobworker.tracing.spans import place_of_attempt

log = logging.getLogger(__name__)

_NO_RUN_MADE = (Refused, InvalidSpec, Throttled, CredentialError, Unreachable)
_UNKNOWN = "the service may or may not have started the run"
_UNSETTLED = f"{_UNKNOWN}. It shows no run yet. The job is submitted again if none appears within settle_time"
_CAUSE_CHARACTERS = 250
# A request's id makes each refusal's wording unique, and so would the job's own name or mark.
_REQUEST_ID = re.compile(r"\(RequestId [^)]*\)|(?=[\w-]*\d)[\w-]{20,}")


class SubmitLane(Lane[SubmitOutcome]):
    kind = "submit"

    def __init__(
        self, name: str, config: Config, store: Store, connections: Connections, publisher: Publisher
    ) -> None:
        super().__init__(name, config, store, connections)
        self._publisher = publisher
        self._tracers = [sink.selection for sink in config.sinks.values() if sink.selection.traces]

    def traceparent_for(self, job: Record) -> str | None:
        """The attempt's span if a sink is going to send that, and else the one that submitted the job."""
        is_traced = any(tracer.passes_filters(job) for tracer in self._tracers)
        return place_of_attempt(job).traceparent if is_traced else job.traceparent

    @cached_property
    def _scopes(self) -> Sequence[Scope]:
        return ScopeTable(self.config).scopes

    def claim(self, turn: Turn, calls: int) -> Sequence[Call[SubmitOutcome]]:
        claim = partial(self.store.submits.claim, turn.lease, limit=calls, scopes=self._scopes)
        if self._publisher.loaded_at is None:
            self._publisher.publish()
        try:
            claims = claim(loaded_at=self._publisher.loaded_at)
        except RulesAreOlder:  # Redis has been restored. No job may start without the rules that it forgot.
            self._publisher.publish()
            claims = claim()
        starts = [(_Repair if claim.record.repair_of else _Submit)(self, turn, claim) for claim in claims]
        return [Call(start.job.id, start.run, start.fail) for start in starts]

    def commit(self, turn: Turn, outcomes: Sequence[SubmitOutcome], calls: CallReport | None) -> None:
        self.store.submits.commit(turn.lease, outcomes, calls, first_poll=self.first_poll)


class _Submit:
    """One try at starting a job's present attempt."""

    def __init__(self, lane: SubmitLane, turn: Turn, claim: SubmitClaim) -> None:
        self.job: Record = claim.record
        self._lane, self._turn, self._claim = lane, turn, claim
        self._was_unknown = self.job.unknown
        """Whether an earlier call may have made a run."""
        self._calling = False
        """Whether the create call of this try may have gone out."""
        self._is_early = False
        """Whether this try repeats a call that may yet arrive, although a lookup has found no run."""

    def run(self) -> list[SubmitOutcome]:
        job, lane = self.job, self._lane
        backend = lane.connections.backend_at(lane.name, job.endpoint if job.unknown else None)
        if (spec := self._spec(backend)) is None:
            return []
        caller = Caller.from_json(job.caller) if job.caller else None
        submission = Submission(
            job.id,
            job.attempt,
            json.loads(spec),
            job.name,
            unpack(job.memo),
            caller,
            lane.traceparent_for(job),
        )
        found = None if backend.idempotent else checked_found(backend.find(submission))
        if found and found.runs:
            if not job.stop:
                backend.finish_submit(submission, found.runs[0])
            return [self._accepted(backend, found.runs)]

        resolved = job.unknown and not backend.idempotent
        if resolved and not found:
            raise self._needs_person(
                "The service cannot be asked for its run. Look there, then attach the run, or abandon the job"
            )
        if job.unknown and self._may_be_forgotten(backend):
            raise self._needs_person(
                "By now the service may have forgotten its run. "
                f"Look there for {submission.mark}, then attach the run, or abandon the job"
            )
        if resolved and self._is_unsettled:
            if job.stop or not backend.refuses_repeats:
                return [self._looks_again(_UNSETTLED)]
            resolved, self._is_early = False, True

        if submission.memo is None:
            submission = replace(submission, memo=found.memo if found else backend.memo())
        if not self._announce(backend, submission.memo, resolved=resolved):
            return []
        for warning in () if job.setbacks else warnings_about(backend, submission.spec):
            log.warning("job %s: %s", job.id, warning)
        return [self._create(backend, partial(backend.submit, submission))]

    def _needs_person(self, advice: str) -> NeedsPerson:
        """It will replace the job's last problem, so it repeats what went wrong with the create call."""
        _, _, problem = (self.job.stalled or "").partition(f"{_UNKNOWN}: ")
        cause = problem.removesuffix(f". {advice}") or "a create call got no usable answer"
        return NeedsPerson(f"{excerpt(cause, _CAUSE_CHARACTERS)}. {advice}")

    @property
    def _is_unsettled(self) -> bool:
        """Whether the run of an earlier call may yet show."""
        return self.job.unknown and self._claim.claimed_at < (self.job.settled_at or 0)

    def _may_be_forgotten(self, backend: Backend[Any]) -> bool:
        """Whether a call that is made now could arrive after the service has forgotten the first."""
        if backend.forgets_after is None or self.job.submitted_at is None:
            return False
        safe_for = backend.forgets_after - backend.settings.request_timeout
        return self._claim.claimed_at - self.job.submitted_at > milliseconds(safe_for)

    def _announce(self, backend: Backend[Any], memo: Json | None, *, resolved: bool) -> bool:
        """Store that a call's outcome is unknown from now on. Returns whether to make the call."""
        job = self.job
        self._turn.begin_call()
        may_create = self._lane.store.submits.announce(
            self._turn.lease,
            job.id,
            attempt=job.attempt,
            endpoint=backend.settings.endpoint,
            settle=backend.settings.request_timeout + backend.settings.settle_time,
            memo=packed("a memo", memo),
            resolved=resolved,
            early=self._is_early,
        )
        self._was_unknown = job.unknown and not resolved
        return may_create

    def fail(self, error: Exception) -> list[SubmitOutcome]:
        job, lane = self.job, self._lane
        if self._ends_the_job(error):
            self._turn.calls.succeeded()
            log.warning("job %s: %s refused it: %s", job.id, lane.name, error)
            return [Rejected(job.id, job.attempt, describe(error))]
        may_have_run = self._calling and not isinstance(error, _NO_RUN_MADE)
        unknown = self._was_unknown or may_have_run
        # Else repeats that meet a full quota would keep the first call in doubt for ever.
        settled_at = job.settled_at if self._is_early and not may_have_run else None
        denial = self._denial(error)
        problem = lane.note_failure(self._turn, job.id, error, item=job.id, denial=denial)
        # Long enough for a few other specs to be tried, which may show that all are denied.
        wait = milliseconds(min(lane.config.tick, 1) + 8 / lane.settings.rate_limit) if denial else 0
        why = f"{_UNKNOWN}: {problem}" if unknown else problem
        return [Postponed(job.id, job.attempt, wait, unknown, why, denial is not None, settled_at)]

    def _spec(self, backend: Backend[Any]) -> bytes | None:
        """`None` if the job has gone back to wait for another."""
        if not (self.job.after or self.job.item_of):
            return self._claim.spec
        return spec_to_send(self._lane.store, self._turn.lease, self.job, backend)

    def _create(self, backend: Backend[Any], call: Callable[[], Run]) -> SubmitOutcome:
        self._calling = True
        try:
            # A turn that gave up on this thread just now has stored that no call was made.
            self._turn.begin_call()
            return self._accepted(backend, [call()])
        except INTERRUPTIONS:
            if self._turn.given_up:
                raise
            self._turn.halt()
            return Postponed(self.job.id, self.job.attempt, wait=0, unknown=self._was_unknown)

    def _ends_the_job(self, error: Exception) -> bool:
        """After an unknown outcome a run may be alive, unless no copy of the request could have made one."""
        if self._is_early:  # A policy may refuse this copy because the first has just arrived.
            return False
        if self._was_unknown or self.job.unknown or self.job.resent:
            return isinstance(error, BadRequest) and (self._calling or not self._was_unknown)
        return isinstance(error, Refused | InvalidSpec) and not isinstance(error, Denied)

    def _denial(self, error: Exception) -> Denial | None:
        if not isinstance(error, Denied) or self.job.unknown or self.job.resent:
            return None
        # Only a part that marks itself as a name goes, since a job may be called "run" or "user".
        name = rf"""(?<=['"/]){re.escape(self.job.name or "")}\b"""
        wording = _REQUEST_ID.sub("", re.sub(name, "", describe(error)))
        return Denial(wording, digest_of(self._claim.spec))

    def _accepted(self, backend: Backend[Any], runs: Sequence[Any]) -> Accepted:
        job = self.job
        stored, flaws = zip(*map(partial(stored_run, backend.settings.endpoint), runs), strict=True)
        self._turn.calls.succeeded()
        log.info(
            "job %s: attempt %d is run %s on %s", job.id, job.attempt, stored[0].remote_id, self._lane.name
        )
        if flaws[0]:
            log.error("job %s: %s", job.id, flaws[0])
        note = flaws[0] or self._note()
        return Accepted(job.id, job.attempt, list(stored), note, job.schedule, job.scheduled_at)

    def _note(self) -> str | None:
        """What the job's history is to say of how the run came about."""
        why = self.job.not_repaired
        return why and f"started afresh, since no repair was possible: {why}"

    def _looks_again(self, why: str) -> Postponed:
        wait = min(0.5 * 2 ** min(self.job.setbacks, 20), longest_backoff(self._lane.config))
        return Postponed(self.job.id, self.job.attempt, milliseconds(wait), unknown=True, error=why)


class _Repair(_Submit):
    """One try at an attempt that repairs an earlier run. The call has no token, so a lookup comes first."""

    def run(self) -> list[SubmitOutcome]:
        job, lane = self.job, self._lane
        stored = msgspec.json.decode(job.repair_of or "", type=StoredRun)
        run = loaded_run(stored.remote_id, stored.handle, stored.url)
        in_doubt = job.unknown or job.resent
        try:
            backend = lane.connections.backend_at(lane.name, stored.endpoint)
            if not backend.can_repair:
                return [self._unrepairable(CANNOT_REPAIR)]
            if repaired := backend.find_repair(run):
                return [self._accepted(backend, [repaired])]
        except Refused as error:
            if not in_doubt or (isinstance(error, RunMissing) and not self._is_unsettled):
                return [self._unrepairable(describe(error))]
            raise  # A repair of ours may be running where we cannot see it.

        if self._is_unsettled:
            return [self._looks_again(_UNSETTLED)]
        if memo := unpack(job.memo):
            return [self._unrepairable(memo["refusal"])]
        if (spec := self._spec(backend)) is None:
            return []
        submission = Submission(job.id, job.attempt, json.loads(spec), job.name)
        if not self._announce(backend, None, resolved=job.unknown):
            return []
        try:
            return [self._create(backend, partial(backend.repair, submission, run))]
        except Refused as error:
            if not in_doubt:
                self._calling = False
                # Somebody may have repaired the run since the lookup.
                repaired = None if isinstance(error, RunMissing) else backend.find_repair(run)
                return [
                    self._accepted(backend, [repaired]) if repaired else self._unrepairable(describe(error))
                ]
            # The earlier call may have arrived after all, and be the reason. It gets time to show.
            waits = self._announce(backend, {"refusal": describe(error)}, resolved=False)
            return [self._looks_again(f"{_UNKNOWN}: {describe(error)}")] if waits else []

    def _ends_the_job(self, error: Exception) -> bool:
        """Only a spec that cannot be filled in does, and only before any call."""
        called = self._calling or self.job.unknown or self.job.resent
        return bool(self.job.after or self.job.item_of) and isinstance(error, InvalidSpec) and not called

    def _unrepairable(self, why: str) -> Unrepairable:
        log.warning("job %s: its run on %s cannot be repaired: %s", self.job.id, self._lane.name, why)
        return Unrepairable(self.job.id, self.job.attempt, why)

    def _note(self) -> str:
        return "repair"
