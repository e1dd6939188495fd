"""What workers do: plain code over the store, the backends and the sinks. No Celery."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from jobworker.config import Config, plugins
from jobworker.engine.cancel import CancelLane
from jobworker.engine.decisions import decide_some
from jobworker.engine.deliver import Delivery
from jobworker.engine.dependencies import StoreLane
from jobworker.engine.fan_outs import advance_a_fan_out
from jobworker.engine.lazy_sink import LazySink
from jobworker.engine.poll import PollLane
from jobworker.engine.publisher import Publisher
from jobworker.engine.scheduler import Scheduling
from jobworker.engine.submit import SubmitLane
from jobworker.engine.turn import Flag, Runner, Turn
from jobworker.operations.connections import Connections
from jobworker.operations.intake import Intake
from jobworker.operations.timetable import Timetable
from jobworker.settings import SinkSettings
from jobworker.sinks.base import Scheduler, Sink
from jobworker.store import Store, Wake
from jobworker.store.schema import LaneKind

__all__ = ["Engine", "Runner"]

log = logging.getLogger(__name__)

# How long a turn that has run out of work waits for more. What falls due meanwhile may be this late.
_LINGER = 0.1


class Engine:
    """One for each worker process. Its methods may run in many threads at once."""

    def __init__(
        self,
        config: Config,
        store: Store,
        connections: Connections | None = None,
        stopping: Flag | None = None,
    ) -> None:
        self.config, self.store = config, store
        self.connections = connections or Connections(config, store)
        self.timetable = Timetable(config, store, Intake(self.connections, store))
        self._stopping = stopping or threading.Event()
        self._publisher = Publisher(config, store)
        backends = {
            name: plugins.load("backends", settings.kind)
            for name, settings in config.connections.items()
            # The test kit has connections of no kind.
            if settings.kind in plugins.names("backends") or ":" in settings.kind
        }
        self._releasing = [name for name, backend in backends.items() if backend.releases_with_job]
        # A command may be over in less time than a wake-up and a new turn take.
        self._lingering = {
            (kind, name)
            for name, backend in backends.items()
            for kind in ("submit", "poll")
            if backend.runs_commands
        }
        self._lanes: dict[tuple[str, str], Runner] = {}
        for name in config.connections:
            self.add_lane("submit", name, SubmitLane(name, config, store, self.connections, self._publisher))
            self.add_lane("poll", name, PollLane(name, config, store, self.connections))
            self.add_lane("stop", name, CancelLane(name, config, store, self.connections))
        self.add_lane("continue", "dependents", StoreLane(store.dependencies.work_off_notes))
        self.add_lane("continue", "decisions", StoreLane(partial(decide_some, store)))
        self.add_lane("continue", "workflows", StoreLane(store.workflows.do_next_duty))
        self.add_lane("continue", "fan-outs", StoreLane(partial(advance_a_fan_out, store)))
        self._scheduling = Scheduling(config, store)
        self._sinks: dict[str, LazySink[Sink[Any]]] = {}
        for name, settings in config.sinks.items():
            if not self._scheduling.is_only_a_scope(name):
                kind = plugins.load("sinks", settings.kind)
                self._serve_sink(name, LazySink(kind, settings, partial(self._make_sink, kind, settings)))

    def add_lane(self, kind: LaneKind, name: str, runner: Runner) -> None:
        self._lanes[kind, name] = runner

    def add_sink(self, name: str, sink: Sink[Any]) -> None:
        self._serve_sink(name, LazySink(type(sink), sink.settings, lambda: sink))
        self._sinks[name].get()  # It exists already, so it is to be closed even if it gets no call.

    def check_sink(self, name: str) -> None:
        """Raise now the error that making this sink would raise at its first call."""
        if sink := self._sinks.get(name):
            sink.get()

    def serves(self, wake: Wake) -> bool:
        """Whether this process's config has the connection or the sink."""
        return (wake.kind, wake.name) in self._lanes

    def take_turn(self, wake: Wake, *, may_linger: bool = False) -> None:
        """Do a lane's work for a moment and arm its next turn, unless the wake-up is stale.

        `may_linger` says that this process runs all lanes, and that none has to wait for this thread.
        """
        if lease := self.store.lanes.begin_turn(wake, self.config.lease):
            with Turn(self.store, lease, self.config, self._stopping) as turn:
                runner = self._lanes[wake.kind, wake.name]
                if may_linger and (wake.kind, wake.name) in self._lingering:
                    self._run_and_linger(runner, turn)
                else:
                    runner.run(turn)
                turn.end()

    def sweep(self) -> None:
        """Arm lanes, fire schedules and timeouts, free expired leases and drop old jobs."""
        # A sleeping lane's polls depend on this, so nothing that is slow or may fail comes before it.
        self._in_chunks(lambda: self.store.upkeep.arm_lanes(patience=self.config.tick))
        sweep = partial(self.store.upkeep.sweep, retention=self.config.retention, patience=self.config.tick)
        try:
            # Without this, a worker that has just started would fire the tables of an older config.
            self._publisher.publish_rules()
            self.timetable.fire()
        finally:  # A fault in the schedules must not stop the timeouts.
            self._in_chunks(partial(sweep, releasing=self._releasing))

    def kick(self) -> None:
        """Publish the limits, find late jobs, and start sinks' deliveries and schedulers' rounds."""
        try:
            self._publisher.publish()
        finally:  # A fault in admission must not stop the notifications.
            self._in_chunks(self._kick_chunk)
            self._in_chunks(self._scheduling.tend)

    def run_overdue_ticks(self) -> None:
        """Stand in for a beat that is not running, or whose messages do not get through."""
        ticks = {"sweep": self.sweep, "kick": self.kick}
        for name in self.store.upkeep.claim_overdue_ticks(after=1.5 * self.config.tick):
            ticks[name]()

    def stop(self) -> None:
        """Start no further call. Turns commit the calls in flight and hand their lanes on."""
        self._stopping.set()

    def close(self) -> None:
        self.stop()
        for close in (*(lane.close for lane in self._lanes.values()), self.connections.close):
            try:
                close()
            except Exception:
                log.exception("a plugin could not be closed")

    def _run_and_linger(self, runner: Runner, turn: Turn) -> None:
        with self.store.lanes.listening(turn.lease) as has_work:
            runner.run(turn)
            while has_work and turn.may_claim and has_work.wait(_LINGER):
                has_work.clear()
                runner.run(turn)

    def _make_sink(self, kind: type[Sink[Any]], settings: SinkSettings) -> Sink[Any]:
        sink = kind(settings, self.config.namespace)
        sink.web_url = sink.web_url or self.config.web_url
        return sink

    def _serve_sink(self, name: str, sink: LazySink[Any]) -> None:
        if issubclass(sink.kind, Scheduler):
            for kind, runner in self._scheduling.lanes_of(name, sink).items():
                self.add_lane(kind, name, runner)
        else:
            self.add_lane("deliver", name, Delivery(name, sink, self.store))
        self._sinks[name] = sink

    def _kick_chunk(self) -> bool:
        served = {name: sink.settings.max_backlog for name, sink in self._sinks.items()}
        kicked = self.store.outbox.kick(
            max_backlog=self.config.kept_backlogs | served,
            at_once=[name for name, sink in self._sinks.items() if sink.settings.at_once],
            retention=self.config.retention,
            patience=self.config.tick,
            archives={name: sink.settings.selection.archives for name, sink in self._sinks.items()},
        )
        for sink, count in kicked.dropped.items():
            log.error("sink %s is past its max_backlog: dropped its %d oldest changes", sink, count)
        return kicked.more

    def _in_chunks(self, chunk: Callable[[], bool]) -> None:
        next_tick = time.monotonic() + self.config.tick
        while chunk() and time.monotonic() < next_tick:
            pass
