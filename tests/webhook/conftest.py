import time

import pytest

from jobworker import Client
from jobworker.config import read_config
from jobworker.engine import Engine
from jobworker.simulators.slack import SlackSimulator
from jobworker.sinks.slack import sink
from jobworker.store import Store
from jobworker.store.connect import connect


class Desk:
    """A worker that only delivers, when told to, on a clock that the test moves. Jobs stay queued."""

    def __init__(self, redis, namespace, connection):
        self.now, self._wakes = round(1000 * time.time()), []
        self.redis, self.prefix = redis, f"jobworker:{namespace}:"
        self.store = Store(redis, namespace, self._wakes.extend, self._clock)
        self.config = {"namespace": namespace, "connections": {"etl": connection, "ml": connection}}
        self.client = Client(self.config, store=self.store)
        self.engine = None

    def _clock(self):
        self.now += 1
        return self.now

    def sinks(self, **tables):
        if self.engine:
            self.engine.close()
        self.config |= {"sinks": tables}
        self.engine = Engine(read_config(self.config), self.store)
        self.engine.kick()

    def submit(self, connection="etl", **options):
        return self.client.submit(connection, {"job_id": 42}, **options)

    def fail(self, connection="etl", **options):
        job = self.submit(connection, **options)
        job.abandon()
        return job

    def tick(self, after=0):
        self.now += round(1000 * after)
        self.engine.kick()
        while self._wakes:
            wake = self._wakes.pop(0)
            if wake.kind == "deliver" and self.engine.serves(wake):
                self.engine.take_turn(wake)

    def report(self):
        (report,) = self.client.sinks()
        return report

    def stored_text(self):
        names = list(self.redis.scan_iter(self.prefix + "lane:*"))
        return repr([self.redis.hgetall(name) for name in names])


@pytest.fixture
def desk(shared_redis):
    connection = {"kind": "databricks", "url": "http://127.0.0.1:9", "token": "made-up-token"}
    desk = Desk(connect(shared_redis.url), f"desk-{time.monotonic_ns()}", connection)
    yield desk
    if desk.engine:
        desk.engine.close()
    desk.client.close()


@pytest.fixture
def slack():
    with SlackSimulator() as simulator:
        yield simulator


@pytest.fixture
def no_rate_limit(monkeypatch):
    monkeypatch.setattr(sink, "_SPACING", 0)
    monkeypatch.setattr("jobworker.simulators.slack._BURST", 1000)
