"""Gives each worker process its engine, and ties it to the worker's start and end."""

import logging
import os
import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from celery import Celery, bootsteps, signals

from jobworker.celery.consumer import SurviveBrokerOutages
from jobworker.celery.wake import TASK_OF_LANE, send_wake
from jobworker.config import Config
from jobworker.engine import Engine
from jobworker.errors import JobworkerError
from jobworker.store import Store
from jobworker.store.connect import connect

log = logging.getLogger(__name__)

_ROUTINE_TASKS = (*TASK_OF_LANE.values(), "jobworker.sweep", "jobworker.kick")


class Runtime:
    def __init__(self, app: Celery, load: Callable[[], Config]) -> None:
        self._app, self._load = app, load
        self._engines: dict[int, Engine] = {}
        self._stopping = threading.Event()
        app.steps["worker"].add(self._worker_step())
        app.steps["consumer"].add(SurviveBrokerOutages)

    @cached_property
    def config(self) -> Config:
        return self._load()

    @property
    def engine(self) -> Engine:
        """One for each process, since threads and sockets do not survive a fork."""
        pid = os.getpid()
        if pid not in self._engines:
            wake = partial(send_wake, self._app, self.config.queue)
            store = Store(connect(self.config.redis_url), self.config.namespace, wake)
            self._engines.setdefault(pid, Engine(self.config, store))
        return self._engines[pid]

    def _worker_step(self) -> type[bootsteps.StartStopStep]:
        runtime = self

        class WatchTicks(bootsteps.StartStopStep):
            requires = ("celery.worker.components:Pool",)

            def start(self, parent: Any) -> None:
                signals.worker_shutting_down.connect(runtime._stop, weak=False)
                _hide_routine_log_lines()
                threading.Thread(target=runtime._watch_ticks, name="jobworker-ticks", daemon=True).start()

            def close(self, parent: Any) -> None:
                runtime._stop()

        return WatchTicks

    def _watch_ticks(self) -> None:
        """Outside the pool and the queue, so that it works when they are blocked."""
        introduced = False
        while not self._stopping.wait(self.config.tick / 2 if introduced else 0):
            try:
                if not introduced:
                    introduced = True
                    self.engine.kick()  # from here on, the outbox keeps changes for this config's sinks
                self.engine.run_overdue_ticks()
            except JobworkerError as error:
                log.warning("could not check the ticks: %s", error)
            except Exception:
                log.exception("could not check the ticks")

    def _stop(self, **_: Any) -> None:
        self._stopping.set()
        self.engine.stop()


def _hide_routine_log_lines() -> None:
    """At level info, Celery would log each poll and tick twice, and bury the lines about jobs."""

    def worth_showing(record: logging.LogRecord) -> bool:
        return record.levelno > logging.INFO or getattr(record, "data", {}).get("name") not in _ROUTINE_TASKS

    for name in ("celery.worker.strategy", "celery.app.trace"):
        logging.getLogger(name).addFilter(worth_showing)
