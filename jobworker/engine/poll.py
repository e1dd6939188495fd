"""Follows runs to their end."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

from jobworker.backends.base import Backend, Run, Status
from jobworker.engine.connections import loaded_run
from jobworker.engine.lane import Lane, Step
from jobworker.engine.outputs import fit_outputs
from jobworker.engine.turn import Turn
from jobworker.errors import Denied, Refused, RunMissing, Throttled
from jobworker.job import Record, State
from jobworker.redaction import excerpt
from jobworker.store.lanes import Health
from jobworker.store.work import Missing, PollOutcome, Seen, Survey, Unseen

log = logging.getLogger(__name__)

_ERROR_CHARACTERS = 4000
# How often to ask for an ended run's outputs or cause before the job ends without them.
_DETAIL_TRIES = 5
# As parts of poll_interval: jobs due this soon share a turn, and these fill a bulk call's spare room.
_EARLY, _FILL = 0.1, 0.5
# Each holds its jobs' records, so a turn that is behind must not claim hundreds of them.
_BULK_CALLS = 10


class Unchanged(NamedTuple):
    """A look that brought no news, as most do. It is committed without touching the record."""

    id: str
    wait: float


Outcome = PollOutcome | Unchanged
Results = list[Outcome | Step[Outcome]]


class PollLane(Lane[Outcome]):
    kind = "poll"

    def claim(self, turn: Turn, calls: int) -> Sequence[Step[Outcome]]:
        backend, interval = self.connections.backend(self.name), self.settings.poll_interval
        if backend.bulk_size > 1:
            calls -= max(self._most_steps - _BULK_CALLS, 0)
            if calls <= 0:
                return []
        survey_from = backend.survey_from
        jobs = self.store.work.claim_polls(
            turn.lease,
            calls=calls,
            bulk_size=backend.bulk_size,
            early=_EARLY * interval,
            fill=_FILL * interval,
            survey=Survey(survey_from, interval) if survey_from else None,
        )
        surveying = bool(survey_from and len(jobs) >= survey_from)
        size = len(jobs) if surveying else backend.bulk_size
        if size == 1:
            return [partial(self._poll, turn, job) for job in jobs]
        by_endpoint = defaultdict(list)
        for job in jobs:
            by_endpoint[job.endpoint].append(job)
        return [
            partial(self._poll_many, turn, group[start : start + size], surveying)
            for group in by_endpoint.values()
            for start in range(0, len(group), size)
        ]

    def commit(self, turn: Turn, outcomes: Sequence[Outcome], health: Health | None) -> None:
        news, by_wait = [], defaultdict(list)
        for outcome in outcomes:
            if isinstance(outcome, Unchanged):
                by_wait[outcome.wait].append(outcome.id)
            else:
                news.append(outcome)
        for wait, ids in by_wait.items():
            self.store.work.reschedule_polls(turn.lease, ids, wait)
        if news or health:
            self.store.work.commit_polls(
                turn.lease,
                news,
                health,
                first_poll=self.first_poll,
                interval=self.settings.poll_interval,
                settle=self.settings.settle_time,
            )

    def _poll_many(self, turn: Turn, jobs: Sequence[Record], surveying: bool) -> Results:
        """Whatever the bulk call does not settle is asked singly, so one bad run stalls no other."""
        statuses: Mapping[str, Status] = {}
        began, interval = time.monotonic(), self.settings.poll_interval
        try:
            with suppress(Denied):
                backend = self.connections.backend_at(self.name, jobs[0].endpoint)
                statuses = (backend.survey if surveying else backend.poll_many)(
                    [_run_of(job) for job in jobs]
                )
        except Exception as error:
            self.note_failure(turn, jobs[0].id, error)
        if statuses:
            self.vitals.succeeded()
        # A listing takes seconds, which count towards the gap.
        wait = max(interval - round(time.monotonic() - began, 1), interval / 2)
        results: Results = []
        for job in jobs:
            status = statuses.get(job.remote_id or "")
            if status is None:
                results.append(partial(self._poll, turn, job))
            elif status.needs_start or (status.state and status.state.ended):
                results.append(partial(self._act, turn, job, backend, status))
            else:
                results.append(self._still_active(job, status, wait))
        return results

    def _poll(self, turn: Turn, job: Record) -> Results:
        try:
            backend = self.connections.backend_at(self.name, job.endpoint)
            status = backend.poll(_run_of(job))
        except Exception as error:
            unseen = Missing if isinstance(error, RunMissing) else Unseen
            return [unseen(job.id, job.attempt, self.note_failure(turn, job.id, error))]
        self.vitals.succeeded()
        return self._act(turn, job, backend, status)

    def _act(self, turn: Turn, job: Record, backend: Backend[Any], status: Status) -> Results:
        if status.state and status.state.ended:
            return self._end(turn, job, backend, status)
        if status.needs_start:
            return self._start(turn, job, backend, status)
        return [self._still_active(job, status, self.settings.poll_interval)]

    def _still_active(self, job: Record, status: Status, wait: float) -> Outcome:
        same = (
            status.word == job.remote_state
            and (status.state == job.state or status.state == State.STARTING)
            and status.url in (None, job.url)
            and not (status.held or job.held or status.doomed or job.stalled or job.stop)
        )
        # The store works out a young run's shorter gap. A wrong clock here costs only that.
        if same and time.time() - (job.submitted_at or 0) / 1000 >= 2 * self.settings.poll_interval:
            return Unchanged(job.id, wait)
        return self._seen(job, status)

    def _start(self, turn: Turn, job: Record, backend: Backend[Any], status: Status) -> Results:
        seen = self._seen(job, status)
        [now] = self.store.jobs.read([job.id])  # a cancel may have come during the status call
        if now and not now.record.stop and not now.record.state.ended and now.record.attempt == job.attempt:
            try:
                backend.start(_run_of(job))
            except Exception as error:
                problem = f"the run could not be started: {self.note_failure(turn, job.id, error)}"
                if not isinstance(error, Refused) or isinstance(error, RunMissing):
                    return [Unseen(job.id, job.attempt, problem)]
                seen.stop, seen.error = "refused", problem
        return [seen]

    def _end(self, turn: Turn, job: Record, backend: Backend[Any], status: Status) -> Results:
        seen = self._seen(job, status)
        try:
            _add_details(seen, backend, _run_of(job), status)
        except Exception as error:
            problem = self.note_failure(turn, job.id, error)
            if not isinstance(error, Refused) and job.setbacks + 1 < _DETAIL_TRIES:
                waiting = f"the run has ended as {seen.word}, but its details cannot be read yet: {problem}"
                return [Unseen(job.id, job.attempt, waiting, setback=not isinstance(error, Throttled))]
            if status.state == State.SUCCEEDED:
                seen.outputs = fit_outputs({"outputs_unavailable": problem})
            else:
                cause = f"{Backend.cause(backend, _run_of(job), status)} (no details: {problem})"
                seen.error = excerpt(cause, _ERROR_CHARACTERS)
        log.info("job %s: run %s on %s ended as %s", job.id, job.remote_id, self.name, seen.word)
        return [seen]

    def _seen(self, job: Record, status: Status) -> Seen:
        word = status.word if status.word == job.remote_state else excerpt(status.word, 100)
        if status.state is None:
            _warn_of_unknown_word(self.name, word)
        held = status.held and excerpt(status.held, 500)
        url = status.url if status.url != job.url else None
        seen = Seen(
            job.id, job.attempt, word, status.state or State.RUNNING, url and excerpt(url, 2000), held
        )
        if status.doomed:
            seen.stop, seen.error = "remote", excerpt(status.doomed, _ERROR_CHARACTERS)
        return seen


def _run_of(job: Record) -> Run:
    return loaded_run(job.remote_id, job.handle, job.url)


def _add_details(seen: Seen, backend: Backend[Any], run: Run, status: Status) -> None:
    if status.state == State.SUCCEEDED:
        outputs = backend.outputs(run, status)
        seen.outputs = fit_outputs(outputs) if outputs else None
    elif status.state == State.CANCELLED:
        seen.error = excerpt(status.message or "the run was cancelled on the service", _ERROR_CHARACTERS)
    else:
        seen.error = excerpt(backend.cause(run, status), _ERROR_CHARACTERS)


@cache
def _warn_of_unknown_word(connection: str, word: str) -> None:
    log.warning("%s reports the unknown status %r, which is taken to mean still running", connection, word)
