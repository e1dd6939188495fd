"""One redis_url serves the store, the broker and the result backend, on real servers."""

import json
import sys
import tempfile
from contextlib import ExitStack, closing
from urllib.parse import quote

import pytest
import trustme
from celery import Celery
from kombu.exceptions import OperationalError
from redis import ConnectionError

from chaos.sentinel import SentinelCluster, tls_arguments
from jobworker import Client, StoreUnavailable
from jobworker.celery.broker.settings import celery_settings
from jobworker.config import load_config
from jobworker.simulators.redis import RedisServer
from jobworker.simulators.service import FOREVER, Plan
from jobworker.store.connect import connect
from tests.support.fleet import Fleet
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("needs_redis_server")

MARK = "hunter2"
PASSWORD = f"{MARK} @/:;+%#?&,{MARK}"
ENCODED = quote(PASSWORD, safe="")

PRODUCER = """
import json, sys, jobworker
print("ended", jobworker.run.delay(connection="etl", spec=json.loads(sys.argv[1])).get(timeout=60)["state"])
inspect = jobworker.app.control.inspect(timeout=30, limit=1)
print("as Flower is told:", inspect.conf().popitem(), inspect.stats().popitem())
"""


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def certify(folder, host="127.0.0.1"):
    authority = trustme.CA()
    issued = authority.issue_cert(host)
    files = (folder / "ca.pem", folder / "certificate.pem", folder / "key.pem")
    pems = (authority.cert_pem, issued.cert_chain_pems[0], issued.private_key_pem)
    for pem, file in zip(pems, files, strict=True):
        pem.write_to_path(file)
    return files


def start(kind, stack, folder):
    """A server that can be reached in this way only, and its URL."""
    authority, certificate, key = files = certify(folder)
    if kind.startswith("sentinel"):
        cluster = stack.enter_context(SentinelCluster(PASSWORD, files if "tls" in kind else None))
        return cluster, cluster.url
    # Not under `folder`, since a socket's path may have only about 100 bytes.
    socket = stack.enter_context(tempfile.TemporaryDirectory()) + "/redis.sock"
    arguments, url = {
        "password": (["--requirepass", PASSWORD], f"redis://:{ENCODED}@HOST/3"),
        "user": (
            ["--user", "default", "off", "--user", "jobs", "on", f">{MARK}", "~*", "&*", "+@all"],
            f"redis://jobs:{MARK}@HOST",
        ),
        "mutual-tls": (
            [*tls_arguments(*files), "--tls-auth-clients", "yes", "--requirepass", PASSWORD],
            f"rediss://:{ENCODED}@HOST/3?ssl_ca_certs={authority}&ssl_certfile={certificate}&ssl_keyfile={key}",
        ),
        "unix": (
            ["--port", "0", "--unixsocket", socket, "--requirepass", PASSWORD],
            f"unix://:{ENCODED}@{socket}?db=3",
        ),
    }[kind]
    server = stack.enter_context(RedisServer(*arguments))
    return server, url.replace("HOST", f"127.0.0.1:{server.port}")


def fleet_on(kind, stack, folder, databricks):
    server, url = start(kind, stack, folder)
    fleet = stack.enter_context(closing(Fleet(server, folder)))
    fleet.config["redis_url"] = url
    fleet.connect("etl", databricks)
    return fleet


def run_through_celery(fleet, spec):
    producer = fleet.run(sys.executable, "-c", PRODUCER, json.dumps(spec)).await_line("as Flower is told")
    assert (producer.popen.wait(30), "ended succeeded" in producer.log) == (0, True)


