"""A job that needs a person tells the sinks that report failures, and says what to do."""

import time
import uuid

import pytest

from jobworker import Client
from jobworker.backends.base import Found, Run, Status
from jobworker.backends.beast import BeastBackend
from jobworker.client.troubles import holdups
from jobworker.config import read_config
from jobworker.engine import Engine
from jobworker.job import State
from jobworker.simulators.service import FOREVER, Plan
from jobworker.simulators.slack import SlackSimulator
from jobworker.simulators.swarming import SwarmingSimulator
from jobworker.store import Store
from jobworker.store.connect import connect
from jobworker.store.stats import WorkerStats
from tests.support.rig import QUICK


class Night:
    """One worker that takes its turns when told to, on a clock that the test moves."""

    def __init__(self, redis, receiver):
        self.now, self.redis, self._receiver, self._wakes = round(1000 * time.time()), redis, receiver, []
        sinks = {"ops": receiver.settings() | {"states": ["failed"]}}
        self.config = {"namespace": f"night-{uuid.uuid4().hex[:8]}", "tick": 2, "sinks": sinks}
        self.store = Store(redis, self.config["namespace"], self._wakes.extend, self._clock)

    def _clock(self):
        self.now += 1
        return self.now

    def start(self, service, *, served=True):
        connections = {"etl": service.settings() | QUICK | {"poll_interval": 15}}
        self.client = Client(self.config | {"connections": connections}, store=self.store)
        self.engine = Engine(
            read_config(self.config | {"connections": connections if served else {}}), self.store
        )

    def go(self, *strides):
        """Lets each of these numbers of seconds pass. Returns what the sink has been told, as (job, text)."""
        for seconds in strides:
            self.now += round(1000 * seconds)
            self.engine.sweep()
            self._take_turns()
            self.engine.kick()
            self._take_turns()
        return [(event["subject"], event["data"]["stalled_reason"]) for event in self._receiver.events]

    def _take_turns(self):
        wakes, self._wakes[:] = self._wakes[:], []
        for wake in filter(self.engine.serves, wakes):
            self.engine.take_turn(wake)


@pytest.fixture
def night(shared_redis, receiver):
    with connect(shared_redis.url) as redis:
        night = Night(redis, receiver)
        yield night
        night.engine.close()
        night.client.close()


def test_a_submit_that_cannot_be_looked_up_is_told_at_once_and_at_its_deadline(
    night, beast, receiver, monkeypatch
):
    monkeypatch.setattr(BeastBackend, "find", lambda *_: None)
    beast.inject("server_error", on="create")
    with SlackSimulator() as slack:
        night.config["sinks"] |= {
            "chat": slack.settings() | {"digest_wait": 0},
            "good-news": receiver.settings() | {"states": ["succeeded"]},
        }
        night.start(beast)
        job = night.client.submit("etl", beast.spec("load"), name="load", deadline="1h")
        [(subject, text)] = night.go(0, 5, 60, 60)
        [message] = slack.messages
    advice = f"jobworker attach etl REMOTE_ID --job {job.id}"
    assert (subject, "cannot be asked" in text, advice in text) == (job.id, True, True)
    assert (message["text"], advice in str(message["blocks"])) == (
        f"[{night.config['namespace']}] load is stuck on etl",
        True,
    )
    assert receiver.events[0]["type"] == "jobworker.job.submitting"

    worker = {"name": "w", "host": "h", "pid": 1, "connections": ["etl"], "fingerprint": {"a": "b"}}
    night.store.monitor.heartbeat(WorkerStats(**worker), 60)
    diagnosis = night.client.diagnose()["etl"]
    said = " ".join(holdups(night.client.stats().connections[0], diagnosis))
    assert (diagnosis.cause, "by itself" in said) == ("unknown_submits", False)
    assert f"A person must see to {job.id}" in said

    [_, (_, text)] = night.go(3600, 60, 60)
    assert "is to stop (deadline), but cannot" in text
    assert len({event["id"] for event in receiver.events}) == 2
    assert (job.refresh().state, job.abandon().state) == ("submitting", "failed")


@pytest.mark.parametrize("call", ["create", "status"])
def test_calls_that_keep_failing_for_a_job_are_told_once_after_ten_minutes(night, databricks, call):
    databricks.plan = Plan(duration=FOREVER)
    databricks.inject("server_error", on=call, times=None)
    night.start(databricks)
    job = night.client.submit("etl", databricks.spec("load"))
    assert night.go(0, 20, 270, 270) == []
    [(subject, text)] = night.go(90, 700)
    assert (subject, "500" in text) == (job.id, True)


def test_a_dead_credential_is_told_for_one_job_and_throttling_for_none(night, databricks):
    night.start(databricks)
    night.client.submit_many("etl", [databricks.spec("load")] * 5)
    databricks.inject("throttle", on="create", times=None, seconds=1)
    assert night.go(0, 400, 400) == []
    databricks.heal()
    databricks.access_tokens.clear()
    assert len(night.go(60, 400, 400, 400, 400)) == 1


