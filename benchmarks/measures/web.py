"""The web console at ten times the stored jobs, and open waits"""

import json
from contextlib import ExitStack, closing
from statistics import median

from benchmarks.console import Console, call, receive, send
from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_most, paired_ratio
from benchmarks.fleet import CONNECTION, Fleet
from benchmarks.processes import Failed
from benchmarks.scripts import redis_cpu
from benchmarks.service import Service
from jobworker.engine import Engine
from jobworker.job import State

_PAGES = {
    "the overview": "/",
    "the first page of jobs": "/jobs",
    "the first page of the API": "/api/v1/jobs",
    "a waiting job's page": "/jobs/{job}",
    "the schedules": "/schedules",
    "the audit trail": "/audit",
    "a sink's dead letters": "/sinks/hook",
    "the strays": "/strays",
    "the limits in the API": "/api/v1/limits",
}
_JOBS_A_BATCH, _WAITS, _DEAD_LETTERS = 10_000, 200, 100
# Checks of tokens share a pool of 16 threads, and calls to Redis another. One more hears of all changes.
_SHARED_THREADS = 33


def measure(effort: Effort) -> list[Figure]:
    few = effort.pick(20_000, 1000)
    with Service() as service, _Console(service, few) as small, _Console(service, 10 * few) as large:
        figures = []
        for name, path in _PAGES.items():
            repeats, times = range(effort.pick(7, 1) + 1), effort.pick(100, 30)
            _warm_up, *pairs = [(large.cpu_ms(path, times), small.cpu_ms(path, times)) for _ in repeats]
            figures.append(paired_ratio(f"{name}, at {10 * few:,} / at {few:,}", pairs, at_most(1.3)))
            with_many, with_few = map(median, zip(*pairs, strict=True))
            figures[-1].note = f"from {with_few:.3g} to {with_many:.3g} ms of CPU"
    with Service() as service, _Console(service, 0) as idle:
        threads = [idle.threads_for_waits()]
    label = f"threads added by {_WAITS} open waits"
    return [
        *figures,
        Figure(label, "threads", threads, at_most(_SHARED_THREADS), "shared by any number of waits"),
    ]


class _Console(Fleet):
    """A tenth of its jobs have timed out, so that the overview has failures to show. The rest are queued.

    The audit trail has an entry for every tenth job.
    """

    def __init__(self, service: Service, jobs: int) -> None:
        super().__init__(service, "pai-dlc", workers=0, sink={})
        nightly = {"cron": "0 2 1 1 *", "connection": CONNECTION, "spec": self.spec}
        self._config["schedules"] = {"nightly": nightly}
        self._jobs = jobs

    def set_up(self) -> None:
        super().set_up()
        failed = self._jobs // 10
        self.client.submit_many(CONNECTION, [self.spec] * failed, deadline=0.001)
        with closing(Engine(self.client.config, self.client.store)) as engine:
            while self.client.stats().connections[0].jobs[State.TIMED_OUT] < failed:
                engine.sweep()
            engine.kick()  # From here on, changes wait for the sink.
        for stored in range(failed, self._jobs, _JOBS_A_BATCH):
            self.submit_many(min(_JOBS_A_BATCH, self._jobs - stored))
        self._job = self.client.submit(CONNECTION, self.spec).id
        for _ in range(_DEAD_LETTERS):
            self.client.skip("hook")
        for _ in range(failed):
            self.client.set_limit(CONNECTION, 0)
        self.until("the AOF's rewrite", lambda: not self.redis.info("persistence")["aof_rewrite_in_progress"])
        self._console = Console(self)

    def cpu_ms(self, path: str, times: int) -> float:
        """For one request, in the server and in Redis."""
        before = self.cpu()["web"] + redis_cpu(self.redis)
        with self._console.connect() as connection:
            for _ in range(times):
                call(connection, f"GET {path.format(job=self._job)}")
        return 1000 * (self.cpu()["web"] + redis_cpu(self.redis) - before) / times

    def threads_for_waits(self) -> int:
        """The most threads that the server gains, from the first wait until every one is answered."""
        jobs = self.client.submit_many(CONNECTION, [self.spec] * _WAITS)
        [server] = self._family("web")
        counts = [server.num_threads()]

        def all_are_open() -> bool:
            counts.append(server.num_threads())
            return len(self.redis.pubsub_channels()) >= _WAITS

        with ExitStack() as stack:
            connections = [stack.enter_context(self._console.connect()) for _ in jobs]
            for job, connection in zip(jobs, connections, strict=True):
                send(connection, f"GET /api/v1/jobs/{job.id}?wait=60")
            self.until("every wait to be open", all_are_open)
            self.client.cancel_many(jobs)
            for connection in connections:
                if json.loads(receive(connection))["state"] != State.CANCELLED:
                    raise Failed("a wait was answered before its job had ended")
                counts.append(server.num_threads())
        return max(counts) - counts[0]
