"""Workers, the console and the command line all go by the newest config that a worker has loaded."""

import json
from copy import deepcopy

import pytest

from jobworker import ConfigError
from jobworker.cli.setup.doctor import examine
from jobworker.config import read_config
from jobworker.engine import Engine
from jobworker.store.stats import WorkerStats
from tests.deployment.test_reload import hang_up
from tests.schedules.test_table import at
from tests.support.site import TOKENS, Site
from tests.support.waiting import eventually
from tests.web.conftest import rig, serve  # noqa: F401
from tests.web.test_pages import Page, send

pytestmark = pytest.mark.usefixtures("clock")


def start_worker(rig):  # noqa: F811
    """Each is newer than the one before, by Redis' clock."""
    before = rig.store.schedules.now()
    eventually(lambda: rig.store.schedules.now() > before + 50)
    engine = Engine(read_config(rig.config), rig.store)
    engine.sweep()
    return engine


def heartbeat(rig, *schedules):  # noqa: F811
    worker = WorkerStats(name="ours", host="here", pid=1, connections=["etl"], schedules=list(schedules))
    rig.store.monitor.heartbeat(worker, 600)


def test_the_console_shows_and_fires_what_a_sighup_has_loaded(fleet, databricks):
    fleet.connect("etl", databricks)
    file = fleet.folder / "night.json"

    def write(job_id):
        job = {"connection": "etl", "spec": {"job_id": job_id}}
        file.write_text(json.dumps({"name": "night", "steps": {"only": job}}))
        return job | {"cron": f"0 0 {job_id} 1 *"}

    fleet.config["schedules"] = {
        "job": write(1),
        "gone": write(1),
        "flow": {"cron": "@yearly", "workflow": str(file)},
    }
    worker, site, client = fleet.worker(), Site(fleet.config | {"tokens": TOKENS}), fleet.client
    try:
        eventually(lambda: not client.schedules()[0].note)
        fleet.config["schedules"] |= {"job": write(2), "new": write(2)}
        del fleet.config["schedules"]["gone"]
        hang_up(fleet, worker)
        eventually(lambda: "0 0 1 1 *" not in Page(site, "/schedules").text)

        assert Page(site, "/schedules").actions.keys() == {
            f"{verb}-{name}" for verb in ("fire", "pause") for name in ("job", "flow", "new")
        }
        statuses = [
            send(site, f"/schedules/{name}/fire").status_code for name in ("job", "flow", "new", "gone")
        ]
        assert statuses == [303, 303, 303, 404]
        assert [job.spec["job_id"] for job in client.list()] == [2, 2, 2]
        with pytest.raises(ConfigError, match="does not have it"):
            client.fire("gone")
    finally:
        site.stop()


def test_a_worker_that_was_not_reloaded_fires_the_newest_tables(clock, rig):  # noqa: F811
    clock.define()
    old, its_config = start_worker(rig), deepcopy(rig.config)
    clock.define(
        cron="30 * * * *", spec={"job_id": 7}, retries=2, retry_delay="1m", dimensions={"pool": "gpu"}
    )
    start_worker(rig)
    old.sweep()
    old.timetable.fire(at("2127-01-01T01:30Z"))
    assert [(job.name, job.spec, job.retry_delay) for job in rig.client.list()] == [
        ("01:30", {"job_id": 7}, 60)
    ]
    warned = {each.subject: each.message for each in examine(its_config) if "workers'" in each.message}
    assert "another version" in warned["schedule hourly"]


def test_a_schedule_ends_only_when_no_live_worker_has_it(clock, rig):  # noqa: F811
    clock.define()
    start_worker(rig)
    heartbeat(rig, "hourly")
    its_config = deepcopy(rig.config)
    rig.config["schedules"] = {}
    without = start_worker(rig)
    without.timetable.fire(at("2127-01-01T01:00Z"))
    heartbeat(rig)
    without.sweep()
    without.timetable.fire(at("2127-01-01T02:00Z"))
    assert clock.fired() == ["01:00"]
    assert any("does not fire" in each.message for each in examine(its_config))


