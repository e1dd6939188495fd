"""A create call whose outcome is unknown is repeated at once, and the name keeps the two to one run."""

import time
from dataclasses import replace

import pytest

from jobworker.simulators.kubernetes.wire import refusal
from jobworker.simulators.service import FOREVER, Plan
from tests.kube.conftest import manifest, on_redis, only_real, only_simulated
from tests.support.waiting import eventually


def land_lost_requests(cluster):
    """Returns the statuses that they get."""
    lost = [call for call in cluster.calls if call.kind == "create" and call.fault]
    return [cluster.answer(replace(call, fault=None))[0].status for call in lost]


@on_redis
@pytest.mark.parametrize("ending", ["succeeded", "cancelled"])
def test_a_first_call_that_lands_after_the_repeats_run_has_ended_makes_no_run(cluster, rig, admin, ending):
    rig.connect("k8s", cluster, settle_time="1h")
    cluster.plan = Plan(duration=FOREVER)
    cluster.inject("lost_request", on="create")
    rig.start()
    job = rig.client.submit("k8s", manifest(cluster, "nightly", ttlSecondsAfterFinished=0))
    eventually(lambda: job.refresh().state == "running")
    (job.cancel if ending == "cancelled" else cluster.runs[job.remote_id].finish)()
    assert job.wait(60).state == ending
    # Releases go in order, so the first job's would have come by the time that this one's object has gone.
    cluster.plan = Plan()
    other = rig.client.submit("k8s", manifest(cluster, "other", ttlSecondsAfterFinished=0)).wait(60)
    eventually(lambda: other.id not in str(admin.all("jobs")))
    assert land_lost_requests(cluster) == [409]
    assert [run.id for run in cluster.runs_named("nightly")] == [job.remote_id]


@on_redis
@pytest.mark.parametrize("hindrance", ["cancel", "pause"])
def test_a_cancel_or_a_pause_allows_no_repeat_and_the_first_calls_run_is_found(cluster, rig, hindrance):
    rig.connect("k8s", cluster, settle_time="1h")
    cluster.plan, late = Plan(duration=FOREVER), cluster.inject("lost_request", on="create")
    blind = cluster.inject("throttle", on="status", times=None, seconds=0.05, only=lambda _: late.hits)
    rig.start()
    job = rig.client.submit("k8s", cluster.spec("nightly"))
    eventually(lambda: blind.hits)
    job.cancel() if hindrance == "cancel" else rig.client.pause("k8s")
    blind.lift()
    eventually(lambda: cluster.count("status") > 1 + blind.hits)  # One came before the first call.
    eventually(lambda: not rig.store.jobs.read([job.id])[0].record.lease)
    assert (job.refresh().state, cluster.count("create")) == ("submitting", 1)
    assert land_lost_requests(cluster) == [201]
    assert job.cancel().wait(60).state == "cancelled"
    assert [(run.id, run.phase) for run in cluster.runs.values()] == [(job.remote_id, "cancelled")]


@on_redis
@only_simulated
def test_a_refusal_of_the_repeat_ends_no_job_while_the_first_call_may_land(cluster, rig, driver):
    rig.connect("k8s", cluster, settle_time="1h")
    cluster.inject("lost_request", on="create")
    rig.start()
    with driver.refusing(refusal(422, "a policy allows only one of these", "Invalid"), on="create"):
        job = rig.client.submit("k8s", cluster.spec("nightly"))
        eventually(lambda: "allows only one" in (job.refresh().stalled_reason or ""))
    land_lost_requests(cluster)
    assert (job.wait(60).state, list(cluster.runs)) == ("succeeded", [job.remote_id])


@on_redis
@only_simulated
def test_repeats_that_meet_a_full_quota_do_not_prolong_the_doubt(cluster, rig):
    rig.connect("k8s", cluster, request_timeout=1, settle_time=0)
    cluster.set_quota({"count/jobs.batch": 0})
    cluster.inject("lost_request", on="create")
    rig.start()
    job = rig.client.submit("k8s", cluster.spec("nightly"))
    eventually(lambda: (job.refresh().stalled_reason or "").startswith("waiting for room in a quota"))
    assert job.cancel().wait(60).state == "cancelled"


@only_real
def test_the_jobs_of_a_killed_worker_go_on_once_its_lease_is_free(cluster, fleet):
    """With default times, so that what it prints is what a user would see."""
    del fleet.config["tick"], fleet.config["lease"]
    fleet.config["connections"]["k8s"] = cluster.settings()
    late = cluster.inject("slow_request", on="create", times=5, seconds=600)
    doomed = fleet.worker()
    jobs = fleet.client.submit_many("k8s", [manifest(cluster, "nightly", ttlSecondsAfterFinished=0)] * 5)
    eventually(lambda: late.hits == 5)
    doomed.kill()
    killed = time.monotonic()
    fleet.worker()
    eventually(lambda: len(cluster.runs) == 5, timeout=120)
    print(f"{time.monotonic() - killed:.1f} s from the kill to the last run")
    assert {job.wait(60).state for job in jobs} == {"succeeded"}
    assert land_lost_requests(cluster) == [409] * 5
    assert sorted(cluster.runs) == sorted(job.remote_id for job in jobs)
