"""Many running jobs on one worker, with bulk calls"""

from statistics import quantiles

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_least, at_most, ratio, rounds_covered, share_on_time
from benchmarks.fleet import Fleet
from benchmarks.longest_script import ScriptWatch
from benchmarks.meter import Usage, await_polls, watch
from benchmarks.service import Service, Timing

_FEW = 1000


def measure(effort: Effort) -> list[Figure]:
    return follow_many(effort, effort.pick(100_000, 10_000), effort.pick(15, 2), memory_growth=1.2)


def follow_many(
    effort: Effort, runs: int, interval: int, *, memory_growth: float, grown: bool = False
) -> list[Figure]:
    def percent_on_time(timing: Timing) -> float:
        return 100 * share_on_time(timing.gaps, timing.waits, runs=runs, limit=1.2 * interval)

    on_time = Figure("polls within 1.2x of the interval", "%", [], at_least(99))
    on_time.note = f"{runs:,} jobs, every {interval} s"
    lateness = Figure("gap / interval, 99th percentile", "x", [])
    calls = Figure("service calls for a round", "calls", [], note="a round is one poll of every run")
    memory = Figure(f"the worker's memory at {runs:,} jobs", "MiB", [])
    baseline = Figure(f"the worker's memory at {_FEW:,} jobs", "MiB", [])
    windows: list[Usage] = []
    # The small fleet is nearly idle, so it runs alongside, and both workers are of one age.
    with (
        Service() as service,
        Service() as quiet_service,
        Fleet(service, "pai-dlc", interval=interval, grown=grown) as fleet,
        Fleet(quiet_service, "pai-dlc", interval=interval, grown=grown) as small,
    ):
        empty = fleet.redis.info("memory")["used_memory"]
        with ScriptWatch(fleet.redis) as scripts:
            small.follow(_FEW, spread=False)
            fleet.follow(runs)
            fleet.grow_up()
            await_polls(fleet, service, runs)
            await_polls(small, quiet_service, _FEW)
            arrival = service.timing()
            calls_before = arrival.calls
            for _ in range(effort.repeats):
                windows += watch(fleet, service, seconds=interval, repeats=1)
                timing = service.timing()
                on_time.samples.append(percent_on_time(timing))
                lateness.samples.append(quantiles(timing.gaps, n=100)[-1] / interval)
                rounds = rounds_covered(timing.gaps, runs=runs, interval=interval)
                calls.samples.append((timing.calls - calls_before) / rounds)
                calls_before = timing.calls
                memory.samples.append(fleet.memory("worker") / 2**20)
                baseline.samples.append(small.memory("worker") / 2**20)
        longest = scripts.longest(at_most(20))
        fleet.redis.slowlog_reset()
        stored = (fleet.redis.info("memory")["used_memory"] - empty) / runs / 1024
    capacity = [1000 * interval / window.ms_a_poll("store") for window in windows]
    # The median would hide these, when the runs' first polls and their events add to the load.
    first = min(on_time.samples[0], percent_on_time(arrival) if arrival.gaps else 100)
    return [
        on_time,
        Figure("the same in the first round", "%", [first], at_least(99)),
        lateness,
        calls,
        memory,
        baseline,
        ratio(f"memory at {runs:,} / at {_FEW:,}", memory, baseline, at_most(memory_growth)),
        Figure("Redis' memory for an attached job", "KiB", [stored], at_most(2), "by `used_memory`"),
        *longest,
        Figure("the worker's CPU", "cores", [window.cores("worker") for window in windows]),
        Figure("Redis' CPU", "cores", [window.cores("store") for window in windows]),
        Figure("jobs that would fill Redis' core", "jobs", capacity, note=f"at a {interval} s interval"),
    ]