def test_a_schedule_comes_back_with_a_worker_that_had_seemed_gone(clock, rig):  # noqa: F811
    clock.define()
    ours = start_worker(rig)
    rig.config["schedules"] = {}
    start_worker(rig)
    assert rig.client.schedules() == []
    ours.sweep()
    ours.timetable.fire(at("2127-01-01T01:00Z"))
    assert clock.fired() == ["01:00"]


def test_a_real_worker_keeps_its_schedule_beside_a_newer_one_without_it(fleet, databricks):
    fleet.connect("etl", databricks)
    fleet.config["schedules"] = {"job": {"cron": "@yearly", "connection": "etl", "spec": {"job_id": 1}}}
    fleet.worker()
    client = fleet.client
    eventually(lambda: client.stats().workers and not client.schedules()[0].note)
    Engine(read_config(fleet.config | {"schedules": {}}), client.store).sweep()
    assert [each.name for each in client.schedules()] == ["job"]


def test_a_new_worker_fires_an_overdue_time_with_its_own_table(clock, rig):  # noqa: F811
    clock.define()
    rig.engine().timetable.fire(at("2020-01-01T00:30Z"))
    rig.engine().kick()
    clock.define(spec={"job_id": 7})
    start_worker(rig)
    assert [job.spec for job in clock.jobs()] == [{"job_id": 7}]


def test_a_worker_of_other_connections_hides_no_schedule_whose_workers_are_down(clock, rig, beast):  # noqa: F811
    clock.define()
    rig.engine().timetable.fire(at("2020-01-01T00:30Z"))
    rig.engine().kick()
    rig.config |= {"connections": {}, "schedules": {}}
    rig.connect("ml", beast)
    other = start_worker(rig)
    assert "no worker has fired" in clock.report().note
    rig.client.forget_connection("etl")
    other.sweep()
    assert rig.client.schedules() == []


def test_a_table_that_is_wrong_on_one_worker_is_shown_and_stops_no_other(clock, rig, serve):  # noqa: F811
    clock.define()
    good, site = start_worker(rig), serve()
    clock.define(cron="61 * * * *")
    start_worker(rig).timetable.fire(at("2127-01-01T01:00Z"))
    assert "hourly is set aside: cron" in Page(site, "/schedules").text
    assert clock.fired() == []
    good.timetable.fire(at("2127-01-01T01:00Z"))
    assert clock.fired() == ["01:00"]


def test_a_token_is_judged_by_the_published_table(clock, rig, serve):  # noqa: F811
    clock.define()
    site = serve()
    clock.define(connection="ml", spec={"jobName": "a"})
    start_worker(rig)
    assert "hourly" not in Page(site, "/schedules", token="etl-only").text
    assert send(site, "/schedules/hourly/fire", token="etl-only").status_code == 404
    body = {"connection": "etl", "spec": {"job_id": 1}, "labels": {"schedule": "hourly"}}
    assert site.post("/api/v1/jobs", body, token="etl-only").status_code == 403


def test_no_secret_is_published(clock, rig, beast, monkeypatch):  # noqa: F811
    monkeypatch.setenv("PASSWORD", "hunter2-of-the-worker")
    rig.connect("ml", beast)
    rig.config["connections"]["etl"]["token"] = "hunter2-of-the-connection"
    clock.define()
    clock.define("wrong", tokn="hunter2-in-a-wrong-table")
    clock.define("pasted", cron="hunter2-of-the-connection")
    clock.define(
        "named", connection="ml", spec={"jobName": "a", "extraArgs": {"password": {"env": "PASSWORD"}}}
    )
    start_worker(rig)
    stored = [
        rig.redis.hgetall(f"jobworker:{rig.config['namespace']}:{key}") for key in ("timetable", "tables")
    ]
    assert list(map(len, stored)) == [4, 2]
    assert "hunter2" not in repr(stored)


def test_a_damaged_copy_stops_no_worker_that_has_the_table(clock, rig):  # noqa: F811
    clock.define()
    worker = start_worker(rig)
    for key in ("tables", "timetable"):
        rig.redis.hset(f"jobworker:{rig.config['namespace']}:{key}", "hourly", "{")
    worker.sweep()
    worker.timetable.fire(at("2127-01-01T01:00Z"))
    assert clock.fired() == ["01:00"]
