import asyncio
import json
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import pytest

from jobworker import AsyncClient, AsyncJob, InvalidSpec, UsageError, WrongState
from jobworker.simulators.service import FOREVER, Plan
from tests.cli.conftest import shell  # noqa: F401
from tests.schedules.clockwork import Killed, at, raises
from tests.support.waiting import eventually

SPAN = ("hourly", "2020-01-01T05:00", "2020-01-01T08:00")
TIMES = ["05:00", "06:00", "07:00", "08:00"]


def live(clock):
    return [job.name for job in clock.jobs() if not job.state.ended]


def end_all(clock):
    clock.rig.client.cancel_many(all=True)


def test_a_backfill_goes_oldest_first_so_many_at_a_time(clock, rig):
    clock.define()
    rig.client.backfill(*SPAN, max_active=2)
    clock.fire("00:10", "00:11")
    assert live(clock) == ["05:00", "06:00"]
    clock.jobs()[1].cancel()
    clock.define(cron="@yearly")  # The backfill keeps the times that it began with.
    clock.fire("00:12")
    assert live(clock) == ["05:00", "07:00"]
    assert str(rig.client.backfills()["hourly"]).endswith("2 active, 1 failed, 1 of 4 left")
    for _ in range(3):
        end_all(clock)
        clock.fire("00:13")
    assert (clock.fired(), live(clock)) == (TIMES, [])
    assert rig.client.backfills()["hourly"].state == "finished"


def test_progress_counts_only_the_times_that_are_to_run(clock, rig):
    clock.define()
    rig.client.fire("hourly", at="2020-01-01T05:00")
    rig.client.backfill(*SPAN)
    assert str(rig.client.backfills()["hourly"]).endswith("3 of 3 left")
    clock.fire("00:10")
    assert str(rig.client.backfills()["hourly"]).endswith("1 active, 0 failed, 2 of 3 left")
    rig.client.fire("hourly", at="2020-01-01T08:00")
    clock.jobs()[1].cancel()
    clock.fire("00:11")
    assert str(rig.client.backfills()["hourly"]).endswith("1 active, 1 failed, 0 of 3 left")


def test_a_second_backfill_runs_only_what_failed_and_with_the_mended_spec(clock, rig, databricks):
    clock.define(cron="0 5-8 1 1 *")
    for time in ("04:30", "05:00"):
        rig.engine().timetable.fire(at(f"2020-01-01T{time}Z"))
    clock.define(cron="0 5-8 1 1 *", missed="skip")
    rig.client.fire("hourly", at="2020-01-01T06:00").cancel()
    rig.client.fire("hourly", at="2020-01-01T07:00")
    clock.define(cron="0 5-8 1 1 *", missed="skip", spec=databricks.spec("mended"))
    databricks.plan = Plan(duration=0)

    plan = rig.client.backfill(*SPAN)
    assert [planned.action for planned in plan] == ["leave", "rerun", "leave", "run"]
    rig.start()
    eventually(lambda: [job.state for job in clock.jobs()] == ["succeeded"] * 4)
    assert [planned.action for planned in rig.client.backfill(*SPAN)] == ["leave"] * 4
    eventually(lambda: rig.client.backfills()["hourly"].state == "finished")
    assert sorted(run.name for run in databricks.runs.values()) == ["load", "load", "mended", "mended"]


