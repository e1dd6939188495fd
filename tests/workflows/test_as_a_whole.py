"""A workflow's events, time limits, `on_end` and `after`."""

import asyncio

import pytest

from jobworker import AsyncClient, InvalidOption, InvalidSpec, JobNotFound, WrongState
from jobworker.testing import failure, running, success
from tests.kit.test_celery import make_app
from tests.support.workflows import step


def flow_of(name="night", **top):
    steps = {"load": step(name=f"{name} load"), "publish": step("load", name=f"{name} publish")}
    return {"name": name, "steps": steps, **top}


def told(kit, flow):
    return [event.event for event in kit.workflow_notifications if event.id == flow.id]


def attempts(flow):
    return [job.attempt for job in flow.refresh().jobs.values()]


def test_each_ending_is_told_once_and_sends_on_end(kit):
    app = make_app()
    kit.script("etl", failure("no disk"), success(), name="night load")
    definition = flow_of(on_end=app.tasks["note"].s(), params={"day": "31"})
    flow = kit.client.submit_workflow(definition, key="k", labels={"team": "a"})
    kit.drain()
    flow.retry()
    kit.drain()
    assert told(kit, flow) == [each["state"] for each in app.seen] == ["failed", "succeeded"]
    failed, succeeded = app.seen
    blame = {"step": "load", "step_id": flow.jobs["load"].id, "error": "no disk", "failed_steps": 1}
    own = {"id": flow.id, "name": "night", "key": "k", "labels": {"team": "a"}, "params": {"day": "31"}}
    assert failed.items() >= (own | blame).items()
    assert (succeeded["step"], succeeded["error"], succeeded["sequence"]) == (None, None, 2)


def test_the_step_that_failed_first_is_blamed(kit):
    for minutes in range(1, 9):
        kit.script("etl", failure(after=60 * minutes), name=f"s{minutes}")
    steps = {f"s{minutes}": step() for minutes in range(8, 0, -1)}
    kit.client.submit_workflow({"name": "night", "steps": steps})
    kit.drain()
    [event] = kit.workflow_notifications
    assert (event.step, event.failed_steps) == ("s1", 8)


@pytest.mark.parametrize("stop", ["deadline", "cancel"])
@pytest.mark.parametrize("holdup", [{"approval": "Go on?"}, {"for_each": [1]}], ids=["question", "fan-out"])
def test_the_step_that_held_it_up_is_blamed_and_none_that_waited_behind_it(kit, holdup, stop):
    kit.script("etl", running())
    steps = {"first": step(**holdup)} | {f"s{number}": step("first", when="ended") for number in range(30)}
    flow = kit.client.submit_workflow({"name": "night", "deadline": "1h", "steps": steps})
    kit.advance("1m")
    if stop == "cancel":
        flow.cancel()
    kit.advance("2h")
    assert [event.step for event in kit.workflow_notifications if event.id == flow.id] == ["first"]


@pytest.mark.parametrize("stop", ["deadline", "cancel"])
def test_a_step_that_waits_for_a_retried_one_is_not_blamed_for_having_run_before(kit, stop):
    kit.script("etl", failure(), running(), name="load")
    steps = {"load": step(), "note": step("load", when="ended")}
    flow = kit.client.submit_workflow({"name": "night", "deadline": "1h", "steps": steps}).wait().retry()
    kit.advance(5)
    if stop == "cancel":
        flow.cancel()
    kit.drain()
    assert [event.step for event in kit.workflow_notifications] == ["load", "load"]


def test_it_is_late_once_and_a_retry_starts_the_time_again(kit):
    kit.script("etl", failure(after="2h"), name="night load")
    flow = kit.client.submit_workflow(flow_of(warn_after="${params.wait}", params={"wait": "1h"}))
    punctual = kit.client.submit_workflow(flow_of("day", warn_after="1h"))
    kit.advance("59m")
    assert (told(kit, flow), flow.refresh().late) == ([], False)
    kit.advance("2m")
    assert (flow.refresh().note, flow.as_dict()["late"]) == ("late", True)
    kit.drain()
    assert not flow.retry().late
    kit.drain()
    assert (told(kit, flow), told(kit, punctual)) == (["late", "failed"] * 2, ["succeeded"])
    assert kit.late_notifications == []


