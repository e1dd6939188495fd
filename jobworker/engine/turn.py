"""A turn at a lane: a lease that is renewed for as long as the worker lives."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Protocol, Self

import backoff

from jobworker.config import Config
from jobworker.engine.call_counter import CallCounter
from jobworker.engine.circuit_breaker import CallLog
from jobworker.errors import JobworkerError, StoreUnavailable
from jobworker.store import Store

log = logging.getLogger(__name__)

# A busy lane hands its thread back after this many seconds, so that even one thread serves every lane.
TURN_LENGTH = 2.0


class TurnOver(JobworkerError):
    """The call was not made, since the turn may start no more of them."""


INTERRUPTIONS = (TurnOver, StoreUnavailable)
"""Raised before a call is made. They say nothing of the job or the service."""


class Flag(Protocol):
    def set(self) -> None: ...

    def is_set(self) -> bool: ...


class Turn:
    def __init__(self, store: Store, lease: str, config: Config, stopping: Flag) -> None:
        self.lease = lease
        self.calls = CallLog(config)
        self.counter = CallCounter()
        self.arms_the_next = True
        self.leftover_wait = 0.0
        """The seconds after which what it has claimed and not committed is due again."""
        self._store, self._duration, self._stopping = store, config.lease, stopping
        self._began = time.monotonic()
        self._good_until = self._began + self._duration
        self._halted = False
        self._calls_began: dict[threading.Thread, float] = {}
        self._given_up: set[threading.Thread] = set()
        self._done = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._renew, name=f"lease-{self.lease}", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.halt()  # If it ends in an error, nobody would commit further calls.
        self._done.set()

    @property
    def over(self) -> bool:
        return self._halted or self._stopping.is_set() or self.lapsed

    @property
    def lapsed(self) -> bool:
        """Judged by our own clock, so that a worker that was frozen knows it without asking Redis."""
        return time.monotonic() >= self._good_until

    @property
    def age(self) -> float:
        return time.monotonic() - self._began

    @property
    def may_claim(self) -> bool:
        return not self.over and self.age < TURN_LENGTH

    def end(self) -> None:
        """Give the lease up, and report the calls. After an error the lease expires instead."""
        calls, counts = self.calls.take_report(), self.counter.take()
        self.insist(
            lambda: self._store.lanes.end_turn(
                self.lease, again=self.arms_the_next, wait=self.leftover_wait, calls=calls, counts=counts
            )
        )

    def halt(self) -> None:
        """Start no more calls."""
        self._halted = True

    def begin_call(self) -> None:
        """Raises `TurnOver` unless this thread may make a call now."""
        thread = threading.current_thread()
        if self.over or thread in self._given_up:
            self.calls_done()
            raise TurnOver("the turn is over")
        self._calls_began[thread] = time.monotonic()

    def calls_done(self) -> None:
        """This thread has no call in flight."""
        self._calls_began.pop(threading.current_thread(), None)

    @property
    def longest_call(self) -> float:
        """For how long the oldest call in flight has been so, not counting its wait for the rate limit."""
        now = time.monotonic()
        return now - min(self._calls_began.copy().values(), default=now)

    def give_up_on_calls(self, older_than: float) -> list[threading.Thread]:
        """The threads whose calls have been in flight for this long. They may make no further call."""
        cutoff = time.monotonic() - older_than
        threads = [thread for thread, began in self._calls_began.copy().items() if began < cutoff]
        for thread in threads:
            self._given_up.add(thread)
            self._calls_began.pop(thread, None)
        return threads

    @property
    def given_up(self) -> bool:
        """Whether the turn has given up on this thread."""
        return threading.current_thread() in self._given_up

    def insist(self, write: Callable[[], object]) -> None:
        """Ride out a restart of Redis: what a service has just told us may be dear to learn again."""
        backoff.on_exception(
            backoff.constant,
            StoreUnavailable,
            interval=0.5,
            max_time=self._duration,
            giveup=lambda _: self._stopping.is_set(),
            logger=None,
        )(write)()

    def _renew(self) -> None:
        while not self._done.wait(self._duration / 4):
            asked = time.monotonic()
            try:
                if not self._store.lanes.renew(self.lease, self._duration):
                    self._good_until = asked
                    return
                self._good_until = asked + self._duration
            except JobworkerError as error:
                log.warning("could not renew the lease %s: %s", self.lease, error)


class Runner(Protocol):
    """Does one lane's work."""

    def run(self, turn: Turn) -> None: ...

    def close(self) -> None: ...
