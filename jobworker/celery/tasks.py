"""The tasks. A message only wakes a worker; what to do is in Redis."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from jobworker.broker.wake import TASK_OF_LANE, send_wake
from jobworker.celery.run import RUN, add_run_task
from jobworker.celery.runtime import OwnTask, Runtime
from jobworker.celery.worker import add_worker_steps
from jobworker.errors import NewerFormat, StoreUnavailable
from jobworker.store import Wake

log = logging.getLogger(__name__)

_TICKS = {"jobworker.sweep": "sweep", "jobworker.kick": "kick"}
# A worker that lacks a connection passes its wake-up on, this often and this far apart.
_HOPS, _HOP_MS = 10, 50
# A tick that no worker has run by now is dropped, and beat sends another.
_TICK_LIFETIME = 60.0


def install(runtime: Runtime) -> None:
    """Add the tasks, the beat entries and the worker's steps."""
    options: dict[str, Any] = {
        "shared": False,
        "send_events": False,
        "serializer": "json",
        "runtime": runtime,
    }
    add_run_task(runtime.app, **options)
    options = {**options, "ignore_result": True, "acks_late": False}
    for kind, name in TASK_OF_LANE.items():
        runtime.app.task(name=name, base=OwnTask, **options)(_forgiving(name, _turn_of(runtime, kind)))
    for name, tick in _TICKS.items():
        runtime.app.task(name=name, base=_TickTask, **options)(_forgiving(name, _tick(runtime, tick)))
    _add_beat_entries(runtime)
    add_worker_steps(runtime, routine_tasks={RUN, *TASK_OF_LANE.values(), *_TICKS})


def _forgiving(name: str, work: Callable[..., None]) -> Callable[..., None]:
    """Without Redis there is nothing to do and nothing to retry: the next sweep sets things right."""

    def task(*args: Any) -> None:
        try:
            work(*args)
        except (StoreUnavailable, NewerFormat) as error:
            log.warning("%s did not finish: %s", name, error)

    return task


def _turn_of(runtime: Runtime, kind: Any) -> Callable[..., None]:
    def take_turn(name: str, token: str, hops: int = 0) -> None:
        wake = Wake(kind, name, token, countdown_ms=_HOP_MS)
        if runtime.engine.serves(wake):
            runtime.engine.take_turn(wake)
        elif hops < _HOPS:
            send_wake(runtime.app, runtime.config.queue, wake, hops + 1)

    return take_turn


def _tick(runtime: Runtime, tick: str) -> Callable[[], None]:
    return lambda: getattr(runtime.engine, tick)()


class _TickTask(OwnTask):
    def apply_async(self, *args: Any, unless_waiting: bool = False, **options: Any) -> Any:
        lanes = self.runtime.engine.store.lanes
        with suppress(StoreUnavailable):
            if not unless_waiting or lanes.claim_tick_message(_TICKS[self.name], _TICK_LIFETIME):
                return super().apply_async(*args, **options)
        return None


def _add_beat_entries(runtime: Runtime) -> None:
    app: Any = runtime.app

    def add(**_: Any) -> None:
        config = runtime.config
        for name in _TICKS:
            tick = app.signature(name, queue=config.queue, expires=_TICK_LIFETIME, unless_waiting=True)
            app.add_periodic_task(config.tick, tick, name=name)

    # Not sooner, since an app that assigns `beat_schedule` afterwards would erase them.
    if app.finalized:
        add()
    else:
        app.on_after_finalize.connect(add, weak=False)
