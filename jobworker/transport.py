"""Moves one request and its reply over a pooled connection, within a deadline and a size."""

import http.client
import io
import socket
import threading
import time
from collections.abc import Mapping
from concurrent import futures
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPConnection, HTTPSConnection

from jobworker.errors import NoAnswer, ServiceError, Unavailable, Unreachable

MAX_REPLY_BYTES = 32 * 1024 * 1024
_POOLED_CONNECTIONS = 256


class Transport:
    """`requests` picks the pool, with its proxy and CA bundle, once: per call that is half of the cost."""

    def __init__(self, base_url: str) -> None:
        self._base_url = base_url
        # Only the host is ever shown: a webhook's path or query is often its credential.
        self.host = urlsplit(base_url).netloc
        self._adapter = HTTPAdapter(pool_maxsize=_POOLED_CONNECTIONS)

    def send(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | None, timeout: float
    ) -> tuple[int, Mapping[str, str], bytes]:
        """The reply's status, headers and body. `target` is added to the base URL as it is."""
        exchange = _Exchange(deadline=time.monotonic() + timeout)
        _exchange.set(exchange)
        try:
            pool, base = self._route
            response = pool.urlopen(
                method,
                base + target or "/",
                body,
                headers,
                retries=False,
                redirect=False,
                assert_same_host=False,
                timeout=timeout,
                preload_content=False,
            )
            try:
                return response.status, response.headers, self._read(response)
            except BaseException:
                response.close()
                raise
            finally:
                response.release_conn()
        except (OSError, urllib3.exceptions.HTTPError) as error:
            cause = _root_cause(error)
            if not exchange.sent:
                raise Unreachable(f"cannot connect to {self.host}: {cause}") from None
            if isinstance(cause, TimeoutError):
                raise NoAnswer(f"{self.host} gave no whole answer within {timeout:g} s") from None
            raise Unavailable(f"the call to {self.host} broke off: {cause!r}") from None

    def close(self) -> None:
        self._adapter.close()

    @cached_property
    def _route(self) -> tuple[Any, str]:
        """The pool, and how a request line names the base URL: in full only to a proxy."""
        request = requests.Request("GET", self._base_url).prepare()
        with requests.Session() as session:
            environment = session.merge_environment_settings(self._base_url, {}, None, None, None)
        proxies, verify = environment["proxies"], environment["verify"] or True
        adapter: Any = self._adapter
        try:
            pool = adapter.get_connection_with_tls_context(request, verify, proxies)
        except ValueError:  # its message quotes the proxy's address, password and all
            raise Unreachable(
                f"cannot connect to {self.host}: HTTP_PROXY or HTTPS_PROXY is not a usable address"
            ) from None
        adapter.cert_verify(pool, request.url, verify, None)
        pool.ConnectionCls = _TlsConnection if pool.scheme == "https" else _PlainConnection
        base = adapter.request_url(request, proxies)
        return pool, base if self._base_url.endswith("/") else base.removesuffix("/")

    def _read(self, response: urllib3.BaseHTTPResponse) -> bytes:
        body = bytearray()
        for chunk in response.stream(64 * 1024):
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                raise Unavailable(f"{self.host} sent a reply of over {MAX_REPLY_BYTES >> 20} MiB")
        return bytes(body)


def _root_cause(error: BaseException) -> BaseException:
    """The innermost error. The outer ones quote the URL."""
    while (inner := error.__cause__ or error.__context__) and not isinstance(inner, ServiceError):
        error = inner
    return error


@dataclass(slots=True)
class _Exchange:
    deadline: float
    sent: bool = False


_exchange: ContextVar[_Exchange] = ContextVar("exchange")


def _time_left() -> float:
    if (left := _exchange.get().deadline - time.monotonic()) <= 0:
        raise TimeoutError("timed out")
    return left


class _DeadlineReader(io.RawIOBase):
    """A socket's own timeout restarts with each byte, so a reply that drips would never end."""

    def __init__(self, sock: socket.socket, stream: io.RawIOBase) -> None:
        self._sock, self._stream = sock, stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._sock.settimeout(_time_left())
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()


class _DeadlineResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_DeadlineReader(sock, self.fp.detach()))


class _PlainConnection(HTTPConnection):
    response_class = _DeadlineResponse

    def connect(self) -> None:
        """In a thread: a name's lookup has no timeout, and each address and handshake gets a new one."""
        connect, connected = super().connect, futures.Future[None]()

        def attempt() -> None:
            try:
                connect()
                connected.set_result(None)
            except Exception as error:
                connected.set_exception(error)

        threading.Thread(target=copy_context().run, args=(attempt,), name="connect", daemon=True).start()
        if connected not in futures.wait([connected], _time_left()).done:
            raise TimeoutError("timed out")
        connected.result()

    def request(self, *args: Any, **kwargs: Any) -> None:
        if self.sock is None:
            self.connect()
        self.timeout = _time_left()
        _exchange.get().sent = True
        super().request(*args, **kwargs)


class _TlsConnection(_PlainConnection, HTTPSConnection):
    pass
