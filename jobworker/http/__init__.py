"""HTTP calls with a deadline, a limit on the reply, no redirects and no hidden repeats."""

import json as jsonlib
import math
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from jobworker.errors import (
    Blocked,
    CredentialError,
    Refused,
    ServiceError,
    Throttled,
    TooLarge,
    Unavailable,
    Unreachable,
)
from jobworker.forks import PerProcess
from jobworker.http.carrier import Steps, carry
from jobworker.http.exchanges import Exchange as Exchange
from jobworker.http.exchanges import HttpRequest as HttpRequest
from jobworker.http.exchanges import retried as retried
from jobworker.http.exchanges import retried_exchange as retried_exchange
from jobworker.http.exchanges import tries as tries
from jobworker.redaction import excerpt, valid_unicode
from jobworker.settings import ConnectionSettings, SinkSettings
from jobworker.settings.tls import Tls

if TYPE_CHECKING:
    from jobworker.http.transport import Transport

_LONGEST_RETRY_AFTER = 3600.0
_DEFAULT_HEADERS = {"User-Agent": "jobworker", "Accept": "application/json", "Accept-Encoding": "gzip"}

T = TypeVar("T")

CallOutcome = Literal["ok", "throttled", "client_error", "server_error", "unreachable", "no_answer"]
call_observer: ContextVar[Callable[[CallOutcome], None]] = ContextVar("observer", default=lambda _: None)
"""Hears how each call went."""


def segment(text: str) -> str:
    """Text as exactly one segment of a URL's path."""
    if text in ("", ".", ".."):
        raise Refused(f"{text!r} cannot be part of a URL's path")
    return quote(text, safe="")


def read_json(data: bytes | str, shape: type[T]) -> T:
    """JSON as services really write it, as `shape`. Raises `ValueError` or `RecursionError`.

    A byte that is not UTF-8 and half a surrogate pair become U+FFFD. NaN and infinities become null.
    """
    try:
        return msgspec.json.decode(data, type=shape)
    except ValueError:
        return msgspec.json.decode(_strict_json(data), type=shape)


def _strict_json(data: bytes | str) -> str:
    text = data if isinstance(data, str) else data.decode("utf-8-sig", errors="replace")
    value = jsonlib.loads(text, strict=False, parse_float=_finite, parse_constant=_finite)
    return valid_unicode(jsonlib.dumps(value, ensure_ascii=False))


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


