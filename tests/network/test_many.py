"""Many calls at once: on one thread, on many, across a fork and under gevent."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from jobworker.errors import Unavailable, Unreachable
from jobworker.http import Gate, Http, HttpRequest, call_observer, retried_exchange
from jobworker.http.carrier import CALLS_AT_ONCE
from tests.network.conftest import server_tls
from tests.support.waiting import eventually


class Echo:
    """Answers with the path. /wait is answered only after /go, and /drop never."""

    def __init__(self):
        self.paths, self.connections, self.go = [], [], threading.Event()

    def __call__(self, sock):
        self.connections.append(sock)
        while request := sock.recv(65536):
            self.paths.append((path := request.split()[1]).decode())
            if path == b"/drop":
                return sock.shutdown(2)
            if path == b"/go":
                self.go.set()
            if path == b"/wait":
                self.go.wait(30)
            sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(path), path))
        return None


@pytest.fixture
def echo():
    yield (echo := Echo())
    echo.go.set()


@pytest.fixture
def http(serve, echo):
    with closing(Http(serve(echo), timeout=20)) as http:
        yield http


def get(*paths):
    try:
        for path in paths:
            reply = yield HttpRequest("GET", path)
    except Unavailable:
        return "failed"
    return reply.text


def test_a_slow_or_a_failed_exchange_holds_up_no_other(http, echo):
    results = http.request_many([get("/wait"), get("/drop"), get("/a", "/b")])
    assert {next(results), next(results)} == {"failed", "/b"}
    echo.go.set()
    assert list(results) == ["/wait"]


def test_a_post_is_not_sent_again_when_a_reused_connection_dies(http, echo):
    http.request("GET")
    with pytest.raises(Unavailable) as raised:
        http.request("POST", "/drop")
    assert (type(raised.value), echo.paths) == (Unavailable, ["/", "/drop"])


def test_each_call_passes_the_gate_and_is_observed_and_waits_at_it_alone(http, echo):
    class FirstWaits(Gate):
        asked = 0

        def waits(self):
            self.asked += 1
            if self.asked == 1:
                while "/b" not in echo.paths:
                    yield 0.01

    http.gate, outcomes = FirstWaits(), []
    token = call_observer.set(outcomes.append)
    assert sorted(http.request_many([get("/drop"), get("/a", "/b")])) == ["/b", "failed"]
    call_observer.reset(token)
    assert (echo.paths, http.gate.asked) == (["/a", "/b", "/drop"], 3)
    assert sorted(outcomes) == ["no_answer", "ok", "ok"]


def test_an_exchange_is_tried_three_times(http, echo):
    @retried_exchange
    def failing():
        yield HttpRequest("GET", "/drop")

    with pytest.raises(Unavailable):
        http.complete(failing())
    assert echo.paths == ["/drop"] * 3


def test_only_so_many_exchanges_are_open(http):
    open_now, counts = set(), []

    def exchange(number):
        open_now.add(number)
        counts.append(len(open_now))
        yield 0.001
        open_now.remove(number)
        return number

    assert sorted(http.request_many(map(exchange, range(1000)))) == list(range(1000))
    assert max(counts) == CALLS_AT_ONCE


def test_an_error_that_an_exchange_lets_out_drops_the_others(http, echo):
    def failing():
        while "/wait" not in echo.paths:
            yield 0.01
        raise KeyError("bug")

    with pytest.raises(KeyError):
        list(http.request_many([get("/wait", "/never"), failing()]))
    echo.go.set()
    eventually(lambda: echo.connections[0].fileno() == -1)
    assert (http.request("GET", "/a").text, echo.paths) == ("/a", ["/wait", "/a"])


def test_each_thread_gets_its_own_replies_while_another_waits(http, echo):
    paths = [f"/{number}" for number in range(300)]
    with ThreadPoolExecutor(9) as threads:
        slow = threads.submit(http.request, "GET", "/wait")
        assert list(threads.map(lambda path: http.request("GET", path).text, paths)) == paths
        http.request("GET", "/go")
        assert slow.result().text == "/wait"


def test_a_call_that_libcurl_cannot_make_fails_alone_while_another_thread_waits(http, echo):
    with ThreadPoolExecutor(1) as threads:
        create = threads.submit(http.request, "POST", "/wait")
        eventually(lambda: echo.paths)
        with pytest.raises(Unreachable, match="cannot make the call"):
            http.request("GET", "/" + "a" * 9_000_000)
        echo.go.set()
        assert create.result().text == "/wait"


def test_an_exchange_that_blocks_and_tries_again_fails_before_the_others_have_all_blocked(http):
    begun = []

    def needing_a_token(number):
        begun.append(number)
        yield 0
        raise Unreachable("no token")

    with pytest.raises(Unreachable):
        list(http.request_many(map(needing_a_token, range(100))))
    assert begun == [0]


def run(program, *args):
    done = subprocess.run([sys.executable, "-c", program, *args], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


FORKING = """
import os, pathlib, sys
from jobworker.http import Http
from jobworker.settings.tls import Tls
http = Http(sys.argv[1], timeout=20, tls=Tls(pathlib.Path(sys.argv[2])))
print(http.request("GET", "/parent").text, flush=True)
if not os.fork():
    print(http.request("GET", "/child").text, flush=True)
    del http
    sys.exit()
os.wait()
print(http.request("POST", "/parent").text)
"""


def test_a_forked_child_leaves_its_parents_connection_alone(serve, echo, authority, tmp_path):
    url = serve(echo, server_tls(authority))
    assert (run(FORKING, url, tmp_path / "ca.pem"), len(echo.connections)) == (
        ["/parent", "/child", "/parent"],
        2,
    )


CALLING_DURING_A_CLOSE = """
import os, sys
from jobworker.http import Http
first, second, close = Http(sys.argv[1], timeout=20), Http(sys.argv[1], timeout=20), os.close
def close_and_call(descriptor):
    os.close = close
    close(descriptor)
    print(second.request("GET", "/during").text)
first.request("GET", "/before")
os.close = close_and_call
first.close()
print(second.request("GET", "/after").text)
"""


def test_a_call_that_begins_while_the_last_user_closes_gets_a_handle_of_its_own(serve, echo):
    """Another thread may run at any point of that. Here the call is made from inside it."""
    assert run(CALLING_DURING_A_CLOSE, serve(echo)) == ["/during", "/after"]


UNDER_GEVENT = """
from gevent import monkey; monkey.patch_all()
import gevent, sys
from jobworker.http import Http
http = Http(sys.argv[1], timeout=20)
calls = [gevent.spawn(http.request, "GET", "/wait") for _ in range(3)]
gevent.sleep(0.1)
calls.pop(0).kill()
calls.append(gevent.spawn(http.request, "GET", "/go"))
print(*(call.get().text for call in calls))
"""


def test_under_gevent_other_greenlets_run_during_a_call_and_outlive_a_killed_one(serve, echo):
    assert run(UNDER_GEVENT, serve(echo)) == ["/wait", "/wait", "/go"]


@pytest.mark.parametrize("url", ["file:///nothing", "gopher://127.0.0.1:{}", "127.0.0.1:{}"])
def test_only_http_and_https_are_spoken(serve, echo, url):
    with pytest.raises(Unavailable, match="no http or https address"):
        Http(url.format(serve(echo).rpartition(":")[2]), timeout=10).request("GET")
    assert echo.connections == []
