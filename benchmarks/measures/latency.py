"""From `submit` to the create call, when idle"""

import time
from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_most, ratio
from benchmarks.fleet import CONNECTION, Fleet
from benchmarks.peers.systems import PlainCelery
from benchmarks.processes import System
from benchmarks.service import Service
from benchmarks.specs import SPECS

_REST = 0.15


def measure(effort: Effort) -> list[Figure]:
    spec = SPECS["databricks"]
    with Service() as service, PlainCelery(service) as peer:
        start = partial(peer.task("start").delay, "databricks", spec)
        celery = _latency("plain Celery", effort, peer, service, start)
    with Service(polls_to_end=1) as service, Fleet(service, "databricks") as fleet:
        ours = _latency("jobworker", effort, fleet, service, partial(fleet.client.submit, CONNECTION, spec))
    return [celery, ours, ratio("jobworker / plain Celery", ours, celery, at_most(2))]


def _latency(
    name: str, effort: Effort, system: System, service: Service, submit: Callable[[], object]
) -> Figure:
    def once() -> float:
        began = time.monotonic()
        submit()
        time.sleep(_REST)  # asking the service any sooner would compete for the cores
        system.until("the create call", lambda: service.counts().last_create > began)
        return 1000 * (service.counts().last_create - began)

    for _ in range(3):
        once()
    return Figure(name, "ms", [median(once() for _ in range(9)) for _ in range(effort.repeats)])
