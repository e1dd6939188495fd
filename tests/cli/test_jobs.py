import json
import re
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import ExitStack, suppress
from importlib.metadata import version

import pytest
import requests
import typer

from jobworker import cli
from jobworker.__main__ import command_line
from jobworker.demo.tables import toml_table
from jobworker.simulators.ports import free_port
from jobworker.simulators.service import FOREVER, Plan
from tests.support.ports import closed_port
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
    assert "The job goes on" in waiting.communicate(timeout=30)[1]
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
    assert SHOWN in shell.on_terminal("list")[0]


def test_config_goes_before_or_after_the_command(shell, service):
    (shell.folder / "jobworker.toml").rename(shell.folder / "other.toml")
    assert "jobworker.toml" in shell.run_apart("worker", status=2).stderr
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
    with closed_port() as address:
        write_config(shell, f"redis://{address}/0", databricks)
        assert "Redis" in shell.run("submit", "etl", "spec.json", status=3).stderr


@pytest.fixture
def consoles_port_is_busy():
    with ExitStack() as stack:
        with suppress(OSError):  # It is busy already.
            stack.enter_context(socket.create_server(("127.0.0.1", 5556)))
        yield


@pytest.mark.usefixtures("consoles_port_is_busy")
@pytest.mark.slow
def test_up_runs_jobs_flower_and_the_console_until_it_is_stopped(shell, service):
    def listening():
        return {c.laddr for p in shell.survivors() for c in p.net_connections() if c.status == "LISTEN"}

    port = free_port()
    log = shell.folder / "up.log"
    with log.open("w") as output:
        up = shell.start("up", "--port", port, stdout=output, stderr=output)
    submit(shell, "--wait")
    eventually(lambda: len(listening()) >= 2)
    [console] = listening() - {("127.0.0.1", port)}
    assert console.ip == "127.0.0.1"
    jobs = f"http://127.0.0.1:{console.port}/api/v1/jobs"
    assert [job["state"] for job in requests.get(jobs, timeout=30).json()["jobs"]] == ["succeeded"]
    assert requests.get(f"http://127.0.0.1:{port}/healthcheck", timeout=30).ok

    config = shell.folder / "jobworker.toml"
    config.write_text(config.read_text().replace("[connections.etl]", "[connections.renamed]"))
    up.send_signal(signal.SIGHUP)
    eventually(lambda: '"connections": ["renamed"]' in shell.run("stats", "--json").stdout)
    assert requests.get(f"http://127.0.0.1:{port}/healthcheck", timeout=30).ok
    assert requests.get(jobs, timeout=30).ok
    up.terminate()
    assert up.wait(timeout=60) == 0
    assert shell.survivors() == []
    assert "attempt 1 is run" in log.read_text()
    assert "Sending due task" not in log.read_text()


def test_version_needs_no_config(shell):
    assert shell.run("--version").stdout == f"jobworker {version('jobworker')}\n"


def test_up_ends_all_when_one_dies(shell, service):
    up = shell.start("up", "--port", free_port(), "--web-port", 0)
    (beat,) = eventually(lambda: [process for process in shell.survivors() if "beat" in process.cmdline()])
    beat.kill()
    assert "beat exited with status -9" in up.communicate(timeout=60)[1]
    assert up.returncode == 1
    assert shell.survivors() == []


def test_a_failures_status_tells_its_whole_story(shell, service, worker):
    service.script("nightly", Plan("failed", cause="no disk"), Plan("failed", cause="no memory"))
    limits = "--priority=3", "--run-timeout=1h", "--deadline=2d"
    job_id = submit(shell, "--retries=1", "--retry-delay=0", *limits, "--wait", status=1)
    facts, attempts, timeline, tasks = shell.run("status", job_id[:6]).stdout.rsplit("\n\n", 3)
    rows = [line.split()[:2] for line in tasks.splitlines()]
    assert rows == [["node", "status"], ["work", "FAILED"], ["report", "UPSTREAM_FAILED"]]
    assert "no memory" in facts
    assert "priority      3\nretries       1 of 1 used, each after 0s\nrun timeout   1h00m\n" in facts
    assert "deadline      2d00h, at 20" in facts
    assert "link          http" in facts
    for line, run in zip(attempts.splitlines()[1:], service.runs_named("nightly"), strict=True):
        assert line.split()[1:3] == ["failed", run.id]
        assert line.split()[3].startswith("http")
    states = [line.split()[2] for line in timeline.splitlines()[1:]]
    assert (states[0], states.count("submitting"), states[-1]) == ("queued", 2, "failed")


def write_lines(shell, *items):
    (shell.folder / "night.jsonl").write_text("\n\n".join(map(json.dumps, items)))


def test_json_lines_are_submitted_in_order_and_waited_for(shell, service, worker):
    service.script("b", Plan("failed"))
    write_lines(shell, service.spec("a"), {"spec": service.spec("b"), "name": "second"})
    done = shell.run("submit", "etl", "night.jsonl", "--label=night=1", "--wait", status=1)
    first, second = done.stdout.split()
    assert f"{second}  etl  second  failed" in done.stderr
    assert "[2/2]" in done.stderr
    assert done.stderr.endswith("2 of 2 ended: 1 succeeded, 1 failed\n")
    rows = shell.run("wait", "--label=night=1", status=1).stdout.splitlines()
    assert [row.split()[:2] for row in rows] == [[first, "succeeded"], [second, "failed"]]
    assert "no job matches" in shell.run("wait", "--label=night=2", status=2).stderr


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
@pytest.mark.parametrize("wrong", [{"retrys": 1}, {"connection": "x"}, {"spec": []}])
def test_one_bad_line_is_named_and_stores_nothing(shell, service, wrong, flags):
    write_lines(shell, service.spec("a"), {"spec": service.spec("b"), **wrong})
    refused = shell.run("submit", "etl", "night.jsonl", *flags, status=2)
    assert "night.jsonl, line 3: " in refused.stderr
    assert refused.stdout == shell.run("list").stdout == ""


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_lines_labels_count_with_the_shared_ones(shell, service, flags):
    write_lines(shell, {"spec": service.spec("a"), "labels": {f"label-{n}": "x" for n in range(32)}})
    assert "labels" in shell.run("submit", "etl", "night.jsonl", "--label=one=more", *flags, status=2).stderr


