"""What Celery's users report of a Redis broker, done to real workers."""

import json
import re
import select
import socket
import socketserver
import threading
from collections import Counter
from contextlib import suppress

import pytest
import redis
from celery import Celery

from jobworker.celery.broker.wake import producer_app, send_wakes
from jobworker.simulators.service import FOREVER, Plan
from jobworker.store import Wake
from tests.support.waiting import eventually

FORGETFUL_APP = """
from jobworker import app

app.conf.broker_transport_options |= {"visibility_timeout": 0.3, "unacked_restore_interval": 0.02}
"""


class Relay(socketserver.ThreadingTCPServer):
    """Stands before Redis like a NAT, which may forget connections and tell neither end."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self._port, self._remembered = port, set()

    def forget_connections(self):
        self._remembered.clear()

    def finish_request(self, near, _address):
        self._remembered.add(near)
        with socket.create_connection(("127.0.0.1", self._port)) as far, suppress(OSError):
            while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                if near in self._remembered:
                    (far if source is near else near).sendall(data)


@pytest.fixture
def relay(fleet):
    with Relay(fleet.server.port) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        yield relay
        relay.shutdown()


@pytest.fixture
def broker(fleet):
    with redis.Redis.from_url(fleet.server.url) as broker:
        yield broker


def held_polls(broker):
    """The countdown messages that workers hold in memory."""
    messages = (json.loads(held)[0] for held in broker.hvals("unacked"))
    return [
        json.dumps(message)
        for message in messages
        if message["headers"]["task"] == "jobworker.poll" and message["headers"]["eta"]
    ]


def polls_taken(worker):
    """How often it ran each message, by its debug log."""
    return Counter(re.findall(r"TaskPool: Apply .*?'jobworker.poll', '([\w-]+)'", worker.log))


def test_a_worker_goes_on_consuming_each_time_its_connections_are_cut(fleet, broker, databricks):
    fleet.connect("etl", databricks)
    databricks.script("long", Plan(duration=FOREVER))
    worker, client = fleet.worker(), fleet.client
    long = client.submit("etl", databricks.spec("long"))
    for number in range(3):
        eventually(lambda: held_polls(broker))
        assert broker.client_kill_filter(_type="normal") + broker.client_kill_filter(_type="pubsub") > 2
        assert client.submit("etl", databricks.spec(f"after-{number}")).wait(60).state == "succeeded"

    databricks.runs_named("long")[0].finish()
    assert (long.wait(60).state, len(databricks.runs), worker.alive) == ("succeeded", 4, True)


@pytest.mark.slow
def test_a_worker_goes_on_consuming_after_its_connections_fall_silent(fleet, relay, databricks):
    fleet.connect("etl", databricks)
    databricks.script("before", Plan(duration=FOREVER))
    client = fleet.client
    fleet.config["redis_url"] = f"redis://127.0.0.1:{relay.server_address[1]}/0?socket_timeout=0.5"
    worker = fleet.worker()
    before = client.submit("etl", databricks.spec("before"))
    eventually(lambda: before.refresh().state == "running")

    relay.forget_connections()
    databricks.runs[before.remote_id].finish()
    after = client.submit("etl", databricks.spec("after"))
    # Celery by itself would notice only after 50 s.
    assert [job.wait(30).state for job in (before, after)] == ["succeeded"] * 2
    assert (len(databricks.runs), worker.alive) == (2, True)


def test_a_job_that_outlasts_the_visibility_timeout_has_one_run(fleet, beast):
    (fleet.folder / "forgetful.py").write_text(FORGETFUL_APP)
    fleet.connect("spark", beast, poll_interval=1)
    beast.plan = Plan(duration=FOREVER)
    worker = fleet.worker("-l", "debug", app="forgetful")
    with Celery(broker=fleet.server.url, backend=fleet.server.url, set_as_current=False) as app:
        values = {"connection": "spark", "spec": beast.spec("load")}
        task = app.send_task("jobworker.run", kwargs=values, queue="jobworker")
        eventually(lambda: max(polls_taken(worker).values(), default=0) > 1)  # the broker repeated one
        [run] = beast.runs.values()
        run.finish()
        assert task.get(timeout=60)["remote_id"] == run.id
    assert (beast.count("create"), fleet.client.get(task.id).attempt) == (1, 1)


def test_lanes_that_share_a_message_do_not_wait_for_one_that_hangs(fleet, broker, beast, databricks):
    fleet.config["tick"] = 600  # No sweep is to make up for a turn that was not taken.
    names = ["stuck-1", "etl", "stuck-2"]
    for name in names:
        fleet.connect(name, databricks if name == "etl" else beast, request_timeout=600)
    calls = beast.inject("slow_request", times=None, seconds=600)
    client = fleet.client
    jobs = {name: client.attach(name, "404") for name in names}
    broker.delete("jobworker-wake")
    tokens = [broker.hget(f"jobworker:default:lane:poll:{name}", "token").decode() for name in names]
    with producer_app(client.config) as app:
        wakes = [
            Wake("poll", name, token, countdown_ms=100) for name, token in zip(names, tokens, strict=True)
        ]
        send_wakes(app, "jobworker", wakes)
    assert broker.llen("jobworker-wake") == 1

    fleet.worker()
    eventually(lambda: calls.hits == 2 and "404" in (jobs["etl"].refresh().stalled_reason or ""))


@pytest.mark.slow
def test_a_killed_workers_countdown_that_comes_back_much_later_does_nothing(fleet, broker, beast):
    fleet.connect("spark", beast, poll_interval=1)
    beast.plan = Plan(duration=FOREVER)
    doomed, client = fleet.worker(), fleet.client
    job = client.submit("spark", beast.spec("load"))
    late = eventually(lambda: held_polls(broker))
    doomed.kill()
    broker.delete("unacked", "unacked_index")
    heir = fleet.worker("-l", "debug")
    eventually(lambda: len(polls_taken(heir)) > 1)

    def come_back():
        task_id = json.loads(late[0])["headers"]["id"]
        taken = polls_taken(heir)[task_id]
        broker.lpush("jobworker", *late[:1] * 10)
        eventually(lambda: polls_taken(heir)[task_id] == taken + 10)

    come_back()
    polls = beast.count("status")
    eventually(lambda: beast.count("status") > polls)
    assert len(eventually(lambda: held_polls(broker))) <= 2, "one chain, which may be just handing over"

    beast.runs[job.refresh().remote_id].finish()
    history, calls = job.wait(60).history(), len(beast.calls)
    come_back()
    eventually(lambda: not broker.llen("jobworker-wake") and not broker.hlen("unacked"))
    assert (job.refresh().state, job.history(), len(beast.calls)) == ("succeeded", history, calls)
    assert len(beast.runs) == 1
