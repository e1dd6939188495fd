"""What an app's tasks work with: the config, and an engine for each process and each version of it."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

from celery import Celery

from jobworker.celery.broker.wake import send_wakes
from jobworker.celery.complete import WaiterCompleter
from jobworker.celery.flower.sink import SINK_NAME, FlowerSink
from jobworker.celery.shared import SharedConfig, SharedFlag
from jobworker.config import Config, ConfigFile, ConfigSource, load_usable_config
from jobworker.engine import Engine
from jobworker.errors import ConfigError
from jobworker.forks import PerProcess
from jobworker.store import Store
from jobworker.store.connect import connect

log = logging.getLogger(__name__)


class _StopFlag:
    """It is set when the engine stops itself, when the worker shuts down, and when the config is reloaded."""

    def __init__(self, outdated: Callable[[], bool]) -> None:
        self._outdated, self._set = outdated, False

    def set(self) -> None:
        self._set = True

    def is_set(self) -> bool:
        return self._set or self._outdated()


@dataclass
class _Generation:
    """The engine of one version of the config. It is closed once it is outdated and no task uses it."""

    version: int
    engine: Engine
    users: int = 0


@dataclass
class _Process:
    """Each process has its own, since threads, locks and sockets do not survive a fork."""

    lock: threading.RLock = field(default_factory=threading.RLock)
    store: Store | None = None
    newest: _Generation | None = None


class Runtime:
    """`config` and `engine` change with a reload, so ask for them at each use."""

    def __init__(self, app: Celery, source: ConfigSource = None) -> None:
        self.app, self.source = app, source
        self.has_a_thread_for_each_turn = False
        self._loaded: tuple[int, Config] | None = None
        self._processes = PerProcess(_Process)
        self._pinned: ContextVar[Engine | None] = ContextVar("engine", default=None)
        self._stopping, self._shared = SharedFlag(), SharedConfig()

    @property
    def config(self) -> Config:
        return self._load()[1]

    @property
    def engine(self) -> Engine:
        return self._pinned.get() or self._newest().engine

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """Within the block, `engine` stays the same and stays open, whatever is reloaded meanwhile."""
        process = self._processes.get()
        with process.lock:
            generation = self._newest()
            generation.users += 1
        token = self._pinned.set(generation.engine)
        try:
            yield
        finally:
            self._pinned.reset(token)
            with process.lock:
                generation.users -= 1
                retired = not generation.users and generation is not process.newest
            if retired:
                generation.engine.close()

    def adopt(self, file: ConfigFile, config: Config) -> None:
        """Have every process of this worker change over. Old turns commit their calls in flight, and end."""
        # A trial engine makes a faulty plugin fail now, while the old config can still be kept.
        with closing(self._new_engine(config, self._shared.version)) as trial:
            for name, settings in config.sinks.items():
                if settings != self.config.sinks.get(name):
                    trial.check_sink(name)
        self._shared.publish(file)

    def stop(self) -> None:
        """Keep every process of this worker from starting another call."""
        self._stopping.set()

    def _load(self) -> tuple[int, Config]:
        with self._processes.get().lock:
            version, config = self._loaded or (0, load_usable_config(self.source))
            if newer := self._shared.newer_than(version):
                version, file = newer
                try:
                    config = file.parse()
                except ConfigError as error:  # A file that it names has gone since the parent's check.
                    log.error("process %d keeps the old config: %s", os.getpid(), error)
            self._loaded = version, config
            return self._loaded

    def _newest(self) -> _Generation:
        process = self._processes.get()
        with process.lock:
            version, config = self._load()
            old = process.newest
            if old and old.version == version:
                return old
            process.newest = _Generation(version, self._new_engine(config, version))
            if old and not old.users:
                old.engine.close()
            return process.newest

    def _new_engine(self, config: Config, version: int) -> Engine:
        process = self._processes.get()
        with process.lock:
            if process.store is None:
                wake = partial(send_wakes, self.app, config.queue)
                process.store = Store(connect(config.redis_url), config.namespace, wake)
        stopping = _StopFlag(lambda: self._stopping.is_set() or self._shared.version != version)
        engine = Engine(config, process.store, stopping=stopping)
        engine.add_lane("resume", "tasks", WaiterCompleter(self.app, process.store))
        if config.task_events:
            engine.add_sink(SINK_NAME, FlowerSink(self.app, config))
        return engine
