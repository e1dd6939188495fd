"""The real engine on fakeredis, moved one step at a time on a clock that skips idle time."""

import math
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import fakeredis

from jobworker.backends.base import Submission
from jobworker.client import Job
from jobworker.client.waiting import Watch
from jobworker.config import Config
from jobworker.engine import Engine
from jobworker.job import Record
from jobworker.options import DurationLike
from jobworker.settings import SinkSettings
from jobworker.sinks.base import Sink
from jobworker.store import Store, Wake
from jobworker.testing.outcomes import Outcome
from jobworker.testing.services import Services

_BEAT_MS = 10
# Every run is polled in each beat. The rate only sets how many calls run at once: one, so in order.
_PACE = {"poll_interval": _BEAT_MS / 1000, "rate_limit": 1}
_MOST_IDLE_WAITS = 1000


class _Recorder(Sink[SinkSettings]):
    def __init__(self, namespace: str) -> None:
        super().__init__(SinkSettings(kind="recorder", url="https://sink.invalid"), namespace)
        self.changes: list[Record] = []

    def send(self, changes: Sequence[Record]) -> None:
        self.changes += changes


class World:
    """Times are milliseconds. Hold `lock` to move it."""

    def __init__(self, config: Config, choose: Callable[[str, Submission | None], Outcome]) -> None:
        self.now = round(time.time() * 1000)
        self.lock = threading.RLock()
        self.idle_waits = 0
        self._config = config
        self._server = fakeredis.FakeServer()
        self._wakes: list[tuple[int, Wake]] = []
        redis = fakeredis.FakeRedis(server=self._server)
        self.store = Store(redis, config.namespace, self._send, lambda: self.now)
        self.services = Services(config, self.store, lambda: self.now, choose)
        self._recorder = _Recorder(config.namespace)
        self.changes = self._recorder.changes
        self._engine = self._new_engine()

    def step(self, until: float) -> bool:
        """Do what is due, or else skip to what is next. False if nothing more happens by `until`."""
        if self._beat():
            self.idle_waits = 0
            return True
        upcoming = self.next_event()
        if upcoming is None or upcoming > until:
            return False
        self.now = upcoming
        return True

    def next_event(self) -> int | None:
        return min(filter(None, (self.store.lanes.next_timer(), self.services.next_ending())), default=None)

    def skip_to(self, moment: float) -> None:
        self.now = max(self.now, math.ceil(moment))

    def close(self) -> None:
        self._engine.close()
        self.store.close()
        self._server.connected = False

    def _beat(self) -> bool:
        """Returns whether any job or run changed."""
        if len(self._engine.config.connections) < len(self._config.connections):
            self._engine.close()
            self._engine = self._new_engine()
        before = len(self.changes), self.services.stopped
        self.now += _BEAT_MS
        for tick in (self._engine.sweep, self._engine.kick):
            tick()
            while due := [entry for entry in self._wakes if entry[0] <= self.now]:
                for entry in due:
                    self._wakes.remove(entry)
                    self._engine.take_turn(entry[1])
        return before != (len(self.changes), self.services.stopped)

    def _new_engine(self) -> Engine:
        real = dict(self._config.connections)
        connections = {name: settings.model_copy(update=_PACE) for name, settings in real.items()}
        config = self._config.model_copy(update={"connections": connections, "sinks": {}, "schedules": {}})
        engine = Engine(config, self.store, self.services)
        engine.add_sink("test-kit", self._recorder)
        return engine

    def _send(self, wake: Wake) -> None:
        self._wakes.append((self.now + wake.countdown_ms, wake))


class MovingWatch(Watch):
    """A wait that moves the world on instead of listening."""

    def __init__(self, world: World, jobs: Iterable[Job], timeout: DurationLike | None) -> None:
        super().__init__(world.store, jobs, timeout, lambda: world.now / 1000)
        self._world = world

    def look(self, changed: Collection[str]) -> Iterator[Job]:
        with self._world.lock:
            news = list(super().look(self.waiting))
            if not news and not self._world.step(1000 * self.deadline):
                self._run_out()
        return iter(news)

    def patience(self) -> float:
        super().patience()
        return 0

    def _run_out(self) -> None:
        world = self._world
        world.idle_waits += world.next_event() is None
        if self.deadline == math.inf or world.idle_waits > _MOST_IDLE_WAITS:
            raise AssertionError(
                f"this wait would never end: {self.unfinished}, and nothing is left to happen. Script an "
                "ending, call kit.finish(job) first, or give the wait a timeout."
            )
        world.skip_to(1000 * self.deadline + 1)
