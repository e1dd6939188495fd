"""What an app's tasks work with: the config, and an engine for each process."""

import mmap
import os
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from celery import Celery, Task

from jobworker.broker.wake import send_wake
from jobworker.celery.flower import SINK_NAME, FlowerSink
from jobworker.celery.resume import Resumer
from jobworker.config import Config
from jobworker.engine import Engine
from jobworker.store import Store
from jobworker.store.connect import connect


class _SharedFlag:
    """A byte that a pool's forked children share, since only their parent hears of a shutdown."""

    def __init__(self) -> None:
        self._byte = mmap.mmap(-1, 1)

    def set(self) -> None:
        self._byte[0] = 1

    def is_set(self) -> bool:
        return self._byte[0] == 1


class Runtime:
    def __init__(self, app: Celery, load: Callable[[], Config]) -> None:
        self.app, self._load = app, load
        self._engines: dict[int, Engine] = {}
        self._stopping = _SharedFlag()

    @cached_property
    def config(self) -> Config:
        return self._load()

    @property
    def engine(self) -> Engine:
        """One for each process, since threads and sockets do not survive a fork."""
        pid = os.getpid()
        if pid not in self._engines:
            self._engines.setdefault(pid, self._new_engine())
        return self._engines[pid]

    def _new_engine(self) -> Engine:
        wake = partial(send_wake, self.app, self.config.queue)
        store = Store(connect(self.config.redis_url), self.config.namespace, wake)
        engine = Engine(self.config, store, stopping=self._stopping)
        engine.add_lane("resume", "tasks", Resumer(self.app, store))
        if self.config.task_events:
            engine.add_sink(SINK_NAME, FlowerSink(self.app))
        return engine


class OwnTask(Task):  # type: ignore[type-arg]
    """Goes to the namespace's queue, whatever the app's own routes are."""

    runtime: Runtime

    def apply_async(self, *args: Any, **options: Any) -> Any:
        return super().apply_async(*args, **{"queue": self.runtime.config.queue, **options})
