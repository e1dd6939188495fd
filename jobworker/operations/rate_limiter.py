"""Keeps a connection's calls, over the whole fleet, to its rate limit."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar

from jobworker.forks import Lock, PerProcess
from jobworker.http import Gate
from jobworker.store import Store

# Permits are reserved for this many seconds at once, so a high limit does not cost a trip to Redis for each
# call. It is also how late a permit may be used, which bounds how far calls can bunch up.
_RESERVATION = 0.02
# A waiting call learns this soon that its turn is over.
_LONGEST_WAIT = 0.5

call_check: ContextVar[Callable[[], None]] = ContextVar("call_check", default=lambda: None)
"""Raises an error if this thread may make no more calls, as when its turn is over."""


class RateGate(Gate):
    """Waits for a permit of each in turn. Put shared limits last, or their permits expire during the wait."""

    def __init__(self, store: Store, rates: Mapping[str, float]) -> None:
        self._limiters = [RateLimiter(store, name, rate) for name, rate in rates.items()]

    def waits(self) -> Iterator[float]:
        check = call_check.get()
        check()  # A turn that is over must take no permit from the others.
        for limiter in self._limiters:
            permit = limiter.next_permit()
            while (left := permit - time.monotonic()) > 0:
                check()
                yield min(left, _LONGEST_WAIT)
            check()


class RateLimiter:
    """A permit is the time at which one call may be made."""

    def __init__(self, store: Store, name: str, rate: float) -> None:
        """`name` is a connection's or a limit's."""
        self._store, self._name, self._gap = store, name, 1 / rate
        self._permits_at_once = max(1, min(int(rate * _RESERVATION), 100))
        self._permits: PerProcess[deque[float]] = PerProcess(deque)
        self._lock = Lock()

    def next_permit(self) -> float:
        with self._lock:
            permits = self._permits.get()
            if permits and permits[-1] < time.monotonic() - _RESERVATION:
                permits.clear()
            if not permits:
                wait = self._store.lanes.reserve_calls(self._name, self._permits_at_once * self._gap)
                start = time.monotonic() + wait
                permits.extend(start + number * self._gap for number in range(self._permits_at_once))
            return permits.popleft()
