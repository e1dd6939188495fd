"""Prefect, Airflow and Dagster, each in the environment that `make bench` makes for it."""

import json
import shutil
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

import requests

from benchmarks.orchestrators.apps.work import PARALLELISM, Workflow
from benchmarks.orchestrators.base import Orchestrator
from benchmarks.peers.postgres import require_postgres, start_postgres
from benchmarks.processes import HOST, ROOT, Skipped, listens
from jobworker.job import Json
from jobworker.simulators.ports import free_port

_APPS = Path(__file__).with_name("apps")
_GLANCE = 1  # Asking costs the server CPU. The times come from its own record, so this is in none of them.
_STALL = 300


class _Peer(Orchestrator):
    tool: str

    def __init__(self) -> None:
        if not (ROOT / ".tools" / self.tool / ".installed").exists():
            raise Skipped(f"{self.tool} is not installed. `make bench` installs it")
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}"

    def program(self, name: str) -> str:
        return str(ROOT / ".tools" / self.tool / "bin" / name)

    def start_server(self, command: list[str]) -> None:
        self.launch("server", [*command, "--host", HOST, "--port", str(self.port)])
        self.until("the server", lambda: listens(self.port))

    def ask(self, method: str, path: str, body: Json | None = None, **headers: str) -> Any:
        reply = requests.request(method, self.url + path, json=body, headers=headers, timeout=120)
        if not reply.ok:
            raise self.failure(f"{method} {path} got {reply.status_code}: {reply.text}")
        return reply.json()


class Prefect(_Peer):
    tool = "prefect"

    def set_up(self) -> None:
        self.variables = {
            "PREFECT_API_URL": f"{self.url}/api",
            "PREFECT_LOGGING_LEVEL": "WARNING",
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
            # It rounds this down, and spins at 0.
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
            "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "100",
            "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
            "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
            "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
        }
        self.start_caller(self.program("python"), "prefect_app")
        self.start_server([self.program("prefect"), "server", "start", "--no-ui"])
        self._steps = 0

    def run(self, workflow: Workflow) -> float:
        seconds = self.call(workflow)
        # A flow ends before the server has heard of its tasks.
        self._steps += workflow.steps
        completed = {"task_runs": {"state": {"type": {"any_": ["COMPLETED"]}}}}
        self.until(
            "the record of the tasks",
            lambda: self.ask("POST", "/api/task_runs/count", completed) == self._steps,
            glance=0.5,
        )
        return seconds


class _PeerOnPostgres(_Peer):
    slow = True

    def __init__(self) -> None:
        super().__init__()
        require_postgres()

    def start_database(self) -> str:
        """It does not wait for the disk at each commit, since Redis does not either."""
        return f"postgresql+psycopg2://bench@{HOST}:{start_postgres(self, 'synchronous_commit=off')}/postgres"

    def await_end(self, has_ended: Callable[[], object]) -> None:
        """However long that takes, provided that steps go on running."""
        while not has_ended():
            time.sleep(_GLANCE)
            if time.time() - self.ledger.stat().st_mtime > _STALL:
                raise self.failure(f"no step has run for {_STALL} s")


