"""Jobs that run after others, and workflows of them."""

import asyncio
import json

import pytest

from jobworker import (
    AsyncClient,
    InvalidOption,
    InvalidSpec,
    JobNotFound,
    KeyConflict,
    StoreUnavailable,
    WrongState,
)
from jobworker.job import State
from jobworker.simulators.service import Plan
from jobworker.store import workflows
from jobworker.store.asking import acting_as
from jobworker.testing import failure, running, success
from tests.support.workflows import step


def night(**changes):
    steps = {
        "publish": step("clean"),
        "clean": step("ingest", spec={"path": "${after.ingest.outputs.files.0}/${params.day}"}),
        "ingest": step(),
        "other": step(),
    }
    return {"name": "night", "params": {"day": None}, "steps": steps | changes}


def test_a_retry_of_the_failed_step_brings_back_all_behind_it(kit):
    kit.script("etl", failure(), success({"files": ["${after.ingest.id}"]}), name="ingest")
    flow = kit.client.submit_workflow(night(), {"day": "31"}, key="k")
    assert flow.jobs["clean"].waiting_for == f"ingest (job {flow.jobs['ingest'].id}) to succeed"
    assert kit.client.stats().connections[0].after == 2
    assert not kit.client.store.inspection.run(repair=False).flaws

    assert flow.wait().state == "failed"
    assert (flow.jobs["publish"].state, flow.jobs["publish"].error_kind) == ("cancelled", "upstream")
    assert "ingest" in flow.jobs["clean"].error
    with pytest.raises(WrongState, match="failed first"):
        flow.jobs["clean"].retry()

    assert flow.retry().wait().state == "succeeded"
    assert {name: job.attempt for name, job in flow.jobs.items()} == dict.fromkeys(flow.jobs, 1) | {
        "ingest": 2
    }
    assert flow.jobs["clean"].spec == {"path": "${after.ingest.id}/31"}
    assert {(change.workflow, change.step) for change in kit.notifications} == {
        (flow.id, s) for s in flow.jobs
    }
    assert kit.client.submit_workflow(night(), {"day": "31"}, key="k").id == flow.id
    with pytest.raises(KeyConflict):
        kit.client.submit_workflow(night(), {"day": "30"}, key="k")
    assert [found.id for found in kit.client.list_workflows(state="succeeded")] == [flow.id]


def test_a_missing_output_fails_the_job_by_its_path_and_when_ended_runs_anyway(kit):
    first = kit.client.submit("etl", {})
    second = kit.client.submit("ml", {"x": "${after.a.outputs.no.such}"}, after={"a": first})
    last = kit.client.submit("etl", {"x": "${after.b.state}"}, after={"b": second}, when="ended")
    assert (last.wait().state, last.spec) == ("succeeded", {"x": "failed"})
    assert "no.such" in second.refresh().error
    assert second.remote_id is None


@pytest.mark.parametrize(("outcome", "in_doubt"), [(failure(after="1h"), False), (running(), True)])
def test_a_pause_of_the_workers_casts_doubt_only_on_steps_that_could_have_started(kit, outcome, in_doubt):
    kit.script("etl", outcome, name="ingest")
    flow = kit.client.submit_workflow(night(), {"day": 1})
    kit.advance("2h")
    flow.jobs["ingest"].cancel()
    flow.wait()
    # The kit soon answers the lookups, so the doubt shows only in each step's ending.
    endings = {change.step: change for change in kit.notifications if change.about == "job"}
    assert [endings[name].run_may_be_alive for name in ("clean", "publish")] == [in_doubt] * 2


def test_a_job_behind_two_failures_names_the_one_that_is_left(kit):
    kit.script("etl", failure(), success(), name="a")
    kit.script("etl", failure(after="1h"), name="b")
    steps = {"a": step(), "b": step(), "c": step("a", "b")}
    a, b, c = kit.client.submit_workflow({"name": "n", "steps": steps}).wait().jobs.values()
    assert c.error == f"a (job {a.id}) ended as failed"
    a.retry().wait()
    with pytest.raises(WrongState, match=rf"since b \(job {b.id}\) ended as failed"):
        c.retry()


def test_a_cancelled_workflow_starts_no_step_that_runs_after_any_ending(kit):
    kit.script("etl", running())
    flow = kit.client.submit_workflow({"name": "n", "steps": {"a": step(), "b": step("a", when="ended")}})
    kit.advance()
    assert (flow.cancel().wait().state, flow.jobs["b"].attempt) == ("cancelled", 0)


