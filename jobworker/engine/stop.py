"""Stops runs, and looks for strays. A lane of its own, so that throttled polls never delay a cancel."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from jobworker.backends.base import Backend, Submission
from jobworker.engine.connections import loaded_run, stored_run, unpack
from jobworker.engine.lane import Lane, Step
from jobworker.engine.turn import Turn
from jobworker.errors import Denied, JobNotFound, Refused
from jobworker.store.lanes import Health
from jobworker.store.scripts import milliseconds
from jobworker.store.work import Chore, ChoreDone

log = logging.getLogger(__name__)

CANNOT_STOP = "this service cannot stop a run, so it is followed to its own end"


class StopLane(Lane[ChoreDone]):
    kind = "stop"

    def claim(self, turn: Turn, calls: int) -> Sequence[Step[ChoreDone]]:
        chores = self.store.work.claim_chores(turn.lease, limit=calls)
        return [partial(self._do, turn, text, chore) for text, chore in chores.items()]

    def commit(self, turn: Turn, outcomes: Sequence[ChoreDone], health: Health | None) -> None:
        self.store.work.commit_chores(turn.lease, outcomes, health, first_poll=self.first_poll)

    def _do(self, turn: Turn, text: str, chore: Chore) -> list[ChoreDone]:
        try:
            backend = self.connections.backend_at(self.name, chore.endpoint)
            done = (self._look if chore.kind == "look" else self._cancel)(backend, text, chore)
        except JobNotFound:
            return [ChoreDone(text)]
        except Exception as error:
            problem = f"the run could not be stopped: {self.note_failure(turn, chore.job_id, error)}"
            if not isinstance(error, Refused):
                return [ChoreDone(text, problem, again_in=milliseconds(self.config.tick))]
            worth_repeating = chore.kind == "stop" or isinstance(error, Denied)
            return [ChoreDone(text, problem, again_in=self._much_later if worth_repeating else None)]
        self.vitals.succeeded()
        return [done]

    def _cancel(self, backend: Backend[Any], text: str, chore: Chore) -> ChoreDone:
        if chore.kind == "stray":
            log.error("job %s: run %s on %s is a stray", chore.job_id, chore.remote_id, self.name)
        if not backend.cancel(loaded_run(chore.remote_id, chore.handle)):
            return ChoreDone(text, CANNOT_STOP if chore.kind == "stop" else "this service cannot stop a run")
        # A service may drop a cancel, so it is repeated for as long as the job's run lives.
        return ChoreDone(text, again_in=self._much_later if chore.kind == "stop" else None)

    def _look(self, backend: Backend[Any], text: str, chore: Chore) -> ChoreDone:
        spec = self.store.jobs.spec(chore.job_id, chore.slice)
        found = backend.find(Submission(chore.job_id, chore.attempt, spec, memo=unpack(chore.memo)))
        runs = found.runs if found else ()
        return ChoreDone(text, runs=[stored_run(backend, run) for run in runs if run.id != chore.remote_id])

    @property
    def _much_later(self) -> int:
        return milliseconds(max(4 * self.settings.poll_interval, 15 * self.config.tick))
