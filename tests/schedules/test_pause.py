"""Pausing a schedule, and what its last times show."""

from datetime import timedelta

import pytest

from jobworker import ConfigError, InvalidOption
from jobworker.testing import failure, running
from tests.schedules.test_after import jobs, late, start, states, table  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
def kit(start, table):
    kit = start(hourly=table("hourly", "0 * * * *", missed="all"))
    kit.advance("90m")
    return kit


def outcomes(kit, name="hourly"):
    """Oldest first."""
    return [each.outcome for each in reversed(kit.client.schedule_times(name)[name])]


def hours(kit):
    return [job.scheduled_time.hour for job in jobs(kit, "hourly")]


@pytest.mark.parametrize("workers_are_up", [True, False])
def test_the_times_of_a_pause_are_not_caught_up(kit, workers_are_up):
    kit.client.pause_schedule("hourly")
    kit.advance("3h", schedules=workers_are_up)
    [report] = kit.client.schedules()
    assert (report.paused, report.next_time) == (True, None)
    assert "until it is resumed" in report.note
    assert outcomes(kit) == ["succeeded", "paused", "paused", "paused"]

    kit.client.resume_schedule("hourly")
    kit.advance("1h")
    assert hours(kit) == [1, 5]
    [report] = kit.client.schedules()
    assert not report.paused
    assert (
        report.note == "was paused for 3 times, from 2027-01-10T02:00:00+00:00 to 2027-01-10T04:00:00+00:00"
    )
    assert [each.action for each in kit.client.audit()] == ["resume_schedule", "pause_schedule"]


@pytest.mark.parametrize("until", ["2027-01-10T04:00", "2h", timedelta(hours=2)])
def test_a_pause_ends_by_itself(kit, until):
    kit.client.pause_schedule("hourly", until)
    assert kit.client.schedules()[0].next_time.hour == 4
    kit.advance("3h")
    assert hours(kit) == [1, 4]


def test_a_date_is_the_start_of_that_day_in_the_schedules_zone(start, table):
    kit = start(night=table("night", "0 2 * * *", timezone="Asia/Tokyo"))
    kit.client.pause_schedule("night", "2027-01-12")
    [report] = kit.client.schedules()
    assert report.paused_until.isoformat() == "2027-01-12T00:00:00+09:00"
    assert report.next_time.isoformat() == "2027-01-12T02:00:00+09:00"


def test_what_was_missed_around_a_pause_is_not_called_paused(kit):
    kit.advance("1h", schedules=False)
    kit.client.pause_schedule("hourly", "1h")
    kit.advance("2h", schedules=False)
    kit.client.pause_schedule("hourly")
    kit.advance("1h")
    assert outcomes(kit) == ["succeeded", "missed", "paused", "missed", "paused"]


def test_a_time_that_waits_to_replace_a_job_does_not_fire_in_a_pause(clock):
    clock.define(overlap="replace", cron=None, every=1)
    timetable, client = clock.rig.engine().timetable, clock.rig.client
    first, now = client.fire("hourly", at="2020-01-01"), clock.rig.store.schedules.now()
    timetable.fire(now - 5000)
    timetable.fire(now - 4000)
    client.pause_schedule("hourly")
    timetable.fire()
    assert [(job.id, job.state) for job in clock.jobs()] == [(first.id, "cancelled")]


def test_fire_and_backfill_work_in_a_pause(kit):
    kit.client.pause_schedule("hourly")
    kit.advance("3h")
    kit.client.fire("hourly", at="2027-01-10T02:00")
    kit.client.backfill("hourly", "2027-01-10T04:00", "2027-01-10T04:00")
    kit.advance("5m")
    assert outcomes(kit) == ["succeeded", "succeeded", "paused", "succeeded"]
    assert kit.client.schedules()[0].paused


def test_warn_at_tells_of_a_pause_that_was_forgotten(start, table):
    kit = start(night=table("night", "0 2 * * *", warn_at="06:00"))
    kit.advance("1h")
    kit.client.pause_schedule("night")
    kit.advance("2d")
    assert [each.error for each in late(kit)] == [
        f"it never started: schedule night was paused for 2027-01-{day}T02:00:00+00:00" for day in (10, 11)
    ]


def test_a_schedule_after_a_paused_one_waits_and_says_so(start, table):
    kit = start(night=table("night", "0 2 * * *"), report=table("report", "0 3 * * *", after=["night"]))
    kit.client.pause_schedule("night")
    kit.advance("4h")
    assert kit.client.schedules()[1].note == "its times wait for night, which is paused"
    kit.client.resume_schedule("night")
    kit.advance("1d")
    assert states(kit, "report") == ["queued", "succeeded"]
    kit.client.fire("night", at="2027-01-10")
    kit.advance("5m")
    assert states(kit, "report") == ["succeeded", "succeeded"]


def test_mistakes_change_nothing(kit):
    for until, words in (("soon", "write a duration"), ("2027-01-09", "has passed"), ("0s", "has passed")):
        with pytest.raises(InvalidOption, match=words):
            kit.client.pause_schedule("hourly", until)
    with pytest.raises(ConfigError, match="Did you mean 'hourly'"):
        kit.client.pause_schedule("hourl")
    kit.client.resume_schedule("hourly")
    assert (kit.client.schedules()[0].paused, kit.client.audit()) == (False, [])


def test_the_last_thirty_times_lead_to_their_work(start, table):
    kit = start(hourly=table("hourly", "0 * * * *", overlap="skip", missed="skip"))
    kit.advance("27.5h")
    kit.script("etl", failure(), running())
    kit.advance("1h")
    kit.advance("1h", schedules=False)
    kit.advance("2h")
    assert outcomes(kit) == 26 * ["succeeded"] + ["failed", "missed", "running", "passed_over"]
    passed_over, _, missed, failed, *_ = kit.client.schedule_times()["hourly"]
    job = jobs(kit, "hourly")[-2]
    assert (failed.job, failed.workflow) == ((None, job.workflow) if job.workflow else (job.id, None))
    assert (missed.job, missed.workflow, missed.time.hour) == (None, None, 5)
    assert "had not ended" in passed_over.note


def test_they_include_those_of_an_older_timing_and_those_fired_by_hand(kit, table):
    kit.client.fire("hourly")
    kit.client.set_schedule("hourly", table("hourly", "@yearly"))
    kit.advance("1m")
    assert [f"{each.time:%H:%M}" for each in kit.client.schedule_times()["hourly"]] == ["01:30", "01:00"]


def test_they_are_known_past_retention(kit):
    kit.advance("31d", schedules=False)
    kit.advance("1m", schedules=False)
    kit.client.set_schedule("hourly", {"cron": "0 1 10 1 *", "connection": "etl", "spec": {"job_id": 1}})
    oldest = kit.client.schedule_times()["hourly"][-1]
    assert oldest[1:] == ("succeeded", None, None, "it is no longer retained")
