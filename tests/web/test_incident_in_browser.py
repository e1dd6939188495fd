"""An incident, handled in Chromium on a phone that is in another zone than the server."""

import os
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from jobworker.backends.databricks import DatabricksBackend
from jobworker.errors import Unavailable
from jobworker.simulators.service import FOREVER, Plan
from tests.support.waiting import eventually
from tests.web.test_browser import page, press  # noqa: F401

pytestmark = pytest.mark.slow


def fits(page, name):  # noqa: F811
    """Set SCREENSHOTS to a folder to look at each step."""
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")
    boxes = "[...document.querySelectorAll('html, nav, .panel:not(.graph)')]"
    assert page.evaluate(f"{boxes}.filter(box => box.scrollWidth > box.clientWidth).length") == 0, name


def test_many_failures_are_found_retried_and_cancelled(page, rig, site, databricks, monkeypatch):  # noqa: F811
    client, heading = rig.client, page.get_by_role("heading", level=1)
    databricks.plan = Plan("failed", cause="S3AccessDenied: bucket orders")
    databricks.script("other", Plan("failed", cause="KeyError"))
    rig.start()
    other = client.submit("etl", databricks.spec("other"), name="other", labels={"team": "ml"})
    jobs = [client.submit("etl", databricks.spec("load"), name=f"load-{day}") for day in range(4)]
    list(client.as_completed([other, *jobs], 30))
    client.pause("etl")
    page.set_viewport_size({"width": 320, "height": 700})
    page.goto(f"{site.url}/login?token=secret-of-submitter&next=/report")

    page.get_by_role("link", name="by label team").click()
    fits(page, "report")
    page.get_by_label("Ended since").fill("7d")
    page.get_by_label("Group by").fill("name")
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert "by=name&since=&until=&ended_since=7d&connection=&" in download.value.url
    assert '"load-3"' in download.value.path().read_text()
    page.get_by_role("link", name="(none)").click()
    expect(page.locator("#count")).to_have_text("4 jobs")

    page.goto(f"{site.url}/jobs")
    page.get_by_text("More filters").click()
    before = (other.created_at - timedelta(minutes=1)).astimezone(ZoneInfo("Asia/Tokyo"))
    page.get_by_label("Created since").fill(f"{before:%Y-%m-%d %H:%M}")
    page.get_by_label("Search").fill("S3AccessDenied")
    press(page, "Filter")
    expect(page.locator("#count")).to_have_text("4 jobs")
    expect(page.get_by_label("Created since")).to_have_value(f"{before:%Y-%m-%d %H:%M}:00")
    page.get_by_text("More filters").click()

    # The selection outlasts a refresh of the list.
    page.get_by_label("Select load-0").check()
    jobs[3].retry()
    expect(page.locator("#count")).to_have_text("3 jobs")
    page.locator("#count").evaluate("count => count.scrollIntoView()")
    fits(page, "list")
    press(page, "Retry selected…")
    press(page, "Retry 1 job")
    expect(heading).to_have_text("Retried 1 job")
    page.get_by_role("link", name="Back to the list").click()
    press(page, "Retry all that match…")
    expect(heading).to_have_text("Retry 2 jobs?")
    fits(page, "question")
    press(page, "Retry 2 jobs")
    expect(heading).to_have_text("Retried 2 jobs")
    assert [job.refresh().state for job in (other, *jobs)] == ["failed"] + ["queued"] * 4

    # Somebody else is quicker.
    page.goto(f"{site.url}/jobs/{jobs[0].id[:8]}")
    press(page, "Cancel")
    jobs[0].cancel().retry()
    press(page, "Cancel the job")
    expect(page.locator("#detail")).to_contain_text("has changed since you saw it")
    page.get_by_role("link", name="Back to the job").click()
    expect(page.locator("#state")).to_have_text("queued")

    page.goto(f"{site.url}/jobs?search=load-1")
    press(page, "Cancel all that match…")
    press(page, "Cancel 1 job")
    expect(heading).to_have_text("Asked to cancel 1 job")
    page.goto(f"{site.url}/jobs")
    page.get_by_label("Select this page").check()
    page.get_by_label("Select load-0").uncheck()
    press(page, "Cancel selected…")
    press(page, "Cancel 2 jobs")
    expect(heading).to_have_text("Asked to cancel 2 jobs")
    assert [job.refresh().state for job in jobs] == ["queued"] + ["cancelled"] * 3

    def unavailable(*_):
        raise Unavailable("the service is down")

    monkeypatch.setattr(DatabricksBackend, "logs", unavailable)
    databricks.plan = Plan(duration=FOREVER)
    client.resume("etl")
    eventually(lambda: jobs[0].refresh().state == "running")
    page.goto(f"{site.url}/jobs/{jobs[0].id}")
    expect(page.locator("#log")).to_contain_text("The log cannot be read: the service is down")
    fits(page, "job")


def test_more_jobs_than_one_question_takes_are_cancelled_in_rounds(page, rig, site, monkeypatch):  # noqa: F811
    monkeypatch.setattr("jobworker.web.pages.bulk.MOST_JOBS", 2)
    jobs = rig.client.submit_many("etl", [{"job_id": 1}] * 3)
    page.set_viewport_size({"width": 320, "height": 700})
    page.goto(f"{site.url}/login?token=secret-of-submitter&next=/jobs")
    for button in ("Cancel all that match…", "Cancel 2 jobs", "Cancel the older ones…", "Cancel 1 job"):
        fits(page, "rounds")
        press(page, button)
    expect(page.get_by_role("heading", level=1)).to_have_text("Asked to cancel 1 job")
    assert {job.refresh().state for job in jobs} == {"cancelled"}
