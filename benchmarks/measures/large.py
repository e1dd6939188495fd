"""CPU and memory for runs that end with a large log or large outputs"""

from contextlib import ExitStack
from functools import partial
from statistics import median

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_most, paired_ratio, ratio
from benchmarks.fleet import CONNECTION, Fleet
from benchmarks.processes import ROOT, Failed
from benchmarks.service import Service
from benchmarks.versions import Version, released_source

_AT_ONCE = 20
_RELEASED = "3e2ee97"


def measure(effort: Effort) -> list[Figure]:
    log, outputs = effort.pick(30, 3), 2
    return [
        *_endings(effort, f"a {log} MB log", "the last line", log_bytes=log * 10**6),
        *_endings(effort, f"{outputs} MB of short outputs", "truncated", output_bytes=outputs * 10**6),
        _beside_released(effort, outputs),
    ]


def _beside_released(effort: Effort, megabytes: int) -> Figure:
    def ms_a_job(version: Version, jobs: int = 5) -> float:
        before = sum(version.cpu().values())
        for _ in range(jobs):
            stored = outputs_in(version)
            version.produce("submit", [version.spec])
            version.until("a job's outputs", partial(has_more_outputs, version, stored))
        return 1000 * (sum(version.cpu().values()) - before) / jobs

    def has_more_outputs(version: Version, stored: int) -> bool:
        return outputs_in(version) > stored

    def outputs_in(version: Version) -> int:
        return len(version.redis.keys("jobworker:default:outputs:*"))

    with released_source(_RELEASED) as released, ExitStack() as stack:
        versions = []
        for source in (ROOT, released):
            service = stack.enter_context(Service(polls_to_end=1, output_bytes=megabytes * 10**6))
            version = Version(source, service, "beast", interval=0.2)
            versions.append(stack.enter_context(version))
            ms_a_job(version, 1)
        pairs = [(ms_a_job(versions[0]), ms_a_job(versions[1])) for _ in range(effort.repeats)]
    figure = paired_ratio(f"{megabytes} MB of short outputs, now / at {_RELEASED}", pairs, at_most(0.2))
    now, then = map(median, zip(*pairs, strict=True))
    figure.note = f"from {then:.3g} to {now:.3g} ms"
    return figure


def _endings(effort: Effort, what: str, expected: str, **sizes: int) -> list[Figure]:
    with Service(polls_to_end=1, **sizes) as service, Fleet(service, "beast", interval=0.2) as fleet:

        def ms_a_job(at_once: int, rounds: int) -> float:
            before = sum(fleet.cpu().values())
            for _ in range(rounds):
                for job in fleet.client.submit_many(CONNECTION, [fleet.spec] * at_once):
                    if expected not in f"{job.wait(timeout=180).error} {job.outputs()}":
                        raise Failed(f"a job with {what} ended as {job.state}: {job.error}")
            return 1000 * (sum(fleet.cpu().values()) - before) / (at_once * rounds)

        ms_a_job(1, 1)
        # A process's CPU is counted in hundredths of a second, too coarse for a single job.
        alone = Figure(f"{what}, alone", "ms", [ms_a_job(1, 5) for _ in range(effort.repeats)])
        samples = [ms_a_job(_AT_ONCE, 1) for _ in range(effort.repeats)]
        together = Figure(f"{what}, {_AT_ONCE} at once", "ms", samples, note="for each")
        peak = fleet.peak_memory("worker") / 2**20
    return [
        alone,
        together,
        ratio(f"{what}: at once / alone", together, alone, at_most(1.5)),
        Figure(f"{what}: the worker's peak memory", "MiB", [peak], at_most(400)),
    ]
