"""A step with for_each, through the API and the console."""

from tests.web.replies import problem
from tests.web.test_many_jobs import Question
from tests.web.test_pages import Page

LOAD = {"connection": "etl", "for_each": ["a"], "spec": {"job_id": 42, "job_parameters": {"x": "${item}"}}}


def test_the_api_takes_for_each_and_shows_the_items(rig, site):
    rig.start()
    body = {"definition": {"name": "night", "steps": {"load": LOAD | {"max_active": 1}}}}
    path = site.post("/api/v1/workflows", body, token="etl-only").headers["Location"]
    flow = site.get(f"{path}?wait=60", token="etl-only").json()
    [step] = flow["jobs"].values()
    items = f"/api/v1/jobs/{step['id']}/items"
    [item] = site.get(items, token="etl-only").json()["items"]
    assert [site.get(f"{items}?{query}").json()["items"] for query in ("state=failed", "first=1")] == [[], []]
    assert (step["item_counts"], item["item_of"]) == ({"succeeded": 1}, step["id"])
    assert site.get("/api/v1/workflows").json()["workflows"][0]["steps"] == {"succeeded": 1}
    for page in (f"/workflows/{flow['id']}", f"/jobs/{step['id']}", f"/jobs/{item['id']}"):
        assert "succeeded" in Page(site, page).text
    assert "reaches up to 1 item." in Question(site, "/selection/retry", {"job": step["id"]}).text
    mended = {"spec": {"job_id": 42, "job_parameters": {"x": {"$value": "item"}}}}
    assert site.post(f"/api/v1/jobs/{item['id']}/retry", mended, token="etl-only").ok


def test_a_token_runs_no_hidden_job_again_by_way_of_an_item(rig, site):
    rig.start()
    train = {"connection": "ml", "after": ["load"], "spec": {"jobName": "train"}}
    flow = rig.client.submit_workflow({"name": "night", "steps": {"load": LOAD, "train": train}}).wait(60)
    problem(site.post(f"/api/v1/jobs/{flow.jobs['load[0]'].id}/retry", token="etl-only"), 403)
    assert flow.refresh().state == "succeeded"


def test_a_confined_token_finds_its_workflow_by_its_key_also_once_that_has_items(rig, site):
    rig.start()
    body = {"definition": {"name": "night", "steps": {"load": LOAD}}, "key": "night"}
    rig.client.get_workflow(site.post("/api/v1/workflows", body, token="etl-only").json()["id"]).wait(60)
    assert list(site.post("/api/v1/workflows", body, token="etl-only").json()["jobs"]) == ["load"]


def test_a_token_gives_no_outputs_to_a_hidden_job_by_marking_one_that_waits(rig, site):
    own = rig.client.submit("etl", {"job_id": 42})
    rig.client.submit("ml", {"jobName": "${after.own.outputs.name}"}, after={"own": own})
    path = f"/api/v1/jobs/{own.id}/mark-succeeded"
    problem(site.post(path, {"outputs": {"name": "chosen"}}, token="etl-only"), 403)
    assert own.refresh().state == "queued"
