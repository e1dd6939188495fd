"""Many running jobs on one worker, with bulk calls"""

from statistics import quantiles

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_least, at_most, ratio, share_on_time
from benchmarks.fleet import Fleet
from benchmarks.meter import Usage, await_polls, watch
from benchmarks.scripts import log_slow_scripts, longest_script
from benchmarks.service import Service

_FEW = 1000


def measure(effort: Effort) -> list[Figure]:
    runs, interval = effort.pick(100_000, 10_000), effort.pick(15, 2)
    on_time = Figure("polls within 1.2x of the interval", "%", [], at_least(99))
    on_time.note = f"{runs:,} jobs, every {interval} s"
    lateness = Figure("gap / interval, 99th percentile", "x", [])
    memory = Figure(f"the worker's memory at {runs:,} jobs", "MiB", [])
    baseline = Figure(f"the worker's memory at {_FEW:,} jobs", "MiB", [])
    windows: list[Usage] = []
    # The small fleet is nearly idle, so it runs alongside, and both workers are of one age.
    with (
        Service() as service,
        Service() as quiet_service,
        Fleet(service, "pai-dlc", interval=interval) as fleet,
        Fleet(quiet_service, "pai-dlc", interval=interval) as small,
    ):
        log_slow_scripts(fleet.redis)
        empty = fleet.redis.info("memory")["used_memory"]
        small.follow(_FEW, spread=False)
        fleet.follow(runs)
        fleet.grow_up()
        await_polls(fleet, service, runs)
        await_polls(small, quiet_service, _FEW)
        service.timing()
        for _ in range(effort.repeats):
            windows += watch(fleet, service, seconds=interval, repeats=1)
            timing = service.timing()
            on_time.samples.append(
                100 * share_on_time(timing.gaps, timing.waits, runs=runs, limit=1.2 * interval)
            )
            lateness.samples.append(quantiles(timing.gaps, n=100)[-1] / interval)
            memory.samples.append(fleet.memory("worker") / 2**20)
            baseline.samples.append(small.memory("worker") / 2**20)
        stored = (fleet.redis.info("memory")["used_memory"] - empty) / runs / 1024
        longest = longest_script("the longest script", fleet.redis, at_most(20))
    capacity = [1000 * interval / window.ms_a_poll("store") for window in windows]
    return [
        on_time,
        lateness,
        memory,
        baseline,
        ratio(f"memory at {runs:,} / at {_FEW:,}", memory, baseline, at_most(1.2)),
        Figure("Redis' memory for an attached job", "KiB", [stored], at_most(2), "by `used_memory`"),
        longest,
        Figure("the worker's CPU", "cores", [window.cores("worker") for window in windows]),
        Figure("Redis' CPU", "cores", [window.cores("store") for window in windows]),
        Figure("jobs that would fill Redis' core", "jobs", capacity, note=f"at a {interval} s interval"),
    ]
