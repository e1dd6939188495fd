"""What the conformance suite asks of a backend, and what is Slurm's own, on a real cluster."""

import json
import os
import re
import shutil
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import psutil
import pytest

from jobworker.backends.base import Run
from jobworker.errors import BadRequest, Denied, RunMissing, Unavailable, Unreachable
from tests.shell.conftest import waits_for
from tests.shell.test_conformance import ODD_TEXTS, PRINTS_ITS_INPUT
from tests.slurm.cluster import PATH, USER, Cluster
from tests.slurm.conftest import Login
from tests.support.waiting import eventually

slow = pytest.mark.slow
LATER = "--begin=now+1hour"


def requests_about_jobs(cluster):
    return re.findall(r"REQUEST_JOB_\w+", cluster.as_admin("sdiag"))


def worker_with(login, command, script):
    """One on whose PATH that script takes the place of a command of Slurm's."""
    (login.folder / command).write_text(f"#!/bin/sh\n{script}")
    (login.folder / command).chmod(0o755)
    return login.another_worker(via=login.cluster.via(login.folder, PATH=f"{login.folder}:{PATH}"))


def test_another_worker_follows_a_run_from_its_hold_to_its_outputs(login, cluster):
    script = f"""echo ready; {waits_for("go")}; echo '{{"rows": 42}}' >"$JOBWORKER_OUTPUTS" """
    run = login.backend.submit(login.prepare(script=script))
    assert cluster.show(run.id, "Reason") == "JobHeldUser"
    login.backend = login.another_worker()
    status = login.backend.poll(run)
    assert (status.state, status.needs_start, status.held, login.log(run)) == ("starting", True, None, [])
    login.backend.start(run)
    login.backend.start(run)
    eventually(lambda: login.log(run) == ["ready"], pause=0.1)
    assert login.backend.poll(run).state == "running"
    (login.folder / "go").touch()
    status = login.ending(run)
    assert (status.state, status.word) == ("succeeded", "COMPLETED")
    assert login.backend.outputs(run, status) == {"rows": 42}
    assert login.backend.cancel(run)
    assert login.backend.poll(run).state == "succeeded"


@slow
def test_a_failure_has_its_code_and_cause(login, cluster):
    cases = [
        (
            {"script": "echo reading; echo no table >/dev/stderr; exit 3"},
            "EXIT_3",
            "status 3: no table\nreading",
        ),
        ({"script": "kill -KILL $$"}, "SIGKILL", "ended by SIGKILL"),
        ({"script": "kill -INT $$; exit 0"}, "SIGINT", "ended by SIGINT"),
        ({"script": "kill -KILL $PPID"}, "FAILED", "Slurm says that the job failed"),
        ({"command": ["no-such-program"]}, "EXIT_127", "cannot find the program 'no-such-program'"),
        ({"command": ["true"], "cwd": "nowhere"}, "EXIT_126", "/nowhere'. Create that folder"),
        ({"script": 'echo [] >"$JOBWORKER_OUTPUTS"'}, "BAD_OUTPUTS", "is not a JSON object"),
        ({"python": "json:loads", "args": {"s": "{"}}, "EXIT_1", "JSONDecodeError"),
    ]
    runs = [login.launch(**spec) for spec, _, _ in cases]
    for run, (_, code, cause) in zip(runs, cases, strict=True):
        status = login.ending(run)
        assert (status.state, status.code) == ("failed", code)
        assert cause in login.backend.cause(run, status)
    assert (cluster.show(runs[0].id, "State"), login.backend.poll(runs[0]).word) == ("FAILED", "FAILED")


@slow
def test_a_directory_that_the_node_cannot_use_is_named(login):
    run = login.backend.submit(login.prepare(command=["true"]))
    (login.directory_of(run) / "log").mkdir()
    login.backend.start(run)
    assert "nodes must see the connection's directory" in login.ending(run).message


