"""Signing out, and guessing at tokens."""

import asyncio
import json
from itertools import accumulate
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from jobworker.simulators.service import FOREVER, Plan
from jobworker.web import guesses
from tests.support.browser import chromium
from tests.support.waiting import eventually
from tests.web.test_access import ETL, SPECS
from tests.web.test_pages import OWN_FORM


def test_signing_out_ends_that_session_on_every_server_and_no_other(rig, serve):
    first, second = serve(), serve()
    job = rig.client.submit("etl", SPECS["etl"]).cancel()
    ended, other = first.sign_in("admin"), first.sign_in("admin")
    assert second.get("/", token=None, cookies=ended).ok
    first.post("/logout", token=None, cookies=ended, headers=OWN_FORM)
    for site in (first, second):
        assert site.get("/", token=None, cookies=ended).status_code == 401
        assert (
            site.post(f"/jobs/{job.id}/retry", token=None, cookies=ended, headers=OWN_FORM).status_code == 401
        )
        assert site.get("/", token=None, cookies=other).ok
    assert job.refresh().state == "cancelled"


def test_redis_holds_no_cookie_and_no_secret_and_forgets_the_session(rig, site):
    [cookie] = site.sign_in("admin").values()
    [key] = rig.redis.keys(f"jobworker:{rig.config['namespace']}:session:*")
    stored = (key + rig.redis.get(key)).decode()
    assert (cookie in stored, "secret-of" in stored) == (False, False)
    assert 0 < rig.redis.ttl(key) <= 7 * 86400


def test_signing_out_stops_an_open_log(rig, serve, databricks):
    first, second = serve(), serve()
    databricks.plan = Plan(duration=FOREVER)
    rig.start()
    job = rig.client.submit("etl", databricks.spec("load"))
    run, cookies = databricks.runs[eventually(lambda: job.refresh().remote_id)], first.sign_in("reader")
    run.log.append("before")
    with second.get(f"/jobs/{job.id}/log", token=None, cookies=cookies, stream=True) as reply:
        batches = (json.loads(line[5:]) for line in reply.iter_lines() if line)
        assert any("before" in "".join(batch["lines"]) for batch in batches)
        first.post("/logout", token=None, cookies=cookies, headers=OWN_FORM)
        run.log.append("after")
        rest = list(batches)
    assert (rest[-1]["problem"], "after" in str(rest)) == ("You are signed out.", False)


@pytest.fixture
def pauses(monkeypatch):
    """They are noted, and not waited for. The clock stands until the test moves it."""
    pauses = SimpleNamespace(made=[], now=0)

    async def sleep(seconds):
        pauses.made.append(seconds)
        await asyncio.sleep(0)

    monkeypatch.setattr(guesses, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(guesses, "time", SimpleNamespace(monotonic=lambda: pauses.now))
    return pauses


def test_wrong_guesses_at_one_address_take_turns(pauses, site):
    cookies = site.sign_in("reader")
    for number in range(5):
        assert site.get("/api/v1/jobs", token=f"guess-{number}").status_code == 401
        assert site.sign_in(f"form-{number}") == {}
        assert site.get(f"/login?token=link-{number}", token=None).status_code == 401
    # The clock stands still, so it is as if all had been sent at once.
    assert pauses.made == [0] * 6 + [*accumulate([0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2, 2])]

    pauses.made.clear()
    assert site.get("/", token=None, cookies=cookies).ok
    assert all(site.get("/api/v1/jobs", token=name).ok for name in ("reader", "admin", "admin"))
    assert site.get("/api/v1/jobs", token="guess-0").status_code == 401
    assert pauses.made == [15]  # Only the first call with a token that this address has not sent yet.

    statuses = [site.get("/api/v1/jobs", token=f"more-{number}").status_code for number in range(9)]
    assert statuses == [401] * 8 + [429]
    assert [site.get("/api/v1/jobs", token=name).status_code for name in ("submitter", "admin")] == [429, 200]
    elsewhere = {"X-Forwarded-For": "192.0.2.1"}
    assert (site.get("/api/v1/jobs", token="submitter", headers=elsewhere).ok, pauses.made[-1]) == (True, 2)

    pauses.now += 80
    assert (site.get("/api/v1/jobs", token="submitter").ok, pauses.made[-1]) == (True, 0)


def test_a_reader_is_told_why_there_are_no_buttons(rig, serve):
    site = serve(schedules={"nightly": ETL | {"cron": "@yearly"}})
    flow = rig.client.submit_workflow({"name": "flow", "steps": {"a": ETL}})
    roles = {f"/jobs/{flow.jobs['a'].id}": "submit", f"/workflows/{flow.id}": "submit", "/schedules": "admin"}
    for path, role in roles.items():
        assert f"you need the role {role}. You have read." in site.get(path, token="reader").text
        assert "you need the role" not in site.get(path).text


@pytest.mark.slow
def test_with_no_tokens_signing_in_keeps_the_filters_and_the_header_follows_a_restart(serve):
    site = serve({"admin_token": "first"}, tokens={})
    with chromium() as browser:
        page, shared = browser.new_page(), f"{site.url}/jobs?state=failed&state=queued&label=team%3Ddata"
        page.goto(shared)
        page.get_by_role("link", name="Sign in").click()
        page.get_by_label("Token").fill("first")
        page.keyboard.press("Enter")
        expect(page).to_have_url(shared)
        expect(page.locator(".session")).to_contain_text("admin")

        site.stop()
        serve({"admin_token": "second", "port": site.port}, tokens={})
        expect(page.locator(".session")).to_contain_text("Sign in")
        expect(page.locator(".session")).not_to_contain_text("admin")
