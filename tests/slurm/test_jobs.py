"""Slurm's jobs with the engine, with real workers, and from the command line."""

from collections import Counter

import pytest

from jobworker.demo.tables import toml_table
from jobworker.tracing import receiving
from tests.cli.conftest import shell  # noqa: F401  a fixture
from tests.slurm.cluster import PATH
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

WORKFLOW = {
    "name": "count",
    "steps": {
        "make": {
            "connection": "hpc",
            "spec": {"python": "json:loads", "args": {"s": '{"word": "a b"}'}, "sbatch": ["--time=5"]},
        },
        "use": {
            "connection": "hpc",
            "after": "make",
            "spec": {"script": '#SBATCH -c 2\necho "$WORD"', "env": {"WORD": "${after.make.outputs.word}"}},
        },
    },
}


@pytest.mark.parametrize("kind", ["shell", "slurm"])
def test_a_workflow_moves_to_the_cluster_by_its_connection_alone(rig, kind):
    rig.config["connections"]["hpc"]["kind"] = kind
    rig.start()
    flow = rig.client.submit_workflow(WORKFLOW).wait(60)
    assert (flow.state, list(flow.jobs["use"].logs())) == ("succeeded", ["a b"])


def test_a_run_gets_the_trace_that_submitted_it(rig):
    traceparent = f"00-{'4b' * 16}-{'0f' * 8}-01"
    rig.start()
    with receiving({"traceparent": traceparent}.get):
        job = rig.client.submit("hpc", {"script": 'echo "$TRACEPARENT"'})
    assert list(job.wait(60).logs()) == [traceparent]


def test_each_attempt_has_its_own_log_with_secrets_masked_and_all_go_with_retention(rig, login):
    rig.config["connections"]["hpc"]["env"] = {"TOKEN": "made-up-secret"}
    engine = rig.start()
    spec = {"script": 'echo "$JOBWORKER_ATTEMPT $TOKEN"; [ "$JOBWORKER_ATTEMPT" = 2 ] || exit 3'}
    job = rig.client.submit("hpc", spec, retries=1, retry_on=["EXIT_3"], retry_delay=0).wait(60)
    assert (job.state, job.attempts()[0].error) == ("succeeded", "exit status 3: 1 [hidden]")
    assert [*job.logs(attempt=1), *job.logs()] == ["1 [hidden]", "2 [hidden]"]
    rig.retire(engine)
    rig.config["retention"] = 0.01
    rig.start()
    eventually(lambda: not list(login.folder.glob(".jobworker/runs/jw-*")))


def test_a_cancel_a_timeout_a_deadline_and_a_refusal(rig, cluster):
    rig.start()
    pending = rig.client.submit("hpc", {"command": ["true"], "sbatch": ["--begin=now+1hour"]})
    slow = rig.client.submit("hpc", {"command": ["sleep", "600"]}, run_timeout=2)
    refused = rig.client.submit("hpc", {"command": ["true"], "sbatch": ["--partition=none"]}).wait(60)
    assert (refused.error_kind, "invalid partition" in refused.error) == ("refused", True)
    eventually(lambda: pending.refresh().remote_message == "BeginTime")
    assert (pending.cancel().wait(60).state, slow.wait(60).state) == ("cancelled", "timed_out")
    assert [cluster.show(job.remote_id, "State") for job in (pending, slow)] == ["CANCELLED"] * 2


def test_a_job_waits_for_a_partition_that_is_drained_and_holds_up_no_other(rig, own_cluster):
    rig.config["connections"]["hpc"]["via"] = own_cluster.via(own_cluster.new_home())
    own_cluster.as_admin("scontrol", "update", "PartitionName=urgent", "State=DRAIN")
    rig.start()
    waits = rig.client.submit("hpc", {"command": ["true"], "sbatch": ["--partition=urgent"]})
    eventually(lambda: "inactive or drain" in (waits.refresh().stalled_reason or ""))
    assert rig.client.submit("hpc", {"command": ["true"]}).wait(60).state == "succeeded"
    own_cluster.as_admin("scontrol", "update", "PartitionName=urgent", "State=UP")
    assert (waits.wait(60).state, waits.attempt) == ("succeeded", 1)