@pytest.mark.parametrize("kind", ["password", "user", "mutual-tls", "unix", "sentinel-tls"])
@pytest.mark.slow
def test_one_url_serves_the_store_the_broker_and_the_results(kind, stack, tmp_path, databricks):
    fleet = fleet_on(kind, stack, tmp_path, databricks)
    fleet.worker()
    run_through_celery(fleet, databricks.spec("load"))

    assert [job.state for job in fleet.client.list()] == ["succeeded"]
    with connect(fleet.config["redis_url"]) as redis:
        assert len(redis.info("keyspace")) == 1
    assert not any(MARK in process.log for process in fleet.processes)


@pytest.mark.slow
def test_jobs_finish_after_a_failover(stack, tmp_path, databricks, receiver):
    fleet = fleet_on("sentinel", stack, tmp_path, databricks)
    fleet.sink("ops", receiver, states=["succeeded"])
    databricks.script("before", Plan(duration=FOREVER))
    worker, beat, client = fleet.worker(), fleet.beat(), fleet.client
    before = client.submit("etl", databricks.spec("before"))
    changes = client.watch([before], timeout=100)
    next(job for job in changes if job.state == "running")
    old_master = fleet.server.master.port

    fleet.server.fail_over()
    databricks.runs[before.remote_id].finish()

    assert [job.state for job in changes][-1] == "succeeded"
    run_through_celery(fleet, databricks.spec("after"))
    eventually(lambda: len({event["subject"] for event in receiver.events}) == 2)
    assert (worker.alive, beat.alive, len(databricks.runs)) == (True, True, 2)
    with connect(fleet.config["redis_url"]) as redis:
        assert redis.info("server")["tcp_port"] == fleet.server.master.port != old_master
    assert not any(MARK in process.log for process in fleet.processes)


def reach_celery(url):
    """How to try the broker, and how to try the result backend."""
    app = Celery(set_as_current=False, config_source=celery_settings(load_config({"redis_url": url})))
    return lambda: app.connection().ensure_connection(max_retries=0).release(), app.backend.client.ping


@pytest.mark.parametrize(
    ("host", "trust", "waiver"),
    [
        ("127.0.0.1", "", "ssl_cert_reqs=none"),
        ("other.test", "ssl_ca_certs={}", "ssl_check_hostname=false"),
    ],
    ids=["unknown authority", "another host's certificate"],
)
def test_a_doubtful_certificate_is_refused_unless_waived(host, trust, waiver, stack, tmp_path):
    files = certify(tmp_path, host)
    server = stack.enter_context(RedisServer(*tls_arguments(*files)))
    url = f"rediss://127.0.0.1:{server.port}?{trust.format(files[0])}"

    with Client({"redis_url": url}) as client, pytest.raises(StoreUnavailable, match="is not trusted"):
        client.sinks()
    for reach in reach_celery(url):
        with pytest.raises((OperationalError, ConnectionError), match="CERTIFICATE_VERIFY_FAILED"):
            reach()

    with Client({"redis_url": f"{url}&{waiver}"}) as client:
        assert client.sinks() == []
    for reach in reach_celery(f"{url}&{waiver}"):
        reach()


@pytest.mark.parametrize("kind", ["password", "sentinel"])
@pytest.mark.slow
def test_a_wrong_password_is_named_but_not_shown(kind, stack, tmp_path, databricks):
    fleet = fleet_on(kind, stack, tmp_path, databricks)
    fleet.config["redis_url"] = fleet.config["redis_url"].replace(ENCODED, f"not-{MARK}")
    with pytest.raises(StoreUnavailable, match="refused the password") as refusal:
        fleet.client.sinks()
    worker = fleet.run(sys.executable, "-m", "jobworker", "worker").await_line("Cannot connect")
    assert MARK not in str(refusal.value) + worker.log


def test_sentinels_that_are_down_are_reported_in_one_short_line():
    with SentinelCluster() as cluster:
        url = cluster.url
    with Client({"redis_url": url}) as client, pytest.raises(StoreUnavailable) as outage:
        client.sinks()
    assert outage.match("No master found for 'jobs'.{1,200}Connection refused")
    assert len(str(outage.value)) < 400
