"""Starts each peer with its store."""

import shutil
import sys
from importlib.util import find_spec
from typing import Any

from benchmarks.peers import celery_app
from benchmarks.peers.postgres import start_postgres
from benchmarks.processes import HOST, System, listens
from benchmarks.service import Service
from benchmarks.service.replies import beast_id
from jobworker.simulators.ports import free_port


class NotInstalled(Exception):
    """An optional peer is missing."""


def _require(package: str, *programs: str) -> None:
    if not find_spec(package):
        raise NotInstalled(f"{package} is not installed; see benchmarks/requirements.txt")
    for program in programs:
        if not shutil.which(program):
            raise NotInstalled(f"{program} is not on PATH")


class PlainCelery(System):
    """A worker with threads, which cost less for a task than prefork's processes."""

    def __init__(self, service: Service, *, worker: bool = True) -> None:
        self._service, self._worker = service, worker

    def set_up(self) -> None:
        broker, _ = self.start_redis()
        self._app = celery_app.make_app(broker)
        self.cleanup.callback(self._app.close)
        if self._worker:
            celery = [sys.executable, "-m", "celery", "-A", celery_app.__name__, "-b", broker]
            options = ["--without-mingle", "--without-gossip", "--without-heartbeat"]
            # With a limit on prefetching, this pool stalls for a second whenever it has reached it.
            options += ["--pool=threads", "--concurrency=16", "--prefetch-multiplier=0"]
            self.start("worker", [*celery, "worker", *options], {"BENCH_SERVICE": self._service.url})
            self.until("Celery", lambda: self._app.control.ping(timeout=0.3, limit=1))

    def task(self, name: str) -> Any:
        return self._app.tasks[f"{celery_app.__name__}.{name}"]

    def follow(self, runs: int, interval: float) -> None:
        for number in range(runs):
            self.task("poll").apply_async((beast_id(number), interval), countdown=interval * number / runs)


class Temporal(System):
    """The development server, in memory, and one worker."""

    def __init__(self, service: Service) -> None:
        _require("temporalio", "temporal")
        self._service = service

    def set_up(self) -> None:
        self._port = free_port()
        server = ["temporal", "server", "start-dev", "--headless", "--ip", HOST, "--port", str(self._port)]
        offline = ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
        self.start("store", [*server, *offline], {"TEMPORAL_VERSION_CHECK_DISABLED": "true"})
        log = self.folder / "store.log"
        self.until("Temporal", lambda: listens(self._port) and f":{self._port}" in log.read_text())

    def follow(self, runs: int, interval: float) -> None:
        arguments = [f"{HOST}:{self._port}", str(runs), str(interval)]
        command = [sys.executable, "-m", "benchmarks.peers.temporal_app", *arguments]
        self.start("worker", command, {"BENCH_SERVICE": self._service.url})


class Dbos(System):
    """One process, on a Postgres of its own."""

    def __init__(self, service: Service) -> None:
        _require("dbos", "initdb", "postgres")
        self._service = service

    def set_up(self) -> None:
        self._port = start_postgres(self)

    def follow(self, runs: int, interval: float) -> None:
        database = f"postgresql://bench@{HOST}:{self._port}/bench"
        command = [sys.executable, "-m", "benchmarks.peers.dbos_app", database, str(runs), str(interval)]
        self.start("worker", command, {"BENCH_SERVICE": self._service.url})
