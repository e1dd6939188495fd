"""The real engine on fakeredis, moved a little at a time on a clock that skips idle time."""

import heapq
import math
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import count

import fakeredis

from jobworker.backends.base import Submission
from jobworker.client import Job
from jobworker.config import Config
from jobworker.engine import Engine, Runner
from jobworker.job import DurationLike, Record
from jobworker.operations.timetable import Timetable
from jobworker.operations.verbs.waiting import Watch
from jobworker.settings import SinkSettings
from jobworker.sinks.base import Sink
from jobworker.store import Store, Wake
from jobworker.store.schema import LaneKind
from jobworker.testing.outcomes import Outcome
from jobworker.testing.services import Services
from jobworker.testing.submitted import RecordingIntake

_STRIDE_MS = 10
# Every run is polled at each stride. A rate limit of 1 has the calls made one at a time, and so in order.
_PACE = {"poll_interval": _STRIDE_MS / 1000, "rate_limit": 1}
_MOST_IDLE_WAITS = 1000
_MOST_QUIET_STRIDES = 1000
_MOST_POKES, _WEEK_MS = 200, 7 * 86_400_000


class _Recorder(Sink[SinkSettings]):
    def __init__(self, namespace: str) -> None:
        settings = SinkSettings(kind="recorder", url="https://sink.invalid", late=True, workflows=True)
        super().__init__(settings, namespace)
        self.changes: list[Record] = []

    def send(self, changes: Sequence[Record]) -> None:
        self.changes += changes


