"""`jobworker schedule`."""

import json
import uuid

import pytest

from tests.support.fleet import toml

FILES = {
    "own.toml": 'cron = "@yearly"\nconnection = "etl"\nname = "007"\n[spec]\njob_id = 42\n',
    "copied.toml": '[schedules.new]\ncron = "@yearly"\nconnection = "etl"\nname = "007"\nspec.job_id = 42\n',
    "own.yaml": 'cron: "@yearly"\nconnection: etl\nname: 007\nlabels: {tier: 1}\nspec: {job_id: 42}\n',
    "own.json": '{"cron": "@yearly", "connection": "etl", "name": "007", "spec": {"job_id": 42}}',
}


@pytest.fixture
def shell(shell, shared_redis):
    etl = {"kind": "databricks", "url": "http://127.0.0.1:9", "token": "made-up-token"}
    config = {"redis_url": shared_redis.url, "namespace": uuid.uuid4().hex, "connections": {"etl": etl}}
    (shell.folder / "jobworker.toml").write_text(toml(config))
    return shell


@pytest.mark.parametrize("file", FILES)
def test_a_schedule_is_set_paused_and_reset(shell, file):
    (shell.folder / file).write_text(FILES[file])
    assert "new is set. Its next time is" in shell.run("schedule", "set", "new", file).stderr
    job = json.loads(shell.run("fire", "new", "--json").stdout)
    assert job["name"] == "007"
    assert shell.run("schedule", "times", "new").stdout.split("\t")[1:3] == ["queued", job["id"]]

    assert "`jobworker schedule resume new`" in shell.run("schedule", "pause", "new").stderr
    *columns, note = shell.run("schedules").stdout.split("\t")
    assert (len(columns), note.startswith("set by "), "; paused by " in note) == (6, True, True)
    assert "is 2100-01-01T" in shell.run("schedule", "pause", "new", "--until", "2099-06-01").stderr
    assert json.loads(shell.run("schedules", "--json").stdout)["paused_until"] == "2099-06-01T00:00:00+00:00"
    shell.run("schedule", "resume", "new")
    assert not json.loads(shell.run("schedules", "--json").stdout)["paused"]

    assert "no longer fires" in shell.run("schedule", "reset", "new").stderr
    assert shell.run("schedules").stdout == ""


def test_a_table_under_another_name_is_refused(shell):
    (shell.folder / "new.toml").write_text(FILES["copied.toml"])
    assert "has no [schedules.old]" in shell.run("schedule", "set", "old", "new.toml", status=2).stderr


def test_config_may_go_before_the_command(shell):
    (shell.folder / "jobworker.toml").rename(shell.folder / "other.toml")
    (shell.folder / "jobworker.toml").write_text("not this one")
    (shell.folder / "own.toml").write_text(FILES["own.toml"])
    shell.run("--config", "other.toml", "schedule", "set", "new", "own.toml")
    assert "new" in shell.run("--config", "other.toml", "schedules").stdout
