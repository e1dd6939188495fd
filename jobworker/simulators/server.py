"""An HTTP server on loopback that records its calls and misbehaves to order."""

import json
import math
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, Self, get_args
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec

FaultName = Literal[
    "lost_request",  # the connection closes, and the call has no effect
    "lost_reply",  # the call takes effect, then the connection closes
    "throttle",  # the service's own "too many requests", with `seconds` to wait
    "outage",  # 503
    "html",  # a sign-in page with status 200
    "slow_request",  # the call takes effect only after `seconds`
    "slow_reply",  # the call takes effect, and the reply comes after `seconds`
    "drip",  # the call takes effect, and the reply's bytes are spread over `seconds`
    "cut_off",  # the call takes effect, and half of the body arrives
    "huge",  # the call takes effect, and the reply is 64 MiB of spaces
    "expired_token",  # every token issued so far stops working
    "server_error",  # 500, and the call has no effect
    "garbled",  # the call takes effect, and a JSON object in reply gains a lone surrogate, Latin-1 and a NaN
]
FAULT_NAMES: tuple[FaultName, ...] = get_args(FaultName)

# Half of an emoji, as a service leaves when it cuts a message short, and a word to be sent as Latin-1.
_GARBLE = "\ud83d caf\xe9"


@dataclass(eq=False)
class Fault:
    name: FaultName
    on: str | None = None
    """The kind of call to hit, such as "create" or "status". `None` hits any."""
    times: int | None = 1
    """How many more calls to hit. `None` hits all until the fault is lifted."""
    seconds: float = 1.0
    hits: int = 0
    lifted: threading.Event = field(default_factory=threading.Event, repr=False)
    only: "str | Callable[[Request], bool] | None" = None
    """Hit only the calls that hold this text, or for which this is true."""

    def lift(self) -> None:
        """End the fault, and let go of the calls that it holds."""
        self.lifted.set()

    def applies_to(self, request: "Request") -> bool:
        if self.on not in (None, request.kind) or self.times == 0 or self.lifted.is_set():
            return False
        if isinstance(self.only, str):
            return request.holds(self.only)
        return self.only is None or self.only(request)


@dataclass
class Request:
    method: str
    path: str
    """As sent, still percent-encoded."""
    query: dict[str, str]
    headers: Message
    body: bytes
    kind: str = "unknown"
    time: float = field(default_factory=time.monotonic)
    fault: FaultName | None = None
    """The fault that hit it."""
    target: str = ""
    """The path and the query, as sent."""

    def json(self) -> Any:
        return json.loads(self.body)

    def holds(self, text: str) -> bool:
        """Whether the text is anywhere in the path, the query or the body. So "job-1" is in "job-10"."""
        parts = (unquote(self.path), *self.query, *self.query.values(), self.body.decode(errors="replace"))
        return any(text in part for part in parts)


@dataclass
class Response:
    status: int = 200
    body: Any = b""
    """Bytes are sent as they are, anything else as JSON."""
    headers: dict[str, str] = field(default_factory=dict)


Handler = Callable[..., Response]


