"""Every version must open what commit 3e2ee97, the second build of 0.1.0, stored, and finish its jobs.

Its limit on outputs was lowered for the occasion, so that a cut one fits in the file.
"""

import json
import time

import pytest
from celery import Celery

from jobworker import OutputsUnavailable
from jobworker.celery.complete import WaiterCompleter
from jobworker.job import State
from jobworker.simulators.service import FOREVER, Plan
from jobworker.simulators.swarming import SwarmingSimulator
from jobworker.store import Store
from tests.store.old_stores import migrate_with_kills, read_store, start_runs, write_keys
from tests.support.waiting import eventually

pytestmark = pytest.mark.parametrize("rig", ["redis"], indirect=True)

# By name, each job's state as stored, its ending, and how many runs it has had by then.
JOBS = {
    **dict.fromkeys(
        ["succeeded", "masked", "done-a", "done-b", "first", "cut"], ("succeeded", "succeeded", 1)
    ),
    **dict.fromkeys(["failed", "bad"], ("failed", "failed", 1)),
    **dict.fromkeys(["cancelled", "behind-bad", "called-off-a"], ("cancelled", "cancelled", 0)),
    **dict.fromkeys(["slow", "limited-1", "with-on-end", "awaited"], ("running", "succeeded", 1)),
    **dict.fromkeys(["reads-first", "limited-2", "limited-3", "parked"], ("queued", "succeeded", 1)),
    **dict.fromkeys(["held", "late", "sliced", "queued"], ("queued", "succeeded", 1)),
    "timed-out": ("timed_out", "timed_out", 0),
    "overrunning": ("running", "timed_out", 1),
    "starting": ("starting", "succeeded", 1),
    "claimed": ("submitting", "succeeded", 1),
    "reads-cut": ("queued", "failed", 0),
}
WORKFLOWS = {
    "done": ("succeeded", "succeeded"),
    "broken": ("failed", "failed"),
    "called-off": ("cancelled", "cancelled"),
    "under-way": ("running", "failed"),
    "half-made": ("running", "succeeded"),
}


@pytest.fixture(params=["in one go", "killed after each step"])
def old(request, rig, databricks, beast, receiver):
    stored = json.loads(read_store("format_1_with_workflows.json", databricks=databricks, beast=beast))
    # Two hours on: past every lease, delay and timeout, and before the schedule's next time.
    shift = stored["written_at"] + 7_200_000 - round(time.time() * 1000)

    def clock():
        return round(time.time() * 1000) + shift

    namespace = rig.config["namespace"]
    rig.store = Store(rig.redis, namespace, rig._send, clock)
    rig.connect("databricks", databricks, fair_by="team", dimensions={"pool": "gpu"})
    rig.connect("beast", beast)
    rig.connect("paused", beast)
    rig.sink("hook", receiver, late=True)
    rig.config["limits"] = {"gpus": {"max_active": 3, "labels": {"gpu": "yes"}}}
    nightly = {"cron": "0 2 * * *", "connection": "databricks", "spec": databricks.spec("nightly")}
    rig.config["schedules"] = {"nightly": nightly}
    for name in ("overrunning", "limited-1"):
        databricks.script(name, Plan(duration=FOREVER))
    start_runs(stored["runs"], databricks, beast)
    write_keys(rig.redis, namespace, stored["keys"])
    if request.param != "in one go":
        assert len(list(migrate_with_kills(rig.redis, namespace, clock))) > 60
    with SwarmingSimulator() as scheduler:
        rig.sink("quota", scheduler, dimensions={"pool": "gpu"})
        yield rig


def jobs_of(client):
    return {job.name: job for job in client.list(limit=100) if job.name in JOBS}


def test_everything_opens_whole(old, databricks, beast):
    client = old.client
    jobs = jobs_of(client)

    assert {name: job.state for name, job in jobs.items()} == {name: row[0] for name, row in JOBS.items()}
    assert {job.state for job in jobs.values()} == set(State)
    for name, job in jobs.items():
        if not name.startswith("reads-"):
            assert job.spec == (databricks if job.connection == "databricks" else beast).spec(name)
        assert [change.sequence for change in job.history()] == list(range(1, job.sequence + 1))
    assert "${after.first.outputs.result}" in json.dumps(jobs["reads-first"].spec)
    assert jobs["first"].result()["result"] == "s3://lake/é"
    for name in ("cut", "masked"):
        with pytest.raises(OutputsUnavailable, match="cut or masked"):
            jobs[name].result()

    assert {flow.name: flow.state for flow in client.list_workflows()} == {
        name: row[0] for name, row in WORKFLOWS.items()
    }
    stats = client.stats()
    assert [each.name for each in stats.connections if each.paused] == ["paused"]
    assert [(each.max_active, each.configured) for each in stats.limits if each.name == "gpus"] == [(1, 3)]
    assert [letter.change.id for letter in client.dead_letters("hook")] == [jobs["failed"].id]
    assert [time.action for time in client.backfill("nightly", "2020-01-01", "2020-01-03", dry_run=True)] == [
        "leave",
        "leave",
        "run",
    ]
    assert old.store.inspection.run(repair=False).flaws == {}


