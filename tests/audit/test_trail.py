"""Who did what: in each job's history, and in the audit trail."""

import getpass
import socket
from contextvars import Context
from datetime import UTC, datetime

import pytest

from jobworker import InvalidOption, WrongState
from jobworker.errors import Unavailable
from jobworker.settings import SinkSettings
from jobworker.sinks.base import Sink
from jobworker.store.asking import acting_as
from jobworker.store.scripts import Scripts
from jobworker.testing import Kit, failure, running
from tests.support.waiting import eventually

ME = f"{getpass.getuser()}@{socket.gethostname()}"
SPEC = {"command": ["true"]}
FLOW = {"name": "flow", "steps": {"a": {"connection": "etl", "spec": SPEC}}}


@pytest.fixture
def kit():
    hourly = {"cron": "0 * * * *", "connection": "etl", "spec": SPEC}
    config = {"connections": {"etl": {"kind": "shell"}}, "schedules": {"hourly": hourly}}
    with Kit(config, now=datetime(2030, 1, 1, 0, 30, tzinfo=UTC)) as kit:
        yield kit


def told(job):
    return [(change.state, change.by) for change in job.history()]


def trail(client, **filters):
    return [(each.by, each.action, each.target, each.detail) for each in reversed(client.audit(**filters))]


def test_a_cancel_that_the_engine_finishes_names_who_asked_first(kit):
    kit.script("etl", running())
    job = kit.client.submit("etl", SPEC)
    kit.drain()
    for name in ("ada", "bob"):
        with acting_as(name):
            job.cancel()
    kit.drain()
    job.retry()
    kit.drain()
    assert [each for each in told(job) if each[1]] == [("queued", ME), ("cancelled", "ada"), ("queued", ME)]
    assert trail(kit.client) == [("ada", "cancel", job.id, ""), (ME, "retry", job.id, "")]


def test_what_follows_from_an_action_is_the_engines(kit):
    kit.script("etl", failure())
    first = kit.client.submit("etl", SPEC)
    second = kit.client.submit("etl", SPEC, after=first)
    kit.drain()
    first.retry(SPEC | {"cwd": "/not-for-the-trail"}, downstream=False)
    assert told(second) == [("queued", ME), ("cancelled", None), ("queued", None)]
    assert trail(kit.client) == [(ME, "retry", first.id, "spec, downstream=False")]


def test_every_action_is_listed_but_plain_submits_and_those_that_do_nothing(kit):
    client = kit.client
    job, flow = client.submit("etl", SPEC, key="k"), client.submit_workflow(FLOW)
    client.submit("etl", SPEC, key="k", on_existing="rerun")
    client.cancel_many(all=True, dry_run=True)
    client.poll_now("etl", [1])
    with pytest.raises(WrongState):
        job.retry()
    assert client.audit() == []

    client.pause("etl")
    client.set_limit("etl", 3)
    client.set_limit("etl", max_active=None)
    client.resume(connection="etl")
    job.abandon().cancel()
    client.submit("etl", SPEC, key="k", on_existing="rerun")
    flow.cancel().retry()
    attached = client.attach("etl", 7)
    client.fire("hourly", at="2029-12-01T05:00Z")
    client.backfill("hourly", "2029-12-02", "2029-12-03", max_active=2)
    client.stop_backfill("hourly")
    assert [entry[1:] for entry in trail(client, by=ME)] == [
        ("pause", "etl", ""),
        ("set_limit", "etl", "max_active=3"),
        ("set_limit", "etl", "max_active=None"),
        ("resume", "etl", ""),
        ("abandon", job.id, ""),
        ("rerun", job.id, "spec"),
        ("cancel", flow.id, ""),
        ("retry", flow.id, ""),
        ("attach", attached.id, "remote_id=7"),
        ("fire", "hourly", "at=2029-12-01T05:00Z"),
        ("backfill", "hourly", "start=2029-12-02, end=2029-12-03, max_active=2"),
        ("stop_backfill", "hourly", ""),
    ]
    assert told(flow.jobs["a"]) == [("queued", ME), ("cancelled", ME), ("queued", ME)]


