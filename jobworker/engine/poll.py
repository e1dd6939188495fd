"""Follows runs to their end."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from contextvars import copy_context
from functools import cache, partial
from typing import Any, NamedTuple, cast

from jobworker.backends.base import Backend, Run, Status
from jobworker.backends.exchanging import ExchangeBackend, polls_by_exchange
from jobworker.backends.outputs import unavailable
from jobworker.engine.border import ERROR_CHARACTERS, BadAnswer, checked_status, stored_outputs
from jobworker.engine.circuit_breaker import blame_for, describe
from jobworker.engine.lane import Call, Lane
from jobworker.engine.turn import Turn
from jobworker.errors import Denied, Refused, RunMissing, ServiceError, Throttled
from jobworker.http import Exchange, tries
from jobworker.job import Record, State
from jobworker.operations.connections import loaded_run
from jobworker.redaction import excerpt
from jobworker.store.calls import CallReport
from jobworker.store.polls import Missing, PollOutcome, Seen, Survey, Unseen
from jobworker.store.scripts import in_batches, milliseconds

log = logging.getLogger(__name__)

# How often to ask for an ended run's outputs or cause, unless the job waits for them.
_DETAIL_TRIES = 5
# As parts of poll_interval: jobs due this soon share a turn, and these fill a bulk call's spare room.
_EARLY, _FILL = 0.1, 0.5
# Each keeps its jobs' records, so a turn that is behind must not claim hundreds of them.
_BULK_CALLS = 10
_MESSAGE_CHARACTERS = 500
# A process that uses this much of a core over so many seconds has no time for more calls.
_BUSY, _GLANCE = 0.6, 0.05


class Unchanged(NamedTuple):
    """A poll that brought no news, as most do. It is committed without touching the record."""

    id: str
    wait: int
    """The milliseconds until the next poll."""


Outcome = PollOutcome | Unchanged
Results = list[Outcome | Call[Outcome]]


class PollLane(Lane[Outcome]):
    kind = "poll"
    _newest: Turn | None = None

    def run(self, turn: Turn) -> None:
        """A further turn helps a process that waits for the service. A busy one it would only slow down."""
        while self._another_claims(turn) and _is_busy():
            if not turn.may_claim:
                return
        self._newest = turn
        super().run(turn)

    def claim(self, turn: Turn, calls: int) -> Sequence[Call[Outcome]]:
        backend, interval = self.connections.backend(self.name), self.settings.poll_interval
        if backend.bulk_size > 1:
            calls -= max(self._most_calls - _BULK_CALLS, 0)
            if calls <= 0:
                return []
        survey_from = backend.survey_from
        claimed = self.store.polls.claim(
            turn.lease,
            calls=calls,
            bulk_size=backend.bulk_size,
            early=_EARLY * interval,
            fill=_FILL * interval,
            survey=Survey(survey_from, milliseconds(interval)) if survey_from else None,
        )
        polls = _Polls(self, turn, backend, claimed.claimed_at)
        # A job whose last call failed could spoil a bulk call, so it is asked about alone.
        failing = [polls.single(job) for job in claimed.jobs if job.stalled]
        jobs = [job for job in claimed.jobs if not job.stalled]
        surveying = bool(survey_from and len(jobs) >= survey_from)
        size = len(jobs) if surveying else backend.bulk_size
        if size == 1:
            return [*map(polls.single, jobs), *failing]
        by_endpoint = defaultdict(list)
        for job in jobs:
            by_endpoint[job.endpoint].append(job)
        batches = (batch for group in by_endpoint.values() for batch in in_batches(group, size))
        return [*(polls.bulk(batch, surveying) for batch in batches), *failing]

    def commit(self, turn: Turn, outcomes: Sequence[Outcome], calls: CallReport | None) -> None:
        waits = dict(each for each in outcomes if isinstance(each, Unchanged))
        news = [each for each in outcomes if not isinstance(each, Unchanged)]
        if waits and not news:  # As mostly. One script then does it all.
            self.store.polls.reschedule(turn.lease, waits, calls)
        else:
            self.store.polls.reschedule(turn.lease, waits)
            self.store.polls.commit(turn.lease, news, calls, settle=self.settings.settle_time)

    def _another_claims(self, turn: Turn) -> bool:
        newest = self._newest
        return newest is not None and newest is not turn and newest.may_claim


class _Polls:
    """The calls for the jobs of one claim."""

    def __init__(self, lane: PollLane, turn: Turn, backend: Backend[Any], claimed_at: int) -> None:
        self._lane, self._turn, self._claimed_at = lane, turn, claimed_at
        self._exchanging = cast("ExchangeBackend[Any]", backend) if polls_by_exchange(backend) else None
        self._own_endpoints = None, lane.settings.endpoint
        self._shortest_gap = milliseconds(lane.first_poll)
        self._interval = milliseconds(lane.settings.poll_interval)

    def single(self, job: Record) -> Call[Outcome]:
        """A job whose last call failed could hold up a shared thread, so it gets its own."""
        backend = self._exchanging
        if not backend or job.stalled or job.endpoint not in self._own_endpoints:
            return self._alone(job)
        return Call(job.id, partial(self._polling, job, backend), partial(self._failed, job), backend.http)

    def _alone(self, job: Record) -> Call[Outcome]:
        return Call(job.id, partial(self._poll, job), partial(self._failed, job))

    def bulk(self, jobs: Sequence[Record], surveying: bool) -> Call[Outcome]:
        return Call(
            f"bulk {jobs[0].id}", partial(self._poll_many, jobs, surveying), partial(self._bulk_failed, jobs)
        )

    def _gap(self, job: Record, longest: int | None = None) -> int:
        """Half the time since the submit or the cancel, so that a quick end is seen soon."""
        age = self._claimed_at - (job.stop_at or job.submitted_at or 0)
        return min(max(age // 2, self._shortest_gap), longest or self._interval)

    def _poll_many(self, jobs: Sequence[Record], surveying: bool) -> Results:
        """Whatever the bulk call does not settle is asked singly, so one bad run stalls no other."""
        began, backend = time.monotonic(), self._backend_of(jobs[0])
        statuses = (backend.survey if surveying else backend.poll_many)([_run_of(job) for job in jobs])
        # A listing takes seconds, which count towards the gap.
        longest = max(self._interval - milliseconds(round(time.monotonic() - began, 1)), self._interval // 2)
        results: Results = []
        answered = None
        for job in jobs:
            result = None
            if status := statuses.get(job.remote_id or ""):
                try:
                    result, answered = self._read(job, backend, status, self._gap(job, longest)), job.id
                except BadAnswer as error:
                    log.warning("job %s: in a bulk status call, %s", job.id, error)
            results.append(result or self.single(job))
        if answered:
            self._turn.calls.succeeded(answered)
        return results

    def _bulk_failed(self, jobs: Sequence[Record], error: Exception) -> Results:
        """Any one of its runs may be at fault, so the single calls decide, unless the error is clear."""
        if blame_for(error) == "connection":
            self._lane.note_failure(self._turn, jobs[0].id, error, item=None)
        elif not isinstance(error, Denied):
            log.warning("a bulk status call on %s failed: %s", self._lane.name, describe(error))
        return [self.single(job) for job in jobs]

    def _poll(self, job: Record) -> Results:
        backend = self._backend_of(job)
        if job.stop and backend.only_watches:
            status = Status(State.CANCELLED, job.remote_state or "not asked")
        elif job.stalled:
            status = copy_context().run(_poll_once, backend, job)
        else:
            status = backend.poll(_run_of(job))
        return self._answered(job, backend, status)

    def _polling(self, job: Record, backend: ExchangeBackend[Any]) -> Exchange[Results]:
        if backend.polls_alone(run := _run_of(job)) or (job.stop and backend.only_watches):
            return [self._alone(job)]
        return self._answered(job, backend, (yield from backend.polling(run)))

    def _answered(self, job: Record, backend: Backend[Any], status: Status) -> Results:
        result = self._read(job, backend, status, self._gap(job))
        self._turn.calls.succeeded(job.id)
        return [result]

    def _failed(self, job: Record, error: Exception) -> Results:
        kind = Missing if isinstance(error, RunMissing) else Unseen
        return [kind(job.id, job.attempt, self._note_failure(job, error), wait=self._gap(job))]

    def _read(self, job: Record, backend: Backend[Any], status: Status, wait: int) -> Outcome | Call[Outcome]:
        """The outcome of a status, or the further call that it needs."""
        if not _is_news(job, status):
            return Unchanged(job.id, wait)
        checked = checked_status(status)
        if checked.state is None:
            _warn_of_unknown_word(self._lane.name, checked.word)
        url = checked.url if checked.url != job.url else None
        seen = Seen(
            job.id, job.attempt, checked.word, checked.state or State.RUNNING, url, checked.held, wait=wait
        )
        seen.message = _waits_for(status)
        if checked.doomed:
            seen.stop, seen.error = "remote", checked.doomed
        if seen.state.ended:
            # This is a call of its own, so that the job ends also if reading the details hangs.
            with_details = partial(self._end, job, backend, status, seen)
            return Call(
                f"details {job.id}",
                with_details,
                partial(self._end_without_details, job, backend, status, seen),
            )
        if checked.needs_start:
            return Call(
                job.id, partial(self._start, job, backend, seen), partial(self._start_failed, job, seen)
            )
        return seen

    def _start(self, job: Record, backend: Backend[Any], seen: Seen) -> Results:
        [now] = self._lane.store.jobs.read([job.id])  # A cancel may have come during the status call.
        if now and not now.record.stop and not now.record.state.ended and now.record.attempt == job.attempt:
            backend.start(_run_of(job))
        return [seen]

    def _start_failed(self, job: Record, seen: Seen, error: Exception) -> Results:
        problem = f"the run could not be started: {self._note_failure(job, error)}"
        if not isinstance(error, Refused) or isinstance(error, RunMissing):
            return [Unseen(job.id, job.attempt, problem, wait=seen.wait)]
        seen.stop, seen.error = "refused", problem
        return [seen]

    def _end(self, job: Record, backend: Backend[Any], status: Status, seen: Seen) -> Results:
        _add_details(seen, backend, _run_of(job), status)
        return self._ended(job, backend, status, seen)

    def _end_without_details(
        self, job: Record, backend: Backend[Any], status: Status, seen: Seen, error: Exception
    ) -> Results:
        problem = self._note_failure(job, error)
        patient = isinstance(error, ServiceError | OSError) and _waits_for_details(job, seen)
        if not isinstance(error, Refused | BadAnswer) and (patient or job.setbacks + 1 < _DETAIL_TRIES):
            waiting = f"the run has ended as {seen.word}, but its details cannot be read yet: {problem}"
            if patient:
                waiting += ". To have the job end without them, cancel it"
            setback = not isinstance(error, Throttled)
            return [Unseen(job.id, job.attempt, waiting, setback, run_ended=True, wait=seen.wait)]
        if seen.state == State.SUCCEEDED:
            seen.outputs = stored_outputs(unavailable(problem))
        else:
            cause = Backend.cause(backend, _run_of(job), checked_status(status))
            seen.error = excerpt(f"{cause} (no details: {problem})", ERROR_CHARACTERS)
        return self._ended(job, backend, status, seen)

    def _ended(self, job: Record, backend: Backend[Any], status: Status, seen: Seen) -> Results:
        if seen.state != State.SUCCEEDED:
            checked = checked_status(status)  # `cause` may have corrected its code.
            seen.code = checked.code
            listed = checked.code in backend.infrastructure_codes
            seen.infrastructure = listed if checked.infrastructure is None else checked.infrastructure
        seen.release = backend.needs_release
        log.info("job %s: run %s on %s ended as %s", job.id, job.remote_id, self._lane.name, seen.word)
        return [seen]

    def _backend_of(self, job: Record) -> Backend[Any]:
        return self._lane.connections.backend_at(self._lane.name, job.endpoint)

    def _note_failure(self, job: Record, error: Exception) -> str:
        return self._lane.note_failure(self._turn, job.id, error, item=job.id)


def _is_busy() -> bool:
    before = time.process_time()
    time.sleep(_GLANCE)
    return time.process_time() - before >= _BUSY * _GLANCE


def _poll_once(backend: Backend[Any], job: Record) -> Status:
    """A job that failed before is past a blip, and quick repeats would use up the others' rate limit."""
    tries.set(1)
    return backend.poll(_run_of(job))


