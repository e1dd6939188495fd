import ssl

import pytest
import trustme

from jobworker.errors import NoAnswer, Throttled, Unavailable, Unreachable
from jobworker.http import Http, segment
from jobworker.redaction import conceal
from jobworker.simulators.server import Response, Simulator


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


def test_a_refused_connection_is_known_to_have_sent_nothing(server, http):
    server.stop()
    with pytest.raises(Unreachable) as raised:
        http.request("POST", "/echo/private-path")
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


def test_an_error_that_echoes_a_secret_hides_it(server, http):
    server.route("GET", "/denied", "denied", lambda _: Response(401, b"bad token dapi-echoed"))
    conceal("dapi-echoed")
    assert str(http.request("GET", "/denied").failure()).endswith("bad token [hidden]")


def test_a_proxy_from_the_environment_is_used(server, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", server.url)
    reply = Http("http://127.0.0.1:9/echo", timeout=10).request("POST", "/through")
    assert (reply.json(list)[0], server.calls[0].headers["Host"]) == ("through", "127.0.0.1:9")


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


def test_a_malformed_proxy_is_named_without_its_password(server, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", "http://me:hunter2secret@127.0.0.1:99999")
    with pytest.raises(Unreachable, match="HTTP_PROXY") as raised:
        Http(server.url, timeout=10).request("POST", "/echo/a")
    assert "hunter2" not in str(raised.value)
