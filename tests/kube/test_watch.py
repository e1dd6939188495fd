"""Endings are heard of between polls. Here a grown job's next poll is an hour away, so only a watch can."""

import json
import random
import time
from collections import Counter
from functools import partial
from itertools import pairwise
from statistics import median
from unittest.mock import patch

import pytest

from jobworker.backends.base import Run
from jobworker.simulators.server import Response
from jobworker.simulators.service import FOREVER, Plan
from tests.kube.conftest import name_of, on_redis, only_real, only_simulated, without
from tests.kube.test_operators import resource
from tests.kube.test_promises import has_condition
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def rig(cluster, rig):
    cluster.plan = Plan(duration=FOREVER)
    rig.connect("k8s", cluster, poll_interval="1h")
    return rig


def running(rig, *specs):
    """Jobs that are polled no more unless a watch asks for it."""
    jobs = rig.client.submit_many("k8s", specs)
    due = f"jobworker:{rig.config['namespace']}:due:poll:k8s"
    for job in jobs:
        eventually(lambda: job.refresh().state == "running")  # noqa: B023
    for job in jobs:
        eventually(lambda: rig.redis.zadd(due, {job.id: 2**50}, xx=True, ch=True))  # noqa: B023
    return jobs


def watches(cluster):
    return [call for call in cluster.calls if call.kind == "watch"]


def ends(cluster, job):
    cluster.runs[job.refresh().remote_id].finish()
    return job.wait(30).state == "succeeded"


@on_redis
def test_endings_of_each_kind_are_heard(cluster, rig, admin):
    rig.start()
    job, ray, deleted = running(rig, cluster.spec("a"), resource("rayjobs", "b"), cluster.spec("c"))
    eventually(lambda: len({call.path for call in watches(cluster)}) == 2)
    cluster.runs[ray.remote_id].finish()
    admin.call("DELETE", "jobs", deleted.remote_id.partition("/")[2], {"propagationPolicy": "Background"})
    assert ends(cluster, job)
    assert (ray.wait(30).state, deleted.wait(30).state) == ("succeeded", "cancelled")


@on_redis
@only_simulated
def test_one_holder_at_a_time_gets_the_last_cursor_while_there_are_runs(rig):
    hold = partial(rig.store.polls.hold_watch, "k8s", "topic")
    assert hold("first", 60, None) is None
    job = rig.client.attach("k8s", "nightly")
    assert [hold("first", 60, None), hold("first", 60, "7"), hold("second", 60, "5")] == ["", "7", None]
    hold("first", 0, "8")
    assert [hold("second", 60, None), hold("first", 60, None)] == ["8", None]
    job.abandon()
    assert hold("second", 60, "9") is None


@on_redis
def test_a_version_that_is_too_old_is_replaced(cluster, rig):
    def is_too_old(call):
        call.query["resourceVersion"] = "1"
        return True

    cluster.compact()
    gone = cluster.inject("slow_request", on="watch", seconds=0, only=is_too_old)
    rig.start()
    # A real server has no versions of this kind from before it was defined.
    [job] = running(rig, resource("rayjobs", "a"))
    eventually(lambda: gone.hits and sum(call.query == {"limit": "1"} for call in cluster.calls) == 2)
    assert ends(cluster, job)


@on_redis
@only_real
def test_one_worker_watches_another_takes_over_and_the_calls_stop_with_the_last_run(cluster, rig):
    rig.start()
    second = rig.start()
    job, other = running(rig, cluster.spec("a"), cluster.spec("b"))
    eventually(lambda: watches(cluster))
    second.connections.backend("k8s").poll(Run(other.remote_id, handle={"mark": "any"}))
    eventually(lambda: len(watches(cluster)) >= 3)
    times = [call.time for call in watches(cluster)]
    assert all(later - earlier >= 0.9 for earlier, later in pairwise(times))

    blind = cluster.inject("slow_request", on="watch", seconds=60)
    eventually(lambda: blind.hits)  # As good as killed.
    assert ends(cluster, job)
    assert ends(cluster, other)
    eventually(lambda: time.monotonic() - watches(cluster)[-1].time > 3, timeout=20)


