"""Whole jobs, through the engine."""

import pytest

from jobworker import InvalidSpec, State
from jobworker.job import CANNOT_STOP
from jobworker.simulators.server import Response
from jobworker.simulators.service import FOREVER, Plan
from tests.http_kind.service import TOKEN
from tests.support.rig import QUICK
from tests.support.waiting import eventually

SPEC = {"name": "frame"}


def ended(job):
    job.wait(timeout=60)
    return job.state


def stalled(job):
    return eventually(lambda: job.refresh().stalled_reason)


@pytest.mark.parametrize("fault", ["lost_reply", "lost_request"])
@pytest.mark.parametrize("once", ["token", "id", "find"])
def test_a_lost_call_gives_one_run_with_its_outputs_and_log(rig, renderer, once, fault):
    renderer.once = once
    renderer.inject(fault, on="create")
    rig.connect("render", renderer, request_timeout=1)
    rig.start()
    job = rig.client.submit("render", SPEC)
    assert job.result(timeout=60) == {"frames": "done"}
    assert list(renderer.runs) == [job.remote_id]
    assert list(job.logs()) == ["starting", "working"]


def test_with_never_a_lost_reply_waits_for_a_person_and_says_so(rig, renderer):
    renderer.once = "never"
    renderer.inject("lost_reply", on="create")
    rig.connect("render", renderer, poll=renderer.settings()["poll"] | {"query": {"of": "${spec.name}"}})
    rig.start()
    job = rig.client.submit("render", SPEC)
    eventually(lambda: "attach the run, or abandon the job" in (job.refresh().stalled_reason or ""))
    job.attach(*renderer.runs)
    assert ended(job) == State.SUCCEEDED
    assert (renderer.count("create"), renderer.calls[-1].query) == (1, {"of": "frame"})


@pytest.mark.parametrize("once", ["token", "id", "find"])
def test_a_new_once_does_not_repeat_a_call_that_was_made_without_it(rig, renderer, once):
    renderer.once = "never"
    renderer.inject("lost_reply", on="create")
    rig.connect("render", renderer)
    engine = rig.start()
    job = rig.client.submit("render", SPEC)
    stalled(job)
    rig.retire(engine)
    renderer.once = once
    rig.connect("render", renderer)
    rig.start()
    eventually(lambda: job.refresh().remote_id or "start.once was" in (job.stalled_reason or ""))
    assert len(renderer.runs) == 1
    job.attach(*renderer.runs)
    assert ended(job) == State.SUCCEEDED


@pytest.mark.parametrize("once", ["token", "id", "find"])
def test_a_lost_reply_is_not_repeated_once_the_service_may_have_forgotten_its_run(rig, renderer, once):
    renderer.once = once
    renderer.inject("lost_request", on="create", times=None)
    rig.connect("render", renderer, request_timeout=1)
    engine = rig.start()
    job = rig.client.submit("render", SPEC)
    stalled(job)
    rig.retire(engine)
    renderer.heal()
    start = renderer.settings()["start"] | {"forgets_after": 1}
    rig.connect("render", renderer, request_timeout=1, start=start)
    rig.start()
    eventually(lambda: "may have forgotten its run" in (job.refresh().stalled_reason or "") or renderer.runs)
    assert not renderer.runs


def test_a_failure_has_its_cause_and_code_and_may_count_as_infrastructure(rig, renderer):
    renderer.script("frame", Plan("failed", code="NODE_LOST"), Plan("failed", cause="no mesh", code="MESH"))
    rig.connect("render", renderer, infrastructure=["NODE_LOST"])
    rig.start()
    job = rig.client.submit("render", SPEC, retries=5, retry_on="infrastructure", retry_delay=0.01)
    assert (ended(job), job.error, job.error_code, job.attempt) == (State.FAILED, "no mesh", "MESH", 2)


def test_an_unknown_word_counts_as_running_and_a_misfit_fails_only_the_call(rig, renderer):
    renderer.plan = Plan(duration=FOREVER)
    rig.connect("render", renderer)
    rig.start()
    job = rig.client.submit("render", SPEC)
    [run] = eventually(lambda: list(renderer.runs.values()))
    run.word = "dozing"
    eventually(lambda: job.refresh().remote_state == "dozing")
    assert job.state == State.RUNNING
    run.word = {"phase": "broken"}
    assert "poll.word = 'body.status' gives" in stalled(job)
    run.word = None
    run.finish()
    assert ended(job) == State.SUCCEEDED


def test_many_runs_are_polled_by_the_list(rig, renderer):
    renderer.plan = Plan(duration=FOREVER)
    rig.connect("render", renderer, poll_interval=0.3)
    rig.start()
    client = rig.client
    jobs = [client.submit("render", SPEC) for _ in range(60)]
    eventually(lambda: all(job.refresh().state == State.RUNNING for job in jobs))
    lists, singles = renderer.count("list"), renderer.count("status")
    eventually(lambda: renderer.count("list") >= lists + 8)
    assert renderer.count("status") - singles < 60
    for run in renderer.runs.values():
        run.finish()
    assert [job.result(timeout=60) for job in jobs] == [{"frames": "done"}] * 60


