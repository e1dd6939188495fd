"""A schedule's `after` and `warn_at`."""

import json
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
from fakeredis import FakeRedis

from jobworker import ConfigError
from jobworker.config import load_config
from jobworker.testing import Kit, failure, running, success

ETL = {"kind": "databricks", "url": "http://127.0.0.1:9", "token": "made-up-token"}
SPAN = "2027-01-01", "2027-01-03"


@pytest.fixture(params=["job", "workflow"])
def table(request, tmp_path):
    def make(name, cron, **more):
        work = {"connection": "etl", "spec": {"job_id": 1}}
        if request.param == "job":
            return {"cron": cron, **work, **more}
        (file := tmp_path / f"{name}.json").write_text(json.dumps({"name": name, "steps": {name: work}}))
        return {"cron": cron, "workflow": str(file), **more}

    return make


@pytest.fixture
def start():
    with ExitStack() as stack:

        def enter(**schedules):
            config = {"connections": {"etl": ETL}, "schedules": schedules, "retention": "30d"}
            return stack.enter_context(Kit(config, now=datetime(2027, 1, 10, tzinfo=UTC)))

        yield enter


@pytest.fixture
def kit(start, table):
    return start(night=table("night", "0 2 * * *"), report=table("report", "0 3 * * *", after=["night"]))


def jobs(kit, name):
    return sorted(kit.client.list(labels={"schedule": name}), key=lambda job: job.scheduled_time)


def states(kit, name):
    return [job.state for job in jobs(kit, name)]


def late(kit):
    return [each for each in kit.late_notifications + kit.workflow_notifications if each.event == "late"]


def backfill(kit, name):
    kit.client.backfill(name, *SPAN, max_active=3)
    kit.advance("5m")


def test_a_time_waits_for_the_other_schedules_latest(kit):
    kit.script("etl", success(after="2h"), name="night")
    kit.advance("3.5h")
    assert jobs(kit, "report")[0].waiting_for.startswith("night of 2027-01-10T02:00:00+00:00 (")
    kit.advance("1h")
    assert states(kit, "report") == ["succeeded"]
    assert jobs(kit, "report")[0].started_at >= jobs(kit, "night")[0].ended_at


@pytest.mark.parametrize("order", [("night", "report"), ("report", "night")])
def test_backfills_in_either_order_pair_their_times(kit, order):
    kit.script("etl", success(), failure(), success(), name="night")
    backfill(kit, order[0])
    if order[0] == "report":
        assert all("(it has no job yet)" in job.waiting_for for job in jobs(kit, "report"))
    backfill(kit, order[1])
    expected = [state.replace("failed", "cancelled") for state in states(kit, "night")]
    assert (states(kit, "report"), expected.count("cancelled")) == (expected, 1)
    backfill(kit, "night")
    assert [(job.state, job.attempt) for job in jobs(kit, "report")] == [("succeeded", 1)] * 3


def test_the_retry_of_a_time_runs_what_came_after_it_again(kit):
    kit.advance("4h")
    [night], [report] = jobs(kit, "night"), jobs(kit, "report")
    assert [job.id for job in night.downstream()] == [report.id]
    night.retry()
    kit.advance("1m")
    assert (report.refresh().state, report.attempt) == ("succeeded", 2)


def forget(kit):
    for _ in range(3):
        kit.advance("40d", schedules=False)
        kit.advance()
    assert kit.client.list() == []


@pytest.mark.parametrize(("outcome", "state"), [(success(), "succeeded"), (failure(), "cancelled")])
def test_a_time_that_is_past_retention_counts_as_it_ended(kit, outcome, state):
    kit.script("etl", outcome, success(), name="night")
    kit.client.fire("night", at=SPAN[0]).wait()
    forget(kit)
    report = kit.client.fire("report", at=SPAN[0])
    assert report.wait().state == state
    kit.client.fire("night", at=SPAN[0])
    kit.drain()
    assert report.refresh().state == "succeeded"
    forget(kit)
    assert not FakeRedis(server=kit._world._server).keys("*behind*")


