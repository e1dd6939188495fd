"""A retry that reaches the jobs downstream, in the API and the console."""

import pytest

from tests.web.replies import problem
from tests.web.test_pages import MARKUP, OWN_FORM, Page

SPECS = {"etl": {"job_id": 42}, "ml": {"jobName": "train"}}


@pytest.fixture
def submit(rig, site):
    rig.start()
    client = rig.client
    return lambda connection, **options: client.submit(connection, SPECS[connection], **options).wait(30)


def test_the_api_names_the_jobs_that_run_again(site, submit):
    first = submit("etl")
    second, path = submit("etl", after=first), f"/api/v1/jobs/{first.id}/retry"
    assert site.post(path, {"downstream": False}).json()["downstream"] == []
    assert (first.wait(30).attempt, second.wait(30).attempt) == (2, 1)
    assert site.post(path).json()["downstream"] == [second.id]
    assert second.wait(30).attempt == 2


def test_the_console_names_them_and_can_leave_them_out(site, submit):
    first = submit("etl")
    second = submit("etl", after=first, name=MARKUP)
    for button, attempt in [("retry-only", 1), ("retry", 2)]:
        page = Page(site, f"/jobs/{first.id}")
        assert f"That includes {MARKUP}" in page.text
        assert site.post(page.actions[button], headers=OWN_FORM).status_code == 303
        first.wait(30)
        assert second.wait(30).attempt == attempt


def test_a_token_runs_no_hidden_job_again(rig, site, submit):
    first = submit("etl", key="k")
    hidden, path = submit("ml", after=first, name="payroll"), f"/api/v1/jobs/{first.id}/retry"
    assert "payroll" not in Page(site, f"/jobs/{first.id}", token="etl-only").text
    refusal = site.post(path, token="etl-only")
    problem(refusal, 403)
    assert hidden.id not in refusal.text

    rig.client.pause("etl")
    assert site.post(path, {"downstream": False}, token="etl-only").ok
    first.cancel()
    rerun = {"connection": "etl", "spec": SPECS["etl"], "key": "k", "on_existing": "rerun"}
    problem(site.post("/api/v1/jobs", rerun, token="etl-only"), 403)
    assert (hidden.refresh().state, hidden.attempt) == ("succeeded", 1)


def test_nor_a_hidden_clean_up(site, submit):
    first = submit("etl")
    hidden, path = submit("ml", after=first, when="ended"), f"/api/v1/jobs/{first.id}/retry"
    problem(site.post(path, token="etl-only"), 403)
    assert site.post(path, {"downstream": False}, token="etl-only").json()["downstream"] == []
    assert (first.wait(30).attempt, hidden.refresh().attempt) == (2, 1)


@pytest.mark.parametrize(("token", "connection"), [("etl-only", "ml"), ("submitter", "here")])
def test_a_token_revives_no_job_that_it_could_not_submit(rig, serve, token, connection):
    rig.config["connections"]["here"] = {"kind": "shell"}
    site, client, etl = serve(), rig.client, {"connection": "etl", "spec": SPECS["etl"]}
    flow = client.submit_workflow({"name": "flow", "steps": {"load": etl}})
    first = client.submit("etl", SPECS["etl"], key="k")
    between = client.submit("etl", SPECS["etl"], after=first)
    spec = SPECS.get(connection, {"command": ["true"]})
    behind = [client.submit(connection, spec, after=each) for each in (between, flow)]
    client.cancel_many([first, flow.jobs["load"]])
    while client.store.dependencies.work_off_notes():
        pass

    for path, body in [
        (f"/jobs/{first.id}/retry", {}),
        (f"/jobs/{first.id}/retry", {"downstream": False}),
        ("/jobs", etl | {"key": "k", "on_existing": "rerun"}),
        (f"/jobs/{flow.jobs['load'].id}/retry", {"downstream": False}),
        (f"/workflows/{flow.id}/retry", None),
    ]:
        problem(site.post(f"/api/v1{path}", body, token=token), 403)
    assert [job.refresh().error_kind for job in behind] == ["upstream"] * 2
    assert site.post(f"/api/v1/jobs/{first.id}/retry").ok
    assert behind[0].refresh().state == "queued"


def test_nor_by_firing_a_past_time_again(rig, serve):
    rig.config["schedules"] = {"nightly": {"connection": "etl", "spec": SPECS["etl"], "cron": "@daily"}}
    site, first = serve(), rig.client.fire("nightly", at="2020-01-01").cancel()
    hidden = rig.client.submit("ml", SPECS["ml"], after=first)
    for query, status in (("?at=2020-01-01", 403), ("", 303)):
        reply = site.post(f"/schedules/nightly/fire{query}", token="etl-only", headers=OWN_FORM)
        assert (reply.status_code, hidden.refresh().error_kind) == (status, "upstream")


def test_a_workflows_retry_runs_no_hidden_job_again(rig, site, submit):
    failing, fine = ({"connection": "etl", "spec": spec} for spec in ({"job_id": 404}, SPECS["etl"]))
    steps = {"load": failing, "tidy": fine | {"after": ["load"], "when": "ended"}}
    flow = rig.client.submit_workflow({"name": "flow", "steps": steps}).wait(30)
    hidden, path = submit("ml", after=flow.jobs["tidy"]), f"/workflows/{flow.id}/retry"
    problem(site.post(f"/api/v1{path}", token="etl-only"), 403)
    assert site.post(path, headers=OWN_FORM, token="etl-only").status_code == 403
    assert (hidden.refresh().state, hidden.attempt) == ("succeeded", 1)
    assert site.post(f"/api/v1{path}").ok
    assert hidden.refresh().wait(30).attempt == 2
