"""CPU for a whole short job: submit, three polls, end, notification"""

import time
from collections.abc import Callable
from functools import partial

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_least, ratio
from benchmarks.fleet import CONNECTION, Fleet
from benchmarks.meter import read
from benchmarks.peers.systems import PlainCelery
from benchmarks.processes import Failed, System
from benchmarks.service import Service
from benchmarks.specs import SPECS

_POLLS, _INTERVAL = 3, 0.5


def measure(effort: Effort) -> list[Figure]:
    spec, sink = SPECS["beast"], {"states": ["succeeded"]}
    with Service(polls_to_end=_POLLS) as service, PlainCelery(service) as peer:
        start = partial(peer.task("start").delay, "beast", spec, _INTERVAL)
        celery = _cost("plain Celery", effort, peer, service, start)
    with (
        Service(polls_to_end=_POLLS) as service,
        Fleet(service, "beast", interval=_INTERVAL, sink=sink) as fleet,
    ):
        ours = _cost("jobworker", effort, fleet, service, partial(fleet.client.submit, CONNECTION, spec))
    return [celery, ours, ratio("plain Celery / jobworker", celery, ours, at_least(3))]


def _cost(
    name: str, effort: Effort, system: System, service: Service, submit: Callable[[], object]
) -> Figure:
    def ms_a_job(jobs: int) -> float:
        told, before = service.counts().events + jobs, read(system, service)
        began = time.process_time()
        for _ in range(jobs):
            submit()
        producer = time.process_time() - began
        system.until("the notifications", lambda: service.counts().events >= told)
        used = read(system, service) - before
        if used.polls != _POLLS * jobs:
            raise Failed(f"{name} made {used.polls} polls for {jobs} jobs")
        return 1000 * (producer + used.cpu_seconds()) / jobs

    ms_a_job(20)
    jobs = effort.pick(400, 100)
    return Figure(name, "ms", [ms_a_job(jobs) for _ in range(effort.repeats)], note=f"{jobs} jobs at once")
