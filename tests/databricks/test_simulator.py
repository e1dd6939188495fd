"""Databricks' own client against the simulator."""

import os

import pytest
from databricks.sdk import WorkspaceClient, errors
from databricks.sdk.config import Config
from databricks.sdk.environments import (
    ARM_DATABRICKS_RESOURCE_ID,
    AzureEnvironment,
    Cloud,
    DatabricksEnvironment,
)
from databricks.sdk.service import jobs

from jobworker.simulators.databricks import CLIENT_ID, CLIENT_SECRET, TOKEN, EntraSimulator
from jobworker.simulators.service import FOREVER, Plan


@pytest.fixture(autouse=True)
def no_outside_login(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("DATABRICKS_", "ARM_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(params=["pat", "oauth-m2m"])
def sdk(request, simulator):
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


def test_a_span_of_start_time_includes_both_its_bounds_on_every_page(sdk, simulator):
    simulator.plan = Plan(duration=FOREVER)
    for _ in range(12):
        submit(sdk, simulator.spec("etl"))
    runs = list(sdk.list_runs())
    first, last = runs[-3].start_time, runs[2].start_time
    span = sdk.list_runs(active_only=True, start_time_from=first, start_time_to=last, limit=2)
    assert list(span) == [run for run in runs if first <= run.start_time <= last]


def test_a_dead_token_is_refused(sdk, simulator):
    submit(sdk, simulator.spec("etl"))
    simulator.access_tokens.clear()
    simulator.expire_tokens()
    with pytest.raises(errors.PermissionDenied):
        list(sdk.list_runs())


@pytest.mark.parametrize(
    ("refusal", "error"),
    [
        ("lock", errors.BadRequest),
        ("aborted", errors.Aborted),
        ("entitlement", errors.PermissionDenied),
        ("private_link", errors.PrivateLinkValidationError),
        ("runs_disabled", errors.NotFound),
        ("wrong_audience", errors.BadRequest),
    ],
)
def test_refusals_are_read_as_databricks_own(simulator, refusal, error):
    sdk = WorkspaceClient(host=simulator.url, token=TOKEN, auth_type="pat").jobs
    simulator.refuse(refusal, on="create", times=1)
    with pytest.raises(error):
        sdk.run_now(42)
    assert [str(sdk.run_now(42).run_id)] == list(simulator.runs)


def test_a_scoped_secret_logs_in_to_a_host_of_many_workspaces(simulator):
    simulator.workspace_id, simulator.scopes = "77", {"jobs"}
    principal = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "auth_type": "oauth-m2m"}
    config = Config(host=f"{simulator.url}/?o=77", scopes=["jobs"], **principal)
    assert str(WorkspaceClient(config=config).jobs.run_now(42).run_id) in simulator.runs


def test_an_entra_principal_logs_in(simulator):
    with EntraSimulator(simulator) as entra:
        azure = AzureEnvironment("PUBLIC", *[f"{entra.url}/"] * 3)
        config = Config(
            host=simulator.url,
            auth_type="azure-client-secret",
            azure_tenant_id=entra.settings()["azure_tenant_id"],
            azure_client_id=CLIENT_ID,
            azure_client_secret=CLIENT_SECRET,
            databricks_environment=DatabricksEnvironment(Cloud.AZURE, "", ARM_DATABRICKS_RESOURCE_ID, azure),
        )
        assert str(WorkspaceClient(config=config).jobs.run_now(42).run_id) in simulator.runs


def test_iterations_and_child_runs_are_found(sdk, simulator):
    step = {"task_key": "step", "notebook_task": {"notebook_path": "/n"}}
    loop = {"task_key": "loop", "for_each_task": {"inputs": str(list(range(130))), "task": step}}
    tasks = [loop, {"task_key": "child", "run_job_task": {"job_id": 42}}]
    simulator.plan = Plan("failed", cause="KeyError")
    loop, child = sdk.get_run(submit(sdk, {"run_name": "nested", "tasks": tasks})).tasks
    iterations = sdk.get_run(loop.run_id).iterations
    assert (len(iterations), sdk.get_run_output(iterations[0].run_id).error) == (130, "KeyError")
    assert loop.for_each_task.stats.error_message_stats[0].error_message == "KeyError"
    child_run = sdk.get_run(sdk.get_run_output(child.run_id).run_job_output.run_id)
    assert (child_run.job_id, [task.task_key for task in child_run.tasks]) == (42, ["work", "report"])


def test_an_overlapping_run_is_skipped_unless_it_may_queue(sdk, simulator):
    simulator.plan, simulator.saved_jobs[42]["max_concurrent_runs"] = Plan(duration=FOREVER), 1
    _, skipped, queued = (
        sdk.get_run(sdk.run_now(42, queue=jobs.QueueSettings(enabled)).run_id)
        for enabled in (False, False, True)
    )
    assert skipped.state.life_cycle_state is jobs.RunLifeCycleState.SKIPPED
    assert queued.status.queue_details.code is jobs.QueueDetailsCodeCode.MAX_CONCURRENT_RUNS_REACHED


def test_a_repair_runs_the_failed_tasks_again_and_must_name_the_one_before(sdk, simulator):
    simulator.failing_tasks = {"report"}
    simulator.script("etl", Plan("failed", code="CLOUD_FAILURE"), Plan("failed"), Plan(duration=FOREVER))
    run_id = submit(sdk, simulator.spec("etl"))
    ending = sdk.get_run(run_id).tasks[1].status.termination_details
    assert ending.code is jobs.TerminationCodeCode.CLOUD_FAILURE
    assert ending.type is jobs.TerminationTypeType.CLOUD_FAILURE
    first = sdk.repair_run(run_id, rerun_all_failed_tasks=True).response.repair_id
    with pytest.raises(errors.InvalidParameterValue, match="latest_repair_id"):
        sdk.repair_run(run_id, rerun_all_failed_tasks=True)
    second = sdk.repair_run(run_id, rerun_all_failed_tasks=True, latest_repair_id=first).response.repair_id
    with pytest.raises(errors.InvalidState, match="in progress"):
        sdk.repair_run(run_id, rerun_all_failed_tasks=True, latest_repair_id=second)
    run = sdk.get_run(run_id, include_history=True)
    assert [task.task_key for task in run.tasks] == ["work", "report", "report", "report"]
    history = [(item.type.value, item.id) for item in run.repair_history]
    assert history == [("ORIGINAL", None), ("REPAIR", first), ("REPAIR", second)]
    assert run.repair_history[-1].status.state is jobs.RunLifecycleStateV2State.RUNNING
