"""HTTP/1.1 messages, beside those of urllib3."""

import gzip
import socket
import zlib
from contextlib import closing

import pytest
import urllib3

from jobworker.errors import Unavailable
from jobworker.http import Http
from tests.support.proxies import resolve_to_loopback

HEAD = b"HTTP/1.1 200 OK\r\n%b\r\n\r\n"
OK = HEAD % b"Content-Length: 2" + b"ok"
CHUNKED = HEAD % b"Transfer-Encoding: chunked"
GZIP = gzip.compress(b"ok" * 100_000)


def chunks(body):
    return b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n"


def packed(encoding, body):
    return HEAD % (b"Content-Encoding: %b\r\nContent-Length: %d" % (encoding, len(body))) + body


STAYING_OPEN = {
    "a length": OK,
    "bare line feeds": b"HTTP/1.1 200 OK\nContent-Length: 2\n\nok",
    "no reason": b"HTTP/1.1 404\r\ncontent-LENGTH:2\r\n\r\nok",
    "a repeated length": HEAD % b"Content-Length: 2\r\nContent-Length: 2" + b"ok",
    "repeated, empty and Latin-1 headers": HEAD % b"A: 1\r\na: 2\r\nB:\r\nC: \xe9:\r\nContent-Length: 0",
    "a folded header": HEAD % b"A: 1\r\n\t2\r\nContent-Length: 0",
    "99 headers": HEAD % (b"A: 1\r\n" * 98 + b"Content-Length: 0"),
    "100 Continue": b"HTTP/1.1 100 Continue\r\nA: 1\r\n\r\n" + OK,
    "204": b"HTTP/1.1 204 No Content\r\n\r\n",
    "304 with a length": b"HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n",
    "chunks": CHUNKED + b"1\r\no\r\nA \r\n0123456789\r\n0\r\n\r\n",
    "extensions and trailers": CHUNKED + b"2;a=b\r\nok\r\n0;c\r\nA: 1\r\n\r\n",
    "chunks and a length": HEAD % b"Content-Length: 1\r\nTransfer-Encoding: Chunked" + chunks(b"ok"),
    "gzip": packed(b"gzip", GZIP),
    "gzip twice over": packed(b"gzip, gzip", gzip.compress(GZIP)),
    "two gzip members": packed(b"GZIP", GZIP + GZIP),
    "gzip of a power of two": packed(b"gzip", gzip.compress(b"a" * 2**17)),
    "padded gzip": packed(b"gzip", GZIP + b"\0\0\r\n"),
    "gzip in chunks": HEAD % b"Content-Encoding: gzip\r\nTransfer-Encoding: chunked" + chunks(GZIP),
    "deflate": packed(b"deflate", zlib.compress(b"ok")),
    "an unknown encoding": packed(b"utf-8", b"ok"),
    "HTTP/1.0 kept alive": b"HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 2\r\n\r\nok",
}
BROKEN = {
    "not HTTP": b"SSH-2.0-OpenSSH\r\n",
    "a bad status": b"HTTP/1.1 2\xe90 OK\r\n\r\n",
    "a chunk of -5": CHUNKED + b"-5\r\nhello\r\n0\r\n\r\n",
    "a chunk of -1": CHUNKED + b"-1\r\nhello\r\n0\r\n\r\n",
    "a chunk longer than it says": CHUNKED + b"1\r\nhello\r\n0\r\n\r\n",
    "false gzip": packed(b"gzip", b"ok"),
    "trailers without end": CHUNKED + b"0\r\n" + b"A: %b\r\n" % (b"a" * 1000) * 10_000 + b"\r\n",
    "two lengths": HEAD % b"Content-Length: 1, 2" + b"ok",
    "a negative length": HEAD % b"Content-Length: -1" + b"ok",
    "a word for a length": HEAD % b"Content-Length: two" + b"ok",
    "a line without end": HEAD % (b"A: " + b"a" * 110_000),
    "headers without end": HEAD % (b"A: %b\r\n" % (b"a" * 1000) * 400 + b"Content-Length: 0"),
}


def answering(reply, connections):
    def handle(sock):
        connections.append(sock)
        while sock.recv(65536):
            sock.sendall(reply)

    return handle


def answering_once(reply):
    return lambda sock: (sock.recv(65536), sock.sendall(reply), sock.shutdown(socket.SHUT_WR))


def by_urllib3(url):
    with urllib3.PoolManager(retries=False, timeout=10) as pool:
        reply = pool.request("GET", url)
    return reply.status, {name: " ".join(reply.headers[name].split()) for name in reply.headers}, reply.data


def by_us(http, method="GET"):
    reply = http.request(method)
    return reply.status, dict(reply.headers.items()), reply.body


@pytest.mark.parametrize("name", STAYING_OPEN)
def test_a_reply_is_read_to_its_end_and_its_connection_is_used_again(serve, name):
    url = serve(answering(STAYING_OPEN[name], connections := []))
    expected = by_urllib3(url)
    with closing(Http(url, timeout=10)) as http:
        assert (by_us(http), by_us(http), len(connections)) == (expected, expected, 2)


