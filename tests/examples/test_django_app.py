import os
import subprocess
import sys
from pathlib import Path

import requests

from jobworker.processes import JOBWORKER
from jobworker.simulators.ports import free_port
from tests.support.ports import closed_port
from tests.support.waiting import eventually

DJANGO_APP = Path(__file__).parents[2] / "examples/django-app"
MANAGE = (sys.executable, DJANGO_APP / "manage.py")


def test_a_commit_submits_a_rollback_does_not_and_on_end_updates_the_row(fleet, databricks):
    address = f"127.0.0.1:{free_port()}"
    fleet.connect("etl", databricks)
    fleet.environment = {
        "PYTHONPATH": os.pathsep.join([str(DJANGO_APP), *filter(None, [os.environ.get("PYTHONPATH")])]),
        "PYTHONUNBUFFERED": "1",
        "REDIS_URL": fleet.server.url,
    }
    assert fleet.run(*MANAGE, "migrate").popen.wait(60) == 0
    web = fleet.run(*MANAGE, "runserver", "--noreload", address)
    fleet.run(*JOBWORKER, "worker")
    fleet.worker("-Q", "default,reports", "--concurrency=1", app="shop")
    web.await_line("Quit the server")
    reports = f"http://{address}/reports"

    def ask(*days):
        return requests.post(reports, {"day": days}, timeout=30).status_code

    assert ask("2026-01-31") == 202
    assert ask("2026-01-30", "2026-01-31") == 409
    [job] = fleet.client.list()
    assert job.spec["job_parameters"] == {"day": "2026-01-31"}

    eventually(lambda: requests.get(reports, timeout=30).json() == {"2026-01-31": "succeeded"}, timeout=60)
    assert len(databricks.runs) == 1


def test_its_own_tests_pass_with_no_server():
    with closed_port() as address:
        environment = {**os.environ, "REDIS_URL": f"redis://{address}/0"}
        run = subprocess.run(
            [*MANAGE, "test"], cwd=DJANGO_APP, env=environment, capture_output=True, text=True
        )
    assert run.returncode == 0, run.stderr
    assert "Ran 3 tests" in run.stderr
