import pytest

from jobworker.simulators.service import FOREVER, Plan
from tests.support.waiting import eventually
from tests.swarming.conftest import await_rounds, await_running, await_state, states


@pytest.fixture
def submit(rig, databricks, scheduler):
    rig.connect("etl", databricks, dimensions={"region": "eu"})
    rig.sink("main", scheduler, assign=False)
    return lambda run="load", **options: rig.client.submit("etl", databricks.spec(run), **options)


def sizes(scheduler):
    return [len(batch["notifications"]) for batch in scheduler.batches]


def test_a_job_is_described_as_a_task(rig, submit, scheduler):
    job = submit(name="nightly", labels={"team": "data", "priority": "x"}, priority=3, dimensions=["pool:a"])
    rig.start()
    await_state(scheduler, job, "COMPLETED")
    first, *running, last = scheduler.told(job.id)

    assert (first["state"], set(first["tags"])) == ("PENDING", {"team:data", "name:nightly", "priority:3"})
    assert first["slices"] == [{"dimensions": ["connection:etl", "pool:a", "region:eu"]}]
    assert {(task["state"], task["botId"]) for task in running} == {("RUNNING", f"etl#{job.id}.1")}
    assert "botId" not in first | last
    assert scheduler.count("assign") == 0


def test_each_end_has_its_state(rig, submit, databricks, scheduler):
    databricks.plan = Plan(duration=FOREVER)
    databricks.script("fails", Plan("failed"))
    ends = {
        "CANCELED": submit(delay="1h"),
        "EXPIRED": submit(delay="1h", deadline=0.01),
        "COMPLETED": submit("fails"),
        "TIMED_OUT": submit(run_timeout=0.1),
        "KILLED": submit(),
        "RAN_INTERNAL_FAILURE": submit(),
    }
    ends["CANCELED"].cancel()
    rig.start()
    await_running(ends["KILLED"]).cancel()
    databricks.runs[await_running(ends["RAN_INTERNAL_FAILURE"]).remote_id].missing = True
    for state, job in ends.items():
        await_state(scheduler, job, state)


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
def test_ten_thousand_changes_take_ten_calls(rig, submit, databricks, scheduler):
    rig.client.pause("etl")
    jobs = rig.client.submit_many("etl", [databricks.spec("load")] * 10_000)
    rig.start()
    eventually(lambda: len(scheduler.tasks) == 10_000)
    assert (sizes(scheduler), list(scheduler.tasks)) == ([1000] * 10, [job.id for job in jobs])


def test_one_call_a_change(rig, submit, scheduler):
    rig.sink("main", scheduler, assign=False, max_batch=1)
    job = submit()
    rig.start()
    await_state(scheduler, job, "COMPLETED")
    assert sizes(scheduler) == [1] * len(job.history())


def test_at_once_needs_no_tick(rig, submit, scheduler):
    rig.config["tick"] = "1h"
    rig.sink("main", scheduler, assign=False, at_once=True)
    rig.start()
    await_state(scheduler, submit(), "COMPLETED")


def test_failed_calls_lose_nothing(rig, submit, scheduler):
    scheduler.script("notify", 5, 16, 14, 14)
    job = submit()
    rig.start()
    await_state(scheduler, job, "COMPLETED")
    assert (len(states(scheduler, job)), rig.client.dead_letters("main")) == (len(job.history()), [])


def test_after_a_lease_ran_out_only_the_present_state_is_sent(rig, submit, scheduler):
    job, engine = submit(), rig.engine()
    job.cancel()
    engine.kick()
    assert rig.store.lanes.begin_turn(next(wake for wake in rig.wakes if wake.kind == "deliver"), 0.001)
    rig.start()  # the turn's worker is never heard of again
    await_state(scheduler, job, "CANCELED")
    assert states(scheduler, job) == ["CANCELED"]


def test_a_scheduler_that_hangs_delays_no_other(rig, submit, scheduler, other):
    rig.sink("main", scheduler, assign=False, dimensions=["pool:a"], request_timeout=600)
    rig.sink("other", other)
    hang = scheduler.inject("slow_request", times=None, seconds=600)
    held = submit(dimensions=["pool:a"])
    rig.start()
    try:
        eventually(lambda: scheduler.count("notify"))
        await_state(other, submit(), "COMPLETED")
        assert scheduler.tasks == {}
    finally:
        hang.lift()
    await_state(scheduler, held, "COMPLETED")


def test_the_first_scheduler_that_matches_takes_the_job(rig, submit, scheduler, other):
    rig.config["sinks"] = {}
    rig.sink("off", scheduler, dimensions=["pool:off"], enabled=False)
    rig.sink("main", scheduler, dimensions=["pool:a", "region:eu"], assign=False)
    rig.sink("again", scheduler, dimensions=["pool:b"], assign=False)
    rig.sink("rest", other, assign=False)
    first, second = submit(dimensions=["pool:a"]), submit(dimensions=["pool:b"])
    nobodys, plain = submit(dimensions=["pool:a", "pool:off"]), submit()
    split = submit(slices=[{"dimensions": ["pool:a"], "wait": "1h"}, {"dimensions": ["pool:b"]}])
    rig.start()
    assert nobodys.wait(30).state == "succeeded"
    for simulator, jobs in ((scheduler, (first, second)), (other, (plain, split))):
        for job in jobs:
            await_state(simulator, job, "COMPLETED")
        assert set(simulator.tasks) == {job.id for job in jobs}
    assert {item["task"]["id"] for item in scheduler.batches[0]["notifications"]} == {first.id, second.id}


def test_two_schedulers_on_one_host_get_calls_of_their_own(rig, submit, scheduler):
    rig.sink("main", scheduler, assign=False, dimensions=["pool:a"])
    rig.sink("twin", scheduler, assign=False, scheduler_id="twin")
    jobs = {"main": submit(dimensions=["pool:a"]).id, "twin": submit().id}
    rig.start()

    def addressed():
        bodies = [call.json() for call in list(scheduler.calls) if call.kind == "notify"]
        return {
            (body["schedulerId"], item["task"]["id"]) for body in bodies for item in body["notifications"]
        }

    eventually(lambda: addressed() == set(jobs.items()))


def test_a_callback_gets_the_present_state_of_the_schedulers_own_jobs(rig, submit, scheduler):
    rig.sink("main", scheduler, assign=False, dimensions=["pool:a"])
    rig.start()
    job, foreign = submit(dimensions=["pool:a"]), submit()
    await_state(scheduler, job, "COMPLETED")
    scheduler.script("callbacks", {"taskIds": ["unknown", job.id, foreign.id]})
    await_rounds(scheduler)

    [answer] = [batch for batch in scheduler.batches if batch.get("isCallback")]
    [item] = answer["notifications"]
    assert (item["task"]["id"], item["task"]["state"]) == (job.id, "COMPLETED")
    assert item["time"] > scheduler.batches[0]["notifications"][0]["time"]