@pytest.mark.parametrize(
    ("changes", "params", "words"),
    [
        ({"ingest": step("publish")}, {"day": 1}, "cycle"),
        ({"other": step("ingets")}, {"day": 1}, "no step 'ingets'"),
        ({"other": step(spec={"x": "${after.ingest.id}"})}, {"day": 1}, "'other'.*not named in `after`"),
        ({"other": step(spec={"x": "${params.dya}"})}, {"day": 1}, "no parameter 'dya'. Did you mean 'day'"),
        ({"other": step(spec={"x": "${param.day}"})}, {"day": 1}, r"Did you mean '\${params.day}'"),
        ({"other": step(name="${ params.day }")}, {"day": 1}, r"Did you mean '\${params.day}'"),
        ({"other": {"conection": "etl", "spec": {}}}, {"day": 1}, "connection is missing.*conection"),
        ({"other": step(name="${{ params.day }}")}, {"day": 1}, r"day }}' is not a reference"),
        ({"other": step("ingest", spec={"x": "${ after.ingest.id }"})}, {"day": 1}, r"Write \${after.ingest"),
        (
            {"other": step("ingest", spec={"x": "${{ steps.ingest.id }}"})},
            {"day": 1},
            r"Write \${after.ingest",
        ),
        ({"other": step(depends_on="ingest")}, {"day": 1}, "'depends_on'. Did you mean 'after'"),
        ({}, {"DAY": None}, "no parameter 'DAY'. Did you mean 'day'"),
        ({}, {}, "'day' has no default"),
        ({}, {"day": 1, "week": 2}, "no parameter 'week'"),
    ],
)
def test_a_wrong_workflow_is_refused_by_name_with_nothing_stored(kit, changes, params, words):
    with pytest.raises((InvalidSpec, InvalidOption), match=words):
        kit.client.submit_workflow(night(**changes), params)
    assert kit.client.list() == kit.client.list_workflows() == []


@pytest.mark.parametrize(
    ("changes", "message"), [({"steps": [step()]}, "under its name"), ({"name": "${params.day}"}, "by a key")]
)
def test_a_list_of_steps_and_a_parameter_in_the_name_are_refused(kit, changes, message):
    with pytest.raises(InvalidSpec, match=message):
        kit.client.submit_workflow(night() | changes, {"day": 1})


def test_a_parameter_fills_any_option_and_other_templates_pass(kit):
    theirs = "${param.theirs} $${params.day} ${steps.theirs.id} $${steps.ingest.id}"
    other = step("ingest", spec={"x": theirs}, run_timeout="${params.day}m")
    job = kit.client.submit_workflow(night(other=other), {"day": 2}).jobs["other"]
    assert (job.run_timeout, job.spec) == (120, {"x": theirs})


def test_a_watch_shows_a_step_that_is_retried_while_another_runs(kit):
    kit.script("etl", failure(), success(), name="quick")
    kit.script("etl", success(after="1h"), name="slow")
    flow = kit.client.submit_workflow({"name": "n", "steps": {"quick": step(), "slow": step()}})
    endings = []
    for job in flow.watch():
        if job.state.ended:
            endings.append((job.step, job.state))
        if job.state == "failed":
            kit.client.get(job.id).retry()
    assert endings == [("quick", "failed"), ("quick", "succeeded"), ("slow", "succeeded")]


def test_a_file_may_be_larger_than_a_spec_and_has_a_limit_of_its_own(kit, tmp_path):
    path = tmp_path / "night.yaml"
    first = f"name: n\nsteps:\n  a: &step {{connection: etl, spec: {{x: {'x' * 600_000}}}}}\n"
    path.write_text(first + "  b: *step\n")
    assert list(kit.client.submit_workflow(path).jobs) == ["a", "b"]
    path.write_text(first + "".join(f"  b{n}: *step\n" for n in range(30)))
    with pytest.raises(InvalidSpec, match="line 30: the workflow is over 16 MiB"):
        kit.client.submit_workflow(path)


def test_an_unknown_job_and_a_rerun_after_itself_are_refused(kit):
    with pytest.raises(JobNotFound, match="after: no job 'nobody'"):
        kit.client.submit("etl", {}, after="nobody")
    first = kit.client.submit("etl", {}, key="k").cancel()
    second = kit.client.submit("etl", {}, after=first)
    with pytest.raises(InvalidOption, match="itself"):
        kit.client.submit("etl", {}, key="k", on_existing="rerun", after=second)


@pytest.fixture
def client(rig, databricks):
    rig.connect("etl", databricks)
    return rig.client


def plain(*after):
    return step(*after, spec={"job_id": 1})


def work_off(store):
    scripts = 1
    while store.dependencies.work_off_notes():
        scripts += 1
    return scripts


def test_a_wide_and_deep_workflow_ends_and_comes_back_in_pages(rig, client):
    wide = {f"w{n}": plain("0") for n in range(250)}
    deep = {str(n): plain(str(n - 1)) for n in range(1, 250)}
    flow = client.submit_workflow({"name": "n", "steps": {"0": plain(), **wide, **deep, "in": plain(*wide)}})
    work_off(rig.store)
    flow.jobs["0"].cancel()
    assert work_off(rig.store) > 3
    assert flow.refresh().state == "cancelled"
    flow.retry()
    work_off(rig.store)
    assert {job.state for job in flow.refresh().jobs.values()} == {State.QUEUED}
    assert (client.stats().connections[0].ready, client.stats().connections[0].after) == (1, 500)


