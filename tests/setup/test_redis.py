import re
from pathlib import Path

import pytest
from celery import Celery

from chaos.memory import fill, make_room
from jobworker import Client, StoreUnavailable
from jobworker.celery.broker.settings import celery_settings
from jobworker.cli.setup.doctor import examine
from jobworker.cli.setup.findings import judge_fleet
from jobworker.config import read_config
from jobworker.simulators.ports import free_port
from jobworker.simulators.redis import RedisServer
from jobworker.store.stats import WorkerStats
from tests.support.redis_users import add_user
from tests.support.waiting import eventually

MANUAL = Path(__file__).parents[2] / "docs/operating/redis.md"
[RULES] = map(str.split, re.findall(r"^ACL SETUSER jobworker on >PASSWORD (.+)", MANUAL.read_text(), re.M))


def about(config, word):
    return {finding.subject: finding for finding in examine(config) if word in finding.subject}


def test_a_worker_runs_on_the_manuals_rights_and_beside_a_broken_schedule(fleet, databricks, receiver):
    fleet.config["redis_url"] = add_user(fleet.server, "jobworker", *RULES)
    fleet.connect("etl", databricks)
    fleet.sink("ops", receiver)
    fleet.config["schedules"] = {"nightly": {"connection": "etl", "spec": {"job_id": 42}, "cron": "2 * *"}}
    assert [finding.level for finding in about(fleet.config, "rights").values()] == ["ok"] * 3
    fleet.server.client().acl_log_reset()  # the doctor asks for CONFIG, and does without

    worker = fleet.worker()
    assert "[schedules.nightly] is set aside" in worker.log
    assert fleet.client.submit("etl", {"job_id": 42}, labels={"a": "b"}).wait(30).state == "succeeded"
    config = read_config(fleet.config)
    with Celery(set_as_current=False, config_source=celery_settings(config)) as app:
        run = app.signature("jobworker.run", kwargs={"connection": "etl", "spec": {"job_id": 42}})
        assert run.apply_async(queue=config.queue).get(30)["state"] == "succeeded"
        assert app.control.ping(timeout=30, limit=1)
    eventually(lambda: receiver.events)
    worker.popen.terminate()
    assert worker.popen.wait(30) == 0
    assert fleet.server.client().acl_log() == []


@pytest.mark.parametrize(
    ("rules", "levels", "named"),
    [
        (["~*", "+@all"], ["warning", "failed", "failed"], "changed:ID"),
        (["~*", "&*", "+@all", "-zadd"], ["failed", "failed", "failed"], "commands 'ZADD'"),
        (["~*", "&*", "+@all", "-@scripting"], ["failed", "failed", "failed"], "'EVALSHA', 'SCRIPT LOAD'"),
        (["~jobworker:*", "&*", "+@all"], ["ok", "failed", "failed"], "'unacked'"),
        (["~celery*", "&*", "+@all"], ["failed", "failed", "ok"], "keys 'jobworker:default:'"),
        (["~*", "&*", "+@all", "-multi"], ["skipped", "failed", "failed"], "MULTI"),
    ],
)
def test_a_missing_right_is_named_nothing_is_written_and_the_remedy_works(shared_redis, rules, levels, named):
    admin = shared_redis.client()
    # Other tests keep to database 0.
    config = {"redis_url": add_user(shared_redis, "app", *rules).removesuffix("0") + "9"}
    findings = examine(config)
    assert "unreachable" not in [finding.level for finding in findings]
    found = [finding for finding in findings if "rights" in finding.subject]
    assert [finding.level for finding in found] == levels
    assert named in " ".join(finding.message for finding in found)
    assert "db9" not in admin.info("keyspace")
    advised = [rule for finding in found if finding.remedy for rule in finding.remedy.split("`")[1].split()]
    add_user(shared_redis, "app", *rules, *(rule for rule in dict.fromkeys(advised)))
    assert [finding.level for finding in about(config, "rights").values()] == ["ok"] * 3


def test_the_store_needs_no_info(shared_redis):
    config = {"redis_url": add_user(shared_redis, "blind", "~*", "&*", "+@all", "-info")}
    assert about(config, "rights")["store rights"].level == "ok"


def test_a_full_redis_is_named_as_what_holds_jobs_back(needs_redis_server, databricks):
    worker = WorkerStats(name="w1", host="h", pid=1, connections=["etl"], problem="it is not listening")
    config = {"connections": {"etl": databricks.settings()}}
    with (
        RedisServer() as server,
        Client(config | {"redis_url": server.url}) as client,
        Client(config | {"redis_url": add_user(server, "app", "~*", "&*", "+@all", "-info")}) as without_info,
    ):
        client.store.monitor.heartbeat(worker, 600)
        fill(server)
        assert client.diagnose()["etl"].cause == "redis_full"
        assert without_info.diagnose()["etl"].cause == "no_worker"
        make_room(server)
        assert client.diagnose()["etl"].cause == "no_worker"


def test_cluster_mode_is_refused_by_name(needs_redis_server):
    bus = str(free_port())
    with RedisServer("--cluster-enabled", "yes", "--cluster-port", bus) as server:
        for url in (server.url, server.url.removesuffix("0") + "1", add_user(server, "few", "+ping")):
            [finding] = about({"redis_url": url}, "redis").values()
            assert (finding.level, "cluster mode" in finding.message) == ("failed", True)


def test_workers_and_clients_refuse_an_old_redis_by_name_and_write_nothing(fleet, databricks):
    # Without the commands that came with 6.2, a server acts as 6.0 does.
    with RedisServer("--rename-command", "SMISMEMBER", "", "--rename-command", "HRANDFIELD", "") as old:
        fleet.config["redis_url"] = old.url
        fleet.connect("etl", databricks)
        refusal = f"Redis at 127.0.0.1:{old.port} is older than 6.2"
        with pytest.raises(StoreUnavailable, match=refusal):
            fleet.client.submit("etl", {"job_id": 42})
        worker = fleet.worker()
        eventually(lambda: refusal in worker.log)
        assert old.client().keys("jobworker:*:*") == []


def test_the_advice_can_be_followed_without_aof_or_config(needs_redis_server):
    hosted = ("--appendonly", "no", "--rename-command", "CONFIG", "hidden", "--repl-diskless-sync-delay", "0")
    with RedisServer(*hosted) as server:
        finding = about({"redis_url": server.url}, "persistence")["redis persistence"]
        assert (finding.level, "add a replica" in finding.remedy) == ("failed", True)
        with RedisServer("--replicaof", "127.0.0.1", str(server.port)):
            eventually(lambda: server.client().info()["connected_slaves"])
            assert about({"redis_url": server.url}, "persistence")["redis persistence"].level == "warning"


@pytest.mark.parametrize("rig", ["fakeredis"], indirect=True)
def test_the_workers_refused_credential_fails_whatever_the_doctors_own(rig, databricks):
    rig.connect("etl", databricks, token="not-the-one")
    rig.start()
    rig.connect("etl", databricks)
    client = rig.client
    client.submit_many("etl", [{"job_id": 42}] * 4)
    eventually(
        lambda: (
            ("connection etl", "failed")
            in [found[:2] for found in judge_fleet(client.stats(), client.config)]
        )
    )