class Simulator:
    """Use as a context manager, or `start` and `stop` it. Handlers run one at a time, under `lock`."""

    def __init__(self, port: int = 0) -> None:
        self.calls: list[Request] = []
        self.lock = threading.RLock()
        self._faults: list[Fault] = []
        self._routes: list[tuple[str, re.Pattern[str], str, Handler]] = []
        self._bind("127.0.0.1", port)

    def move(self, address: str, port: int) -> None:
        """Before `start`, listen elsewhere: on 0.0.0.0, say, for other containers."""
        self._server.server_close()
        self._bind(address, port)

    def _bind(self, address: str, port: int) -> None:
        self._server = _Server(self, address, port)
        host = "127.0.0.1" if address == "0.0.0.0" else address
        self.url = f"http://{host}:{self._server.server_port}"

    def start(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self) -> None:
        self.heal()
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def settings(self) -> dict[str, Any]:
        """The table of a connection or a sink that points here."""
        raise NotImplementedError

    @property
    def kinds(self) -> set[str]:
        """The kinds of call that it serves."""
        return {kind for _, _, kind, _ in self._routes}

    def inject(
        self,
        name: FaultName,
        *,
        on: str | None = None,
        times: int | None = 1,
        seconds: float = 1.0,
        only: str | Callable[[Request], bool] | None = None,
    ) -> Fault:
        """Make the next `times` calls of the kind `on` go wrong.

        `only` aims the fault: at calls that hold a text, such as a job's name or a run's id, or at those
        for which a function is true.
        """
        if name not in FAULT_NAMES:
            raise ValueError(f"no fault {name!r}. Known: {', '.join(FAULT_NAMES)}")
        if on is not None and on not in self.kinds:
            raise ValueError(f"no kind of call {on!r}. Known: {', '.join(sorted(self.kinds))}")
        fault = Fault(name, on, times, seconds, only=only)
        with self.lock:
            self._faults.append(fault)
        return fault

    def heal(self) -> None:
        """Lift every fault."""
        with self.lock:
            for fault in self._faults:
                fault.lift()
            self._faults.clear()

    def count(self, kind: str) -> int:
        """How many calls of this kind arrived, faulted ones too."""
        return sum(call.kind == kind for call in self.calls)

    def route(self, method: str, pattern: str, kind: str, handler: Handler) -> None:
        """Serve a path. The handler gets the request, then the pattern's groups, decoded."""
        self._routes.append((method, re.compile(pattern), kind, handler))

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        """For a handler that waits, so that other calls are served meanwhile."""
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()

    def authenticate(self, request: Request) -> Response | None:
        """The refusal for a call without good credentials."""
        return None

    def expire_tokens(self) -> None:
        """Make every token issued so far stop working."""

    def throttled(self, seconds: float) -> Response:
        return Response(429, {"message": "too many requests"}, {"Retry-After": f"{seconds:g}"})

    def answer(self, request: Request) -> tuple[Response | None, Fault | None]:
        """The reply, if there is to be one, and the fault that shapes how it is sent."""
        for method, pattern, kind, handler in self._routes:
            if method == request.method and (match := pattern.fullmatch(request.path)):
                request.kind = kind
                return self._answer(request, handler, [unquote(group) for group in match.groups()])
        return Response(404, {"message": "no such route"}), None

    def _answer(
        self, request: Request, handler: Handler, arguments: list[str]
    ) -> tuple[Response | None, Fault | None]:
        with self.lock:
            self.calls.append(request)
            fault = self._next_fault(request)
        match fault:
            case Fault(name="lost_request"):
                return None, fault
            case Fault(name="throttle"):
                return self.throttled(fault.seconds), fault
            case Fault(name="outage"):
                return Response(503, b"upstream is down", {"Content-Type": "text/plain"}), fault
            case Fault(name="server_error"):
                return Response(500, {"message": "internal error"}), fault
            case Fault(name="html"):
                return Response(200, b"<html><h1>Sign in</h1></html>", {"Content-Type": "text/html"}), fault
            case Fault(name="slow_request"):
                fault.lifted.wait(fault.seconds)
            case Fault(name="expired_token"):
                with self.lock:
                    self.expire_tokens()
        with self.lock:
            try:
                response = self.authenticate(request) or handler(request, *arguments)
            except (ValueError, LookupError, TypeError, msgspec.DecodeError) as error:
                response = Response(400, {"message": f"malformed request: {error!r}"})
        match fault:
            case Fault(name="lost_reply"):
                return None, fault
            case Fault(name="slow_reply"):
                fault.lifted.wait(fault.seconds)
            case Fault(name="huge"):
                response = Response(response.status, b" " * (64 << 20))
            case Fault(name="garbled") if isinstance(response.body, dict):
                response = replace(response, body=_garbled(response.body))
        return response, fault

    def _next_fault(self, request: Request) -> Fault | None:
        for fault in self._faults:
            if fault.applies_to(request):
                fault.hits += 1
                request.fault = fault.name
                if fault.times is not None:
                    fault.times -= 1
                return fault
        return None


def _garbled(body: dict[str, Any]) -> bytes:
    """The same reply, with garble in two new fields and at the end of every message that it has."""

    def garble_messages(fields: dict[str, Any]) -> dict[str, Any]:
        messages = (key for key in fields if key.lower().endswith("message") and isinstance(fields[key], str))
        return fields | {key: fields[key] + _GARBLE for key in messages}

    body = json.loads(json.dumps(body), object_hook=garble_messages)
    text = json.dumps({"remark": _GARBLE, "progress": math.nan} | body)
    return text.encode().replace(rb"\ud83d caf\u00e9", rb"\ud83d caf" + b"\xe9")


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, simulator: Simulator, address: str, port: int) -> None:
        self.simulator = simulator
        self.clients: set[socket.socket] = set()
        super().__init__((address, port), _Connection)

    def server_close(self) -> None:
        super().server_close()
        # Else a stopped simulator would go on answering over connections that are kept alive.
        for client in list(self.clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)


class _Connection(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.clients.add(self.connection)
        with suppress(ConnectionError):  # clients are killed on purpose
            super().handle()
        self.server.clients.discard(self.connection)

    def serve(self) -> None:
        target = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(target.query, keep_blank_values=True))
        response, fault = self.server.simulator.answer(
            Request(self.command, target.path, query, self.headers, body, target=self.path)
        )
        if response is None:
            self.close_connection = True
        else:
            self._write(response, fault)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def _write(self, response: Response, fault: Fault | None) -> None:
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        headers = {"Content-Type": "application/json", **response.headers, "Content-Length": len(body)}
        lines = [f"HTTP/1.1 {response.status} Simulated", *(f"{k}: {v}" for k, v in headers.items())]
        wire = "\r\n".join([*lines, "", ""]).encode() + body
        match fault:
            case Fault(name="cut_off"):
                self.wfile.write(wire[: -(len(body) // 2 + 1)])
                self.close_connection = True
            case Fault(name="drip"):
                for index in range(len(wire)):
                    self.wfile.write(wire[index : index + 1])
                    fault.lifted.wait(fault.seconds / len(wire))
            case _:
                self.wfile.write(wire)
