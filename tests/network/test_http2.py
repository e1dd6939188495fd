"""Calls to a server that offers HTTP/2."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.events import RequestReceived, StreamEnded

from jobworker.errors import NoAnswer, Unavailable, Unreachable
from jobworker.http import HttpRequest
from tests.network.conftest import answer_all, server_tls

TOGETHER = 20


@pytest.fixture
def service(serve, authority, configured):
    """A request's path says what becomes of it."""
    requests, connections = [], []

    def handle(sock):
        connections.append(sock)
        if sock.selected_alpn_protocol() != "h2":
            return answer_all(sock)
        peer, heads, held = H2Connection(H2Configuration(False, header_encoding="ascii")), {}, []
        peer.initiate_connection()
        while data := sock.recv(65536):
            for event in peer.receive_data(data):
                if isinstance(event, RequestReceived):
                    heads[event.stream_id] = dict(event.headers)
                elif isinstance(event, StreamEnded):
                    requests.append(head := heads[stream := event.stream_id])
                    match head[":path"]:
                        case "/hang-up":
                            return sock.shutdown(2)
                        case "/refuse":
                            peer.reset_stream(stream, ErrorCodes.REFUSED_STREAM)
                        case "/downgrade":
                            peer.reset_stream(stream, ErrorCodes.HTTP_1_1_REQUIRED)
                        case "/go-away":
                            peer.close_connection(last_stream_id=stream - 2)
                        case "/cut":
                            peer.send_headers(stream, [(":status", "200")])
                            peer.send_data(stream, b"half")
                            peer.reset_stream(stream, ErrorCodes.INTERNAL_ERROR)
                        case "/silent":
                            pass
                        case path:
                            held.append(stream)
                            while held and (path != "/together" or len(requests) >= TOGETHER):
                                fields = [(":status", "200"), ("content-encoding", "gzip"), ("x-a", "b")]
                                peer.send_headers(held[-1], fields)
                                peer.send_data(held.pop(), gzip.compress(b"ok"), end_stream=True)
            sock.sendall(peer.data_to_send())
        return None

    def start(*, mutual=False):
        tls = server_tls(authority, mutual=mutual)
        tls.set_alpn_protocols(["h2", "http/1.1"])
        return configured(serve(handle, tls), ca_file="ca.pem")

    with closing(start()) as http:
        yield SimpleNamespace(http=http, start=start, requests=requests, connections=connections)


def test_a_request_and_its_reply_are_as_in_http_1(service):
    reply = service.http.request("POST", "/a/../b%2Fc", json={}, headers={"Host": "other.example"})
    assert (reply.status, reply.body, reply.headers["X-A"]) == (200, b"ok", "b")
    [head] = service.requests
    assert (head[":method"], head[":path"], head[":authority"]) == ("POST", "/a/../b%2Fc", "other.example")


def test_the_calls_of_one_thread_share_a_connection(service):
    def exchange():
        return (yield HttpRequest("GET", "/together")).body

    assert list(service.http.request_many(exchange() for _ in range(TOGETHER))) == [b"ok"] * TOGETHER
    assert len(service.connections) == 1


def test_so_do_those_of_many_threads(service):
    service.http.request("GET")
    service.requests.clear()
    with ThreadPoolExecutor(TOGETHER) as threads:
        bodies = threads.map(lambda _: service.http.request("GET", "/together").body, range(TOGETHER))
        assert (list(bodies), len(service.connections)) == ([b"ok"] * TOGETHER, 1)


@pytest.mark.parametrize("path", ["/hang-up", "/refuse", "/downgrade", "/go-away", "/cut"])
def test_a_create_call_is_never_sent_again(service, path):
    service.http.request("GET")
    with pytest.raises(Unavailable, match="broke off") as raised:
        service.http.request("POST", path, json={})
    assert (type(raised.value), len(service.connections)) == (Unavailable, 1)
    assert [head[":path"] for head in service.requests] == ["/", path]
    assert service.http.request("GET").ok


@pytest.mark.parametrize("path", ["/refuse", "/downgrade", "/go-away"])
def test_a_server_that_refuses_a_stream_is_called_in_http_1_from_then_on(service, path):
    service.http.request("GET")
    with pytest.raises(Unavailable, match="broke off"):
        service.http.request("GET", path)
    assert [service.http.request("POST", path).body for _ in range(2)] == [b"ok", b"ok"]
    assert (len(service.requests), len(service.connections)) == (2, 2)


def test_a_stream_meets_its_deadline_and_spoils_no_other(service):
    service.http.request("GET")
    service.http.timeout = 0.3
    with pytest.raises(NoAnswer):
        service.http.request("POST", "/silent")
    service.http.timeout = 10
    assert service.http.request("GET").ok


def test_a_refused_certificate_is_known_to_have_sent_nothing(service):
    with pytest.raises(Unreachable, match="Check client_cert"):
        service.start(mutual=True).request("POST")
