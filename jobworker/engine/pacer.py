"""Keeps a connection's calls, over the whole fleet, to its rate limit."""

import threading
import time
from collections import deque

from jobworker.engine.turn import current_turn
from jobworker.store import Store

# Slots are reserved this far ahead, so a high limit does not cost a trip to Redis for each call.
# It is also how late a slot may be used, which bounds how far calls can bunch up.
_STRETCH = 0.02


class Pacer:
    def __init__(self, store: Store, connection: str, rate: float) -> None:
        self._store, self._connection, self._gap = store, connection, 1 / rate
        self._slots_a_stretch = max(1, min(int(rate * _STRETCH), 100))
        self._slots: deque[float] = deque()
        self._lock = threading.Lock()

    def wait(self) -> None:
        """Return when a call may be made. Within a turn, raise `TurnOver` if it no longer may."""
        turn = current_turn.get()
        pause = turn.wait_to_call if turn else time.sleep
        pause(0)  # a turn that is over takes no slot from the others
        pause(max(self._next_slot() - time.monotonic(), 0))

    def _next_slot(self) -> float:
        with self._lock:
            if self._slots and self._slots[-1] < time.monotonic() - _STRETCH:
                self._slots.clear()
            if not self._slots:
                wait = self._store.lanes.reserve_calls(self._connection, self._slots_a_stretch * self._gap)
                start = time.monotonic() + wait
                self._slots.extend(start + slot * self._gap for slot in range(self._slots_a_stretch))
            return self._slots.popleft()
