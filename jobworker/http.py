"""HTTP calls with a deadline, a limit on the reply, no redirects and no hidden repeats."""

import http.client
import io
import json as jsonlib
import socket
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import backoff
import msgspec
import requests
import urllib3
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPConnection, HTTPSConnection

from jobworker.errors import (
    CredentialError,
    NoAnswer,
    Refused,
    ServiceError,
    Throttled,
    TooLarge,
    Unavailable,
    Unreachable,
)
from jobworker.redaction import excerpt

MAX_REPLY_BYTES = 32 * 1024 * 1024
_LONGEST_RETRY_AFTER = 3600.0
_POOLED_CONNECTIONS = 256

T = TypeVar("T")

CallOutcome = Literal["ok", "throttled", "client_error", "server_error", "unreachable", "no_answer"]
call_observer: ContextVar[Callable[[CallOutcome], None]] = ContextVar("observer", default=lambda _: None)
"""Hears how each call went."""

retried = backoff.on_exception(
    backoff.expo,
    Unavailable,
    max_tries=3,
    factor=0.1,
    giveup=lambda error: isinstance(error, NoAnswer) or getattr(error, "retry_after", None) is not None,
    logger=None,
)
"""Decorates a call that is safe to repeat, to ride out a blip. Longer waits are the engine's."""


def segment(text: str) -> str:
    """Text as exactly one step of a URL's path."""
    if text in ("", ".", ".."):
        raise Refused(f"{text!r} cannot be part of a URL's path")
    return quote(text, safe="")


@dataclass(slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes
    host: str

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self, shape: type[T]) -> T:
        """The body as `shape`: a `msgspec.Struct`, `dict[str, Any]`, `list[str]`. Else `Unavailable`."""
        try:
            return msgspec.json.decode(self.body, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Unavailable(
                f"{self.host} answered {self.status} with something other than the promised JSON "
                f"({error}): {excerpt(self.text, 200)!r}"
            ) from None

    @property
    def retry_after(self) -> float | None:
        """The seconds that `Retry-After` asks for, as a number or a date; an hour at most."""
        value = self.headers.get("Retry-After", "")
        try:
            wait = float(value)
        except ValueError:
            try:
                wait = parsedate_to_datetime(value).timestamp() - time.time()
            except ValueError:
                return None
        return min(wait, _LONGEST_RETRY_AFTER) if wait > 0 else None

    def failure(self, detail: str | None = None) -> ServiceError:
        """The error that this status usually means, with `detail` or else the body as its cause."""
        message = f"{self.host} answered {self.status}: {excerpt(detail or self.text, 1000)}"
        if self.status == 429:
            return Throttled(message, self.retry_after)
        if self.status in (401, 403):
            return CredentialError(message)
        if self.status == 413:
            return TooLarge(message)
        if 400 <= self.status < 500 and self.status not in (407, 408, 425, 499):
            return Refused(message)
        return Unavailable(message, self.retry_after)


class Http:
    """Pooled calls to one host. Safe to share between threads.

    `gate` runs before each call. The engine waits for the fleet's rate limit there.
    """

    def __init__(self, base_url: str, *, timeout: float, gate: Callable[[], None] = lambda: None) -> None:
        self.base_url = base_url
        self.timeout = timeout
        self.gate = gate
        # Only the host is ever shown: a webhook's path or query is often its credential.
        self.host = urlsplit(base_url).netloc
        self._adapter = _DeadlineAdapter(pool_maxsize=_POOLED_CONNECTIONS)
        # Reading proxies and CA bundles from the environment costs a third of a call, so do it once.
        with requests.Session() as session:
            environment = session.merge_environment_settings(base_url, {}, None, None, None)
        self._proxies, self._verify = environment["proxies"], environment["verify"] or True

    def request(
        self,
        method: str,
        path: str = "",
        *,
        params: Mapping[str, str | int] | None = None,
        json: Any = None,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        """Make one call, once. Any status is a `Reply`; having none is `Unavailable`."""
        query = "?" + urlencode(params, quote_via=quote) if params else ""
        all_headers = {"User-Agent": "jobworker", "Accept": "application/json", "Accept-Encoding": "gzip"}
        if json is not None:
            body = jsonlib.dumps(json).encode()
            all_headers["Content-Type"] = "application/json"
        for name, value in (headers or {}).items():
            if not (value.isascii() and value.isprintable()):
                raise CredentialError(f"the value for the {name} header must be one line of ASCII")
            all_headers[name] = value
        prepared = requests.PreparedRequest()
        prepared.method, prepared.url, prepared.body = method, self.base_url + path + query, body
        prepared.headers = requests.structures.CaseInsensitiveDict(all_headers)
        prepared.prepare_content_length(body)
        self.gate()
        observe = call_observer.get()
        try:
            reply = self._send(prepared)
        except Unavailable as error:
            observe("unreachable" if isinstance(error, Unreachable) else "no_answer")
            raise
        observe(_outcome(reply))
        return reply

    def close(self) -> None:
        self._adapter.close()

    def _send(self, request: requests.PreparedRequest) -> Reply:
        exchange = _Exchange(deadline=time.monotonic() + self.timeout)
        _exchange.set(exchange)
        try:
            with self._adapter.send(
                request, stream=True, timeout=self.timeout, verify=self._verify, proxies=self._proxies
            ) as response:
                body = bytearray()
                for chunk in response.iter_content(64 * 1024):
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise Unavailable(f"{self.host} sent a reply of over {MAX_REPLY_BYTES >> 20} MiB")
                return Reply(response.status_code, response.headers, bytes(body), self.host)
        except (OSError, urllib3.exceptions.HTTPError) as error:
            cause = _root_cause(error)
            if not exchange.sent:
                raise Unreachable(f"cannot connect to {self.host}: {cause}") from None
            if isinstance(cause, TimeoutError):
                raise NoAnswer(f"{self.host} gave no whole answer within {self.timeout:g} s") from None
            raise Unavailable(f"the call to {self.host} broke off: {cause!r}") from None


def _outcome(reply: Reply) -> CallOutcome:
    if reply.ok:
        return "ok"
    if reply.status == 429:
        return "throttled"
    return "client_error" if 400 <= reply.status < 500 else "server_error"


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

    def request(self, *args: Any, **kwargs: Any) -> None:
        if self.sock is None:
            self.connect()
        self.timeout = _time_left()
        _exchange.get().sent = True
        super().request(*args, **kwargs)


class _TlsConnection(_PlainConnection, HTTPSConnection):
    pass


class _DeadlineAdapter(HTTPAdapter):
    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        pool.ConnectionCls = _TlsConnection if pool.scheme == "https" else _PlainConnection
        return pool
