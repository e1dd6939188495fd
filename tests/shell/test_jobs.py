"""Commands as jobs, with the engine and with real workers."""

import shutil
import sys

import pytest

from jobworker import InvalidSpec
from jobworker.store import Store
from jobworker.store.connect import connect
from tests.shell.conftest import processes_of, waits_for
from tests.support.site import Site
from tests.support.waiting import eventually

ODD = "Q1 sales; echo $(second) 'command'.csv"
GIVES = {"script": 'printf %s "$JSON" >"$JOBWORKER_OUTPUTS"', "env": {"JSON": f'{{"file": "{ODD}"}}'}}


def runs_in(folder):
    return sorted(path.name for path in folder.glob(".jobworker/runs/jw-*"))


def test_a_retry_has_its_own_log_and_all_attempts_go_with_retention(rig, tmp_path):
    engine = rig.start()
    spec = {"script": 'echo "attempt $JOBWORKER_ATTEMPT"; [ "$JOBWORKER_ATTEMPT" = 2 ] || exit 3'}
    job = rig.client.submit("here", spec, retries=1, retry_on=["EXIT_3"], retry_delay=0).wait(30)
    assert (job.state, list(job.logs(attempt=1)), list(job.logs())) == (
        "succeeded",
        ["attempt 1"],
        ["attempt 2"],
    )
    assert runs_in(tmp_path) == sorted(attempt.remote_id for attempt in job.attempts())

    alive = rig.client.submit("here", {"command": ["sleep", "100"]})
    eventually(lambda: alive.refresh().remote_id)
    rig.retire(engine)
    rig.config["retention"] = 0.01
    rig.start()
    eventually(lambda: runs_in(tmp_path) == [alive.remote_id])


def test_a_timeout_ends_the_run_and_is_retried(rig):
    rig.start()
    spec = {"script": '[ "$JOBWORKER_ATTEMPT" = 2 ] || sleep 100'}
    job = rig.client.submit("here", spec, run_timeout=2, retries=1, retry_delay=0).wait(30)
    assert [attempt.state for attempt in job.attempts()] == ["timed_out", "succeeded"]
    assert not processes_of(job.id)


def test_an_output_arrives_as_one_word_or_variable_and_never_as_code(rig):
    rig.start()
    first, reference = rig.client.submit("here", GIVES), "${after.first.outputs.file}"
    specs = [
        {"command": ["printf", "%s", reference]},
        {"script": 'printf %s "$FILE"', "env": {"FILE": reference}},
        {"command": ["sh", "-c", f"echo {reference}"]},
    ]
    *good, bad = (rig.client.submit("here", spec, after={"first": first}).wait(30) for spec in specs)
    assert [list(job.logs()) for job in good] == [[ODD], [ODD]]
    assert (bad.state, bad.error_kind, bad.remote_id) == ("failed", "refused", None)


@pytest.mark.parametrize(
    "script",
    [
        {"script": "echo ${after.first.outputs.file}"},
        {"script": "echo ${params.day}"},
        {"command": ["bash", "-c", "echo ${params.day}"]},
    ],
)
def test_a_reference_in_a_script_is_refused_at_the_submit(rig, script):
    for step in ({"spec": script}, {"spec": GIVES, "slices": [{"spec": script}]}):
        steps = {"first": {"connection": "here", "spec": GIVES}}
        steps["second"] = {"connection": "here", "after": "first", **step}
        with pytest.raises(InvalidSpec, match=r"step 'second'.*Pass it in env"):
            rig.client.submit_workflow({"name": "flow", "params": {"day": "x"}, "steps": steps})
    with pytest.raises(InvalidSpec, match="Pass it in env"):
        rig.client.submit(
            "here", {"script": "echo ${after.first.id}"}, after={"first": rig.client.submit("here", GIVES)}
        )


def test_a_secret_that_a_run_prints_stays_out_of_redis_and_the_log(rig, tmp_path):
    (tmp_path / "vault").write_text("made-up-secret")
    rig.config["connections"]["here"]["env"] = {"TOKEN": {"command": ["cat", "vault"]}}
    rig.start()
    job = rig.client.submit("here", {"script": 'echo "sent $TOKEN"; exit 1'}).wait(30)
    assert (job.error, list(job.logs())) == ("exit status 1: sent [hidden]", ["sent [hidden]"])


