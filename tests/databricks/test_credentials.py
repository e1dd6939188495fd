import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobworker.backends.base import Submission
from jobworker.errors import CredentialError, Denied, Throttled, Unreachable
from jobworker.redaction import MASK, redact
from jobworker.simulators.databricks import DatabricksSimulator
from jobworker.simulators.server import Response

SAVED = Submission("a", 1, {"job_id": 42})
WITH_OWN_TOKEN = Submission("a", 1, {"job_id": 42, "jobworker": {"token": "finance"}})


@pytest.fixture
def simulator():
    with DatabricksSimulator(oauth=True) as simulator:
        yield simulator


def bearers(simulator):
    calls = [call for call in simulator.calls if call.kind != "token"]
    return [call.headers["Authorization"].removeprefix("Bearer ") for call in calls]


def test_threads_share_one_token_and_one_renewal(backend, simulator, start):
    run = start()
    simulator.expire_tokens()
    with ThreadPoolExecutor(8) as pool:
        assert {status.state for status in pool.map(backend.poll, [run] * 32)} == {"succeeded"}
    assert simulator.count("token") == 3  # discovery and two grants
    assert {redact(token) for token in bearers(simulator)} == {MASK}


def test_a_token_is_renewed_ahead_and_kept_while_that_fails(backend, simulator, start, monkeypatch):
    run, real = start(), time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real() + 3350)
    simulator.inject("outage", on="token")
    backend.poll(run)
    monkeypatch.setattr(time, "monotonic", lambda: real() + 3400)
    backend.poll(run)
    first, kept, renewed = bearers(simulator)
    assert first == kept != renewed


def test_a_refused_token_is_renewed_only_once(simulator, start):
    simulator.inject("expired_token", on="create", times=None)
    with pytest.raises(CredentialError):
        start()
    assert (simulator.count("create"), simulator.runs) == (2, {})


@pytest.mark.parametrize("discovered", [False, True])
@pytest.mark.parametrize(
    ("fault", "error"),
    [("outage", Unreachable), ("lost_reply", Unreachable), ("html", Unreachable), ("throttle", Throttled)],
)
def test_without_a_token_no_run_was_made(simulator, start, discovered, fault, error):
    if discovered:
        start()
        simulator.expire_tokens()
    simulator.inject(fault, on="token")
    with pytest.raises(error):
        start()
    assert len(simulator.runs) == discovered


@pytest.mark.parametrize(
    "changes",
    [
        {"client_secret": "a-wrong-secret"},
        {"client_secret": {"env": "JOBWORKER_TEST_UNSET"}},
        {"client_id": None, "client_secret": None, "token": "a-dead-token"},
    ],
)
def test_a_dead_credential_concerns_the_connection(connect, changes):
    with pytest.raises(CredentialError):
        connect(**changes).submit(SAVED)


def test_a_host_without_oauth_does_not_refuse_the_job(connect, stub):
    with pytest.raises(Unreachable, match="404"):
        connect(url=stub.url).submit(SAVED)


def test_the_secret_goes_only_to_the_configured_host(connect, simulator, stub):
    elsewhere = Response(200, {"token_endpoint": f"{simulator.url}/oidc/v1/token"})
    stub.route("GET", ".*", "token", lambda request: elsewhere)
    with pytest.raises(CredentialError, match="sent only to"):
        connect(url=stub.url).submit(SAVED)
    assert simulator.calls == []


def test_a_missing_permission_concerns_one_job(backend, simulator, start):
    run = start()
    simulator.forbidden = {"42", run.id}
    with pytest.raises(Denied, match="job 42"):
        backend.submit(SAVED)
    with pytest.raises(Denied, match=run.id):
        backend.poll(run)


def test_a_named_token_serves_every_call_about_its_run(connect, simulator):
    simulator.access_tokens.add("finance-secret")
    backend = connect(tokens={"finance": "finance-secret"})
    run = backend.submit(WITH_OWN_TOKEN)
    backend.outputs(run, backend.poll(run))
    backend.logs(run)
    backend.cancel(run)
    assert run.handle == {"token": "finance"}
    assert set(bearers(simulator)) == {"finance-secret"}


@pytest.mark.parametrize(
    "tokens", [{}, {"finance": "revoked-token"}, {"finance": {"env": "JOBWORKER_TEST_UNSET"}}]
)
def test_a_bad_named_token_concerns_one_job(connect, start, tokens):
    backend, run = connect(tokens=tokens), start()
    run.handle["token"] = "finance"
    with pytest.raises(Denied):
        backend.submit(WITH_OWN_TOKEN)
    with pytest.raises(Denied, match="finance"):
        backend.poll(run)
