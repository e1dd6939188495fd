"""The official Python client gets the same from the simulator as from a real API server."""

from contextlib import suppress

import pytest

from jobworker.simulators.service import FOREVER, Plan
from tests.kube.test_operators import resource
from tests.support.waiting import eventually


@pytest.fixture
def k8s():
    from kubernetes import client  # It takes a second, which other files' tests need not pay.

    return client


@pytest.fixture
def api(k8s, cluster):
    configuration = k8s.Configuration(host=cluster.url)
    configuration.proxy = None
    with k8s.ApiClient(configuration, "Authorization", f"Bearer {cluster.token}") as api:
        yield api


def refusal_of(k8s, call, *arguments, **options):
    with pytest.raises(k8s.ApiException) as raised:
        call(*arguments, **options)
    return raised.value.status, str(raised.value.body)


def test_a_jobs_life(k8s, api, cluster):
    batch, core, namespace = k8s.BatchV1Api(api), k8s.CoreV1Api(api), cluster.namespace
    cluster.plan = Plan(duration=FOREVER, code="OOMKilled")
    made = batch.create_namespaced_job(namespace, cluster.spec("train"))
    eventually(lambda: batch.read_namespaced_job("train", namespace).status.ready == 1)
    stale = {"metadata": {"resourceVersion": made.metadata.resource_version, "labels": {"a": "b"}}}
    cluster.runs[f"{namespace}/train"].finish("failed")
    eventually(lambda: len(batch.read_namespaced_job("train", namespace).status.conditions or ()) == 2)
    conditions = batch.read_namespaced_job("train", namespace).status.conditions
    assert [(each.type, each.reason) for each in conditions] == [
        ("FailureTarget", "BackoffLimitExceeded"),
        ("Failed", "BackoffLimitExceeded"),
    ]
    [pod] = core.list_namespaced_pod(namespace, label_selector="job-name=train").items
    ending = pod.status.container_statuses[0].state.terminated
    assert (pod.status.phase, ending.reason, ending.exit_code) == ("Failed", "OOMKilled", 137)
    assert "working\n" in core.read_namespaced_pod_log(pod.metadata.name, namespace, tail_lines=2)

    assert refusal_of(k8s, batch.patch_namespaced_job, "train", namespace, stale)[0] == 409
    batch.patch_namespaced_job("train", namespace, {"spec": {"ttlSecondsAfterFinished": 0}})
    eventually(lambda: not batch.list_namespaced_job(namespace).items)
    assert refusal_of(k8s, batch.read_namespaced_job, "train", namespace)[0] == 404


def test_pages_and_selectors(k8s, api, cluster):
    batch = k8s.BatchV1Api(api)
    for name in "abcd":
        spec = cluster.spec(name) | {"metadata": {"name": name, "labels": {"part": name}}}
        batch.create_namespaced_job(cluster.namespace, spec)
    asked = {"label_selector": "part in (a,c,d)", "limit": 2}
    first = batch.list_namespaced_job(cluster.namespace, **asked)
    token = first.to_dict()["metadata"]["_continue"]
    rest = batch.list_namespaced_job(cluster.namespace, **asked, _continue=token)
    assert [[job.metadata.name for job in page.items] for page in (first, rest)] == [["a", "c"], ["d"]]


def test_a_watch_gives_the_changes_since_a_listing(k8s, api, cluster):
    from kubernetes.watch import Watch

    batch, namespace = k8s.BatchV1Api(api), cluster.namespace
    cluster.plan = Plan(duration=FOREVER)

    def create(name, **labels):
        batch.create_namespaced_job(
            namespace, cluster.spec(name) | {"metadata": {"name": name, "labels": labels}}
        )
        eventually(lambda: batch.read_namespaced_job(name, namespace).status.ready)

    create("ends", ours="yes")
    create("deleted", ours="yes")
    since = batch.list_namespaced_job(namespace, limit=1).metadata.resource_version
    create("new", ours="yes")
    create("other")
    cluster.runs[f"{namespace}/ends"].finish()
    batch.delete_namespaced_job("deleted", namespace, propagation_policy="Background", _preload_content=False)
    eventually(lambda: batch.read_namespaced_job("ends", namespace).status.succeeded)
    asked = {"label_selector": "ours", "resource_version": since, "timeout_seconds": 1}
    events = list(Watch().stream(batch.list_namespaced_job, namespace, **asked))
    firsts = {event["object"].metadata.name: event["type"] for event in reversed(events)}
    assert firsts == {"new": "ADDED", "ends": "MODIFIED", "deleted": "DELETED"}
    assert any(event["object"].status.succeeded for event in events)

    cluster.compact()  # A real server has no versions of an operator's kind from before it was defined.
    listing, place = (
        k8s.CustomObjectsApi(api).list_namespaced_custom_object,
        ("ray.io", "v1", namespace, "rayjobs"),
    )
    too_old = Watch().stream(listing, *place, resource_version="1", timeout_seconds=1)
    assert refusal_of(k8s, list, too_old)[0] == 410


