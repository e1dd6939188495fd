import sys
import tomllib
from pathlib import Path

import requests

from jobworker.simulators.ports import free_port
from tests.support.waiting import eventually

WEB_APP = Path(__file__).parents[2] / "examples/web-app"


def test_a_request_starts_one_run_and_the_webhook_tells_of_its_end(fleet, databricks):
    port = free_port()
    site = f"http://127.0.0.1:{port}"
    sink = tomllib.loads((WEB_APP / "jobworker.toml").read_text())["sinks"]["reports"]
    fleet.config["sinks"]["reports"] = sink | {"url": sink["url"].replace(":5000", f":{port}")}
    fleet.connect("etl", databricks)
    fleet.environment = {
        "PYTHONPATH": str(WEB_APP),
        "REDIS_URL": fleet.server.url,
        "REPORTS_WEBHOOK_SECRET": "whsec_" + "c2VjcmV0" * 4,
    }
    web = fleet.run(sys.executable, "-m", "flask", "--app=reports", "run", f"--port={port}")
    web.await_line("Running on")

    report = f"{site}/reports/2026-01-31"
    first, second = (requests.post(report, timeout=30) for _ in range(2))
    assert (first.status_code, first.json()) == (202, second.json())

    unsigned = [{"data": {"name": "Daily report", "key": "2026-01-31", "state": "failed"}}]
    assert requests.post(f"{site}/hooks/jobs", json=unsigned, timeout=30).status_code == 401
    assert requests.get(report, timeout=30).status_code == 404

    fleet.worker("--beat", "--concurrency=2", app="reports.celery")
    assert eventually(lambda: requests.get(report, timeout=30), timeout=60).json() == {"state": "succeeded"}
    assert len(databricks.runs) == 1
