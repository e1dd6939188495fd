"""Which calls go through a proxy, and how."""

import base64
import select
import threading
from contextlib import closing

import pytest
import trustme

from jobworker.errors import Unavailable, Unreachable
from jobworker.http import Http
from tests.network.conftest import OK, answer_all, server_tls
from tests.support.ports import closed_port
from tests.support.proxies import RecordingProxy, resolve_to_loopback

HOST = "service.example"


@pytest.fixture(autouse=True)
def looked_up(no_outside_network_settings, monkeypatch):
    return resolve_to_loopback(monkeypatch)


@pytest.fixture
def goes_direct(serve, monkeypatch):
    """Makes a call, and says whether it went round the proxy."""
    service = serve(answer_all)
    resolve_to_loopback(monkeypatch, int(service.rpartition(":")[2]))
    with RecordingProxy(service) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.address)

        def call(host):
            with closing(Http(f"http://{host}", timeout=10)) as http:
                assert http.request("GET").ok
            return not proxy.asked

        yield call


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("", "api.corp.example", False),
        ("*.corp.example", "api.corp.example", True),
        ("*.corp.example", "corp.example", False),
        (".corp.example", "a.b.corp.example", True),
        (".corp.example", "corp.example", True),
        ("corp.example", "api.corp.example", True),
        ("corp.example", "notcorp.example", False),
        ("other.example, CORP.example.", "Corp.Example.", True),
        ("other.example corp.example", "corp.example", True),
        ("*.corp.example:8443", "api.corp.example:8443", True),
        ("corp.example:80", "corp.example", True),
        ("corp.example:443", "corp.example", False),
        ("10.96.0.1:443", "10.96.0.1:443", True),
        ("10.96.0.1:80", "10.96.0.1", True),
        ("10.96.0.1:443", "10.96.0.1:8443", False),
        ("10.96.0.1", "110.96.0.1", False),
        ("0.1", "10.96.0.1", False),
        ("10.96.0.1/12", "10.100.0.1", True),
        ("10.96.0.0/12", "10.112.0.1", False),
        ("fd00::/8", "[fd12::1]:443", True),
        ("fd00::/8", "[2001:db8::1]", False),
        ("fd00::/8", "10.96.0.1", False),
        ("fd00:0::1", "[fd00::1]", True),
        ("[fd00::1]:443", "[fd00::1]:443", True),
        ("[fd00::1]:443", "[fd00::1]", False),
        ("other.example,*", "api.corp.example", True),
        ("other.example, *", "10.96.0.1", True),
        (",.,*.,:80,/,10.0.0.0/99", "api.corp.example", False),
        *(
            ("", host, True)
            for host in ("localhost", "127.0.0.1", "127.8.9.1", "[::1]", "[::ffff:127.0.0.1]")
        ),
    ],
)
def test_no_proxy_covers_what_it_does_for_kubectl_or_curl(goes_direct, monkeypatch, no_proxy, host, direct):
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert goes_direct(host) == direct


def test_both_spellings_of_no_proxy_count(goes_direct, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "a.example")
    monkeypatch.setenv("no_proxy", "b.example")
    assert [goes_direct(f"{name}.example") for name in "abc"] == [True, True, False]


