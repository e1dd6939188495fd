import asyncio
import socket
from datetime import timedelta
from types import SimpleNamespace

import pytest

import jobworker
from jobworker.testing import Kit, failure, refusal, running, success
from tests.support.proxies import refuse_calls

SPEC = {"job_id": 42}
CONFIG = """
[connections.etl]
kind = "databricks"
url = "http://127.0.0.1:9"
token = { env = "KIT_TOKEN_THAT_IS_NOT_SET" }
max_active = 1

[sinks.hook]
kind = "webhook"
url = "http://127.0.0.1:9/hook"

[schedules.often]
connection = "etl"
every = "1m"
spec = { job_id = 1 }
"""


@pytest.fixture(autouse=True)
def empty_folder_and_no_network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    attempts = []

    def connect(_, address):
        attempts.append(address)
        raise ConnectionRefusedError

    monkeypatch.setattr(socket.socket, "connect", connect)
    refuse_calls(monkeypatch, attempts)
    yield
    assert attempts == []


@pytest.fixture
def kit(empty_folder_and_no_network):
    with Kit() as kit:
        yield kit


@pytest.fixture
def real_kit(tmp_path):
    (tmp_path / "jobworker.toml").write_text(CONFIG)
    with Kit() as kit:
        yield kit


def minutes(delta):
    return round(delta / timedelta(minutes=1))


def test_a_clients_own_wait_runs_through_a_delay_and_a_retry(kit):
    kit.script("etl", failure("out of memory"), success({"rows": 7}, after="30m"))
    with jobworker.Client() as client:
        job = client.submit("etl", SPEC, delay="1d", retries=1, retry_delay="1h")
        assert job.result() == {"rows": 7}
    assert [attempt.error for attempt in job.attempts()] == ["out of memory", None]
    assert minutes(job.ended_at - job.created_at) == 24 * 60 + 60 + 30


def test_a_client_made_earlier_uses_each_kit_and_then_its_own_config_again():
    early = jobworker.Client({"namespace": "early"})
    for name in ("first", "second"):
        with Kit() as kit:
            early.submit(name, SPEC)
            assert [job.connection for job in kit.submitted] == [name]
    assert early.config.namespace == "early"
    with pytest.raises(jobworker.ConfigError):
        jobworker.Client()


def test_drain_takes_each_job_as_far_as_its_script_goes(kit):
    kit.script("etl", running())
    kit.script("etl", refusal("no such cluster"), name="refused")
    kit.script("etl", failure("boom"), spec={"job_id": 13})
    jobs = [
        kit.client.submit("etl", SPEC),
        kit.client.submit("etl", SPEC, name="refused", retries=2),
        kit.client.submit("etl", {"job_id": 13}, retries=2),
        kit.client.submit("etl", SPEC, run_timeout="12h"),
        kit.client.submit("etl", SPEC, delay="2h", deadline="1h"),
        kit.client.submit("unscripted", SPEC, run_timeout="5d", deadline="6d"),
    ]
    kit.drain()
    assert [(job.refresh().state, job.error_kind, job.attempt) for job in jobs] == [
        ("running", None, 1),
        ("failed", "refused", 1),
        ("failed", "remote", 3),
        ("timed_out", "run_timeout", 1),
        ("timed_out", "deadline", 0),
        ("succeeded", None, 1),
    ]
    assert minutes(kit.now - jobs[0].created_at) == 12 * 60


def test_outcomes_go_to_runs_in_the_order_of_submission(kit):
    kit.script("etl", *(success({"n": n}) for n in range(20)))
    jobs = kit.client.submit_many("etl", [SPEC] * 20)
    assert set(kit.client.as_completed(jobs)) == set(jobs)
    assert [job.outputs()["n"] for job in jobs] == list(range(20))


def test_advance_stops_short_of_what_is_later(kit):
    job = kit.client.submit("etl", SPEC, delay="1h")
    kit.advance("59m")
    assert job.refresh().state == "queued"
    kit.advance("2m")
    assert job.refresh().state == "succeeded"


def test_a_running_job_can_be_finished_or_cancelled(kit):
    kit.script("etl", running())
    first, second = kit.client.submit_many("etl", [SPEC, SPEC])
    kit.finish(first, failure("disk full"))
    with pytest.raises(jobworker.JobFailed, match="disk full"):
        first.result()
    assert second.cancel().wait().state == "cancelled"
    with pytest.raises(jobworker.WrongState, match="no run to finish"):
        kit.finish(second)


def test_no_wait_hangs(kit, monkeypatch):
    monkeypatch.setattr("jobworker.testing.world._MOST_IDLE_WAITS", 5)
    kit.script("etl", running(logs=["hello"]))
    job = kit.client.submit("etl", SPEC)
    with pytest.raises(jobworker.WaitTimeout):
        job.wait("3h")
    assert minutes(kit.now - job.created_at) == 180
    with pytest.raises(AssertionError, match=f"never end: job {job.id} is still running"):
        job.result()
    lines = job.logs(follow=True)
    assert next(lines) == "hello"
    with pytest.raises(AssertionError, match="never end"):
        next(lines)


