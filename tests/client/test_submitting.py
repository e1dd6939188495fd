import datetime
import functools

import pytest

import jobworker
from jobworker import Client, InvalidOption, InvalidSpec, KeyConflict
from jobworker.simulators.service import Plan
from tests.support.ports import closed_port

SPEC = {"job_id": 42}


@pytest.fixture
def client(rig, databricks):
    rig.connect("etl", databricks)
    rig.connect("other", databricks)
    return rig.client


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), 0)


def test_a_spec_reads_back_as_it_was_given(client):
    spec = {"job_id": 2**63 - 1, "é": ["\0", "😀", 1.0, 1e-7, None, True, {}, []], "deep": nested(63)}
    assert client.get(client.submit("etl", spec).id).spec == spec


def test_any_text_survives_in_names_keys_and_labels(client):
    text = 'a "b" \\ / : = \n \x1b[31m é 😀 \0'
    job = client.submit("etl", SPEC, name=text, key=text, labels={text: text})
    found = client.find("etl", key=text)
    assert (found, found.name, found.labels) == (job, text, {text: text})
    assert client.list(labels={text: text}) == [job]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ([SPEC], "JSON object"),
        ({}, "tasks"),
        ({**SPEC, "idempotency_token": "x"}, "key"),
        ({**SPEC, "a": [{"when": datetime.date(2026, 1, 1)}]}, r"spec\.a\[0\]\.when is a date"),
        ({**SPEC, "a": float("nan")}, r"spec\.a is nan"),
        ({**SPEC, "a": {1: 2}}, "has the key 1"),
        ({**SPEC, "a": b"x"}, "bytes"),
        ({**SPEC, "a": "\ud800"}, "cannot be written"),
        ({**SPEC, "a": 10**5000}, "cannot be written"),
        ({**SPEC, "a": "é" * 600_000}, "over 1 MiB"),
        ({**SPEC, "a": functools.reduce(lambda inner, _: [inner] * 10, range(20), 0)}, "over 1 MiB"),
        ({**SPEC, "a": nested(64)}, "64 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_spec_is_refused_by_name_with_nothing_stored(rig, client, spec, message):
    with pytest.raises(InvalidSpec, match=message):
        client.submit("etl", spec)
    with pytest.raises(InvalidSpec, match="item 1"):
        client.submit_many("etl", [SPEC, spec])
    assert rig.stored_keys() == set()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"retrys": 1}, "Did you mean 'retries'"),
        ({"retries": -1}, "retries"),
        ({"run_timeout": "soon"}, "run_timeout: 'soon' is not a duration"),
        ({"deadline": 0}, "deadline"),
        ({"labels": {"team": 5}}, "labels.team"),
        ({"on_existing": "replace"}, "'return' or 'rerun'"),
        ({"key": ""}, "key"),
        ({"name": "\ud800"}, "name"),
    ],
)
def test_a_bad_option_is_refused_by_name_with_nothing_stored(rig, client, options, message):
    with pytest.raises(InvalidOption, match=message):
        client.submit("etl", SPEC, **options)
    assert rig.stored_keys() == set()


def test_an_unknown_connection_names_the_nearest(client):
    with pytest.raises(jobworker.UnknownConnection, match="Did you mean 'etl'"):
        client.submit("elt", SPEC)


def test_a_key_gives_the_same_job_on_the_same_connection(client):
    job = client.submit("etl", {"job_id": 42, "queue": {}}, key="nightly")
    assert client.submit("etl", {"queue": {}, "job_id": 42}, key="nightly") == job
    assert client.submit("other", SPEC, key="nightly") != job
    assert client.find("etl", key="weekly") is None
    with pytest.raises(KeyConflict, match=job.id):
        client.submit("etl", SPEC, key="nightly")


def test_rerun_repeats_only_a_job_that_ended_badly(rig, client, databricks):
    rig.start()
    databricks.script("broken", Plan("failed"))
    job = client.submit("etl", databricks.spec("broken"), key="k").wait(30)
    assert client.submit("etl", databricks.spec("broken"), key="k").state == "failed"

    for _ in range(2):
        again = client.submit("etl", databricks.spec("mended"), key="k", on_existing="rerun").wait(30)
        assert (again, again.state, again.attempt) == (job, "succeeded", 2)
    assert [run.name for run in databricks.runs.values()] == ["broken", "mended"]


def test_submit_many_keeps_order_and_takes_options_for_each_item(client):
    items = [{"job_id": number} for number in range(1, 600)]
    items.append({"spec": SPEC, "key": "last", "labels": {"own": "yes"}})
    jobs = client.submit_many("etl", items, labels={"team": "data"})

    assert [jobs[place].spec["job_id"] for place in (0, 300, 598)] == [1, 301, 599]
    assert (jobs[-1].key, jobs[-1].labels) == ("last", {"team": "data", "own": "yes"})
    assert client.list(limit=None) == jobs[::-1]


def test_a_key_conflict_in_submit_many_stores_nothing(client):
    taken = client.submit("etl", SPEC, key="taken")
    for items in (
        [SPEC, {"spec": {"job_id": 7}, "key": "taken"}],
        [{"spec": SPEC, "key": "twice"}, {"spec": {"job_id": 7}, "key": "twice"}],
    ):
        with pytest.raises(KeyConflict, match=r"^item 1: the key"):
            client.submit_many("etl", items)
    assert client.list() == [taken]


def test_with_redis_down_submit_says_so_without_its_password(databricks):
    with closed_port() as address:
        config = {"redis_url": f"redis://:hunter2@{address}", "connections": {"etl": databricks.settings()}}
        with pytest.raises(jobworker.StoreUnavailable, match=f"Redis at {address}") as raised:
            Client(config).submit("etl", SPEC)
    assert "hunter2" not in str(raised.value)


def test_a_newer_format_is_refused_by_name(rig, client):
    job = client.submit("etl", SPEC)
    format_key = f"jobworker:{rig.config['namespace']}:format"
    assert rig.redis.getset(format_key, 3) == b"2"
    for act in (job.refresh, job.cancel, lambda: client.submit("etl", SPEC)):
        with pytest.raises(jobworker.NewerFormat, match=r"format 3.*format 2"):
            act()


def test_a_key_that_a_list_repeats_gives_one_job(client):
    first, other, again = client.submit_many("etl", [{"spec": SPEC, "key": key} for key in "aba"])
    assert (first, client.list()) == (again, [other, first])
