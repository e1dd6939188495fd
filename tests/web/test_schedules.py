"""Schedules in the API and the console."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from jobworker.simulators.service import FOREVER, Plan
from jobworker.store.scripts import Scripts
from tests.support.site import TOKENS
from tests.support.waiting import eventually
from tests.web.replies import problem
from tests.web.test_access import ETL, ML
from tests.web.test_browser import page, press  # noqa: F401
from tests.web.test_incident_in_browser import fits
from tests.web.test_pages import Page, send

API = "/api/v1/schedules"
YEARLY = {"cron": "@yearly"}


@pytest.fixture
def site(rig, serve):
    rig.config |= {"tokens": TOKENS, "schedules": {"ours": ETL | YEARLY, "theirs": ML | YEARLY}}
    return serve()


def put(site, name, table, token="admin"):
    return site.call("PUT", f"{API}/{name}", table, token=token)


def flow(step, **more):
    return YEARLY | {"workflow": {"name": "flow", "steps": {"only": step}, **more}}


def test_a_program_sets_fires_pauses_backfills_and_resets_one(rig, site):
    assert put(site, "new", flow(ETL) | {"timezone": "Asia/Tokyo"}, "etl-only").json()["set_by"] == "etl-only"
    fired = site.post(f"{API}/new/fire", {"at": "2020-01-01"}).json()
    assert site.post(f"{API}/new/pause", {"until": "2099-01-01"}).ok
    span = {"start": "2020-01-01", "end": "2021-12-31"}
    assert site.post(f"{API}/new/backfill", span | {"dry_run": True}).json()["times"] == [
        {"time": "2019-12-31T15:00:00Z", "action": "leave", "id": fired["id"], "state": "running"},
        {"time": "2020-12-31T15:00:00Z", "action": "run", "id": None, "state": None},
    ]
    assert site.get(f"{API}/new").json()["backfill"] is None
    assert site.post(f"{API}/new/backfill", span).ok
    rig.engine().timetable.fire()
    new = site.get(f"{API}/new", token="reader").json()
    assert (new["paused_until"], new["backfill"]["active"]) == ("2098-12-31T15:00:00Z", 1)
    assert (len(new["times"]), new["times"][-1]["workflow"]) == (2, fired["id"])

    assert site.call("DELETE", f"{API}/new/backfill").status_code == 204
    assert site.post(f"{API}/new/resume").ok
    listed = site.get(API, token="etl-only").json()["schedules"]
    assert [(each["name"], each["paused"]) for each in listed] == [("ours", False), ("new", False)]
    assert site.call("DELETE", f"{API}/new").json() == {"result": True}
    problem(site.get(f"{API}/new"), 404)
    trail = [(each.by, each.action) for each in reversed(rig.client.audit())]
    assert rig.client.audit()[-1].detail == "a new table, with the rights of the token etl-only"
    actions = "fire", "pause_schedule", "backfill", "stop_backfill", "resume_schedule", "reset_schedule"
    assert trail == [("etl-only", "set_schedule"), *(("admin", action) for action in actions)]


@pytest.mark.parametrize(
    ("token", "name", "table", "status", "words"),
    [
        ("submitter", "new", ETL | YEARLY, 403, "needs the role admin"),
        ("etl-only", "new", ML | YEARLY, 403, "not for the connection 'ml'"),
        ("etl-only", "new", ETL | YEARLY | {"slices": [{"wait": 5}, ML]}, 403, "not for the connection 'ml'"),
        ("etl-only", "new", flow(ML), 403, "not for the connection 'ml'"),
        ("etl-only", "new", flow(ETL | {"labels": {"schedule": "theirs"}}), 403, "belongs to a schedule"),
        ("etl-only", "new", flow(ETL, on_end={"task": "tidy"}), 403, "on_end"),
        ("etl-only", "new", ETL | YEARLY | {"on_end": {"task": "tidy"}}, 403, "on_end"),
        ("etl-only", "new", ETL | YEARLY | {"after": "theirs"}, 422, "no schedule 'theirs'"),
        ("etl-only", "theirs", ETL | YEARLY, 403, "this token is not for"),
        ("admin", "new", YEARLY | {"workflow": "flow.yaml"}, 422, "not read over the API"),
        ("admin", "new", flow({"connection": "etl", "spec_file": "a.json"}), 422, "not read over the API"),
        (
            "admin",
            "new",
            flow(ETL | {"spec": {"job_id": 1, "jobworker": {"token": "finance"}}}),
            403,
            "secret",
        ),
        (
            "admin",
            "new",
            ML | YEARLY | {"spec": {"jobName": "a", "extraArgs": {"k": {"env": "K"}}}},
            403,
            "secret",
        ),
        ("admin", "new", ETL, 422, "exactly one of cron and every"),
        ("admin", "new", YEARLY | {"connection": "elt", "spec": {}}, 422, "no connection 'elt'"),
    ],
)
def test_what_a_token_may_not_set(rig, site, token, name, table, status, words):
    assert words in problem(put(site, name, table, token), status)
    assert rig.client.timetable().overrides == {}


def test_a_confined_token_reaches_no_other_connection_by_a_schedules_past(rig, site):
    rig.client.fire("theirs", at="2020-01-01")
    assert put(site, "theirs", ETL | YEARLY).ok
    problem(site.call("DELETE", f"{API}/theirs", token="etl-only"), 403)
    problem(site.post(f"{API}/theirs/fire", {"at": "2020-01-01"}, token="etl-only"), 403)
    rig.client.submit(**ML, labels={"schedule": "removed"})
    problem(put(site, "removed", ETL | YEARLY, "etl-only"), 403)


@pytest.mark.parametrize("before", [ML | YEARLY, flow(ML)])
def test_a_schedule_that_was_moved_hides_what_it_ran_elsewhere(rig, site, before):
    assert put(site, "new", before).ok
    fire_the_next_time(rig)
    hidden = {rig.client.schedules()[-1].last_job, rig.client.fire("new", at="2020-01-01").id}
    assert put(site, "new", ETL | YEARLY).ok
    own = rig.client.fire("new", at="2021-01-01").id

    def seen_by(token):
        span = {"start": "2020-01-01", "end": "2021-01-01", "dry_run": True}
        replies = [
            site.get(path, token=token) for path in (API, f"{API}/new", "/schedules", "/schedules/new")
        ]
        replies.append(site.post(f"{API}/new/backfill", span, token=token))
        assert all(reply.ok for reply in replies)
        return {each for each in (*hidden, own) for reply in replies if each in reply.text}

    assert (seen_by("admin"), seen_by("etl-only")) == ({*hidden, own}, {own})


def fire_the_next_time(rig):
    clock = rig.engine().timetable
    clock.fire()
    clock.fire(now=round(rig.client.schedules()[-1].next_time.timestamp() * 1000))


@pytest.mark.parametrize(
    "holdup", [{"overlap": "skip"}, {"overlap": "replace"}, {"key": "${scheduled_date}"}]
)
def test_a_note_names_no_hidden_job(rig, site, holdup):
    labels = {} if "key" in holdup else {"schedule": "new"}
    hidden = rig.client.submit(**ETL, slices=[{"wait": 5}, ML], key="2020-01-01", labels=labels)
    assert put(site, "new", ETL | YEARLY | holdup).ok
    rig.client.backfill("new", "2020-01-01", "2020-01-01")
    fire_the_next_time(rig)
    for token, is_named in (("admin", True), ("etl-only", False)):
        for path in (API, f"{API}/new", "/schedules", "/schedules/new"):
            reply = site.get(path, token=token)
            assert (reply.status_code, hidden.id in reply.text) == (200, is_named), path
        if "key" in holdup:
            refusal = problem(site.post(f"{API}/new/fire", {"at": "2020-01-01"}, token=token), 409)
            assert (hidden.id in refusal) == is_named


def test_a_key_that_a_hidden_workflow_shares_holds_no_time_up(rig, site):
    rig.client.submit_workflow({"name": "other", "steps": {"only": ML}}, key="2020-01-01")
    replies = []
    for number, name in enumerate(("one", "two"), 1):
        table = flow(ETL | {"spec": {"job_id": number}}) | {"key": "${scheduled_date}"}
        assert put(site, name, table, "etl-only").ok
        replies.append(site.post(f"{API}/{name}/fire", {"at": "2020-01-01"}, token="etl-only"))
    assert [reply.status_code for reply in replies] == [200, 200], replies[1].text
    assert replies[0].json()["id"] != replies[1].json()["id"]


@pytest.mark.parametrize("table", [ETL | YEARLY, flow(ETL)])
def test_a_confined_backfill_is_judged_by_its_own_times_alone(rig, site, table):
    assert put(site, "new", table).ok
    failed = rig.client.fire("new", at="2020-01-01").cancel()
    rig.client.submit(**ML, after=failed.jobs["only"] if "workflow" in table else failed)
    for year, status in ((2020, 403), (2021, 200)):
        span = {"start": f"{year}-01-01", "end": f"{year}-12-31"}
        for action, body in (("backfill", span | {"dry_run": True}), ("fire", {"at": span["start"]})):
            assert site.post(f"{API}/new/{action}", body, token="etl-only").status_code == status


def test_it_stops_when_its_token_is_gone(rig, site):
    assert put(site, "new", ETL | {"every": 1}, "etl-only").ok
    rig.config["tokens"] = {}
    engine = rig.engine()
    eventually(lambda: engine.sweep() or "refused" in Page(site, "/schedules/new").text)
    assert "its token 'etl-only' is missing" in problem(site.post(f"{API}/new/fire"), 409)
    assert rig.client.list() == []


def test_the_pages_cost_does_not_grow_with_a_schedules_jobs(rig, site, monkeypatch):
    def cost():
        calls, run = [], Scripts.run
        with monkeypatch.context() as patch:
            patch.setattr(Scripts, "run", lambda self, call: calls.append(call.path) or run(self, call))
            assert all(site.get(path).ok for path in ("/schedules", "/schedules/ours"))
        return calls

    rig.client.fire("ours")
    before = cost()
    rig.client.submit_many("etl", 200 * [ETL["spec"]], labels={"schedule": "ours"})
    assert cost() == before
    assert set(before) == {"schedules/read_schedules", "schedules/find_times"}


def test_a_mistake_in_a_span_keeps_the_form(site):
    shown = Page(site, "/schedules/ours/preview?start=2021-01-01&end=2020-01-01", 422)
    assert "Swap its ends" in shown.text
    assert shown.all("value", name="start") == ["2021-01-01"]
    assert "write a duration" in send(site, "/schedules/ours/pause", data={"until": "soon"}).text


@pytest.mark.slow
def test_bad_nights_are_seen_and_made_up_for_on_a_phone(page, rig, serve, databricks):  # noqa: F811
    table = {
        "cron": "0 4 * * *",
        "timezone": "Europe/Berlin",
        "missed": "skip",
        "grace": "25h",
        "warn_at": "06:00",
    }
    table |= {"connection": "etl", "spec": databricks.spec("load"), "name": "${scheduled_date}"}
    rig.config["schedules"] = {"nightly": table, "report": ETL | YEARLY | {"after": "nightly"}}
    client, site, today = rig.client, serve(), datetime.now(UTC)
    days = [f"{today - timedelta(days=back):%F}" for back in range(6, 2, -1)]
    rig.engine().timetable.fire(round(1000 * (today - timedelta(days=40)).timestamp()))
    rig.start()
    client.fire("nightly", at=days[0]).wait(30)
    databricks.plan = Plan("failed")
    failed = client.fire("nightly", at=days[1]).wait(30)
    databricks.plan = Plan(duration=FOREVER)
    page.goto(f"{site.url}/login?token=secret-of-admin&next=/schedules")
    row = page.locator("#schedule-nightly")
    expect(row.locator(".runs a")).to_have_count(30)
    fits(page, "wide")
    page.set_viewport_size({"width": 320, "height": 700})
    fits(page, "schedules")
    sign = "link => getComputedStyle(link, '::before').content"
    signs = {row.locator(f"a.{kind}").first.evaluate(sign) for kind in ("succeeded", "failed", "missed")}
    assert len(signs) == 3
    row.get_by_role("link", name=f"{days[1]} 04:00").click()
    expect(page).to_have_url(f"{site.url}/jobs/{failed.id}")
    page.go_back()

    row.get_by_role("link", name=f"{days[2]} 04:00").click()
    missed = page.locator("tr:target")
    expect(missed).to_contain_text("missed")
    fits(page, "times")
    missed.get_by_role("button", name="Fire", exact=True).click()
    press(page, "Fire it")
    expect(page.get_by_role("heading", level=1)).to_have_text(days[2])

    page.goto(f"{site.url}/schedules/nightly")
    press(page, "Fire for a time")
    page.get_by_label("Date or time, in Europe/Berlin").fill("2020-03-01")
    press(page, "Fire it")
    expect(page.get_by_role("heading", level=1)).to_have_text("2020-03-01")

    page.goto(f"{site.url}/schedules/nightly")
    press(page, "Pause")
    expect(page.get_by_role("dialog")).to_contain_text("The times of report will wait")
    page.get_by_label("Until").fill("2099-01-01 09:00")
    fits(page, "pause")
    press(page, "Pause it")
    expect(page.locator("#note")).to_contain_text("paused by admin until 2099-01-01 09:00:00")

    page.get_by_role("link", name="Backfill").click()
    page.get_by_label("From").fill(days[0])
    page.get_by_label("To", exact=True).fill(days[3])
    press(page, "Preview")
    expect(page.locator("#question")).to_contain_text("1 to run, 1 to run again, and 2 to leave")
    fits(page, "preview")
    assert client.backfills() == {}
    press(page, "Start the backfill")
    expect(page.locator("#backfill")).to_contain_text("1 of 2 times left, 1 active", timeout=15_000)
    page.locator("#backfill").scroll_into_view_if_needed()
    fits(page, "progress")
    press(page, "Stop the backfill")
    press(page, "Stop it")
    expect(page.locator("#backfill")).to_contain_text("Backfill, stopped")
    press(page, "Resume")
    press(page, "Resume it")
    expect(page.locator("#note")).not_to_contain_text("paused by")

    client.set_schedule("extra", ETL | YEARLY)
    page.goto(f"{site.url}/schedules/extra")
    press(page, "Reset")
    expect(page.get_by_role("dialog")).to_contain_text("so it stops")
    press(page, "Reset it")
    expect(page.locator("tbody tr")).to_have_count(2)
