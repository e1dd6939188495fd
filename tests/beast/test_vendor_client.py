"""The vendor's own client against the simulator, and our backend against that client."""

import sys

import msgspec
import pytest
from cryptography.fernet import Fernet

from jobworker.backends.base import Submission
from jobworker.backends.beast import Argument, Socket, beast_job
from jobworker.simulators.service import FOREVER, Plan

if sys.version_info >= (3, 12):
    pytest.skip("esd-services-api-client installs on Python 3.11 only", allow_module_level=True)

from esd_services_api_client.beast.v3 import ArgumentValue, BeastConnector, BeastJobParams, JobSocket
from esd_services_api_client.boxer import BoxerConnector, BoxerTokenAuth, ExternalTokenAuth

PARAMS = BeastJobParams(client_tag="nightly")


@pytest.fixture
def vendor(beast):
    connector = BeastConnector.create_anonymous(
        beast.url, lifecycle_check_interval=0, failure_type=RuntimeError
    )
    with connector.http:
        yield connector


def test_it_runs_jobs_to_their_end(beast, vendor):
    beast.script("etl", Plan(), Plan("failed", cause="boom"))
    vendor.run_job(PARAMS, "etl")
    with pytest.raises(RuntimeError, match="/job/logs/"):
        vendor.run_job(PARAMS, "etl")
    good, bad = beast.runs
    assert vendor.get_request_runtime_info(good)["lifeCycleStage"] == "COMPLETED"
    assert vendor.get_logs(bad) == "starting\nworking\nboom"


def test_it_and_the_backend_adopt_the_same_run(beast, vendor, backend):
    beast.plan = Plan(pending=FOREVER)
    run_id = vendor.start_job(PARAMS, "etl")
    assert vendor.start_job(PARAMS, "etl") == run_id
    assert vendor.get_logs(run_id) is None
    submission = Submission("job", 1, beast_job("etl", client_tag="nightly"))
    assert [run.id for run in backend.find(submission).runs] == [run_id]
    backend.submit(submission)
    with pytest.raises(RuntimeError, match="more than one"):
        vendor.start_job(PARAMS, "etl")


def test_it_and_the_backend_read_the_same_configuration(beast, vendor, backend):
    beast.deploy("etl")
    assert vendor.get_configuration("etl").to_dict() == msgspec.to_builtins(
        backend.service().deployment("etl")
    )
    assert vendor.get_configuration("other") is None


def test_it_and_the_backend_send_the_same_body(beast, vendor, backend, monkeypatch):
    key = Fernet.generate_key()
    monkeypatch.setenv("RUNTIME_ENCRYPTION_KEY", key.decode())
    monkeypatch.setenv("PASSWORD", "it's a pässword")
    plain = {"text": "a b", "count": 3, "ratio": 0.5, "flag": True}
    wrapped = {
        "quoted": ArgumentValue(value="PASSWORD", is_env=True, quote=True),
        "sealed": ArgumentValue(value="literal", encrypt=True, quote=True),
    }
    sockets = [JobSocket.deserialize("in|s3://in|csv")], [JobSocket("out", "s3://out", "delta")]
    vendor.start_job(BeastJobParams("nightly", plain | wrapped, *sockets, expected_parallelism=4), "etl")
    spec = beast_job(
        "etl",
        inputs=["in|s3://in|csv"],
        outputs=[Socket("out", "s3://out", "delta")],
        extra_args=plain
        | {
            "quoted": Argument(env="PASSWORD", quote=True),
            "sealed": Argument(value="literal", encrypt=True, quote=True),
        },
        client_tag="nightly",
        expected_parallelism=4,
    )
    backend.submit(Submission("job", 1, spec))
    theirs, ours = (run.body for run in beast.runs_named("etl"))
    for body in (theirs, ours):
        assert Fernet(key).decrypt(body["extraArgs"].pop("sealed")[1:-1]) == b"literal"
    assert ours == theirs


def test_it_renews_its_boxer_token(guarded):
    boxer = BoxerConnector(base_url=guarded.url, auth=ExternalTokenAuth(guarded.outside_token, "azuread"))
    vendor = BeastConnector(base_url=guarded.url, auth=BoxerTokenAuth(boxer))
    guarded.inject("expired_token", on="create")
    with boxer.http, vendor.http:
        run_id = vendor.start_job(PARAMS, "etl")
    assert list(guarded.runs) == [run_id]
    assert guarded.count("token") == 2
