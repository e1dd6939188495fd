"""One object for each attempt, cancels that leave nothing, and objects that go in the end."""

import time
import uuid
from collections import Counter

import pytest

from jobworker.backends.base import Submission
from jobworker.errors import Unavailable
from jobworker.simulators.kubernetes.cluster import access_of
from jobworker.simulators.kubernetes.controllers import CONTROLLERS
from jobworker.simulators.service import FOREVER, Plan
from tests.kube.conftest import manifest, name_of, on_redis, only_simulated, without
from tests.kube.real_cluster import ROLE, rights_in
from tests.kube.test_companions import RING, SERVICE, SETTINGS, listed
from tests.kube.test_leftovers import TORCH
from tests.support.waiting import eventually

pytestmark = on_redis
ENDLESS = Plan(duration=FOREVER)


def running(client, cluster, name="nightly", plan=ENDLESS, **spec):
    cluster.script(name, plan)
    job = client.submit("k8s", manifest(cluster, name, **spec))
    eventually(lambda: job.refresh().state == "running")
    return job


def has_condition(found, word):
    return any(each["type"] == word for each in found.get("status", {}).get("conditions", ()))


def test_each_attempt_has_an_object_of_its_own_that_labels_find(cluster, client, admin):
    cluster.script("nightly", Plan("failed"), Plan(result='{"rows": 7}'))
    spec = cluster.spec("nightly") | {"metadata": {"generateName": "nightly-", "labels": {"team": "ml"}}}
    job = client.submit("k8s", spec, retries=1, retry_delay=0)
    assert job.result(60) == {"rows": 7}
    objects = [found["metadata"] for found in admin.all("jobs")]
    assert {f"{cluster.namespace}/{each['name']}" for each in objects} == set(cluster.runs)
    assert [(each["labels"]["jobworker/job"], each["labels"]["team"]) for each in objects] == [
        (job.id, "ml")
    ] * 2
    assert [pod["metadata"]["labels"]["jobworker/job"] for pod in admin.all("pods")] == [job.id] * 2


def test_a_lost_reply_under_the_quota_that_it_filled_is_adopted(cluster, client):
    cluster.set_quota({"count/jobs.batch": 1})
    cluster.inject("lost_reply", on="create")
    job = client.submit("k8s", cluster.spec("nightly")).wait(60)
    assert (job.state, list(cluster.runs), cluster.count("create")) == ("succeeded", [job.remote_id], 1)


def test_a_call_that_arrives_after_its_repeat_makes_no_second_object(cluster, rig, driver):
    rig.connect("k8s", cluster, request_timeout=1)
    cluster.plan, late = ENDLESS, cluster.inject("slow_request", on="create", seconds=60)
    rig.start()
    job = rig.client.submit("k8s", cluster.spec("nightly"))
    eventually(lambda: job.refresh().state == "running")
    late.lift()
    with pytest.raises(Unavailable, match="already exists"):  # What any copy of that call gets.
        driver.backend.submit(Submission(job.id, job.attempt, job.spec))
    cluster.runs[job.remote_id].finish()
    assert (job.wait(60).state, list(cluster.runs)) == ("succeeded", [job.remote_id])


def test_the_name_of_an_attempt_that_was_sent_twice_stays_taken_until_the_last_lookup(cluster, rig, admin):
    rig.connect("k8s", cluster, request_timeout=1, settle_time=0.5)
    cluster.inject("lost_request", on="create")
    rig.start()
    assert rig.client.submit("k8s", manifest(cluster, "nightly", ttlSecondsAfterFinished=0)).result(60)
    eventually(lambda: not admin.all("jobs"))
    first = {call.kind: call.time for call in reversed(cluster.calls)}
    assert first["patch"] - first["create"] > 2.99  # Each of the two calls has had 1.5 s to arrive.


def test_a_full_quota_waits_until_a_finished_object_has_gone(cluster, client):
    cluster.set_quota({"count/jobs.batch": 1})
    first = running(client, cluster, ttlSecondsAfterFinished=0)
    second = client.submit("k8s", cluster.spec("second"))
    eventually(lambda: "exceeded quota" in (second.refresh().stalled_reason or ""))
    cluster.runs[first.remote_id].finish()
    assert (second.wait(60).state, second.attempt, len(cluster.runs)) == ("succeeded", 1, 2)


