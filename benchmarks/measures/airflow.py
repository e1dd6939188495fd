"""CPU for a poll of a Databricks run, beside Airflow's triggerer"""

import time
from collections.abc import Sequence
from functools import partial
from statistics import median
from typing import Any

from benchmarks.effort import Effort
from benchmarks.figures import Figure, Target, at_least, ratio
from benchmarks.fleet import Fleet
from benchmarks.meter import Usage, await_polls, watch
from benchmarks.peers.airflow import Triggers
from benchmarks.processes import Failed
from benchmarks.service import Service

_RUNS, _ARRIVALS = 1000, 50
# Among this many other people's runs for each of ours, listing does not pay, and each run gets a call.
_CROWD = 99
# By what a label ends with: how the service answers, and the targets for a call each and for listing.
_SERVICES: dict[str, tuple[dict[str, Any], Target | None, Target | None]] = {
    ", TLS and 50 ms a reply": ({"tls": True, "delay": 0.05}, at_least(3), at_least(8)),
    ", TLS": ({"tls": True}, None, None),
    "": ({}, at_least(1.5), at_least(5)),
}


def measure(effort: Effort) -> list[Figure]:
    figures = []
    for suffix, (options, for_single, for_listing) in _SERVICES.items():
        alone, crowded = partial(Service, **options), partial(Service, strangers=_CROWD, **options)
        airflow = _cost(f"Airflow's triggers{suffix}", _airflow(effort, alone()))
        single = _cost(f"jobworker, a call each{suffix}", _jobworker(effort, crowded(), singly=True))
        listing = _cost(f"jobworker, by listing{suffix}", _jobworker(effort, alone()))
        figures += [
            airflow,
            single,
            listing,
            ratio(f"Airflow / {single.label}", airflow, single, for_single),
            ratio(f"Airflow / {listing.label}", airflow, listing, for_listing),
        ]
    return figures


def _cost(name: str, windows: Sequence[Usage]) -> Figure:
    note = f"{median(window.polls_a_second for window in windows):,.0f} polls a second"
    if "store" in windows[0].cpu:
        note += f"; {median(window.cores('store') / window.cores() for window in windows):.0%} in the store"
    return Figure(name, "ms", [window.ms_a_poll() for window in windows], note=note)


def _airflow(effort: Effort, service: Service) -> Sequence[Usage]:
    with service, Triggers(service) as triggers:
        triggers.follow(_RUNS, effort.interval)
        await_polls(triggers, service, _RUNS)
        time.sleep(2 * effort.interval)
        return watch(triggers, service, seconds=effort.window, repeats=effort.repeats)


def _jobworker(effort: Effort, service: Service, *, singly: bool = False) -> Sequence[Usage]:
    with service, Fleet(service, "databricks", interval=effort.interval) as fleet:
        for _ in range(_ARRIVALS):  # Spread over an interval, as the triggers are: a burst costs less.
            fleet.submit_many(_RUNS // _ARRIVALS)
            time.sleep(effort.interval / _ARRIVALS)
        await_polls(fleet, service, _RUNS)
        fleet.grow_up()
        before = service.counts()
        windows = watch(fleet, service, seconds=effort.window, repeats=effort.repeats)
        after = service.counts()
    calls, polls = after.calls - before.calls, after.polls - before.polls
    # The worker decides for itself whether to list, and listing would flatter the figure.
    if singly and calls < 0.9 * polls:
        raise Failed(f"{polls:,} polls took only {calls:,} calls, where each was to have its own")
    return windows