def test_a_dry_run_prints_requests_without_the_secret(shell, service):
    one = shell.run("submit", "etl", "spec.json", "--dry-run").stdout
    assert json.loads(one)["url"].endswith("/runs/submit")
    lines = "\n".join(json.dumps(service.spec(name)) for name in "ab")
    many = shell.run("submit", "etl", "-", "--lines", "--dry-run", stdin=lines).stdout
    assert [json.loads(line)["body"]["run_name"] for line in many.splitlines()] == ["a", "b"]
    assert service.settings()["token"] not in one + many
    assert shell.run("list").stdout == ""


def test_waiting_for_many_fits_the_terminal_and_ends_cleanly(shell, service):
    write_lines(shell, *[service.spec("a")] * 100)
    ids = shell.run("submit", "etl", "night.jsonl").stdout.split()
    shell.run("cancel", ids[-1])
    screen, status = shell.on_terminal("wait", "--all", until="1 of 100 ended")
    assert (status, "99 jobs go on" in screen, "Traceback" in screen) == (130, True, False)
    assert ids[-1][:8] in screen
    assert ids[-2][:8] not in screen


def test_top_is_live_on_a_terminal_and_one_frame_in_a_pipe(shell, service):
    job_id = submit(shell, "--name", HOSTILE[:22])
    shell.run("pause", "etl")
    frame = shell.run("top").stdout
    assert re.search(r"etl +0/\S+ +-/20 +1 ", frame)
    assert "etl: The connection is paused" in frame
    assert f"{job_id[:8]}  etl         {HOSTILE[:22]}  queued" in frame
    assert "\x1b" not in frame

    screen, status = shell.on_terminal("top", "--interval=100ms", until="0/20")
    assert status == 0
    assert screen.rindex("\x1b[?1049l") > screen.rindex(job_id[:8]), "the screen is given back"


def test_completion_offers_connections_states_and_ids(shell, service):
    def offered(line):
        words = {"COMP_WORDS": f"jobworker {line}", "COMP_CWORD": str(len(line.split(" ")))}
        shell.environment |= {"_JOBWORKER_COMPLETE": "complete_bash", **words}
        return shell.run().stdout.split()

    job_id = submit(shell)
    assert offered("submit e") == offered("list --connection ") == ["etl"]
    assert offered("list --state s") == ["submitting", "starting", "succeeded", "skipped"]
    assert offered("status ") == offered(f"cancel {job_id[0]}") == [job_id]
    (shell.folder / "jobworker.toml").rename(shell.folder / "other.toml")
    assert offered("pause ") == offered("status ") == []
    assert offered("-c other.toml pause ") == offered("pause -c other.toml ") == ["etl"]


def test_a_key_conflict_in_json_lines_names_its_line(shell, service):
    items = [{"spec": service.spec(name), "key": "twice"} for name in ("one", "other")]
    (shell.folder / "jobs.jsonl").write_text("\n\n".join(map(json.dumps, items)))
    refused = shell.run("submit", "etl", "jobs.jsonl", status=2)
    assert "jobs.jsonl, line 3: the key 'twice' belongs to an earlier item" in refused.stderr


def test_help_and_status_import_no_heavy_library_that_they_can_do_without(shell, service):
    def imported(*arguments):
        return {line.split()[-1] for line in shell.run_apart(*arguments).stderr.splitlines()}

    job_id = submit(shell)
    shell.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    heavy = {
        "celery",
        "kombu",
        "rich",
        "yaml",
        "cryptography.hazmat",
        "fakeredis",
        "prometheus_client",
        "tornado",
    }
    assert imported("--help") & {*heavy, "redis", "requests", "pydantic", "typer"} == {"typer"}
    assert imported("status", job_id) & {*heavy, "redis", "requests", "urllib3", "pycurl"} == {"redis"}


def test_a_command_that_is_built_alone_has_the_same_help(monkeypatch, capsys):
    def said(run):
        with pytest.raises(SystemExit) as ended:
            run()
        return ended.value.code, capsys.readouterr()

    for name in typer.main.get_command(command_line()).commands.keys() - {"service"}:  # It reads the config.
        monkeypatch.setattr(sys, "argv", ["jobworker", name, "--help"])
        assert said(lambda: cli.main(command_line())) == said(lambda: command_line()(prog_name="jobworker"))


def test_a_mistyped_command_is_compared_with_all(shell):
    assert "Did you mean 'backfill'" in shell.run("backfil", status=2).stderr


def test_every_example_in_the_help_parses(shell):
    group = typer.main.get_command(command_line())
    examples = re.findall(
        r"^ +jobworker (.+)", "\n".join(c.epilog or "" for c in group.commands.values()), re.M
    )
    assert len(examples) > 20
    for name, *words in (example.partition(">")[0].split() for example in examples):
        # The tests share these commands, and each keeps the help option of its first context.
        group.commands[name].make_context(name, words, parent=group.make_context("jobworker", [name]))
    assert "\n    jobworker wait --label" in shell.run("wait", "--help").stdout
    assert "\nIncidents:\n" in shell.run("--help").stdout
