"""One run, from the first process to the verdict."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from chaos.evidence import ENDINGS, Evidence, Restore
from chaos.faults import Faults
from chaos.fleet import Fleet
from chaos.judge import Verdict, judge
from chaos.night import parts_of_the_starts
from chaos.owner import Owner
from chaos.pace import longest_wait_for_a_poll, waits_of_healthy_jobs
from chaos.plain import Plain
from chaos.producer import Jobworker, Producer, Subject
from chaos.scenario import Order, Scenario, Wait, WorkflowOrder
from chaos.world import World
from jobworker import Client

# Longer than any backoff, and than a Redis broker takes to hand out a dead worker's messages again.
_PATIENCE_TICKS = 120
# Longer than a create call takes to time out and settle, after which a run is looked for by its mark.
_SETTLE_TICKS = 15
# Longer than a release waits after the last fault: a connection's longest pause, and a killed worker's lease.
_CLEANUP_TICKS = 60


@dataclass
class Result:
    verdict: Verdict
    accepted: int
    workflows: int
    runs: int
    events: int
    poll_waits: list[tuple[float, int]]
    """For each kill of the calm: the longest wait for a poll, and over how many runs."""
    longest_waits: dict[Wait, float]
    """Of the healthy jobs, where their pace is judged."""
    shares: dict[str, float]
    """Each team's part of the starts."""
    forgotten: int
    """The jobs that a restore took, and that were submitted again."""
    strikes: Counter[str]
    hits: Counter[str]
    crashes: Counter[str]
    seconds: float


def run_trial(scenario: Scenario, folder: Path) -> Result:
    """The processes' logs and configs are left in `folder`."""
    with ExitStack() as stack:
        world = World(scenario, folder, stack)
        fleet = Fleet(scenario, world.config(), folder)
        stack.callback(fleet.stop)
        fleet.start()
        subject: Subject = (Plain if scenario.plain else Jobworker)(world.config())
        patience = _PATIENCE_TICKS * scenario.tick
        producer = Producer(world, stack.enter_context(closing(subject)), patience)
        operator = stack.enter_context(Client(world.config()))
        owner = Owner(scenario, world, operator, producer)
        faults = Faults(scenario, world, fleet, producer)
        threads = stack.enter_context(ThreadPoolExecutor(200))
        stack.callback(producer.stop)

        def wait_until(condition: Callable[[], bool]) -> None:
            while not condition():
                fleet.restart_crashed()
                for future in filter(Future.done, work):
                    future.result()
                time.sleep(0.05)

        def drain(jobs: Iterable[str], patience: float) -> None:
            wait_until(_Drain(world, set(jobs), patience, faults.restore).is_over)

        def await_cleanup() -> list[str]:
            """What is left on the cluster. Nothing follows a forgotten job, so its objects stay."""
            forgotten = faults.restore.marks if faults.restore else ()
            give_up = _after(time.monotonic() + scenario.keep_finished + _CLEANUP_TICKS * scenario.tick)
            while (left := world.cluster.objects_left(but_for=forgotten)) and not give_up():
                wait_until(_after(time.monotonic() + scenario.tick))
            return left

        orders, services = scenario.orders(), list(world.services.values())
        poisoned = any(order.poison for order in orders)
        if poisoned:
            faults.poison(orders)
        start = time.monotonic()
        work = [threads.submit(producer.run, orders, start)]
        owning = threads.submit(owner.run, start, patience)
        for strike in scenario.strikes():
            wait_until(_after(start + strike.at))
            work.append(threads.submit(faults.strike, strike))
        wait_until(lambda: all(map(Future.done, work)))
        for future in work:
            future.result()

        if poisoned:
            stuck = ("poison_create", "poison_poll")
            drain(
                (job_id for job_id, order in producer.accepted.items() if order.poison not in stuck), patience
            )
        else:
            world.receiver.heal()
        for service in services:
            service.heal()
        drain(producer.accepted, patience)
        wait_until(owning.done)
        owning.result()
        # A thawed worker's late calls are yet to come, and after a restore the search for runs.
        wait_until(_after(time.monotonic() + (_SETTLE_TICKS if faults.restore else 2) * scenario.tick))
        with world.receiver.lock:
            events = list(world.receiver.events)
            world.receiver.heal()
        if poisoned:
            operator.replay("receiver")
            give_up = _after(time.monotonic() + patience)
            wait_until(lambda: give_up() or not any(sink.backlog for sink in operator.sinks()))
        objects_left = [] if scenario.plain else await_cleanup()  # The plain chain does not try to clean up.
        fleet.stop()
        world.machine.end_runs()

        ordered: list[Order | WorkflowOrder] = [*orders, *scenario.workflows()]
        accepted = {*producer.accepted.values(), *owner.accepted.values()}
        evidence = Evidence(
            producer.accepted,
            services,
            events,
            world.receiver.arrivals,
            producer.accepted_at,
            refused=[order for order in ordered if order not in accepted],
            replayed=world.receiver.events[len(events) :] if poisoned else (),
            objects_left=objects_left,
            workflows=owner.accepted,
            approved_at=owner.approved_at,
            restore=faults.restore,
        )
        if faults.restore:
            evidence.strays = {stray.remote_id for _, stray in operator.strays()}
            evidence.may_be_alive = {
                job.id for job in operator.list(limit=None) if job.state.ended and job.run_may_be_alive
            }
        waits = waits_of_healthy_jobs(evidence) if scenario.pace else {}
        return Result(
            judge(evidence, scenario.pace),
            accepted=len(producer.accepted),
            workflows=len(owner.accepted),
            runs=sum(len(service.runs) for service in services),
            events=len(world.receiver.events),
            poll_waits=[longest_wait_for_a_poll(services, kill) for kill in faults.calm_kills],
            longest_waits={kind: max(each.values(), default=0) for kind, each in waits.items()},
            shares=parts_of_the_starts(evidence),
            forgotten=len(faults.restore.forgotten) if faults.restore else 0,
            strikes=faults.strikes,
            hits=faults.hits,
            crashes=fleet.crashes,
            seconds=time.monotonic() - start,
        )


def _after(moment: float) -> Callable[[], bool]:
    return lambda: time.monotonic() >= moment


class _Drain:
    """Lasts until the receiver has heard of every job's end, or of none for too long."""

    def __init__(self, world: World, open_jobs: set[str], patience: float, restore: Restore | None) -> None:
        self._restore = restore
        self._events, self._open, self._patience = world.receiver.events, open_jobs, patience
        self._read = 0
        self._last_news = time.monotonic()

    def is_over(self) -> bool:
        news = self._events[self._read :]
        self._read += len(news)
        news = [event for event in news if not (self._restore and self._restore.undid(event))]
        if ended := self._open & {event["subject"] for event in news if event["data"]["state"] in ENDINGS}:
            self._open -= ended
            self._last_news = time.monotonic()
        return not self._open or time.monotonic() - self._last_news > self._patience
