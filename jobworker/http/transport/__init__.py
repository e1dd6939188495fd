"""Makes the calls to one address, on libcurl."""

import logging
import re
import threading
import time
from collections.abc import Generator, Mapping
from urllib.parse import quote

import pycurl
from urllib3.util import parse_url

from jobworker.errors import NoAnswer, Unavailable, Unreachable
from jobworker.http.transport.lookup import Lookup
from jobworker.http.transport.multi import Multi, multi_for
from jobworker.http.transport.options import options_for
from jobworker.http.transport.proxies import (
    PORTS,
    Proxy,
    UnusableProxy,
    port_of,
    proxy_from_environment,
    read_proxy,
)
from jobworker.http.transport.replies import MAX_REPLY_BYTES as MAX_REPLY_BYTES
from jobworker.http.transport.replies import Body, BrokenReply, TooLong
from jobworker.http.transport.transfer import Options, Transfer
from jobworker.settings.tls import Certificates, Tls, UnusableFile

log = logging.getLogger(__name__)

# Only a few large replies are read at once, since 256 of the largest would take 8 GiB.
_LARGE_REPLIES_AT_ONCE = 4
_NOT_FOR_A_TARGET = re.compile(r"[^\w.~/?:@!$&'()*+,;=%-]|%(?![0-9A-Fa-f]{2})", re.ASCII)
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# In TLS 1.3 the server's verdict on a client's certificate arrives after the request has left, unread.
_CERTIFICATE_ALERT = re.compile(r"alert (certificate (required|expired|revoked|unknown)|bad cert|unknown ca)")


