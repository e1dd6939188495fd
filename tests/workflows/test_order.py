"""A clean-up runs after everything, and no result outlives the input that it came from."""

import asyncio
import json

import pytest

from jobworker import AsyncClient, WrongState
from jobworker.simulators.service import FOREVER, Plan
from jobworker.testing import Kit, failure, running, success
from tests.support.waiting import eventually
from tests.support.workflows import attempts, step


def submit(kit, **steps):
    return kit.client.submit_workflow({"name": "night", "steps": steps})


def diamond(kit):
    """Its first ingest gives "bad", and the later ones "good"."""
    kit.script("etl", success({"data": "bad"}), success({"data": "good"}), name="ingest")
    reads = {"data": "${after.ingest.outputs.data}"}
    return submit(
        kit,
        ingest=step(),
        clean=step("ingest", spec=reads),
        count=step("ingest", spec=reads),
        publish=step("clean", "count"),
        other=step(),
    )


def test_a_clean_up_waits_for_a_slow_job_behind_a_cancelled_one(kit):
    kit.script("etl", failure(), name="bad")
    kit.script("etl", success(after=14), name="slow")
    flow = submit(
        kit,
        up=step(),
        bad=step("up"),
        slow=step("up"),
        join=step("bad", "slow"),
        down=step("join", when="ended"),
    )
    kit.advance(5)
    jobs = flow.refresh().jobs
    assert jobs["join"].error_kind == "upstream"
    assert jobs["down"].waiting_for == f"what runs before join (job {jobs['join'].id}) to end"
    assert flow.wait().jobs["down"].started_at >= jobs["slow"].ended_at


def test_a_clean_up_waits_past_a_job_that_was_cancelled_by_hand(kit):
    kit.script("etl", running(), name="work")
    work = kit.client.submit("etl", {}, name="work")
    clean_up = kit.client.submit(
        "etl", {}, after=kit.client.submit("etl", {}, after=work).cancel(), when="ended"
    )
    kit.drain()
    assert clean_up.refresh().attempt == 0
    kit.finish(work)
    assert clean_up.wait().state == "succeeded"


@pytest.mark.parametrize("outcome", [success(), failure()], ids=["succeeded", "failed"])
def test_a_clean_up_runs_again_after_each_retry_of_the_workflow(kit, outcome):
    kit.script("etl", failure(), success(after="1h"), name="work")
    kit.script("etl", outcome, success(), name="tidy")
    kit.script("etl", success(after="1h"), name="use")
    flow = submit(kit, first=step(), work=step("first"), use=step("work"), tidy=step("use", when="ended"))
    assert flow.wait().retry().jobs["tidy"].state == "queued"
    assert flow.wait().state == "succeeded"
    assert attempts(flow) == {"first": 1, "work": 2, "use": 1, "tidy": 2}
    assert flow.jobs["tidy"].started_at >= flow.jobs["use"].ended_at


def test_a_clean_up_runs_again_after_a_rerun_by_key(kit):
    kit.script("etl", failure(), success(), name="work")
    work = kit.client.submit("etl", {}, name="work", key="k")
    clean_up = kit.client.submit("etl", {}, after=work, when="ended").wait()
    kit.client.submit("etl", {}, name="work", key="k", on_existing="rerun")
    assert clean_up.wait().attempt == 2


@pytest.mark.parametrize("can_stop", [True, False])
def test_retried_work_waits_for_its_running_clean_up_to_stop(kit, can_stop, monkeypatch):
    monkeypatch.setattr(type(kit.client.connections.backend("etl")), "can_cancel", can_stop)
    kit.script("etl", failure(), success(), name="work")
    kit.script("etl", success(after="1h"), success(), name="tidy")
    flow = submit(kit, work=step(), tidy=step("work", when="ended"))
    kit.advance("1m")
    flow.retry()
    kit.advance("1m")
    if not can_stop:
        assert flow.jobs["tidy"].id in flow.refresh().jobs["work"].stalled_reason
    assert flow.wait().state == "succeeded"
    work, tidy = (job.attempts() for job in flow.jobs.values())
    assert tidy[0].ended_at <= work[1].submitted_at <= work[1].ended_at <= tidy[1].submitted_at


def test_a_corrected_job_has_all_that_came_after_it_run_again(kit):
    flow = diamond(kit).wait()
    assert [job.step for job in flow.jobs["ingest"].downstream()] == ["clean", "count", "publish"]
    flow.jobs["ingest"].retry({"mended": True})
    assert (flow.refresh().jobs["publish"].state, flow.jobs["clean"].outputs()) == ("queued", {})
    assert flow.wait().state == "succeeded"
    assert attempts(flow) == dict.fromkeys(flow.jobs, 2) | {"other": 1}
    assert flow.jobs["clean"].spec == flow.jobs["count"].spec == {"data": "good"}