@slow
def test_any_text_arrives_whole_and_no_other_variable_of_the_login(cluster):
    (home := cluster.new_home() / "it's 100%j $HOME").mkdir()
    shutil.chown(home, USER)
    # These would overrule the options, and hide the job from squeue.
    via = cluster.via(home, UNASKED="x", SBATCH_ARRAY_INX="1-2", SQUEUE_PARTITION="urgent", TZ="a b")
    login, env = Login(cluster, home, via=via), dict(zip("ABCDEFGHIJK", ODD_TEXTS, strict=True))
    comment = """a 'b' "c" \\ d\\e #f $(g)"""
    command = ["python3", "-c", PRINTS_ITS_INPUT, *ODD_TEXTS]
    run = login.launch(command=command, env=env, sbatch=["--comment", comment])
    assert login.ending(run).state == "succeeded"
    words, variables = json.loads(*login.log(run))
    assert words == ODD_TEXTS
    assert (
        variables.items()
        >= (env | {"SLURM_JOB_ID": run.id, "SLURM_SUBMIT_DIR": str(home), "TZ": "a b"}).items()
    )
    assert "UNASKED" not in variables
    assert cluster.show(run.id, "Comment") == comment


@slow
def test_a_scripts_directives_win_over_the_connections_and_lose_to_the_specs(cluster):
    login = Login(cluster, sbatch=["--time=1", "--cpus-per-task=1", "--comment=ours"])
    script = """#!/bin/bash -e
#SBATCH --time=2 -c 3 # Why.
#SBATCH --job-name="my training" --ntasks=2

srun sh -c 'echo "$SLURM_CPUS_ON_NODE $GIVEN"'
#SBATCH --time=9"""
    run = login.launch(script=script, sbatch=["-c", 2], env={"GIVEN": "to each task"})
    assert (login.ending(run).state, login.log(run)) == ("succeeded", ["4 to each task"] * 2)
    shown = [cluster.show(run.id, field) for field in ("TimeLimit", "Name", "Comment", "Requeue")]
    assert shown == ["2:00", "my training", "ours", "0"]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--partition=none", "invalid partition"),
        ("--memmory=1", "unrecognized option"),
        ("a.sh", "Invalid directive"),
    ],
)
def test_what_sbatch_refuses_fails_the_job_and_leaves_nothing(login, option, cause):
    with pytest.raises(BadRequest, match=cause):
        login.launch(command=["true"], sbatch=[option])
    assert not list(login.folder.glob(".jobworker/runs/jw-*"))


@slow
def test_calls_for_one_mark_make_one_run_also_at_once_and_after_its_end(login, cluster):
    submission = login.prepare(script="echo started >>starts")
    assert login.backend.find(submission).runs == []
    with ThreadPoolExecutor() as threads:
        runs = list(threads.map(login.backend.submit, [submission] * 4))
    assert login.backend.poll_many(runs[:1])[runs[0].id].needs_start
    login.backend.start(runs[0])
    assert login.ending(runs[0]).state == "succeeded"
    assert [*runs, login.another_worker().submit(submission)] == login.backend.find(submission).runs * 5
    jobs = cluster.jobs_named(submission.mark)
    assert jobs.pop(runs[0].id) == "COMPLETED"
    assert set(jobs.values()) <= {"CANCELLED"}
    assert (login.folder / "starts").read_text() == "started\n"
    assert login.backend.submit(replace(submission, attempt=2)).id != runs[0].id


def test_a_job_that_a_late_request_makes_is_cancelled_while_it_is_held(login, cluster):
    run = login.launch(command=["true"], sbatch=[LATER])
    stray = cluster.as_user("sbatch", "--parsable", "--hold", login.directory_of(run) / "batch")
    assert login.backend.poll_many([run])[run.id].state == "starting"
    assert (cluster.show(run.id, "State"), cluster.show(stray, "State")) == ("PENDING", "CANCELLED")


