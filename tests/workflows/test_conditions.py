"""`if`, `when`, and the steps that they skip."""

import pytest

from jobworker.backends.outputs import unavailable
from jobworker.errors import InvalidOption, InvalidSpec, KeyConflict, WrongState
from jobworker.testing import failure, success

ROWS = "after.count.outputs.rows > 0"
BRANCHES = {
    "count": {},
    "load": {"after": "count", "if": ROWS},
    "index": {"after": ["count", "load"]},
    "join": {"after": ["count", "index"], "when": "none_failed"},
    "alert": {"after": "join", "when": "failed"},
    "clean": {"after": "index", "when": "ended"},
}


def submit(kit, steps, params=None, **options):
    steps = {name: {"spec": {}, **step} for name, step in steps.items()}
    flow = {"name": "flow", "params": {"env": "dev"}, "defaults": {"connection": "etl"}, "steps": steps}
    return kit.client.submit_workflow(flow, params, **options)


def outcomes(flow):
    return " ".join(job.outcome for job in flow.wait().jobs.values())


def ran(flow):
    return {name for name, job in flow.wait().jobs.items() if job.state == "succeeded"}


def test_a_false_condition_skips_what_needs_the_step_and_fails_nothing(kit):
    kit.script("etl", success({"rows": 0}), name="count")
    flow = submit(kit, BRANCHES)
    assert (ran(flow), flow.state) == ({"count", "join", "clean"}, "succeeded")
    for name in ("load", "index", "alert"):
        job = flow.jobs[name]
        assert (job.state, job.error_kind, job.attempt) == ("cancelled", "skipped", 0)
    assert ROWS in flow.jobs["load"].error
    assert flow.jobs["index"].error == f"load (job {flow.jobs['load'].id}) was skipped"
    assert [job.attempt for job in flow.retry().wait().jobs.values() if job.attempt > 1] == []


def test_a_true_condition_runs_the_step(kit):
    kit.script("etl", success({"rows": 1}), name="count")
    assert ran(submit(kit, BRANCHES)) == BRANCHES.keys() - {"alert"}


def test_a_failure_further_up_runs_the_alert_and_its_retry_then_skips_it(kit):
    kit.script("etl", failure(), success({"rows": 1}), name="count")
    flow = submit(kit, BRANCHES)
    assert (ran(flow), flow.state) == ({"alert", "clean"}, "failed")
    assert not any(job.skipped for job in flow.jobs.values())
    assert (ran(flow.retry()), flow.state) == (BRANCHES.keys() - {"alert"}, "succeeded")
    assert flow.jobs["alert"].skipped


def test_a_cancel_upstream_is_no_failure_to_alert_of(kit):
    flow = submit(kit, BRANCHES)
    flow.jobs["count"].cancel()
    assert (ran(flow), flow.state, flow.jobs["alert"].skipped) == ({"clean"}, "cancelled", True)


def test_a_failure_wins_over_a_skip_whichever_comes_first(kit):
    kit.script("etl", failure(after=60), name="slow")
    flow = submit(kit, {"off": {"if": False}, "slow": {}, "both": {"after": ["off", "slow"]}})
    assert outcomes(flow) == "skipped failed cancelled"


@pytest.mark.parametrize("downstream", [True, False])
def test_a_skip_is_decided_afresh_when_its_input_is_made_again(kit, downstream):
    kit.script("etl", success({"rows": 0}), success({"rows": 5}), success({"rows": 0}), name="count")
    flow = submit(kit, BRANCHES).wait()
    assert flow.jobs["load"] in flow.jobs["count"].downstream()
    flow.jobs["count"].retry(downstream=downstream)
    assert ran(flow) == BRANCHES.keys() - {"alert"}
    assert flow.jobs["join"].attempt == 1 + downstream
    flow.jobs["count"].retry(downstream=downstream)
    assert ("load" in ran(flow)) is not downstream


@pytest.mark.parametrize("downstream", [True, False])
def test_a_step_that_was_let_go_but_has_not_started_is_decided_afresh_too(kit, downstream):
    kit.script("etl", success({"rows": 5}), success({"rows": 0}), name="count")
    flow = submit(kit, {"count": {}, "load": {"after": "count", "if": ROWS, "delay": "1h"}})
    kit.advance(600)
    assert "its delay" in flow.jobs["load"].refresh().waiting_for
    flow.jobs["count"].retry(downstream=downstream)
    assert outcomes(flow) == "succeeded skipped"