def test_without_downstream_the_others_keep_their_results(kit):
    flow = diamond(kit).wait()
    flow.jobs["ingest"].retry(downstream=False)
    assert attempts(flow.wait()) == dict.fromkeys(flow.jobs, 1) | {"ingest": 2}


def test_a_job_that_is_added_after_a_retry_is_not_run_again_for_it(kit):
    first = kit.client.submit("etl", {}).wait().retry().wait()
    second = kit.client.submit("etl", {}, after=first).wait()
    first.retry(downstream=False).wait()
    assert second.wait().attempt == 1


def test_if_the_corrected_job_fails_no_old_result_stands(kit):
    flow = diamond(kit).wait()
    kit.script("etl", failure(), name="ingest")
    flow.jobs["ingest"].retry()
    assert flow.wait().state == "failed"
    assert flow.jobs["publish"].error_kind == "upstream"


@pytest.mark.parametrize("can_stop", [True, False])
def test_a_run_on_the_old_input_is_stopped_and_does_not_count(kit, can_stop, monkeypatch):
    monkeypatch.setattr(type(kit.client.connections.backend("etl")), "can_cancel", can_stop)
    kit.script("etl", success({"from": "bad"}, after="1h"), success({"from": "good"}), name="count")
    flow = diamond(kit)
    kit.advance("1m")
    flow.jobs["ingest"].retry()
    count = flow.wait().jobs["count"]
    assert [each.state for each in count.attempts()] == ["cancelled", "succeeded"]
    assert (count.spec, count.outputs(), flow.jobs["publish"].attempt) == (
        {"data": "good"},
        {"from": "good"},
        1,
    )
    assert [change.state for change in count.history() if change.state.ended] == ["succeeded"]


def test_a_cancelled_or_abandoned_job_stays_so_but_the_clean_up_behind_it_runs_again(kit):
    kit.script("etl", running(), spec={"long": True})
    long = step("ingest", spec={"long": True})
    flow = submit(kit, ingest=step(), a=long, b=long, tidy=step("a", "b", when="ended"))
    kit.advance()
    flow.jobs["a"].cancel()
    flow.jobs["b"].abandon()
    assert [job.step for job in flow.wait().jobs["ingest"].downstream()] == ["tidy"]
    flow.jobs["ingest"].retry()
    assert attempts(flow.wait()) == {"ingest": 2, "a": 1, "b": 1, "tidy": 2}
    with pytest.raises(WrongState, match="old input"):
        flow.jobs["a"].retry(repair=True)


def test_a_repair_that_waits_starts_afresh_on_the_new_input(kit):
    kit.script("etl", failure(), success(), name="use")
    flow = submit(kit, ingest=step(), use=step("ingest", retries=1, retry_delay="1h", repair=True))
    kit.advance("1m")
    flow.jobs["ingest"].retry()
    assert [each.repair for each in flow.wait().jobs["use"].attempts()] == [False, False]


def test_asyncio_and_a_retry_of_many_name_the_jobs_downstream(kit):
    flow = diamond(kit).wait()

    async def retry():
        client = AsyncClient()
        clean = await client.get(flow.jobs["clean"].id)
        assert [job.step for job in await clean.downstream()] == ["publish"]
        await (await clean.retry(downstream=False)).wait()
        await (await client.retry_many([clean], downstream=False)).jobs[0].wait()
        assert attempts(flow)["publish"] == 1
        for dry_run in (True, False):
            result = await client.retry_many(name="ingest", state="succeeded", dry_run=dry_run)
            assert [job.step for job in result.downstream] == ["clean", "count", "publish"]

    asyncio.run(retry())
    assert attempts(flow.wait())["publish"] == 2


def test_retention_breaks_no_chain_that_a_clean_up_waits_on():
    with Kit({"retention": "1h"}) as kit:
        kit.script("etl", success(after="5h"), name="work")
        chain = [kit.client.submit("etl", {}, name="work")]
        for _ in range(3):
            chain.append(kit.client.submit("etl", {}, after=chain[-1]))
        clean_up = kit.client.submit("etl", {}, after=chain[-1], when="ended")
        chain[1].cancel()
        for _ in range(4):
            kit.advance("1h")
        assert clean_up.refresh().attempt == 0
        assert clean_up.wait().state == "succeeded"


