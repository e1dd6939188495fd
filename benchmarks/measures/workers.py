"""A worker with more polls due than it can make, and then a second"""

import os
import time

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_least, ratio
from benchmarks.fleet import Fleet
from benchmarks.meter import await_polls, watch
from benchmarks.service import Service

_INTERVAL, _FIRST_RUNS, _OVERLOAD = 0.5, 1500, 3


def measure(effort: Effort) -> list[Figure]:
    rates: list[Figure] = []
    runs = 0
    with Service() as service, Fleet(service, "beast", interval=_INTERVAL, grown=True) as fleet:
        while not rates or runs / _INTERVAL < _OVERLOAD * max(rate.value for rate in rates):
            already, runs = runs, max(runs * 3 // 2, _FIRST_RUNS)
            fleet.follow(runs, already=already)
            await_polls(fleet, service, runs)
            time.sleep(1)  # for the new jobs' events
            label = f"one worker, with {runs / _INTERVAL:,.0f} due a second"
            rates.append(_throughput(label, effort, fleet, service))
        fleet.add_worker()
        time.sleep(effort.window)
        two = _throughput("two workers", effort, fleet, service)
    best, overloaded = max(rates, key=lambda rate: rate.value), rates[-1]
    return [
        *rates,
        two,
        ratio("one that is overloaded / its best", overloaded, best, at_least(0.9)),
        ratio("two / one at its best", two, best, at_least(1.1)),
    ]


def _throughput(name: str, effort: Effort, fleet: Fleet, service: Service) -> Figure:
    before = service.cpu()["service"]
    windows = watch(fleet, service, seconds=effort.pick(3, 2), repeats=effort.repeats)
    used = service.cpu()["service"] - before + sum(window.cpu_seconds() for window in windows)
    busy = used / sum(window.seconds for window in windows)
    note = f"{busy:.2f} of {os.cpu_count()} cores busy, with Redis and the service"
    return Figure(name, "polls/s", [window.polls_a_second for window in windows], note=note)