def test_a_paused_connection_drains_to_a_halt(kit):
    kit.client.pause("etl")
    job = kit.client.submit("etl", SPEC, delay="1h")
    kit.drain()
    assert job.refresh().state == "queued"
    kit.client.resume("etl")
    assert job.wait().state == "succeeded"


def test_an_attached_run_follows_the_script(kit):
    kit.script("etl", success({"ok": True}, after="1h"))
    assert kit.client.attach("etl", 77).result() == {"ok": True}
    kit.assert_submitted(times=0)


def test_an_async_client_uses_the_kit(kit):
    async def use():
        async with jobworker.AsyncClient() as client:
            jobs = [await client.submit("etl", SPEC, delay=delay) for delay in ("2h", "1h")]
            return await asyncio.gather(*(job.result() for job in jobs))

    kit.script("etl", success({"n": 1}), success({"n": 2}))
    assert asyncio.run(use()) == [{"n": 2}, {"n": 1}]


def test_notifications_are_each_change_in_order(kit):
    kit.script("etl", failure("boom", after="1m"))
    job = kit.client.submit("etl", SPEC).wait()
    assert [told.state for told in kit.notifications] == [change.state for change in job.history()]
    assert (kit.notifications[-1].id, kit.notifications[-1].error) == (job.id, "boom")


def test_submitted_holds_each_job_as_it_was_given(kit):
    spec = {"args": {"day": 1}}
    job = kit.client.submit("etl", spec, key="k", retry_delay="1h", labels={"team": "data", "tier": "1"})
    kit.client.submit("etl", spec, key="k")
    spec["args"]["day"] = 2
    [submitted] = kit.submitted
    assert (submitted.id, submitted.spec, submitted.options.key) == (job.id, {"args": {"day": 1}}, "k")
    assert kit.assert_submitted("etl", retry_delay=3600, labels={"team": "data"}) == [job]


def test_a_failed_assertion_says_how_each_job_differs(kit):
    with pytest.raises(AssertionError, match="Nothing was submitted"):
        kit.assert_submitted("etl")
    kit.client.submit("ml", {}, name="train")
    kit.client.submit("etl", {"args": {"day": 1}}, name="load")
    with pytest.raises(AssertionError) as caught:
        kit.assert_submitted("etl", {"args": {"day": 2}})
    assert str(caught.value).splitlines()[1:] == [
        "  load on etl: spec.args.day is 1, not 2",
        "  train on ml: connection is 'ml', not 'etl'; spec.args is missing",
    ]
    with pytest.raises(AssertionError, match=r"expected 1 .* but 2 did"):
        kit.assert_submitted()
    with pytest.raises(jobworker.InvalidOption, match="Did you mean 'retries'"):
        kit.assert_submitted(retires=1)


def test_a_real_config_checks_specs_and_names_and_needs_no_secret(real_kit):
    with pytest.raises(jobworker.InvalidSpec):
        jobworker.Client().submit("etl", {})
    with pytest.raises(jobworker.UnknownConnection, match="Did you mean 'etl'"):
        real_kit.script("elt", success())
    assert real_kit.client.preview("etl", SPEC).url.endswith("/run-now")
    real_kit.script("etl", success(after="1h"))
    first, second = real_kit.client.submit_many("etl", [SPEC, SPEC])
    real_kit.drain()
    assert minutes(second.refresh().ended_at - first.refresh().ended_at) == 60
    assert real_kit.client.list() == [second, first]


def test_a_services_other_calls_go_to_a_stand_in(real_kit):
    with pytest.raises(jobworker.UsageError, match=r"kit\.services\['etl'\]"):
        real_kit.client.service("etl")
    real_kit.services["etl"] = stand_in = SimpleNamespace()
    assert jobworker.Client().service("etl") is stand_in


@pytest.mark.parametrize(
    ("kind", "spec", "output"),
    [
        ("databricks", {"job_id": 42, "job_parameters": {"x": "${after.a.outputs.x}"}}, "{{secrets/a/b}}"),
        ("shell", {"command": ["sh", "-c", "cat ${after.a.outputs.x}"]}, "a; b"),
    ],
)
def test_an_output_that_production_would_refuse_to_pass_on_is_refused(kind, spec, output):
    etl = {"kind": "databricks", "url": "http://127.0.0.1:9", "token": "made-up"}
    with Kit({"connections": {"databricks": etl, "shell": {"kind": "shell"}}}) as kit:
        kit.script("databricks", success({"x": output}))
        job = kit.client.submit(kind, spec, after={"a": kit.client.submit("databricks", SPEC)})
        assert (job.wait().error_kind, job.remote_id) == ("refused", None)
        assert "cannot be passed on" in job.error


def test_a_spec_that_needs_an_admin_needs_one_in_the_kit(real_kit):
    backend = real_kit.client.connections.backend("etl")
    assert backend.privileged(SPEC | {"jobworker": {"token": "finance"}}) == "jobworker.token"
    assert backend.runs_in_notice({"run": {"run_id": 7}}) == ["7"]
