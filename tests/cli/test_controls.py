import io
import json
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from jobworker import cli
from jobworker.__main__ import command_line
from jobworker.cli.monitoring import commands as monitoring_commands
from jobworker.simulators.service import FOREVER, Plan
from jobworker.store.jobs import NewJob
from jobworker.store.outcomes import StoredRun
from jobworker.store.stats import WorkerStats
from jobworker.store.submits import Accepted
from tests.support.waiting import eventually

pytestmark = pytest.mark.parametrize("rig", ["redis"], indirect=True)


class Terminal(io.StringIO):
    """Calls `answer` when a question is asked."""

    def __init__(self, answer):
        super().__init__()
        self.answer = answer

    def isatty(self):
        return True

    def readline(self, *_):
        return self.answer() + "\n"


@pytest.fixture
def run(rig, databricks, monkeypatch, capsys):
    rig.connect("etl", databricks)
    for module in (cli.controls, cli.incidents, cli.jobs, monitoring_commands):
        monkeypatch.setattr(module, "connect", lambda _: nullcontext(rig.client))

    def run(*arguments, status=0, answer=None):
        monkeypatch.setattr(sys, "argv", ["jobworker", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", Terminal(answer) if answer else io.StringIO("y\n"))
        with pytest.raises(SystemExit) as stopped:
            cli.main(command_line())
        out, err = capsys.readouterr()
        assert stopped.value.code == status, out + err
        rows = [json.loads(line) for line in out.splitlines()] if "--json" in arguments else None
        return SimpleNamespace(out=out, err=err, rows=rows)

    return run


@pytest.fixture
def submit(rig, run, databricks):
    return lambda **options: rig.client.submit("etl", databricks.spec("load"), **options)


def test_pause_stats_and_resume(run, submit):
    submit()
    assert run("pause", "etl", "--json").rows == [{"connection": "etl", "paused": True}]
    assert "etl: 1 queued\n  The connection is paused: run `jobworker resume etl`." in run("stats").out
    run("resume", "etl")
    [connection] = run("stats", "--json").rows[0]["connections"]
    assert (connection["paused"], connection["cause"], connection["ready"]) == (False, "no_worker", 1)
    assert "Did you mean 'etl'" in run("pause", "elt", status=2).err


def test_stats_says_to_forget_what_no_worker_has(rig, run, submit, receiver):
    rig.sink("ops", receiver)
    submit()
    rig.engine().kick()
    run("skip", "ops"), run("pause", "etl")
    assert run("list").out.count("paused") == 1
    assert "forget" not in run("stats").out, "with no worker alive, nothing says that they were removed"

    rig.store.monitor.heartbeat(WorkerStats(name="w1", host="h", pid=1), 600)
    said = run("stats").out
    assert "`jobworker forget connection etl`" in said
    assert "1 dead letter\n  No live worker has this sink" in said
    assert "resume" not in said


def test_cancel_by_filter_needs_a_filter_and_consent(run, submit):
    job, spared = submit(labels={"team": "a"}, name="x\x1b[2J"), submit()
    assert "--all" in run("cancel", "--yes", status=2).err
    assert "not both" in run("cancel", job.id, "--all", status=2).err
    assert "--yes" in run("cancel", "--label=team=a", status=2).err
    declined = run("cancel", "--label=team=a", answer=lambda: "", status=1)
    assert rf"{job.id}  etl  queued  x\x1b[2J" in declined.err
    assert [row["id"] for row in run("cancel", "--label=team=a", "--dry-run", "--json").rows] == [job.id]
    run("cancel", job.id, "--dry-run")
    assert job.refresh().state == "queued"

    assert run("cancel", "--label=team=a", "--yes").out.split()[:2] == [job.id, "cancelled"]
    assert spared.refresh().state == "queued"
    assert "No job" in run("cancel", "--label=team=a").err


def test_only_the_confirmed_jobs_are_retried(run, submit):
    steady, changed, late = submit().cancel(), submit().cancel(), submit()

    def answer():
        changed.retry().cancel()
        late.cancel()
        return "y"

    done = run("retry", "--all", answer=answer)
    assert done.out == f"{steady.id}\tqueued\t\n"
    assert f"1 job that changed meanwhile:\n{changed.id}" in done.err
    assert [job.refresh().state for job in (steady, changed, late)] == ["queued", "cancelled", "cancelled"]


def test_retry_with_a_corrected_spec(run, submit, databricks, tmp_path):
    job, file = submit().cancel(), tmp_path / "spec.json"
    file.write_text("[]")
    run("retry", job.id, "--spec", file, status=2)
    file.write_text(json.dumps(databricks.spec("mended")))
    assert "one id" in run("retry", "--all", "--spec", file, status=2).err
    [row] = run("retry", job.id, "--spec", file, "--dry-run", "--json").rows
    assert (row["state"], job.refresh().spec == databricks.spec("mended")) == ("cancelled", False)
    [row] = run("retry", job.id, "--spec", file, "--json").rows
    assert (row["state"], row["spec"]) == ("queued", databricks.spec("mended"))


def test_abandon_asks_on_a_terminal_only_and_retry_warns(rig, run, submit, databricks):
    databricks.plan = Plan(duration=FOREVER)
    rig.start()
    job = submit()
    eventually(lambda: job.refresh().state == "running")
    run("abandon", job.id, answer=lambda: "n", status=1)
    assert job.refresh().state == "running"
    assert run("abandon", job.id, "--json").rows[0]["error_kind"] == "abandoned"
    run("abandon", job.id, status=2)
    for choice in (job.id, "--state=failed"):
        assert "may still be alive for 1 job" in run("retry", choice, "--dry-run").err


def test_attach_follows_a_run_or_settles_a_submit(rig, run, beast):
    rig.connect("spark", beast, settle_time=600)
    beast.inject("lost_request", on="create")
    for name in ("theirs", "ours"):
        beast.add_run(name, "load", name, {})
    rig.start()
    assert rig.client.get(run("attach", "spark", "theirs").out.strip()).wait(30).state == "succeeded"

    job = rig.client.submit("spark", beast.spec("load"))
    eventually(lambda: job.refresh().stalled_reason)
    assert "is on 'spark'" in run("attach", "etl", "ours", "--job", job.id, status=2).err
    assert run("attach", "spark", "ours", "--job", job.id, "--json").rows[0]["remote_id"] == "ours"
    assert job.wait(30).state == "succeeded"


def test_dead_letters_are_listed_and_replayed(rig, run, submit, receiver):
    bad, _ = submit(delay="1h"), submit(delay="1h")
    receiver.refuse = lambda event: event["subject"] == bad.id
    rig.sink("ops", receiver)
    rig.start()
    [row] = eventually(lambda: run("dead-letters", "ops", "--json").rows)
    assert (row["job_id"], row["state"], "400" in row["error"]) == (bad.id, "queued", True)

    receiver.refuse = lambda event: False
    assert run("dead-letters", "ops", "--replay", "--json").rows == [{"sink": "ops", "replayed": 1}]
    eventually(lambda: bad.id in [event["subject"] for event in receiver.events])
    assert "No dead letters" in run("dead-letters", "ops").err
    assert "Did you mean 'ops'" in run("dead-letters", "opss", status=2).err


def test_strays_are_listed(rig, run, submit):
    assert "No strays" in run("strays").err
    job = submit()
    lease = rig.store.lanes.begin_turn(rig.wakes[-1], 60)
    rig.store.submits.claim(lease, limit=1, scopes=())
    runs = [StoredRun("somewhere", remote_id, None, None) for remote_id in ("1", "2")]
    rig.store.submits.commit(lease, [Accepted(job.id, 1, runs)], None, first_poll=60)

    assert run("strays").out == f"{job.id}\tetl\t1\t2\tnot cancelled\t\t\n"
    assert run("strays", "--json").rows[0]["remote_id"] == "2"
    assert "jobs with strays: 1" in run("stats").out


def test_a_services_refusal_exits_with_2(rig, run):
    run("logs", rig.client.attach("etl", "404").id, status=2)


def test_the_start_of_an_id_names_a_job_unless_it_names_several(rig, run):
    ids = ["load", "load-é1", "load-é2x", *(f"many-{number}" for number in range(11))]
    rig.store.jobs.create("etl", [(NewJob(id), [b"{}"]) for id in ids])
    assert run("status", "load", "--json").rows[0]["id"] == "load"
    assert "at least 4" in run("status", "loa", status=2).err
    assert "no job 'lost'" in run("status", "lost", status=2).err
    assert run("status", "many", status=2).err.endswith("  and more\n")
    refused = run("cancel", "load", "load-", status=2).err
    assert refused.splitlines()[1:] == ["  load-é1  etl  queued", "  load-é2x  etl  queued"]
    assert [row["id"] for row in run("cancel", "load-é2", "load-é2x", "--json").rows] == ["load-é2x"]
    assert [job.id for job in rig.client.list(state="cancelled")] == ["load-é2x"]
    with pytest.raises(LookupError):
        rig.client.get("load-é2")


def test_a_large_cancel_reports_its_progress(rig, run, databricks):
    rig.client.submit_many("etl", [databricks.spec("load")] * 501)
    done = run("cancel", "--all", "--yes")
    assert done.err == "Cancelling: 500 of 501\nCancelling: 501 of 501\nAsked to cancel 501 jobs.\n"
    assert done.out.count("\tcancelled\t") == 501


def test_a_schedulers_skipped_orders_are_in_stats_and_metrics(rig, run, receiver):
    rig.sink("ops", receiver)
    rig.redis.hset(f"jobworker:{rig.config['namespace']}:lane:steer:ops", "skipped", 3)
    assert "Skipped 3 wrong or stale orders" in run("stats").out
    assert run("stats", "--json").rows[0]["sinks"][0]["skipped"] == 3
    assert 'jobworker_sink_skipped_total{sink="ops"} 3.0' in run("metrics", "--once").out


def test_retry_options_and_a_repair_by_hand(run, rig, databricks, tmp_path):
    databricks.script("saved job", Plan("failed", code="DRIVER_ERROR"))
    (spec := tmp_path / "spec.json").write_text('{"job_id": 42}')
    policy = ("--retry-on", "A,B", "--retry-on", "C", "--retry-backoff", 2, "--retry-max-delay", "1h")
    run("submit", "etl", spec, "--retries", 1, *policy, "--repair")
    [job] = rig.client.list()
    assert (job.retry_on, job.retry_backoff, job.retry_max_delay, job.repair) == (list("ABC"), 2, 3600, True)
    rig.start()
    job.wait(30)
    status = run("status", job.id).out
    assert "error code    DRIVER_ERROR" in status
    assert "only on A or B or C, as repairs" in status
    behind = rig.client.submit("etl", {"job_id": 42}, after=job).wait(30)
    assert "Would repair 1 job" in run("retry", "--repair", "--all", "--dry-run").err
    assert "Retry that one" in run("retry", "--state", "cancelled", "--yes").err
    runless = rig.client.submit("etl", {"job_id": 42}, delay="1h").cancel()
    refused = run("retry", "--repair", "--connection", "etl", "--yes", status=2).err
    assert f"job {runless.id} cannot be repaired" in refused
    assert "Queued the other 1 job" in refused
    assert (job.refresh().wait(30).state, len(databricks.repairs)) == ("succeeded", 1)
    assert behind.refresh().wait(30).state == "succeeded"
    assert "it has succeeded" in run("retry", "--repair", job.id, status=2).err


def test_logs_of_an_earlier_attempt(run, submit, rig, databricks):
    job = submit()
    assert run("logs", job.id).err == "There is no run, and so no log.\n"
    databricks.plan = Plan("failed", log=("first",))
    rig.start()
    job.wait(30)
    databricks.plan = Plan(log=())
    job.retry().wait(30)
    assert run("logs", job.id, "--attempt", 1).out == "first\n"
    assert run("logs", job.id).err == "The service has no log for this run.\n"
    assert "no attempt 3. Its latest is 2" in run("logs", job.id, "--attempt", 3, status=2).err


def test_the_question_does_not_cancel_a_newer_attempt(run, rig):
    job, other = rig.client.submit_many("etl", [{"job_id": 1}] * 2)
    run("cancel", "--connection", "etl", answer=lambda: job.cancel().retry() and "y")
    assert (job.refresh().state, other.refresh().state) == ("queued", "cancelled")


def test_jobs_are_retried_by_their_cause(run, rig):
    abandoned, cancelled = rig.client.submit_many("etl", [{"job_id": 1}] * 2)
    abandoned.abandon()
    cancelled.cancel()
    run("retry", "--cause", "", "--yes", status=2)
    run("retry", "--cause", "An Operator", "--yes")
    assert (abandoned.refresh().state, cancelled.refresh().state) == ("queued", "cancelled")


def test_a_row_of_a_report_can_be_retried(run, rig):
    abandoned, named = (
        rig.client.submit("etl", {"job_id": 1}),
        rig.client.submit("etl", {"job_id": 1}, name="a"),
    )
    abandoned.abandon()
    named.cancel()
    run("retry", "--failed-with", "another", "--yes")
    run("retry", "--without", "name", "--yes")
    assert (abandoned.refresh().state, named.refresh().state) == ("queued", "cancelled")
