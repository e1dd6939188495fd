from datetime import date, datetime
from itertools import islice

import pytest

from jobworker import ConfigError
from jobworker.config import load_config

ETL = {"kind": "databricks", "url": "http://127.0.0.1:1", "token": "made-up"}


def load(**table):
    table = {"connection": "etl", "spec": {"job_id": 42}, "cron": "30 2 * * *", **table}
    return load_config({"connections": {"etl": ETL}, "schedules": {"nightly": table}}).schedules["nightly"]


def at(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def times(schedule, after, count):
    return [f"{schedule.local(time):%d %H:%M%z}" for time in islice(schedule.times_after(at(after)), count)]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"cron": "61 2 * * *"}, "bad minute"),
        ({"cron": "0 30 2 * * ?"}, "five fields"),
        ({"cron": "0 0 30 2 *"}, "bad day-of-month"),
        ({"cron": "0 0 */20 * 1#2"}, "matches no date"),
        ({"cron": None}, "exactly one of cron and every"),
        ({"every": "1h"}, "exactly one of cron and every"),
        ({"cron": None, "every": 0}, "every: "),
        ({"timezone": "Europe/Berlim"}, "Did you mean 'Europe/Berlin'"),
        ({"timezone": "Europe"}, "no time zone"),
        ({"timezone": ""}, "no time zone"),
        ({"connection": "elt"}, "no connection 'elt'"),
        ({"spec": {"job_id": 42, "idempotency_token": "x"}}, "idempotency_token"),
        ({"spec": {"job_id": 42, "day": date(2027, 1, 1)}}, "spec.day is a date"),
        ({"spec": {"job_id": 42, "day": "${schedule_date}"}}, "Did you mean 'scheduled_date'"),
        ({"name": "${scheduled_time"}, "not closed"),
        ({"name": "${scheduled_time:%Q}"}, "wrong format"),
        ({"name": "${scheduled_time:yyyyMMdd}"}, "wrong format"),
        ({"overlpa": "skip"}, "Did you mean 'overlap'"),
        ({"max_missed": 3}, 'needs missed = "all"'),
        ({"slices": [{"wait": "1m"}, {"connection": "elt"}]}, "no connection 'elt'"),
        ({"slices": [{"spec": {"job_id": 42, "idempotency_token": "x"}}]}, "idempotency_token"),
        ({"retries": -1}, "retries: "),
        ({"key": "nightly"}, "one job only"),
        ({"on_existing": "rerun"}, "nothing to rerun"),
        ({"labels": {"schedule": "mine"}}, "another label"),
        ({"labels": {str(number): "" for number in range(32)}}, "labels: "),
    ],
)
def test_a_wrong_table_is_named_at_load(table, message):
    with pytest.raises(ConfigError, match=r"^\[schedules\.nightly\]: ") as error:
        load(**table)
    assert message in str(error.value)


def test_templates_take_the_local_time_and_leave_other_syntaxes_alone():
    others = "{{job.id}} ${inputs.day} ${job_id} ${scheduler_host} $${scheduled_time} 100%"
    words = ["${scheduled_date}", "${scheduled_time}", "dt=${scheduled_time:%Y%m%d/%H:%M}", others]
    schedule = load(
        timezone="Asia/Tokyo", name="load ${scheduled_date}", spec={"job_id": 42, "python_params": words}
    )
    spec, options = schedule.submission("nightly", at("2027-01-31T17:30Z"))
    assert spec["python_params"] == ["2027-02-01", "2027-02-01T02:30:00+09:00", "dt=20270201/02:30", others]
    assert options["name"] == "load 2027-02-01"


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2027-03-27T12:00Z", ["28 03:00+0200", "29 02:30+0200"]),
        ("15,45 2 * * *", "2027-03-27T12:00Z", ["28 03:00+0200", "29 02:15+0200"]),
        ("30 * * * *", "2027-03-28T00:00Z", ["28 01:30+0100", "28 03:30+0200"]),
        ("30 2 * * *", "2027-10-30T12:00Z", ["31 02:30+0200", "01 02:30+0100"]),
        ("30 2 * * *", "2027-10-31T02:10+01:00", ["01 02:30+0100"]),
        ("30 * * * *", "2027-10-31T00:00Z", ["31 02:30+0200", "31 02:30+0100", "31 03:30+0100"]),
    ],
)
def test_daylight_saving(cron, after, expected):
    assert times(load(cron=cron, timezone="Europe/Berlin"), after, len(expected)) == expected


def test_an_interval_keeps_its_length_through_a_change_of_the_clocks():
    schedule = load(cron=None, every="1d", timezone="Europe/Berlin")
    assert times(schedule, "2027-03-27T12:34Z", 2) == ["28 01:00+0100", "29 02:00+0200"]


def test_the_newest_times_of_a_very_long_outage_are_found():
    schedule, now = load(cron="* * * * *", missed="all", max_missed=2), at("2527-01-01T00:00:30Z")
    assert schedule.due(at("2027-01-01T00:00Z"), now, 20) == [now - 90_000, now - 30_000]
