"""What the conformance suite asks of a backend, on real machines in place of a simulator."""

import json
import os
import re
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

from jobworker.backends.base import Run
from jobworker.backends.shell.programs import source
from jobworker.errors import Denied, RunMissing, Unavailable, Unreachable
from tests.shell.conftest import processes_of, waits_for
from tests.support.waiting import eventually

ODD_TEXTS = [
    "",
    "two  words",
    "it's",
    '"',
    "$(echo x) `echo y` $HOME",
    "a\nb\n",
    "\\n\\",
    "*",
    "-n",
    "é 日本 😀",
    "%s",
]
PRINTS_ITS_INPUT = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"


def test_another_worker_follows_a_run_to_its_outputs(host):
    run = host.launch(script=f"""{waits_for("go")}; echo '{{"rows": 42}}' >"$JOBWORKER_OUTPUTS" """)
    host.backend.close()
    host.backend = host.another_worker()
    assert host.backend.poll(run).state == "running"
    (host.folder / "go").touch()
    status = host.ending(run)
    assert (status.state, host.backend.outputs(run, status)) == ("succeeded", {"rows": 42})


@pytest.mark.parametrize(
    ("spec", "code", "cause"),
    [
        (
            {"script": "echo reading; echo no such table >&2; exit 3"},
            "EXIT_3",
            "exit status 3: no such table\nre",
        ),
        ({"script": "kill -KILL 0"}, "SIGKILL", "ended by SIGKILL"),
        ({"script": "kill -INT $$; exit 0"}, "SIGINT", "ended by SIGINT"),
        ({"command": ["no-such-program"]}, "EXIT_127", "cannot find the program 'no-such-program'"),
        ({"command": ["true"], "cwd": "nowhere"}, "EXIT_126", "/nowhere'. Create that folder"),
    ],
)
def test_a_failure_has_its_code_and_cause(host, spec, code, cause):
    run = host.launch(**spec)
    status = host.ending(run)
    assert (status.state, status.code) == ("failed", code)
    assert cause in host.backend.cause(run, status)


def test_any_text_arrives_whole(host):
    # Some of these names are those of the launcher's own variables.
    env = dict(zip(["run", "IFS", "cwd", "PATH_2", "session_maker", *"ABCDEF"], ODD_TEXTS, strict=True))
    [line] = host.output_of(command=["python3", "-c", PRINTS_ITS_INPUT, *ODD_TEXTS], env=env)
    words, variables = json.loads(line)
    assert words == ODD_TEXTS
    assert variables.items() >= {name: text for name, text in env.items() if name != "IFS"}.items()


def test_a_spec_may_set_any_variable_that_the_launcher_uses(here):
    programs = "".join(map(source, ["common.sh", "launch.sh", "runner.sh"]))
    env = dict.fromkeys(re.findall(r"\$\{?([a-z_]{2,})", programs), "/no/such")
    [line] = here.output_of(command=["python3", "-c", PRINTS_ITS_INPUT], env=env)
    assert json.loads(line)[1].items() >= env.items() >= {("leader", "/no/such")}


@pytest.mark.parametrize("env", [{}, {"LC_ALL": "C.UTF-8"}])
def test_the_launcher_keeps_its_locale_to_itself(make_host, monkeypatch, env):
    monkeypatch.delenv("LC_ALL", raising=False)
    assert make_host().output_of(script='echo "${LC_ALL-none}"', env=env) == [env.get("LC_ALL", "none")]


def test_calls_for_one_mark_make_one_run_also_at_once_and_after_its_end(host):
    submission = host.prepare(script="echo started >>starts")
    assert host.backend.find(submission).runs == []
    with ThreadPoolExecutor() as threads:
        runs = list(threads.map(host.backend.submit, [submission] * 6))
    host.ending(runs[0])
    runs.append(host.another_worker().submit(submission))
    assert runs == [*host.backend.find(submission).runs] * 7
    assert host.ending(runs[0]).state == "succeeded"
    assert (host.folder / "starts").read_text() == "started\n"

    host.ending(host.backend.submit(replace(submission, attempt=2)))
    assert (host.folder / "starts").read_text() == "started\n" * 2