class Airflow(_PeerOnPostgres):
    tool = "airflow"

    def set_up(self) -> None:
        (self.folder / "dags").mkdir()
        shutil.copy(_APPS / "airflow_app.py", self.folder / "dags")
        self.variables = {
            "AIRFLOW_HOME": str(self.folder),
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": self.start_database(),
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__API__WORKERS": "1",
            "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
            "AIRFLOW__CORE__PARALLELISM": str(PARALLELISM),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "true",
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.05",
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "120",  # Its first answer to a task is slow.
            "AIRFLOW__LOGGING__LOGGING_LEVEL": "WARNING",
            "AIRFLOW__METRICS__STATSD_ON": "false",
            "AIRFLOW__METRICS__OTEL_ON": "false",
            "AIRFLOW__TRACES__OTEL_ON": "false",
            "SCARF_ANALYTICS": "false",
        }
        airflow = self.program("airflow")
        self.prepare([airflow, "db", "migrate"])
        self.prepare([airflow, "dags", "reserialize"])
        self.launch("scheduler", [airflow, "scheduler", "--skip-serve-logs"])
        self.start_server([airflow, "api-server"])
        self._token = self.ask("GET", "/auth/token")["access_token"]

    def run(self, workflow: Workflow) -> float:
        runs, login = f"/api/v2/dags/{workflow.name}/dagRuns", {"Authorization": f"Bearer {self._token}"}
        began = time.time()
        path = f"{runs}/{self.ask('POST', runs, {'logical_date': None}, **login)['dag_run_id']}"
        self.await_end(lambda: self.ask("GET", path, **login)["end_date"])
        run = self.ask("GET", path, **login)
        if run["state"] != "success":
            raise self.failure(f"{workflow.name} is {run['state']}")
        return datetime.fromisoformat(run["end_date"]).timestamp() - began


_MODULE = f"{__package__}.apps.dagster_app"
# What each step would otherwise import for itself, which is most of its CPU.
_PRELOADED = [
    _MODULE,
    "dagster_postgres",
    "dagster._core.secrets.env_file",
    "dagster._core.workspace.autodiscovery",
    "upath.implementations.local",
]
_LAUNCH = """mutation($run: ExecutionParams!) {
    launchRun(executionParams: $run) {
        __typename ... on LaunchRunSuccess { run { id } } ... on Error { message } } }"""
_READ = "query($id: ID!) { runOrError(runId: $id) { ... on Run { status endTime } } }"


class Dagster(_PeerOnPostgres):
    """With its default executor, which has a process for each step."""

    tool = "dagster"
    executor: ClassVar[Json] = {
        "multiprocess": {
            "max_concurrent": PARALLELISM,
            "start_method": {"forkserver": {"preload_modules": _PRELOADED}},
        }
    }

    def set_up(self) -> None:
        self.variables = {"DAGSTER_HOME": str(self.folder), "DAGSTER_DISABLE_TELEMETRY": "1"}
        instance = {
            "storage": {"postgres": {"postgres_url": self.start_database()}},
            # With no queue of runs, it needs no daemon.
            "run_coordinator": {"module": "dagster._core.run_coordinator", "class": "DefaultRunCoordinator"},
            "compute_logs": {
                "module": "dagster._core.storage.noop_compute_log_manager",
                "class": "NoOpComputeLogManager",
            },
            "telemetry": {"enabled": False},
        }
        (self.folder / "dagster.yaml").write_text(json.dumps(instance))
        self.start_server([self.program("dagster-webserver"), "--module-name", _MODULE])

    def run(self, workflow: Workflow) -> float:
        job = {
            "repositoryLocationName": _MODULE,
            "repositoryName": "__repository__",
            "jobName": workflow.name,
        }
        config = {
            "execution": {"config": self.executor},
            "loggers": {"console": {"config": {"log_level": "WARNING"}}},
        }
        began = time.time()
        launch = self._query(_LAUNCH, run={"selector": job, "runConfigData": config})["launchRun"]
        if "run" not in launch:
            raise self.failure(f"{workflow.name} was refused: {launch}")

        def read() -> Any:
            return self._query(_READ, id=launch["run"]["id"])["runOrError"]

        self.await_end(lambda: read()["endTime"])
        if (run := read())["status"] != "SUCCESS":
            raise self.failure(f"{workflow.name} is {run['status']}")
        return float(run["endTime"]) - began

    def _query(self, query: str, **variables: object) -> Any:
        return self.ask("POST", "/graphql", {"query": query, "variables": variables})["data"]


class DagsterInProcess(Dagster):
    """A run's steps share one process, and run one at a time."""

    executor: ClassVar[Json] = {"in_process": {}}
