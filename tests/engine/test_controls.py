import pytest

from jobworker import InvalidSpec
from jobworker.simulators.service import FOREVER, Plan
from tests.support.waiting import eventually


def test_a_pause_holds_submits_only(rig, databricks):
    rig.connect("etl", databricks)
    rig.start()
    client = rig.client
    databricks.script("active", Plan(duration=FOREVER))
    active = client.submit("etl", databricks.spec("active"))
    eventually(lambda: active.refresh().remote_id)

    client.pause("etl")
    held = client.submit("etl", databricks.spec("held"))
    assert active.cancel().wait(30).state == "cancelled"
    assert (held.refresh().state, held.stalled_reason) == ("queued", "the connection is paused")
    client.resume("etl")
    assert held.wait(30).state == "succeeded"


def test_a_retry_may_correct_the_spec(rig, databricks):
    rig.connect("etl", databricks)
    rig.start()
    job = rig.client.submit("etl", {"job_id": 404}, key="k").wait(30)
    with pytest.raises(InvalidSpec):
        job.retry({})

    assert (job.retry({"job_id": 42}).wait(30).state, job.spec) == ("succeeded", {"job_id": 42})
    assert rig.client.submit("etl", {"job_id": 42}, key="k") == job