@pytest.mark.parametrize("made", ["the directory", "the FIFO too"])
def test_a_create_call_that_was_killed_half_way_is_finished_by_the_next(here, made):
    submission = here.prepare(command=["echo", "once"])
    (directory := here.folder / ".jobworker/runs" / submission.mark).mkdir()
    if made == "the FIFO too":
        os.mkfifo(directory / "control")
    assert here.backend.find(submission).runs == []
    run = here.backend.submit(submission)
    assert (here.ending(run).state, here.log(run)) == ("succeeded", ["once"])


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_create_call_that_a_signal_cuts_short_has_an_unknown_outcome(make_host, tmp_path, shell):
    (programs := tmp_path / "bin").mkdir()
    (programs / "sh").symlink_to(shutil.which(shell))
    real = shutil.which("mkfifo")
    (programs / "mkfifo").write_text(f'#!/bin/sh\ncase $1 in */jw-*) kill 0 ;; esac\nexec {real} "$@"')
    (programs / "mkfifo").chmod(0o755)
    host = make_host(via=["env", f"PATH={programs}:{os.environ['PATH']}", f"HOME={tmp_path}"])
    with pytest.raises(Unavailable) as raised:
        host.launch(command=["true"])
    assert not isinstance(raised.value, Unreachable)


def test_one_call_has_every_run_but_a_missing_one_and_one_with_outputs(host):
    running = [host.launch(command=["sleep", "100"]) for _ in range(3)]
    scripts = ["true", "exit 1", 'echo {} >"$JOBWORKER_OUTPUTS"']
    good, bad, with_outputs = ended = [host.launch(script=script) for script in scripts]
    missing = Run("jw-" + "0" * 32, handle=good.handle)
    for run in ended:
        host.ending(run)
    calls = host.gated_calls
    states = {id: status.state for id, status in host.backend.poll_many([*running, missing, *ended]).items()}
    assert states == {good.id: "succeeded", bad.id: "failed"} | {run.id: "running" for run in running}
    assert host.gated_calls == calls + 1
    assert host.backend.poll(with_outputs).state == "succeeded"
    for run in (missing, Run(".."), Run("; true")):
        with pytest.raises(RunMissing):
            host.backend.poll(run)


def test_a_cancel_is_polite_to_every_process_and_an_exit_with_0_is_then_no_success(host):
    child = f"trap '{waits_for('saved')}; echo tidied; exit' TERM; echo ready; while :; do sleep 0.05; done"
    run = host.launch(script="""trap 'exit 0' TERM; sh -c "$CHILD" 2>&- & wait""", env={"CHILD": child})
    eventually(lambda: "ready" in host.log(run))
    assert host.backend.cancel(run)
    assert host.backend.cancel(run)
    assert host.backend.poll(run).state == "running"
    (host.folder / "saved").touch()
    assert host.ending(run).state == "cancelled"
    assert host.log(run) == ["ready", "tidied"]
    assert host.backend.cancel(run)


def test_a_cancel_ends_by_force_what_ignores_it(host):
    host.backend = host.another_worker(grace=0.2)
    run = host.launch(script="trap '' TERM; sleep 100 & echo ready; sleep 100")
    eventually(lambda: host.log(run))
    host.backend.cancel(run)
    assert host.ending(run).state == "cancelled"
    assert not processes_of(host.last.job_id)


@pytest.mark.parametrize("start", ["", "timeout 100"], ids=["in its group", "in another"])
def test_a_cancel_ends_a_run_that_keeps_forking(make_host, start):
    host = make_host(grace=0.1)
    forks = "trap '' TERM; echo ready; while :; do sleep 20 & sleep 0.002; done"
    run = host.launch(script=f'{start} sh -c "$FORKS"; exit', env={"FORKS": forks})
    eventually(lambda: host.log(run))
    host.backend.cancel(run)
    assert host.ending(run).state == "cancelled"
    assert not processes_of(host.last.job_id)


def test_a_cancel_reaches_a_run_that_has_only_just_begun_and_a_group_that_a_run_made(here):
    at_once = here.launch(command=["sleep", "100"])
    here.backend.cancel(at_once)
    run = here.launch(script="timeout 100 sh -c 'echo ready; sleep 100'; exit")
    eventually(lambda: here.log(run))
    here.backend.cancel(run)
    assert here.ending(at_once).state == here.ending(run).state == "cancelled"
    assert not processes_of(here.last.job_id)


