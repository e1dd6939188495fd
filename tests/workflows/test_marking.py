"""Ending a job well by hand, with no run."""

import asyncio
import json

import pytest

from jobworker import AsyncClient, InvalidOption, WrongState
from jobworker.redaction import conceal
from jobworker.testing import failure, running
from tests.support.workflows import step


def night(kit, **more):
    steps = {
        "load": step(),
        "report": step("load", spec={"rows": "${after.load.outputs.rows}"}),
        "clean": step("report", when="ended"),
    }
    flow = kit.client.submit_workflow({"name": "night", "steps": steps | more})
    kit.drain()
    return flow.refresh()


def test_the_steps_behind_a_marked_failure_go_on_with_its_outputs_and_are_cleaned_up_again(kit):
    kit.script("etl", failure("disk full"), name="load")
    flow = night(kit)
    assert flow.state == "failed"
    load = flow.jobs["load"].mark_succeeded({"rows": 7})
    assert (load.state, load.error, load.attempt, load.result()) == ("succeeded", None, 1, {"rows": 7})
    assert [(each.state, each.error) for each in load.attempts()] == [("failed", "disk full")]
    assert (load.history()[-1].note, "@" in load.history()[-1].by) == ("marked as succeeded", True)
    assert [action.action for action in kit.client.audit()] == ["mark_succeeded"]
    assert flow.refresh().state == "running"
    assert flow.wait().state == "succeeded"
    assert (flow.jobs["report"].spec, flow.jobs["clean"].attempt) == ({"rows": "7"}, 2)


def test_marking_the_last_step_settles_its_workflow(kit):
    kit.script("etl", failure())
    flow = kit.client.submit_workflow({"name": "night", "steps": {"load": step()}}).wait()
    flow.jobs["load"].mark_succeeded()
    assert flow.refresh().state == "succeeded"


@pytest.mark.parametrize(
    "options", [{"delay": "1h"}, {"poke_interval": "1h"}, {"retries": 1, "retry_delay": "1h"}]
)
def test_a_waiting_job_never_runs_again_once_it_is_marked(kit, options):
    kit.script("etl", failure())
    job = kit.client.submit("etl", {}, deadline="2h", **options)
    kit.advance("1m")
    attempts = job.refresh().attempt
    job.mark_succeeded()
    kit.advance("3h")
    assert (job.refresh().state, job.attempt, job.error) == ("succeeded", attempts, None)


def test_the_steps_behind_a_marked_one_still_wait_for_what_runs_before_it(kit):
    kit.script("etl", running(), name="load")
    flow = night(kit)
    flow.jobs["report"].mark_succeeded()
    kit.drain()
    assert flow.refresh().jobs["clean"].state == "queued"
    kit.finish(flow.jobs["load"])
    assert (flow.wait().state, flow.jobs["report"].attempt) == ("succeeded", 0)


def test_it_is_refused_while_a_run_is_alive_or_may_be(kit):
    kit.script("etl", running())
    job = kit.client.submit("etl", {})
    kit.drain()
    with pytest.raises(WrongState, match="is running, so its run may be alive"):
        job.mark_succeeded(force=True)
    with pytest.raises(WrongState, match="Wait until it has stopped"):
        job.cancel().mark_succeeded()
    with pytest.raises(WrongState, match="not seen to end"):
        job.abandon().mark_succeeded()
    assert job.mark_succeeded(force=True).state == "succeeded"
    with pytest.raises(WrongState, match="has succeeded already"):
        job.mark_succeeded({"other": 1})


def test_outputs_pass_the_limits_and_the_masking_of_a_run(kit, caplog):
    job = kit.client.submit("etl", {}, delay="1h")
    with pytest.raises(InvalidOption, match="one object"):
        job.mark_succeeded([1])
    secret = conceal("made-up-token-for-marking")
    outputs = job.mark_succeeded({"rows": 7, "url": f"https://x/{secret}", "all": "x" * 2**20}).outputs()
    assert outputs["rows"] == 7
    assert list(outputs["url"]) == list(outputs["all"]) == ["outputs_unavailable"]
    assert "outputs.url could not be kept" in caplog.text


def test_with_asyncio(kit):
    async def mark():
        job = await AsyncClient().submit("etl", {}, delay="1h")
        return await (await job.mark_succeeded({"rows": 7})).result()

    assert asyncio.run(mark()) == {"rows": 7}


def test_on_the_command_line(kit, shell):
    kit.script("etl", failure(), name="load")
    flow = night(kit)
    load = flow.jobs["load"]
    (shell.folder / "out.yaml").write_text("rows: 7\n")
    assert "clean" in shell.run("mark-succeeded", load.id[:8], "--dry-run").stderr
    assert (
        "one object" in shell.run("mark-succeeded", load.id, "--outputs", "-", stdin="[1]", status=2).stderr
    )
    assert load.refresh().state == "failed"
    done = shell.run("mark-succeeded", load.id, "--outputs", "out.yaml", "--json")
    assert (json.loads(done.stdout)["state"], load.result()) == ("succeeded", {"rows": 7})


def test_a_marked_item_completes_its_step_which_cannot_be_marked_while_items_run(kit):
    kit.script("etl", running(), spec={"n": "1"})
    kit.script("etl", failure(), spec={"n": "2"})
    steps = {"load": step(for_each=[1, 2], spec={"n": "${item}"}), "total": step("load")}
    flow = kit.client.submit_workflow({"name": "night", "steps": steps})
    kit.drain()
    with pytest.raises(WrongState, match="items that may be running"):
        flow.jobs["load"].mark_succeeded()
    kit.finish(flow.refresh().jobs["load[0]"])
    assert flow.wait().state == "failed"
    flow.jobs["load[1]"].mark_succeeded({"rows": 7})
    assert (flow.wait().state, flow.jobs["load"].outputs()) == ("succeeded", {"results": [{}, {"rows": 7}]})
