"""A workflow's state is stored, by the script that ends or reopens a step."""

from unittest.mock import patch

import pytest


@pytest.fixture
def client(rig, databricks):
    rig.connect("etl", databricks)
    return rig.client


def key(rig, name):
    return f"jobworker:{rig.config['namespace']}:{name}"


def spec(number):
    task = {"task_key": "a", "notebook_task": {"notebook_path": "/a"}, "existing_cluster_id": "c"}
    return {"run_name": str(number), "tasks": [task]}


def submit(client, count):
    steps = {f"s{number}": {"connection": "etl", "spec": spec(number)} for number in range(count)}
    return client.submit_workflow({"name": "night", "steps": steps})


def test_the_record_follows_each_ending_and_retry(rig, client):
    flow = submit(client, 2)
    one, other = flow.jobs.values()
    for act, state in [
        (one.cancel, b"running"),
        (other.cancel, b"cancelled"),
        (one.retry, b"running"),
        (one.abandon, b"failed"),
    ]:
        act()
        assert rig.redis.hget(key(rig, f"workflow:{flow.id}"), "state") == state
    assert flow.retry().state == "running"
    rig.start()
    assert flow.wait(30).state == "succeeded"


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
@pytest.mark.parametrize(("steps", "calls"), [(3, 1), (1000, 1), (1001, 2)])
def test_as_dict_makes_one_call_for_a_thousand_steps(rig, client, steps, calls):
    submit(client, 1).as_dict()  # Redis now has the script.
    flow = submit(client, steps)
    with patch.object(rig.redis, "execute_command", wraps=rig.redis.execute_command) as run:
        jobs = flow.as_dict()["jobs"]
    assert [job["spec"] for job in jobs.values()] == list(map(spec, range(steps)))
    assert run.call_count == calls


def test_a_record_that_disagrees_with_its_jobs_is_found_and_repaired(rig, client):
    flow = submit(client, 2)
    assert rig.store.inspection.run(repair=False).flaws == {}
    rig.redis.delete(key(rig, f"unsuccessful:{flow.id}"))
    flow.jobs["s0"].cancel()
    for repair in (False, True):
        assert rig.store.inspection.run(repair=repair).flaws == {"wrong_workflow_state": {flow.id}}
    assert flow.refresh().state == "running"
    assert rig.store.inspection.run(repair=False).flaws == {}


def test_it_ends_when_a_step_with_a_damaged_record_is_abandoned(rig, client):
    flow, _ = submit(client, 1), submit(client, 1)
    rig.redis.set(key(rig, f"job:{flow.jobs['s0'].id}"), "{")
    flow.jobs["s0"].abandon()
    assert flow.refresh().state == "failed"


def test_a_wait_ends_although_the_record_is_wrong(rig, client):
    flow = submit(client, 1).cancel()
    rig.redis.hset(key(rig, f"workflow:{flow.id}"), "state", "?")
    assert flow.refresh().state == "running"
    assert flow.wait(10).state == "cancelled"


def test_a_lost_deadline_and_a_lost_alarm_are_found_and_set_again(rig, client):
    steps = {"load": {"connection": "etl", "spec": spec(0)}}
    flow = client.submit_workflow({"name": "night", "steps": steps, "warn_after": "1h", "deadline": "2h"})
    lane = key(rig, "due:continue:workflows")
    timers = rig.redis.zrange(lane, 0, -1, withscores=True)
    assert (len(timers), rig.store.inspection.run(repair=False).flaws) == (2, {})
    for timer, _ in timers:
        rig.redis.zrem(lane, timer)
        assert rig.store.inspection.run(repair=True).flaws == {"wrong_workflow_state": {flow.id}}
    assert rig.redis.zrange(lane, 0, -1, withscores=True) == timers
