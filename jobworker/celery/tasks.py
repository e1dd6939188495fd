"""The tasks. A message only wakes a worker; what to do is in Redis."""

import logging
from collections.abc import Callable
from typing import Any

from celery import Celery

from jobworker.celery.wake import TASK_OF_LANE, send_wake
from jobworker.celery.worker import Runtime
from jobworker.errors import NewerFormat, StoreUnavailable
from jobworker.store import Wake

log = logging.getLogger(__name__)

# A worker that lacks a connection passes its wake-up on, this often and this far apart.
_HOPS, _HOP_MS = 10, 50


def add_tasks(app: Celery, runtime: Runtime) -> None:
    def add(name: str, work: Callable[..., None]) -> None:
        def task(*args: Any) -> None:
            try:
                work(*args)
            except (StoreUnavailable, NewerFormat) as error:
                log.warning("%s did not finish: %s", name, error)

        app.task(name=name, shared=False, ignore_result=True, send_events=False, acks_late=False)(task)

    def turn_of(kind: Any) -> Callable[[str, str, int], None]:
        def take_turn(name: str, token: str, hops: int = 0) -> None:
            wake = Wake(kind, name, token, countdown_ms=_HOP_MS)
            if runtime.engine.serves(wake):
                runtime.engine.take_turn(wake)
            elif hops < _HOPS:
                send_wake(app, runtime.config.queue, wake, hops + 1)

        return take_turn

    for kind, name in TASK_OF_LANE.items():
        add(name, turn_of(kind))
    add("jobworker.sweep", lambda: runtime.engine.sweep())
    add("jobworker.kick", lambda: runtime.engine.kick())

    def add_beat_entries(**_: Any) -> None:
        config = runtime.config
        for name in ("jobworker.sweep", "jobworker.kick"):
            tick = app.signature(
                name, queue=config.queue, expires=max(5 * config.tick, 10), serializer="json"
            )
            app.add_periodic_task(config.tick, tick, name=name)

    app.on_after_finalize.connect(add_beat_entries, weak=False)
