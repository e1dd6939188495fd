import pytest

from jobworker.backends.base import Run, Submission
from jobworker.backends.databricks import DatabricksBackend
from jobworker.simulators.service import FOREVER, Plan
from tests.support.waiting import eventually


@pytest.fixture
def backend(databricks):
    databricks.plan = Plan(duration=FOREVER)
    backend = DatabricksBackend(DatabricksBackend.Settings.model_validate(databricks.settings()))
    yield backend
    backend.close()


def launch(backend, name, count):
    return [backend.submit(Submission(name, attempt, {"job_id": 42})) for attempt in range(count)]


def test_a_survey_gives_the_active_runs_and_leaves_ended_ones_to_be_asked(databricks, backend):
    ended, *active = launch(backend, "ours", 101)
    databricks.runs[ended.id].finish()

    statuses = backend.survey([ended, *active])
    assert {run_id: status.state for run_id, status in statuses.items()} == {
        run.id: "running" for run in active
    }
    assert databricks.count("list") <= 5


def test_a_long_list_is_read_in_spans_that_leave_no_run_out(databricks, backend):
    runs = launch(backend, "ours", 400)
    assert len(backend.survey(runs)) == 400

    runs += launch(backend, "later", 10)
    for run in runs[:10]:
        databricks.runs[run.id].finish()
    lists, singles = databricks.count("list"), databricks.count("status")
    assert backend.survey(runs[10:]).keys() == {run.id for run in runs[10:]}
    assert databricks.count("list") - lists <= 400 / 25 + 4
    assert databricks.count("status") == singles  # The first listing has shown where to cut.


def test_a_crowd_of_other_peoples_runs_costs_only_the_span_that_it_is_in(databricks, backend):
    ours = launch(backend, "ours", 300)
    backend.survey(ours)
    launch(backend, "theirs", 150)

    lists = databricks.count("list")
    assert backend.survey(ours).keys() >= {run.id for run in ours[:180]}
    assert databricks.count("list") - lists <= 3 * 5


def test_a_listing_goes_on_if_the_runs_that_were_to_cut_it_are_gone(databricks, backend):
    runs = launch(backend, "ours", 30)
    gone = [Run(str(number)) for number in range(1, 500)]
    assert backend.survey([*gone, *runs]).keys() == {run.id for run in runs}


def test_a_list_of_other_peoples_runs_is_given_up_early_and_not_tried_again_soon(databricks, backend):
    ours = launch(backend, "ours", 50)
    launch(backend, "theirs", 300)

    assert backend.survey(ours) == {}
    assert databricks.count("list") <= 0.1 * len(ours)
    assert backend.survey_from > len(ours)


def test_the_list_is_not_paged_to_its_end_for_one_run_that_has_left_it(databricks, backend):
    launch(backend, "theirs", 200)
    ended, *active = launch(backend, "ours", 51)
    databricks.runs[ended.id].finish()

    assert (len(backend.survey([ended, *active])), databricks.count("list")) == (50, 3)


def test_many_jobs_are_followed_by_listing_and_their_ends_confirmed_singly(rig, databricks):
    rig.connect("etl", databricks, poll_interval=0.5)
    databricks.plan = Plan(duration=FOREVER)
    client = rig.client
    jobs = client.submit_many("etl", [{"job_id": 42}] * 100)
    rig.start()
    eventually(lambda: len(client.list(state="running")) == 100)

    lists, singles = databricks.count("list"), databricks.count("status")
    eventually(lambda: databricks.count("list") >= lists + 6 * 4)
    assert databricks.count("status") - singles < 100
    databricks.runs[jobs[0].refresh().remote_id].finish("failed")
    assert jobs[0].wait(30).state == "failed"


def test_jobs_are_followed_singly_while_listing_is_throttled(rig, databricks):
    rig.connect("etl", databricks, poll_interval=0.5)
    databricks.plan = Plan(duration=1)
    cap = databricks.inject("throttle", on="list", times=None, seconds=600)
    jobs = rig.client.submit_many("etl", [{"job_id": 42}] * 60)
    rig.start()

    assert {job.state for job in rig.client.as_completed(jobs, timeout=60)} == {"succeeded"}
    assert cap.hits
