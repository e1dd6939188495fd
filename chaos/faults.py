"""Carries out each fault of the scenario, and counts what it hit."""

import os
import signal
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from chaos.evidence import Restore
from chaos.fleet import BEAT, CALLER, CLOCK_FILE, PREFORK, REPEAT_FILE, WORKERS, Fleet
from chaos.memory import fill, make_room
from chaos.poison import poison_receiver, poison_services
from chaos.producer import Producer
from chaos.scenario import (
    BALLAST_BYTES,
    CRASH,
    FILLED,
    QUEUE,
    RESTORED,
    RETENTION_LOWERED,
    SERVICES,
    SNAPSHOT,
    Order,
    Scenario,
    Strike,
)
from chaos.world import World
from jobworker.celery.broker.queues import wake_queue
from jobworker.simulators.server import FAULT_NAMES, Fault, FaultName, Simulator

_POLL_CALLS = dict.fromkeys(SERVICES, "status") | {"dlc": "list", "pipeline": "list"}
_CALLS_HIT = {"throttle": 20, "outage": 40, "huge": 1, "expired_token": 1}
# Seconds for Redis to finish what frozen workers had sent, so that no change is on the snapshot's edge.
_QUIET = 0.2


class Faults:
    """Each strike runs in a thread of its own, so that faults overlap."""

    def __init__(self, scenario: Scenario, world: World, fleet: Fleet, producer: Producer) -> None:
        self.strikes: Counter[str] = Counter()
        self.calm_kills: list[float] = []
        self.restore: Restore | None = None
        self._scenario, self._world, self._fleet, self._producer = scenario, world, fleet, producer
        self._tick = scenario.tick
        self._hits: Counter[str] = Counter()
        self._injected: list[tuple[str, Fault]] = []
        self._one_at_a_time: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    @property
    def hits(self) -> Counter[str]:
        """Calls or messages, for the faults that act on them."""
        hits = self._hits.copy()
        for name, fault in self._injected:
            hits[name] += fault.hits
        return hits

    def poison(self, orders: Sequence[Order]) -> None:
        self.strikes.update(order.poison for order in orders if order.poison)
        self._injected += poison_services(self._world, orders)
        self._injected.append(("poison_event", poison_receiver(self._world, orders)))

    def strike(self, strike: Strike) -> None:
        if strike.fault in FAULT_NAMES:
            self._upset_a_service(strike.fault, strike.variant)
        else:
            with self._one_at_a_time[
                "redis" if strike.fault.startswith(("redis", "purge")) else strike.fault
            ]:
                getattr(self, f"_{strike.fault}")(strike.variant)
        self.strikes[strike.fault] += 1

    def _upset_a_service(self, name: FaultName, variant: int) -> None:
        """The strikes go round each service's creates, and then round each service's calls of any kind."""
        # Each fault starts well away from the last, or in a short trial one would wait behind the other.
        names = self._scenario.services
        lap, place = divmod(variant + 5 * FAULT_NAMES.index(name), len(names))
        service, on = self._world.services[names[place]], None if lap % 2 else "create"
        # Slow calls outlast request_timeout. A slow request still arrives within settle_time.
        seconds = self._tick * (1 if name == "throttle" else 4)
        self._injected.append(
            (name, service.inject(name, on=on, times=_CALLS_HIT.get(name, 4), seconds=seconds))
        )

    def _sink_down(self, _: int) -> None:
        fault = self._world.receiver.inject("lost_request", times=None)
        self._injected.append(("sink_down", fault))
        self._outlast_a_hit(lambda: fault.hits > 0)
        fault.lift()

    def _sink_slow(self, _: int) -> None:
        self._injected.append(
            ("sink_slow", self._world.receiver.inject("slow_reply", seconds=4 * self._tick))
        )

    def _sink_refusing(self, _: int) -> None:
        def refuse(_: object) -> bool:
            self._hits["sink_refusing"] += 1
            return True

        before = self._hits["sink_refusing"]
        self._world.receiver.refuse = refuse
        self._outlast_a_hit(lambda: self._hits["sink_refusing"] > before)
        self._world.receiver.refuse = lambda _: False

    def _outlast_a_hit(self, was_hit: Callable[[], bool]) -> None:
        """Deliveries may be backing off already, and would sleep through a fault of a fixed length."""
        deadline = time.monotonic() + 20 * self._tick
        while not was_hit() and time.monotonic() < deadline:
            time.sleep(0.05)
        time.sleep(3 * self._tick)

    def _kill_poller(self, variant: int) -> None:
        service = SERVICES[variant % len(SERVICES)]
        self._fleet.kill(self._catch(self._world.services[service], _POLL_CALLS[service], variant))
        self.calm_kills.append(time.monotonic())

    def _kill_worker(self, variant: int) -> None:
        self._fleet.kill(self._catch(*self._calls_to_aim_at(variant // 2), variant // 2))

    def _kill_beat(self, _: int) -> None:
        self._fleet.await_ready(BEAT)
        self._fleet.kill(BEAT)

    def _kill_pool_child(self, _: int) -> None:
        """The one that made a call last."""
        for _attempt in range(600):
            self._fleet.await_ready(PREFORK)
            calls = [call for service in self._world.services.values() for call in service.calls[-200:]]
            last_call = {int(call.headers[CALLER]): call.time for call in sorted(calls, key=lambda c: c.time)}
            if children := self._fleet.pool_children():
                with suppress(ProcessLookupError):
                    return os.kill(max(children, key=lambda pid: last_call.get(pid, 0)), signal.SIGKILL)
            time.sleep(0.1)
        raise TimeoutError("the prefork worker has no children")

    def _freeze(self, variant: int) -> None:
        with self._fleet.frozen(self._catch(*self._calls_to_aim_at(variant), variant)):
            time.sleep(self._scenario.lease + 4 * self._tick)

    def _clock(self, variant: int) -> None:
        file = self._fleet.folder / CLOCK_FILE
        file.write_text("-3600" if variant % 2 else "3600")
        time.sleep(8 * self._tick)
        file.unlink()

    def _repeat_messages(self, _: int) -> None:
        file = self._fleet.folder / REPEAT_FILE
        file.touch()
        time.sleep(4 * self._tick)
        self._hits["repeat_messages"] += file.stat().st_size
        file.unlink()

    def _purge(self, _: int) -> None:
        """The workers stand still for a moment first, or there might be nothing in the queues to lose."""
        with self._fleet.frozen(*WORKERS), self._world.redis.master.client() as redis:
            time.sleep(self._tick)
            for queue in (QUEUE, wake_queue(QUEUE)):
                self._hits["purge"] += redis.pipeline().llen(queue).delete(queue).execute()[0]

    def _redis_full(self, _: int) -> None:
        fill(self._world.redis.master)
        time.sleep(3 * self._tick)
        make_room(self._world.redis.master)

    def _redis_stays_full(self, _: int) -> None:
        """The operator does what the error says, and no more: lowers `retention`, and restarts the fleet."""
        with self._producer.held:
            fill(self._world.redis.master, excess=BALLAST_BYTES // 3)
        time.sleep((RETENTION_LOWERED - FILLED) * self._tick)
        self._hits["redis_stays_full"] += self._producer.failed_calls
        self._fleet.configure(self._world.config() | {"retention": FILLED * self._tick})
        for role in (*WORKERS, BEAT):
            self._fleet.kill(role)

    def _redis_restore(self, _: int) -> None:
        """The producer is held at both ends, so that it is known exactly which jobs Redis forgot."""
        cluster, producer = self._world.redis, self._producer
        with producer.held, self._fleet.frozen(*WORKERS):
            time.sleep(_QUIET)
            snapshot_at, kept = time.time(), set(producer.accepted)
            snapshot = cluster.master.snapshot()
            runs_before = self._live_runs()
        time.sleep((CRASH - SNAPSHOT) * self._tick)
        with producer.held:
            self._kill_redis()
            forgotten = {job_id: order for job_id, order in producer.accepted.items() if job_id not in kept}
            self.restore = Restore(snapshot_at, time.time(), forgotten)
            time.sleep((RESTORED - CRASH) * self._tick)
            late = {producer.accepted[job_id].name for job_id in kept if producer.accepted[job_id].deadline}
            self._hits["redis_restore"] += len(late & (self._live_runs() - runs_before))
            cluster.master.restore(snapshot)
            self._start_replica()
            producer.start_over(forgotten)

    def _live_runs(self) -> set[str]:
        """By name."""
        services = self._world.services.values()
        return {run.name for service in services for run in list(service.runs.values()) if not run.ended}

    def _redis_restart(self, _: int) -> None:
        self._kill_redis()
        time.sleep(self._tick)
        self._world.redis.master.start()
        self._start_replica()

    def _kill_redis(self) -> None:
        """The replica goes too, or a slow restart would turn into a failover."""
        self._world.redis.replica.kill()
        self._world.redis.master.kill()

    def _start_replica(self) -> None:
        cluster = self._world.redis
        cluster.replica.start("--replicaof", "127.0.0.1", str(cluster.master.port))

    def _redis_failover(self, _: int) -> None:
        """What the producer was promised is replicated first. What workers write is not waited for."""
        self._await_replica()
        with self._producer.held:
            self._await_replica()
            self._world.redis.fail_over()

    def _await_replica(self) -> None:
        with self._world.redis.master.client() as redis:
            redis.incr("chaos:replicated")
            if not redis.wait(1, 60_000):
                raise TimeoutError("the replica did not catch up")

    def _calls_to_aim_at(self, variant: int) -> tuple[Simulator, str]:
        services = self._world.services
        targets: list[tuple[Simulator, str]] = [
            (services["beast"], "find"),
            (services["dlc"], "find"),
            (self._world.receiver, "deliver"),
            *((service, "create") for service in services.values()),
            (services["pipeline"], "start"),
            (services["kubernetes"], "companions"),
            (services["kubernetes"], "patch"),
            (services["kubernetes"], "cancel"),
        ]
        return targets[variant % len(targets)]

    def _catch(self, simulator: Simulator, kind: str, variant: int) -> str:
        """A worker that is waiting for the reply to such a call. If none makes one soon, any worker."""
        pause = simulator.inject("slow_reply", on=kind, seconds=self._tick)
        deadline = time.monotonic() + 2 * self._tick
        while not pause.hits and time.monotonic() < deadline:
            time.sleep(0.01)
        with simulator.lock:
            pause.times = 0
            call = next((call for call in reversed(simulator.calls) if call.kind == kind), None)
        if pause.hits and call and (role := self._fleet.role_of(int(call.headers[CALLER]))):
            self._hits["caught in a call"] += 1
            return role
        role = WORKERS[variant % len(WORKERS)]
        self._fleet.await_ready(role)
        return role
