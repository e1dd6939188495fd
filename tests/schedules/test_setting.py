"""Schedules that programs set."""

import json
from datetime import UTC, datetime

import pytest

from jobworker import ConfigError, UsageError, WrongState
from jobworker.cli.setup.schedules import judge_schedules
from jobworker.testing import Kit
from tests.schedules.test_after import ETL, jobs, start  # noqa: F401

# ruff: noqa: F811

WORK = {"connection": "etl", "spec": {"job_id": 1}}
HOURLY = {"cron": "0 * * * *", **WORK}
TOKEN = {"secret": "made-up", "role": "admin", "connections": ["etl"]}


def named(clock, name="${scheduled_time:%H:%M}", **more):
    return {"cron": "0 * * * *", "connection": "etl", "spec": clock.spec, "name": name, **more}


def reload(clock):
    clock.rig.engine().kick()


def test_it_outlasts_newer_configs_until_it_is_reset(clock):
    clock.define(name="config")
    reload(clock)
    clock.rig.client.set_schedule("hourly", named(clock, "set"))
    clock.fire("00:30", "01:00")
    clock.define(name="newer")
    reload(clock)
    clock.fire("02:00")
    assert "@" in clock.report().set_by
    clock.rig.client.set_schedule("hourly", None)
    clock.fire("03:00")
    assert clock.fired()[-3:] == ["set", "set", "newer"]
    assert clock.report().set_by is None
    assert [(each.action, each.detail) for each in clock.rig.client.audit()] == [
        ("set_schedule", "table=None"),
        ("set_schedule", "a new table"),
    ]


def test_a_new_one_fires_in_the_kit_and_stops_at_a_reset():
    with Kit({}, now=datetime(2027, 1, 10, 0, 30, tzinfo=UTC)) as kit:
        kit.client.set_schedule("new", HOURLY | {"missed": "skip"})
        kit.advance("1h")
        [job] = kit.assert_submitted("etl", {"job_id": 1})
        assert job.history()[0].by == "schedule:new"
        kit.client.submit("etl", {}, delay="29.9m").wait()
        kit.client.submit("etl", {}, delay="7s").wait()
        assert len(jobs(kit, "new")) == 1, "waits fire no schedules"
        assert kit.client.reset_schedule("new")
        kit.advance("2h")
        assert (len(jobs(kit, "new")), kit.client.schedules()) == (1, [])
        with pytest.raises(ConfigError, match="no schedule 'new'"):
            kit.client.reset_schedule("new")


@pytest.mark.parametrize(
    ("name", "table", "words"),
    [
        ("a/set", HOURLY, "a schedule's name"),
        ("..", HOURLY, "a schedule's name"),
        ("new", [HOURLY], "one table"),
        ("new", WORK, "exactly one of cron and every"),
        ("new", HOURLY | {"crn": 1}, "Did you mean 'cron'"),
        ("new", HOURLY | {"connection": "elt"}, "no connection 'elt'"),
        ("new", HOURLY | {"spec": {}}, "job_id"),
        ("new", HOURLY | {"key": "${scheduled_date}"}, "would share the key"),
        ("new", HOURLY | {"name": "{{ scheduled_date }}"}, "would not be filled in"),
        ("new", HOURLY | {"after": "nite"}, "no schedule 'nite'"),
        ("night", HOURLY | {"after": "report"}, "circle"),
        ("new", {"cron": "@daily", "workflow": "nowhere.yaml"}, "cannot be read"),
        ("new", "nowhere.toml", "cannot be read"),
    ],
)
def test_it_is_checked_as_a_configs_table_is(start, name, table, words):
    kit = start(night=HOURLY, report=HOURLY | {"after": "night"})
    with pytest.raises(UsageError, match=words):
        kit.client.set_schedule(name, table)
    assert (kit.client.timetable().overrides, kit.client.audit()) == ({}, [])


