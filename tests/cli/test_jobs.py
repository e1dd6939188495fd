import json
import os
import pty
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import suppress

import pytest
import requests

from jobworker.demo.tables import toml_table
from jobworker.simulators.service import FOREVER, Plan
from tests.support.waiting import eventually

HOSTILE = "[bold red]x[/] [/nothing] \x1b]0;title\x07\x1b[2J"
SHOWN = r"[bold red]x[/] [/nothing] \x1b]0;title\x07\x1b[2J"


def write_config(shell, redis_url, service):
    tables = (
        toml_table(None, {"redis_url": redis_url, "namespace": uuid.uuid4().hex, "tick": "200ms"}),
        toml_table("connections.etl", service.settings() | {"poll_interval": "200ms"}),
    )
    (shell.folder / "jobworker.toml").write_text("\n".join(tables))
    (shell.folder / "spec.json").write_text(json.dumps(service.spec("nightly")))


@pytest.fixture
def service(shell, shared_redis, databricks):
    write_config(shell, shared_redis.url, databricks)
    return databricks


@pytest.fixture
def worker(shell, service):
    return shell.start("worker", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def submit(shell, *flags, status=0):
    return shell.run("submit", "etl", "spec.json", *flags, status=status).stdout.strip()


def test_a_job_from_submit_to_outputs(shell, service, worker):
    service.plan = Plan(result="42 rows", log=("reading", HOSTILE))
    spec = service.spec("nightly")
    flags = "--key=k", "--label=team=a=b", "--name=night", "--run-timeout=2h", "--wait"
    done = shell.run("submit", "etl", "-", *flags, stdin=json.dumps(spec))
    (job_id,) = done.stdout.split()
    assert f"{job_id}  etl  night  succeeded" in done.stderr

    job = json.loads(shell.run("status", job_id, "--json").stdout)
    assert (job["state"], job["key"], job["labels"], job["spec"]) == ("succeeded", "k", {"team": "a=b"}, spec)
    assert "42 rows" in json.dumps(json.loads(shell.run("outputs", job_id).stdout))
    assert SHOWN in shell.run("logs", job_id, "-f").stdout
    assert submit(shell, "--key=k") == job_id
    assert len(service.runs) == 1


def test_a_failed_job_exits_1_and_can_be_retried(shell, service, worker):
    service.script("nightly", Plan("failed", cause=HOSTILE))
    job_id = submit(shell, "--wait", status=1)
    assert SHOWN in shell.run("status", job_id).stdout
    shell.run("retry", job_id)
    job = json.loads(shell.run("wait", job_id, "--json").stdout)
    assert (job["state"], job["attempt"]) == ("succeeded", 2)


def test_only_cancel_stops_a_run(shell, service, worker):
    service.plan = Plan(duration=FOREVER)
    job_id = submit(shell)
    (run,) = eventually(lambda: service.runs_named("nightly"))

    waiting = shell.start("wait", job_id)
    assert job_id in waiting.stderr.readline()
    waiting.send_signal(signal.SIGINT)
    assert "cancelled nothing" in waiting.communicate(timeout=30)[1]
    assert waiting.returncode == 130
    shell.run("wait", job_id, "--timeout=100ms", status=1)
    shell.run("retry", job_id, status=2)
    shell.run("cancel", job_id, "mistyped", status=2)
    assert run.phase == "running"

    shell.run("cancel", job_id)
    assert shell.run("wait", job_id, status=1).stdout.split()[:2] == [job_id, "cancelled"]
    assert run.phase == "cancelled"


def test_list_filters_and_says_when_there_is_more(shell, service):
    def listed(*flags):
        return [line.split("\t")[0] for line in shell.run("list", *flags).stdout.splitlines()]

    old, new = submit(shell, "--label=team=data"), submit(shell, "--name=two\nlines")
    assert listed("--since=1h", "--state=queued", "--state=running", "--connection=etl") == [new, old]
    assert listed("--label=team=data", "--limit=0") == [old]
    assert listed("--since=2999-01-01") == []
    cut = shell.run("list", "--limit=1", "--json")
    assert json.loads(cut.stdout)["id"] == new
    assert "--limit 0" in cut.stderr


def test_markup_and_escapes_stay_text_on_a_terminal(shell, service):
    submit(shell, "--name", HOSTILE)
    shell.environment |= {"COLUMNS": "200", "TERM": "xterm"}
    reader, terminal = pty.openpty()
    shell.start("list", stdout=terminal)
    os.close(terminal)
    screen = b""
    with (
        os.fdopen(reader, "rb", buffering=0) as file,
        suppress(OSError),
    ):  # how Linux ends a terminal's output
        while chunk := file.read(4096):
            screen += chunk
    assert SHOWN.encode() in screen


def test_config_goes_before_or_after_the_command(shell, service):
    (shell.folder / "jobworker.toml").rename(shell.folder / "other.toml")
    assert "jobworker.toml" in shell.run("worker", status=2).stderr
    job_id = submit(shell, "--config", "other.toml")
    assert job_id in shell.run("--config", "other.toml", "list").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["submit", "elt", "spec.json"], "no connection 'elt'"),
        (["submit", "etl", "absent.yaml"], "absent.yaml: cannot be read"),
        (["submit", "etl", "-"], "standard input: is empty"),
        (["submit", "etl", "spec.json", "--label", "team"], "KEY=VALUE"),
        (["submit", "etl", "spec.json", "--delay", "soon"], "'soon' is not a duration"),
        (["list", "--state", "runing"], "running"),
        (["list", "--since", "yesterday"], "--since 'yesterday'"),
    ],
)
def test_wrong_usage_exits_2_with_its_cause(shell, service, arguments, message):
    refused = shell.run(*arguments, status=2)
    assert message in refused.stderr
    assert refused.stdout == ""


def test_redis_being_down_exits_3(shell, databricks):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        write_config(shell, f"redis://127.0.0.1:{closed.getsockname()[1]}/0", databricks)
        assert "Redis" in shell.run("submit", "etl", "spec.json", status=3).stderr


def test_up_runs_jobs_and_flower_until_it_is_stopped(shell, service):
    port = free_port()
    up = shell.start("up", "--port", port, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    submit(shell, "--wait")
    listening = eventually(
        lambda: [c.laddr for p in shell.survivors() for c in p.net_connections() if c.status == "LISTEN"]
    )
    assert listening == [("127.0.0.1", port)]
    assert requests.get(f"http://127.0.0.1:{port}/healthcheck", timeout=30).ok
    up.terminate()
    assert up.wait(timeout=60) == 0
    assert shell.survivors() == []


def test_up_ends_all_when_one_dies(shell, service):
    up = shell.start("up", "--port", free_port())
    (beat,) = eventually(lambda: [process for process in shell.survivors() if "beat" in process.cmdline()])
    beat.kill()
    assert "beat exited with status -9" in up.communicate(timeout=60)[1]
    assert up.returncode == 1
    assert shell.survivors() == []


def test_the_command_line_loads_no_heavy_library_until_a_command_needs_it():
    code = "import sys, jobworker.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"celery", "redis", "pydantic", "requests", "yaml"} & set(loaded.split())
