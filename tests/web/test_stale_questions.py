"""A question that was left open does not act on a newer attempt."""

import inspect

import pytest

from jobworker import WrongState
from jobworker.operations.verbs import VERBS
from jobworker.simulators.service import FOREVER, Plan
from tests.support.waiting import eventually
from tests.web.replies import problem
from tests.web.test_pages import SPEC, Page, send, workflow


def test_every_button_of_a_job_or_a_workflow_can_say_what_it_saw():
    for method, verb in VERBS.items():
        if verb.addressed in ("job", "workflow") and verb.route:
            assert "seen" in inspect.signature(method).parameters, verb.name


def test_a_cancel_holds_while_its_attempt_starts_but_not_for_an_automatic_retry(rig, site, databricks):
    databricks.plan = Plan(duration=FOREVER)
    jobs = rig.client.submit_many("etl", [databricks.spec("load")] * 2, retries=1, retry_delay=0)
    same, retried = jobs
    questions = [Page(site, f"/jobs/{job.id}").actions["cancel"] for job in jobs]
    rig.start()
    eventually(lambda: all(job.refresh().state == "running" for job in jobs))
    databricks.runs[retried.remote_id].finish("failed")
    eventually(lambda: (retried.refresh().attempt, retried.state) == (2, "running"))

    assert [send(site, question).status_code for question in questions] == [303, 409]
    assert same.wait(30).state == "cancelled"
    assert not retried.refresh().cancel_requested


def test_no_verb_acts_on_a_job_that_was_retried_by_hand_since(rig, site):
    client = rig.client
    job, other = client.submit_many("etl", [SPEC] * 2)
    seen = {job.id: job.sequence, other.id: other.sequence}
    ended = job.cancel().sequence
    job.retry()
    for verb in (job.cancel, job.abandon):
        with pytest.raises(WrongState, match="has changed since you saw it"):
            verb(seen=seen[job.id])
    problem(site.post(f"/api/v1/jobs/{job.id}/cancel", {"seen": seen[job.id]}), 409)
    done = client.cancel_many([job, other], seen=seen)
    assert (done.jobs, done.skipped, job.refresh().state) == ([other], [job], "queued")

    with pytest.raises(WrongState, match="has changed since you saw it"):
        job.cancel().retry(seen=ended)
    assert job.refresh().state == "cancelled"


def test_a_cancel_holds_across_a_sensors_pokes(rig, site, databricks):
    databricks.plan = Plan("failed")
    job = rig.client.submit("etl", databricks.spec("look"), poke_interval=0.05, deadline="1h")
    question = Page(site, f"/jobs/{job.id}").actions["cancel"]
    rig.start()
    eventually(lambda: job.refresh().attempt > 2)
    assert send(site, question).status_code == 303
    assert job.wait(30).state == "cancelled"


def test_a_workflows_questions_do_not_act_on_what_was_retried_since(rig, site):
    flow = rig.client.submit_workflow(workflow({"a": [], "b": []}))
    path, step = f"/workflows/{flow.id}", flow.jobs["a"]
    step.cancel()
    questions = Page(site, path).actions
    step.retry(downstream=False)
    assert send(site, questions["cancel"]).status_code == 409
    step.cancel()
    assert send(site, questions["retry"]).status_code == 409
    assert [job.state for job in flow.refresh().jobs.values()] == ["cancelled", "queued"]
    assert send(site, Page(site, path).actions["cancel"]).status_code == 303
    assert flow.refresh().state == "cancelled"
