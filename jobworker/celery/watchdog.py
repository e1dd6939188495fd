"""A thread in each worker, outside its pool and its queue, so that it works when they are blocked."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from celery.worker import state as worker_state

from jobworker.celery.heartbeat import Heartbeat
from jobworker.celery.rescue import Rescuer
from jobworker.celery.runtime import Runtime
from jobworker.errors import JobworkerError
from jobworker.redaction import redact

log = logging.getLogger(__name__)


class Watchdog:
    def __init__(self, runtime: Runtime, worker: Any) -> None:
        self._runtime = runtime
        self._heartbeat = Heartbeat(runtime, worker)
        self._thread = threading.Thread(target=self._watch, name="jobworker-watchdog", daemon=True)
        self._stopping = threading.Event()
        self._revoked_at: dict[str, float] = {}
        self._rescuer = Rescuer(runtime.app, runtime.config.lease)

    def start(self) -> None:
        self._thread.start()

    def stop(self, **_: Any) -> None:
        self._stopping.set()
        self._runtime.engine.stop()
        if self._thread.is_alive():
            self._thread.join(timeout=0.5)  # time to take the heartbeat back; otherwise it expires

    def _watch(self) -> None:
        engine = self._runtime.engine
        _try(engine.kick)  # from here on, the outbox keeps changes for this config's sinks
        rounds_a_rescue = max(round(engine.config.lease / engine.config.tick), 1)
        rounds = 0
        while not self._stopping.is_set():
            _try(self._heartbeat.beat)
            _try(engine.run_overdue_ticks)
            _try(self._cancel_revoked)
            if rounds % rounds_a_rescue == 0:
                _try(self._rescuer.rescue)
            rounds += 1
            self._stopping.wait(engine.config.tick / 2)
        with suppress(JobworkerError):
            self._heartbeat.leave()

    def _cancel_revoked(self) -> None:
        """Celery only notes a revoke in each worker's memory: the task that it names has long returned."""
        now, engine = time.monotonic(), self._runtime.engine
        seen = {str(task): self._revoked_at.get(str(task), now) for task in worker_state.revoked.as_dict()}
        # For a while and not just once, since the task may be storing its job at this moment.
        engine.store.waiters.revoke([task for task, at in seen.items() if now - at < engine.config.lease])
        self._revoked_at = seen


def _try(duty: Callable[[], None]) -> None:
    try:
        duty()
    except Exception as error:
        cause = error if isinstance(error, JobworkerError) else redact(repr(error))
        log.warning("%s did not finish, and is tried again: %s", duty.__name__, cause)
