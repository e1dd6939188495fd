"""Looks a host's name up, within a deadline.

libcurl could do that, but it cannot be closed while one of its lookups hangs.
"""

import socket
import threading
import time
from collections.abc import Generator
from concurrent.futures import Future
from ipaddress import ip_address

_GOOD_FOR = 30.0
_FIRST_LOOK, _SLOWEST_LOOK = 0.001, 0.05


class Lookup:
    def __init__(self, host: str) -> None:
        self._answer, self._good_until = Future[str](), 0.0
        self._name: str | None = None
        try:
            ip_address(host.strip("[]"))
        except ValueError:
            self._name = host

    def addresses(self, deadline: float) -> Generator[float, None, str]:
        """Yields the seconds to wait. The result is as libcurl takes it, and empty for a bare address."""
        if not self._name:
            return ""
        if time.monotonic() >= self._good_until:
            answer = Future[str]()
            threading.Thread(target=self._look_up, args=(answer,), name="lookup", daemon=True).start()
            self._answer, self._good_until = answer, time.monotonic() + _GOOD_FOR
        answer, pause = self._answer, _FIRST_LOOK
        while not answer.done():
            if time.monotonic() >= deadline:
                raise TimeoutError("the lookup of its name timed out")
            yield pause
            pause = min(2 * pause, _SLOWEST_LOOK)
        return answer.result()

    def forget(self) -> None:
        self._good_until = 0.0

    def _look_up(self, answer: Future[str]) -> None:
        try:
            found = [str(each[4][0]) for each in socket.getaddrinfo(self._name, 0, type=socket.SOCK_STREAM)]
            answer.set_result(",".join(f"[{each}]" if ":" in each else each for each in found))
        except Exception as error:
            answer.set_exception(error)