def test_a_credential_written_as_text_is_a_secret_and_other_text_is_not(rig):
    env = {"PGPASSWORD": "typed-into-the-table", "PARTITION_KEY": "event_date", "SPARE_TOKEN": ""}
    rig.config["connections"]["here"]["env"] = env
    rig.start()
    script = 'echo "$PGPASSWORD $PARTITION_KEY"; echo "{\\"dsn\\": \\"$PGPASSWORD\\"}" >"$JOBWORKER_OUTPUTS"'
    job = rig.client.submit("here", {"script": script}).wait(30)
    assert list(job.logs()) == ["[hidden] event_date"]
    assert list(job.outputs()["dsn"]) == ["outputs_unavailable"]


def test_jobs_go_on_after_the_directory_was_deleted(rig, tmp_path):
    rig.start()
    rig.client.submit("here", {"command": ["true"]}).result(30)
    shutil.rmtree(tmp_path / ".jobworker")
    assert rig.client.submit("here", {"command": ["true"]}).wait(30).state == "succeeded"


def test_a_directory_that_cannot_be_made_is_named(rig, tmp_path):
    (tmp_path / ".jobworker").touch()
    rig.start()
    job = rig.client.submit("here", {"command": ["true"]})
    eventually(lambda: "cannot start a run in the directory" in (job.refresh().stalled_reason or ""))
    (tmp_path / ".jobworker").unlink()
    assert job.wait(30).state == "succeeded"


def test_a_token_reaches_commands_only_as_an_admin_or_by_naming_the_connection(rig, databricks):
    rig.connect("etl", databricks)
    tokens = {"all": {"role": "submit"}, "named": {"role": "submit", "connections": ["here"]}}
    tokens["admin"] = {"role": "admin"}
    rig.config["tokens"] = {name: {"secret": f"secret-of-{name}", **token} for name, token in tokens.items()}
    job = {"connection": "here", "spec": {"command": ["true"]}}
    sliced = {"connection": "etl", "spec": {"job_id": 42}, "slices": [{"wait": 1}, job]}
    definition = {"name": "flow", "steps": {"only": job}}
    ended, flow = rig.client.submit(**job).cancel(), rig.client.submit_workflow(definition).cancel()
    calls = [("jobs", job), ("workflows", {"definition": definition})]
    calls += [(f"jobs/{ended.id}/retry", None), (f"workflows/{flow.id}/retry", None)]
    site = Site(rig.config, store=Store(connect(rig.config["redis_url"]), rig.config["namespace"], rig._send))
    try:
        for path, body in [*calls, ("jobs", sliced)]:
            reply = site.post(f"/api/v1/{path}", body, token="all")
            assert (reply.status_code, "runs commands" in reply.text) == (403, True)
        assert [each.state for each in rig.client.list()] == ["cancelled"] * 2
        assert all(site.post(f"/api/v1/{path}", body, token="named").ok for path, body in calls)
        assert site.post("/api/v1/jobs", job, token="admin").ok
    finally:
        site.stop()


KILLS_ITS_WORKER = """
import os, signal, subprocess, sys
# The first call that asks for a run is cut short at `moment`. Every other is passed on whole.
moment, shell = sys.argv[1], subprocess.Popen(["sh"], stdin=subprocess.PIPE, bufsize=0)
while program := os.read(0, 1 << 16):
    if b"\\ncreate jw-" in program and not os.path.exists("killed"):
        while not program.endswith(b"$?\\n}\\n"):
            program += os.read(0, 1 << 16)
        open("killed", "w").close()
        os.kill(os.getppid(), signal.SIGKILL)
        program = program[: {"before": 0, "half way": -100, "after": None}[moment]]
    shell.stdin.write(program)
"""


@pytest.mark.parametrize("moment", ["before", "half way", "after"])
def test_a_worker_that_is_killed_in_a_create_call_leaves_one_run(fleet, tmp_path, moment):
    via = [sys.executable, "-S", "-c", KILLS_ITS_WORKER, moment]
    fleet.config["connections"]["here"] = {"kind": "shell", "via": via, "directory": str(tmp_path / "runs")}
    first = fleet.worker()
    job = fleet.client.submit("here", {"script": "echo started >>starts", "cwd": str(tmp_path)})
    eventually(lambda: not first.alive)
    fleet.worker()
    assert (job.wait(30).state, job.attempt) == ("succeeded", 1)
    assert (tmp_path / "starts").read_text() == "started\n"


def test_a_run_outlives_its_worker(fleet, tmp_path):
    fleet.config["connections"]["here"] = {"kind": "shell"}
    first = fleet.worker()
    job = fleet.client.submit("here", {"script": f"echo started >>starts; {waits_for('go')}; touch done"})
    eventually(lambda: job.refresh().remote_id)
    first.kill()
    (tmp_path / "go").touch()
    eventually((tmp_path / "done").exists)
    fleet.worker()
    assert (job.wait(30).state, (tmp_path / "starts").read_text()) == ("succeeded", "started\n")