@pytest.mark.parametrize(("outcome", "state"), [(success(), "cancelled"), (failure(), "succeeded")])
def test_a_job_can_run_only_if_the_other_time_failed(start, table, outcome, state):
    repair = {
        "cron": "0 4 * * *",
        "connection": "etl",
        "spec": {"job_id": 1},
        "after": "report",
        "when": "failed",
    }
    kit = start(
        night=table("night", "0 2 * * *"), report=table("report", "0 3 * * *", after="night"), mend=repair
    )
    kit.script("etl", outcome, name="night")
    kit.advance("5h")
    assert states(kit, "mend") == [state]


def test_the_same_minute_counts_whichever_fires_first(start, table):
    kit = start(report=table("report", "0 2 * * *", after="night"), night=table("night", "0 2 * * *"))
    kit.script("etl", failure(), name="night")
    kit.advance("3h")
    assert "night of 2027-01-10T02:00:00+00:00" in jobs(kit, "report")[0].error


@pytest.mark.parametrize(
    ("own", "other", "message"),
    [
        ({"after": ["nigt"]}, {}, "no schedule 'nigt'. Did you mean 'night'"),
        ({"after": ["report"]}, {}, "circle: report -> report"),
        ({"after": ["night"]}, {"after": ["report"]}, "circle: night -> report -> night"),
        ({"warn_at": "6am"}, {}, 'warn_at: .*such as "06:00"'),
        ({"warn_at": "24:00"}, {}, "warn_at"),
    ],
)
def test_a_mistake_is_refused_at_load(table, own, other, message):
    schedules = {"night": table("night", "@daily", **other), "report": table("report", "@daily", **own)}
    with pytest.raises(ConfigError, match=message):
        load_config({"connections": {"etl": ETL}, "schedules": schedules})


def test_a_night_that_still_runs_is_late_once_at_that_hour_of_its_zone(start, table):
    kit = start(night=table("night", "0 2 * * *", warn_at="06:00", timezone="Europe/Berlin"))
    kit.script("etl", running(), success(), failure())
    kit.advance("299m")
    assert late(kit) == []
    kit.advance("2m")
    [event], [job] = late(kit), jobs(kit, "night")
    assert (event.id, event.error_kind) == (job.workflow or job.id, None)
    kit.advance("3d")
    assert late(kit) == [event]


def test_nights_that_never_started_are_late_when_the_workers_are_back(start, table):
    kit = start(night=table("night", "0 2 * * *", warn_at="06:00", missed="skip", labels={"team": "a"}))
    kit.advance("1h")
    kit.advance("2.5d", schedules=False)
    kit.advance("1h")
    assert [event.error.split(":00+")[0] for event in late(kit)] == [
        f"it never started: schedule night missed 2027-01-{day}T02:00" for day in (10, 11, 12)
    ]
    assert {(event.error_kind, event.labels["team"]) for event in late(kit)} == {("never_started", "a")}
    kit.advance("2d")
    assert len(late(kit)) == 3


def test_a_time_that_waits_for_a_missed_one_is_late_and_never_runs(start, table):
    night = table("night", "0 2 * * *", missed="skip")
    kit = start(night=night, report=table("report", "0 3 * * *", after="night", warn_at="06:00"))
    kit.advance("1h")
    kit.advance("90m", schedules=False)
    kit.advance("4h")
    assert (states(kit, "report"), [event.name for event in late(kit)]) == (["queued"], ["report"])


def test_a_time_that_was_skipped_says_so_and_is_no_failure_to_a_backfill(start):
    work = {"connection": "etl", "spec": {"job_id": 1}}
    alert = {"cron": "0 3 * * *", "after": ["night"], "when": "failed", **work}
    kit = start(night={"cron": "0 2 * * *", **work}, alert=alert)
    kit.advance("4h")
    assert {each.name: each.last_state for each in kit.client.schedules()}["alert"] == "skipped"
    backfill(kit, "night")
    backfill(kit, "alert")
    assert [job.outcome for job in jobs(kit, "alert")] == ["skipped"] * 4
    assert kit.client.backfills()["alert"].failed == 0
    assert {(time.action, time.state) for time in kit.client.backfill("alert", *SPAN, dry_run=True)} == {
        ("leave", "skipped")
    }