def test_a_deadline_stops_all_but_what_always_runs_and_a_retry_gets_a_new_one(kit):
    kit.script("etl", running(), success(after="50m"), name="night load")
    definition = flow_of(deadline="1h")
    definition["steps"] |= {"report": step("publish", when="ended"), "tidy": step("report", when="always")}
    flow = kit.client.submit_workflow(definition).wait()
    assert [job.state for job in flow.jobs.values()] == ["timed_out"] * 3 + ["succeeded"]
    assert (flow.state, attempts(flow), flow.cancel_requested) == ("failed", [1, 0, 0, 1], False)
    assert flow.retry().wait().state == "succeeded"
    kit.drain()
    event = kit.workflow_notifications[0]
    assert (event.step, event.error) == ("load", "the workflow passed its deadline")
    assert told(kit, flow) == ["failed", "succeeded"]


@pytest.mark.parametrize("wrong", [{"deadline": "soon"}, {"warn_after": 0}, {"on_end": "a.task"}])
def test_a_wrong_option_is_refused(kit, wrong):
    with pytest.raises(InvalidOption, match=next(iter(wrong))):
        kit.client.submit_workflow(flow_of(**wrong))
    assert kit.submitted == []


def test_it_says_that_it_is_being_cancelled_and_takes_no_retry_meanwhile(kit):
    kit.script("etl", running(), success(), name="night load")
    flow = kit.client.submit_workflow(flow_of())
    kit.advance(1)
    assert (flow.cancel().state, flow.note) == ("running", "being cancelled")
    assert flow.as_dict()["cancel_requested"]
    with pytest.raises(WrongState, match="being cancelled"):
        flow.retry()
    assert (flow.wait().state, flow.cancel_requested) == ("cancelled", False)
    assert not flow.cancel().cancel_requested
    assert flow.retry().wait().state == "succeeded"
    kit.drain()
    assert told(kit, flow) == ["cancelled", "succeeded"]


def test_a_worker_finishes_a_cancel_whose_caller_died(kit, monkeypatch):
    kit.script("etl", running())
    flow = kit.client.submit_workflow(flow_of())
    monkeypatch.setattr(kit.client.store.jobs, "cancel_many", lambda *_: None)
    assert flow.cancel().wait().state == "cancelled"


def test_the_retry_of_a_step_takes_the_cancel_back(kit):
    kit.script("etl", success(after="1h"))
    flow = kit.client.submit_workflow({"name": "night", "steps": {"a": step(), "b": step(delay=60)}})
    kit.advance(1)
    flow.cancel().jobs["b"].retry()
    assert not flow.refresh().cancel_requested
    assert [job.state for job in flow.wait().jobs.values()] == ["cancelled", "succeeded"]


def test_a_workflow_and_a_job_wait_for_a_workflow_and_come_back_with_it(kit):
    kit.script("etl", failure(after=60), success(after=60), name="night publish")
    night = kit.client.submit_workflow(flow_of())
    report = kit.client.submit_workflow(flow_of("report"), after=night)
    job = kit.client.submit("etl", {}, after=night.id)
    tidy = kit.client.submit("etl", {}, after=night, when="ended")
    assert report.jobs["load"].waiting_for == f"night (workflow {night.id}) to succeed"
    kit.drain()
    assert (report.refresh().state, attempts(report), tidy.refresh().attempt) == ("cancelled", [0, 0], 1)
    assert job.refresh().error.startswith(f"night (workflow {night.id}) ended as failed")
    night.retry()
    kit.drain()
    assert (told(kit, report), job.refresh().state) == (["cancelled", "succeeded"], "succeeded")
    assert report.refresh().jobs["load"].started_at >= night.refresh().jobs["publish"].ended_at
    assert tidy.refresh().attempt == 2


