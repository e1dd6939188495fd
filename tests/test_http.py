import gzip
import ssl
import time
import tracemalloc

import pytest
import trustme

from jobworker.errors import NoAnswer, Throttled, Unavailable, Unreachable
from jobworker.http import Http, Reply, segment
from jobworker.http.transport import MAX_REPLY_BYTES
from jobworker.redaction import conceal
from jobworker.simulators.server import Response, Simulator
from tests.support.ports import closed_port


@pytest.fixture
def server():
    with Simulator() as server:
        server.route(
            "POST", "/echo/([^/]*)", "echo", lambda request, text: Response(200, [text, request.query])
        )
        yield server


@pytest.fixture
def http(server):
    http = Http(server.url, timeout=10)
    yield http
    http.close()


def test_text_stays_text_in_a_path_and_a_query(http):
    text = "../a b/?c=d&e#f%20é"
    assert http.request("POST", f"/echo/{segment(text)}", params={text: text}).json(list) == [
        text,
        {text: text},
    ]


@pytest.mark.parametrize("fault", ["drip", "slow_reply"])
def test_the_timeout_is_a_deadline_for_the_whole_call(server, fault):
    server.inject(fault, seconds=8)
    with pytest.raises(NoAnswer):
        Http(server.url, timeout=0.5).request("POST", "/echo/a")


@pytest.mark.parametrize("fault", ["huge", "cut_off", "lost_reply", "html"])
def test_a_broken_reply_is_a_failed_call_that_may_have_taken_effect_and_is_not_repeated(server, http, fault):
    server.inject(fault)
    with pytest.raises(Unavailable) as raised:
        http.request("POST", "/echo/a").json(list)
    assert (type(raised.value), len(server.calls)) == (Unavailable, 1)
    assert http.request("POST", "/echo/a").ok


def test_a_refused_connection_is_known_to_have_sent_nothing():
    with closed_port() as address, pytest.raises(Unreachable) as raised:
        Http(f"http://{address}", timeout=10).request("POST", "/echo/private-path")
    assert "private-path" not in str(raised.value)


def test_a_redirect_is_not_followed(server, http):
    server.route("GET", "/moved", "moved", lambda _: Response(307, b"", {"Location": "/echo/a"}))
    assert (http.request("GET", "/moved").status, len(server.calls)) == (307, 1)


def test_a_reply_that_closes_the_connection_is_read_whole(server, http):
    server.route("GET", "/last", "last", lambda _: Response(200, b"x" * 500_000, {"Connection": "close"}))
    assert len(http.request("GET", "/last").body) == 500_000


def test_throttling_carries_its_wait(server, http):
    server.inject("throttle", seconds=7)
    failure = http.request("POST", "/echo/a").failure()
    assert (type(failure), failure.retry_after) == (Throttled, 7)


@pytest.fixture(params=["EST5", "JST-9"])
def far_from_greenwich(request, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    "form", ["%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %e %H:%M:%S %Y"]
)
def test_a_date_in_retry_after_is_in_utc(server, http, far_from_greenwich, form):
    date = time.strftime(form, time.gmtime(time.time() + 600))
    server.route("GET", "/busy", "busy", lambda _: Response(429, b"", {"Retry-After": date}))
    assert 540 < http.request("GET", "/busy").failure().retry_after <= 600


def test_an_error_that_echoes_a_secret_hides_it(server, http):
    server.route("GET", "/denied", "denied", lambda _: Response(401, b"bad token dapi-echoed"))
    conceal("dapi-echoed")
    assert str(http.request("GET", "/denied").failure()).endswith("bad token [hidden]")


def test_a_certificate_is_checked_against_the_environments_ca_bundle(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    secure = Simulator()
    secure._server.socket = context.wrap_socket(secure._server.socket, server_side=True)
    with secure:
        url = secure.url.replace("http:", "https:")
        with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
            Http(url, timeout=10).request("GET", "/")
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        assert Http(url, timeout=10).request("GET", "/").status == 404


@pytest.mark.parametrize("packed", [False, True])
def test_the_end_of_a_reply_over_the_limit_is_kept_in_little_memory(server, http, packed):
    log = b"x" * (MAX_REPLY_BYTES + 1) + b"the end"
    response = (
        Response(200, gzip.compress(log, 1), {"Content-Encoding": "gzip"}) if packed else Response(200, log)
    )
    server.route("GET", "/log", "log", lambda _: response)
    http.request("POST", "/echo/imports")
    tracemalloc.start()
    try:
        reply = http.request("GET", "/log", keep_last=100_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (reply.body, reply.skipped) == (log[-100_000:], len(log) - 100_000)
    if packed:  # the simulator, in this process too, copies what it sends
        assert peak < 2_000_000


def test_a_short_reply_is_kept_whole_and_a_slow_one_meets_the_deadline(server, http):
    reply = http.request("POST", "/echo/a", keep_last=1000)
    assert (reply.json(list), reply.skipped) == (["a", {}], 0)
    server.inject("drip", seconds=8)
    with pytest.raises(NoAnswer):
        Http(server.url, timeout=0.3).request("POST", "/echo/a", keep_last=1)


@pytest.mark.parametrize(("body", "said"), [(b"", "h answered 500"), (b"no", "h answered 500: no")])
def test_a_failure_quotes_the_body_if_there_is_one(body, said):
    assert str(Reply(status=500, headers={}, body=body, host="h").failure()) == said
