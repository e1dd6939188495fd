"""Calls for a round of Databricks runs"""

import time

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_least, at_most, ratio, rounds_covered
from benchmarks.fleet import Fleet
from benchmarks.meter import await_polls
from benchmarks.processes import Failed
from benchmarks.service import Service


def measure(effort: Effort) -> list[Figure]:
    runs = effort.pick(2000, 500)
    one_each = Figure("one each", "calls", [runs])
    alone = Figure(f"{runs:,} runs, alone in the workspace", "calls", _calls(effort, runs, strangers=0))
    crowded = Figure(f"among {99 * runs:,} of other people's", "calls", _calls(effort, runs, strangers=99))
    return [
        alone,
        crowded,
        ratio("one each / alone", one_each, alone, at_least(15)),
        ratio("among others / one each", crowded, one_each, at_most(1.1)),
    ]


def _calls(effort: Effort, runs: int, *, strangers: int) -> list[float]:
    interval = effort.pick(3, 1)
    with Service(strangers=strangers) as service, Fleet(service, "databricks", interval=interval) as fleet:
        fleet.submit_many(runs)
        await_polls(fleet, service, runs)
        fleet.grow_up()
        samples, before = [], service.timing()
        for _ in range(effort.repeats):
            time.sleep(effort.window)
            after = service.timing()
            if not after.gaps:
                raise Failed(f"no run was polled in {effort.window} s")
            rounds = rounds_covered(after.gaps, runs=runs, interval=interval)
            samples.append((after.calls - before.calls) / rounds)
            before = after
        return samples