def test_a_reply_may_end_with_its_connection(serve):
    url = serve(answering_once(HEAD % b"A: 1" + b"ok"))
    assert by_us(Http(url, timeout=10)) == by_urllib3(url)


@pytest.mark.parametrize(
    "reply", [HEAD % b"Connection: Close\r\nContent-Length: 0", OK.replace(b"1.1", b"1.0")]
)
def test_a_connection_that_is_about_to_close_is_not_used_again(serve, reply):
    http = Http(serve(answering(reply, connections := [])), timeout=10)
    assert (http.request("POST").ok, http.request("POST").ok, len(connections)) == (True, True, 2)


@pytest.mark.parametrize(
    ("method", "reply", "body"),
    [
        ("HEAD", HEAD % b"Content-Length: 2\r\nContent-Encoding: gzip", b""),
        ("HEAD", CHUNKED, b""),
        ("GET", b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK, b"ok"),
        ("GET", OK + OK.replace(b"ok", b"no"), b"ok"),
    ],
)
def test_no_call_gets_a_reply_that_is_not_its_own(serve, method, reply, body):
    with closing(Http(serve(answering(reply, [])), timeout=10)) as http:
        assert [by_us(http, method)[::2] for _ in range(2)] == [(200, body)] * 2


@pytest.mark.parametrize("name", BROKEN)
def test_broken_http_is_a_failed_call_and_its_connection_is_dropped(serve, name):
    http = Http(serve(answering(BROKEN[name], connections := [])), timeout=10)
    for _ in range(2):
        with pytest.raises(Unavailable, match="broke off"):
            http.request("GET")
    assert len(connections) == 2


@pytest.mark.parametrize("whole", [OK, CHUNKED + chunks(b"ok")[:-2], b"HTTP/1.1 100 Continue\r\n\r\n" + OK])
def test_a_reply_that_is_cut_anywhere_is_a_failed_call(serve, whole):
    ends = iter(range(len(whole)))
    http = Http(serve(lambda sock: answering_once(whole[: next(ends)])(sock)), timeout=10)
    for _ in whole:
        with pytest.raises(Unavailable, match="broke off"):
            http.request("GET")


def test_so_is_a_packed_one_that_ends_with_its_connection(serve):
    reply = HEAD % b"Content-Encoding: gzip" + gzip.compress(b"ok" * 100)[:-10]
    with pytest.raises(Unavailable, match="cut short"):
        Http(serve(answering_once(reply)), timeout=10).request("GET")


@pytest.mark.parametrize(
    ("method", "path", "body", "headers"),
    [
        ("GET", "", None, {}),
        ("POST", "/a%2Fb/../c?d=e&f=/:@", None, {"Host": "other.example"}),
        ("put", "/a b\r\nC: d/é[1]?e=f g#h", "é", {"X-A": "b: c"}),
        ("DELETE", "/100%", b"", {"Content-Length": "0"}),
    ],
)
def test_a_request_is_written_as_urllib3_writes_it(serve, method, path, body, headers):
    requests, ending = [], b"\r\n\r\n" + (body or "").encode()

    def record(sock):
        request = b""
        while not request.endswith(ending):
            request += sock.recv(65536)
        line, *rest = request.split(b"\r\n")
        requests.append((line, sorted(rest)))
        sock.sendall(OK)

    url = serve(record)
    headers = headers | {"User-Agent": "a", "Accept": "b", "Accept-Encoding": "c"}
    Http(url, timeout=10).request(method, path, body=body, headers=headers)
    with urllib3.connection_from_url(url, retries=False, timeout=10) as pool:
        pool.urlopen(method.upper(), path or "/", body, headers)
    assert requests[0] == requests[1]


@pytest.mark.parametrize(("method", "name"), [("GET /", "A"), ("GET", "A: b\r\nC"), ("GET", "")])
def test_a_method_or_a_headers_name_cannot_forge_a_line(serve, method, name):
    url = serve(answering(OK, connections := []))
    with pytest.raises(ValueError, match="cannot be a method or the name of a header"):
        Http(url, timeout=10).request(method, headers={name: "a"})
    assert not connections


@pytest.mark.parametrize(
    ("base", "path", "target"), [("", "", "/?a=b"), ("", "runs", "/runs?a=b"), ("/api", "", "/api?a=b")]
)
@pytest.mark.parametrize("through_a_proxy", [False, True])
def test_a_target_has_a_path_and_keeps_its_host(serve, monkeypatch, base, path, target, through_a_proxy):
    def echo(sock):
        sock.sendall(HEAD % b"A: 1" + sock.recv(65536).split()[1])
        sock.shutdown(socket.SHUT_WR)

    url = serve(echo)
    if through_a_proxy:
        resolve_to_loopback(monkeypatch)
        monkeypatch.setenv("HTTP_PROXY", url)
        url = "http://service.example"
    reply = Http(url + base, timeout=10).request("GET", path, params={"a": "b"})
    assert reply.text == (url if through_a_proxy else "") + target