def test_a_job_with_zero_time_to_live_that_ends_unseen_is_neither_lost_nor_run_again(cluster, client, admin):
    cluster.plan = Plan(result="kept")
    cluster.inject("lost_reply", on="create")

    def is_ours_after_the_create(call):
        return bool(cluster.runs) and cluster.token in call.headers["Authorization"]

    blind = cluster.inject("outage", on="status", times=None, only=is_ours_after_the_create)
    job = client.submit("k8s", manifest(cluster, "nightly", ttlSecondsAfterFinished=0))
    eventually(lambda: any(has_condition(found, "Complete") for found in admin.all("jobs")))
    hits = blind.hits
    eventually(lambda: blind.hits > hits + 3)
    blind.lift()
    assert job.result(60) == {"result": "kept"}
    eventually(lambda: not admin.all("jobs") and not admin.all("pods"))
    assert list(cluster.runs) == [job.remote_id]


def test_an_object_that_is_deleted_after_its_end_keeps_its_ending(cluster, driver, admin, rig):
    run = driver.launch(Plan())
    driver.ending(run)
    admin.call("DELETE", "jobs", run.id.partition("/")[2], {"propagationPolicy": "Foreground"})
    eventually(lambda: not admin.all("pods"))
    rig.connect("k8s", cluster)
    rig.start()
    assert "was deleted" in rig.client.attach("k8s", run.id).wait(60).outputs()["outputs_unavailable"]
    eventually(lambda: not admin.all("jobs"))


def test_a_finished_object_is_left_for_the_cluster_to_delete(cluster, rig, admin):
    rig.connect("k8s", cluster, keep_finished="2h")
    rig.start()
    job = rig.client.submit("k8s", cluster.spec("nightly")).wait(60)
    eventually(lambda: not admin.all("jobs")[0]["metadata"].get("finalizers"))
    assert admin.all("jobs")[0]["spec"]["ttlSecondsAfterFinished"] == 7200
    assert [line.partition("] ")[2] for line in job.logs()] == ["starting", "working"]


def test_a_cancelled_job_ends_only_when_its_pods_are_gone(cluster, client, admin):
    plan = Plan(duration=FOREVER, stopping=FOREVER)
    job = running(client, cluster, plan=plan, completions=2, parallelism=2).cancel()
    eventually(lambda: "waiting for its pods to go: nightly-" in (job.refresh().remote_message or ""))
    assert (job.state, len(admin.all("pods"))) == ("running", 2)
    cluster.runs[job.remote_id].finish("cancelled")
    assert (job.wait(60).state, admin.all("pods")) == ("cancelled", [])
    eventually(lambda: not admin.all("jobs"))


@pytest.mark.parametrize("policy", ["Background", "Foreground"])
def test_a_job_that_somebody_deletes_is_cancelled_and_not_retried(cluster, client, admin, policy):
    cluster.plan = ENDLESS
    job = client.submit("k8s", cluster.spec("nightly"), retries=1, retry_delay=0)
    eventually(lambda: job.refresh().state == "running")
    admin.call("DELETE", "jobs", name_of(job), {"propagationPolicy": policy})
    assert (job.wait(60).state, job.error) == ("cancelled", "the Job was deleted on the cluster")
    assert (admin.all("pods"), len(cluster.runs)) == ([], 1)
    eventually(lambda: not admin.all("jobs"))


def test_an_abandoned_jobs_object_is_let_go_and_runs_on(cluster, client, admin):
    job = running(client, cluster, ttlSecondsAfterFinished=0).abandon()
    eventually(lambda: not admin.all("jobs")[0]["metadata"].get("finalizers"))
    assert cluster.runs[job.remote_id].phase == "running"
    cluster.runs[job.remote_id].finish()
    eventually(lambda: not admin.all("jobs"))


