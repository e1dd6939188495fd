"""Approving, rejecting and marking as succeeded, through the API and in the browser."""

import pytest
from playwright.sync_api import expect

from tests.web.replies import problem
from tests.web.test_access import SPECS
from tests.web.test_browser import MARKUP, page, press  # noqa: F401  a fixture
from tests.web.test_pages import send


def test_the_api_answers_only_the_open_question_and_stores_who_did(rig, site):
    job = site.post("/api/v1/jobs", {"connection": "ml", "spec": SPECS["ml"], "approval": "Go?"}).json()
    path, job = f"/api/v1/jobs/{job['id']}", rig.client.get(job["id"])
    assert site.get(path).json()["question"] == "Go?"
    for verb in ("approve", "reject", "mark-succeeded"):
        problem(site.post(f"{path}/{verb}", token="reader"), 403)
        problem(site.post(f"{path}/{verb}", token="etl-only"), 404)
    first = job.sequence
    assert site.post(f"{path}/reject", token="submitter").json()["error"] == "rejected by submitter"
    assert "no longer waits" in problem(site.post(f"{path}/approve"), 409)

    job.retry()
    assert "asked anew" in problem(site.post(f"{path}/approve", {"seen": first}), 409)
    assert send(site, f"/jobs/{job.id}/approve?seen={first}").status_code == 409
    assert site.post(f"{path}/approve", {"seen": job.sequence}).json()["question"] is None
    assert (job.history()[-1].note, job.history()[-1].by) == ("approved", "admin")


def test_the_api_marks_a_job_with_its_outputs(rig, site):
    job = rig.client.submit("ml", SPECS["ml"]).cancel()
    path = f"/api/v1/jobs/{job.id}/mark-succeeded"
    problem(site.post(path, {"outputs": [1]}), 422)
    assert site.post(path, {"outputs": {"rows": 7}}, token="submitter").json()["state"] == "succeeded"
    assert (job.result(), job.history()[-1].by) == ({"rows": 7}, "submitter")
    problem(site.post(path), 409)


@pytest.mark.slow
def test_each_button_asks_first_and_an_open_form_never_answers_a_later_question(page, rig, site):  # noqa: F811
    job = rig.client.submit("ml", SPECS["ml"], approval=f"Publish {MARKUP}?")
    page.goto(f"{site.url}/jobs/{job.id}")
    page.get_by_label("Token").fill("secret-of-submitter")
    page.keyboard.press("Enter")
    expect(page.locator("#question")).to_contain_text(f"Publish {MARKUP}?")

    press(page, "Reject")
    press(page, "Back")
    assert job.refresh().question
    press(page, "Approve")
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    job.cancel().retry()
    press(page, "Approve the job")
    expect(page.locator("#problem")).to_contain_text("has asked anew")

    page.goto(f"{site.url}/jobs/{job.id}")
    press(page, "Reject")
    press(page, "Reject the job")
    expect(page.locator("#cause")).to_contain_text("rejected by submitter")
    job.retry()
    press(page, "Approve")
    press(page, "Approve the job")
    expect(page.locator("#timeline")).to_contain_text("approved")

    press(page, "Mark succeeded")
    assert job.refresh().state == "queued"
    press(page, "Mark it succeeded")
    expect(page.locator("#state")).to_contain_text("succeeded")
    assert page.evaluate("window.injected") is None
