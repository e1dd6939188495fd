"""The console in Chromium. A browser is costly to start, so each test is a whole visit."""

import re

import pytest
from playwright.sync_api import expect

from jobworker.simulators.redis import RedisServer
from jobworker.simulators.service import FOREVER, Plan
from tests.support.browser import chromium
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="window.injected=1">'


@pytest.fixture
def page():
    """A script's error, a breach of the content policy or a request to elsewhere fails the test."""
    faults = []
    with chromium() as browser:
        page = browser.new_page(timezone_id="Asia/Tokyo")
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda call: call.url.startswith("http://127.0.0.1:") or faults.append(call.url))
        yield page
    assert faults == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).press("Enter")


def test_a_visit_by_keyboard_and_then_on_a_dark_phone(page, rig, serve, databricks):
    rig.config["connections"]["etl"]["poll_interval"] = 0.3
    spec = databricks.spec("load")
    site = serve(schedules={"nightly": {"cron": "@yearly", "connection": "etl", "spec": spec}})
    client, state = rig.client, page.locator("#state")
    databricks.plan = Plan(duration=FOREVER, cause=f"Error: {MARKUP}")
    rig.start()
    job = client.submit("etl", spec, name=f"Load {MARKUP} " + "x" * 80)

    page.goto(f"{site.url}/jobs?connection=etl")
    page.get_by_label("Token").fill("secret-of-admin")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{site.url}/jobs?connection=etl")

    # Rows come and go above the link that has the focus.
    page.goto(f"{site.url}/jobs?state=queued&state=running")
    link = page.get_by_role("link", name="Load <img")
    link.focus()
    other = client.submit("etl", spec, name="other", delay="1h")
    expect(page.locator("tbody tr")).to_have_count(2)
    other.cancel()
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(link).to_be_focused()

    page.keyboard.press("/")
    page.keyboard.type(job.refresh().remote_id)
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(f"search={job.remote_id}&"))
    link.press("Enter")
    expect(page.locator("#nodes")).to_contain_text("RUNNING")
    expect(page.locator("#zone")).to_have_text("Asia/Tokyo")
    expect(page.locator("#timeline time").first).to_contain_text(f" {(job.created_at.hour + 9) % 24:02}:")
    page.get_by_text("Spec", exact=True).press("Enter")

    run = databricks.runs[job.remote_id]
    run.log.append(MARKUP)
    expect(page.locator(".log")).to_have_text(f"starting working {MARKUP}")
    run.finish("failed")
    expect(page.locator("#cause")).to_contain_text(f"Error: {MARKUP}")
    expect(page.locator("#nodes")).to_contain_text("UPSTREAM_FAILED")
    expect(page.locator("#log")).to_contain_text("The end of the log.")
    expect(page.get_by_text("dbfs:/work.py")).to_be_visible()
    assert page.title().endswith("failed · jobworker")
    assert (page.locator("img[src=x]").count(), page.evaluate("window.injected")) == (0, None)

    press(page, "Retry")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    press(page, "Retry")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(state).to_have_text("running")
    expect(page.locator(".log")).to_have_text("starting working")
    page.get_by_role("link", name="Log of attempt 1").press("Enter")
    expect(page.locator(".log")).to_have_text(f"starting working {MARKUP}")
    page.get_by_role("link", name="Show the latest").press("Enter")
    expect(page.locator(".log")).to_have_text("starting working")
    press(page, "Cancel")
    press(page, "Cancel the job")
    expect(state).to_have_text("cancelled")
    assert [run.phase for run in databricks.runs.values()] == ["failed", "cancelled"]

    step = {"connection": "etl", "spec": spec}
    steps = {"first": step, **{name: step | {"after": ["first"]} for name in ("left", "right")}}
    flow = client.submit_workflow({"name": "fork", "steps": steps})
    page.goto(f"{site.url}/workflows/{flow.id}")
    page.locator("#graph a", has_text="right").press("Enter")
    expect(page.locator("#waiting")).to_contain_text("first")

    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    for path in ("/", "/jobs", f"/jobs/{job.id}", f"/workflows/{flow.id}", "/report", "/schedules"):
        page.goto(site.url + path)
        too_wide = "[...document.querySelectorAll('html, .panel:not(.graph)')]"
        assert page.evaluate(f"{too_wide}.filter(box => box.scrollWidth > box.clientWidth).length") == 0, path
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 24)")
    press(page, "Fire now")
    press(page, "Fire it")
    expect(page.get_by_role("heading", level=1)).to_have_text("nightly")
    assert len(client.list(labels={"schedule": "nightly"})) == 1


def test_a_page_outlasts_restarts_of_the_server_and_of_redis(page, needs_redis_server, serve):
    with RedisServer() as redis:
        site = serve(redis_url=redis.url)
        contact, queued = page.locator("#contact"), page.locator(".tile.queued strong")
        page.goto(f"{site.url}/login?token=secret-of-reader")
        expect(queued).to_have_text("0")
        page.evaluate("window.sameVisit = true")

        site.stop()
        expect(contact).to_contain_text("The server does not answer.")
        expect(page.locator("#pause")).to_have_text("Offline")
        site = serve({"port": site.port}, redis_url=redis.url)
        assert site.post("/api/v1/jobs", {"connection": "etl", "spec": {"job_id": 1}}).ok
        expect(queued).to_have_text("1")
        expect(contact).to_be_empty()

        redis.kill()
        expect(contact).to_contain_text(re.compile("Lost contact.*Redis"))
        expect(queued).to_have_text("1")
        assert page.evaluate("window.sameVisit")
        assert page.reload().status == 503
        redis.start()
        expect(queued).to_have_text("1")
        eventually(lambda: page.evaluate("document.readyState") == "complete")

        site.stop()
        serve({"port": site.port}, redis_url=redis.url, tokens={"reader": {"secret": "a-rotated-secret"}})
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
