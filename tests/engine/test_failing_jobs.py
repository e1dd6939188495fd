"""Jobs whose calls keep failing cost only themselves, and a real outage is still backed off from."""

import pytest

from jobworker.errors import BadRequest, Denied, Refused, Unavailable
from jobworker.simulators.service import FOREVER, Plan
from tests.client.test_controls import announce_worker
from tests.engine.test_failures import start_running
from tests.support.waiting import eventually


def lane(client, kind):
    return client.stats().connections[0].lanes[kind]


@pytest.fixture
def slow_rig(rig):
    """At this tick the longest back-off of a connection is 30 s, so a test that waits for one fails."""
    rig.config["tick"] = 2
    return rig


def test_good_jobs_start_beside_specs_whose_create_always_fails(slow_rig, databricks):
    slow_rig.connect("etl", databricks)
    databricks.inject("server_error", on="create", times=None, only="poison")
    client = slow_rig.client
    announce_worker(slow_rig)
    slow_rig.start()
    bad = client.submit_many("etl", [databricks.spec(f"poison-{number}") for number in range(16)])
    eventually(lambda: lane(client, "submit").failing == 16)
    sentence = client.diagnose()["etl"].sentence
    assert "16 jobs" in sentence
    assert "credential" not in sentence

    good = client.submit_many("etl", [databricks.spec("load")] * 20)
    assert {job.state for job in client.as_completed(good, timeout=20)} == {"succeeded"}
    eventually(lambda: client.diagnose()["etl"].cause == "jobs_failing")
    named = eventually(lambda: lane(client, "submit").failing_jobs)
    assert {job.id for job in named} <= {job.id for job in bad}
    assert "500" in named[0].problem


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
@pytest.mark.slow
def test_healthy_runs_are_polled_beside_a_hundred_whose_status_call_fails(rig, beast):
    rig.connect("etl", beast, poll_interval=0.2)
    rig.start()
    jobs = start_running(rig, beast, 105)
    healthy = {job.remote_id for job in jobs[-5:]}

    def is_healthy(call):
        return call.path.rpartition("/")[2] in healthy

    def polls(since):
        statuses = [call for call in beast.calls[since:] if call.kind == "status"]
        return sum(map(is_healthy, statuses)), len(statuses)

    beast.inject("server_error", on="status", times=None, only=lambda call: not is_healthy(call))
    client = rig.client
    eventually(lambda: lane(client, "poll").failing == 100, timeout=60)
    since = len(beast.calls)
    eventually(lambda: polls(since)[0] >= 75)
    assert lane(client, "poll").problem is None
    assert not any(job.refresh().stalled_reason for job in jobs[-5:])
    assert "500" in jobs[0].refresh().stalled_reason

    beast.heal()
    for run in beast.runs.values():
        run.finish()
    assert {job.state for job in client.as_completed(jobs, timeout=60)} == {"succeeded"}
    assert not {key for key in rig.stored_keys() if key.startswith(("failures:", "backoff:"))}


@pytest.mark.parametrize("rig", ["fakeredis"], indirect=True)
def test_only_a_runs_first_failed_poll_is_repeated_at_once(rig, beast, caplog):
    rig.connect("etl", beast)
    rig.start()
    start_running(rig, beast, 1)
    fault = beast.inject("server_error", on="status", times=3 + 1 + 1)
    eventually(lambda: caplog.text.count("poll on etl failed") == 3)
    assert fault.hits == 5


def test_a_failing_cancel_delays_no_other(slow_rig, databricks):
    slow_rig.connect("etl", databricks)
    slow_rig.start()
    *bad, good = start_running(slow_rig, databricks, 13)
    fault = databricks.inject(
        "server_error", on="cancel", times=None, only=lambda call: not call.holds(good.remote_id)
    )
    client = slow_rig.client
    client.cancel_many(bad)
    eventually(lambda: lane(client, "stop").failing == 12)

    assert good.cancel().wait(20).state == "cancelled"
    fault.lift()


def test_a_refusal_for_one_run_that_looks_like_the_connections_holds_no_other(slow_rig, databricks):
    slow_rig.connect("etl", databricks)
    slow_rig.start()
    bad, good = start_running(slow_rig, databricks, 2)
    databricks.inject("throttle", on="status", times=None, seconds=0, only=bad.remote_id)
    eventually(lambda: bad.refresh().stalled_reason)
    polls = databricks.count("status")
    eventually(lambda: databricks.count("status") > polls + 40, timeout=20)
    databricks.runs[good.remote_id].finish()
    assert good.wait(20).state == "succeeded"


def answer_creates(engine, monkeypatch, *errors):
    """The next create calls take effect, and then raise these."""
    backend, errors = engine.connections.backend("etl"), list(errors)
    submit = backend.submit

    def faulty(submission):
        run = submit(submission)
        if errors:
            raise errors.pop(0)
        return run

    monkeypatch.setattr(backend, "submit", faulty)


@pytest.mark.parametrize("refusal", [Refused("a lock is held"), Denied("not now")])
def test_after_an_unknown_outcome_a_refusal_that_is_not_about_the_request_ends_no_job(
    rig, databricks, monkeypatch, refusal
):
    rig.connect("etl", databricks)
    answer_creates(rig.start(), monkeypatch, Unavailable("503"), refusal, refusal)
    job = rig.client.submit("etl", databricks.spec("load")).wait(30)
    assert (job.state, job.attempt, len(databricks.runs)) == ("succeeded", 1, 1)


def test_after_an_unknown_outcome_a_verdict_on_the_request_ends_the_job(rig, databricks, monkeypatch):
    rig.connect("etl", databricks)
    answer_creates(rig.start(), monkeypatch, Unavailable("503"), BadRequest("no such notebook"))
    job = rig.client.submit("etl", databricks.spec("load")).wait(30)
    assert (job.error_kind, job.error) == ("refused", "no such notebook")


def test_jobs_wait_while_different_specs_get_the_same_refusal_of_permission(rig, databricks, monkeypatch):
    rig.connect("etl", databricks, rate_limit=40)
    databricks.plan = Plan(duration=FOREVER)
    backend, denials = rig.start().connections.backend("etl"), []
    submit = backend.submit

    def denying(submission):
        if "allowed" not in denials or "private" in str(submission.spec):
            denials.append(submission.job_id)
            raise Denied(f"a rule that nobody has heard of (RequestId {len(denials)})")
        return submit(submission)

    monkeypatch.setattr(backend, "submit", denying)
    client = rig.client
    private, *jobs = client.submit_many(
        "etl", [databricks.spec(name) for name in ("private", *"abcdefghijk")]
    )
    eventually(lambda: denials.count(private.id) >= 3)
    assert not any(job.refresh().state.ended for job in (private, *jobs))
    assert all("nobody has heard of" in job.stalled_reason for job in jobs)
    announce_worker(rig)
    assert client.diagnose()["etl"].cause == "calls_failing"

    denials.append("allowed")
    eventually(lambda: len(databricks.runs) == 11)
    assert private.wait(30).error_kind == "refused"
