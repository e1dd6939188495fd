"""The next step gets the whole, true value, or fails before any call and says why."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from jobworker import AsyncClient, OutputsUnavailable
from jobworker.backends.outputs import unavailable
from jobworker.demo.tables import toml_table
from jobworker.redaction import holds_secret
from jobworker.simulators.pai.dlc import DlcSimulator
from jobworker.simulators.service import Plan
from jobworker.sinks.address import conceal_address
from jobworker.testing import success
from tests.support.waiting import eventually

real_redis = pytest.mark.parametrize("rig", ["redis"], indirect=True)


def two_steps(rig, databricks, result, **options):
    databricks.script("first", Plan(result=result))
    first = rig.client.submit("etl", databricks.spec("first"), **options)
    spec = {"job_id": 42, "job_parameters": {"x": "${after.first.outputs.result}"}}
    return first, rig.client.submit("etl", spec, after={"first": first})


def given_to(job, databricks):
    assert job.wait(30).state == "succeeded", job.error
    return databricks.runs[job.remote_id].body["job_parameters"]["x"]


@real_redis
def test_a_long_result_arrives_whole(rig, databricks):
    rig.connect("etl", databricks)
    rig.start()
    ids = ",".join(f"{n:08}" for n in range(10_000))
    first, second = two_steps(rig, databricks, ids)
    assert given_to(second, databricks) == first.result(30)["result"] == ids


@real_redis
def test_a_result_past_the_limit_is_given_to_no_step_and_no_caller(rig, databricks, shared_redis, shell):
    rig.connect("etl", databricks)
    rig.start()
    first, second = two_steps(rig, databricks, "1," * 600_000)
    assert (second.wait(30).state, second.error_kind, databricks.count("create")) == ("failed", "refused", 1)
    assert "at most 1 MiB" in second.error
    assert f"retry job {first.id}" in second.error

    async def result():
        async with AsyncClient(rig.config, store=rig.store) as client:
            return await (await client.get(first.id)).result(30)

    for call in (first.result, lambda: asyncio.run(result())):
        with pytest.raises(OutputsUnavailable, match="at most 1 MiB") as caught:
            call()
        assert caught.value.job.state == "succeeded"

    store = f'redis_url = "{shared_redis.url}"\nnamespace = "{rig.config["namespace"]}"\n'
    (shell.folder / "jobworker.toml").write_text(store + toml_table("connections.etl", databricks.settings()))
    assert "at most 1 MiB" in shell.run("outputs", first.id, status=1).stderr


@pytest.mark.parametrize(
    ("path", "passes"),
    [("", False), (".parts", False), (".parts.1", False), (".parts.1.name", False), (".parts.0", True)],
)
def test_a_reference_fails_only_if_it_reaches_the_unavailable_value(kit, path, passes):
    kit.script("etl", success({"parts": ["whole", unavailable("it was cut")]}), name="first")
    after = {"first": kit.client.submit("etl", {}, name="first")}
    job = kit.client.submit("etl", {"x": f"${{after.first.outputs{path}}}"}, after=after).wait()
    if passes:
        assert (job.state, job.spec) == ("succeeded", {"x": "whole"})
    else:
        assert "outputs.parts.1 could not be kept: it was cut" in job.error


@real_redis
def test_a_name_from_a_webhooks_address_is_passed_on_and_its_token_is_not(rig, databricks, receiver):
    token = "x7Kq92LmZp04RtYv"
    rig.connect("etl", databricks)
    rig.sink("hook", receiver, url=f"{receiver.url}/hooks/DataPlatform/{token}")
    rig.start()
    _, named = two_steps(rig, databricks, "s3://lake/DataPlatform/2026-01-31")
    assert given_to(named, databricks) == "s3://lake/DataPlatform/2026-01-31"

    leaky, refused = two_steps(rig, databricks, f"s3://lake/{token}")
    assert "secret" in refused.wait(30).error
    assert databricks.count("create") == 3
    assert token not in json.dumps([leaky.outputs(), refused.as_dict()])


@pytest.mark.parametrize(
    ("part", "is_secret"),
    [
        *[
            (name, False)
            for name in ("DataPlatform", "data-platform-2", "ETLAlerts_2026", "team=DataPlatform")
        ],
        *[(name, False) for name in ("ProductDesign", "CompassAlerts", "team=TurkeySales")],
        *[(name, True) for name in ("MySecretHookPath", "token=CorrectHorseBattery", "B0123ABCDEF4")],
        ("3f2a9c1e-77b0-4d21-9e55-0a1b2c3d4e5f", True),
        ("XXXXXXXXXXXXXXXXXXXXXXXX", True),
    ],
)
def test_which_parts_of_an_address_count_as_secrets(part, is_secret):
    conceal_address(f"https://example.com/hooks{'?' if '=' in part else '/'}{part}")
    assert holds_secret(part.rpartition("=")[2]) == is_secret


@real_redis
def test_an_outage_only_delays_outputs_also_past_run_timeout(rig, databricks, monkeypatch):
    monkeypatch.setattr("jobworker.engine.poll._DETAIL_TRIES", 1)  # So that a short outage outlasts them.
    rig.connect("etl", databricks)
    outage = databricks.inject("outage", on="output", times=None)
    rig.start()
    first, second = two_steps(rig, databricks, "the value", run_timeout=3)
    eventually(lambda: "503" in (first.refresh().stalled_reason or ""))
    timed_out = first.attempts()[0].submitted_at + timedelta(seconds=3.3)
    eventually(lambda: datetime.now(UTC) > timed_out and outage.hits > 6)
    assert not rig.store.inspection.run(repair=False).flaws
    outage.lift()
    assert given_to(second, databricks) == "the value"
    assert databricks.count("cancel") == 0


@real_redis
def test_a_cancel_ends_the_wait_for_outputs_and_no_step_runs_without_them(rig, databricks, monkeypatch):
    monkeypatch.setattr("jobworker.engine.poll._DETAIL_TRIES", 1)
    rig.connect("etl", databricks)
    databricks.inject("outage", on="output", times=None)
    rig.start()
    first, second = two_steps(rig, databricks, "the value")
    eventually(lambda: "cancel it" in (first.refresh().stalled_reason or ""))
    assert first.cancel().wait(30).state == "succeeded"
    assert "503" in second.wait(30).error
    assert databricks.count("create") == 1


@real_redis
def test_an_output_is_one_word_of_a_command_line_or_is_refused(rig, databricks):
    hostile, plain, output = (
        "Q1 sales; echo second command.csv",
        "s3://lake/day=31",
        "${after.a.outputs.result}",
    )
    with DlcSimulator() as dlc:
        rig.connect("etl", databricks)
        rig.connect("gpu", dlc)
        rig.start()

        def after(result, **fields):
            databricks.plan = Plan(result=result)
            first = rig.client.submit("etl", databricks.spec("first")).wait(30)
            return rig.client.submit("gpu", dlc.spec("train") | fields, after={"a": first}).wait(30)

        refused = after(hostile, UserCommand=f"cat {output}")
        assert (refused.error_kind, dlc.count("create")) == ("refused", 0)
        assert "environment variable" in refused.error
        job = after(hostile, UserCommand='cat "$FILE"', Envs={"FILE": output})
        assert dlc.runs[job.remote_id].body["Envs"] == {"FILE": hostile}
        job = after(plain, UserCommand=f"cat {output}")
        assert dlc.runs[job.remote_id].body["UserCommand"] == f"cat {plain}"