def test_with_no_cancel_no_stop_is_claimed(rig, renderer):
    renderer.plan = Plan(duration=FOREVER)
    rig.connect("render", renderer, cancel=None)
    rig.start()
    job = rig.client.submit("render", SPEC)
    eventually(lambda: job.refresh().state == State.RUNNING)
    job.cancel()
    assert CANNOT_STOP in stalled(job)
    renderer.runs[job.remote_id].finish()
    assert ended(job) == State.SUCCEEDED


@pytest.fixture
def watching(rig, scripted):
    poll = {"call": "GET /days/${spec.day}", "word": "body.ready", "states": {"succeeded": True}}
    rig.config["connections"]["day"] = {"kind": "http", "url": scripted.url, "poll": poll, **QUICK}
    rig.config["connections"]["day"]["settle_time"] = 0
    scripted.says(Response(404, {}))
    rig.start()
    return rig.client


def test_with_no_start_a_job_only_waits(watching, scripted):
    job = watching.submit("day", {"day": "2026-01-31"})
    eventually(lambda: len(scripted.calls) > 5)
    scripted.says({"ready": False}, {"ready": True})
    assert ended(job) == State.SUCCEEDED
    assert {(call.method, call.path) for call in scripted.calls} == {("GET", "/days/2026-01-31")}


def test_a_job_that_only_waits_can_be_cancelled_and_can_time_out(watching, scripted):
    job = watching.submit("day", {"day": "never"})
    eventually(lambda: scripted.calls)
    job.cancel()
    assert ended(job) == State.CANCELLED
    assert ended(watching.submit("day", {"day": "never"}, deadline=0.5)) == State.TIMED_OUT


def test_a_cancel_that_makes_the_service_forget_the_run(rig, renderer):
    """As Livy's does."""

    def forget(request, run_id):
        renderer.runs[run_id].missing = True
        return Response(200, {"msg": "deleted"})

    renderer.route("POST", "/jobs/([^/]+)/forget", "cancel", forget)
    renderer.plan = Plan(duration=FOREVER)
    rig.connect("render", renderer, cancel={"call": "POST /jobs/${id}/forget"})
    rig.start()
    job = rig.client.submit("render", SPEC)
    eventually(lambda: job.refresh().state == State.RUNNING)
    job.cancel()
    assert ended(job) == State.CANCELLED


def test_a_secret_that_the_service_repeats_is_not_stored(rig, renderer):
    renderer.script("frame", Plan("failed", cause=f"bad header {TOKEN}"))
    rig.connect("render", renderer)
    rig.start()
    job = rig.client.submit("render", SPEC)
    assert (ended(job), job.error) == (State.FAILED, "bad header [hidden]")


def test_an_output_reaches_code_only_as_a_plain_word(rig, renderer):
    renderer.script("first", Plan(result="1; drop table t"))
    rig.connect("render", renderer)
    rig.start()
    client, value = rig.client, "${after.first.outputs.frames}"
    after = {"first": client.submit("render", {"name": "first"})}
    as_code = client.submit("render", SPEC | {"config": {"sql": f"select {value}"}}, after=after)
    as_data = client.submit("render", SPEC | {"bindings": [value]}, after=after)
    assert (ended(as_code), ended(as_data)) == (State.FAILED, State.SUCCEEDED)
    assert "would be read as code" in as_code.error
    assert renderer.runs[as_data.remote_id].body["bindings"] == ["1; drop table t"]


@pytest.mark.parametrize("script", ["echo ${params.day}", {"$value": "params.day"}])
def test_a_parameter_in_code_is_refused(rig, renderer, script):
    rig.connect("render", renderer)
    step = {"connection": "render", "spec": SPEC | {"script": script}}
    with pytest.raises(InvalidSpec, match="a parameter in script would be read as code"):
        rig.client.submit_workflow({"name": "w", "params": {"day": "today"}, "steps": {"a": step}})


@pytest.mark.parametrize(
    ("value", "place"),
    [
        ({"sql": "drop table t"}, "config.sql"),
        ([{"steps": {"script": "reboot"}}], "config.0.steps.script"),
        (["bash", "-c", "reboot"], "config.2"),
    ],
)
def test_so_is_a_whole_parameter_that_holds_code(rig, renderer, value, place):
    rig.connect("render", renderer)
    step = {"connection": "render", "spec": SPEC | {"config": {"$value": "params.config"}}}
    workflow = {"name": "w", "params": {"config": None}, "steps": {"a": step}}
    with pytest.raises(InvalidSpec, match=f"a parameter in {place} would be read as code"):
        rig.client.submit_workflow(workflow, {"config": value})
    assert rig.client.submit_workflow(workflow, {"config": {"size": "a; b", "tags": ["c d"]}}).id