def test_refusals(k8s, api, cluster):
    create, namespace = k8s.BatchV1Api(api).create_namespaced_job, cluster.namespace
    cluster.set_quota({"count/jobs.batch": 9, "pods": 0})
    create(namespace, cluster.spec("a"))
    events = eventually(
        lambda: (
            k8s.CoreV1Api(api).list_namespaced_event(namespace, field_selector="reason=FailedCreate").items
        )
    )
    assert (events[0].involved_object.name, "exceeded quota" in events[0].message) == ("a", True)
    assert refusal_of(k8s, create, namespace, cluster.spec("a"))[0] == 409
    assert refusal_of(k8s, create, namespace, cluster.spec("a" * 64))[0] == 422
    assert refusal_of(k8s, create, "default", cluster.spec("b"))[0] == 403
    cluster.set_quota({"count/jobs.batch": 1})
    status, body = refusal_of(k8s, create, namespace, cluster.spec("a"))
    assert (status, "exceeded quota" in body) == (403, True)


@pytest.mark.parametrize(("policy", "phase"), [(None, "running"), ("Foreground", "cancelled")])
def test_a_delete_without_a_policy_leaves_the_pods_running(k8s, api, cluster, policy, phase):
    batch, namespace = k8s.BatchV1Api(api), cluster.namespace
    cluster.plan = Plan(duration=FOREVER)
    batch.create_namespaced_job(namespace, cluster.spec("a"))
    eventually(lambda: batch.read_namespaced_job("a", namespace).status.ready)
    # The reply is the Job, and the client would read it as a Status.
    batch.delete_namespaced_job("a", namespace, propagation_policy=policy, _preload_content=False)
    eventually(lambda: not batch.list_namespaced_job(namespace).items)
    assert cluster.runs[f"{namespace}/a"].phase == phase


def test_an_operators_resource(k8s, api, cluster):
    custom, place = k8s.CustomObjectsApi(api), ("ray.io", "v1", cluster.namespace, "rayjobs")
    custom.create_namespaced_custom_object(*place, resource("rayjobs", "tune"))
    status = eventually(lambda: custom.get_namespaced_custom_object(*place, "tune").get("status"))
    assert status["jobDeploymentStatus"] == "Complete"
    custom.delete_namespaced_custom_object(*place, "tune")
    assert custom.list_namespaced_custom_object(*place)["items"] == []


def test_a_config_map_goes_with_its_owner(k8s, api, cluster):
    batch, core, namespace = k8s.BatchV1Api(api), k8s.CoreV1Api(api), cluster.namespace
    cluster.plan = Plan(duration=FOREVER)
    job = batch.create_namespaced_job(namespace, cluster.spec("a"))
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "a", "uid": job.metadata.uid}
    body = {"metadata": {"name": "code", "ownerReferences": [owner]}, "data": {"day": "1"}}
    create, read = core.create_namespaced_config_map, core.read_namespaced_config_map
    create(namespace, body, dry_run="All")
    assert refusal_of(k8s, read, "code", namespace)[0] == 404
    create(namespace, body)
    assert (read("code", namespace).data, refusal_of(k8s, create, namespace, body)[0]) == ({"day": "1"}, 409)
    batch.delete_namespaced_job("a", namespace, propagation_policy="Foreground", _preload_content=False)

    def is_gone():
        with suppress(k8s.ApiException):
            return not read("code", namespace)
        return True

    eventually(is_gone)
