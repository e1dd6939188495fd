import json
import os
import re
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

from jobworker.cli.monitoring.metrics import FleetCollector
from jobworker.cli.setup.doctor import examine
from jobworker.simulators.service import FOREVER, Plan
from jobworker.store import source
from jobworker.store.connect import connect
from tests.store.conftest import own_redis  # noqa: F401
from tests.store.test_model import Fleet, explore
from tests.support.fleet import toml
from tests.support.redis_users import add_user
from tests.support.rig import Rig
from tests.support.waiting import eventually

SPEC = {"job_id": 42}


def flaws(rig, repair=False):
    return rig.store.inspection.run(repair=repair).flaws


def key(rig, name):
    return f"jobworker:{rig.config['namespace']}:{name}"


def publishing_as_first_released():
    """There a refused PUBLISH ended the script, after the job had left its queue and its index."""
    read = source.read
    return patch.object(
        source, "read", lambda name: read(name).replace("redis.pcall('PUBLISH'", "call('PUBLISH'")
    )


def test_jobs_that_a_refused_publish_stranded_are_found_and_run_once(shared_redis, service, shell):
    namespace = f"stranded-{service.settings()['kind']}"
    url = add_user(shared_redis, namespace, "~*", "&*", "+@all")
    Path("jobworker.toml").write_text(toml({"redis_url": url, "namespace": namespace}))
    service.plan = Plan(duration=FOREVER)

    with publishing_as_first_released(), closing(Rig(connect(url), namespace)) as old:
        old.connect("etl", service, request_timeout=60)
        old.start()
        client = old.client
        running = client.submit("etl", service.spec("running"), run_timeout="1h")
        eventually(lambda: running.refresh().state == "running")
        held = service.inject("slow_reply", on="create", seconds=60)
        sent = client.submit("etl", service.spec("sent"))
        eventually(lambda: service.runs_named("sent"))
        add_user(shared_redis, namespace, "~*", "+@all")
        held.lift()
        service.runs_named("running")[0].finish()
        queued = [client.submit("etl", service.spec(f"queued-{n}"), labels={"a": "b"}) for n in range(3)]
        jobs = [running, sent, *queued]
        eventually(lambda: flaws(old).get("stranded") == {job.id for job in jobs})

    assert [job.refresh().state for job in jobs] == ["running", "submitting", "queued", "queued", "queued"]
    assert ("store", "failed") in [finding[:2] for finding in examine()]
    found = shell.run("doctor", "--store", status=1).stdout
    assert re.search(rf"nothing would move them: 5 .*{sent.id}.*\n.*--repair", found)

    service.plan = Plan()
    service.runs_named("sent")[0].finish()
    new = Rig(shared_redis.client(), namespace)
    try:
        new.connect("etl", service)
        new.start()
        assert "repaired" in shell.run("doctor", "--store", "--repair").stdout
        eventually(lambda: {job.refresh().state for job in jobs} == {"succeeded"})
    finally:
        new.close()
    assert len(service.runs) == 5
    assert "5 records agree" in shell.run("doctor", "--store").stdout


def test_each_kind_of_damage_is_found_and_mended_across_pages(rig, databricks):
    rig.connect("etl", databricks)
    client, redis = rig.client, rig.redis
    nowhere, late, gone, ended, *_ = client.submit_many("etl", [SPEC] * 250, deadline="1h")
    followed = client.attach("etl", 7).cancel()
    ended.cancel()
    assert flaws(rig) == {}

    members = {entry[16:].decode(): entry for entry in redis.zrange(key(rig, "queue:etl"), 0, -1)}
    redis.zrem(key(rig, "queue:etl"), members[nowhere.id])
    for name in ("ids", "index:etl:queued", "timers"):
        redis.zrem(key(rig, name), nowhere.id)
    redis.zrem(key(rig, "timers"), late.id)
    redis.delete(key(rig, f"job:{gone.id}"), key(rig, "due:stop:etl"))
    redis.zrem(key(rig, "ended"), ended.id)
    redis.zadd(key(rig, "index:etl:running"), {ended.id: 1})
    redis.zadd(key(rig, "queue:etl"), {"0" * 16 + followed.id: 0})  # a claim would start a second run
    expected = {
        "stranded": {nowhere.id},
        "unindexed": {nowhere.id, ended.id},
        "no_timer": {nowhere.id, late.id},
        "no_cancel": {followed.id},
        "no_record": {gone.id},
        "misplaced": {ended.id, followed.id},
    }
    assert flaws(rig) == flaws(rig, repair=True) == expected
    assert flaws(rig) == {}
    assert client.stats().connections[0].jobs["queued"] == 248


