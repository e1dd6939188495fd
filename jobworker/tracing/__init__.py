"""Which trace the present work belongs to. OpenTelemetry is asked only if the program has imported it."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

_HEADERS = ("traceparent", "tracestate", "baggage")
_TRACEPARENT = re.compile(
    r"(?!ff)[0-9a-f]{2}-((?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(-.*)?"
)

_received = ContextVar[Mapping[str, str]]("received", default=MappingProxyType({}))


@contextmanager
def receiving(header: Callable[[str], Any]) -> Iterator[None]:
    """For the work that a request, a message or a command asks for. `header` looks up one of its own."""
    reset = _received.set({name: value for name in _HEADERS if isinstance(value := header(name), str)})
    try:
        yield
    finally:
        _received.reset(reset)


@contextmanager
def resuming(headers: Mapping[str, str]) -> Iterator[None]:
    """Leave the present trace for that of these headers, or for none."""
    with ExitStack() as stack:
        stack.enter_context(receiving(headers.get))
        if "opentelemetry.propagate" in sys.modules:
            from opentelemetry import context, propagate

            stack.callback(context.detach, context.attach(propagate.extract(headers, context.Context())))
        yield


def received_headers() -> Mapping[str, str]:
    return _received.get()


def trace_headers() -> dict[str, str]:
    """What `resuming` needs to come back to the present trace."""
    headers = dict(_received.get())
    if "opentelemetry.propagate" in sys.modules:
        from opentelemetry import propagate

        propagate.inject(headers)
    return headers


def current_traceparent() -> str | None:
    """Of the active span, or else the one that was received. W3C says to ignore a malformed one."""
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry import trace

        if (span := trace.get_current_span().get_span_context()).is_valid:
            return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"
    given = _TRACEPARENT.fullmatch(_received.get().get("traceparent", "").strip())
    return f"00-{given[1]}" if given else None
