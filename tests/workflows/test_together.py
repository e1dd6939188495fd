"""Where fan-outs, conditions, sensors, approvals and a workflow's own limits meet.

A longer run: NIGHTS=100 pytest tests/workflows/test_together.py -k night
"""

import os
import random
from contextlib import suppress

import pytest

from jobworker import WrongState
from jobworker.testing import failure, running, success
from tests.support.workflows import step

ROWS = "${after.count.outputs.rows}"


def counted(kit, *rows, **load):
    """A step `load` behind one that counts these rows, the next each time that it runs."""
    kit.script("etl", *(success({"rows": each}) for each in rows), name="count")
    steps = {"count": step(), "load": step("count", spec={"rows": ROWS}, **load)}
    flow = kit.client.submit_workflow({"name": "night", "steps": steps})
    kit.advance(1)
    return flow.refresh().steps.values()


def test_a_fan_out_that_ran_before_takes_its_question_back_when_its_input_moves(kit):
    count, load = counted(kit, 7, 8, for_each=[1], approval=f"Load {ROWS}?")
    load.approve().wait().retry()
    kit.drain()
    assert load.refresh().question == "Load 7?"
    count.retry(downstream=False)
    kit.drain()
    assert load.refresh().question == "Load 8?"


def test_no_item_of_an_approved_fan_out_runs_on_a_new_input_before_that_is_approved(kit):
    kit.script("etl", running(), name="load")
    count, load = counted(kit, 7, 8, for_each=[1, 2], max_active=1, approval=f"Load {ROWS}?")
    load.approve()
    kit.advance(1)
    old = load.refresh().items()
    count.retry()
    kit.advance(5)
    assert [(item.refresh().state, item.attempt) for item in old] == [("cancelled", 1), ("cancelled", 0)]
    assert load.refresh().question == "Load 8?"


@pytest.mark.parametrize(
    "options",
    [{"retries": 1}, {"poke_interval": 1}, {"for_each": [1], "delay": 60}],
    ids=["a retry", "a poke", "a fan-out in its delay"],
)
def test_nothing_starts_on_a_new_input_for_which_its_if_is_false(kit, options):
    kit.script("etl", failure(after=30), success(), name="load")
    count, load = counted(kit, 7, 0, **options, **{"if": "after.count.outputs.rows > 0"})
    count.retry(downstream=False)
    assert load.wait().outcome == "skipped"


def test_a_stopped_fan_out_does_not_hide_an_item_whose_run_may_be_alive(kit):
    kit.script("etl", running(), name="load")
    count, load = counted(kit, 7, for_each=[1, 2], deadline=60)
    load.items()[0].abandon()
    assert load.wait().run_may_be_alive
    with pytest.raises(WrongState, match="not seen to end"):
        load.mark_succeeded()
    count.retry()
    kit.advance(5)
    assert kit.client.list(state="running") == []


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_a_workflow_that_is_stopped_while_it_waits_for_another_job_cleans_up_and_ends(kit, ending):
    kit.script("etl", running(), name="other")
    steps = {"work": step(), "tidy": step("work", when="always")}
    definition = {"name": "night", "steps": steps, "deadline": "1h"}
    flow = kit.client.submit_workflow(definition, after=kit.client.submit("etl", {}, name="other"))
    if ending == "cancelled":
        flow.cancel()
    kit.drain()
    assert (flow.refresh().state, flow.steps["tidy"].state) == (ending, "succeeded")


@pytest.mark.parametrize("load", [{"for_each": [1]}, {"if": "after.count.outputs.missing"}], ids=str)
def test_a_step_that_fails_with_no_run_of_its_own_is_blamed_and_not_its_clean_up(kit, load):
    kit.script("etl", success(), failure())
    steps = {"count": step(), "load": step("count", **load), "tidy": step("load", when="always")}
    kit.client.submit_workflow({"name": "night", "steps": steps})
    kit.drain()
    assert [(event.step, event.failed_steps) for event in kit.workflow_notifications] == [("load", 2)]


@pytest.mark.parametrize("ending", ["cancel", "failure"])
def test_a_first_steps_when_says_nothing_of_what_its_workflow_runs_after(kit, ending):
    kit.script("etl", running() if ending == "cancel" else failure(), name="other")
    definition = {"name": "night", "steps": {"tidy": step(when="always")}}
    flow = kit.client.submit_workflow(definition, after=kit.client.submit("etl", {}, name="other"))
    if ending == "cancel":
        flow.cancel()
    kit.advance(60)
    assert (flow.refresh().state, flow.steps["tidy"].attempt) == ("cancelled", 0)


