"""A time has one run, whatever Redis or retention forgets and wherever a worker freezes."""

import json
import random
from contextlib import closing
from unittest.mock import patch

import pytest

from chaos.sentinel import SentinelCluster
from jobworker import Client, WrongState
from jobworker.simulators.service import FOREVER, Plan
from jobworker.store import Store, source
from jobworker.store.connect import connect
from tests.schedules.clockwork import Clockwork, at
from tests.support.rig import Rig
from tests.support.waiting import eventually

FIVE = "2020-01-01T05:00"
on_redis = pytest.mark.parametrize("rig", ["redis"], indirect=True)


def define_workflow(rig, folder, job, name="hourly"):
    (folder / "night.json").write_text(json.dumps({"name": "night", "steps": {"a": job, "b": job}}))
    rig.config.setdefault("schedules", {})[name] = {"cron": "@hourly", "workflow": str(folder / "night.json")}


@pytest.fixture(params=["job", "workflow"])
def either(clock, rig, request, tmp_path):
    clock.define()
    if request.param == "workflow":
        define_workflow(rig, tmp_path, {"connection": "etl", "spec": clock.spec})
    return clock


def actions(rig, first=FIVE, last=FIVE):
    return [planned.action for planned in rig.client.backfill("hourly", first, last, dry_run=True)]


def start_runs(rig):
    worker = rig.start()
    eventually(lambda: all(job.remote_id for job in rig.client.list()))
    rig.retire(worker)


def test_a_failover_that_forgets_a_firing_makes_no_second_run(
    needs_redis_server, databricks, beast, tmp_path
):
    with SentinelCluster() as cluster, closing(Rig(connect(cluster.url), "default")) as rig:
        rig.connect("etl", databricks)
        rig.connect("ml", beast)
        clock, client = Clockwork(rig, databricks), rig.client
        clock.define()
        define_workflow(rig, tmp_path, {"connection": "ml", "spec": beast.spec("step")}, "flow")
        clock.fire("00:30")
        databricks.plan = Plan(duration=0, outcome="failed")
        clock.work_off(rig.client.fire("hourly", at=FIVE))
        clock.forget()
        rig.client.backfill("hourly", FIVE, FIVE)
        databricks.plan = beast.plan = Plan(duration=FOREVER)
        forgotten = []

        def fire():
            clock.fire("01:00")
            start_runs(rig)
            forgotten.extend(job.remote_id for job in client.list())

        cluster.fail_over(forgetting=fire)
        assert client.list() == []
        clock.fire("01:00:05")
        start_runs(rig)
        assert sorted(job.remote_id for job in client.list()) == sorted(forgotten)
        # The failed run that retention dropped, the backfill's, and the time's.
        assert (len(databricks.runs), len(beast.runs)) == (3, 2)


def test_a_forgotten_time_is_fired_again_even_if_it_would_now_count_as_missed(clock, rig):
    clock.define(missed="skip")
    clock.fire("00:30")
    stored = {key: rig.redis.dump(key) for key in rig.redis.keys(f"jobworker:{rig.config['namespace']}:*")}
    worker = rig.engine()
    worker.timetable.fire(at("2127-01-01T01:00Z"))
    [first] = clock.jobs()
    rig.redis.delete(*rig.redis.keys(f"jobworker:{rig.config['namespace']}:*"))
    for key, value in stored.items():
        rig.redis.restore(key, 0, value)

    clock.fire("01:05")
    assert clock.report().note == "missed 2127-01-01T01:00:00+00:00"
    worker.timetable.fire(at("2127-01-01T01:06Z"))
    assert (clock.jobs(), clock.report().note) == ([first], None)


@on_redis
def test_a_restore_keeps_a_set_schedule_and_its_pause_and_makes_the_same_job_again(clock, rig):
    client, pattern = rig.client, f"jobworker:{rig.config['namespace']}:*"
    client.set_schedule("hourly", {"cron": "@hourly", "connection": "etl", "spec": clock.spec})
    client.fire("hourly", at="2020-01-01T04:00")
    client.pause_schedule("hourly")
    stored = {key: rig.redis.dump(key) for key in rig.redis.keys(pattern)}
    client.resume_schedule("hourly")
    forgotten = client.fire("hourly", at=FIVE).id
    client.set_schedule("hourly", {"cron": "@daily", "connection": "etl", "spec": clock.spec})
    assert (clock.report().paused, "@daily" in clock.report().timing) == (False, True)
    rig.redis.delete(*rig.redis.keys(pattern))
    for key, value in stored.items():
        rig.redis.restore(key, 0, value)

    clock.fire("01:00")
    assert (clock.report().paused, "@hourly" in clock.report().timing, len(clock.jobs())) == (True, True, 1)
    assert client.fire("hourly", at=FIVE).id == forgotten


@on_redis
def test_two_installations_on_one_service_do_not_share_a_run(clock, rig):
    clock.define()
    with closing(Rig(rig.redis, rig.config["namespace"] + "-other")) as other:
        other.config |= {key: rig.config[key] for key in ("connections", "schedules")}
        assert other.client.fire("hourly", at=FIVE).id != rig.client.fire("hourly", at=FIVE).id


@on_redis
@pytest.mark.parametrize("call", range(2, 7))
@pytest.mark.parametrize("is_backfill", [False, True])
def test_a_worker_that_freezes_past_the_jobs_retention_fires_no_second(
    either, rig, before_call, call, is_backfill
):
    either.fire("00:30")
    if is_backfill:
        rig.client.backfill("hourly", FIVE, FIVE)
    now, seen = "00:40" if is_backfill else "01:00", []

    def meanwhile():
        either.fire(now)
        seen.extend(rig.client.cancel_many(all=True).jobs)
        either.forget()

    before_call(call, meanwhile)
    either.fire(now, now)
    assert (bool(seen), either.jobs()) == (True, [])