def test_a_cancel_that_comes_too_late_changes_nothing(host):
    host.ending(run := host.launch(command=["true"]))
    assert host.backend.cancel(run)
    assert host.backend.poll(run).state == "succeeded"


@pytest.mark.parametrize(
    "left",
    [
        "sleep 100 >&- 2>&-",
        "timeout 100 sleep 100 >/dev/null 2>&1",
        "for _ in $(seq 210); do (:); done; timeout 100 sleep 100",
    ],
    ids=["in its group", "in another", "after many forks"],
)
def test_nothing_of_a_run_outlives_it(here, left):
    log = here.output_of(script=f"{left} & sleep 0.05")
    assert log[-1].startswith("jobworker: the command left processes behind")
    assert not processes_of(here.last.job_id)


def test_a_leftover_in_another_group_that_has_closed_everything_is_ended_too(here):
    program = (
        "from subprocess import *; Popen(['sleep', '100'], process_group=0, stdout=DEVNULL, stderr=STDOUT)"
    )
    here.output_of(command=[sys.executable, "-c", program])
    assert not processes_of(here.last.job_id)


def test_a_daemon_that_keeps_the_log_open_lives_on_and_does_not_hold_up_the_ending(here):
    program = "from subprocess import *; Popen(['sleep', '100'], start_new_session=True)"
    assert here.output_of(command=[sys.executable, "-c", program]) == []
    [daemon] = processes_of(here.last.job_id)
    daemon.kill()


def test_a_run_is_lost_only_once_nothing_of_it_is_alive(host):
    run = host.launch(command=["sleep", "100"])
    [command] = eventually(lambda: [p for p in processes_of(host.last.job_id) if p.name() == "sleep"])
    runner = command.parent()
    eventually(lambda: len(runner.children()) == 3)
    os.killpg(runner.pid, signal.SIGKILL)
    assert [host.backend.poll(run).state for _ in range(3)] == ["running"] * 3
    command.kill()
    status = host.ending(run)
    assert (status.state, status.code) == ("failed", "HOST_LOST")
    assert status.code in host.backend.infrastructure_codes


def test_a_command_does_not_go_on_without_its_runner(here):
    run = here.launch(command=["sleep", "100"])
    [command] = eventually(lambda: [p for p in processes_of(here.last.job_id) if p.name() == "sleep"])
    eventually(lambda: len(command.parent().children()) == 3)
    command.parent().kill()
    assert here.ending(run).code == "HOST_LOST"
    assert not processes_of(here.last.job_id)


def test_a_worker_that_sees_another_directory_neither_starts_a_second_run_nor_calls_the_first_lost(here):
    run = here.launch(script=f"echo started >>starts; {waits_for('go')}")
    stranger = here.another_worker(directory="on another machine")
    for _ in ("before it has a directory of its own", "and after"):
        with pytest.raises(Unreachable, match="give the connection a via"):
            stranger.submit(here.last)
        for call in (stranger.poll, stranger.cancel, stranger.logs):
            with pytest.raises(Denied, match="give the connection a via"):
                call(run)
        assert stranger.memo() != run.handle
    (here.folder / "go").touch()
    assert here.ending(run).state == "succeeded"
    assert (here.folder / "starts").read_text() == "started\n"


def test_on_a_shared_disk_another_machines_run_is_not_lost_but_a_restarted_machines_is(here):
    here.ending(run := here.launch(command=["true"]))
    directory = here.folder / ".jobworker/runs" / run.id
    (directory / "ending").unlink()
    (directory / "started").write_text("another-boot another-host\n")
    eventually(lambda: here.backend.poll_many([run]) == {})  # The runner takes a moment to exit.
    with pytest.raises(Denied, match="another machine that shares this directory"):
        here.backend.poll(run)
    assert here.backend.release_run(run)
    (directory / "started").write_text(f"another-boot {os.uname().nodename}\n")
    assert here.ending(run).code == "HOST_LOST"


