"""The `airflow` preset on a real Airflow 3, with its scheduler and its login."""

import json
import tomllib
from contextlib import closing

import pytest

from jobworker.backends.base import Run
from jobworker.config import load_config, plugins
from tests.real.server import RealServer
from tests.support.waiting import eventually
from tests.test_docs import blocks

pytestmark = [pytest.mark.real, pytest.mark.timeout(1800)]
LOGIN = {"username": "admin", "password": "a-made-up-password"}
SERVERS = """airflow db migrate && airflow dags reserialize || exit
airflow api-server --host 127.0.0.1 & airflow scheduler --skip-serve-logs"""
DAGS = """
import time
from airflow.sdk import dag, result, task

@dag
def double():
    @result
    @task
    def answer(dag_run=None):
        return dag_run.conf["number"] * 2
    answer()

@dag
def broken():
    @task
    def load():
        raise KeyError("no such table")
    @task
    def report():
        pass
    load() >> report()

@task
def nap():
    time.sleep(900)

@task
def idle():
    pass

@dag
def slow():
    nap()

@dag
def slow_and_tidy():
    nap() >> idle() >> idle.override(task_id="tidy")().as_teardown()

double(), broken(), slow(), slow_and_tidy()
"""


class Airflow(RealServer):
    port, start_path = 8080, "/api/v2/dags/[^/]+/dagRuns"

    def __init__(self):
        files = {
            "dags/tried.py": DAGS,
            "passwords.json": json.dumps({"admin": LOGIN["password"]}),
            "login.json": json.dumps(LOGIN),
        }
        variables = {
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
            "AIRFLOW__CORE__PARALLELISM": "3",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": "passwords.json",
            "AIRFLOW__API__BASE_URL": "http://127.0.0.1:8080",
            "AIRFLOW__API_AUTH__JWT_CLI_EXPIRATION_TIME": "15",
            "AIRFLOW__API_AUTH__JWT_LEEWAY": "0",
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "300",  # Its first answer to a task is slow.
            "AIRFLOW__METRICS__STATSD_ON": "false",
            "AIRFLOW__METRICS__OTEL_ON": "false",
            "AIRFLOW__TRACES__OTEL_ON": "false",
            "SCARF_ANALYTICS": "false",
            "DO_NOT_TRACK": "1",
        }
        super().__init__("airflow", f'export AIRFLOW_HOME="$HOME"\n{SERVERS}', files, variables)

    def settings(self):
        """The manual's own table."""
        [text] = (block for block in blocks("presets", "toml") if 'kind = "airflow"' in block)
        text = text.replace("https://airflow.example.com", self.url)
        [table] = tomllib.loads(text.replace("@", f"@{self.folder}/"))["connections"].values()
        return table

    def token(self):
        return (self.ask("POST", "/auth/token", LOGIN) or {}).get("access_token")

    def get(self, target):
        return eventually(
            lambda: self.ask("GET", f"/api/v2{target}", headers={"Authorization": f"Bearer {self.token()}"})
        )

    def runs(self, dag):
        return {run["dag_run_id"]: run for run in self.get(f"/dags/{dag}/dagRuns")["dag_runs"]}

    def tasks(self, dag, job):
        tasks = self.get(f"/dags/{dag}/dagRuns/{job.remote_id}/taskInstances")["task_instances"]
        return {task["task_id"]: task["state"] for task in tasks}


@pytest.fixture(scope="module")
def airflow():
    with Airflow() as airflow:
        eventually(airflow.token, 1200, pause=1)
        yield airflow


@pytest.fixture
def client(rig, airflow):
    rig.connect("airflow", airflow, poll_interval=1, request_timeout=60)
    rig.start()
    yield rig.client
    airflow.heal()


def backend_of(table):
    return closing(
        plugins.load("backends", "airflow")(load_config({"connections": {"a": table}}).connection("a"))
    )


@pytest.fixture
def backend(airflow):
    with backend_of(airflow.settings()) as backend:
        yield backend


def ended(job):
    job.wait(timeout=300)
    return job.state


def doubling(number, **more):
    return {"dag_id": "double", "conf": {"number": number}, **more}


def test_a_success_has_its_result_and_a_late_cancel_leaves_it_alone(client, airflow, backend):
    job = client.submit("airflow", doubling(21))
    assert job.result(timeout=300) == {"answer": 42}
    assert backend.cancel(Run(job.remote_id, handle={"spec.dag_id": "double"}))
    assert airflow.runs("double")[job.remote_id]["state"] == "success"


def test_a_failure_names_its_task(client):
    job = client.submit("airflow", {"dag_id": "broken"})
    assert (ended(job), job.error) == (
        "failed",
        "the run ended as failed\nfailed tasks: 1\nfirst: load\ntry: 1",
    )


@pytest.mark.parametrize("dag", ["slow", "slow_and_tidy"])
def test_a_cancel_stops_the_task(client, airflow, backend, dag):
    job = client.submit("airflow", {"dag_id": dag})
    eventually(lambda: job.refresh().remote_id and airflow.tasks(dag, job)["nap"] == "running", 300, pause=1)
    assert backend.survey([Run(job.remote_id)])[job.remote_id].state == "running"
    job.cancel()
    assert ended(job) == "cancelled"
    assert airflow.tasks(dag, job)["nap"] == "failed"


def test_a_token_that_has_expired_is_renewed(airflow):
    table = airflow.settings()
    table["token"]["command"][-1] += "/cli"  # These have a life of their own, which is short here.
    with backend_of(table) as backend:
        backend.verify()
        header = {"Authorization": airflow.calls[-1].headers["Authorization"]}
        eventually(lambda: airflow.send("GET", "/api/v2/dags", headers=header).status == 401, 60, pause=1)
        assert backend.verify()


def test_a_lost_reply_gives_one_run(client, airflow):
    before, creates = set(airflow.runs("double")), airflow.count("create")
    airflow.inject("lost_reply", on="create")
    job = client.submit("airflow", doubling(4, logical_date="2026-01-01T00:00:00Z"))
    assert job.result(timeout=300) == {"answer": 8}
    assert airflow.count("create") >= creates + 2
    assert set(airflow.runs("double")) - before == {job.remote_id}


@pytest.mark.parametrize(("day", "loses_the_reply"), [("2026-02-01", False), ("2026-02-02", True)])
def test_a_logical_date_that_is_taken_is_not_mistaken_for_the_run(client, airflow, day, loses_the_reply):
    spec = doubling(1, logical_date=f"{day}T00:00:00Z")
    assert ended(client.submit("airflow", spec)) == "succeeded"
    before = set(airflow.runs("double"))
    if loses_the_reply:
        airflow.inject("lost_reply", on="create")
    job = client.submit("airflow", spec)
    assert (ended(job), job.remote_id) == ("failed", None)
    assert "answered 409" in job.error
    assert set(airflow.runs("double")) == before


@pytest.mark.parametrize(
    ("spec", "cause"), [({"dag_id": "nowhere"}, "'nowhere' not found"), (doubling(1, config={}), "config")]
)
def test_a_bad_spec_fails_its_job(client, spec, cause):
    job = client.submit("airflow", spec)
    assert ended(job) == "failed"
    assert cause in job.error
