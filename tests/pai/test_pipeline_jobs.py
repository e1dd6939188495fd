"""Pipeline jobs through the engine, whose part is to start each run once."""

import pytest

from jobworker.backends.pai.pipeline import pipeline_run
from jobworker.simulators.pai.pipeline import PipelineSimulator
from jobworker.simulators.service import FOREVER, Plan
from tests.support.waiting import eventually


@pytest.fixture
def pai():
    with PipelineSimulator() as simulator:
        yield simulator


@pytest.fixture
def submit(rig, pai):
    def submit(**options):
        rig.connect("ml", pai, request_timeout=60)
        rig.start()
        return rig.client.submit("ml", pipeline_run("train", pipeline_id="pipeline-1", **options))

    return submit


def running(pai, job):
    eventually(lambda: job.refresh().state == "running")
    return pai.runs[job.remote_id]


def test_a_job_gives_its_artifacts_logs_and_nodes(pai, submit):
    job = submit()
    [artifact] = job.result(30)["artifacts"]
    assert (artifact["name"], artifact["type"]) == ("result", "DataSet")
    assert artifact["value"] == {"location": {"key": "done"}}
    assert list(job.logs()) == ["[train.main] starting", "[train.main] working"]
    assert [(node.path, node.word) for node in job.nodes()[0].children] == [("train.main", "Succeeded")]
    assert (pai.count("create"), pai.count("start")) == (1, 1)


@pytest.mark.parametrize("during", ["create", "list"])
def test_a_cancel_before_the_start_never_starts_the_run(pai, submit, during):
    slow = pai.inject("slow_reply", on=during, seconds=60)
    job = submit()
    eventually(lambda: slow.hits)
    job.cancel()
    slow.lift()
    assert job.wait(30).state == "cancelled"
    assert (pai.count("start"), pai.runs[job.remote_id].status) == (0, "Terminated")


@pytest.mark.parametrize("fault", ["lost_reply", "lost_request", "html", "throttle"])
def test_a_start_that_goes_wrong_is_made_good(pai, submit, fault):
    injected = pai.inject(fault, on="start", seconds=0.05)
    job = submit().wait(30)
    assert (job.state, job.attempt, injected.hits, len(pai.runs)) == ("succeeded", 1, 1, 1)


def test_a_refused_start_fails_the_job_and_leaves_no_run(pai, submit):
    pai.start_refusal = "The quota is used up."
    job = submit().wait(30)
    assert (job.state, job.error_kind, pai.runs[job.remote_id].status) == ("failed", "refused", "Terminated")
    assert "The quota is used up. (RequestId" in job.error


def test_a_manual_run_waits_also_when_it_was_adopted(rig, pai, submit):
    pai.inject("lost_reply", on="create")
    job = submit(manual_start=True)
    eventually(lambda: "manual start" in (job.refresh().stalled_reason or ""))
    assert (job.state, pai.count("start")) == ("starting", 0)
    rig.client.service("ml").start_run(job.remote_id)
    assert (job.wait(30).state, len(pai.runs)) == ("succeeded", 1)


def test_an_attached_run_is_never_started(rig, pai):
    rig.connect("ml", pai)
    pai.add_run("flow-theirs", "theirs", None, {}, started=False)
    rig.start()
    job = rig.client.attach("ml", "flow-theirs")
    eventually(lambda: "manual start" in (job.refresh().stalled_reason or ""))
    assert pai.count("start") == 0


def test_fail_fast_stops_the_run_at_the_first_failed_node(pai, submit):
    pai.plan = Plan(duration=FOREVER)
    job = submit(fail_fast=True)
    run = running(pai, job)
    with pai.lock:
        node = run.node("fit.gpu")
        node.word, node.log = "Failed", ["out of memory"]
    assert (job.wait(30).state, job.error_kind, run.status) == ("failed", "remote", "Terminated")
    assert job.error.startswith("failed nodes: train.fit.gpu\n")
    assert job.error.endswith("[train.fit.gpu] out of memory")


def test_without_fail_fast_a_failed_node_waits_for_the_runs_end(pai, submit):
    pai.plan = Plan(duration=FOREVER)
    job = submit()
    run = running(pai, job)
    run.node("fit").word, run.node("main").word = "Failed", "Succeeded"
    polls = pai.count("list")
    eventually(lambda: pai.count("list") > polls + 2)
    assert (job.refresh().state, pai.count("node"), pai.count("cancel")) == ("running", 0, 0)
    run.finish("failed")
    assert job.wait(30).error.startswith("failed nodes: train.fit\n")


def test_a_suspended_run_is_stalled_and_notified_once(rig, pai, receiver, submit):
    rig.sink("ops", receiver)
    pai.plan = Plan(duration=FOREVER)
    job = submit()
    run = running(pai, job)
    run.word = "Suspended"
    eventually(lambda: "Suspended" in (job.refresh().stalled_reason or ""))
    polls = pai.count("list")
    eventually(lambda: pai.count("list") > polls + 2)
    run.word = None
    eventually(lambda: job.refresh().stalled_reason is None)
    run.finish()
    eventually(lambda: any(event["data"]["state"] == "succeeded" for event in receiver.events))
    [stalled] = [event["data"] for event in receiver.events if event["data"].get("stalled_reason")]
    assert (stalled["state"], "Suspended" in stalled["stalled_reason"]) == ("running", True)


def test_each_job_has_one_started_run_with_replies_lost_and_a_worker_killed(fleet, pai):
    fleet.connect("ml", pai)
    lost = pai.inject("lost_reply", on="create", times=8)
    hung = pai.inject("slow_reply", on="create", times=2, seconds=60)
    names = [f"train-{number}" for number in range(20)]
    doomed = fleet.worker()
    jobs = fleet.client.submit_many("ml", map(pai.spec, names))
    eventually(lambda: hung.hits == 2)
    doomed.kill()

    pai.inject("lost_reply", on="start", times=5)
    fleet.worker()
    assert {(job.wait(60).state, job.attempt) for job in jobs} == {("succeeded", 1)}
    assert [[run.id for run in pai.started_runs(name)] for name in names] == [[job.remote_id] for job in jobs]
    assert lost.hits == 8
