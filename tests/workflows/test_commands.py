"""The `workflow` commands and `submit --after`."""

import json
import re

import pytest

from jobworker.simulators.service import FOREVER, Plan
from jobworker.testing import failure, running, success
from tests.support.fleet import toml
from tests.support.waiting import eventually

NIGHT = """\
name: night
params: { day: null }
steps:
  ingest: { connection: etl, spec: { day: "${params.day}" } }
  clean: { connection: etl, after: ingest, spec: { path: "${after.ingest.outputs.path}" } }
  count: { connection: ml, after: ingest, spec: {} }
  publish: { connection: etl, after: [clean, count], spec: {} }
"""
SUBMIT = ("workflow", "submit", "night.yaml", "--param", "day=31", "--key", "k")


@pytest.fixture
def run(kit, shell):
    (shell.folder / "night.yaml").write_text(NIGHT, "utf-8-sig", newline="\r\n")
    return shell.run


def rows(drawing):
    """Without the ids and the times."""
    plain = re.sub(r"\d\d-\d\d \d\d:\d\d:\d\d| \(job \w+\)|\b[0-9a-f]{8}\b", "", drawing)
    return [" ".join(line.split()) for line in plain.splitlines()[3:]]


@pytest.mark.parametrize("by_id", [True, False])
def test_a_retry_names_the_jobs_downstream_and_only_leaves_them_alone(kit, run, by_id):
    kit.script("etl", success({"path": "/31"}))
    flow = kit.client.get_workflow(run(*SUBMIT, "--wait").stdout.strip())
    ingest, *others = flow.jobs.values()
    retry = ("retry", ingest.id) if by_id else ("retry", "--name", "ingest", "--state", "succeeded", "--yes")
    for flags, named, attempt in [(["--dry-run"], True, 1), (["--only"], False, 1), ([], True, 2)]:
        said = run(*retry, *flags).stderr
        flow.wait()
        assert {(job.id in said, job.attempt) for job in others} == {(named, attempt)}


def test_a_file_is_submitted_fails_is_drawn_and_is_resumed(kit, run):
    kit.script("etl", success({"path": "/31"}, after="1h"), name="ingest")
    kit.script("etl", failure("no \x1b[31m[bold]input", after="2h"), success(after="3h"), name="clean")
    kit.script("ml", success(after="4h"))
    assert '"step": "publish"' in run(*SUBMIT, "--dry-run").stdout
    assert run("workflow", "list").stdout == ""

    submitted = run(*SUBMIT, "--wait", status=1)
    assert submitted.stdout == kit.client.list_workflows()[0].id + "\n"
    assert "clean  failed" in submitted.stderr
    assert rows(run("workflow", "status", "k").stdout) == [
        "● ingest succeeded 1h00m",
        r"├─● clean failed 2h00m no \x1b[31m[bold]input",
        "╰─│─● count succeeded 4h00m",
        "●─┴─╯ publish cancelled clean ended as failed",
    ]
    assert "already (failed), so nothing new was submitted.\nTo resume" in run(*SUBMIT).stderr
    resumed = run("workflow", "retry", submitted.stdout[:8], "--wait").stdout
    assert rows(resumed)[:2] == ["● ingest succeeded 1h00m", "├─● clean succeeded 3h00m attempt 2"]
    assert "none runs again" in run("workflow", "retry", "k").stderr


def test_a_wait_gives_up_and_a_cancel_ends_every_step(kit, run):
    kit.script("etl", running())
    run(*SUBMIT)
    assert "Nothing was stopped" in run("workflow", "wait", "k", "--timeout", "1h", status=1).stderr
    assert "clean queued waits for ingest to succeed" in rows(run("workflow", "status", "k").stdout)[1]
    run("workflow", "cancel", "k")
    ended = json.loads(run("workflow", "wait", "k", "--json", status=1).stdout)
    assert {ended["state"], *(job["state"] for job in ended["jobs"].values())} == {"cancelled"}
    assert "no workflow 'nobody'" in run("workflow", "cancel", "nobody", status=2).stderr


def test_a_retry_warns_of_many_live_runs_in_one_line(kit, run):
    steps = {f"s{n}": {"connection": "etl", "spec": {}} for n in range(22)}
    kit.script("etl", running())
    flow = kit.client.submit_workflow({"name": "n", "steps": steps}, key="k")
    kit.advance("5s")
    for job in flow.jobs.values():
        job.abandon()
    [warning] = run("workflow", "retry", "k").stderr.splitlines()
    assert warning.endswith("s18, s19 and 2 more.")


def test_submit_takes_after_and_when(kit, run):
    kit.script("etl", failure(), success({"n": 7}), name="first")
    first = kit.client.submit("etl", {}, name="first")

    def submit(spec, *flags, status=0):
        return run("submit", "etl", "-", *flags, stdin=json.dumps(spec), status=status)

    behind = submit({"n": "${after.a.outputs.n}"}, "--after", f"a={first.id[:8]}").stdout.strip()
    submit({}, "--after", first.id, "--after", behind, "--when", "ended", "--wait")
    assert kit.client.get(behind).error_kind == "upstream"
    assert "Retry the job that failed first" in run("retry", behind, status=2).stderr
    run("retry", first.id, behind)
    assert kit.client.get(behind).wait().spec == {"n": "7"}

    assert "no job 'nobody'" in submit({}, "--after", "nobody", status=2).stderr
    assert "'ended' or 'always'" in submit({}, "--after", first.id, "--when", "done", status=2).stderr
    assert len(kit.client.list()) == 3


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
def test_a_terminal_shows_the_drawing_live(rig, shared_redis, shell, databricks):
    rig.connect("etl", databricks)
    (shell.folder / "jobworker.toml").write_text(toml(rig.config | {"redis_url": shared_redis.url}))
    databricks.plan = Plan(duration=FOREVER)
    steps = {name: {"connection": "etl", "spec": databricks.spec(name)} for name in ("first", "second")}
    steps["second"]["after"] = "first"
    flow = rig.client.submit_workflow({"name": "night", "steps": steps})
    rig.start()
    eventually(lambda: flow.jobs["first"].refresh().state == "running")
    screen, status = shell.on_terminal("workflow", "status", flow.id, "--wait", until="╰─●  second")
    assert status == 130
    assert "running" in screen
    assert "The workflow goes on" in screen


def test_after_takes_a_workflow_by_its_key_or_the_start_of_its_id(kit, run, shell):
    kit.script("etl", success({"path": "/31"}, after=60))
    first = run(*SUBMIT).stdout.strip()
    (shell.folder / "report.yaml").write_text("name: r\ndeadline: 2h\nsteps: {a: {connection: ml, spec: {}}}")
    planned = run("workflow", "submit", "report.yaml", "--after", "k", "--dry-run")
    assert (json.loads(planned.stdout)["after"], "deadline is 2h" in planned.stderr) == ([first], True)
    job = run("submit", "ml", "-", "--after", first[:8], stdin="{}").stdout.strip()
    assert first in kit.client.get(job).waiting_for
    run("workflow", "submit", "report.yaml", "--after", first[:8], "--wait")
    assert kit.client.get_workflow(first).state == "succeeded"


def test_one_that_is_being_cancelled_says_so(kit, run):
    kit.script("etl", running())
    run(*SUBMIT)
    kit.advance(1)
    assert ": running, being cancelled\n" in run("workflow", "cancel", "k").stdout
    assert run("workflow", "list").stdout.endswith("\tk\tbeing cancelled\n")
    assert "once it has ended" in run("workflow", "retry", "k", status=2).stderr