def test_a_confined_caller_sees_just_the_workflows_on_its_connections(old):
    used = {flow.id: {job.connection for job in flow.jobs.values()} for flow in old.client.list_workflows()}
    for connections in ({"databricks"}, {"beast"}, {"databricks", "beast"}):
        # One with no job yet does not say which it uses.
        hidden = {name for name, own in used.items() if not (own and own <= connections)}
        assert old.store.workflows.beyond(list(used), connections) == hidden


def test_everything_is_finished_and_told(old, databricks, beast, receiver):
    client, sent = old.client, []
    app = Celery(broker="memory://", backend="cache+memory://", set_as_current=False)
    app.backend.forget("awaited")
    app.send_task = lambda name, *_, **__: sent.append(name)
    old.start().add_lane("resume", "tasks", WaiterCompleter(app, old.store))
    jobs = jobs_of(client)
    old.store.outbox.repeat("quota", [jobs["parked"].id])  # The simulator is new, and has not heard of it.

    for name in ("queued", "reads-first", "starting"):
        jobs[name].wait(timeout=30)
    assert [jobs[name].refresh().state for name in ("held", "limited-2", "limited-3")] == ["queued"] * 3
    jobs["sliced"].wait(timeout=30)
    client.resume("paused")
    databricks.runs_named("limited-1")[0].finish()

    assert {
        name: (job.wait(timeout=30).state, len(databricks.runs_named(name) + beast.runs_named(name)))
        for name, job in jobs.items()
    } == {name: row[1:] for name, row in JOBS.items()}
    assert "cut or masked" in jobs["reads-cut"].error
    assert "s3://lake/é" in str(databricks.runs_named("reads-first")[0].body)
    assert {flow.name: flow.wait(60).state for flow in client.list_workflows()} == {
        name: row[1] for name, row in WORKFLOWS.items()
    }
    eventually(lambda: len(client.list(labels={"schedule": "nightly"}, state="succeeded")) == 3)
    assert len(databricks.runs_named("nightly")) == 3
    eventually(lambda: app.backend.get_state("awaited") == "SUCCESS" and sent)
    assert sent == ["app.report"]

    def told(name):
        return [
            event["type"].split(".")[-1] for event in receiver.events if event["subject"] == jobs[name].id
        ]

    eventually(lambda: "succeeded" in told("late"))
    assert told("late")[:3] == ["queued", "late", "submitting"]
    assert client.replay("hook") == 1
    eventually(lambda: told("failed") == ["failed"])


def test_its_workflows_can_be_waited_for_and_tell_only_of_new_endings(old, receiver, databricks):
    old.sink("hook", receiver, workflows=True, states=[], connections=["databricks"])
    flows = {flow.name: flow for flow in old.client.list_workflows()}
    jobs = [old.client.submit("databricks", databricks.spec(name), after=flows[name]) for name in WORKFLOWS]
    old.start()
    assert [job.wait(60).state == "succeeded" for job in jobs] == [
        ending == "succeeded" for _, ending in WORKFLOWS.values()
    ]
    eventually(lambda: len(receiver.events) >= 2)
    told = sorted((event["data"]["name"], event["data"]["state"]) for event in receiver.events)
    assert told == [("half-made", "succeeded"), ("under-way", "failed")]


def test_its_workflows_are_told_only_to_the_sinks_of_their_connections(old, receiver, beast):
    old.sink("hook", receiver, workflows=True, states=[], connections=["paused"])
    [flow] = old.client.list_workflows(name="under-way")
    old.start()
    flow.wait(60)
    step = {"connection": "paused", "spec": beast.spec("last")}
    last = old.client.submit_workflow({"name": "last", "steps": {"only": step}}).cancel()
    eventually(lambda: last.id in [event["subject"] for event in receiver.events])
    assert flow.id not in [event["subject"] for event in receiver.events]