def test_a_run_that_cannot_be_stopped_at_its_time_limit_is_told(night, beast):
    beast.plan = Plan(duration=FOREVER)
    night.start(beast)
    job, cancelled = night.client.submit_many("etl", [beast.spec("load")] * 2, deadline="1m")
    night.go(0, 20)
    cancelled.cancel()
    [(subject, text)] = night.go(60, 60, 60)
    assert (subject, "cannot stop a run" in text, "Stop the run on the service" in text) == (
        job.id,
        True,
        True,
    )


def test_a_run_that_ignores_its_cancel_is_told(night, databricks):
    databricks.plan = Plan(duration=FOREVER, stopping=FOREVER)
    night.start(databricks)
    job = night.client.submit("etl", databricks.spec("load"))
    night.go(0, 20)
    job.cancel()
    assert night.go(0, 500) == []
    [(_, text)] = night.go(200, 200, 200)
    assert "the run goes on" in text


def test_a_damaged_job_is_told_once(night, databricks):
    night.start(databricks)
    job = night.client.submit("etl", databricks.spec("load"))
    night.redis.set(f"jobworker:{night.config['namespace']}:job:{job.id}", '{"labels_json": "{"}')
    [(subject, text)] = night.go(0, 2, 2, 2)
    assert (subject, "jobworker doctor --store" in text) == (job.id, True)


def test_a_connection_that_no_worker_has_is_told_but_not_a_time_without_workers(night, databricks):
    night.start(databricks, served=False)
    job = night.client.submit("etl", databricks.spec("load"))
    assert night.go(0, 86400, 3) == []
    [(subject, text)] = night.go(*[3] * 160)
    assert (subject, "no worker serves connection etl" in text) == (job.id, True)


def test_a_scheduler_that_stays_down_is_told(night, databricks):
    with SwarmingSimulator() as scheduler:
        scheduler.inject("server_error", times=None)
        night.config["sinks"]["quota"] = scheduler.settings() | {"assign": True}
        night.start(databricks)
        night.go(0)
        night.client.submit_many("etl", [databricks.spec("load")] * 3)
        assert night.go(2, 60) == []
        [(_, text)] = night.go(300, 300, 60)
    assert "scheduler quota, which is down" in text


def test_a_scheduler_that_has_lost_its_state_is_reminded_of_its_jobs(night, databricks):
    with SwarmingSimulator() as scheduler:
        night.config["sinks"]["quota"] = scheduler.settings()
        scheduler.deciding = False
        night.start(databricks)
        night.go(0)
        job = night.client.submit("etl", databricks.spec("load"))
        night.go(2, 300)
        scheduler.tasks.clear()
        scheduler.deciding = True
        night.go(2, 2)
        assert job.refresh().state == "queued"
        night.go(300, 2, 2, 600, 2, 2)
        assert job.refresh().attempt == 1


def test_a_second_run_that_cannot_be_stopped_is_told(night, beast, monkeypatch):
    beast.plan = Plan(duration=FOREVER)
    monkeypatch.setattr(BeastBackend, "find", lambda *_: Found([Run("first"), Run("second")]))
    night.start(beast)
    job = night.client.submit("etl", beast.spec("load"))
    [(subject, text)] = night.go(0, 0.1, 0.1)
    assert (subject, "a second run, second" in text, "Stop that run" in text) == (job.id, True, True)


def test_a_run_that_its_service_holds_is_told(night, beast, monkeypatch):
    monkeypatch.setattr(BeastBackend, "poll", lambda *_: Status(State.RUNNING, "Suspended", held="resume it"))
    night.start(beast)
    job = night.client.submit("etl", beast.spec("load"))
    assert night.go(0, 20, 20, 20) == [(job.id, "resume it")]


def test_outputs_that_never_come_are_told_once(night, databricks):
    databricks.inject("server_error", on="output", times=None)
    night.start(databricks)
    job = night.client.submit("etl", databricks.spec("load"), run_timeout="5m")
    assert night.go(0, *[60] * 8) == []
    [(subject, text)] = night.go(*[60] * 20)
    assert (subject, "500" in text, "cancel the job" in text) == (job.id, True, True)


def test_a_job_that_ends_while_it_is_held_is_not_told_again(night, beast, monkeypatch):
    statuses = [Status(State.RUNNING, "Suspended", held="resume it")]
    monkeypatch.setattr(BeastBackend, "poll", lambda *_: statuses[-1])
    night.start(beast)
    job = night.client.submit("etl", beast.spec("load"))
    night.go(0, 20)
    statuses.append(Status(State.SUCCEEDED, "COMPLETED"))
    assert night.go(20, 20) == [(job.id, "resume it")]
    assert job.refresh().state == "succeeded"