def test_a_retry_reaches_a_job_that_only_its_own_dependent_has_kept():
    with Kit({"retention": "1h"}) as kit:
        kit.script("etl", running(), name="long")
        first = kit.client.submit("etl", {})
        kit.client.submit("etl", {}, after=first, name="long")
        second = kit.client.submit("etl", {}, after=first)
        kit.client.submit("etl", {}, after=second, name="long")
        for _ in range(2):
            kit.advance("1h")
        first.retry()
        assert second.wait().attempt == 2


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
def test_nothing_starts_while_a_retry_is_on_its_way_through_a_large_workflow(rig, databricks):
    """Its client dies at once, and the lane that would carry it on has lost its wake-up."""
    rig.connect("etl", databricks)
    client, spec = rig.client, databricks.spec("any")
    chain = {str(n): step(str(n - 1), spec=spec) for n in range(1, 450)}
    steps = {"0": step(spec=spec), **chain, "tidy": step("449", spec=spec, when="ended")}
    flow = client.submit_workflow({"name": "n", "steps": steps})
    flow.jobs["0"].cancel()
    while rig.store.dependencies.work_off_notes():
        pass
    tidy = flow.jobs["tidy"]
    assert "its turn" in tidy.refresh().waiting_for
    rig.store.jobs.retry(flow.jobs["0"].id, json.dumps(databricks.spec("work")).encode())
    assert "its turn" in tidy.refresh().waiting_for

    engine = rig.engine()
    engine.take_turn([wake for wake in rig.wakes if wake.kind == "submit"][-1])
    engine.close()
    assert tidy.refresh().waiting_for.endswith(" to end")
    assert databricks.count("create") == 1


def test_a_clean_up_that_is_timing_out_as_its_work_is_retried_runs_again(kit, monkeypatch):
    monkeypatch.setattr(type(kit.client.connections.backend("etl")), "can_cancel", False)
    kit.script("etl", failure(), success(), name="work")
    kit.script("etl", failure(after="90m"), success(), name="tidy")
    flow = submit(kit, work=step(), tidy=step("work", when="ended", deadline="1h"))
    kit.advance("70m")
    assert flow.refresh().jobs["tidy"].cancel_requested
    assert flow.retry().wait().state == "succeeded"
    assert attempts(flow) == {"work": 2, "tidy": 2}


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
def test_work_waits_for_its_clean_up_even_if_a_later_retry_reaches_that_first(rig, databricks, beast):
    rig.connect("etl", databricks)
    rig.connect("unstoppable", beast)
    beast.plan, spec = Plan(duration=FOREVER), databricks.spec("any")
    steps = {"0": step(spec=spec), **{str(n): step(str(n - 1), spec=spec) for n in range(1, 450)}}
    steps["near"] = step(spec=spec)
    steps["tidy"] = step("449", "near", spec=beast.spec("tidy"), when="ended", connection="unstoppable")
    jobs = rig.client.submit_workflow({"name": "n", "steps": steps}).jobs
    work, tidy = [jobs["0"].cancel(), jobs["near"].cancel()], jobs["tidy"]
    worker = rig.start()
    eventually(lambda: tidy.refresh().remote_id)
    rig.retire(worker)
    for job in work:  # As the batches of one large retry do.
        rig.store.jobs.retry(job.id)
    rig.start()
    eventually(lambda: all(job.refresh().remote_id or tidy.id in (job.stalled_reason or "") for job in work))
    assert databricks.count("create") == 0


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
def test_a_success_runs_again_even_if_an_earlier_slice_could_not_be_looked_up(rig, databricks):
    """No worker runs as the first slice expires, so a restore is suspected, and Databricks cannot tell."""
    rig.connect("etl", databricks)
    rig.connect("paused", databricks)
    client, spec = rig.client, databricks.spec("any")
    worker = rig.start()
    ingest = client.submit("etl", spec).wait(30)
    rig.retire(worker)
    client.pause("paused")
    use = client.submit("etl", spec, after=ingest, slices=[{"connection": "paused", "wait": 1}, {}])
    queued_at = rig.store.schedules.now()
    eventually(lambda: rig.store.schedules.now() > queued_at + 1200)
    rig.start()
    assert use.wait(30).state == "succeeded"
    ingest.retry()
    assert use.wait(30).attempt == 2


def test_a_job_that_runs_again_after_another_waits_out_its_delay_again(kit):
    jobs = submit(kit, ingest=step(), use=step("ingest", delay="1h")).wait().jobs
    jobs["ingest"].retry().wait()
    assert (jobs["use"].wait().started_at - jobs["ingest"].ended_at).total_seconds() >= 3600
