import json
import threading
from datetime import UTC, datetime, timedelta

import pytest

import jobworker

SPEC = {"job_id": 42}


@pytest.fixture
def client(rig, databricks):
    rig.connect("etl", databricks)
    rig.connect("other", databricks)
    return rig.client


def test_a_job_tells_its_own_options(client, rig):
    def options(job):
        return job.priority, job.retries, job.retries_used, job.retry_delay, job.run_timeout, job.deadline

    plain = client.submit("etl", SPEC)
    assert (options(plain), plain.deadline_at) == ((0, 0, 0, None, None, None), None)

    job = client.submit("etl", SPEC, priority=-2, retries=3, retry_delay=1.5, run_timeout="1h", deadline="2d")
    for reading in (job, client.get(job.id), jobworker.AsyncJob(jobworker.AsyncClient(rig.config), job)):
        assert options(reading) == (-2, 3, 0, 1.5, 3600, 172_800)
        assert reading.deadline_at == job.created_at + timedelta(days=2)


def test_list_filters_and_gives_the_newest_first(client):
    first = client.submit("etl", SPEC, labels={"team": "data", "tier": "1"})
    second = client.submit("other", SPEC, labels={"team": "data"}).cancel()
    third = client.submit("etl", SPEC, labels={"team": "ml", "tier": "1"})

    assert client.list() == [third, second, first]
    assert client.list(limit=2) == [third, second]
    assert client.list(state="queued") == client.list(connection="etl") == [third, first]
    assert client.list(state=["cancelled", "failed"]) == [second]
    assert client.list(labels={"team": "data"}) == [second, first]
    assert client.list(labels={"team": "data", "tier": "1"}) == [first]
    assert client.list(labels={"team": "data"}, state="queued", limit=1) == [first]
    assert client.list(since="1h") == [third, second, first]
    assert client.list(since=datetime.now(UTC) + timedelta(hours=1)) == []
    with pytest.raises(jobworker.InvalidOption, match="Did you mean 'running'"):
        client.list(state="runing")


def test_a_job_as_json_has_every_attribute(client):
    job = client.submit("etl", SPEC, name="load")
    shown = json.loads(json.dumps(job.as_dict()))
    assert datetime.fromisoformat(shown.pop("created_at")) == job.created_at
    assert {name: value for name, value in shown.items() if value is not None} == {
        "id": job.id,
        "name": "load",
        "connection": "etl",
        "spec": SPEC,
        "labels": {},
        "state": "queued",
        "attempt": 0,
        "sequence": 1,
        "cancel_requested": False,
        "late": False,
        "waiting_for": "its turn on connection etl",
    }


def test_an_unknown_id_is_an_error(client):
    with pytest.raises(jobworker.JobNotFound, match="'nope'"):
        client.get("nope")


def test_a_wait_that_runs_out_leaves_the_job_alone(client):
    job = client.submit("etl", SPEC)
    with pytest.raises(TimeoutError, match="still queued") as raised:
        job.wait(timeout=0.05)
    assert isinstance(raised.value, jobworker.WaitTimeout)
    assert not job.refresh().cancel_requested


def test_waiting_wakes_on_the_change_and_does_not_spin(rig, client, monkeypatch):
    job = client.submit("etl", SPEC)
    read, reads = rig.store.jobs.read, []
    monkeypatch.setattr(rig.store.jobs, "read", lambda ids: reads.append(ids) or read(ids))
    threading.Timer(0.5, rig.store.jobs.cancel, [job.id]).start()

    assert job.wait(timeout=30).state == "cancelled"
    assert len(reads) == 2


def test_as_completed_gives_jobs_in_the_order_that_they_end(client):
    first, second, third = client.submit_many("etl", [SPEC] * 3)
    client.get(third.id).cancel()
    ended = client.as_completed([first, second, third], timeout=30)

    assert next(ended) is third
    client.get(second.id).cancel()
    assert next(ended) is second
    client.get(first.id).cancel()
    assert list(ended) == [first]
