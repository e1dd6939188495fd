import json

import pytest

from tests.support.fleet import CELERY

FAULTY_BACKEND = """
from jobworker.backends.databricks import DatabricksBackend

def submit(self, submission):
    raise RuntimeError(f"echo {self.settings.token.reveal()}\\nFORGED \\x1b[2J\\rFORGED\\u2028FORGED")

DatabricksBackend.submit = submit
"""
OWN_APP = "from jobworker import app"
MOUNTED_APP = """
import logging, celery, jobworker

app = celery.Celery("shop", broker={broker!r})
jobworker.mount(app)

@celery.signals.setup_logging.connect
def set_up(**_):
    logging.basicConfig(level="INFO", format="shop says %(message)s")

@celery.signals.worker_ready.connect
def greet(**_):
    logging.getLogger("shop").info("two\\nlines, %s", {token!r})
"""


@pytest.fixture
def log_a_failure(fleet, databricks):
    def run(app, *arguments):
        token = databricks.settings()["token"]
        fleet.connect("etl", databricks)
        (fleet.folder / "faulty.py").write_text(
            FAULTY_BACKEND + app.format(broker=fleet.server.url, token=token)
        )
        worker = fleet.worker(*arguments, app="faulty:app")
        job = fleet.client.submit("etl", databricks.spec("load"))
        log = worker.await_line(f"job {job.id}: submit on etl failed").log

        assert "Traceback" in log
        assert "echo [hidden]" in log
        assert token not in log
        assert "\x1b" not in log
        assert not [line for line in log.splitlines() if line.startswith("FORGED")]
        return job, log

    return run


def test_text_logs_hold_no_secret_and_no_forged_line(log_a_failure):
    job, log = log_a_failure(OWN_APP)
    assert f"job {job.id}: the backend raised an unexpected error" in log


@pytest.mark.parametrize("pool", ["threads", "prefork"])
def test_json_logs_carry_the_jobs_id(fleet, log_a_failure, pool):
    fleet.environment["JOBWORKER_LOG_FORMAT"] = "json"
    job, log = log_a_failure(OWN_APP, f"--pool={pool}", "--concurrency=2")

    records = [json.loads(line) for line in log.splitlines() if job.id in line]
    assert {record["job_id"] for record in records} == {job.id}
    assert (records[0]["level"], "RuntimeError" in records[0]["traceback"]) == ("error", True)


def test_a_mounted_app_keeps_its_own_logging(fleet, log_a_failure):
    fleet.environment["JOBWORKER_LOG_FORMAT"] = "json"
    job, log = log_a_failure(MOUNTED_APP, "--concurrency=2")
    assert f"shop says job {job.id}: " in log
    assert "shop says two\nlines, [hidden]\n" in log


def test_an_unknown_format_is_refused(fleet):
    fleet.environment["JOBWORKER_LOG_FORMAT"] = "xml"
    worker = fleet.run(*CELERY, "-A", "jobworker", "worker")
    assert worker.popen.wait(60) != 0
    assert "Set it to text or json" in worker.log
    assert "Traceback" not in worker.log