class Transport:
    """The proxy is chosen once, since a look at the environment costs more than a call."""

    def __init__(self, base_url: str, host: str, tls: Tls, own_proxy: str | None) -> None:
        """Errors show only `host`: a webhook's path or query is often its credential."""
        self._host, self._tls, self._own_proxy = host, tls, own_proxy
        try:
            self._url = url = parse_url(base_url.strip())
        except ValueError:
            url = None
        if not url or not url.host or url.scheme not in ("http", "https"):
            raise Unreachable(f"cannot connect to {host}: its url is no http or https address")
        try:
            proxy = read_proxy(own_proxy, "proxy-url") if own_proxy else proxy_from_environment(url)
        except UnusableProxy as error:
            raise Unreachable(f"cannot connect to {host}: {error}") from None
        self._proxy: Proxy | None = proxy
        self.forwarder = str(proxy) if proxy and url.scheme == "http" and not proxy.is_socks else None
        """Names the proxy, if it reads each request and may answer it itself."""
        self._lookup = Lookup((proxy.url if proxy else url).host or "")
        port = "" if port_of(url) == PORTS[url.scheme] else f":{url.port}"
        self._host_header = url.host.rstrip(".") + port
        name = (url.scheme == "https" and tls.server_name) or url.host
        self._origin = f"{url.scheme}://{f'[{name}]' if ':' in name and name[0] != '[' else name}{port}"
        self._base = url.request_uri if base_url.endswith("/") else url.request_uri.removesuffix("/")
        self._large_replies = threading.Semaphore(_LARGE_REPLIES_AT_ONCE)
        self._http2 = True
        self._route: tuple[object, Multi, Options] | None = None

    def prepare(self, method: str, path: str, headers: Mapping[str, str], body: bytes | None) -> Transfer:
        """`path` is added to the base URL. The caller has checked that each header's value is one line."""
        for word in (method, *headers):
            if not _TOKEN.fullmatch(word):
                raise ValueError(f"{word!r} cannot be a method or the name of a header")
        # With no value, libcurl leaves out the Content-Type that it would add.
        lines = {"host": f"Host: {self._host_header}", "content-type": "Content-Type:"}
        for name, value in headers.items():
            if (lower := name.lower()) not in ("content-length", "transfer-encoding"):
                lines[lower] = f"{name}: {value}" if value.strip() else f"{name};"
        path = _NOT_FOR_A_TARGET.sub(lambda found: quote(found[0], safe=""), path.partition("#")[0])
        target = self._base + path
        url = self._origin + (target if target.startswith("/") else f"/{target}")
        return Transfer(method.upper(), url, list(lines.values()), body)

    def send(
        self, transfer: Transfer, timeout: float, keep_last: int | None
    ) -> Generator[tuple[Multi, Transfer] | float, None, bytes]:
        """Yields what it waits for. Returns the reply's body, or raises `Unavailable`."""
        transfer.timeout, transfer.deadline = timeout, time.monotonic() + timeout
        try:
            addresses = yield from self._lookup.addresses(transfer.deadline)
            multi, transfer.options = self._route_to(addresses)
        except UnusableFile as error:
            raise Unreachable(f"cannot connect to {self._host}: {error}") from None
        except (OSError, UnicodeError) as error:
            raise self._unreachable(str(error)) from None
        transfer.body = body = Body(keep_last, self._large_replies)
        try:
            yield multi, transfer
            if transfer.error:
                # A server may offer HTTP/2 and refuse its streams. Each would be a call of unknown outcome.
                if self._http2 and transfer.repeat_stopped:
                    self._http2 = False
                    log.info("%s dropped a call, so only HTTP/1.1 is used with it from now on", self._host)
                raise self._failure(transfer)
            transfer.check_head()
            content, transfer.skipped = body.finish()
            return content
        except TooLong:
            raise Unavailable(f"{self._host} sent a reply of over {MAX_REPLY_BYTES >> 20} MiB") from None
        except BrokenReply as error:
            raise Unavailable(f"the call to {self._peer} broke off: {error}") from None
        finally:
            body.close()

    def close(self) -> None:
        """Connections close once no transport shares them."""
        self._route = None

    def _route_to(self, addresses: str) -> tuple[Multi, Options]:
        """From the certificates as they are now, so that they can rotate."""
        own = self._tls.certificates() if self._url.scheme == "https" else None
        for_proxy: Certificates | None = None
        if self._proxy and self._proxy.url.scheme == "https":
            # The table's certificates are not meant for the environment's proxy.
            for_proxy = (self._tls if self._own_proxy else Tls()).certificates()
        route, key = self._route, (own, for_proxy, addresses, self._http2)
        if not route or route[0] != key:
            options = options_for(
                self._url, addresses, self._http2, own, self._tls.server_name, self._proxy, for_proxy
            )
            route = self._route = key, multi_for((own, for_proxy)), options
        return route[1], route[2]

    @property
    def _peer(self) -> str:
        return f"{self._host} through {self._proxy}" if self._proxy else self._host

    def _unreachable(self, cause: str, remedy: str = "") -> Unreachable:
        self._lookup.forget()
        if not remedy and self._proxy and not self._own_proxy:
            remedy = "To go round the proxy, add the host to NO_PROXY"
        return Unreachable(f"cannot connect to {self._peer}: {cause}" + (f". {remedy}" if remedy else ""))

    def _failure(self, transfer: Transfer) -> Exception:
        code, cause = transfer.error, transfer.cause
        if transfer.body.error:
            return transfer.body.error
        if _CERTIFICATE_ALERT.search(cause):
            return self._unreachable(cause, "Check client_cert and client_key")
        if transfer.repeat_stopped:
            return Unavailable(f"the call to {self._peer} broke off: it was dropped")
        if transfer.sent:
            # The kernel's giving up on a dead connection is another error, and comes before the deadline.
            if code == pycurl.E_OPERATION_TIMEDOUT:
                return NoAnswer(f"{self._peer} gave no whole answer within {transfer.timeout:g} s")
            # The words of libcurl may quote the reply, which may echo a secret.
            said = f"the call to {self._peer} broke off: {pycurl.easy_strerror(code)}"
            # In TLS 1.3 a server refuses a certificate after the handshake, and a reset can hide its alert.
            if code == pycurl.E_SEND_ERROR and self._url.scheme == "https":
                said += ". If the server asks for a certificate, check client_cert and client_key"
            return Unavailable(said)
        if code == pycurl.E_OPERATION_TIMEDOUT:
            return self._unreachable("timed out")
        if code == pycurl.E_PEER_FAILED_VERIFICATION or "signature failure" in cause:
            return self._unverified(cause)
        if code == pycurl.E_SSL_CERTPROBLEM:
            return self._unreachable(cause, "The login needs a certificate and its own key, in PEM")
        if "wrong version number" in cause:
            return self._unreachable(cause, "It may not speak TLS on this port, so check the URL's scheme")
        if self._proxy and cause.endswith(" 407"):
            return self._unreachable(cause, "Check the login in the proxy's URL")
        return self._unreachable(cause)

    def _unverified(self, cause: str) -> Unreachable:
        if "match" in cause:
            remedy = "Call the server by a name that its certificate has"
            return self._unreachable(f"name mismatch ({cause})", remedy)
        if "expired" in cause or "not yet valid" in cause:
            remedy = "Have the certificate renewed, or correct this machine's clock"
        else:
            remedy = "If a private authority signed its certificate, set ca_file to that authority's"
            if self._proxy and self._proxy.url.scheme == "https" and not self._own_proxy:
                remedy += ", or REQUESTS_CA_BUNDLE for the proxy's"
        return self._unreachable(f"CERTIFICATE_VERIFY_FAILED ({cause})", remedy)