class World:
    """Times are milliseconds. Take `lock` to move it."""

    def __init__(
        self, config: Config, choose: Callable[[str, Submission | None], Outcome], now: float
    ) -> None:
        self.now = round(now)
        self.lock = threading.RLock()
        self._idle_waits = 0
        self._config = config
        self._server = fakeredis.FakeServer()
        self._wakes: list[tuple[int, Wake]] = []
        redis = fakeredis.FakeRedis(server=self._server)
        self.store = Store(redis, config.namespace, self._send, lambda: self.now)
        self.services = Services(config, self.store, lambda: self.now, choose)
        self._recorder = _Recorder(config.namespace)
        self.changes = self._recorder.changes
        self.intake = RecordingIntake(self.services, self.store, self.lock)
        self._timetable = Timetable(config, self.store, self.intake)
        self._calls: list[tuple[int, int, Callable[[], None]]] = []
        self._order = count()
        self._lanes: dict[tuple[LaneKind, str], Runner] = {}
        self.engine = self._new_engine()

    def add_lane(self, kind: LaneKind, name: str, runner: Runner) -> None:
        self._lanes[kind, name] = runner
        self.engine.add_lane(kind, name, runner)

    def call_later(self, seconds: float, call: Callable[[], None]) -> None:
        heapq.heappush(self._calls, (self.now + max(round(1000 * seconds), 0), next(self._order), call))

    def run(self, until: float) -> None:
        with self.lock:
            self._run_until(lambda: False, until)

    def run_with_schedules(self, until: float) -> None:
        with self.lock:
            while True:
                fired_through = int(min(self.now, until))
                self._timetable.fire(fired_through)
                next_times = (report.next_time for report in self._timetable.report())
                times = [round(1000 * time.timestamp()) for time in next_times if time]
                times += self._timetable.next_warnings()
                upcoming = min((time for time in times if time > fired_through), default=math.inf)
                if not self.stride(min(upcoming, until)):
                    if upcoming > until:
                        return
                    self.skip_to(upcoming)

    def wait(self, done: Callable[[], bool], timeout: float | None, unfinished: str) -> bool:
        """Move on until `done`, or for `timeout` seconds. Returns whether it is done."""
        with self.lock:
            deadline = math.inf if timeout is None else self.now + 1000 * timeout
            if self._run_until(done, deadline):
                return True
            self.run_out(deadline, unfinished)
            return False

    def run_out(self, deadline: float, unfinished: str) -> None:
        """End a wait for which nothing more happens in time."""
        self._idle_waits += self.next_event() is None
        if deadline == math.inf or self._idle_waits > _MOST_IDLE_WAITS:
            raise AssertionError(
                f"this wait would never end: {unfinished}, and nothing is left to happen. Script an "
                "ending, call kit.finish(job) or answer its question first, or give the wait a timeout."
            )
        self.skip_to(deadline + 1)

    def stride(self, until: float) -> bool:
        """Do what is due, or else skip to what is next. False if nothing more happens by `until`."""
        known = len(self.changes)
        if self._do_what_is_due():
            if until == math.inf:
                _check_pokes(self.changes[known:])
            self._idle_waits = 0
            return True
        upcoming = self.next_event()
        if upcoming is None or upcoming > until:
            return False
        self.now = upcoming
        return True

    def next_event(self) -> int | None:
        next_call = self._calls[0][0] if self._calls else None
        times = self.store.upkeep.next_timer(), self.services.next_ending(), next_call
        return min(filter(None, times), default=None)

    def skip_to(self, moment: float) -> None:
        self.now = max(self.now, math.ceil(moment))

    def close(self) -> None:
        self.engine.close()
        self.store.close()
        self._server.connected = False

    def _run_until(self, done: Callable[[], bool], until: float) -> bool:
        changes, quiet_strides = len(self.changes), 0
        while not done():
            if not self.stride(until):
                return done()
            quiet_strides = quiet_strides + 1 if len(self.changes) == changes else 0
            changes = len(self.changes)
            if until == math.inf and quiet_strides > _MOST_QUIET_STRIDES:
                raise AssertionError("a Celery task is sent again without end. Use kit.advance(duration).")
        return True

    def _do_what_is_due(self) -> bool:
        """Returns whether any job or run changed, or any task ran."""
        if len(self.engine.config.connections) < len(self._config.connections):
            self.engine.close()
            self.engine = self._new_engine()
        before = len(self.changes), self.services.stopped
        self.now += _STRIDE_MS
        for tick in (self.engine.sweep, self.engine.kick):
            tick()
            while due := [entry for entry in self._wakes if entry[0] <= self.now]:
                for entry in due:
                    self._wakes.remove(entry)
                    self.engine.take_turn(entry[1])
        calls = sum(due <= self.now for due, _, _ in self._calls)
        for _ in range(calls):
            # Some may be gone by now, since a task that waits for a job runs the others meanwhile.
            if self._calls and self._calls[0][0] <= self.now:
                heapq.heappop(self._calls)[2]()
        return bool(calls) or before != (len(self.changes), self.services.stopped)

    def _new_engine(self) -> Engine:
        real = dict(self._config.connections)
        connections = {name: settings.model_copy(update=_PACE) for name, settings in real.items()}
        config = self._config.model_copy(update={"connections": connections, "sinks": {}, "schedules": {}})
        engine = Engine(config, self.store, self.services)
        # Its sweeps would find the schedules that a test has set, and those fire only in `advance`.
        engine.timetable.fire = lambda now=None: None  # type: ignore[method-assign]
        engine.add_sink("test-kit", self._recorder)
        for (kind, name), runner in self._lanes.items():
            engine.add_lane(kind, name, runner)
        if config.limits:
            engine.kick()  # As a worker does when it starts, so that they show before the clock has moved.
        return engine

    def _send(self, wakes: Iterable[Wake]) -> None:
        self._wakes.extend((self.now + wake.countdown_ms, wake) for wake in wakes)


def _check_pokes(changes: Iterable[Record]) -> None:
    """A week of pokes would take minutes, and look like a test that hangs."""
    for job in changes:
        if job.poke_interval and job.attempt > _MOST_POKES and (job.deadline or 0) >= _WEEK_MS:
            raise AssertionError(
                f"the sensor {job.name or job.id} has failed {_MOST_POKES} pokes, and may go on for days. "
                "Script a success, give it a shorter deadline, or use kit.advance(duration)."
            )


class MovingWatch(Watch):
    """A wait that moves the world on instead of listening."""

    def __init__(self, world: World, jobs: Iterable[Job], timeout: DurationLike | None) -> None:
        super().__init__(world.store, jobs, timeout, lambda: world.now / 1000)
        self._world = world

    def look(self, changed: Collection[str]) -> Iterator[Job]:
        with self._world.lock:
            news = list(super().look(self.waiting))
            if not news and not self._world.stride(1000 * self.deadline):
                self._world.run_out(1000 * self.deadline, self.unfinished)
        return iter(news)

    def patience(self) -> float:
        super().patience()
        return 0
