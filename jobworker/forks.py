"""Gives each process its own sockets, locks and threads, so that an object made before a fork works after it.

It goes by the process id, since uWSGI forks from C and does not run `os.register_at_fork` hooks.
"""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A value that each process makes for itself, at its first use.

    A parent's value is kept and never touched: closing it could shut down a socket that the parent still
    uses. No lock guards `make`, since a fork could leave that lock held. Threads that race may each call it,
    and all get the same one of the results.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._by_pid: dict[int, T] = {}

    def get(self) -> T:
        pid = os.getpid()
        if pid not in self._by_pid:
            self._by_pid.setdefault(pid, self._make())
        return self._by_pid[pid]

    def peek(self) -> T | None:
        """The value, if this process has made one. Only such a value may be closed."""
        return self._by_pid.get(os.getpid())


class Lock:
    """A `threading.Lock` that is free in a forked child, whichever thread held it in the parent."""

    def __init__(self) -> None:
        # The name is looked up late, since a gevent worker replaces it after the fork.
        self._lock = PerProcess(lambda: threading.Lock())

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        return self._lock.get().acquire(blocking, timeout)

    def locked(self) -> bool:
        return self._lock.get().locked()

    def release(self) -> None:
        self._lock.get().release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()