@on_redis
@only_simulated
def test_after_a_reload_the_watch_goes_on_at_once(cluster, rig):
    old = rig.start()
    [job] = running(rig, cluster.spec("a"))
    eventually(lambda: watches(cluster))
    rig.retire(old)
    rig.start()
    polls = cluster.count("status")
    old.close()
    eventually(lambda: cluster.count("status") > polls)
    calls = len(watches(cluster))
    eventually(lambda: len(watches(cluster)) > calls)
    assert ends(cluster, job)


@on_redis
def test_without_the_right_to_watch_jobs_end_and_the_log_says_why_they_are_slow(cluster, rig, caplog):
    cluster.grant(without(("watch", "jobs")))
    rig.start()
    job = rig.client.submit("k8s", cluster.spec("a"))
    eventually(lambda: 'cannot watch resource "jobs"' in caplog.text)
    assert ends(cluster, job)
    assert (len(watches(cluster)), job.stalled_reason) == (1, None)


@on_redis
@only_real
def test_a_throttle_is_waited_out_and_no_ending_is_missed_meanwhile(cluster, rig):
    rig.start()
    [job] = running(rig, cluster.spec("a"))
    eventually(lambda: watches(cluster))
    throttle = cluster.inject("throttle", on="watch", seconds=1.5)
    eventually(lambda: throttle.hits)
    assert ends(cluster, job)
    throttled, following = next(pair for pair in pairwise(watches(cluster)) if pair[0].fault)
    assert following.time - throttled.time >= 1.5


@on_redis
@only_simulated
def test_a_burst_past_the_limit_of_a_reply_and_odd_objects_stop_nothing(cluster, rig):
    odd = {"metadata": {"name": "odd", "finalizers": ["jobworker/follow"]}, "status": {"conditions": [1]}}
    odd["spec"] = {"padding": "x" * 2**20}
    burst = (json.dumps({"type": "MODIFIED", "object": odd}) + "\n").encode() * 33 + b'{"type": "ADDED"}\n'
    answer = cluster.answer

    def after_a_burst(request):
        response, fault = answer(request)
        is_news = request.kind == "watch" and b"Complete" in response.body
        return Response(200, burst + response.body) if is_news else response, fault

    rig.start()
    [job] = running(rig, cluster.spec("a"))
    eventually(lambda: watches(cluster))
    with patch.object(cluster, "answer", after_a_burst):
        assert ends(cluster, job)


@only_real
def test_endings_among_many_runs_and_two_workers_at_default_settings(cluster, fleet):
    """It prints the time from a Job's `Complete` to its job's ending, and the calls a second."""
    cluster.plan = Plan(duration=FOREVER)
    del fleet.config["tick"], fleet.config["lease"]
    fleet.config["connections"]["k8s"] = cluster.settings()
    fleet.worker(), fleet.worker()
    client = fleet.client
    jobs = client.submit_many("k8s", [cluster.spec("nightly")] * 100)
    eventually(lambda: len(client.list(state="running", limit=None)) == 100, timeout=300, pause=1)
    time.sleep(30)  # A new run is polled sooner.
    first = len(cluster.calls)
    time.sleep(15)
    kinds = Counter(call.kind for call in cluster.calls[first:])
    assert 0 < kinds["watch"] <= 16

    def seconds_to_notice(job):
        time.sleep(random.random())
        cluster.runs[job.refresh().remote_id].finish()
        path = f"/apis/batch/v1/namespaces/{cluster.namespace}/jobs/{name_of(job)}"
        eventually(lambda: has_condition(cluster.plane.call("GET", path), "Complete"))
        began = time.monotonic()
        assert job.wait(60).state == "succeeded"
        return time.monotonic() - began

    times = list(map(seconds_to_notice, jobs[:20]))
    print(f"noticed in {median(times):.2f} s, at most {max(times):.2f}. Calls in 15 s: {dict(kinds)}")
