"""One run, from the first process to the verdict."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from chaos.faults import Faults
from chaos.fleet import Fleet
from chaos.judge import ENDINGS, Verdict, judge, longest_wait_for_a_poll
from chaos.plain import Plain
from chaos.producer import Jobworker, Producer, Subject
from chaos.scenario import Scenario
from chaos.world import World

# Longer than any backoff, and than a Redis broker takes to hand out a dead worker's messages again.
_PATIENCE_TICKS = 120


@dataclass
class Result:
    verdict: Verdict
    accepted: int
    runs: int
    events: int
    poll_waits: list[tuple[float, int]]
    """For each kill of the calm: the longest wait for a poll, and over how many runs."""
    strikes: Counter[str]
    hits: Counter[str]
    crashes: Counter[str]
    seconds: float


def run_trial(scenario: Scenario, folder: Path) -> Result:
    """The processes' logs and configs are left in `folder`."""
    with ExitStack() as stack:
        world = World(scenario, stack)
        fleet = Fleet(scenario, world.config(), folder)
        stack.callback(fleet.stop)
        fleet.start()
        subject: Subject = (Plain if scenario.plain else Jobworker)(world.config())
        producer = Producer(world, stack.enter_context(closing(subject)))
        faults = Faults(scenario, world, fleet, producer)
        threads = stack.enter_context(ThreadPoolExecutor(200))
        stack.callback(producer.stop)

        def wait_until(condition: Callable[[], bool]) -> None:
            while not condition():
                fleet.restart_crashed()
                for future in filter(Future.done, work):
                    future.result()
                time.sleep(0.05)

        start = time.monotonic()
        work = [threads.submit(producer.run, scenario.orders(), start)]
        for strike in scenario.strikes():
            wait_until(_after(start + strike.at))
            work.append(threads.submit(faults.strike, strike))
        wait_until(lambda: all(map(Future.done, work)))
        for future in work:
            future.result()
        for simulator in (*world.services.values(), world.receiver):
            simulator.heal()
        wait_until(_Drain(world, set(producer.accepted), _PATIENCE_TICKS * scenario.tick).is_over)
        # A thawed worker's late calls are yet to come.
        wait_until(_after(time.monotonic() + 2 * scenario.tick))
        fleet.stop()

        services = list(world.services.values())
        return Result(
            judge(producer.accepted, services, world.receiver.events),
            accepted=len(producer.accepted),
            runs=sum(len(service.runs) for service in services),
            events=len(world.receiver.events),
            poll_waits=[longest_wait_for_a_poll(services, kill) for kill in faults.calm_kills],
            strikes=faults.strikes,
            hits=faults.hits,
            crashes=fleet.crashes,
            seconds=time.monotonic() - start,
        )


def _after(moment: float) -> Callable[[], bool]:
    return lambda: time.monotonic() >= moment


class _Drain:
    """Lasts until the receiver has heard of every job's end, or of none for too long."""

    def __init__(self, world: World, open_jobs: set[str], patience: float) -> None:
        self._events, self._open, self._patience = world.receiver.events, open_jobs, patience
        self._read = 0
        self._last_news = time.monotonic()

    def is_over(self) -> bool:
        news = self._events[self._read :]
        self._read += len(news)
        if ended := self._open & {event["subject"] for event in news if event["data"]["state"] in ENDINGS}:
            self._open -= ended
            self._last_news = time.monotonic()
        return not self._open or time.monotonic() - self._last_news > self._patience
