"""Databricks' own client against the simulator."""

import os

import pytest
from databricks.sdk import WorkspaceClient, errors
from databricks.sdk.service import jobs

from jobworker.simulators.service import FOREVER, Plan


@pytest.fixture(params=["pat", "oauth-m2m"])
def sdk(request, simulator, monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("DATABRICKS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    simulator.oauth = request.param != "pat"
    credentials = {key: value for key, value in simulator.settings().items() if key not in ("kind", "url")}
    return WorkspaceClient(host=simulator.url, auth_type=request.param, **credentials).jobs


def submit(sdk, spec, **options):
    tasks = [jobs.SubmitTask.from_dict(task) for task in spec["tasks"]]
    return sdk.submit(run_name=spec["run_name"], tasks=tasks, **options).run_id


def test_a_run_gives_its_result_and_logs_by_task(sdk, simulator):
    run = sdk.wait_get_run_job_terminated_or_skipped(submit(sdk, simulator.spec("etl")))
    assert run.run_id > 2**53
    assert run.run_name == "etl"
    assert run.state.result_state is jobs.RunResultState.SUCCESS
    assert run.status.termination_details.code is jobs.TerminationCodeCode.SUCCESS
    work, report = (sdk.get_run_output(task.run_id) for task in run.tasks)
    assert (work.logs, report.notebook_output.result) == ("starting\nworking\n", "done")
    with pytest.raises(errors.InvalidParameterValue, match="multiple tasks"):
        sdk.get_run_output(run.run_id)


def test_a_failure_is_in_the_output_of_the_task(sdk, simulator):
    simulator.plan = Plan("failed", cause="KeyError: 'day'")
    work, report = sdk.get_run(submit(sdk, simulator.spec("etl"))).tasks
    assert sdk.get_run_output(work.run_id).error == "KeyError: 'day'"
    assert report.state.result_state is jobs.RunResultState.UPSTREAM_FAILED


def test_a_token_gives_one_run_until_that_is_deleted(sdk, simulator):
    (run_id,) = {submit(sdk, simulator.spec("etl"), idempotency_token="once") for _ in range(2)}
    simulator.runs[str(run_id)].missing = True
    with pytest.raises(errors.ResourceDoesNotExist):
        sdk.get_run(run_id)
    with pytest.raises(errors.InvalidParameterValue, match="deleted"):
        submit(sdk, simulator.spec("etl"), idempotency_token="once")


def test_a_saved_job_runs_and_is_cancelled(sdk, simulator):
    simulator.plan = Plan(duration=FOREVER)
    run_id = sdk.run_now(42, job_parameters={"day": "monday"}).run_id
    assert sdk.get_run(run_id).state.life_cycle_state is jobs.RunLifeCycleState.RUNNING
    assert sdk.cancel_run(run_id).result().state.result_state is jobs.RunResultState.CANCELED


def test_runs_and_tasks_are_paged(sdk, simulator):
    assert list(sdk.list_runs()) == []
    tasks = [{"task_key": f"t{n}", "notebook_task": {"notebook_path": "/n"}} for n in range(230)]
    ended = submit(sdk, {"run_name": "wide", "tasks": tasks})
    simulator.plan = Plan(duration=FOREVER)
    active = [submit(sdk, simulator.spec("etl")) for _ in range(30)]
    assert [run.run_id for run in sdk.list_runs(active_only=True)] == active[::-1]
    assert [run.run_id for run in sdk.list_runs(completed_only=True)] == [ended]
    assert len(sdk.get_run(ended).tasks) == 230
    assert simulator.count("status") == 3
    with pytest.raises(errors.InvalidParameterValue):
        list(sdk.list_runs(limit=26))


def test_a_dead_token_is_refused(sdk, simulator):
    submit(sdk, simulator.spec("etl"))
    simulator.access_tokens.clear()
    simulator.expire_tokens()
    with pytest.raises(errors.PermissionDenied):
        list(sdk.list_runs())
