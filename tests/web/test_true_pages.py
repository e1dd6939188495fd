"""What a page says is true, and a slip leaves a way on."""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest

from jobworker.backends.databricks import DatabricksBackend
from jobworker.errors import Unavailable
from jobworker.simulators.service import FOREVER, Plan
from jobworker.store.stats import WorkerStats
from tests.support.waiting import eventually
from tests.web.test_pages import SPEC, Page, log_batches, send, workflow


def test_a_typed_time_is_in_the_pages_zone_and_is_shared_with_its_offset(rig, site, monkeypatch):
    job = rig.client.submit("etl", SPEC)
    soon = (datetime.now(UTC) + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%S")
    for path in ("/jobs", "/workflows", "/report", "/report.csv", "/audit"):
        reply = site.get(f"{path}?since={soon}", cookies={"zone": "Asia/Tokyo"})
        assert reply.headers["Location"] == f"{path}?{urlencode({'since': soon + '+09:00'})}"
    assert Page(site, f"/jobs?since={soon}%2B09:00", cookies={"zone": "America/Lima"}).jobs == [job.id]
    without_javascript = Page(site, f"/jobs?since={soon}")
    assert (without_javascript.jobs, without_javascript.all("value", name="since")) == (
        [],
        [soon.replace("T", " ")],
    )
    assert site.get("/report", cookies={"zone": "../../etc"}).ok


def test_the_report_fills_in_no_span_and_lists_its_labels(rig, site):
    rig.client.submit("etl", SPEC, labels={"team": "data"})
    page = Page(site, "/report")
    assert page.all("value", name="since") == [""]
    assert "/report?by=label%3Ateam" in page.all("href")
    assert "are left out, whenever they ended" in Page(site, "/report?since=1h&ended_since=7d").text
    assert site.get("/report.csv?since=soon").headers["Location"] == "/report?since=soon"


def test_with_no_worker_no_page_passes_an_old_state_off_as_present(rig, site, databricks):
    databricks.plan = Plan(duration=FOREVER)
    engine = rig.start()
    flow = rig.client.submit_workflow(workflow({"a": []}, spec=databricks.spec("load")))
    running = flow.jobs["a"]
    eventually(lambda: running.refresh().state == "running")
    rig.retire(engine)
    queued = rig.client.submit("etl", SPEC)
    paths = ("/jobs", f"/jobs/{running.id}", f"/workflows/{flow.id}")
    for path in paths:
        text = Page(site, path).text
        assert ("No worker is alive" in text, "running when last seen" in text) == (True, True), path
    for path in ("/jobs", f"/jobs/{queued.id}"):
        text = Page(site, path).text
        assert ("aits for a worker" in text, "its turn" in text) == (True, False), path

    rig.store.monitor.heartbeat(WorkerStats(name="w", host="h", pid=1, connections=["ml"]), 60)
    assert "No live worker has this connection" in Page(site, f"/jobs/{queued.id}").text
    rig.store.monitor.heartbeat(WorkerStats(name="w", host="h", pid=1, connections=["etl"]), 60)
    assert "Waits for its turn" in Page(site, f"/jobs/{queued.id}").text
    assert not any("worker is" in Page(site, path).text for path in paths)


def test_a_followed_log_says_while_it_cannot_be_read_and_has_no_colour_codes(
    rig, site, databricks, monkeypatch, caplog
):
    def unavailable(*_):
        raise Unavailable("the service is down")

    databricks.plan = Plan(duration=FOREVER, log=("\x1b[1;31mERROR\x1b[0m\x1b[K disk",))
    rig.start()
    job = rig.client.submit("etl", databricks.spec("load"))
    eventually(lambda: job.refresh().state == "running")
    with monkeypatch.context() as patch:
        patch.setattr(DatabricksBackend, "logs", unavailable)
        batches = log_batches(site, job)
        assert any(next(batches).get("setback") == "the service is down" for _ in range(20))
    assert caplog.text.count("the service is down") == 1
    assert next(batch for batch in batches if batch["lines"])["lines"] == ["ERROR disk"] == list(job.logs())
    assert not next(batches)["setback"]


def test_the_log_of_the_attempt_before_a_queued_retry_has_ended(rig, site, databricks):
    databricks.plan = Plan("failed", cause="\x1b[31mKeyError\x1b[0m")
    rig.start()
    job = rig.client.submit("etl", databricks.spec("load"), retries=1, retry_delay="1h")
    eventually(lambda: (job.refresh().attempt, job.state) == (1, "queued"))
    text = Page(site, f"/jobs/{job.id}").text
    assert ("Log of attempt 1" in text, "KeyError" in text, "x1b" in text) == (True, True, False)
    assert list(log_batches(site, job))[-1]["ended"]


@pytest.mark.parametrize("path", ["/jobs", "/workflows", "/report", "/audit"])
def test_a_mistake_in_a_filter_keeps_the_page(site, path):
    assert "no filter" not in Page(site, f"{path}?utm_source=slack").text
    assert (
        "no filter 'sinse', so it is left out. Did you mean 'since'?" in Page(site, f"{path}?sinse=1h").text
    )
    wrong = (
        ["since=soon"]
        if path in ("/report", "/audit")
        else ["since=soon", "state=faild", "limit=x", "label=team"]
    )
    for query in wrong:
        page = Page(site, f"{path}?{query}&name=kept&by=kept", 422)
        assert page.all("role", **{"class": "notice failed"}) == ["alert"]
        assert "kept" in page.all("value")


def test_the_short_id_of_a_list_leads_to_its_page(rig, site):
    job = rig.client.submit("ml", {"jobName": "a"})
    flow = rig.client.submit_workflow(workflow({"a": []}, "ml", {"jobName": "a"}))
    for kind, whole in (("jobs", job.id), ("workflows", flow.id)):
        assert site.get(f"/{kind}/{whole[:8]}").headers["Location"] == f"/{kind}/{whole}"
        assert whole not in Page(site, f"/{kind}/{whole[:8]}", 404, token="etl-only").text
        Page(site, f"/{kind}/{whole[:3]}", 404)


def test_the_page_of_a_refused_action_leads_back(rig, site):
    job, flow = rig.client.submit("etl", SPEC), rig.client.submit_workflow(workflow({"a": []}))
    for path in (f"/jobs/{job.id}", f"/workflows/{flow.id}"):
        assert f'id="back" href="{path}"' in send(site, f"{path}/retry", token="reader").text
    assert Page(site, "/jobs/none", 404).all("href", id="back") == ["/jobs"]


def test_no_repair_is_offered_for_a_run_without_a_failed_task(rig, site, databricks, monkeypatch):
    poll = DatabricksBackend.poll

    def skipped(*given):
        status = poll(*given)
        status.word = "SKIPPED"
        return status

    monkeypatch.setattr(DatabricksBackend, "poll", skipped)
    databricks.plan = Plan("failed")
    rig.start()
    job = rig.client.submit("etl", databricks.spec("load")).wait(30)
    assert "repair" not in Page(site, f"/jobs/{job.id}").actions


def test_a_cancel_promises_no_stop_that_the_service_cannot_make(rig, site):
    for connection, spec in (("ml", {"jobName": "a"}), ("etl", SPEC)):
        flow = rig.client.submit_workflow(workflow({"a": []}, connection, spec))
        for path in (f"/jobs/{flow.jobs['a'].id}", f"/workflows/{flow.id}"):
            assert ("cannot stop a run" in Page(site, path).text) == (connection == "ml")


def test_durations_and_times_read_as_people_write_them(serve):
    site = serve(schedules={"often": {"every": "6h", "connection": "etl", "spec": SPEC}})
    assert "every 6h" in Page(site, "/schedules").text
    assert Page(site, "/report?since=30d").all("datetime", **{"data-clock": None})
