"""CPU to deliver an event"""

from collections.abc import Callable
from functools import partial

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_least, ratio
from benchmarks.fleet import Fleet
from benchmarks.meter import read
from benchmarks.peers.systems import PlainCelery
from benchmarks.processes import System
from benchmarks.service import Service


def measure(effort: Effort) -> list[Figure]:
    with Service() as service, PlainCelery(service) as peer:

        def enqueue(count: int) -> None:
            for number in range(count):
                peer.task("notify").delay(str(number))

        celery = _cost("a Celery task each", effort, peer, service, enqueue, effort.pick(2000, 500))
    with Service() as service, Fleet(service, "beast", sink={"max_backlog": 1_000_000}) as fleet:
        # A job that is stored to start tomorrow makes one event, and no other work.
        store = partial(fleet.submit_many, delay=86_400)
        ours = _cost("jobworker", effort, fleet, service, store, effort.pick(100_000, 20_000))
    return [celery, ours, ratio("a Celery task each / jobworker", celery, ours, at_least(30))]


def _cost(
    name: str, effort: Effort, system: System, service: Service, make: Callable[[int], None], backlog: int
) -> Figure:
    def ms_an_event(count: int) -> float:
        told = service.counts().events + count
        with system.frozen("worker"):
            make(count)
            before = read(system, service)
        system.until("the events", lambda: service.counts().events >= told)
        return 1000 * (read(system, service) - before).cpu_seconds() / count

    ms_an_event(100)
    samples = [ms_an_event(backlog) for _ in range(effort.repeats)]
    return Figure(name, "ms", samples, note=f"a backlog of {backlog:,}")
