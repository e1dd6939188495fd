"""A service or a sink that misbehaves costs only its own jobs, and each call only so much."""

import gzip
import socket
import socketserver
import ssl
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest
import trustme

from jobworker.backends.base import Run
from jobworker.celery.broker.settings import celery_settings
from jobworker.config import Config, load_config, plugins
from jobworker.errors import NoAnswer, Unavailable, Unreachable
from jobworker.http import Http
from jobworker.http.transport import MAX_REPLY_BYTES
from jobworker.settings import SchedulerSettings
from jobworker.simulators.beast import BeastSimulator
from jobworker.simulators.databricks import DatabricksSimulator
from jobworker.simulators.server import Response, Simulator
from jobworker.simulators.service import FOREVER, Plan
from jobworker.simulators.webhook import WebhookReceiver
from jobworker.store.schema import LANES
from tests.support.proxies import resolve_to_loopback
from tests.support.waiting import eventually

AN_HOUR = 3600
FEW_FILES_APP = """
import resource
from jobworker import app

resource.setrlimit(resource.RLIMIT_NOFILE, (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
"""


def test_healthy_work_ends_while_calls_to_a_service_and_a_sink_hang(fleet, databricks, receiver):
    (fleet.folder / "few_files.py").write_text(FEW_FILES_APP)
    fleet.config["lease"] = 15
    with BeastSimulator() as stuck, WebhookReceiver() as deaf:
        stuck.plan = Plan(duration=FOREVER)
        # Between them, they hold more turns than Celery's pool has broker connections.
        names = ["stuck-1", "stuck-2", "stuck-3"]
        for name in names:
            fleet.connect(name, stuck, request_timeout=AN_HOUR, rate_limit=20)
        fleet.sink("deaf", deaf, request_timeout=AN_HOUR)
        fleet.connect("etl", databricks)
        fleet.sink("ops", receiver, states=["succeeded"])
        client = fleet.client
        for name in names:
            client.submit_many(name, [stuck.spec("waits")] * 700)
            for number in range(80):
                client.attach(name, f"run-{number}")
        calls, deliveries = (
            each.inject("slow_request", times=None, seconds=AN_HOUR) for each in (stuck, deaf)
        )
        worker = fleet.worker(app="few_files")
        eventually(lambda: calls.hits >= len(names) * (2 + 4) * 20 and deliveries.hits)

        jobs = client.submit_many("etl", [databricks.spec("load")] * 20)
        assert {job.state for job in client.as_completed(jobs, timeout=60)} == {"succeeded"}
        eventually(lambda: len(receiver.events) == len(jobs))
        assert (stuck.runs, deaf.events, deliveries.hits) == ({}, [], 1)
        assert "failed" not in worker.log


def test_a_default_worker_has_a_thread_for_every_turn_of_every_lane(databricks, receiver):
    turns = {kind: rule.turns for kind, rule in LANES.items()}
    many = [f"name-{number}" for number in range(20)]
    loaded = load_config({"connections": dict.fromkeys(many, databricks.settings())})
    schedulers = dict.fromkeys(many, SchedulerSettings(kind="any", url=receiver.url))
    config = Config(connections=loaded.connections, sinks=schedulers)

    each = sum(turns.pop(kind) for kind in ("submit", "poll", "stop", "steer")) + turns["deliver"]
    flower, ticks, run = turns.pop("deliver"), 2, 1
    needed = len(many) * each + flower + turns.pop("resume") + 2 * turns.pop("continue") + ticks + run
    assert (celery_settings(config)["worker_concurrency"] >= needed, turns) == (True, {})


@pytest.fixture
def over():
    """Set when the test ends. Until then, whatever waits for it hangs."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def serve(over):
    """Gives each connection to `talk`, and returns the address."""
    with ExitStack() as stack:

        def start(talk):
            def handle(connection, *_):
                with suppress(OSError):
                    talk(connection)

            server = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle))
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(server.shutdown)
            return f"127.0.0.1:{server.server_address[1]}"

        yield start


def gives_up(call):
    """The call's error. What it waits for goes on for far longer than this does."""
    with ExitStack() as stack:
        threads = ThreadPoolExecutor(1)
        stack.callback(threads.shutdown, wait=False)
        return threads.submit(call).exception(timeout=15)


