"""What someone on call reads in the console is true, and its remedies are at hand."""

import pytest

from jobworker.simulators.service import FOREVER, Plan
from jobworker.store.stats import WorkerStats
from tests.support.site import TOKENS
from tests.support.waiting import eventually
from tests.web.replies import problem
from tests.web.test_pages import SPEC, Page, log_batches, send


def test_a_skip_question_left_open_skips_no_other_change(rig, serve, receiver):
    rig.sink("ops", receiver)
    site, client = serve(), rig.client
    receiver.inject("outage", on="deliver", times=1000)
    rig.start()
    first, _ = (client.submit("etl", SPEC, delay="1h") for _ in range(2))
    question = eventually(lambda: Page(site, "/sinks/ops").actions.get("skip-ops"))
    assert [send(site, question).status_code for _ in range(2)] == [303, 409]
    assert [letter.change.id for letter in client.dead_letters("ops")] == [first.id]

    def position():
        [sink] = site.get("/api/v1/stats").json()["sinks"]
        return {"seen": sink["position"]}

    before_the_replay = position()
    client.replay("ops")
    assert "has changed" in problem(site.post("/api/v1/sinks/ops/skip", before_the_replay), 409)
    assert site.post("/api/v1/sinks/ops/skip", position()).json()["result"]["id"] == first.id


def test_the_report_takes_the_lists_filters_and_hands_them_on(rig, site, databricks):
    databricks.script("denied", Plan("failed", cause="S3AccessDenied"))
    databricks.script("other", Plan("failed", cause="KeyError"))
    rig.start()
    denied, other, good = (
        rig.client.submit("etl", databricks.spec(name), name=name, key=f"key-{name}").wait(30)
        for name in ("denied", "other", "good")
    )
    for query, jobs in {
        "cause=S3Access": [denied],
        "search=keyerror": [other],
        "state=failed&state=queued": [other, denied],
        "name=good": [good],
        "key=key-other": [other],
    }.items():
        page = Page(site, f"/report?{query}")
        assert f"Jobs {len(jobs)} " in page.text, query
        links = [each for each in page.all("href") if each.startswith("/jobs?")]
        assert [Page(site, link).jobs for link in links] == [[job.id for job in jobs]] * 2, query
        assert f'"etl",{len(jobs)},' in site.get(f"/report.csv?{query}").text
    assert "No job matches" in Page(site, "/report?name=none").text


def test_a_holdup_with_a_button_names_no_command(rig, serve):
    rig.config["limits"] = {"closed": {"connections": ["etl"], "max_active": 0}}
    site, client = serve(), rig.client
    rig.start()
    rig.store.monitor.heartbeat(WorkerStats(name="w", host="h", pid=1, connections=["etl"]), 60)
    job = client.submit("etl", SPEC)
    eventually(lambda: "whose max_active is 0: raise it." in Page(site, "/").text)
    client.pause("etl")
    assert "The connection is paused. Resume" in Page(site, "/").text
    text = Page(site, f"/jobs/{job.id}").text
    assert ("to be resumed" in text, "Stalled" in text) == (True, False)


def test_a_misspelt_sink_is_not_pointed_to_one_of_our_own(rig, site):
    rig.store.outbox.kick(max_backlog={"@flower": 10}, at_once=(), retention=60, patience=60)
    assert [sink.name for sink in rig.client.stats().sinks] == ["@flower"]
    assert "There are none" in Page(site, "/sinks/flower", 404).text


def test_a_removed_sinks_page_has_the_button_that_it_speaks_of(rig, serve, receiver):
    rig.sink("ops", receiver)
    rig.engine().kick()
    del rig.config["sinks"]["ops"]
    rig.store.monitor.heartbeat(WorkerStats(name="w", host="h", pid=1), 60)
    page = Page(serve(), "/sinks/ops")
    assert "If it was removed for good, forget it." in page.text
    assert page.actions["forget-sink-ops"] == "/sinks/ops/forget?back=%2F"


@pytest.mark.parametrize("path", ["/jobs", "/report", "/api/v1/jobs"])
def test_a_misspelt_state_gets_the_one_that_was_meant(site, path):
    assert "Did you mean 'failed'?" in Page(site, f"{path}?state=faild", 422).text


def test_a_schedules_pages_name_the_zone_that_their_times_are_in(rig, serve):
    table = {"cron": "@daily", "timezone": "Europe/Berlin", "connection": "etl", "spec": SPEC}
    rig.config["schedules"] = {"night": table}
    site = serve()
    for path in ("/schedules/night", "/schedules/night/preview"):
        assert Page(site, path).text.endswith("Times are in Europe/Berlin")
    rig.client.pause_schedule("night", until="2099-01-01T08:00Z")
    assert "until 2099-01-01 09:00:00" in Page(site, "/schedules/night").text


@pytest.mark.parametrize("path", ["/jobs", "/report", "/workflows", "/audit"])
def test_a_time_in_a_field_is_in_the_pages_zone(site, path):
    for given, shown in {
        "2026-01-31T08:00:00.000Z": "2026-01-31 09:00:00",
        "2026-01-31T08:00:00.250Z": "2026-01-31 09:00:00.250",
        "2026-10-25T01:30:00Z": "2026-10-25 02:30:00+01:00",  # The clocks show it twice.
        "6h": "6h",
    }.items():
        page = Page(site, f"{path}?since={given}", cookies={"zone": "Europe/Berlin"})
        assert page.all("value", name="since") == [shown]


@pytest.mark.parametrize("path", ["/jobs", "/report"])
def test_a_misspelt_connection_gets_the_one_that_was_meant(rig, serve, path):
    rig.config["tokens"] = TOKENS
    site = serve()
    assert "no connection 'elt'. Did you mean 'etl'?" in Page(site, f"{path}?connection=elt").text
    assert "no connection" not in Page(site, f"{path}?connection=etl").text
    refusal = Page(site, f"{path}?connection=mll", 403, token="etl-only").text
    assert ("This token is for etl" in refusal, "'ml'" in refusal) == (True, False)


def test_an_abandoned_jobs_log_does_not_claim_to_have_ended(rig, site, databricks):
    databricks.plan = Plan(duration=FOREVER, log=("working",))
    rig.start()
    abandoned, cancelled = jobs = [rig.client.submit("etl", databricks.spec(name)) for name in "ab"]
    eventually(lambda: all(job.refresh().state == "running" for job in jobs))
    batches = log_batches(site, abandoned)
    next(batches)
    abandoned.abandon()
    cancelled.cancel().wait(30)
    assert list(batches)[-1]["given_up"]
    assert not list(log_batches(site, cancelled))[-1]["given_up"]
