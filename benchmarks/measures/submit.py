"""Time to hand jobs in"""

import time
from collections.abc import Callable

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_least, at_most, ratio
from benchmarks.fleet import CONNECTION, Fleet
from benchmarks.peers.systems import PlainCelery
from benchmarks.service import Service


def measure(effort: Effort) -> list[Figure]:
    jobs = effort.pick(5000, 500)
    with (
        Service() as service,
        Fleet(service, "databricks", workers=0) as fleet,
        PlainCelery(service, worker=False) as peer,
    ):
        task = peer.task("start")
        ways: dict[str, Callable[[int], object]] = {
            "`task.delay()`": lambda count: [task.delay("databricks", fleet.spec) for _ in range(count)],
            "`submit`": lambda count: [fleet.client.submit(CONNECTION, fleet.spec) for _ in range(count)],
            "`submit_many`": fleet.submit_many,
        }
        delay, one, many = figures = [Figure(f"{jobs:,} jobs by {name}", "s", []) for name in ways]
        for _ in range(effort.repeats):
            for figure, hand_in in zip(figures, ways.values(), strict=True):
                hand_in(20)
                began = time.perf_counter()
                hand_in(jobs)
                figure.samples.append(time.perf_counter() - began)
    return [
        *figures,
        ratio("`submit` / `task.delay()`", one, delay, at_most(1)),
        ratio("`task.delay()` / `submit_many`", delay, many, at_least(8)),
    ]
