"""Which failures use a retry, and how long it waits."""

import asyncio
from datetime import UTC, datetime
from itertools import pairwise

import pytest

import jobworker
from jobworker.errors import InvalidOption, WrongState
from jobworker.testing import Kit, failure, refusal, running, success

SPEC = {"job_id": 42}


def ended(**options):
    return jobworker.Client().submit("etl", SPEC, **options).wait()


def waits(job):
    """The seconds that each retry was queued for."""
    queued = [pair for pair in pairwise(job.history()) if pair[0].state == "queued"]
    return [(after.at - before.at).total_seconds() for before, after in queued[1:]]


@pytest.mark.parametrize(
    ("retry_on", "outcome", "attempts"),
    [
        ("any", failure(), 2),
        ("infrastructure", failure(), 1),
        ("infrastructure", failure(code="RUN_EXECUTION_ERROR"), 1),
        ("infrastructure", failure(code="CLOUD_FAILURE"), 2),
        ("infrastructure", failure(code="NodeLost", infrastructure=True), 2),
        (["OOMKilled"], failure(code="OOMKilled"), 2),
        (["OOMKilled"], failure(code="CLOUD_FAILURE"), 1),
        (["OOMKilled", "infrastructure"], failure(code="CLOUD_FAILURE"), 2),
    ],
)
def test_retry_on_picks_the_failures_that_use_a_retry(kit, retry_on, outcome, attempts):
    kit.script("etl", outcome)
    job = ended(retries=1, retry_on=retry_on)
    assert (job.attempt, job.retry_on) == (attempts, retry_on)
    assert job.error_code == job.as_dict()["error_code"] == kit.notifications[-1].error_code == outcome.code
    assert [each.error_code for each in job.attempts()] == [outcome.code] * attempts


def test_a_run_timeout_is_not_the_infrastructures(kit):
    kit.script("etl", running())
    job = ended(retries=1, retry_on="infrastructure", run_timeout="1m")
    assert (job.state, job.attempt) == ("timed_out", 1)


def test_a_code_goes_with_its_error(kit):
    kit.script("etl", failure(code="CLOUD_FAILURE"))
    job = jobworker.Client().submit("etl", SPEC, retries=1, retry_delay="1h")
    kit.advance("1m")
    assert job.refresh().error_code == "CLOUD_FAILURE"
    assert job.cancel().error_code is None


def test_delays_grow_up_to_their_bound(kit):
    kit.script("etl", failure())
    options = {"retries": 4, "retry_delay": 100, "retry_backoff": 2.5, "retry_max_delay": 1000}
    first, second = waits(ended(**options)), waits(ended(**options))
    for wait, least in zip(first + second, [100, 250, 625, 900] * 2, strict=True):
        assert least <= wait <= min(least * 1.12, 1000)
    assert first != second
    assert waits(ended(retries=2, retry_delay=100)) == pytest.approx([100, 100], abs=0.1)


def test_a_rerun_takes_the_new_policy(kit):
    kit.script("etl", failure())
    assert ended(key="night", retries=1, retry_on="infrastructure").attempt == 1
    assert ended(key="night", retries=1, on_existing="rerun").attempt == 3


@pytest.mark.parametrize(
    "option",
    [
        *({"retry_on": wrong} for wrong in ("CLOUD_FAILURE", [], [137], ["infra"], ["any", "X"])),
        *({"retry_backoff": wrong} for wrong in (0.5, float("nan"), True)),
        {"retry_max_delay": 0},
        {"repair": "yes"},
    ],
)
def test_a_wrong_option_is_refused_by_name(kit, option):
    with pytest.raises(InvalidOption, match=next(iter(option))):
        ended(retries=1, **option)


def test_a_repair_keeps_its_run_and_its_slice(kit):
    kit.script("cpu", failure(), success())
    client = jobworker.Client()
    client.pause("etl")
    job = ended(retries=1, repair=True, slices=[{"wait": "1m"}, {"connection": "cpu"}])
    first, second = job.attempts()
    assert (job.state, second.remote_id, second.repair) == ("succeeded", first.remote_id, True)


def test_a_repair_by_hand(kit):
    kit.script("etl", refusal(), failure(), success())
    job = ended()
    with pytest.raises(WrongState, match="made no run"):
        job.retry(repair=True)
    run = job.retry().wait().remote_id
    with pytest.raises(InvalidOption, match="takes no spec"):
        job.retry(SPEC, repair=True)

    async def repair():
        await (await jobworker.AsyncClient().get(job.id)).retry(repair=True)

    asyncio.run(repair())
    assert (job.refresh().wait().state, job.remote_id) == ("succeeded", run)
    with pytest.raises(WrongState, match="has succeeded"):
        job.retry(repair=True)


def test_a_schedule_takes_the_options_and_a_connection_its_own_codes():
    policy = {"retries": 5, "retry_on": ["infrastructure"], "retry_backoff": 2, "retry_max_delay": "1m"}
    config = {
        "connections": {"etl": {"kind": "databricks", "url": "http://127.0.0.1:9", "token": "made-up"}},
        "schedules": {"hourly": {"connection": "etl", "every": "1h", "spec": SPEC, "repair": True} | policy},
    }
    with Kit(config, now=datetime(2026, 1, 31, 0, 30, tzinfo=UTC)) as kit:
        kit.script("etl", failure(code="DRIVER_ERROR"), failure(code="STALE"))
        kit.advance("70m")
        [job] = jobworker.Client().list()
        assert [(each.error_code, each.repair) for each in job.attempts()] == [
            ("DRIVER_ERROR", False),
            ("STALE", True),
        ]