def test_one_that_another_runs_after_is_not_taken_away(start):
    client = start().client
    client.set_schedule("night", HOURLY)
    client.set_schedule("report", HOURLY | {"after": "night"})
    with pytest.raises(WrongState, match="runs after night"):
        client.reset_schedule("night")


def test_doctor_tells_of_an_override_and_not_of_a_pause(start):
    kit = start(night=HOURLY)
    kit.client.set_schedule("night", HOURLY | {"retries": 1})
    kit.client.pause_schedule("night")
    kit.advance("3h")
    [finding] = judge_schedules(kit.config, kit.client.store)
    assert "has overridden the config's table" in str(finding)


def test_a_circle_that_a_newer_config_closes_is_told(clock):
    clock.define("other")
    clock.rig.client.set_schedule("hourly", named(clock, after="other"))
    clock.define()
    clock.define("other", after="hourly")
    reload(clock)
    clock.fire("00:30", "01:00")
    assert clock.fired() == []
    assert "circle" in clock.rig.client.schedule_times("hourly")["hourly"][0].note


def test_its_workflow_may_be_written_out_or_lie_beside_its_file(start, tmp_path):
    kit, flow = start(), {"name": "flow", "steps": {"load": WORK}}
    (tmp_path / "flow.json").write_text(json.dumps(flow))
    (tmp_path / "one.toml").write_text('[schedules.one]\ncron = "@daily"\nworkflow = "flow.json"\n')
    kit.client.set_schedule("one", tmp_path / "one.toml")
    kit.client.set_schedule("two", {"cron": "@daily", "workflow": flow})
    (tmp_path / "flow.json").unlink()
    kit.advance("25h")
    assert [each.state for each in kit.client.list_workflows()] == ["succeeded", "succeeded"]
    assert jobs(kit, "one")[0].history()[0].by == "schedule:one"


@pytest.mark.parametrize(
    ("tokens", "words"),
    [
        ({}, "is missing from the workers' config"),
        ({"bot": TOKEN | {"role": "submit"}}, "does not have the role admin"),
        ({"bot": TOKEN | {"connections": ["ml"]}}, "is not for all the connections"),
    ],
)
def test_it_stops_when_its_token_loses_the_rights(clock, beast, tokens, words):
    rig = clock.rig
    rig.connect("ml", beast)
    rig.config["tokens"] = {"bot": TOKEN}
    clock.define(name="config")
    rig.client.set_schedule("hourly", named(clock, overlap="replace"), token="bot")
    older = rig.engine()
    older.kick()
    clock.fire("00:30")
    clock.fire("01:00", "01:00:01", "01:00:02")
    before = [(job.id, job.state) for job in clock.jobs()]
    assert before[-1][1] == "queued"

    rig.config["tokens"] = tokens
    reload(clock)
    older.kick()  # It still has the token, and must not bring it back.
    older.timetable.fire(round(1000 * datetime(2127, 1, 1, 2, tzinfo=UTC).timestamp()))
    assert "could not submit 2127-01-01T02:00:00+00:00: its token 'bot' " + words in clock.report().note
    assert clock.report().note.count(words) == 1
    with pytest.raises(WrongState, match=words):
        rig.client.fire("hourly")
    with pytest.raises(WrongState, match=words):
        rig.client.backfill("hourly", "2020-01-01", "2020-01-02")
    assert [(job.id, job.state) for job in clock.jobs()] == before

    rig.config["tokens"] = {"bot": TOKEN}
    reload(clock)
    clock.fire("03:00", "03:00:01")
    assert clock.fired()[-2:] == ["01:00", "03:00"]


def test_it_replaces_no_job_beyond_its_token(clock, beast):
    rig = clock.rig
    rig.connect("ml", beast)
    rig.config["tokens"] = {"bot": TOKEN}
    rig.client.set_schedule("hourly", named(clock, overlap="replace"), token="bot")
    other = rig.client.submit("ml", {"jobName": "train"}, labels={"schedule": "hourly"})
    clock.fire("00:30", "01:00")
    assert (other.refresh().state, clock.fired()[-1]) == ("queued", "01:00")
