"""Jobs that repeat a failed attempt until what they wait for is there."""

import pytest

from jobworker import InvalidOption
from jobworker.testing import Kit, failure, refusal, running, success

SPEC = {"job_id": 42}
NOT_THERE = failure("no such file\nand a trace", logs=["looking"], code="EXIT_1")


def sensor(kit, **options):
    return kit.client.submit("etl", SPEC, **{"poke_interval": "10m"} | options)


def test_many_pokes_leave_what_two_would_and_count_as_no_failure(kit):
    kit.script("etl", *[NOT_THERE] * 12, success({"rows": 3}))
    job = sensor(kit, retries=1)
    kit.advance("15m")
    after_two = [change.state for change in job.history()]
    kit.advance("100m")
    assert (job.refresh().attempt, job.state, job.error, job.retries_used) == (12, "queued", None, 0)
    assert [change.state for change in job.history()] == after_two
    assert job.history()[-1].note == "not yet: no such file"
    assert [(each.number, each.not_yet) for each in job.attempts()] == [(12, True)]
    assert job.waiting_for.startswith("its next poke, at 20")
    assert job.waiting_for.endswith("The last said: no such file")
    assert list(job.logs()) == ["looking"]
    with pytest.raises(InvalidOption, match="poke 3 is no longer kept"):
        list(job.logs(attempt=3))

    assert job.result() == {"rows": 3}
    assert not [change for change in kit.notifications if change.state == "failed" or change.error]
    assert not kit.client.report().total.failures
    [etl] = kit.client.stats().connections
    assert {state for state, times in etl.run_times.items() if any(times.counts)} == {"succeeded"}


def test_between_pokes_it_holds_no_slot_and_no_place_in_a_limit():
    connections = {"etl": {"kind": "shell", "max_active": 1}}
    with Kit({"connections": connections, "limits": {"all": {"max_active": 1}}}) as kit:
        kit.script("etl", NOT_THERE, name="sensor")
        waiting = kit.client.submit("etl", {"command": ["false"]}, name="sensor", poke_interval="1h")
        other = kit.client.submit("etl", {"command": ["true"]}).wait("1m")
        assert (other.state, waiting.refresh().state, waiting.attempt) == ("succeeded", "queued", 1)


@pytest.mark.parametrize("poke", [NOT_THERE, failure("no such file", after="4m")])
def test_at_its_deadline_it_times_out_and_says_what_the_last_poke_did(kit, poke):
    kit.script("etl", poke)
    job = sensor(kit, deadline="31m").wait()
    assert (job.state, job.error_kind) == ("timed_out", "deadline")
    assert job.error == "the job passed its deadline. Its last poke said: no such file"
    assert kit.client.report().total.failures == {"deadline": 1}

    kit.script("etl", NOT_THERE, NOT_THERE, success())
    assert job.retry().wait().state == "succeeded"
    assert job.attempts()[-1].number == job.attempt


def test_without_a_deadline_it_gives_up_after_a_week(kit):
    kit.script("etl", NOT_THERE)
    job = sensor(kit, poke_interval="2d").wait()
    assert (job.state, job.attempt, (job.ended_at - job.created_at).days) == ("timed_out", 4, 7)


def test_a_refused_spec_fails_at_once(kit):
    kit.script("etl", refusal("no such cluster"))
    job = sensor(kit).wait()
    assert (job.state, job.error_kind, job.attempt) == ("failed", "refused", 1)


def test_a_poke_that_hangs_or_loses_its_machine_is_repeated_too(kit):
    kit.script("etl", running(), failure(infrastructure=True), success())
    job = sensor(kit, run_timeout="1m", retries=1, retry_on=["OTHER"]).wait()
    assert (job.state, job.attempt, job.retries_used) == ("succeeded", 3, 0)
    assert not kit.client.report().total.failures


@pytest.mark.parametrize("moment", ["30s", "60s", "5m"], ids=["in a poke", "as it fails", "between two"])
def test_a_cancel_ends_it_as_cancelled(kit, moment):
    kit.script("etl", failure(after="1m"))
    job = sensor(kit)
    kit.advance(moment)
    job.cancel()
    kit._world.skip_to(kit._world.now + 1000)
    assert (job.wait().state, job.error_kind, job.attempt) == ("cancelled", "cancel", 1)


def test_the_step_behind_it_waits_through_the_pokes(kit):
    kit.script("etl", NOT_THERE, NOT_THERE, success({"path": "/in/a"}), name="wait")
    steps = {
        "wait": {"connection": "etl", "spec": SPEC, "poke_interval": "1m"},
        "load": {"connection": "etl", "spec": {"path": "${after.wait.outputs.path}"}, "after": "wait"},
    }
    flow = kit.client.submit_workflow({"name": "night", "steps": steps}).wait()
    assert (flow.state, flow.jobs["load"].spec) == ("succeeded", {"path": "/in/a"})


def test_an_attached_run_cannot_be_poked(kit):
    with pytest.raises(InvalidOption, match="no poke_interval"):
        kit.client.attach("etl", "7", poke_interval=5)