def test_a_skipped_step_is_not_forced_by_its_retry(kit):
    kit.script("etl", success({"rows": 0}), name="count")
    flow = submit(kit, BRANCHES).wait()
    with pytest.raises(WrongState, match="was skipped first"):
        flow.jobs["index"].retry()
    assert flow.jobs["load"].retry().wait().skipped


def test_a_skip_needs_no_slot(kit):
    kit.client.pause("etl")
    assert outcomes(submit(kit, {"a": {"if": "params.env == 'prod'"}})) == "skipped"


def test_a_parameter_is_a_value_and_a_part_of_what_a_key_names(kit):
    steps = {"a": {"if": "params.env == 'prod'"}}
    assert outcomes(submit(kit, steps, {"env": "prod"}, key="k")) == "succeeded"
    assert outcomes(submit(kit, steps, {"env": 'x" or "1'})) == "skipped"
    with pytest.raises(KeyConflict):
        submit(kit, steps, key="k")


def test_a_join_takes_the_output_of_the_branch_that_ran(kit):
    kit.script("etl", success({"n": 2}), name="b")
    spec = {"n": {"$value": "after.b.outputs.n if after.a.state == 'skipped' else after.a.outputs.n"}}
    join = {"after": ["a", "b"], "when": "none_failed", "spec": spec}
    assert submit(kit, {"a": {"if": False}, "b": {}, "join": join}).wait().jobs["join"].spec == {"n": 2}


@pytest.mark.parametrize(
    ("outputs", "complaint"),
    [
        ({"row": 0}, "no output 'rows'. Did you mean 'row'"),
        ({"rows": "0"}, "text cannot be compared with a number"),
        ({"rows": None}, "null cannot be compared"),
        ({"rows": unavailable("it holds a secret")}, "it holds a secret"),
        (unavailable("it was cut"), "it was cut"),
    ],
)
def test_what_cannot_be_decided_fails_the_step_and_skips_nothing(kit, outputs, complaint):
    kit.script("etl", success(outputs), success({"rows": 1}), name="count")
    flow = submit(kit, BRANCHES).wait()
    load = flow.jobs["load"]
    assert (flow.state, load.state, load.error_kind, load.attempt) == ("failed", "failed", "refused", 0)
    assert complaint in load.error
    flow.jobs["count"].retry()
    assert ran(flow) == BRANCHES.keys() - {"alert"}


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ({"after": "count", "if": "after.cuont.outputs.rows > 0"}, "Did you mean 'count'"),
        ({"if": ROWS}, "not named in `after`"),
        ({"after": "count", "if": "count.outputs.rows > 0"}, "no name 'count'"),
        ({"after": "count", "if": "${after.count.outputs.rows} > 0"}, "bare"),
        ({"after": "count", "if": f"'{ROWS}'"}, "inner quotes"),
        ({"if": "params.evn == 'prod'"}, "Did you mean 'env'"),
        ({"if": None}, "an expression is text"),
        ({"when": "always"}, "when needs after"),
        ({"after": "count", "when": "none-failed"}, "none_failed"),
    ],
)
def test_a_mistake_is_refused_at_the_submit(kit, step, complaint):
    with pytest.raises((InvalidSpec, InvalidOption), match=f"step 'load'.*{complaint}"):
        submit(kit, {"count": {}, "load": step})


@pytest.mark.parametrize("by", ["cancel", "deadline"])
def test_only_always_runs_after_the_workflow_is_stopped_and_once_the_work_has(kit, by):
    kit.script("etl", success(after=3600), name="work")
    steps = {when: {"after": "work", "when": when, "spec": {}} for when in ("ended", "failed", "always")}
    definition = {"name": "flow", "defaults": {"connection": "etl"}, "steps": {"work": {"spec": {}}, **steps}}
    flow = kit.client.submit_workflow(definition | ({"deadline": 100} if by == "deadline" else {}))
    kit.advance(60)
    if by == "cancel":
        flow.cancel()
    assert (ran(flow), flow.state) == ({"always"}, "cancelled" if by == "cancel" else "failed")
    assert flow.jobs["always"].started_at >= flow.jobs["work"].ended_at


def test_a_skip_passes_through_more_steps_than_one_script_takes(kit):
    chain = {f"s{n}": {"after": f"s{n - 1}"} for n in range(1, 250)}
    assert outcomes(submit(kit, {"s0": {"if": False}, **chain})).split() == ["skipped"] * 250