def test_a_success_is_not_repeated_once_it_is_past_retention(clock, rig):
    clock.define()
    clock.fire("00:10")
    clock.work_off(rig.client.fire("hourly", at="2020-01-01T06:00"))
    rig.client.fire("hourly", at="2020-01-01T07:00").cancel()
    clock.forget()

    plan = rig.client.backfill(*SPAN, max_active=4)
    assert [planned.action for planned in plan] == ["run", "leave", "run", "run"]
    assert (plan[1].id, plan[1].state) == (None, "succeeded")
    clock.fire("00:11")
    assert clock.fired() == ["05:00", "07:00", "08:00"]

    rig.client.fire("hourly", at="2020-01-01T06:00")
    end_all(clock)
    clock.forget()
    assert {planned.action for planned in rig.client.backfill(*SPAN, dry_run=True)} == {"run"}


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
@pytest.mark.parametrize("call", range(2, 13))
@pytest.mark.parametrize("trouble", ["kill", "rival"])
def test_a_kill_or_a_rival_at_any_call_loses_and_repeats_nothing(clock, rig, before_call, call, trouble):
    clock.define()
    clock.fire("00:05")
    rig.client.fire("hourly", at="2020-01-01T05:00").cancel()
    rig.client.backfill(*SPAN, max_active=2)
    calls = before_call(call, raises(Killed) if trouble == "kill" else lambda: clock.fire("00:10"))
    with suppress(Killed):
        clock.fire("00:10")
    assert len(calls) >= call
    clock.fire("00:10:01", "00:12")
    assert live(clock) == TIMES[:2]
    for time in ("00:13", "00:14"):
        end_all(clock)
        clock.fire(time)
    assert clock.fired() == TIMES
    assert [len(job.history()) for job in clock.jobs()] == [4, 2, 2, 2]
    assert rig.client.backfills()["hourly"][3:7] == (4, 0, 0, 4)


@pytest.mark.parametrize("overlap", ["skip", "replace"])
@pytest.mark.parametrize("stopped", [False, True])
def test_a_backfill_does_not_count_for_overlap(clock, rig, overlap, stopped):
    clock.define(overlap=overlap)
    rig.client.fire("hourly", at="2020-01-01T05:00").cancel()
    rig.client.backfill(*SPAN, max_active=2)
    clock.fire("00:30")
    if stopped:
        rig.client.stop_backfill("hourly")
    clock.fire("01:00")
    assert live(clock) == ["05:00", "06:00", "01:00"]
    clock.fire("02:00", "02:00:01")
    assert live(clock) == ["05:00", "06:00", "01:00" if overlap == "skip" else "02:00"]


def test_a_stopped_backfill_fires_no_more_and_makes_way_for_another(clock, rig):
    clock.define()
    client = rig.client
    client.backfill(*SPAN)
    clock.fire("00:10")
    with pytest.raises(WrongState, match="--stop"):
        client.backfill("hourly", "2020-02-01T09:00", "2020-02-01T09:00")
    assert client.stop_backfill("hourly").left == 3
    end_all(clock)
    clock.fire("00:11")
    assert (clock.fired(), client.stop_backfill("hourly")) == (["05:00"], None)
    client.backfill("hourly", "2020-02-01T09:00", "2020-02-01T09:00")
    clock.fire("00:12")
    assert live(clock) == ["09:00"]


def test_a_time_that_is_refused_does_not_hold_up_the_rest(clock, rig, before_call):
    clock.define()
    clock.fire("00:05")
    rig.client.backfill(*SPAN)
    before_call("create", raises(InvalidSpec("too long")))
    clock.fire("00:10", "00:11")
    assert clock.fired() == ["06:00"]
    assert rig.client.backfills()["hourly"].note == "could not submit 2020-01-01T05:00:00+00:00: too long"


@pytest.mark.parametrize(("day", "hours"), [("2020-03-29", 23), (date(2020, 10, 25), 25)])
def test_a_date_is_a_whole_day_in_the_zone(clock, rig, day, hours):
    clock.define(timezone="Europe/Berlin")
    plan = rig.client.backfill("hourly", day, day, dry_run=True)
    assert (len(plan), plan[0].time.hour, plan[-1].time.hour) == (hours, 0, 23)
    assert rig.stored_keys() == set()


def test_times_to_come_are_left_to_the_schedule(clock, rig):
    clock.define()
    plan = rig.client.backfill("hourly", datetime.now(UTC) - timedelta(hours=3), "2999-01-01")
    assert plan[-1].time <= datetime.now(UTC)