def test_a_pending_job_says_why_and_is_stuck_only_if_that_cannot_pass(login):
    later, never = (login.launch(command=["true"], sbatch=[option]) for option in (LATER, "--time=600"))
    status = login.until(later, lambda status: status.message == "BeginTime")
    assert (status.state, status.word, status.held, status.needs_start) == (
        "starting",
        "PENDING",
        None,
        False,
    )
    assert "someone acts" in login.until(never, lambda status: status.message == "PartitionTimeLimit").held


def test_a_persons_hold_is_never_released(login, cluster):
    run = login.launch(command=["true"], sbatch=[LATER])
    cluster.as_user("scontrol", "hold", run.id)
    login.another_worker().start(run)
    status = login.backend.poll(run)
    assert (status.needs_start, status.message) == (False, "JobHeldUser")
    assert f"job {run.id}" in status.held


def release_and_then(login, mishap, option):
    run = login.backend.submit(login.prepare(command=["true"], sbatch=[option]))
    script = f'/usr/bin/scontrol "$@" && if [ "$1" = release ]; then {mishap}; fi'
    with pytest.raises(Unavailable):
        worker_with(login, "scontrol", script).start(run)
    return run


def reason_after_a_hold_and_a_start(login, run):
    # Only a hold in a later second clears the job's EligibleTime, and people are never quicker than that.
    second = int(time.time())
    eventually(lambda: int(time.time()) > second)
    login.cluster.as_user("scontrol", "hold", run.id)
    login.backend.start(run)
    return login.backend.poll(run).message


@slow
@pytest.mark.parametrize("option", ["--time=600", "--dependency=afterok:{other}"])
def test_a_persons_hold_is_kept_after_a_release_whose_answer_was_lost(login, option):
    other = login.launch(command=["true"], sbatch=[LATER])
    run = release_and_then(login, "exit 1", option.format(other=other.id))
    assert reason_after_a_hold_and_a_start(login, run) == "JobHeldUser"


@slow
@pytest.mark.parametrize("option", ["--time=600", LATER])
def test_a_persons_hold_is_kept_after_a_release_whose_caller_was_killed(login, cluster, option):
    run = release_and_then(login, "kill -KILL $PPID", option)
    eventually(lambda: cluster.show(run.id, "AccrueTime")[0].isdigit(), pause=0.1)
    assert reason_after_a_hold_and_a_start(login, run) == "JobHeldUser"


def test_a_release_that_never_arrived_is_repeated_and_reads_only_its_own_job(login, cluster):
    run = login.backend.submit(login.prepare(command=["true"]))
    with pytest.raises(Unavailable):
        worker_with(login, "scontrol", '[ "$1" != release ] && /usr/bin/scontrol "$@"').start(run)
    cluster.as_admin("sdiag", "--reset")
    login.backend.start(run)
    assert requests_about_jobs(cluster) == ["REQUEST_JOB_INFO_SINGLE"]
    assert login.ending(run).state == "succeeded"


def test_an_administrators_hold_is_kept_though_it_came_before_our_release(login, cluster):
    run = login.backend.submit(login.prepare(command=["true"]))
    cluster.as_admin("scontrol", "hold", run.id)
    login.backend.start(run)
    assert login.backend.poll(run).message == "JobHeldAdmin"
    cluster.as_admin("scontrol", "release", run.id)
    assert login.ending(run).state == "succeeded"