@pytest.mark.parametrize(
    ("scheme", "answer", "said"),
    [
        ("https", b"HTTP/1.1 403 Forbidden\r\n\r\n", "403.*NO_PROXY"),
        ("https", b"HTTP/1.1 407 Who are you\r\n\r\n", "407.*the login"),
        ("https", None, "NO_PROXY"),
        ("http", b"nonsense\r\n", "broke off"),
        ("http", b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n", "502"),
    ],
)
def test_an_error_names_the_proxy_without_its_login(serve, monkeypatch, scheme, answer, said):
    def refuse(sock):
        sock.recv(65536)
        sock.sendall(answer)

    with closed_port() as closed:
        address = serve(refuse).removeprefix("http://") if answer else closed
        monkeypatch.setenv(variable := f"{scheme.upper()}_PROXY", f"http://me:hunter2@{address}")
        with pytest.raises(Unavailable, match=said) as raised:
            raise Http(f"{scheme}://{HOST}", timeout=10).request("GET").failure()
    assert f"through the proxy {address} ({variable})" in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "proxy",
    [
        "http://me:hunter2@127.0.0.1:99999",
        "ftp://me:hunter2@127.0.0.1:9",
        "socks4://me:hunter2@127.0.0.1:9",
        "http://me:hunter2€@127.0.0.1:9",
        "http://hunter2:1/2@127.0.0.1:9",
        "http://hunter2#@127.0.0.1:9",
    ],
)
def test_a_malformed_proxy_is_named_without_its_password_and_never_bypassed(monkeypatch, looked_up, proxy):
    monkeypatch.setenv("http_proxy", proxy)
    with pytest.raises(Unreachable, match="http_proxy is not a proxy's address") as raised:
        Http(f"http://{HOST}", timeout=10).request("POST")
    assert ("hunter2" in str(raised.value), looked_up) == (False, [])


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_certificates_work_through_a_proxy(serve, authority, configured, tmp_path, monkeypatch, scheme):
    proxys_authority = trustme.CA()
    proxys_authority.cert_pem.write_to_path(tmp_path / "proxy.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "proxy.pem"))
    service = serve(answer_all, server_tls(authority, HOST, mutual=True))
    with (
        RecordingProxy(service, server_tls(proxys_authority) if scheme == "https" else None) as proxy,
        closing(configured(f"https://{HOST}", ca_file="ca.pem", client_cert="both.pem")) as http,
    ):
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://{proxy.address}")
        assert (http.request("GET").ok, http.request("GET").ok, proxy.asked) == (True, True, [f"{HOST}:443"])
        http.close()
        assert (http.request("GET").ok, len(proxy.asked)) == (True, 2)


def test_the_tables_authority_is_not_trusted_for_a_proxy(serve, authority, configured, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", serve(answer_all, server_tls(authority)))
    with pytest.raises(Unreachable, match="REQUESTS_CA_BUNDLE for the proxy's"):
        configured(f"https://{HOST}", ca_file="ca.pem").request("GET")


@pytest.mark.parametrize("secure", [False, True])
def test_a_proxys_login_goes_to_the_proxy_alone(serve, authority, configured, monkeypatch, secure):
    at_proxy, at_service = [], []

    def service(sock):
        at_service.append(sock.recv(65536))
        sock.sendall(OK)

    def proxy(near):
        at_proxy.append(near.recv(65536))
        if not secure:
            return near.sendall(OK)
        near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with server_tls(authority, HOST).wrap_socket(near.dup(), server_side=True) as tunnel:
            return service(tunnel)

    monkeypatch.setenv("ALL_PROXY", serve(proxy).replace("//", "//me:p%40ss@"))
    url = f"https://{HOST}:9" if secure else f"http://{HOST}:9/base"
    assert configured(url, ca_file="ca.pem").request("GET", "/a").ok
    assert at_proxy[0].decode().startswith(f"CONNECT {HOST}:9 " if secure else f"GET {url}/a ")
    assert b"\r\nProxy-Authorization: Basic " + base64.b64encode(b"me:p@ss") in at_proxy[0]
    assert secure or f"\r\nHost: {HOST}:9\r\n" in at_proxy[0].decode()
    assert [b"Proxy" in request for request in at_service] == [False] * secure


def test_a_socks_proxy_gets_its_login_and_looks_the_name_up(serve, monkeypatch, looked_up):
    def echo(sock):
        request = sock.recv(65536)
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(request), request))

    with RecordingProxy(serve(echo)) as proxy, closing(Http(f"http://{HOST}", timeout=10)) as http:
        monkeypatch.setenv("ALL_PROXY", f"socks5h://me:p%40ss@{proxy.address}")
        request = http.request("GET", "/a").text
    assert (request.startswith("GET /a "), "Proxy" in request) == (True, False)
    assert (proxy.asked, proxy.logins, HOST in looked_up) == ([f"{HOST}:80"], [("me", "p@ss")], False)


def test_a_proxy_whose_answer_drips_is_dropped_at_the_deadline(serve, monkeypatch):
    dropped = threading.Event()

    def drip(sock):
        sock.recv(65536)
        while not select.select([sock], [], [], 0.05)[0]:
            sock.sendall(b"H")
        dropped.set()

    monkeypatch.setenv("HTTPS_PROXY", serve(drip))
    with pytest.raises(Unreachable, match="timed out"):
        Http(f"https://{HOST}", timeout=1).request("GET")
    assert dropped.wait(10)
