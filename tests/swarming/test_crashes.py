from itertools import pairwise

import redis

from jobworker.simulators.service import FOREVER, Plan
from tests.support.waiting import eventually
from tests.swarming.conftest import await_running

SLOTS = 3


def hold(simulator, kind):
    """Calls of this kind take effect, and their replies never come."""
    return simulator.inject("slow_reply", on=kind, times=None, seconds=600)


def test_workers_killed_during_assignment_and_preemption(fleet, databricks, scheduler):
    fleet.connect("etl", databricks, max_active=SLOTS, request_timeout=60)
    fleet.sink("main", scheduler)
    databricks.plan = Plan(duration=FOREVER, stopping=0.5)
    scheduler.deciding = False
    client, worker = fleet.client, fleet.worker()

    def submit(name, priority):
        return [client.submit("etl", databricks.spec(f"{name}{n}"), priority=priority) for n in range(SLOTS)]

    def replace(worker, fault):
        eventually(lambda: fault.hits, timeout=60)
        worker.kill()
        fault.lift()
        return fleet.worker()

    low = submit("low", 0)
    eventually(lambda: len(scheduler.tasks) == SLOTS)
    with scheduler.lock:
        scheduler.deciding, assigning, creating = True, hold(scheduler, "assign"), hold(databricks, "create")
    worker = replace(replace(worker, assigning), creating)
    for job in low:
        await_running(job)

    stopping = hold(databricks, "cancel")
    high = submit("high", 1)
    worker = replace(worker, stopping)
    for job in high:
        await_running(job)  # all at once, so no slot has leaked

    databricks.plan = Plan()
    for job in high:
        databricks.runs[job.remote_id].finish()
    assert {job.wait(60).state for job in low + high} == {"succeeded"}

    runs = list(databricks.runs.values())
    for number in range(SLOTS):
        own = databricks.runs_named(f"low{number}")
        assert [run.phase for run in own] == ["cancelled", "succeeded"]
        assert all(earlier.ends <= later.created for earlier, later in pairwise(own))
        assert len(databricks.runs_named(f"high{number}")) == 1
    assert max(sum(other.created <= run.created < other.ends for other in runs) for run in runs) == SLOTS
    with redis.Redis.from_url(fleet.server.url) as store:
        assert store.keys("*:slots:*") + store.keys("*:parked:*") == []