@slow
def test_one_call_and_one_squeue_have_every_run_but_a_missing_one_and_one_with_outputs(login, cluster):
    scripts = ["true", "exit 1", 'echo {} >"$JOBWORKER_OUTPUTS"']
    good, bad, _ = ended = [login.launch(script=script) for script in scripts]
    pending, renamed = login.launch(command=["true"], sbatch=[LATER]), login.running()
    cluster.as_user("scontrol", "update", f"JobId={renamed.id}", "Name=other")
    missing = [Run(str(10**6 + n), handle=good.handle | {"mark": f"jw-{n:032}"}) for n in range(495)]
    for run in ended:
        login.ending(run)
    cluster.as_admin("sdiag", "--reset")
    calls = login.gated_calls
    statuses = login.backend.poll_many([*ended, *missing, pending, renamed])
    expected = {good.id: "succeeded", bad.id: "failed", pending.id: "starting", renamed.id: "running"}
    assert {id: status.state for id, status in statuses.items()} == expected
    assert login.gated_calls == calls + 1
    [asked] = (line for line in cluster.as_admin("sdiag").splitlines() if "REQUEST_JOB_" in line)
    assert "count:1 " in asked
    cluster.as_admin("sdiag", "--reset")
    assert [login.backend.poll(run).state for run in (ended[2], Run(bad.id))] == ["succeeded", "failed"]
    assert requests_about_jobs(cluster) == ["REQUEST_JOB_INFO_SINGLE"]
    for run in (missing[0], Run("999999"), Run("; true")):
        with pytest.raises(RunMissing):
            login.backend.poll(run)


@slow
def test_a_cancel_stops_a_run_at_each_stage_and_an_exit_with_0_is_then_no_success(login, cluster):
    held = login.backend.submit(login.prepare(command=["true"]))
    pending = login.launch(command=["true"], sbatch=[LATER])
    running = login.running("trap 'sleep 0.2; echo tidied; exit 0' TERM")
    for run in (held, pending, running):
        assert login.backend.cancel(run)
        assert (login.ending(run).state, cluster.show(run.id, "State")) == ("cancelled", "CANCELLED")
        assert login.backend.cancel(run)
    assert login.log(running) == ["ready", "tidied"]


@slow
def test_a_signal_for_the_batch_script_reaches_the_users(login, cluster):
    saves = login.running("trap 'echo saved; exit 0' USR1")
    warned = login.running("trap 'echo warned; exit 0' TERM", sbatch=["--signal=B:TERM@60"])
    cluster.as_user("scancel", "--batch", "--signal=USR1", saves.id)
    cluster.as_user("scancel", "--batch", "--signal=TERM", warned.id)
    assert (login.ending(saves).state, login.log(saves)[1]) == ("succeeded", "saved")
    assert (login.ending(warned).code, login.log(warned)[1]) == ("SIGTERM", "warned")


@slow
def test_secrets_are_in_none_of_slurms_records_and_leave_the_disk_once_a_run_starts_or_is_cancelled(cluster):
    secret = f"{uuid.uuid4()}-secret"

    def holders(folder):
        found = []
        for path in folder.rglob("*"):
            with suppress(OSError):  # Slurm replaces its files all the time.
                found += [path.name] if path.is_file() and secret.encode() in path.read_bytes() else []
        return found

    login = Login(cluster, env={"TOKEN": secret})
    pending = login.launch(command=["true"], sbatch=[LATER])
    running = login.running('[ "${TOKEN##*-}" = secret ]')
    assert holders(cluster.folder) == holders(login.directory_of(pending)) == ["runner"]
    assert login.directory_of(pending).stat().st_mode & 0o077 == 0
    assert not [each for each in psutil.process_iter(["cmdline"]) if secret in str(each.info)]
    for run in (pending, running):
        login.backend.cancel(run)
        login.ending(run)
    assert holders(cluster.folder) == []


@slow
def test_a_run_is_removed_only_once_it_has_ended_or_if_it_can_never_start(login, cluster):
    held, run = login.backend.submit(login.prepare(command=["true"])), login.launch(script=waits_for("go"))
    assert login.backend.release_run(run) > 0
    (login.folder / "go").touch()
    login.ending(run)
    assert [login.backend.release_run(each) for each in (run, run, held)] == [None] * 3
    assert not list(login.folder.glob(".jobworker/runs/jw-*"))
    assert cluster.show(held.id, "State") == "CANCELLED"