def _is_news(job: Record, status: Any) -> bool:
    """Whether the record has to be written. A running job stays so when its run is back to starting."""
    return (
        not isinstance(status, Status)
        or status.word != job.remote_state
        or status.state not in (job.state, State.STARTING)
        or status.url not in (None, job.url)
        or _waits_for(status) != job.remote_message
        or bool(status.needs_start or status.held or status.doomed or job.held or job.stalled)
    )


def _waits_for(status: Status) -> str | None:
    starting = status.state == State.STARTING
    return excerpt(status.message, _MESSAGE_CHARACTERS) if starting and status.message else None


def _waits_for_details(job: Record, seen: Seen) -> bool:
    """Whether to wait out an outage: for outputs, or for a failure's code where that decides on a retry."""
    if job.stop in ("cancel", "deadline"):
        return False
    return seen.state == State.SUCCEEDED or (bool(job.retry_on) and job.retried < job.retries)


def _run_of(job: Record) -> Run:
    return loaded_run(job.remote_id, job.handle, job.url)


def _add_details(seen: Seen, backend: Backend[Any], run: Run, status: Status) -> None:
    if seen.state == State.SUCCEEDED:
        outputs = backend.outputs(run, status)
        seen.outputs = stored_outputs(outputs) if outputs else None
    elif seen.state == State.CANCELLED:
        seen.error = checked_status(status).message or "the run was cancelled on the service"
    else:
        cause = backend.cause(run, status) or Backend.cause(backend, run, status)
        seen.error = excerpt(str(cause), ERROR_CHARACTERS)


@cache
def _warn_of_unknown_word(connection: str, word: str) -> None:
    log.warning("%s reports the unknown status %r, which is taken to mean still running", connection, word)
