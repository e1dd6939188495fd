import pytest
import requests

from jobworker.processes import JOBWORKER
from jobworker.simulators.service import Plan
from tests.celery.test_flower import PASSWORD, USER, Flower
from tests.support.waiting import eventually


@pytest.mark.slow
def test_a_new_flower_has_rows_for_old_failures_and_says_what_it_leaves_out(fleet, databricks, monkeypatch):
    monkeypatch.setenv("FLOWER_MAX_TASKS", "61")
    fleet.connect("etl", databricks)
    databricks.plan = Plan("failed", cause="KeyError: 'amount'")
    client, worker = fleet.client, fleet.worker()
    failed = client.submit("etl", databricks.spec("load")).wait(60)
    worker.kill()
    client.cancel_many(client.submit_many("etl", [{"job_id": 1}] * 40))
    flower = Flower(fleet, *JOBWORKER)
    notice = eventually(lambda: flower.get("/api/tasks").get("jobworker.notice"))
    assert "30 jobs or more have ended" in notice["result"]
    flower.row(failed, "FAILURE", r"failed \(FAILED\): .*KeyError: 'amount'")
    page = requests.get(f"{flower.url}/task/jobworker.notice", auth=(USER, PASSWORD), timeout=30)
    assert (page.status_code, "--max-tasks" in page.text) == (200, True)
