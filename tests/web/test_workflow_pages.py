"""What the console shows of fan-outs, questions, and workflows that are awaited or being cancelled."""

from jobworker.client import Job
from tests.support.waiting import eventually
from tests.web.test_fan_outs import LOAD
from tests.web.test_pages import Page


def test_a_fan_out_is_one_box_which_opens_into_pages_of_items_with_the_failed_first(rig, site):
    rig.client.pause("etl")
    rig.start()
    steps = {"load": LOAD | {"for_each": [*map(str, range(60))]}, "ask": {"approval": "Go?"}}
    flow = rig.client.submit_workflow({"name": "night", "steps": steps})
    eventually(
        lambda: flow.refresh().steps["load"].item_counts == {"queued": 60} and flow.steps["ask"].question
    )
    step, failed = flow.steps["load"], flow.jobs["load[57]"].abandon()
    page = Page(site, f"/workflows/{flow.id}")
    assert (page.all("class", id="step-load"), page.all("class", id="step-ask")) == (
        ["fanned_out"],
        ["asking"],
    )
    assert "fanned out · 1 failed 0 of 60 succeeded" in page.text
    assert (page.all("data-open"), "retry" in page.actions) == (["step-load"], True)
    first = Page(site, *page.all("href", id="step-load"))
    ids = first.jobs + Page(site, *first.all("href", rel="next")).jobs
    assert (len(first.jobs), ids[0], sorted(ids)) == (50, failed.id, sorted(item.id for item in step.items()))
    assert "load[57]" in first.text
    assert Page(site, *first.all("href", id="only-failed")).jobs == [failed.id]
    assert f"/workflows/{flow.id}?step=load" in Page(site, f"/jobs/{failed.id}").all("href")


def test_a_jobs_page_lists_a_workflow_that_it_runs_after_unless_that_is_hidden(rig, site):
    train = {"connection": "ml", "spec": {"jobName": "train"}}
    flow = rig.client.submit_workflow({"name": "night", "steps": {"train": train}})
    path = f"/jobs/{rig.client.submit('etl', {'job_id': 42}, after=flow).id}"
    assert "Runs after workflow night running" in Page(site, path).text
    assert "Runs after" not in Page(site, path, token="etl-only").text


def test_no_page_offers_a_retry_while_the_workflow_is_being_cancelled(rig, site):
    step = {"connection": "etl", "spec": {"job_id": 42}}
    steps = {"work": step, "tidy": step | {"after": "work", "when": "always"}}
    flow = rig.client.submit_workflow({"name": "night", "steps": steps}).cancel()
    paths = f"/workflows/{flow.id}", f"/jobs/{flow.steps['work'].id}"
    for page in (Page(site, path) for path in (*paths, "/workflows")):
        assert ("being cancelled" in page.text, "retry" in page.actions) == (True, False)
    flow.steps["tidy"].cancel()
    assert all("retry" in Page(site, path).actions for path in paths)


def test_a_page_reads_only_the_items_that_it_shows(rig, site, monkeypatch):
    rig.client.pause("etl")
    rig.start()
    flow = rig.client.submit_workflow({"name": "n", "steps": {"load": LOAD | {"for_each": ["a"] * 120}}})
    eventually(lambda: flow.refresh().steps["load"].item_counts == {"queued": 120})
    read, items = [], Job.items
    monkeypatch.setattr(Job, "items", lambda *args: read.extend(found := items(*args)) or found)
    for path in ("/workflows", f"/workflows/{flow.id}", f"/jobs/{flow.steps['load'].id}"):
        Page(site, path)
    assert len(read) == 50


def test_a_row_of_the_report_by_name_leads_to_just_its_jobs(rig, site):
    step = {"connection": "etl", "spec": {"job_id": 42}}
    flow = rig.client.submit_workflow({"name": "night", "steps": {"tidy": step}})
    alone = rig.client.submit(**step, name="tidy")
    links = {link for link in Page(site, "/report?by=name").all("href") if link.startswith("/jobs?")}
    lists = {tuple(Page(site, link).jobs) for link in links if "name=" in link}
    assert lists == {(flow.steps["tidy"].id,), (alone.id,)}
