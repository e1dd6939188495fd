from datetime import UTC, datetime

import pytest

import jobworker
from jobworker.config import load_config
from jobworker.errors import ConfigError, InvalidOption
from jobworker.testing import Kit, running, success


def told(receiver, job=None):
    events = (event for event in receiver.events if not job or event["subject"] == job.id)
    return [event["type"].removeprefix("jobworker.job.") for event in events]


def test_a_late_job_is_told_once_and_goes_on(desk, receiver):
    desk.sinks(ops=receiver.settings() | {"late": True})
    job, punctual = desk.submit(warn_after="1h"), desk.fail(warn_after="1h")
    desk.tick(after=3590)
    assert (told(receiver, job), job.refresh().late) == (["queued"], False)
    for _ in range(2):
        desk.tick(after=3600)
    assert (told(receiver, job), told(receiver, punctual)) == (["queued", "late"], ["queued", "failed"])
    assert (job.refresh().state, job.late, job.as_dict()["late"]) == ("queued", True, True)
    assert receiver.events[-1]["data"].items() >= {"state": "queued", "late": True, "sequence": 1}.items()
    assert len({event["id"] for event in receiver.events}) == len(receiver.events)
    assert not list(desk.redis.scan_iter(desk.prefix + "late*"))


def test_a_retry_by_hand_and_a_rerun_start_the_time_again(desk, receiver):
    desk.sinks(ops=receiver.settings() | {"late": True, "states": []})
    job = desk.submit(key="k", warn_after=10)
    desk.tick(after=11)
    job.cancel()
    job.retry()
    assert not job.refresh().late
    desk.tick(after=11)
    job.cancel()
    desk.submit(key="k", on_existing="rerun")
    desk.tick(after=11)
    assert (told(receiver), job.refresh().late) == (["late", "late"], False)


@pytest.mark.parametrize("table", [{}, {"max_batch": 2}, {"batch": False}])
def test_it_keeps_its_place_among_the_jobs_changes_through_an_outage(desk, receiver, table):
    desk.sinks(ops=receiver.settings() | {"late": True} | table)
    receiver.inject("throttle", times=None, seconds=100)
    jobs = [desk.submit(warn_after=seconds) for seconds in (10, 20, 30)]
    for job in jobs:
        desk.tick(after=10.5)
        job.cancel()
    receiver.heal()
    desk.tick(after=100)
    assert told(receiver) == ["queued"] * 3 + ["late", "cancelled"] * 3


def test_a_sink_that_does_not_ask_does_not_get_it(desk, receiver):
    down = receiver.settings() | {"url": receiver.url + "/gone", "late": True}
    desk.sinks(ops=receiver.settings(), asks=down)
    job = desk.submit(warn_after=1)
    desk.tick(after=2)
    assert (job.refresh().late, told(receiver)) == (True, ["queued"])


def test_a_refused_one_is_a_dead_letter_that_can_be_replayed(desk, receiver):
    desk.sinks(ops=receiver.settings() | {"late": True, "batch": False})
    receiver.refuse = lambda event: event["type"] == "jobworker.job.late"
    job = desk.submit(warn_after=1)
    desk.tick(after=2)
    other = desk.fail()
    desk.tick(after=60)
    assert told(receiver, other)[-1] == "failed"
    assert [letter.change.event for letter in desk.client.dead_letters("ops")] == ["late"]
    receiver.refuse = lambda event: False
    desk.client.replay("ops")
    desk.tick(after=60)
    assert told(receiver, job)[-1] == "late"


def test_they_wait_for_a_table_that_is_set_aside_and_count_against_max_backlog(desk, receiver):
    table = receiver.settings() | {"late": True, "max_backlog": 150}
    desk.sinks(ops=table | {"typo": 1})
    desk.client.submit_many("etl", [{"job_id": 1}] * 250, warn_after=1)
    desk.tick(after=2)
    desk.tick()
    assert (desk.report().backlog, desk.report().dropped) == (150, 350)
    desk.sinks(ops=table)
    desk.tick(after=60)
    assert told(receiver) == ["late"] * 150


def test_a_damaged_job_keeps_no_other_from_being_late_and_a_lost_timer_is_repaired(desk, receiver):
    desk.sinks(ops=receiver.settings() | {"late": True, "states": []})
    damaged, lost = desk.submit(warn_after=5), desk.submit(warn_after=5)
    desk.redis.zrem(desk.prefix + "late-timers", lost.id)
    desk.store.inspection.run(repair=True)
    desk.redis.set(f"{desk.prefix}job:{damaged.id}", "{")
    desk.tick(after=6)
    assert [event["subject"] for event in receiver.events] == [lost.id]


def test_a_scheduler_cannot_ask_for_it():
    table = {"kind": "swarming", "url": "https://s.example", "scheduler_id": "s", "late": True}
    with pytest.raises(ConfigError, match="a scheduler cannot be told"):
        load_config({"sinks": {"s": table}})


def test_in_the_kit_for_a_job_a_step_and_a_schedule():
    etl = {"kind": "databricks", "url": "https://etl.example", "token": "made-up-token"}
    step = {"connection": "etl", "spec": {"job_id": 42}, "warn_after": "5m"}
    schedules = {"hourly": step | {"every": "1h"}}
    with Kit(
        {"connections": {"etl": etl}, "schedules": schedules}, now=datetime(2026, 1, 31, 9, 30, tzinfo=UTC)
    ) as kit:
        client = jobworker.Client()
        kit.script("etl", running())
        kit.script("etl", success(), name="quick")
        client.submit("etl", {"job_id": 42}, warn_after="5m", name="quick")
        flow = client.submit_workflow({"name": "nightly", "steps": {"load": step}})
        kit.advance("66m")
        assert [job.state for job in kit.late_notifications] == ["running", "running"]
        assert kit.late_notifications[0].id == flow.jobs["load"].id
        assert not any(change.event for change in kit.notifications)
        with pytest.raises(InvalidOption, match="warn_after"):
            client.submit("etl", {"job_id": 42}, warn_after=0)
