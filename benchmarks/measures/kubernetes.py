"""From a Kubernetes Job's end to its job's, and the calls that this takes"""

import random
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_most, ratio
from benchmarks.fleet import CONNECTION, Fleet
from benchmarks.processes import Failed
from jobworker import Job
from jobworker.simulators.kubernetes import KubernetesSimulator
from jobworker.simulators.service import FOREVER, Plan

_RUNS, _ENDINGS, _INTERVAL = 500, 30, 15
_ALL_BUT_WATCH = {"verbs": ["create", "get", "list", "patch"], "resources": ["jobs", "pods", "events"]}


class _Workers(Fleet):
    def __init__(self, cluster: KubernetesSimulator) -> None:
        # The rate limit is raised only so that the runs start sooner.
        self._config = {"connections": {CONNECTION: cluster.settings() | {"rate_limit": 200}}}
        self._workers, self._results = 2, False


def measure(effort: Effort) -> list[Figure]:
    with KubernetesSimulator() as cluster, _Workers(cluster) as fleet:
        cluster.plan, client = Plan(duration=FOREVER), fleet.client
        jobs = client.submit_many(CONNECTION, [cluster.spec("bench")] * _RUNS)
        fleet.until("the runs", lambda: len(client.list(state="running", limit=None)) == _RUNS, glance=1)
        time.sleep(2 * _INTERVAL)  # A new run is polled sooner.
        first = len(cluster.calls)
        time.sleep(_INTERVAL)
        kinds = [call.kind for call in cluster.calls[first:]]
        random.shuffle(jobs)
        watched = [_seconds_to_notice(cluster, jobs, within=5) for _ in range(effort.repeats)]
        cluster.grant([_ALL_BUT_WATCH])
        polled = _seconds_to_notice(cluster, jobs, within=_INTERVAL)
    usual = Figure(f"the median, among {_RUNS} runs", "s", list(map(median, watched)))
    without = Figure("the median without the right to watch", "s", [median(polled)])
    return [
        usual,
        Figure("the longest", "s", list(map(max, watched)), at_most(2)),
        without,
        ratio("without / with", without, usual),
        Figure("watches, by two workers", "calls/s", [kinds.count("watch") / _INTERVAL], at_most(1.1)),
        Figure("all calls, while none ends", "calls/s", [len(kinds) / _INTERVAL]),
    ]


def _seconds_to_notice(cluster: KubernetesSimulator, jobs: list[Job], *, within: float) -> Sequence[float]:
    """Ends some of the runs, at random moments `within` so many seconds."""

    def end(job: Job) -> float:
        time.sleep(random.uniform(0, within))
        run = cluster.runs[str(job.refresh().remote_id)]
        run.finish()
        if job.wait(60).state != "succeeded":
            raise Failed(f"a job is {job.state}")
        return time.monotonic() - run.ends

    with ThreadPoolExecutor(_ENDINGS) as threads:
        return list(threads.map(end, [jobs.pop() for _ in range(_ENDINGS)]))
