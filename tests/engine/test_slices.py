import pytest

from jobworker import InvalidOption, InvalidSpec, UnknownConnection
from jobworker.simulators.service import FOREVER, Plan
from tests.support.waiting import eventually


@pytest.fixture
def submit(rig, databricks, beast):
    rig.connect("gpu", databricks, max_active=1)
    rig.connect("cpu", beast)

    def submit(wait, last_wait=None, **options):
        slices = [{"wait": wait}, {"connection": "cpu", "spec": beast.spec("slow"), "wait": last_wait}]
        return rig.client.submit("gpu", databricks.spec("fast"), slices=slices, **options)

    return submit


def test_the_first_slice_runs_if_it_has_room(rig, submit, beast):
    rig.start()
    job = submit("1h").wait(30)
    assert (job.state, job.connection, beast.runs) == ("succeeded", "gpu", {})


def test_the_next_slice_runs_when_the_wait_is_over(rig, submit, databricks, beast):
    databricks.plan = Plan(duration=FOREVER)
    blocker = rig.client.submit("gpu", databricks.spec("blocker"))
    rig.start()
    job = submit(0.2, key="k").wait(30)

    assert (job.state, job.connection, job.spec, job.attempt) == ("succeeded", "cpu", beast.spec("slow"), 1)
    assert [change.note for change in job.history()][:2] == [None, "slice 1"]
    assert (rig.client.list(connection="gpu"), rig.client.find("gpu", "k")) == ([blocker], job)
    assert submit(0.2, key="k") == job


def test_a_service_that_takes_no_run_is_given_up_for_the_next_slice(rig, submit, databricks):
    databricks.inject("throttle", on="create", times=None, seconds=600)
    rig.start()
    assert (submit(1).wait(30).connection, databricks.runs) == ("cpu", {})


def test_a_slice_is_never_left_while_it_may_have_a_run(rig, submit, databricks, beast):
    lost = databricks.inject("lost_reply", on="create", times=None)
    rig.start()
    job = submit(2)
    eventually(lambda: job.refresh().cancel_requested)
    lost.lift()
    assert (job.wait(30).state, job.connection, beast.runs) == ("succeeded", "gpu", {})


def test_a_job_times_out_when_its_last_wait_is_over(rig, submit):
    rig.client.pause("gpu"), rig.client.pause("cpu")
    rig.start()
    job = submit(0.1, 0.1, retries=3).wait(30)
    assert (job.state, job.error_kind, job.attempt) == ("timed_out", "expired", 0)

    rig.client.resume("gpu")
    assert job.retry().connection == "gpu"


@pytest.mark.parametrize(
    ("slices", "error", "message"),
    [
        ([{}, {}], InvalidOption, "needs a wait"),
        ([{"wiat": 1}], InvalidOption, "Did you mean 'wait'"),
        ([{"dimensions": {"gpus": 2}}], InvalidOption, "table of texts"),
        ([{"wait": 1}, {"connection": "tpu"}], UnknownConnection, "tpu"),
        ([{"wait": 1}, {"connection": "cpu"}], InvalidSpec, "slice 1"),
    ],
)
def test_every_slice_is_checked_at_submit(rig, submit, slices, error, message):
    with pytest.raises(error, match=message):
        rig.client.submit("gpu", {"job_id": 42}, slices=slices)
    assert rig.stored_keys() == set()


def test_a_retry_with_a_corrected_spec_starts_at_the_slice_that_it_corrects(rig, submit, beast):
    rig.client.pause("gpu")
    beast.script("slow", Plan("failed"))
    rig.start()
    job = submit(0.1).wait(30)
    rig.client.resume("gpu")

    assert (job.retry(beast.spec("mended")).wait(30).state, job.connection) == ("succeeded", "cpu")
    assert [run.name for run in beast.runs.values()] == ["slow", "mended"]
