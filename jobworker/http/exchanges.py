"""Calls that belong together, written so that one thread can carry many such series at once."""

from collections.abc import Callable, Generator, Mapping
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

import backoff

from jobworker.errors import NoAnswer, Unavailable

_FIRST_PAUSE = 0.1

T = TypeVar("T")
P = ParamSpec("P")


@dataclass(slots=True, repr=False)
class HttpRequest:
    """The arguments of `Http.request`."""

    method: str
    path: str = ""
    _: KW_ONLY
    params: Mapping[str, str | int] | None = None
    json: Any = None
    body: bytes | str | None = None
    headers: Mapping[str, str] | None = None
    keep_last: int | None = None


Exchange: TypeAlias = Generator[HttpRequest | float, Any, T]
"""Has `reply = yield HttpRequest(...)` in place of `http.request(...)`, and `yield seconds` for a sleep."""

tries: ContextVar[int] = ContextVar("tries", default=3)
"""How often `retried` makes a call."""


def _is_no_blip(error: Exception) -> bool:
    return isinstance(error, NoAnswer) or getattr(error, "retry_after", None) is not None


retried = backoff.on_exception(
    backoff.expo, Unavailable, max_tries=tries.get, factor=_FIRST_PAUSE, giveup=_is_no_blip, logger=None
)
"""Decorates a call that is safe to repeat, to ride out a blip. Longer waits are the engine's."""


def retried_exchange(function: Callable[P, Exchange[T]]) -> Callable[P, Exchange[T]]:
    """`retried` for an exchange, whose pauses must not hold up the thread."""

    @wraps(function)
    def exchange(*args: P.args, **kwargs: P.kwargs) -> Exchange[T]:
        for failures in range(tries.get() - 1):
            try:
                return (yield from function(*args, **kwargs))
            except Unavailable as error:
                if _is_no_blip(error):
                    raise
            yield backoff.full_jitter(_FIRST_PAUSE * 2**failures)
        return (yield from function(*args, **kwargs))

    return exchange