def test_a_cancel_of_many_lets_none_of_them_start_between_its_batches(rig, client, monkeypatch):
    chain = [client.submit("etl", {"job_id": 1})]
    for _ in range(2):
        chain.append(client.submit("etl", {"job_id": 1}, after=chain[-1], when="ended"))
    cancel_many, ready = rig.store.jobs.cancel_many, []

    def one_by_one(ids, problems, seen):
        for job_id in ids:
            cancel_many([job_id], problems, seen)
            work_off(rig.store)
            ready.append(client.stats().connections[0].ready)
        return ids

    monkeypatch.setattr(rig.store.jobs, "cancel_many", one_by_one)
    client.cancel_many(chain)
    assert ready == [1, 1, 0]


def test_a_worker_finishes_a_workflow_whose_producer_died(rig, client, monkeypatch):
    def die(*_):
        raise StoreUnavailable("gone")

    monkeypatch.setattr(workflows, "_PATIENCE", 0)
    with monkeypatch.context() as dying:
        dying.setattr(rig.store.jobs, "create", die)
        with pytest.raises(StoreUnavailable), acting_as("ada"):
            client.submit_workflow({"name": "n", "steps": {"a": plain(), "b": plain("a")}})
    assert rig.store.workflows.do_next_duty()
    steps = client.list_workflows()[0].jobs
    assert [(name, job.history()[0].by) for name, job in steps.items()] == [("a", "ada"), ("b", "ada")]


def test_the_sweep_leaves_no_key_of_a_workflow(rig, client):
    flow = client.submit_workflow({"name": "n", "steps": {"a": plain(), "b": plain("a")}}, key="k")
    first, second = flow.jobs.values()
    first.cancel()
    work_off(rig.store)
    assert (first.refresh().state, second.refresh().error_kind) == ("cancelled", "upstream")
    rig.store.upkeep.sweep(retention=0, patience=1)
    rig.store.upkeep.sweep(retention=0, patience=1)
    assert not [
        key
        for key in rig.stored_keys()
        if key.startswith(("job:", "after", "behind", "work", "link", "steps", "unsuccessful"))
    ]


def test_databricks_own_templates_leave_an_output_alone(client):
    backend = client.connections.backend("etl")
    text = backend.literal(("jobworker", "arguments", 0), "${job_id} $${x}")
    spec = {"existing_cluster_id": "c", "jobworker": {"entry_file": "main.py", "arguments": [text]}}
    assert '["${job_id} $${x}"]' in json.dumps(client.preview("etl", spec).body)


@pytest.mark.parametrize("rig", ["fakeredis"], indirect=True)
def test_an_output_that_databricks_would_expand_fails_the_job_before_any_call(rig, client, databricks):
    outputs = {"json": '{"a": {"b": 1}}', "secret": "{{secrets/etl/password}}", "half": "{"}
    jobs = {}
    for name, text in outputs.items():
        databricks.script(name, Plan(result=text))
        after = {"a": client.submit("etl", databricks.spec(name))}
        spec = {"job_id": 42, "job_parameters": {"x": "${after.a.outputs.result}", "own": "{{job.id}}"}}
        jobs[name] = client.submit("etl", spec, after=after)
    rig.start()
    assert jobs.pop("json").wait(30).state == "succeeded"
    for job in jobs.values():
        assert "${after.a.outputs.result} cannot be passed on" in job.wait(30).error
    assert databricks.count("create") == 4


def test_a_later_value_does_not_trip_the_check_but_a_wrong_field_does(client):
    after = {"a": client.submit("etl", {"job_id": 1})}
    assert client.submit("etl", {"job_id": "${after.a.outputs.result}"}, after=after).state == "queued"
    with pytest.raises(InvalidSpec, match="timeout_seconds"):
        client.submit("etl", {"job_id": "${after.a.id}", "timeout_seconds": -1}, after=after)


def test_asyncio_runs_a_workflow_under_a_limit(rig, databricks):
    rig.connect("etl", databricks)
    rig.config["limits"] = {"all": {"max_active": 1}}
    steps = {name: step(*after, spec=databricks.spec(name)) for name, after in {"a": "", "b": "a"}.items()}

    async def run():
        client = AsyncClient(rig.config, store=rig.store)
        flow = await client.submit_workflow({"name": "n", "steps": steps})
        rig.start()
        await flow.wait(30)
        return flow.state, [job.attempt for job in flow.jobs.values()]

    assert asyncio.run(run()) == ("succeeded", [1, 1])