def test_the_object_of_a_job_that_is_abandoned_while_submitting_is_let_go(cluster, rig, admin):
    rig.connect("k8s", cluster, request_timeout=1)
    cluster.plan = ENDLESS
    cluster.inject("lost_reply", on="create")
    blind = cluster.inject("throttle", on="status", times=None, seconds=0.1, only=lambda call: cluster.runs)
    rig.start()
    job = rig.client.submit("k8s", cluster.spec("nightly"))
    eventually(lambda: blind.hits)
    assert job.abandon().remote_id is None
    hits = blind.hits
    eventually(lambda: blind.hits > hits + 1)  # A lookup that was on its way would make the run a stray.
    blind.lift()
    eventually(lambda: not admin.all("jobs")[0]["metadata"].get("finalizers"))
    assert [run.phase for run in cluster.runs.values()] == ["running"]


def test_the_manuals_patch_frees_an_object_that_nothing_follows(cluster, driver, admin, rig):
    name = driver.launch().id.partition("/")[2]
    assert admin.call("DELETE", "jobs", name, {"propagationPolicy": "Background"})
    assert len(admin.all("jobs")) == 1
    admin.call("PATCH", "jobs", name, {"metadata": {"finalizers": None}})
    eventually(lambda: not admin.all("jobs") and not admin.all("pods"))


def test_an_attached_job_stays_its_owners_unless_it_is_cancelled(cluster, client, admin):
    cluster.script("endless", ENDLESS)
    for name in ("quick", "endless"):
        admin.call("POST", "jobs", body=cluster.spec(name))
    assert client.attach("k8s", "quick").result(60) == {"result": "done"}
    endless = client.attach("k8s", f"{cluster.namespace}/endless")
    eventually(lambda: endless.refresh().state == "running")
    assert endless.cancel().wait(60).state == "cancelled"
    [left] = eventually(lambda: len(jobs := admin.all("jobs")) == 1 and jobs)
    assert (left["metadata"]["name"], left["spec"].get("ttlSecondsAfterFinished")) == ("quick", None)


@pytest.mark.parametrize("ttl", [0, None], ids=["by its time to live", "by its owner"])
def test_an_attached_job_that_is_deleted_unseen_after_its_end_is_not_lost(cluster, rig, admin, ttl):
    cluster.plan = ENDLESS
    admin.call("POST", "jobs", body=manifest(cluster, "nightly", ttlSecondsAfterFinished=ttl))
    rig.connect("k8s", cluster)
    rig.start()
    job = rig.client.attach("k8s", "nightly")
    eventually(lambda: job.refresh().state == "running")
    assert "jobworker/mark" in admin.all("jobs")[0]["metadata"]["labels"]  # The manual's command finds it.
    blind = cluster.inject(
        "outage", on="status", times=None, only=lambda call: cluster.token in call.headers["Authorization"]
    )
    cluster.runs[f"{cluster.namespace}/nightly"].finish()
    if ttl is None:
        eventually(lambda: has_condition(admin.all("jobs")[0], "Complete"))
        admin.call("DELETE", "jobs", "nightly", {"propagationPolicy": "Background"})
    eventually(lambda: all("deletionTimestamp" in found["metadata"] for found in admin.all("jobs")))
    blind.lift()
    assert job.wait(60).state == "succeeded"
    eventually(lambda: not admin.all("jobs"))


@only_simulated
@pytest.mark.parametrize("may_patch", [True, False])
def test_an_attached_job_with_a_time_to_live_is_left_as_it_was(cluster, client, admin, may_patch):
    cluster.grant(ROLE["rules"] if may_patch else without(("patch", "jobs")))
    cluster.plan = ENDLESS
    admin.call("POST", "jobs", body=manifest(cluster, "nightly", ttlSecondsAfterFinished=600))
    job = client.attach("k8s", "nightly")
    eventually(lambda: job.refresh().state == "running")
    cluster.runs["jobs/nightly"].finish()
    assert job.result(60) == {"result": "done"}
    eventually(lambda: not admin.all("jobs")[0]["metadata"].get("finalizers"))
    [left] = admin.all("jobs")
    assert (left["metadata"].get("labels", {}), left["spec"]["ttlSecondsAfterFinished"]) == ({}, 600)


