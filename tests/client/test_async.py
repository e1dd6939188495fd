import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import jobworker
from jobworker import AsyncClient, AsyncJob, Client, Job
from jobworker.simulators.redis import RedisServer
from jobworker.simulators.service import FOREVER, Plan
from jobworker.store.connect import connect
from jobworker.store.scripts import Scripts
from tests.support.rig import Rig
from tests.support.waiting import eventually

SPEC = {"job_id": 42}


class NoExecutor(ThreadPoolExecutor):
    def submit(self, *_, **__):
        raise AssertionError("the default executor was used")


@pytest.fixture(autouse=True)
def woken_only_by_changes(monkeypatch):
    monkeypatch.setattr("jobworker.operations.verbs.waiting._LOOK_ANYWAY", 3600)


@pytest.fixture
def run(rig, databricks, monkeypatch):
    """Runs `scenario(client)`, which fails if the loop's thread calls Redis."""
    rig.connect("etl", databricks)
    run_script = Scripts._arguments  # the first thing that each script's call does

    def off_the_loop(*args, **kwargs):
        assert not asyncio._get_running_loop(), "Redis was called on the event loop"
        return run_script(*args, **kwargs)

    async def main(scenario):
        asyncio.get_running_loop().set_default_executor(NoExecutor())
        async with AsyncClient(rig.config, store=rig.store) as client, asyncio.timeout(90):
            await scenario(client)

    monkeypatch.setattr(Scripts, "_arguments", off_the_loop)
    eventually(lambda: not own_threads())  # Another test's may still be idle.
    yield lambda scenario: asyncio.run(main(scenario))
    eventually(lambda: not own_threads())


def own_threads():
    names = ("jobworker-listener", "jobworker-redis", "jobworker-service")
    return [thread for thread in threading.enumerate() if thread.name.startswith(names)]


def channels(rig):
    prefix = f"jobworker:{rig.config['namespace']}:changed:"
    names = rig.redis.pubsub_channels(prefix + "*")
    return sum(count for _, count in rig.redis.pubsub_numsub(*names)) if names else 0


async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)


@pytest.mark.parametrize(("plain", "twin"), [(Client, AsyncClient), (Job, AsyncJob)])
def test_every_public_member_has_a_twin_with_the_same_parameters(plain, twin):
    def parameters(method):
        return [(p.name, p.kind, p.default) for p in inspect.signature(method).parameters.values()]

    # `update` is how waits hand a job its reading.
    for name in {name for name in dir(plain) if not name.startswith("_")} - {"update"}:
        ours, theirs = getattr(plain, name), getattr(twin, name)
        if callable(ours):
            assert parameters(ours) == parameters(theirs), name
            iterates = name in ("watch", "as_completed", "logs")
            assert inspect.iscoroutinefunction(theirs) != iterates, name


def test_a_job_from_submit_to_result(rig, databricks, run):
    async def scenario(client):
        job = await client.submit("etl", SPEC, key="k", name="load")
        assert (job.state, await job.spec(), (await job.as_dict())["name"]) == ("queued", SPEC, "load")
        assert [await client.get(job.id), await client.find("etl", "k")] == [job, job]
        assert await client.find("etl", "other") is None
        assert "done" in str(await job.result())
        assert (job.state, (await job.history())[-1].state) == ("succeeded", "succeeded")
        [listed] = await client.list(state="succeeded")
        assert await listed.refresh() is listed
        service = await client.service("etl")
        assert [str(found.run_id) for found in await service.list_runs()] == [job.remote_id]
        with pytest.raises(jobworker.InvalidSpec):
            await client.submit("etl", {})

    rig.start()
    run(scenario)


def test_iterators_give_the_callers_own_jobs_as_they_change(run):
    async def scenario(client):
        first, second = await client.submit_many("etl", [SPEC, SPEC])
        await second.cancel()
        ended = client.as_completed([first, second])
        assert await anext(ended) is second
        changes = client.watch([first])
        assert (await anext(changes)).state == "queued"
        assert (await client.cancel_many(all=True)).jobs == [first]
        assert [job.state async for job in changes] == ["cancelled"]
        assert [job async for job in ended] == [first]
        with pytest.raises(jobworker.JobFailed) as caught:
            await first.result()
        assert caught.value.job is first
        assert (await client.retry_many([first])).jobs == [first]
        assert first.state == "queued"

    run(scenario)


def test_a_wait_times_out_and_the_job_goes_on(run):
    async def scenario(client):
        job = await client.submit("etl", SPEC)
        for timeout in (0, 0.1):
            with pytest.raises(jobworker.WaitTimeout, match="still queued"):
                await job.wait(timeout)
        with pytest.raises(jobworker.InvalidOption, match="timeout"):
            await job.wait("soon")

    run(scenario)


def test_logs_are_followed_to_the_end(rig, databricks, run):
    async def scenario(client):
        job = await client.submit("etl", SPEC)
        lines = asyncio.create_task(collect(job))
        await until(lambda: job.state == "running")
        databricks.runs[job.remote_id].finish()
        assert "working" in await lines

    async def collect(job):
        return [line async for line in job.logs(follow=True)]

    databricks.plan = Plan(duration=FOREVER)
    rig.start()
    run(scenario)


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
def test_a_thousand_waits_share_a_few_threads_and_cancelled_ones_leave_nothing(rig, run):
    async def scenario(client):
        jobs = await client.submit_many("etl", [SPEC] * 1000)
        waits = [asyncio.create_task(job.wait()) for job in jobs]
        await until(lambda: channels(rig) == 1000)
        assert len(own_threads()) <= 17

        for wait in waits[500:]:
            wait.cancel()
        await asyncio.wait(waits[500:])
        await until(lambda: channels(rig) == 500)
        await client.cancel_many(connection="etl")
        assert {job.state for job in await asyncio.gather(*waits[:500])} == {"cancelled"}
        await until(lambda: channels(rig) == 0)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    run(scenario)


def test_a_wait_is_cancelled_even_while_its_read_hangs(rig, run, monkeypatch):
    reading, go_on = threading.Event(), threading.Event()

    def hang(ids):
        reading.set()
        go_on.wait(60)
        return [None]

    async def scenario(client):
        job = await client.submit("etl", SPEC)
        monkeypatch.setattr(rig.store.jobs, "read", hang)
        wait = asyncio.create_task(job.wait())
        await until(reading.is_set)
        wait.cancel()
        done, _ = await asyncio.wait([wait], timeout=30)
        go_on.set()
        assert [task.cancelled() for task in done] == [True]

    run(scenario)


def test_a_wait_outlasts_a_restart_of_redis(needs_redis_server, databricks):
    async def scenario():
        async with AsyncClient(rig.config, store=rig.store) as client, asyncio.timeout(90):
            job = await client.submit("etl", SPEC)
            changes = client.watch([job])
            await anext(changes)
            change = asyncio.ensure_future(anext(changes))
            await until(lambda: channels(rig) == 1)
            server.kill()
            await asyncio.to_thread(server.start)
            await (await client.get(job.id)).cancel()
            assert (await change).state == "cancelled"

    with RedisServer() as server:
        rig = Rig(connect(server.url), "restart")
        rig.connect("etl", databricks)
        asyncio.run(scenario())
