"""Servers and networks that drop connections."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from jobworker.errors import NoAnswer, Unavailable, Unreachable
from jobworker.http import Http
from jobworker.http.transport import options
from tests.network.conftest import OK, server_tls
from tests.support.waiting import eventually


@pytest.mark.parametrize("secure", [False, True])
def test_a_refusal_is_read_though_the_server_hung_up_on_the_request(serve, authority, configured, secure):
    def refuse(sock):
        if secure:
            sock = server_tls(authority).wrap_socket(sock, server_side=True)
        with sock:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Closing drops what has not left.
            sock.recv(65536)
            sock.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")

    url = serve(refuse)
    http = configured(url.replace("http", "https"), ca_file="ca.pem") if secure else Http(url, timeout=10)
    assert http.request("POST", body=bytes(32 * 1024 * 1024)).status == 413


def test_a_call_fails_with_its_own_cause_while_its_caller_handles_another_error(serve):
    def never_answer(sock):
        while sock.recv(65536):
            pass

    http = Http(serve(never_answer), timeout=0.2)
    try:
        raise KeyError("token")
    except KeyError:
        with pytest.raises((NoAnswer, Unreachable), match=r"no whole answer|timed out"):
            http.request("GET")


def test_a_connection_that_the_server_closed_is_not_used(serve):
    closed = threading.Event()

    def answer_once(sock):
        sock.recv(65536)
        sock.sendall(OK)
        sock.close()
        closed.set()

    with closing(Http(serve(answer_once), timeout=10)) as http:
        assert (http.request("POST").ok, closed.wait(10), http.request("POST").ok) == (True, True, True)


def test_an_idle_connection_that_a_nat_may_have_dropped_is_not_used(serve, monkeypatch):
    connections, dropped, requests = [], [], []

    def behind_a_nat(sock):
        connections.append(sock)
        while request := sock.recv(65536):
            requests.append(request)
            if sock not in dropped:
                sock.sendall(OK)

    monkeypatch.setattr(options, "_LONGEST_IDLE", 1)
    with closing(Http(serve(behind_a_nat), timeout=10)) as http:
        assert http.request("GET").ok
        dropped += connections
        time.sleep(1.1)  # The clock is libcurl's own.
        assert (http.request("POST").ok, len(connections), len(requests)) == (True, 2, 2)


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="needs Linux")
def test_a_reused_connection_that_acknowledges_nothing_fails_early_and_is_not_repeated(serve):
    connections, done = [], threading.Event()

    def deaf_after_one_call(sock):
        if sock.recv(65536):  # libcurl connects again, but sends nothing.
            connections.append(sock)
            sock.sendall(OK)
            done.wait(30)

    with closing(Http(serve(deaf_after_one_call), timeout=4)) as http:
        http.request("GET")
        with pytest.raises(Unavailable, match="broke off") as raised:
            http.request("POST", body=bytes(32 * 1024 * 1024))
    done.set()
    assert (type(raised.value), len(connections)) == (Unavailable, 1)


def test_few_large_replies_are_read_at_once_and_small_ones_do_not_wait(serve):
    size, asked, stalled, finish = 24 * 1024 * 1024, [], [], threading.Event()
    most = bytes(size - 1)

    def stall_before_the_last_byte(sock):
        if b"/small" in sock.recv(65536):
            return sock.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
        asked.append(sock)
        sock.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % size)
        sock.sendall(most)
        stalled.append(sock)
        finish.wait(30)
        return sock.sendall(b"!")

    http = Http(serve(stall_before_the_last_byte), timeout=30)
    with ThreadPoolExecutor(6) as threads:
        sizes = threads.map(lambda _: len(http.request("GET").body), range(6))
        eventually(lambda: len(asked) == 6 and len(stalled) >= 4)
        assert http.request("GET", "/small").ok
        http.timeout = 0.5
        with pytest.raises(NoAnswer):
            http.request("GET")
        assert len(stalled) == 4
        finish.set()
        assert list(sizes) == [size] * 6
