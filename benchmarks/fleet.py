"""jobworker as it is deployed: Redis, beat and default workers, with one connection."""

import secrets
import time
from collections.abc import Sequence

from benchmarks.processes import System
from benchmarks.service import Service, replies
from benchmarks.specs import SPECS
from jobworker import Client
from jobworker.demo.tables import toml_table
from jobworker.job import Json
from jobworker.processes import JOBWORKER
from jobworker.store.jobs import NewJob
from jobworker.store.scripts import milliseconds

CONNECTION = "bench"

_NO_LIMITS = {"rate_limit": 1_000_000, "max_active": 10_000_000}
_CREDENTIALS: dict[str, Json] = {
    "beast": {},
    "databricks": {"token": "made-up-token"},
    "pai-dlc": {"workspace_id": "1", "access_key_id": "made-up-id", "access_key_secret": "made-up-secret"},
}
_REMOTE_IDS = {"beast": replies.beast_id, "pai-dlc": replies.dlc_id}
_ARRIVALS = 50
_GROWN_AT = 2  # intervals


class _AttachedRun(NewJob):
    submitted_at: int | None = None


class Fleet(System):
    """`sink` has the settings of a webhook, if there is to be one. With `results`, Celery keeps them.

    With `grown`, the runs that it follows are dated back, so that they are old enough from the start.
    """

    def __init__(
        self,
        service: Service,
        kind: str,
        *,
        interval: float = 15,
        workers: int = 1,
        sink: Json | None = None,
        results: bool = False,
        grown: bool = False,
    ) -> None:
        self.spec, self._grown = SPECS[kind], grown
        self._kind, self._interval, self._workers, self._results = kind, interval, workers, results
        connection = {"kind": kind, "url": service.url, "poll_interval": interval}
        if service.ca_file:
            connection["ca_file"] = service.ca_file
        self._config: Json = {"connections": {CONNECTION: connection | _NO_LIMITS | _CREDENTIALS[kind]}}
        if sink is not None:
            self._config["sinks"] = {"hook": {"kind": "webhook", "url": f"{service.url}/hook", **sink}}

    def configure(self) -> None:
        self.redis_url, self.redis = self.start_redis()
        self._config["redis_url"] = self.redis_url
        if self._results:
            self._config["result_backend"] = self.redis_url
        (self.folder / "jobworker.toml").write_text(toml_table(None, self._config))

    def set_up(self) -> None:
        self.configure()
        self.client = self.cleanup.enter_context(Client(self._config))
        if self._workers:
            self.start("beat", [*JOBWORKER, "beat"])
            for _ in range(self._workers):
                self.add_worker()
            self.until("beat", lambda: self.client.stats().beat_sending)

    def add_worker(self) -> None:
        before = len(self.client.stats().workers)
        self.start("worker", [*JOBWORKER, "worker"])
        log = self.folder / "worker.log"
        self.until("a worker", lambda: log.read_text().count(" ready.") > before)

    def submit_many(self, count: int, *, delay: float = 0) -> None:
        self.client.submit_many(CONNECTION, [self.spec] * count, delay=delay)

    def follow(self, runs: int, *, spread: bool = True, already: int = 0) -> None:
        """Attach runs up to this many, over one interval so that they do not all fall due together."""
        began = time.monotonic()
        for arrival in range(_ARRIVALS):
            if spread:
                time.sleep(max(began + self._interval * arrival / _ARRIVALS - time.monotonic(), 0))
            numbers = range(already + arrival, runs, _ARRIVALS)
            self._attach([_REMOTE_IDS[self._kind](number) for number in numbers])

    def grow_up(self) -> None:
        """Wait until the newest run is old enough to be polled only once an interval."""
        if not self._grown:
            time.sleep(_GROWN_AT * self._interval)

    def _attach(self, remote_ids: Sequence[str]) -> None:
        self._attach_to(CONNECTION, remote_ids)

    def _attach_to(self, connection: str, remote_ids: Sequence[str]) -> None:
        # What `Client.attach` stores, many at a time.
        endpoint = self.client.config.connection(connection).endpoint
        began = milliseconds(time.time() - _GROWN_AT * self._interval) if self._grown else None
        jobs = [
            _AttachedRun(secrets.token_hex(10), endpoint=endpoint, remote_id=run, submitted_at=began)
            for run in remote_ids
        ]
        self.client.store.jobs.create(connection, [(job, [b"{}"]) for job in jobs])