def test_a_long_log_is_followed_without_gaps_repeats_or_half_lines(host):
    written = [f"line {number} é " + "." * 500 for number in range(2500)]
    (host.folder / "lines").write_text("\r\n".join([*written, "half"]))
    run = host.launch(script=f"cat lines; {waits_for('go')}; printf ' a line\\n\\nlast \\377'")
    eventually(lambda: len(host.log(run)) >= len(written))
    first = host.backend.logs(run)
    second = host.backend.logs(run, first.cursor)
    assert [*first.lines, *second.lines] == written
    (host.folder / "go").touch()
    host.ending(run)
    assert host.log(run, second.cursor) == ["half a line", "", "last \ufffd"]


def test_a_command_that_opens_dev_stderr_keeps_its_log(host):
    script = "echo one; echo two >/dev/stderr; echo three >/dev/stdout; echo four"
    assert host.output_of(script=script) == ["one", "two", "three", "four"]


def test_a_run_is_removed_only_once_it_has_ended(host):
    run = host.launch(script=waits_for("go"))
    assert host.backend.release_run(run) > 0
    (host.folder / "go").touch()
    host.ending(run)
    assert [host.backend.release_run(run), host.backend.release_run(run)] == [None, None]
    assert not (host.folder / ".jobworker/runs" / run.id).exists()


@pytest.mark.parametrize(
    ("script", "states"),
    [("true", ["succeeded"]), ("exit 1", ["failed"]), ('echo x >"$JOBWORKER_OUTPUTS"', [])],
)
def test_an_ending_that_was_heard_needs_no_call_unless_it_has_outputs_to_check(here, script, states):
    seen = []

    def poll_at_once(_):
        calls = here.gated_calls
        statuses = here.backend.poll_many([run])
        seen.append(([status.state for status in statuses.values()], here.gated_calls - calls))

    here.backend.hasten = poll_at_once
    run = here.launch(script=f"{waits_for('go')}; {script}")
    (here.folder / "go").touch()
    assert eventually(lambda: seen)[0] == (states, 0)


def test_an_ending_is_heard_without_a_poll(host):
    heard = []
    host.backend.hasten = heard.extend
    run = host.launch(command=["true"])
    eventually(lambda: run.id in heard)


def test_connections_that_share_a_directory_each_hear_of_their_endings(make_host):
    heard = {make_host(): [], make_host(): []}
    for host, ids in heard.items():
        host.backend.hasten = ids.extend
    runs = [(host, host.launch(command=["true"])) for host in [*heard] * 6]
    eventually(lambda: all(run.id in heard[host] for host, run in runs))


def test_calls_share_a_shell_and_one_that_has_died_meanwhile_fails_no_call(make_host, tmp_path):
    host = make_host(via=["sh", "-c", f'echo $$ >>logins; HOME={tmp_path} exec "$0"'])
    missing = host.prepare(command=["true"])
    assert [host.backend.find(missing).runs for _ in range(10)] == [[]] * 10
    logins = (tmp_path / "logins").read_text().split()
    assert len(logins) < 5
    os.kill(int(logins[-1]), signal.SIGKILL)
    assert host.output_of(command=["echo", "once"]) == ["once"]


def test_a_shell_that_is_never_idle_logs_in_again(make_host, tmp_path, monkeypatch):
    monkeypatch.setattr("jobworker.backends.shell.machine._KEPT_FOR", 0.2)
    monkeypatch.setattr(threading.Timer, "run", lambda _: None)  # as if it always came during a call
    host = make_host(via=["sh", "-c", f'echo $$ >>logins; HOME={tmp_path} exec "$0"'])
    missing, logins = host.prepare(command=["true"]), tmp_path / "logins"
    eventually(lambda: not host.backend.find(missing).runs and len(logins.read_text().split()) > 3)


def test_a_run_ends_though_the_login_ignores_sigterm(make_host, tmp_path):
    host = make_host(via=["sh", "-c", f'trap "" TERM; HOME={tmp_path} exec "$0"'])
    assert host.output_of(command=["echo", "done"]) == ["done"]


def test_a_closed_backend_leaves_no_thread_process_or_fifo(here):
    def held():
        return {*threading.enumerate(), *psutil.Process().children()}

    before = held()
    for _ in range(3):
        here.backend = here.another_worker()
        here.output_of(command=["true"])
        here.backend.close()
        eventually(lambda: held() <= before)
    here.backend = here.another_worker()
    here.output_of(command=["true"])
    eventually(lambda: len(list(here.folder.glob(".jobworker/runs/watchers/*"))) == 1)