@on_redis
@pytest.mark.parametrize("call", range(2, 9))
def test_a_worker_that_freezes_before_a_rerun_does_not_run_it_once_more(either, rig, before_call, call):
    either.fire("00:30")
    rig.client.fire("hourly", at=FIVE).cancel()
    rig.client.backfill("hourly", FIVE, FIVE)

    def meanwhile():
        either.fire("00:40")
        rig.client.cancel_many(all=True)

    before_call(call, meanwhile)
    either.fire("00:40")
    assert {(job.state, len(job.history())) for job in either.jobs()} == {("cancelled", 4)}


@on_redis
def test_nothing_starts_beside_a_run_that_may_be_alive(either, rig, databricks):
    databricks.plan = Plan(duration=FOREVER)
    either.fire("00:30")
    fired = rig.client.fire("hourly", at=FIVE)
    start_runs(rig)
    for job in either.jobs():
        job.abandon()
    with pytest.raises(WrongState, match=f"may still be alive.*retry {fired.id}"):
        rig.client.fire("hourly", at=FIVE)

    for _ in ("retained", "dropped"):
        [planned] = rig.client.backfill("hourly", FIVE, FIVE)
        either.fire("00:40")
        assert (planned.action, rig.client.list(state="queued")) == ("leave", [])
        assert "may still be alive" in rig.client.backfills()["hourly"].note
        either.forget()


@on_redis
def test_a_time_that_was_cancelled_while_no_worker_ran_can_be_fired_again(clock, rig):
    clock.define()
    past = Store(rig.redis, rig.config["namespace"], rig.wakes.extend, lambda: at(FIVE + "Z"))
    job = rig.client.get(Client(rig.config, store=past).fire("hourly", at=FIVE).id).cancel()
    assert job.run_may_be_alive
    assert (rig.client.fire("hourly", at=FIVE), job.refresh().state) == (job, "queued")


@on_redis
def test_a_time_is_known_after_its_connection_and_key_have_changed(clock, rig, databricks):
    clock.define()
    clock.work_off(rig.client.fire("hourly", at=FIVE))
    rig.client.fire("hourly", at="2020-01-01T06:00").cancel()
    rig.config["connections"] = {}
    rig.connect("renamed", databricks)
    clock.define(connection="renamed", key="load-${scheduled_time}")
    rig.engine().kick()
    assert actions(rig, last="2020-01-01T07:00") == ["leave", "rerun", "run"]
    clock.work_off(rig.client.fire("hourly", at="2020-01-01T06:00"))
    clock.forget()
    assert actions(rig, last="2020-01-01T07:00") == ["leave", "leave", "run"]


def test_a_failed_time_runs_with_the_workflow_as_it_is_now(clock, rig, tmp_path):
    define_workflow(rig, tmp_path, {"connection": "etl", "spec": {"job_id": 1}})
    wrong = rig.client.fire("hourly", at=FIVE).cancel()
    define_workflow(rig, tmp_path, {"connection": "etl", "spec": {"job_id": 2}})
    mended = rig.client.fire("hourly", at=FIVE)
    assert [job.spec for job in rig.client.list(state="queued")] == [{"job_id": 2}] * 2
    eventually(lambda: rig.store.upkeep.sweep(retention=0, patience=1) or len(clock.jobs()) == 2)
    assert (
        rig.client.fire("hourly", at=FIVE).id
        == rig.client.submit_workflow(str(tmp_path / "night.json"), key=wrong.key).id
        == mended.id
    )


@on_redis
def test_outcomes_are_remembered_exactly_in_any_order_and_take_no_room_while_they_are_alike(clock, rig):
    clock.define(cron=None, every="1s")
    prefix, chance = f"jobworker:{rig.config['namespace']}:", random.Random(1)
    script = (
        "for _, each in ipairs(args.drops) do call('HSET', key.fired .. 'hourly', digits(each[1]), 'id') "
        "lib.firings.remember_outcome('hourly', each[1], 'id', each[2]) end"
    )
    read = source.read
    with patch.object(source, "read", lambda name: script if name == "drop" else read(name)):
        drop = rig.redis.register_script(source.assemble("drop", "write"))
    times = [at(FIVE + "Z") + 1000 * number for number in range(12_000)]

    def check(drops):
        drop([prefix], [json.dumps({"drops": drops})])
        for time, outcome in drops:
            expected[time] = outcome, expected[time][1] + 1
        found = rig.store.firings.find("hourly", [(time, ["none"]) for time in sample])
        assert [(each.outcome, each.drops) for each in found] == [expected[time] for time in sample]

    sample = [*times[:200], times[0] - 1000, times[5] + 500, times[-1], times[-1] + 1000]
    expected = dict.fromkeys([*times, *sample], (None, 0))
    shuffled = sorted(times, key=lambda time: time + chance.randrange(5000))
    check([(time, "succeeded") for time in shuffled])
    assert rig.redis.zcard(prefix + "outcomes:hourly") == 1
    assert actions(rig, FIVE, "2020-01-01T05:00:02") == ["leave"] * 3
    for _ in range(10):
        check([(chance.choice(sample), chance.choice(["succeeded", "failed", "unknown"])) for _ in range(50)])
