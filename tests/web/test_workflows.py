"""The API's routes for workflows."""

import json

from jobworker.simulators.service import FOREVER, Plan
from tests.support.waiting import eventually
from tests.web.replies import ids, problem
from tests.web.test_pages import Page

WORKFLOWS = "/api/v1/workflows"


def nightly(service, day="2026-01-31"):
    steps = {
        "ingest": {"connection": "etl", "spec": service.spec("ingest"), "name": "ingest ${params.day}"},
        "clean": {"connection": "etl", "spec": service.spec("clean"), "after": ["ingest"]},
    }
    return {
        "definition": {"name": "nightly", "params": {"day": None}, "steps": steps},
        "params": {"day": day},
    }


def test_a_workflow_is_submitted_awaited_and_retried(rig, site, databricks):
    databricks.script("clean", Plan("failed"), Plan())
    rig.start()
    made = site.post(WORKFLOWS, nightly(databricks))
    path = made.headers["Location"]
    assert (made.status_code, made.json()["jobs"]["ingest"]["name"]) == (201, "ingest 2026-01-31")

    failed = site.get(f"{path}?wait=60").json()
    assert (failed, failed["state"]) == (rig.client.get_workflow(failed["id"]).as_dict(), "failed")
    assert site.post(f"{path}/retry").json()["state"] == "running"
    assert site.get(f"{path}?wait=60").json()["state"] == "succeeded"
    assert len(databricks.runs_named("ingest")) == 1


def test_a_key_gives_the_same_workflow_or_a_conflict(site, databricks):
    body = nightly(databricks) | {"key": "k"}
    first, again = site.post(WORKFLOWS, body), site.post(WORKFLOWS, body)
    assert (first.status_code, again.status_code, again.json()["id"]) == (201, 200, first.json()["id"])
    del body["definition"]["steps"]["clean"]
    problem(site.post(WORKFLOWS, body), 409)


def test_workflows_are_cancelled_filtered_and_paged(site, databricks):
    bodies = (nightly(databricks) | {"key": key, "labels": {"team": key}} for key in "ab")
    old, new = (site.post(WORKFLOWS, body).json()["id"] for body in bodies)
    assert site.post(f"{WORKFLOWS}/{old}/cancel").json()["state"] == "cancelled"

    page = site.get(f"{WORKFLOWS}?limit=1").json()
    assert [(each["id"], each["steps"]) for each in page["workflows"]] == [(new, {"queued": 2})]
    for query in (f"cursor={page['next']}", "state=cancelled", "key=a", "label=team=a", "ended_since=1h"):
        assert ids(site.get(f"{WORKFLOWS}?{query}"), "workflows") == [old]


def test_a_wrong_workflow_names_its_step_and_stores_nothing(rig, site, databricks):
    for fault in ({"retries": -1}, {"slices": []}, {"connection": "elt"}, {"after": ["nothing"]}):
        body = nightly(databricks)
        body["definition"]["steps"]["clean"] |= fault
        assert "step 'clean'" in problem(site.post(WORKFLOWS, body, token="submitter"), 422)
    assert "'day'" in problem(site.post(WORKFLOWS, nightly(databricks, day=None)), 422)
    assert rig.client.list() == []


def test_a_definition_is_never_a_file_of_the_server(site, databricks, tmp_path):
    body, file = nightly(databricks), tmp_path / "nightly.json"
    file.write_text(json.dumps(body["definition"]))
    assert "definition" in problem(site.post(WORKFLOWS, body | {"definition": str(file)}), 422)


def test_after_and_on_end_need_the_rights_that_they_need_for_a_job(rig, site, databricks, beast):
    own = site.post(WORKFLOWS, nightly(databricks)).json()["id"]
    steps = {"train": {"connection": "ml", "spec": beast.spec("train")}}
    hidden = rig.client.submit_workflow({"name": "other", "steps": steps})
    job = {"connection": "etl", "spec": databricks.spec("report")}
    for path, body in [(WORKFLOWS, nightly(databricks)), ("/api/v1/jobs", job)]:
        assert site.post(path, body | {"after": [own]}, token="etl-only").status_code == 201
        for each in (hidden, hidden.jobs["train"]):
            problem(site.post(path, body | {"after": each.id}, token="etl-only"), 404)
    body = nightly(databricks)
    body["definition"]["on_end"] = {"task": "shop.note"}
    for token in ("submitter", "etl-only"):
        assert "on_end" in problem(site.post(WORKFLOWS, body, token=token), 403)


def test_a_token_cannot_run_a_hidden_job_again_by_retrying_the_workflow_before_it(
    rig, site, databricks, beast
):
    flow = rig.client.submit_workflow(**nightly(databricks))
    behind = rig.client.submit("ml", beast.spec("train"), after=flow)
    rig.start()
    behind.wait(60)
    problem(site.post(f"/api/v1/jobs/{flow.jobs['clean'].id}/retry", token="etl-only"), 403)


def test_one_that_is_being_cancelled_says_so_and_offers_no_retry(rig, site, databricks):
    databricks.script("ingest", Plan(duration=FOREVER))
    flow, worker = rig.client.submit_workflow(**nightly(databricks)), rig.start()
    eventually(lambda: flow.jobs["ingest"].refresh().remote_id)
    rig.retire(worker)
    assert site.post(f"{WORKFLOWS}/{flow.id}/cancel").json()["cancel_requested"]
    assert site.get(WORKFLOWS).json()["workflows"][0]["cancel_requested"]
    assert "being cancelled" in problem(site.post(f"{WORKFLOWS}/{flow.id}/retry"), 409)
    page = Page(site, f"/workflows/{flow.id}")
    assert ("being cancelled" in page.text, "retry" in page.actions) == (True, False)
    assert "being cancelled" in Page(site, "/workflows").text