def test_retention_leaves_nothing_of_the_items_of_a_written_out_list(kit):
    load = step(spec={"part": "${item}"}, for_each=["a"])
    flow = kit.client.submit_workflow({"name": "night", "steps": {"load": load}}).wait()
    item = flow.jobs["load[0]"].id
    for _ in range(2):
        kit.advance("30d")
        kit.advance()
    assert kit.client.store.jobs._scripts.redis.keys(f"*{item}*") == []


def random_steps(kit, chance):
    """Each run's `n` is its own, and each spec and question names that of the step's first input."""
    steps, numbers = {}, iter(range(10**6))
    for name in "abcdef":
        after = chance.sample(list(steps), min(len(steps), chance.randint(1, 2)))
        own = steps[name] = step(*after, retries=chance.randint(0, 1))
        if after:
            first = f"after.{after[0]}"
            read = f"{first}.outputs.results" if "for_each" in steps[after[0]] else f"{first}.outputs.n"
            own["when"] = chance.choice(["succeeded"] * 4 + ["none_failed", "failed", "ended", "always"])
            own["spec"] = {"input": {"$value": f"{read} if {first}.state == 'succeeded' else 'none'"}}
            if chance.random() < 0.3:
                go = f"{read}[0].go" if "for_each" in steps[after[0]] else f"{first}.outputs.go"
                own["if"] = f"{first}.state == 'succeeded' and {go}"
        if chance.random() < 0.4:
            own |= {"for_each": [0, 1], "max_active": chance.randint(1, 2)}
        own |= chance.choice([{}, {}, {"poke_interval": 4, "deadline": 60}, {"delay": 5}])
        own |= chance.choice([{}, {}, {"approval": "Go?"}])
        runs = [
            failure(after=chance.randint(0, 9))
            if chance.random() < 0.2
            else success({"n": next(numbers), "go": chance.random() < 0.8}, after=chance.randint(0, 9))
            for _ in range(40)
        ]
        kit.script("etl", *runs, name=name)
    return steps


def answer_all(flow):
    asking = [job for job in flow.refresh().steps.values() if job.question]
    for job in asking:
        job.approve()
    return asking


def meddle(flow, chance):
    job = chance.choice(list(flow.refresh().jobs.values()))
    mark = {"n": -chance.randint(1, 10**6), "go": True}
    mark["results"] = [dict(mark)]
    acts = [job.retry] * 4 + [lambda: answer_all(flow)] * 4
    acts += [lambda: job.mark_succeeded(mark), job.cancel, job.reject, flow.retry, flow.retry, flow.cancel]
    with suppress(WrongState):
        chance.choice(acts)()


def was_marked(job):
    return job.history()[-1].note == "marked as succeeded"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("NIGHTS", 2))))
def test_a_night_with_everything_in_it_ends_on_its_last_inputs_and_says_so(seed, kit):
    chance = random.Random(seed)
    steps = random_steps(kit, chance)
    definition = {"name": "night", "steps": steps, "deadline": chance.choice([40, 10_000])}
    flow = kit.client.submit_workflow(definition)
    behind = kit.client.submit("etl", {}, after=flow)
    for _ in range(14):
        kit.advance(chance.randint(0, 9), schedules=False)
        meddle(flow, chance)
    for _ in range(60):
        if not answer_all(flow) and flow.state != "running":
            break
        kit.advance(30, schedules=False)
    kit.drain()

    assert flow.refresh().state != "running"
    assert list(kit.client.store.inspection.run(repair=False).flaws) == []
    assert all(job.state.ended for job in kit.client.list(limit=1000))
    assert [each.event for each in kit.workflow_notifications if each.id == flow.id][-1] == flow.state
    assert flow.state != "succeeded" or behind.refresh().state == "succeeded"
    for name, job in flow.steps.items():
        if job.state != "succeeded" or was_marked(job) or not steps[name]["after"]:
            continue
        first = flow.steps[steps[name]["after"][0]]
        outputs = first.outputs()
        given = outputs.get("results" if "for_each" in steps[first.step] else "n", "none")
        for run in job.items() or [job]:
            assert was_marked(run) or run.spec["input"] == given, f"{run.step} has an old input"
        if "if" in steps[name]:
            assert outputs.get("results", [outputs])[0]["go"], f"{name} ran against its `if`"
        if "for_each" in steps[name]:
            assert job.outputs() == {"results": [item.outputs() for item in job.items()]}
        if "approval" in steps[name]:
            assert "approved" in [change.note for change in job.history()], f"{name} was not approved"