def test_an_answer_names_who_gave_it(kit):
    asked = [kit.client.submit("etl", SPEC, approval="Go?") for _ in range(3)]
    kit.drain()
    with acting_as("ada"):
        asked[0].approve(), asked[1].reject(), asked[1].mark_succeeded({"rows": 1})
    assert [entry[:2] for entry in trail(kit.client)] == [
        ("ada", action) for action in ("approve", "reject", "mark_succeeded")
    ]
    by_ada = [[state for state, by in told(job) if by == "ada"] for job in asked]
    assert by_ada == [["queued"], ["cancelled", "queued", "succeeded"], []]


def test_a_schedule_names_itself_and_leaves_the_trail_alone(kit):
    kit.advance("1h")
    [job] = kit.client.list()
    assert (told(job)[0], kit.client.audit()) == (("queued", "schedule:hourly"), [])


def test_filters_and_pages(kit):
    for name in ("ada", "bob", "ada"):
        kit.advance("1h", schedules=False)
        with acting_as(name):
            kit.client.pause("etl")
    newest, middle, oldest = kit.client.audit()
    assert newest.at == kit.now
    assert kit.client.audit("90m") == [newest, middle]
    assert kit.client.audit(by="ada") == [newest, oldest]
    assert kit.client.audit(limit=1, cursor=newest.id) == [middle]
    with pytest.raises(InvalidOption, match="since"):
        kit.client.audit("lately")


def test_scripts_that_run_twice_make_one_entry(rig, beast, monkeypatch):
    rig.connect("ml", beast)
    client, once = rig.client, Scripts._evaluate
    jobs = client.submit_many("ml", [{"jobName": "a"}] * 3)
    monkeypatch.setattr(Scripts, "_evaluate", lambda *call: once(*call) and once(*call))
    client.pause("ml")
    client.cancel_many(jobs)
    jobs[0].retry()
    assert [entry[1:3] for entry in trail(client)] == [
        ("pause", "ml"),
        ("cancel", "3 jobs"),
        ("retry", jobs[0].id),
    ]


def test_a_bulk_action_is_one_line_and_the_trail_is_bounded(rig, beast):
    rig.connect("ml", beast)
    client, key = rig.client, f"jobworker:{rig.config['namespace']}:audit"
    jobs = client.submit_many("ml", [{"jobName": "a"}] * 250)
    rig.redis.zadd(
        key,
        {f'{{"request":"{n}","by":"old","action":"pause","subject":"connection"}}': n for n in range(10_000)},
    )
    client.cancel_many(all=True)
    newest, *older = client.audit()
    assert (newest.target, set(newest.jobs)) == ("250 jobs", {job.id for job in jobs})
    assert (len(older), older[-1].request) == (9_997, "3")


def test_an_action_between_the_batches_of_another_does_not_double_it(kit, monkeypatch):
    client, cancel = kit.client, kit.client.store.jobs._cancel_jobs
    client.submit_many("etl", [SPEC] * 150)
    monkeypatch.setattr(
        client.store.jobs,
        "_cancel_jobs",
        lambda *args: (cancel(*args), Context().run(client.pause, "etl"))[0],
    )
    client.cancel_many(all=True)
    assert [entry[1:3] for entry in trail(client)] == [("cancel", "150 jobs"), *[("pause", "etl")] * 2]


class Keeper(Sink):
    class Settings(SinkSettings):
        @property
        def selection(self):
            return super().selection._replace(archives=True)

    is_away, taken = True, ()

    def send(self, changes):
        if self.is_away:
            self.is_away = False
            raise Unavailable("away")
        self.taken += tuple(change.action for change in changes if change.action)


def test_only_an_archive_gets_the_trail_also_after_an_outage(rig, beast, receiver):
    rig.connect("ml", beast)
    rig.sink("hook", receiver, late=True)
    keeper = Keeper(Keeper.Settings(kind="keeper", url="https://sink.invalid", connections=["ml"]), "")
    client = rig.client
    client.pause("ml")
    rig.engine().kick()
    client.resume("ml")
    client.pause("ml")
    assert client.sinks()[0].backlog == 0
    rig.start().add_sink("keeper", keeper)
    eventually(lambda: len(keeper.taken) == 3)
    client.submit("ml", {"jobName": "a"}).cancel()
    eventually(lambda: len(keeper.taken) == 4 and len(receiver.events) >= 2)
    assert list(keeper.taken) == client.audit()[::-1]
    assert [event["type"] for event in receiver.events] == ["jobworker.job.queued", "jobworker.job.cancelled"]