@pytest.mark.parametrize(
    ("arguments", "max_active", "message"),
    [
        (("huorly", *SPAN[1:]), 1, "Did you mean 'hourly'"),
        (("hourly", "01/02/2020", "2020-03-01"), 1, "not a date"),
        (("hourly", "0001-01-01", "2020-03-01"), 1, "not a date"),
        (("hourly", "2020-03-02", "2020-03-01"), 1, "ends before"),
        (("hourly", "2999-01-01", "2999-01-02"), 1, "no past time"),
        (("hourly", "1999-01-01", "2020-03-01"), 1, "over 10,000 times"),
        (SPAN, 0, "max_active"),
    ],
)
def test_a_wrong_backfill_stores_nothing(clock, rig, arguments, max_active, message):
    clock.define(cron=None, every="1h")
    with pytest.raises(UsageError, match=message):
        rig.client.backfill(*arguments, max_active=max_active)
    assert rig.stored_keys() == set()


@pytest.mark.parametrize("overlap", ["allow", "skip", "replace"])
def test_a_time_that_was_fired_early_is_neither_repeated_nor_cancelled(clock, rig, overlap):
    clock.define(overlap=overlap)
    job = rig.client.fire("hourly", at="2127-01-01T01:00")
    clock.fire("00:30", "01:00", "01:00:01")
    assert (live(clock), clock.report().last_job) == (["01:00"], job.id)


@pytest.mark.parametrize("given", ["2020-03-29", "2020-03-29T02:30", "2020-03-29T01:00Z"])
def test_fire_finds_the_time_that_the_clocks_moved(clock, rig, given):
    clock.define(cron="30 2 * * *", timezone="Europe/Berlin")
    assert rig.client.fire("hourly", at=given).name == "03:00"


def test_the_async_client_fires_and_backfills(clock, rig):
    clock.define()

    async def use():
        async with AsyncClient(rig.config, store=rig.store) as client:
            assert isinstance(await client.fire("hourly"), AsyncJob)
            assert len(await client.backfill(*SPAN)) == 4
            await client.stop_backfill("hourly")
            assert (await client.backfills())["hourly"].state == "stopped"

    asyncio.run(use())


def test_the_commands(clock, rig, shell, monkeypatch):  # noqa: F811
    clock.define(cron="@daily")
    monkeypatch.setattr("jobworker.client.Client", lambda _, client=rig.client: client)
    job = shell.run("fire", "hourly", "--at", "2020-01-01").stdout.strip()
    span = ("backfill", "hourly", "--from", "2020-01-01", "--to", "2020-01-02")
    assert shell.run(*span, "--dry-run").stdout.splitlines() == [
        f"2020-01-01T00:00:00+00:00\tleave\t{job}\tqueued",
        "2020-01-02T00:00:00+00:00\trun\t\t",
    ]
    assert "backfill" not in json.loads(shell.run("schedules", "--json").stdout)
    assert "1 to run" in shell.run(*span, "--max-active", 3).stderr
    assert json.loads(shell.run("schedules", "--json").stdout)["backfill"]["max_active"] == 3
    shell.run("backfill", "hourly", "--stop")
    assert shell.run("schedules").stdout.split("\t")[7].startswith("stopped, 2020-01-01")
    assert "--to" in shell.run(*span[:4], status=2).stderr


def test_the_command_says_which_times_it_leaves_in_doubt(clock, rig, databricks, shell, monkeypatch):  # noqa: F811
    clock.define(cron="@yearly")
    monkeypatch.setattr("jobworker.client.Client", lambda _, client=rig.client: client)
    databricks.plan = Plan(duration=FOREVER)
    job = rig.client.fire("hourly", at="2020-01-01")
    rig.start()
    eventually(lambda: job.refresh().remote_id)
    job.abandon()
    said = shell.run("backfill", "hourly", "--from", "2020-01-01", "--to", "2020-01-01").stderr
    assert ("0 active or succeeded" in said, "Left 1 time whose last run" in said) == (True, True)
