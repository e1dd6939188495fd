"""A verb's mark is all that the API and the console need of it."""

import inspect

import pytest

from jobworker import AsyncClient, AsyncJob, AsyncWorkflow, Client, Job, Workflow
from jobworker.operations.verbs import VERBS
from tests.web.replies import problem
from tests.web.test_access import ML, SPECS
from tests.web.test_pages import send


@pytest.fixture
def site(serve):
    return serve(schedules={"nightly": ML | {"cron": "0 2 * * *"}})


def test_every_verb_can_be_awaited():
    for method, verb in VERBS.items():
        [twin] = [
            twin
            for plain, twin in {Client: AsyncClient, Job: AsyncJob, Workflow: AsyncWorkflow}.items()
            if getattr(plain, verb.name, None) is method
        ]
        assert inspect.iscoroutinefunction(getattr(twin, verb.name)), verb.name


def test_a_jobs_verb_keeps_to_its_role_and_is_logged(rig, site, caplog):
    caplog.set_level("INFO")
    job = rig.client.submit("ml", SPECS["ml"])
    path = f"/api/v1/jobs/{job.id}/abandon"
    assert "'abandon' needs the role admin" in problem(site.post(path, token="submitter"), 403)
    problem(site.post(path, token="etl-only"), 404)
    assert job.refresh().state == "queued"
    assert site.post(path).json()["error_kind"] == "abandoned"
    assert caplog.text.count(f"job {job.id}: abandoned with the token admin") == 1


def test_a_token_for_some_connections_acts_only_on_those(rig, site):
    problem(site.post("/api/v1/connections/ml/pause", token="etl-only"), 403)
    problem(site.call("PUT", "/api/v1/limits/ml", {"max_active": 0}, token="etl-only"), 403)
    assert site.post("/api/v1/connections/etl/pause", token="etl-only").json() == {"result": None}
    assert {each.name for each in rig.client.stats().connections if each.paused} == {"etl"}


def test_parameters_come_from_the_body_or_from_a_buttons_query(rig, site):
    def size():
        return next(each.max_active for each in rig.client.limits() if each.name == "etl")

    for body in (None, {}, {"max_active": "3"}, {"max_active": True}, {"max_active": 3, "name": "ml"}):
        problem(site.call("PUT", "/api/v1/limits/etl", body), 422)
    assert site.call("PUT", "/api/v1/limits/etl", {"max_active": 3}).ok
    assert size() == 3
    assert [send(site, f"/limits/etl/set_limit{query}").status_code for query in ("", "?max_active=x")] == [
        422,
        422,
    ]
    assert send(site, "/limits/etl/set_limit?max_active=4").status_code == 303
    assert size() == 4


def test_the_document_has_a_verbs_name_text_and_parameters(site):
    document = site.get("/api/v1/openapi.json").json()
    pause = document["paths"]["/api/v1/connections/{id}/pause"]["post"]
    assert (pause["operationId"], pause["description"]) == ("pause_connection", Client.pause.__doc__)
    assert "requestBody" not in pause
    schemas = document["components"]["schemas"]
    assert schemas["SetLimit"]["required"] == ["max_active"]
    assert schemas["Retry"]["properties"]["spec"]["description"] == "A corrected spec."
