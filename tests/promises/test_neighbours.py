"""A fault stays with its owner: real workers go on with the healthy jobs beside the bad ones."""

import signal

import pytest

from jobworker.simulators.service import FOREVER, Plan
from tests.support.waiting import eventually

# Twice as many as a connection that backs off has probes, so that they could take them all.
BAD_JOBS = 16

HANGING_PLUGIN = """
import threading
from pathlib import Path

from jobworker.backends.databricks import DatabricksBackend


class Hanging(DatabricksBackend):
    def cancel(self, run):
        if Path(f"hang-{run.id}").exists():
            threading.Event().wait()
        return super().cancel(run)
"""


def calls_about(service, kind, text):
    return sum(call.kind == kind and call.holds(text) for call in list(service.calls))


def states_told(receiver, job):
    """In order, without repeats."""
    told = {
        event["id"]: event["data"]["state"] for event in list(receiver.events) if event["subject"] == job.id
    }
    return list(told.values())


@pytest.mark.slow
def test_healthy_jobs_run_on_beside_poison_creates_polls_and_an_event(fleet, beast, receiver):
    fleet.connect("etl", beast)
    fleet.sink("ops", receiver)
    beast.plan = Plan(duration=FOREVER)
    client = fleet.client

    def holds_the_poison_event(call):
        return any(
            (event["data"]["key"], event["data"]["state"]) == ("untold", "starting") for event in call.json()
        )

    beast.inject("server_error", on="create", times=None, only="unborn")
    receiver.inject("server_error", times=None, only=holds_the_poison_event)
    unseen = []
    for number in range(BAD_JOBS):
        run = beast.add_run(f"unseen-{number}-run", "unseen", None, {})
        unseen.append(client.attach("etl", run.id))
    beast.inject("server_error", on="status", times=None, only="unseen")
    unborn = client.submit_many("etl", [beast.spec("unborn")] * BAD_JOBS)
    untold = client.submit("etl", beast.spec("untold"), key="untold")
    fleet.worker()
    fleet.worker()
    eventually(lambda: all(job.refresh().stalled_reason for job in (*unborn, *unseen)))

    healthy = client.submit_many("etl", [beast.spec("healthy")] * 10)
    eventually(lambda: len(beast.runs_named("healthy")) == len(healthy))
    runs = beast.runs_named("healthy")
    beast.inject("garbled", on="status", times=None, only=runs[0].id)
    failed_before = calls_about(beast, "status", "unseen")
    eventually(lambda: all(calls_about(beast, "status", run.id) >= 20 for run in runs))
    # Were they not backing off by themselves, they would have had twenty calls each too.
    assert calls_about(beast, "status", "unseen") - failed_before < 10 * BAD_JOBS

    eventually(lambda: beast.runs_named("untold"))
    for run in (*runs, *beast.runs_named("untold")):
        run.finish()
    eventually(lambda: all("succeeded" in states_told(receiver, job) for job in (*healthy, untold)))
    for job in healthy:
        assert states_told(receiver, job) == ["queued", "submitting", "starting", "running", "succeeded"]
    [letter] = eventually(lambda: client.dead_letters("ops"))
    assert (letter.change.id, letter.change.state) == (untold.id, "starting")
    assert calls_about(beast, "create", "healthy") == len(healthy)
    assert not any(job.refresh().state.ended for job in (*unborn, *unseen))

    beast.plan = Plan()
    for run in beast.runs_named("unseen"):
        run.finish()
    beast.heal()
    assert {job.state for job in client.as_completed([*unborn, *unseen], timeout=90)} == {"succeeded"}
    assert len(beast.runs_named("unborn")) == BAD_JOBS


def test_a_cancel_that_hangs_for_ever_stops_neither_other_cancels_nor_sigterm(fleet, databricks):
    metadata = fleet.folder / "hanging-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: hanging\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[jobworker.backends]\nhanging = hanging:Hanging\n")
    (fleet.folder / "hanging.py").write_text(HANGING_PLUGIN)
    databricks.plan = Plan(duration=FOREVER)
    fleet.connect("etl", databricks, request_timeout=1)
    client = fleet.client
    fleet.config["connections"]["etl"]["kind"] = "hanging"
    worker = fleet.worker()
    stuck, *others = jobs = client.submit_many("etl", [databricks.spec("load")] * 4)
    eventually(lambda: all(job.refresh().state == "running" for job in jobs))

    hang = fleet.folder / f"hang-{stuck.remote_id}"
    hang.touch()
    stuck.cancel()
    others[0].cancel()
    assert others[0].wait(30).state == "cancelled"
    assert "could not be stopped" in eventually(lambda: stuck.refresh().stalled_reason, timeout=60)
    for job in others[1:]:
        job.cancel()
        assert job.wait(30).state == "cancelled"
    assert [run.id for run in databricks.runs.values() if not run.ended] == [stuck.remote_id]

    worker.signal(signal.SIGTERM)
    assert worker.popen.wait(60) == 0

    hang.unlink()
    fleet.worker()
    assert stuck.wait(60).state == "cancelled"
