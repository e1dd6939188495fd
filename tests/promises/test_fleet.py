"""Several real workers that must act as one."""

import time
from collections import Counter

import psutil
import pytest
import redis

from jobworker import Client
from jobworker.simulators.redis import RedisServer
from jobworker.simulators.service import Plan
from tests.support.waiting import eventually

EVERY_MESSAGE_TWICE = """
from kombu.transport.redis import Channel
from jobworker import app

put = Channel._put
Channel._put = lambda *args, **kwargs: [put(*args, **kwargs) for _ in range(2)]
"""


def test_every_message_delivered_twice_changes_nothing(fleet, service, receiver):
    (fleet.folder / "twice.py").write_text(EVERY_MESSAGE_TWICE)
    fleet.config["lease"] = 15
    fleet.connect("etl", service, max_active=5)
    fleet.sink("ops", receiver)
    service.plan = Plan(duration=0.3)
    client = fleet.client
    jobs = client.submit_many("etl", [service.spec(f"job-{number}") for number in range(20)])
    with redis.Redis.from_url(fleet.server.url) as broker:
        assert broker.lpush("jobworker-wake", *broker.lrange("jobworker-wake", 0, -1)) == 2
    fleet.worker(app="twice"), fleet.worker(app="twice"), fleet.beat(app="twice")

    assert {job.state for job in client.as_completed(jobs, timeout=60)} == {"succeeded"}
    expected = Counter((job.id, change.sequence) for job in jobs for change in job.history())
    eventually(lambda: len(receiver.events) >= expected.total())
    assert Counter((event["subject"], event["data"]["sequence"]) for event in receiver.events) == expected
    assert (len(service.runs), service.count("create")) == (20, 20)


def test_two_workers_keep_one_limit(fleet, databricks):
    rate, most = 25, 4
    fleet.connect("etl", databricks, rate_limit=rate, max_active=most, poll_interval=0.05)
    databricks.plan = Plan(duration=0.3)
    workers = fleet.worker(), fleet.worker()
    client = fleet.client
    jobs = client.submit_many("etl", [databricks.spec(f"job-{number}") for number in range(30)])
    assert {job.state for job in client.as_completed(jobs, timeout=90)} == {"succeeded"}

    runs = databricks.runs.values()
    assert max(sum(other.created <= run.created < other.ends for other in runs) for run in runs) <= most
    # A busy machine delays single calls, which bunches them, but cannot raise the count from the start.
    start = jobs[0].history()[1].at.timestamp() - (time.time() - time.monotonic())
    for count, call in enumerate(sorted(call.time for call in databricks.calls)):
        assert count <= rate * (call - start) + 1
    assert all(" is run " in worker.log or "ended as" in worker.log for worker in workers)


def test_a_worker_leaves_alone_a_connection_that_it_lacks(fleet, databricks, beast):
    fleet.connect("spark", beast)
    fleet.worker()
    fleet.connect("etl", databricks)
    client = fleet.client
    foreign = client.submit("etl", databricks.spec("load"))
    assert client.submit("spark", beast.spec("load")).wait(60).state == "succeeded"
    assert (foreign.refresh().state, len(foreign.history())) == ("queued", 1)

    fleet.worker()
    assert foreign.wait(60).state == "succeeded"


def test_with_only_the_broker_down_the_job_is_stored_and_the_sweep_starts_it(fleet, databricks):
    fleet.connect("etl", databricks)
    with RedisServer() as broker:
        fleet.config["broker_url"] = broker.url
        broker.kill()
        with Client(fleet.config) as client:
            job_id = client.submit("etl", databricks.spec("load")).id
        broker.start()
        fleet.worker()
        assert fleet.client.get(job_id).wait(60).state == "succeeded"


@pytest.mark.parametrize(("arguments", "pool"), [((), "(thread)"), (("--pool", "prefork"), "(prefork)")])
def test_the_pool_is_threads_unless_another_is_asked_for(fleet, arguments, pool):
    fleet.environment["PYTHONUNBUFFERED"] = "1"
    assert pool in fleet.worker("--concurrency", "1", *arguments).log


@pytest.mark.parametrize("pool", ["prefork", "solo"])
@pytest.mark.slow
def test_one_slot_of_another_pool_serves_every_lane(fleet, databricks, receiver, pool):
    fleet.connect("etl", databricks)
    fleet.sink("ops", receiver, states=["succeeded"])
    fleet.worker("--pool", pool, "--concurrency", "1")

    job = fleet.client.submit("etl", databricks.spec("load")).wait(60)
    assert eventually(lambda: receiver.events)[0]["subject"] == job.id


@pytest.mark.slow
def test_a_workers_threads_end_after_a_burst_on_many_connections(fleet, databricks):
    names = [f"etl-{number}" for number in range(20)]
    for name in names:
        fleet.connect(name, databricks, request_timeout=60)
    fleet.config |= {"tick": 2, "lease": 15}
    worker, client = psutil.Process(fleet.worker().popen.pid), fleet.client
    at_rest = worker.num_threads()
    held = databricks.inject("slow_request", on="create", times=None, seconds=60)
    jobs = [client.submit(name, databricks.spec(name)) for name in names]
    eventually(lambda: worker.num_threads() > at_rest + len(names), timeout=60)
    held.lift()

    assert {job.wait(timeout=60).state for job in jobs} == {"succeeded"}
    eventually(lambda: worker.num_threads() <= at_rest + 3, timeout=60)
