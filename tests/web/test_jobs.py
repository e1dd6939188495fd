"""The API's routes for jobs."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobworker.job import OptionValues
from jobworker.operations.intake import Intake
from jobworker.simulators.service import FOREVER, Plan
from jobworker.store.jobs import NewWaiter
from jobworker.store.scripts import Scripts
from tests.support.waiting import eventually
from tests.web.replies import ids, problem

JOBS = "/api/v1/jobs"
NEW = {"connection": "etl", "spec": {"job_id": 42}}


def test_a_job_is_submitted_awaited_and_read(rig, site, beast):
    beast.plan = Plan(log=("one", "two", "three"))
    rig.start()
    made = site.post(JOBS, {"connection": "ml", "spec": beast.spec("train"), "name": "naïve ☃", "key": None})
    assert (made.status_code, made.json()["state"]) == (201, "queued")
    path = made.headers["Location"]

    ended, job = site.get(f"{path}?wait=60").json(), rig.client.get(made.json()["id"])
    assert (ended, ended["state"], ended["name"]) == (job.as_dict(), "succeeded", "naïve ☃")
    assert site.get(f"{path}/outputs").json() == job.outputs()
    history = site.get(f"{path}/history").json()["history"]
    assert [change["state"] for change in history] == [change.state for change in job.history()]
    lines = list(job.logs())
    assert site.get(f"{path}/logs").json() == {"lines": lines, "truncated": False}
    assert site.get(f"{path}/logs?tail=2").json() == {"lines": lines[-2:], "truncated": True}


def test_a_key_gives_the_same_job_or_a_conflict(site):
    first, again = (site.post(JOBS, NEW | {"key": "nightly"}) for _ in range(2))
    assert (first.status_code, again.status_code, again.json()["id"]) == (201, 200, first.json()["id"])
    other = site.post(JOBS, NEW | {"key": "nightly", "spec": {"job_id": 43}})
    assert first.json()["id"] in problem(other, 409)


def test_it_takes_every_option_of_submit(rig, site):
    schema = site.get("/api/v1/openapi.json").json()["components"]["schemas"]["NewJob"]
    assert schema["properties"].keys() == {"connection", "spec", *OptionValues.__annotations__}

    first = site.post(JOBS, NEW).json()["id"]
    options = {"after": {"first": first}, "run_timeout": "2h", "retries": 2, "retry_on": ["CLOUD_FAILURE"]}
    options |= {"dimensions": {"pool": "gpu"}, "labels": {"team": "data"}}
    options |= {"slices": [{"wait": "1m"}, {"connection": "ml", "spec": {"jobName": "train"}}]}
    job = rig.client.get(site.post(JOBS, NEW | options).json()["id"])
    assert (job.after(), job.run_timeout, job.retry_on) == ({"first": first}, 7200, ["CLOUD_FAILURE"])
    assert (job.labels, job.connections) == ({"team": "data"}, {"etl", "ml"})


def test_a_wrong_body_names_its_fault_and_stores_nothing(rig, site):
    def post(text, kind="application/json"):
        return site.post(JOBS, data=text, headers={"Content-Type": kind})

    good = json.dumps(NEW)
    for reply, status, cause in [
        (site.post(JOBS, NEW | {"retires": 2}), 422, "Did you mean 'retries'?"),
        (site.post(JOBS, NEW | {"connection": "elt"}), 422, "Did you mean 'etl'?"),
        (site.post(JOBS, NEW | {"spec": {"job_id": "x"}}), 422, "job_id"),
        (site.post(JOBS, NEW | {"deadline": "soon"}), 422, "deadline: 'soon' is not a duration"),
        (site.post(JOBS, NEW | {"after": "nothing"}), 404, "after: no job 'nothing'"),
        (site.post(JOBS, NEW | {"name": "half \ud83d"}), 422, "name"),
        (site.post(JOBS, NEW | {"after": "half \ud83d"}), 422, "after"),
        (site.post(JOBS, NEW | {"dimensions": {"pool": "half \ud83d"}}), 422, "not valid Unicode"),
        (site.post(JOBS, {"connection": "etl"}), 422, "spec"),
        (site.post(JOBS, [NEW]), 422, "body"),
        (post(good.replace("42", "NaN")), 422, "nan"),
        (post(good[:-1]), 400, "not JSON"),
        (post(good.replace("etl", "é").encode("latin-1")), 400, "not JSON"),
        (post(good.replace("42", "9" * 5000)), 400, "not JSON"),
        (post("[" * 100_000), 400, "not JSON"),
        (post(good, "application/x-www-form-urlencoded"), 415, "application/json"),
    ]:
        assert cause in problem(reply, status)
    assert rig.client.list() == []
    assert post(good.encode("utf-8-sig"), "application/json; charset=utf-8").status_code == 201


def test_jobs_are_filtered_and_paged(rig, site):
    client = rig.client
    jobs = [client.submit("etl", NEW["spec"], name=f"load-{n}", key=f"k{n}") for n in range(5)]
    other = client.submit("ml", {"jobName": "train"}, labels={"team": "a=b"}).cancel()

    first = site.get(f"{JOBS}?connection=etl&limit=3")
    last = site.get(f"{JOBS}?connection=etl&limit=3&cursor={first.json()['next']}")
    assert (ids(first) + ids(last), last.json()["next"]) == ([job.id for job in reversed(jobs)], None)
    for query in ("state=cancelled&state=failed", "label=team=a=b", "ended_since=1h", "connection=ml&name="):
        assert ids(site.get(f"{JOBS}?{query}")) == [other.id]
    for query in ("name=load-2", "key=k2", "search=ad-2"):
        assert ids(site.get(f"{JOBS}?{query}")) == [jobs[2].id]
    assert ids(site.get(f"{JOBS}?until=1h")) == []
    for query, cause in {
        "states=failed": "Did you mean 'state'?",
        "state=done": "succeeded",
        "label=team": "KEY=VALUE",
        "since=lately": "2h",
        "cursor=x": "not a cursor",
        "limit=1001": "1000",
    }.items():
        assert cause in problem(site.get(f"{JOBS}?{query}"), 422)


def test_a_page_of_large_specs_is_cut_short_and_loses_no_job(rig, site):
    jobs = rig.client.submit_many("etl", [{"job_id": 42, "job_parameters": {"x": "x" * 1_000_000}}] * 10)
    first = site.get(JOBS)
    assert len(first.content) < 8 * 1024 * 1024
    rest = site.get(f"{JOBS}?cursor={first.json()['next']}")
    assert ids(first) + ids(rest) == [job.id for job in reversed(jobs)]


def test_a_page_takes_no_call_for_each_job(rig, site, monkeypatch):
    specs = [{"job_id": number} for number in range(1, 61)]
    rig.client.submit_many("etl", specs)
    calls, run = [], Scripts.run
    monkeypatch.setattr(Scripts, "run", lambda *arguments: calls.append(1) or run(*arguments))
    assert [job["spec"] for job in site.get(JOBS).json()["jobs"]] == specs[::-1]
    assert len(calls) == 2


@pytest.mark.parametrize("options", [{}, {"slices": [{"spec": {"job_id": 7}, "wait": 60}, {}]}])
def test_a_submit_answers_with_the_job_as_it_is_stored(site, options):
    made = site.post(JOBS, NEW | options).json()
    assert made == site.get(f"{JOBS}/{made['id']}").json() == site.get(JOBS).json()["jobs"][0]


def test_damaged_jobs_do_not_spoil_the_list(rig, site, caplog):
    good, garbled, bare, unreadable = rig.client.submit_many("etl", [NEW["spec"]] * 4)
    prefix = f"jobworker:{rig.config['namespace']}"
    rig.redis.mset({f"{prefix}:spec:{garbled.id}": "{", f"{prefix}:job:{unreadable.id}": "{"})
    rig.redis.delete(f"{prefix}:spec:{bare.id}")
    specs = {job["id"]: job["spec"] for job in site.get(JOBS).json()["jobs"]}
    assert [specs[job.id] for job in (good, garbled, bare)] == [NEW["spec"], {}, {}]
    assert f"job {garbled.id}: Redis holds a damaged value for its spec" in caplog.text
    assert "damaged" in site.get(f"{JOBS}/{unreadable.id}").json()["stalled_reason"]


def test_a_job_is_cancelled_and_retried_with_a_corrected_spec(site):
    path = site.post(JOBS, NEW).headers["Location"]
    assert "cancel it first" in problem(site.post(f"{path}/retry"), 409)
    assert site.post(f"{path}/cancel").json()["state"] == "cancelled"
    assert site.post(f"{path}/retry").json()["state"] == "queued"
    site.post(f"{path}/cancel")
    assert "takes no spec" in problem(site.post(f"{path}/retry", {"spec": {}, "repair": True}), 422)
    retried = site.post(f"{path}/retry", {"spec": {"job_id": 43}}).json()
    assert (retried["state"], retried["spec"]) == ("queued", {"job_id": 43})


@pytest.mark.parametrize("task_id", ["a/b?c#d", "50%2F é"])
def test_an_id_that_a_producer_chose_can_be_reached(rig, site, task_id):
    client = rig.client
    Intake(client.connections, rig.store).submit(
        "etl", NEW["spec"], {"key": "k"}, NewWaiter(task_id, "{}", 1)
    )
    path = site.post(JOBS, NEW | {"key": "k"}).headers["Location"]
    assert site.post(f"{path}/cancel").json()["id"] == task_id


def test_a_service_that_fails_is_a_bad_gateway_and_delays_nothing_else(rig, site, beast):
    beast.plan = Plan(duration=FOREVER)
    rig.start()
    job = rig.client.submit("ml", beast.spec("train"))
    eventually(lambda: job.refresh().state == "running")
    beast.inject("server_error", on="logs", times=None)
    problem(site.get(f"{JOBS}/{job.id}/logs"), 502)
    beast.heal()

    hanging = beast.inject("slow_reply", on="logs", seconds=60)
    with ThreadPoolExecutor(1) as pool:
        logs = pool.submit(site.get, f"{JOBS}/{job.id}/logs")
        eventually(lambda: hanging.hits)
        assert (site.post(JOBS, NEW).status_code, logs.done()) == (201, False)
        hanging.lift()


def test_other_addresses_and_methods_are_problems_too(site):
    assert "no job 'nothing'" in problem(site.get(f"{JOBS}/nothing"), 404)
    problem(site.get("/api/v2/jobs"), 404)
    refused = site.call("DELETE", JOBS)
    assert problem(refused, 405) == "This address takes GET or POST."
    assert refused.headers["Allow"] == "GET, POST"


def test_the_plus_of_an_offset_need_not_be_escaped(site):
    job = site.post(JOBS, NEW).json()
    assert [each["id"] for each in site.get(f"{JOBS}?since=2020-01-31T09:00:00+01:00").json()["jobs"]] == [
        job["id"]
    ]


def test_a_wrong_value_of_a_repeatable_filter_is_named_as_it_was_sent(site):
    assert problem(site.get(f"{JOBS}?state=failed,timed_out"), 422).startswith("state: ")
