"""The tasks. A message only wakes a worker; what to do is in Redis."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any

from jobworker.celery.broker.destinations import RUN
from jobworker.celery.broker.queues import ROUTINE, wake_queue
from jobworker.celery.broker.wake import TASK_OF_LANE, broker_connection, send_wake
from jobworker.celery.compat.beat import sent_by_beat
from jobworker.celery.errbacks import ERRBACK, run_errback
from jobworker.celery.flower_hook import attach_to_flower
from jobworker.celery.hosted import HostedTask, prepare_workers
from jobworker.celery.run import add_run_task
from jobworker.celery.runtime import Runtime
from jobworker.celery.worker import add_bootsteps
from jobworker.errors import NewerFormat, StoreUnavailable
from jobworker.store import Wake

log = logging.getLogger(__name__)

_TICKS = {"jobworker.sweep": "sweep", "jobworker.kick": "kick"}
# A worker that lacks a connection passes its wake-up on, this often and this far apart.
_HOPS, _HOP_MS = 10, 50
# A tick that no worker has run by now is dropped, and beat sends another.
_TICK_LIFETIME = 60.0


def install(runtime: Runtime) -> None:
    """Add the tasks, the beat entries and the worker's bootsteps."""
    add = partial(runtime.app.task, shared=False, runtime=runtime)
    add_run_task(add)
    errback = {"ignore_result": True, "acks_late": True}
    add(name=ERRBACK, base=HostedTask, bind=True, fixed=errback)(run_errback)
    options: dict[str, Any] = {"fixed": {"ignore_result": True, "acks_late": False}}
    for kind, name in TASK_OF_LANE.items():
        add(name=name, base=HostedTask, **options)(_forgiving(name, _turn_of(runtime, kind)))
    for name, tick in _TICKS.items():
        add(name=name, base=_TickTask, **options)(_forgiving(name, _tick(runtime, tick)))
    _add_beat_entries(runtime)
    prepare_workers(runtime)
    attach_to_flower(runtime)
    add_bootsteps(runtime, routine_tasks={RUN, *TASK_OF_LANE.values(), *_TICKS})


def _forgiving(name: str, work: Callable[..., None]) -> Callable[..., None]:
    """Without Redis there is nothing to do and nothing to retry: the next sweep sets things right."""

    def task(*args: Any) -> None:
        try:
            work(*args)
        except (StoreUnavailable, NewerFormat) as error:
            log.warning("%s did not finish: %s", name, error)

    return task


def _turn_of(runtime: Runtime, kind: Any) -> Callable[..., None]:
    def take_turn(name: str, token: str, hops: int) -> None:
        wake = Wake(kind, name, token, countdown_ms=_HOP_MS)
        if runtime.engine.serves(wake):
            runtime.engine.take_turn(wake, may_linger=runtime.has_a_thread_for_each_turn)
        elif hops < _HOPS:
            send_wake(runtime.app, runtime.config.queue, wake, hops + 1)

    def take_turns(name: str, token: str, hops: int = 0, *others: tuple[str, str]) -> None:
        """Each has a thread, so that a service which hangs holds up no other."""
        if not others:
            take_turn(name, token, hops)
            return
        lanes = [(name, token), *others]
        with ThreadPoolExecutor(len(lanes)) as threads:
            turns = [threads.submit(copy_context().run, partial(take_turn, *lane, hops)) for lane in lanes]
        for turn in turns:
            turn.result()

    return take_turns


def _tick(runtime: Runtime, tick: str) -> Callable[[], None]:
    return lambda: getattr(runtime.engine, tick)()


class _TickTask(HostedTask):
    def apply_async(self, *args: Any, **options: Any) -> Any:
        """The options are set here, since django-celery-beat drops most of those of a beat entry."""
        options |= {"queue": wake_queue(self.runtime.config.queue), "expires": _TICK_LIFETIME, **ROUTINE}
        if not sent_by_beat(options):
            return super().apply_async(*args, **options)
        with suppress(StoreUnavailable):
            if self.runtime.engine.store.upkeep.claim_tick_message(_TICKS[self.name], _TICK_LIFETIME):
                # Beat keeps its own producer for life, and one failed reconnect would break that for good.
                with broker_connection(self.app) as connection:
                    options |= {"producer": None, "connection": connection}
                    return super().apply_async(*args, **options)
        return None


def _add_beat_entries(runtime: Runtime) -> None:
    app: Any = runtime.app

    def add(**_: Any) -> None:
        for name in _TICKS:
            app.add_periodic_task(runtime.config.tick, app.signature(name), name=name)

    # The entries are added late, since an app that assigns `beat_schedule` after `mount` would erase them.
    if app.finalized:
        add()
    else:
        app.on_after_finalize.connect(add, weak=False)
