"""Each holdup is ended in Chromium, on a phone."""

import json

import pytest
from playwright.sync_api import expect

from jobworker.simulators.service import FOREVER, Plan
from tests.support.waiting import eventually
from tests.web.test_access import SPECS
from tests.web.test_browser import page  # noqa: F401
from tests.web.test_holdups import with_a_stray
from tests.web.test_incident_in_browser import fits

pytestmark = pytest.mark.slow


@pytest.fixture
def phone(page):  # noqa: F811
    page.set_viewport_size({"width": 320, "height": 700})
    return page


def answer(page, place, button, yes, **fields):  # noqa: F811
    """Presses a button, fills in its question and says yes."""
    page.locator(place).get_by_role("button", name=button, exact=True).click()
    question = page.get_by_role("dialog")
    for summary in question.locator("summary").all():
        summary.click()
    for name, value in fields.items():
        field = question.locator(f"[name={name}]")
        field.check() if value is True else field.fill(value)
    fits(page, f"ask-{button}")
    assert question.evaluate("box => box.scrollWidth <= box.clientWidth")
    with page.expect_navigation():
        question.get_by_role("button", name=yes, exact=True).click()
    expect(page.locator("#problem")).to_have_count(0)


def test_a_job_is_freed_from_a_pause_and_a_limit_and_then_given_up(phone, rig, serve, databricks, beast):
    rig.config["limits"] = {"workspace": {"connections": ["etl"], "max_active": 0}}
    rig.connect("ml", beast, settle_time=600)
    site, client, state = serve(), rig.client, phone.locator("#state")
    databricks.plan = Plan(duration=FOREVER)
    rig.start()
    job = client.submit("etl", databricks.spec("load"), name="load")
    phone.goto(f"{site.url}/login?token=secret-of-admin")
    answer(phone, "#connection-etl", "Pause", "Pause it")
    expect(phone.locator("#connection-etl")).to_contain_text("is paused")
    answer(phone, "#connection-etl", "Change slots", "Change it", max_active="7")
    expect(phone.locator("#connection-etl")).to_contain_text("0 of 7")
    fits(phone, "overview")
    answer(phone, "#size-etl", "Reset", "Reset it")
    expect(phone.locator("#size-etl")).to_have_count(0)

    phone.goto(f"{site.url}/jobs/{job.id}")
    answer(phone, "#waiting", "Resume", "Resume it")
    expect(phone.locator("#waiting")).to_contain_text("limit workspace")
    fits(phone, "waiting")
    answer(phone, "#waiting", "Change limit", "Change it", max_active="1")
    expect(state).to_have_text("running")
    answer(phone, "#job", "Abandon", "Abandon the job")
    expect(state).to_have_text("failed")
    answer(phone, "#job", "Retry", "Retry the job", spec=json.dumps(databricks.spec("mended")))
    expect(state).to_have_text("running")
    assert client.get(job.id).spec == databricks.spec("mended")
    job.abandon()
    answer(phone, "#job", "Mark succeeded", "Mark it succeeded", outputs='{"rows": 3}', force=True)
    expect(phone.locator("#outputs")).to_contain_text('"rows": 3')

    beast.inject("lost_request", on="create")
    for name in ("theirs", "ours"):
        beast.add_run(name, "load", name, {})
    unknown = client.submit("ml", beast.spec("load"))
    phone.goto(site.url)
    phone.get_by_role("link", name=f"Open job {unknown.id[:8]}").click()
    answer(phone, "#job", "Attach its run", "Attach the run", remote_id="ours")
    expect(state).to_have_text("succeeded")
    phone.goto(site.url)
    answer(phone, "#connection-ml", "Attach", "Attach the run", remote_id="theirs")
    expect(state).to_have_text("succeeded")
    assert len(client.audit(by="admin")) == 10


def test_a_sink_is_unblocked_and_what_was_removed_is_forgotten(phone, rig, serve, receiver):
    rig.sink("ops", receiver)
    rig.sink("old", receiver)
    rig.config["connections"]["gone"] = rig.config["connections"]["etl"]
    rig.engine().kick()
    rig.client.pause("gone")
    rig.redis.zincrby(f"jobworker:{rig.config['namespace']}:sinks", -60_000, "old")  # A minute has passed.
    del rig.config["sinks"]["old"], rig.config["connections"]["gone"]
    rig.config["limits"] = {"teams": {"per": "team", "max_active": 2}}
    rig.client.set_limit("teams", 20)
    site, receiver.refuse = serve(), lambda event: True
    job = rig.client.submit("ml", SPECS["ml"], name="report", delay="1h")
    with_a_stray(rig, "etl")
    rig.start()
    phone.goto(f"{site.url}/login?token=secret-of-admin")
    answer(phone, "#sink-ops", "Skip one", "Skip it")
    phone.locator("#sinks").scroll_into_view_if_needed()
    fits(phone, "sinks")
    phone.set_viewport_size({"width": 1100, "height": 900})
    fits(phone, "wide")
    phone.set_viewport_size({"width": 320, "height": 700})
    phone.get_by_role("link", name="ops", exact=True).click()
    expect(phone.locator("#letters")).to_contain_text("job report")
    fits(phone, "sink")
    receiver.refuse = lambda event: False
    answer(phone, "#sink", "Replay", "Replay them")
    expect(phone.locator("#letters")).to_contain_text("No dead letters")
    eventually(lambda: job.id in [event["subject"] for event in receiver.events])

    phone.goto(site.url)
    phone.get_by_role("link", name="See the stray runs").click()
    expect(phone.get_by_role("link", name="twice-on-etl")).to_be_visible()
    fits(phone, "strays")
    phone.goto(site.url)
    answer(phone, "#connection-gone", "Forget", "Forget it")
    answer(phone, "#sink-old", "Forget", "Forget it")
    expect(phone.locator("#connection-gone, #sink-old")).to_have_count(0)
