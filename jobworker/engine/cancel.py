"""Stops and releases runs, and looks for strays. A lane of its own, so throttled polls delay no cancel."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from jobworker.backends.base import Backend, Found, Run, Submission
from jobworker.engine.border import checked_found, checked_wait, stored_run
from jobworker.engine.lane import Call, Lane
from jobworker.engine.turn import Turn
from jobworker.errors import Denied, JobNotFound, Refused
from jobworker.job import CANNOT_STOP, mark_of
from jobworker.operations.connections import loaded_run, unpack
from jobworker.store.calls import CallReport
from jobworker.store.cancels import CancelOutcome, CancelRequest
from jobworker.store.scripts import milliseconds

log = logging.getLogger(__name__)


class CancelLane(Lane[CancelOutcome]):
    kind = "stop"

    def claim(self, turn: Turn, calls: int) -> Sequence[Call[CancelOutcome]]:
        requests = self.store.cancels.claim(turn.lease, limit=calls)
        return [
            Call(text, partial(self._do, turn, text, request), partial(self._failed, turn, text, request))
            for text, request in requests.items()
        ]

    def commit(self, turn: Turn, outcomes: Sequence[CancelOutcome], calls: CallReport | None) -> None:
        self.store.cancels.commit(turn.lease, outcomes, calls, first_poll=self.first_poll)

    def _do(self, turn: Turn, text: str, request: CancelRequest) -> list[CancelOutcome]:
        backend = self.connections.backend_at(self.name, request.endpoint or None)
        calls = {"look": self._look, "release": self._release, "discard": self._discard}
        call = calls.get(request.kind, self._cancel)
        done = call(backend, text, request)
        if not done.unanswered:
            turn.calls.succeeded()
        return [done]

    def _failed(self, turn: Turn, text: str, request: CancelRequest, error: Exception) -> list[CancelOutcome]:
        if isinstance(error, JobNotFound):
            return [CancelOutcome(text)]
        cause = self.note_failure(turn, request.job_id, error, item=text)
        done = {"release": "released", "discard": "deleted"}.get(request.kind, "stopped")
        problem = f"the run could not be {done}: {cause}"
        if not isinstance(error, Refused):
            return [CancelOutcome(text, problem, again_in=milliseconds(self.config.tick))]
        worth_repeating = request.kind == "stop" or isinstance(error, Denied)
        return [CancelOutcome(text, problem, again_in=self._much_later if worth_repeating else None)]

    def _cancel(self, backend: Backend[Any], text: str, request: CancelRequest) -> CancelOutcome:
        if request.kind == "stray":
            log.error("job %s: run %s on %s is a stray", request.job_id, request.remote_id, self.name)
        if not backend.cancel(loaded_run(request.remote_id, request.handle)):
            return CancelOutcome(
                text, CANNOT_STOP if request.kind == "stop" else "this service cannot stop a run"
            )
        if request.kind == "stray":  # Nothing follows it, so no ending will release it.
            return self._release(backend, text, request)
        # A service may drop a cancel, so it is repeated for as long as the job's run lives.
        return CancelOutcome(text, again_in=self._much_later)

    def _release(self, backend: Backend[Any], text: str, request: CancelRequest) -> CancelOutcome:
        if not (backend.needs_release or backend.releases_with_job):
            return CancelOutcome(text)
        if request.remote_id:
            runs: Sequence[Run] = [loaded_run(request.remote_id, request.handle)]
        else:  # The job was abandoned while the outcome of its create call was unknown.
            runs = (self._find(backend, request) or Found()).runs
        waits = [checked_wait(backend.release_run(run)) for run in runs]
        wait = min((each for each in waits if each is not None), default=None)
        return CancelOutcome(
            text, again_in=None if wait is None else milliseconds(max(wait, self.config.tick))
        )

    def _discard(self, backend: Backend[Any], text: str, request: CancelRequest) -> CancelOutcome:
        backend.discard_run(loaded_run(request.remote_id, request.handle))
        return self._release(backend, text, request)

    def _find(self, backend: Backend[Any], request: CancelRequest) -> Found | None:
        spec = self.store.jobs.spec(request.job_id, request.slice)
        return checked_found(
            backend.find(Submission(request.job_id, request.attempt, spec, memo=unpack(request.memo)))
        )

    def _look(self, backend: Backend[Any], text: str, request: CancelRequest) -> CancelOutcome:
        found = self._find(backend, request)
        if found is None:
            doubt = (
                "While it waited, either no worker was up or Redis was restored. If it was restored, look on "
                f"the service for a run of it with the mark {mark_of(request.job_id, request.attempt)}"
            )
            log.warning("job %s: %s", request.job_id, doubt)
            return CancelOutcome(text, unanswered=doubt)
        runs = [stored_run(backend.settings.endpoint, run)[0] for run in found.runs]
        return CancelOutcome(text, runs=[run for run in runs if run.remote_id != request.remote_id])

    @property
    def _much_later(self) -> int:
        return milliseconds(max(4 * self.settings.poll_interval, 15 * self.config.tick))