def test_bad_manifests_fail_alone(cluster, client):
    elsewhere = cluster.spec("elsewhere") | {"metadata": {"name": "elsewhere", "namespace": "default"}}
    specs = [manifest(cluster, "misspelt", backofLimit=1), elsewhere, cluster.spec("good")]
    misspelt, denied, good = (client.submit("k8s", spec) for spec in specs)
    assert good.wait(60).state == "succeeded"
    assert [job.wait(60).error_kind for job in (misspelt, denied)] == ["refused"] * 2
    assert 'unknown field "spec.backofLimit"' in misspelt.error
    assert "Add that to its Role" in denied.error
    assert len(cluster.runs) == 1


def test_jobs_wait_for_a_right_that_the_connection_lacks(cluster, client):
    cluster.grant(without(("create", "jobs")))
    job = client.submit("k8s", cluster.spec("nightly"))
    eventually(lambda: 'cannot create resource "jobs"' in (job.refresh().stalled_reason or ""))
    cluster.grant(ROLE["rules"])
    assert job.wait(60).state == "succeeded"


def test_a_release_waits_for_its_right_too(cluster, client, admin):
    cluster.grant(without(("patch", "jobs")))
    assert client.submit("k8s", manifest(cluster, "nightly", ttlSecondsAfterFinished=0)).result(60)
    eventually(lambda: cluster.count("patch"))
    cluster.grant(ROLE["rules"])
    eventually(lambda: not admin.all("jobs"))


@only_simulated
def test_the_role_grants_nothing_that_is_not_used(cluster, client):
    cluster.set_quota({"pods": 1})
    first, held = running(client, cluster), client.submit("k8s", cluster.spec("held"))
    eventually(lambda: held.refresh().remote_message)
    assert list(first.logs())
    assert first.cancel().wait(60).state == "cancelled"
    cluster.set_quota({})
    cluster.script("train", Plan("failed"))
    assert client.submit("k8s", listed(RING, SETTINGS, SERVICE)).result(60)
    assert client.submit("k8s", TORCH).wait(60).state == "failed"
    used = {access_of(call)[:2] for call in cluster.calls} | {("watch", "jobs")}  # It has its own tests.
    operators = CONTROLLERS.keys() - {"jobs"}
    assert {right[1] for right in rights_in(ROLE["rules"]) - used} <= operators


@pytest.mark.slow
def test_a_thousand_jobs_are_polled_with_about_ten_calls_a_round(cluster, rig, driver, admin):
    cluster.plan = ENDLESS
    for _ in range(100):  # Another deployment's, with labels like ours.
        driver.backend.submit(Submission(str(uuid.uuid4()), 1, cluster.spec("other")))
    rig.connect("k8s", cluster, max_active=1000, poll_interval=2, request_timeout=60)
    client = rig.client
    client.submit_many("k8s", [cluster.spec("nightly")] * 1000)
    rig.start()

    def all_are_ready():
        time.sleep(0.5)  # This listing is large.
        return sum(found.get("status", {}).get("ready", 0) for found in admin.all("jobs")) == 1100

    def asked_about():
        return Counter(
            mark for call in calls for mark in call.query["labelSelector"][:-1].split("(")[1].split(",")
        )

    eventually(lambda: len(cluster.runs) == 1100, timeout=600)
    eventually(all_are_ready, timeout=600)
    eventually(lambda: not client.list(state="starting", limit=1), timeout=60)
    first = len(cluster.calls)
    eventually(
        lambda: sum(call.query.get("labelSelector", "").count(",") for call in cluster.calls[first:]) > 2000
    )
    calls = [call for call in cluster.calls[first:] if call.kind != "watch"]
    assert {(call.kind, "labelSelector" in call.query) for call in calls} == {("status", True)}
    assert len(asked_about()) == 1000
    per_round = 1000 * len(calls) / asked_about().total()
    print(f"{per_round:.1f} calls a round")
    assert per_round <= 13