def test_a_job_that_something_else_made_is_followed_and_cancelled_but_never_released(rig, cluster):
    def sbatch(*options):
        return cluster.as_user("sbatch", "--parsable", "--output=/dev/null", *options)

    rig.start()
    ids = [sbatch("--wrap=true"), sbatch("--wrap=false"), sbatch("--hold", "--wrap=true")]
    good, bad, held = (rig.client.attach("hpc", job_id) for job_id in ids)
    assert (good.wait(60).state, bad.wait(60).error_code, list(good.logs())) == ("succeeded", "FAILED", [])
    eventually(lambda: held.refresh().remote_message == "JobHeldUser")
    assert (held.cancel().wait(60).state, cluster.show(ids[2], "State")) == ("cancelled", "CANCELLED")
    array = rig.client.attach("hpc", sbatch("--hold", "--array=1-2", "--wrap=true"))
    eventually(lambda: "Of an array" in (array.refresh().stalled_reason or ""))


def test_the_doctor_tries_slurms_commands(shell, shared_redis, cluster):  # noqa: F811
    home = cluster.new_home()
    (home / "sh").symlink_to("/bin/sh")
    for name in ("cat", "env", "ln", "mkdir", "rm"):
        (home / name).symlink_to(f"/usr/bin/{name}")
    vias = {"good": cluster.via(home), "bare": cluster.via(home, PATH=home)}
    connections = {name: {"kind": "slurm", "via": via} for name, via in vias.items()}
    config = {"redis_url": shared_redis.url, "namespace": home.name, "connections": connections}
    (shell.folder / "jobworker.toml").write_text(toml_table(None, config))
    lines = shell.run("doctor", "--json", status=3).stdout.splitlines()
    [problem] = (line for line in lines if "cannot find Slurm's scontrol" in line)
    assert "bare" in problem


# Stands before a real command of Slurm's, and has the worker killed just before or just after some calls.
# The call dies with it, as when the worker's machine is lost.
KILLS_ITS_WORKER = """#!/bin/sh
case "$0 $1" in */scontrol\\ show) exec /usr/bin/scontrol "$@" ;; esac
echo $$ >>"$0.calls"
number=$(grep -nx $$ "$0.calls" | tail -n 1 | cut -d : -f 1)
die() { touch "$HOME/kill"; while [ -e "$HOME/kill" ]; do sleep 0.02; done; kill -KILL 0; }
[ $((number % 80)) != {before} ] || die
"/usr/bin/${0##*/}" "$@" || exit
[ $((number % 80)) != {after} ] || die
"""


@pytest.mark.timeout(400)
def test_of_200_jobs_none_is_lost_or_run_twice_though_workers_are_killed_during_submits(fleet, own_cluster):
    home = own_cluster.new_home()
    for name, before, after in [("sbatch", 50, 10), ("scontrol", -1, 70)]:
        (home / name).write_text(
            KILLS_ITS_WORKER.replace("{before}", str(before)).replace("{after}", str(after))
        )
        (home / name).chmod(0o755)
    via = own_cluster.via(home, PATH=f"{home}:{PATH}")
    fleet.config["connections"]["hpc"] = {"kind": "slurm", "via": via, "poll_interval": 1, "rate_limit": 200}
    client = fleet.client
    jobs = [
        client.submit("hpc", {"script": 'echo "$JOBWORKER_JOB_ID $SLURM_JOB_ID" >>starts'})
        for _ in range(200)
    ]

    def kill_if_asked():
        if (home / "kill").exists():
            fleet.processes[-1].kill()
            (home / "kill").unlink()
            fleet.worker()
        return all(job.refresh().state.ended for job in jobs)

    fleet.worker()
    eventually(kill_if_asked, timeout=360, pause=0.1)
    assert len(fleet.processes) > 4
    assert Counter((job.state, job.attempt) for job in jobs) == {("succeeded", 1): 200}
    ran = [job["JobId"] for job in own_cluster.completed() if job["JobState"] != "CANCELLED"]
    assert sorted(ran) == sorted(job.remote_id for job in jobs)
    assert sorted((home / "starts").read_text().splitlines()) == sorted(
        f"{job.id} {job.remote_id}" for job in jobs
    )
    assert own_cluster.as_admin("squeue", "--noheader") == ""


def test_a_sensors_pokes_leave_no_pile_of_directories(rig, login):
    rig.start()
    job = rig.client.submit("hpc", {"script": '[ "$JOBWORKER_ATTEMPT" = 4 ]'}, poke_interval=0.05).wait(60)
    assert (job.state, job.attempt) == ("succeeded", 4)
    eventually(lambda: len(list(login.folder.glob(".jobworker/runs/jw-*"))) <= 2)