@slow
def test_a_worker_on_another_cluster_with_the_same_disk_neither_submits_nor_calls_a_run_lost(login):
    run = login.launch(command=["true"], sbatch=[LATER])
    with Cluster() as other:
        stranger = login.another_worker(via=other.via(login.folder))
        with pytest.raises(Unreachable, match="Give all workers one via"):
            stranger.submit(login.last)
        for call in (stranger.poll, stranger.cancel):
            with pytest.raises(Denied, match="Give all workers one via"):
                call(run)


@slow
def test_over_ssh(cluster, start_sshd):
    home = cluster.new_home()
    with closing(Login(cluster, home, via=[*start_sshd().via(), *cluster.via(home)])) as login:
        assert login.output_of(command=["id", "-un"]) == [USER]


@slow
def test_with_no_via(cluster, monkeypatch, tmp_path):
    for name in ("sbatch", "squeue", "scontrol"):  # They only enter the cluster's network.
        (tmp_path / name).write_text(f'#!/bin/sh\nexec {" ".join(cluster.enter)} /usr/bin/{name} "$@"')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{PATH}")
    monkeypatch.setenv("SLURM_CONF", os.fspath(cluster.conf))
    login = Login(cluster, tmp_path, via=[])
    assert login.output_of(command=["pwd"]) == [str(tmp_path)]

    # Unlike another user, root could lift an administrator's hold.
    run = login.backend.submit(login.prepare(command=["true"]))
    cluster.as_admin("scontrol", "update", f"JobId={run.id}", "Priority=0")
    reason = cluster.show(run.id, "Reason")
    login.backend.start(run)
    assert reason == cluster.show(run.id, "Reason") == "JobHeldAdmin"


def test_a_job_that_a_person_attaches_to_its_attempt_is_released_and_has_its_log(login):
    submission = login.prepare(command=["echo", "found"])
    made = login.backend.submit(submission)
    (login.directory_of(made) / "job").unlink()  # As if sbatch had given no answer.
    run = Run(made.id, handle=login.backend.handle_of(submission))
    assert login.backend.poll(run).needs_start
    login.backend.start(run)
    assert (login.ending(run).state, login.log(run)) == ("succeeded", ["found"])


def test_an_unknown_status_word_is_kept_and_ends_nothing(login):
    run = login.launch(command=["true"], sbatch=[LATER])
    status = worker_with(login, "squeue", '/usr/bin/squeue "$@" | sed s/PENDING/HIBERNATING/').poll(run)
    assert (status.state, status.word) == (None, "HIBERNATING")


@slow
def test_a_log_is_followed_in_whole_lines_and_to_its_last_byte_if_the_run_is_killed(login):
    run = login.launch(script=f"seq 2500; printf half; {waits_for('go')}; kill -KILL $PPID")
    eventually(lambda: (log := login.directory_of(run) / "log").exists() and log.read_text().endswith("half"))
    page = login.backend.logs(run)
    assert page.lines == [str(number + 1) for number in range(2500)]
    (login.folder / "go").touch()
    login.ending(run)
    assert login.log(run, page.cursor) == ["half"]


def test_a_job_made_by_hand_and_attached_to_an_attempt_is_the_one_that_is_followed(login, cluster):
    submission = login.prepare(command=["true"])
    login.backend.submit(submission)
    by_hand = cluster.as_user("sbatch", "--parsable", "--output=/dev/null", LATER, "--wrap=true")
    run = Run(by_hand, handle=login.backend.handle_of(submission))
    assert (login.backend.poll(run).word, login.log(run)) == ("PENDING", [])
    login.backend.cancel(run)
    assert (login.backend.poll(run).state, cluster.show(by_hand, "State")) == ("cancelled", "CANCELLED")


def test_an_attached_job_does_not_keep_the_others_from_their_one_call(login):
    run = login.launch(command=["true"], sbatch=[LATER])
    assert list(login.backend.poll_many([run, Run("999999")])) == [run.id]
