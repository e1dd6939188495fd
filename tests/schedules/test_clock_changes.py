"""Every zone's real changes of the clocks, against a walk that reads the clock each quarter of an hour."""

import random
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import pytest

from jobworker.config.schedule import Schedule
from tests.schedules.test_table import at, load, times

QUARTER, DAY = 900, 86400
# Until then, Newfoundland changed its clocks at one minute past the hour.
FIRST, LAST = (int(datetime(year, 12, 1, tzinfo=UTC).timestamp()) for year in (2011, 2030))
MINUTES = {"0": [0], "30": [30], "15,45": [15, 45], "*/15": [0, 15, 30, 45], "*/30": [0, 30]}


def face(second, zone):
    return datetime.fromtimestamp(second, zone).replace(tzinfo=None, fold=0)


@cache
def changes():
    """One zone and second for each kind of change: the offsets before and after it, and its time of day."""
    found = {}
    for name in sorted(available_timezones() - {"localtime"}):
        zone = ZoneInfo(name)

        def offset(second, zone=zone):
            return datetime.fromtimestamp(second, zone).utcoffset()

        starts = range(FIRST, LAST, 2048 * QUARTER)
        offsets = list(map(offset, starts))
        for start, before, after in zip(starts, offsets, offsets[1:], strict=False):
            if before != after:
                for step in (QUARTER * 2**power for power in range(10, -1, -1)):
                    start += step if offset(start + step) == before else 0
                found[before, after, start % DAY] = name, start + QUARTER
    return list(found.values())


def walk(zone, seconds, minutes, hours, is_set_time):
    """Each second at which the schedule is due."""
    quarter, reached = timedelta(seconds=QUARTER), face(seconds[0] - QUARTER, zone)
    for second in seconds:
        shown = [face(second, zone)]
        if is_set_time:  # What the clock has passed since it last showed a new time.
            shown = [shown[0] - back * quarter for back in range((shown[0] - reached) // quarter)]
            reached = max([reached, *shown])
        if any(each.minute in minutes and each.hour in hours for each in shown):
            yield 1000 * second


def schedule_of(cron, zone):
    return Schedule(connection="etl", spec={}, cron=cron, timezone=zone)


def test_no_time_is_lost_or_doubled_wherever_the_search_starts():
    assert len(changes()) > 80
    chance = random.Random(1)
    for name, change in changes():
        zone, seconds = ZoneInfo(name), range(change - DAY, change + DAY, QUARTER)
        near = [(face(change - 1, zone).hour + more) % 24 for more in (0, 1, 2)]
        hours = {"*": range(24), "*/3": range(0, 24, 3), ",".join(map(str, near)): near}
        for hour, values in (hours | {str(each): [each] for each in near}).items():
            minute = chance.choice(list(MINUTES))
            schedule = schedule_of(f"{minute} {hour} * * *", name)
            due = list(walk(zone, seconds, MINUTES[minute], values, "*" not in minute + hour))
            for start in (seconds[0], change, change + chance.randrange(-7200, 7200)):
                found = list(schedule.between(1000 * start - 1, 1000 * seconds[-1]))
                assert found == [time for time in due if time >= 1000 * start], (schedule.timing, start)
            until = 1000 * (change + chance.randrange(14_400))
            newest = list(schedule.newest(12, 1000 * seconds[0] - 1, until))
            assert newest == [time for time in due if time <= until][-12:], (schedule.timing, until)


def test_a_daily_time_has_each_date_once():
    for name, change in changes():
        for minutes in (-30, 0, 30):
            clock = face(change - QUARTER, ZoneInfo(name)) + timedelta(minutes=15 + minutes)
            schedule = schedule_of(f"{clock.minute} {clock.hour} * * *", name)
            due = list(schedule.between(1000 * (change - 3 * DAY), 1000 * (change + 3 * DAY)))
            days = [schedule.local(time).toordinal() for time in due]
            assert [1000 * schedule.local(time).timestamp() for time in due] == due
            # Samoa and Tokelau left out a whole day, whose midnight is also that of the next.
            is_whole_day = face(change, ZoneInfo(name)) - clock > timedelta(hours=23) and not minutes
            assert is_whole_day or days == list(range(days[0], days[0] + len(days))), schedule.timing


def test_a_jump_of_half_an_hour_loses_no_time():
    schedule = load(cron="0 */3 * * *", timezone="Australia/Lord_Howe")
    assert times(schedule, "2026-10-03T23:00+10:30", 3) == ["04 00:00+1030", "04 03:00+1100", "04 06:00+1100"]


@pytest.mark.parametrize("day", ["2026-03-27", "2026-03-28", "2026-03-29"])
def test_a_time_that_the_clocks_move_past_midnight_keeps_its_date(clock, rig, day):
    clock.define(cron="30 23 * * *", timezone="America/Nuuk", name="${scheduled_date}")
    [planned] = rig.client.backfill("hourly", day, day, dry_run=True)
    assert planned.time.timestamp() * 1000 >= at(f"{day}T23:00-01:00")
    job = rig.client.fire("hourly", at=day)
    assert (job.name, rig.client.fire("hourly", at=f"{day}T23:30")) == (day, job)


@pytest.mark.parametrize("cron", ["15,45 1,2 * * *", "*/15 * * * *", "45 1 * * *", "15 3 * * *"])
def test_a_time_that_the_clocks_leave_out_stands_for_the_moment_of_their_jump(clock, rig, cron):
    clock.define(cron=cron, timezone="Europe/Berlin", name="${scheduled_time}")
    assert rig.client.fire("hourly", at="2026-03-29T02:15").name == "2026-03-29T03:00:00+02:00"
