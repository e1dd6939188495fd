"""A second worker, with more polls due than two can make"""

import os
import time

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_least, ratio
from benchmarks.fleet import Fleet
from benchmarks.meter import await_polls, watch
from benchmarks.service import Service


def measure(effort: Effort) -> list[Figure]:
    runs = effort.pick(5000, 2000)
    with Service() as service, Fleet(service, "beast", interval=0.2) as fleet:
        fleet.follow(runs)
        await_polls(fleet, service, runs)
        one = _throughput("one worker", effort, fleet, service)
        fleet.add_worker()
        time.sleep(effort.window)
        two = _throughput("two workers", effort, fleet, service)
    return [one, two, ratio("two / one", two, one, at_least(1.1))]


def _throughput(name: str, effort: Effort, fleet: Fleet, service: Service) -> Figure:
    before = service.cpu()["service"]
    windows = watch(fleet, service, seconds=effort.pick(3, 2), repeats=effort.repeats)
    used = service.cpu()["service"] - before + sum(window.cpu_seconds() for window in windows)
    busy = used / sum(window.seconds for window in windows)
    note = f"{busy:.2f} of {os.cpu_count()} cores busy, with Redis and the service"
    return Figure(name, "polls/s", [window.polls_a_second for window in windows], note=note)