def post(url, body=b""):
    with closing(Http(url, timeout=0.3)) as http:
        return gives_up(lambda: http.request("POST", "/", body=body))


@pytest.mark.parametrize(
    ("scheme", "proxy", "opening", "error"),
    [
        ("https", None, b"\x16\x03\x03\x3f\xff", Unreachable),
        ("http", None, b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nffff\r\n", NoAnswer),
        ("http", "http", b"HTTP/1.1 200 OK\r\nVia: ", NoAnswer),
        ("https", "http", b"HTTP/1.1 200 OK\r\nVia: ", Unreachable),
        ("https", "https", b"\x16\x03\x03\x3f\xff", Unreachable),
    ],
    ids=["handshake", "chunk", "proxy", "tunnel", "handshake with a proxy"],
)
def test_whatever_drips_meets_the_deadline(serve, over, monkeypatch, scheme, proxy, opening, error):
    def drip(connection):
        connection.recv(65536)
        connection.sendall(opening)
        while not over.wait(0.05):
            connection.sendall(b"x")

    address = serve(drip)
    if proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv(f"{scheme}_proxy", f"{proxy}://user:proxy-password@{address}")
        resolve_to_loopback(monkeypatch)
        address = "service.example"
    raised = post(f"{scheme}://{address}")
    assert (type(raised), "proxy-password" in str(raised)) == (error, False)


def test_a_name_lookup_that_hangs_meets_the_deadline(serve, over, monkeypatch):
    address = serve(lambda _: None)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: over.wait() and [])
    assert type(post(f"http://{address}".replace("127.0.0.1", "localhost"))) is Unreachable


def test_a_server_that_reads_slowly_meets_the_deadline(serve, over, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))

    def sip(connection):
        with context.wrap_socket(connection, server_side=True) as secured:
            while not over.wait(0.004) and secured.recv(16384):
                pass

    with closing(Http(f"https://{serve(sip)}", timeout=1.5)) as http:
        assert type(gives_up(lambda: http.request("POST", "/", body=bytes(128 << 20)))) is NoAnswer


@pytest.mark.parametrize("encoding", ["gzip", "gzip, gzip"])
def test_a_reply_is_limited_by_its_unpacked_size(encoding):
    bomb = gzip.compress(bytes(8 << 20)) * 128
    body = gzip.compress(bomb) if "," in encoding else bomb
    with Simulator() as server, closing(Http(server.url, timeout=60)) as http:
        server.route("GET", "/", "get", lambda _: Response(200, body, {"Content-Encoding": encoding}))
        tracemalloc.start()
        try:
            with pytest.raises(Unavailable, match="over 32 MiB"):
                http.request("GET", "/")
            assert tracemalloc.get_traced_memory()[1] < 2 * MAX_REPLY_BYTES
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize(("fault", "timeout", "words"), [("drip", 0.3, "within"), ("huge", 10, "32 MiB")])
@pytest.mark.parametrize(
    "issuer",
    [lambda: DatabricksSimulator(oauth=True), lambda: BeastSimulator(boxer=True)],
    ids=["oauth", "boxer"],
)
def test_calls_for_tokens_have_the_same_limits(issuer, fault, timeout, words):
    with issuer() as service:
        service.inject(fault, on="token", times=None, seconds=60)
        kind = plugins.load("backends", service.settings()["kind"])
        with closing(kind(kind.Settings(**service.settings(), request_timeout=timeout))) as backend:
            assert words in str(gives_up(lambda: backend.poll(Run("1"))))


@pytest.mark.parametrize(("fault", "timeout", "words"), [("drip", 0.3, "within"), ("huge", 10, "32 MiB")])
def test_calls_to_sinks_have_the_same_limits(receiver, fault, timeout, words):
    receiver.inject(fault, seconds=60)
    kind = plugins.load("sinks", "webhook")
    with closing(kind(kind.Settings(**receiver.settings(), request_timeout=timeout), "default")) as sink:
        assert words in str(gives_up(lambda: sink.send([])))