@pytest.mark.parametrize("damage", ["not JSON", {"labels_json": "{"}, {"sequence": None}])
def test_a_record_that_cannot_be_read_is_named_and_left_alone(shared_redis, databricks, shell, damage):
    rig = Rig(shared_redis.client(), shell.folder.name)
    rig.connect("etl", databricks)
    job, _ = rig.client.submit_many("etl", [SPEC] * 2)
    record = key(rig, f"job:{job.id}")
    text = damage if isinstance(damage, str) else json.dumps(json.loads(rig.redis.get(record)) | damage)
    rig.redis.set(record, text)
    finding = examine(rig.config | {"redis_url": shared_redis.url}, repair=True)[-1]
    assert (finding.level, job.id in finding.message, "abandon" in finding.remedy) == ("failed", True, True)
    assert (rig.redis.get(record).decode(), rig.redis.zcard(key(rig, "queue:etl"))) == (text, 2)
    if damage != {"labels_json": "{"}:
        assert job.abandon().error_kind == "abandoned"
        assert flaws(rig, repair=True).keys() <= {"misplaced"}
        assert flaws(rig) == {}


def test_stats_doctor_and_metrics_name_failing_and_damaged_jobs(shared_redis, databricks, shell):
    rig = Rig(shared_redis.client(), "failing")
    rig.connect("etl", databricks)
    Path("jobworker.toml").write_text(toml(rig.config | {"redis_url": shared_redis.url}))
    databricks.inject("server_error", on="create", times=1000, only="poison")
    client = rig.client
    failing, damaged = (client.submit("etl", databricks.spec(name)) for name in ("poison", "damaged"))
    rig.redis.set(key(rig, f"job:{damaged.id}"), "{}")
    try:
        rig.start()
        eventually(lambda: failing.id in shell.run("stats").stdout)
    finally:
        rig.close()
    for command, status in (("stats", 0), ("top", 0), ("doctor", 1)):
        shown = " ".join(shell.run(command, status=status).stdout.split())
        assert (shown.count("failing for 1 job"), f"damaged: 1 ({damaged.id})" in shown) == (1, True), shown
    samples = [sample for metric in FleetCollector(client.stats).collect() for sample in metric.samples]
    assert {sample.name for sample in samples if sample.value == 1} >= {
        "jobworker_failing_jobs",
        "jobworker_damaged_jobs",
    }


class InspectedFleet(Fleet):
    """Checks the store after each event, wherever the workers have got to."""

    def __init__(self, redis, edits):
        super().__init__(redis, edits)
        self.judge.check = lambda: None

    def go_on(self, dice, moves=6):
        super().go_on(dice, moves)
        records = self.store.jobs.ids_starting("job-", 1000)
        self.world.jobs = {
            id: json.loads(self.bench.redis.get(f"jobworker:bench:job:{id}")) for id in records
        }
        self.world.last_states |= {id: job["state"] for id, job in self.world.jobs.items()}
        report, totals = self.store.inspection.run(repair=False), self.store.inspection.totals()
        assert (report.flaws, report.records, totals.indexed) == ({}, len(records), len(records))

    def drain(self):
        """tests/store/test_model.py sees the jobs to their end."""


@pytest.mark.slow
def test_there_is_no_false_alarm_in_any_order_of_events(own_redis):  # noqa: F811
    explore(own_redis, int(os.environ.get("MODEL_EXAMPLES", 3)), fleet=InspectedFleet)
