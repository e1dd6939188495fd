"""Many connections that each poll one run"""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_least, at_most, ratio, share_on_time
from benchmarks.fleet import CONNECTION, Fleet
from benchmarks.meter import await_polls, watch
from benchmarks.service import Service


class _SplitFleet(Fleet):
    """Its runs go to its connections by turns."""

    def __init__(self, service: Service, connections: int, interval: int) -> None:
        super().__init__(service, "beast", interval=interval, grown=True)
        table, names = self._config["connections"][CONNECTION], [f"c{n}" for n in range(connections)]
        self._config["connections"], self._names = dict.fromkeys(names, table), cycle(names)

    def _attach(self, remote_ids: Sequence[str]) -> None:
        for run in remote_ids:
            self._attach_to(next(self._names), [run])


def measure(effort: Effort) -> list[Figure]:
    runs, interval = effort.pick(1000, 500), effort.pick(15, 8)

    def follow(connections: int) -> tuple[Figure, float]:
        with Service() as service, _SplitFleet(service, connections, interval) as fleet:
            fleet.follow(runs)
            await_polls(fleet, service, runs)
            time.sleep(interval)  # for the new jobs' events
            service.timing()
            windows = watch(fleet, service, seconds=interval, repeats=effort.repeats)
            timing = service.timing()
        label = f"a poll of {runs:,} runs on {connections:,} connection{'s' * (connections > 1)}"
        note = f"{windows[-1].cores():.2g} cores, of which Redis has {windows[-1].cores('store'):.2g}"
        on_time = 100 * share_on_time(timing.gaps, timing.waits, runs=runs, limit=1.2 * interval)
        return Figure(label, "ms", [window.ms_a_poll() for window in windows], note=note), on_time

    with ThreadPoolExecutor() as threads:
        (many, on_time), (one, _) = threads.map(follow, (runs, 1))
    return [
        many,
        one,
        ratio(f"CPU with {runs:,} connections / with one", many, one, at_most(3)),
        Figure("their polls within 1.2x of the interval", "%", [on_time], at_least(99)),
    ]