@pytest.mark.parametrize(("downstream", "runs"), [(True, 2), (False, 1)])
def test_the_retry_of_a_step_runs_what_came_after_its_workflow_again(kit, downstream, runs):
    night = kit.client.submit_workflow(flow_of())
    report = kit.client.submit_workflow(flow_of("report"), after=[night]).wait()
    step_job = night.refresh().jobs["publish"]
    assert {job.id for job in step_job.downstream()} == {job.id for job in report.jobs.values()}
    step_job.retry(downstream=downstream)
    kit.drain()
    assert (attempts(report), told(kit, report)) == ([runs, runs], ["succeeded"] * runs)


def test_its_first_steps_can_use_the_outputs_of_a_job_in_after(kit):
    kit.script("etl", success({"path": "/a"}), name="find")
    definition = {"name": "night", "steps": {"load": step(spec={"path": "${after.find.outputs.path}"})}}

    async def main():
        async with AsyncClient() as client:
            find = await client.submit("etl", {}, name="find")
            return await (await client.submit_workflow(definition, after={"find": find})).wait()

    flow = kit.client.get_workflow(asyncio.run(main()).id)
    assert (flow.state, flow.jobs["load"].spec) == ("succeeded", {"path": "/a"})
    with pytest.raises(InvalidSpec, match="names a workflow"):
        kit.client.submit_workflow(definition, after={"find": flow})


@pytest.mark.parametrize("unknown", ["0" * 20, "time:1:night"])
def test_an_after_that_names_nothing_is_refused(kit, unknown):
    with pytest.raises(JobNotFound, match="after"):
        kit.client.submit_workflow(flow_of(), after=unknown)
    assert kit.submitted == []


def test_a_rerun_cannot_wait_for_a_workflow_that_waits_for_it(kit):
    job = kit.client.submit("etl", {}, key="k")
    flow = kit.client.submit_workflow(flow_of(), after=job)
    job.cancel()
    with pytest.raises(InvalidOption, match="wait for itself"):
        kit.client.submit("etl", {}, key="k", on_existing="rerun", after=flow)


def test_it_is_kept_for_as_long_as_a_job_after_it(kit):
    night = kit.client.submit_workflow(flow_of())
    job = kit.client.submit("etl", {}, after=night, delay=3 * kit.config.retention)
    job.wait()
    assert night.refresh().state == "succeeded"
    for _ in range(3):
        kit.advance(2 * kit.config.retention)
        kit.advance()
    assert (kit.client.list(), kit.client.list_workflows()) == ([], [])


def test_marking_a_step_as_succeeded_tells_of_no_ending_in_between(kit):
    kit.script("etl", failure(), name="night load")
    flow = kit.client.submit_workflow(flow_of()).wait()
    behind = kit.client.submit("etl", {}, after=flow)
    flow.jobs["load"].mark_succeeded()
    kit.drain()
    assert (told(kit, flow), behind.refresh().state) == (["failed", "succeeded"], "succeeded")


def test_a_deadline_reaches_the_items_of_a_step_that_waited_for_a_workflow(kit):
    kit.script("etl", running(), spec={"n": "2"})
    steps = {"load": step(spec={"n": "${item}"}, for_each=[1, 2])}
    night = kit.client.submit_workflow(flow_of())
    flow = kit.client.submit_workflow({"name": "day", "deadline": "1h", "steps": steps}, after=night).wait()
    kit.drain()
    assert (flow.state, flow.jobs["load[0]"].state) == ("failed", "succeeded")
    assert flow.jobs["load[1]"].state.ended
    event = kit.workflow_notifications[-1]
    assert (event.step, event.error) == ("load", "the workflow passed its deadline")
