"""The log of one attempt."""

import asyncio

import pytest

from jobworker import AsyncClient, InvalidOption
from jobworker.config import plugins
from jobworker.simulators.service import FOREVER, Plan
from jobworker.testing import failure, refusal, running, success
from tests.support.waiting import eventually

SPEC = {"job_id": 42}


def logs_by_attempt(job):
    return [list(job.logs(attempt=each.number)) for each in job.refresh().attempts()]


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
def test_each_attempts_log_is_read_where_it_ran(rig, databricks, beast):
    rig.connect("etl", databricks)
    rig.connect("spark", beast)
    databricks.plan, beast.plan = Plan("failed", log=("on databricks",)), Plan(log=("on beast",))
    rig.start()
    job = rig.client.submit("etl", databricks.spec("load"), key="k").wait(30)
    elsewhere = [{"connection": "spark", "spec": beast.spec("load")}]
    rig.client.submit("etl", databricks.spec("load"), key="k", on_existing="rerun", slices=elsewhere).wait(30)

    assert logs_by_attempt(job) == [["on databricks"], ["on beast"]]
    assert [each.connection for each in job.attempts()] == ["etl", "spark"]
    assert list(job.logs()) == ["on beast"]

    async def first():
        async with AsyncClient(rig.config, store=rig.store) as client:
            return [line async for line in (await client.get(job.id)).logs(attempt=1)]

    assert asyncio.run(first()) == ["on databricks"]


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
@pytest.mark.parametrize("kind", ["databricks", "beast", "kubernetes", "pai-dlc", "pai-pipeline"])
def test_the_log_of_an_attempt_that_was_retried_on_every_service(rig, kind):
    with plugins.load("simulators", kind)() as service:
        rig.connect("etl", service)
        service.script("load", Plan("failed", log=("first",)), Plan(log=("second",)))
        rig.start()
        job = rig.client.submit("etl", service.spec("load"), retries=1, retry_delay=0).wait(30)
        assert [lines[0].split()[-1] for lines in logs_by_attempt(job)] == ["first", "second"]


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
def test_the_log_of_a_command_that_was_retried(rig, tmp_path):
    rig.config["connections"]["here"] = {"kind": "shell", "directory": str(tmp_path), "poll_interval": 0.05}
    rig.start()
    spec = {"script": "echo attempt $JOBWORKER_ATTEMPT; exit 1"}
    job = rig.client.submit("here", spec, retries=1, retry_delay=0).wait(30)
    assert logs_by_attempt(job) == [["attempt 1"], ["attempt 2"]]


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
def test_following_an_attempt_ends_with_it(rig, beast):
    rig.connect("spark", beast)
    beast.plan = Plan(duration=FOREVER, log=("one",))
    rig.start()
    job = rig.client.submit("spark", beast.spec("load"), retries=1, retry_delay=0)
    eventually(lambda: job.refresh().attempt)

    lines = job.logs(follow=True, attempt=1)
    assert next(lines) == "one"
    [run] = beast.runs.values()
    run.log.append("two")
    run.finish("failed")
    assert next(lines) == "two"
    assert "one" not in list(lines)
    eventually(lambda: (job.refresh().attempt, job.state) == (2, "running"))


def test_an_attempt_without_a_run_has_no_lines(kit):
    kit.script("etl", failure("no", logs=["first"]), refusal("bad"))
    job = kit.client.submit("etl", SPEC, retries=1).wait()
    assert logs_by_attempt(job) == [["first"], []]
    assert list(job.logs(follow=True, attempt=2)) == []


def test_a_repair_shares_the_log_of_its_run(kit):
    kit.script("etl", running(logs=["first"]), failure("no", logs=["repair"]), success(logs=["afresh"]))
    job = kit.client.submit("etl", SPEC, retries=1, repair=True)
    kit.finish(job, failure("no"))
    job.wait().retry().wait()
    assert logs_by_attempt(job) == [["first", "repair"], ["first", "repair"], ["afresh"]]


@pytest.mark.parametrize("number", [0, -1, 2, "1"])
def test_an_attempt_that_does_not_exist_is_refused(kit, number):
    job = kit.client.submit("etl", SPEC, delay="1h")
    with pytest.raises(InvalidOption, match="None has begun"):
        list(job.logs(attempt=number))
    with pytest.raises(InvalidOption, match=f"no attempt {number!r}. Its latest is 1"):
        list(job.wait().logs(attempt=number))