@dataclass(slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes
    host: str
    skipped: int = 0
    """How many bytes came before `body` and were dropped, for a call with `keep_last`."""
    proxy: str | None = None
    """Names the proxy that passed it on in the clear, and so may have written it."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self, shape: type[T]) -> T:
        """The body as `shape`: a `msgspec.Struct`, `dict[str, Any]`, `list[str]`. Else `Unavailable`."""
        try:
            return read_json(self.body, shape)
        except (ValueError, RecursionError) as error:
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
                date = parsedate_to_datetime(value)
                # A date in HTTP is in UTC, also in the form that names no zone.
                wait = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
            except (ValueError, OverflowError):
                return None
        return min(wait, _LONGEST_RETRY_AFTER) if wait > 0 else None

    def blocked(self) -> Blocked | None:
        """For a redirect or a proxy's 407, which come from something in front of the service.

        Not part of `failure`, since some services answer 303 after they have acted.
        """
        if self.status == 407:
            return Blocked(
                f"{self.proxy or f'the proxy to {self.host}'} answered 407. Check the login in its address"
            )
        if not 300 <= self.status < 400:
            return None
        # The query of a sign-in page's address may hold a token.
        target = excerpt(re.split(r"[?#]", self.headers.get("Location", ""))[0], 200) or "no address"
        return Blocked(
            f"{self.host} answered {self.status}, a redirect to {target}, which is not followed. "
            "Check url, and that this network may reach the service"
        )

    def describe(self, cause: str) -> str:
        """Who answered with which status, and the cause unless it is blank."""
        answered = f"{self.host} answered {self.status}" + (f" through {self.proxy}" if self.proxy else "")
        return f"{answered}: {excerpt(cause, 1000)}" if cause.strip() else answered

    def failure(self, detail: str | None = None) -> ServiceError:
        """The error that this status usually means, with `detail` or else the body as its cause."""
        message = self.describe(detail or self.text)
        if self.status == 429:
            return Throttled(message, self.retry_after)
        if self.status in (401, 403):
            return CredentialError(message)
        if self.status == 413:
            return TooLarge(message)
        if 400 <= self.status < 500 and self.status not in (407, 408, 425, 499):
            return Refused(message)
        return Unavailable(message, self.retry_after)


class Gate(ABC):
    """A gate at which calls can wait without holding up their thread."""

    @abstractmethod
    def waits(self) -> Iterator[float]:
        """The seconds to wait before a call may be made, a while at a time."""

    def __call__(self) -> None:
        for seconds in self.waits():
            time.sleep(seconds)


class Http:
    """Calls to one host, over kept connections. Safe to share between threads, and to use after a fork.

    `gate` runs before each call. The engine waits for the fleet's rate limit there.
    `proxy` carries every call, whatever the environment says.
    """

    def __init__(
        self,
        base_url: str,
        *,
        timeout: float,
        gate: Callable[[], None] = lambda: None,
        tls: Tls | None = None,
        proxy: str | None = None,
    ) -> None:
        self.base_url = base_url
        self.timeout = timeout
        self.gate = gate
        self.host = urlsplit(base_url).netloc
        self._tls, self._proxy = tls or Tls(), proxy
        self._transport = PerProcess(self._open)

    @classmethod
    def from_settings(
        cls,
        settings: ConnectionSettings | SinkSettings,
        url: str | None = None,
        *,
        gate: Callable[[], None] = lambda: None,
    ) -> Self:
        """With the table's deadline and certificates. `url` takes the place of its own, as for a login."""
        url = url or (settings.url if isinstance(settings.url, str) else settings.url.reveal())
        return cls(url, timeout=settings.request_timeout, gate=gate, tls=Tls.of(settings))

    def request(
        self,
        method: str,
        path: str = "",
        *,
        params: Mapping[str, str | int] | None = None,
        json: Any = None,
        body: bytes | str | None = None,
        headers: Mapping[str, str] | None = None,
        keep_last: int | None = None,
    ) -> Reply:
        """Make one call, once. Any status is a `Reply`; having none is `Unavailable`.

        With `keep_last` the reply may be of any length, and only that many bytes of its end are kept.
        """
        request = HttpRequest(
            method, path, params=params, json=json, body=body, headers=headers, keep_last=keep_last
        )
        [reply] = carry([self._call(request)])
        return reply

    def request_many(self, exchanges: Iterable[Exchange[T]]) -> Iterator[T]:
        """Carry the exchanges side by side on this thread, and give what each returns as soon as it ends.

        A call's error is raised in its exchange. One that the exchange lets out ends them all.
        """
        return carry(map(self._steps, exchanges))

    def complete(self, exchange: Exchange[T]) -> T:
        """Carry one exchange to its end."""
        [result] = self.request_many([exchange])
        return result

    def move_to(self, base_url: str) -> None:
        """Make later calls to another address."""
        old = self._transport.peek()
        self.base_url, self.host = base_url, urlsplit(base_url).netloc
        self._transport = PerProcess(self._open)
        if old:
            old.close()

    def close(self) -> None:
        if transport := self._transport.peek():
            transport.close()

    def _steps(self, exchange: Exchange[T]) -> Steps[T]:
        try:
            step = next(exchange)
            while True:
                try:
                    reply = (yield from self._call(step)) if isinstance(step, HttpRequest) else (yield step)
                except Exception as error:
                    step = exchange.throw(error)
                else:
                    step = exchange.send(reply)
        except StopIteration as end:
            result: T = end.value
            return result

    def _call(self, request: HttpRequest) -> Steps[Reply]:
        query = "?" + urlencode(request.params, quote_via=quote) if request.params else ""
        body, headers = request.body, dict(_DEFAULT_HEADERS)
        if request.json is not None:
            body = jsonlib.dumps(request.json)
            headers["Content-Type"] = "application/json"
        for name, value in (request.headers or {}).items():
            if not (value.isascii() and value.isprintable()):
                hint = ". If a command prints JSON, name its token with json_key" if "{" in value else ""
                raise CredentialError(f"the value for the {name} header must be one line of ASCII{hint}")
            headers[name] = value
        payload = body.encode() if isinstance(body, str) else body
        observe = call_observer.get()
        try:
            transport = self._transport.get()
            transfer = transport.prepare(request.method, request.path + query, headers, payload)
            if isinstance(self.gate, Gate):
                yield from self.gate.waits()
            else:
                self.gate()
            content = yield from transport.send(transfer, self.timeout, request.keep_last)
        except Unavailable as error:
            observe("unreachable" if isinstance(error, Unreachable) else "no_answer")
            raise
        reply = Reply(
            transfer.status, transfer.headers, content, self.host, transfer.skipped, transport.forwarder
        )
        observe(_outcome(reply))
        return reply

    def _open(self) -> "Transport":
        if not self.base_url:
            raise Blocked("the backend makes HTTP calls, but its connection has no url. Add one")
        # pycurl takes a while to import, and a process that only submits or reads never needs it.
        from jobworker.http.transport import Transport

        return Transport(self.base_url, self.host, self._tls, self._proxy)


def _outcome(reply: Reply) -> CallOutcome:
    if reply.ok:
        return "ok"
    if reply.status == 429:
        return "throttled"
    return "client_error" if 400 <= reply.status < 500 else "server_error"
