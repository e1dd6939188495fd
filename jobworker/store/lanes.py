"""Leases and the rate limit: what keeps a fleet of workers in step."""

import secrets
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from jobworker.store.calls import CallReport
from jobworker.store.scripts import Listener, Seconds, Subject, Wake, script


class Lanes(Subject):
    def begin_turn(self, wake: Wake, duration: float) -> str | None:
        """A lease on the lane, or `None` if the wake-up is stale."""
        lease = f"{wake.kind}:{wake.name}:{secrets.token_hex(8)}"
        return lease if self._begin_turn(lease, wake.token, duration) else None

    @contextmanager
    def listening(self, lease: str) -> Iterator[threading.Event | None]:
        """The event is set when this process gives the lane work. `None` if another turn listens already.

        Nothing is lost if it goes unheard, since the turn's end arms the lane.
        """
        lane, own = lease.rpartition(":")[0], Listener(lease, threading.Event())
        if self._scripts.listeners.setdefault(lane, own) is not own:
            yield None
            return
        try:
            yield own.has_work
        finally:
            del self._scripts.listeners[lane]

    @script("lanes/renew")
    def renew(self, lease: str, duration: Seconds) -> bool:
        """Returns whether the lease is still good."""

    def end_turn(
        self,
        lease: str,
        *,
        again: bool = True,
        wait: float = 0,
        calls: CallReport | None = None,
        counts: Mapping[str, int] | None = None,
    ) -> None:
        """Give the lease up, and with `again` arm the next turn. Its claims are due after `wait`."""
        while self._end_turn(lease, again, wait, calls, counts or None):
            calls = None

    def reserve_calls(self, connection: str, span: float) -> float:
        """Reserve `span` seconds of the connection's rate limit. Returns the seconds until they start."""
        return self._reserve_calls(connection, round(span * 1e6)) / 1e6

    @script("lanes/begin_turn", "new turn")
    def _begin_turn(self, lease: str, token: str, duration: Seconds) -> bool: ...

    @script("lanes/end_turn")
    def _end_turn(
        self,
        lease: str,
        again: bool,
        wait: Seconds,
        calls: CallReport | None = None,
        counts: Mapping[str, int] | None = None,
    ) -> bool:
        """Returns whether claims are left, for another call."""

    @script("lanes/reserve_calls")
    def _reserve_calls(self, connection: str, span_us: int) -> int:
        """Returns the microseconds until the reserved time begins."""
