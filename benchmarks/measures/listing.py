"""Calls for a round of Databricks runs"""

import time

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_least, at_most, ratio, rounds_covered, share_on_time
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
        _on_time("alone", strangers=0, rounds=effort.pick(6, 3)),
        # Listing is tried again after 20 rounds.
        _on_time("among others, with a try at listing", strangers=99, rounds=22),
    ]


def _on_time(where: str, *, strangers: int, rounds: int) -> Figure:
    runs, interval, worst = 1000, 2, 100.0
    with (
        Service(strangers=strangers, tls=True, delay=0.05) as service,
        Fleet(service, "databricks", interval=interval) as fleet,
    ):
        fleet.submit_many(runs)
        await_polls(fleet, service, runs)
        fleet.grow_up()
        service.timing()
        for _ in range(rounds):
            time.sleep(interval)
            timing = service.timing()
            worst = min(
                worst, 100 * share_on_time(timing.gaps, timing.waits, runs=runs, limit=1.2 * interval)
            )
    note = f"the worst of {rounds} rounds of {runs:,} runs, with TLS and 50 ms a reply"
    return Figure(f"polls within 1.2x of the interval, {where}", "%", [worst], at_least(100), note)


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
