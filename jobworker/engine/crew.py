"""Runs a turn's steps side by side, on as few threads as keep up."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Generic, TypeVar

# Threads that only compete for the interpreter make each call dearer, so there are just enough of them
# to get through the waiting steps in about this long.
_PACE = 0.05
_GLANCE = 0.02

StepT = TypeVar("StepT")
ResultT = TypeVar("ResultT")


class Crew(Generic[StepT, ResultT]):
    """Used by one thread, the turn's. `take` runs in others, and does not raise."""

    def __init__(self, threads: Executor, most: int, take: Callable[[StepT], Iterable[ResultT]]) -> None:
        self._threads, self._most, self._take = threads, most, take
        self._waiting: deque[tuple[float, StepT]] = deque()
        """Each with when it was added."""
        self._results: list[ResultT] = []
        self._running = 0
        self._hands = 0
        self._finished = 0
        self._quickest = math.inf
        self._changed = threading.Condition()

    @property
    def load(self) -> int:
        """How many steps wait or run."""
        with self._changed:
            return len(self._waiting) + self._running

    @property
    def busy(self) -> bool:
        with self._changed:
            return bool(self._waiting or self._running or self._results)

    def add(self, steps: Iterable[StepT]) -> None:
        with self._changed:
            now = time.monotonic()
            self._waiting.extend((now, step) for step in steps)
            # The quickest step shows the service's own delay, without the waits for the interpreter.
            step_time = self._quickest if self._finished else 0
            self._hire(math.ceil(len(self._waiting) * step_time / _PACE) or 1)

    def shed(self, patience: float) -> bool:
        """Drop the steps that have waited this long for a thread. Returns whether there were any."""
        with self._changed:
            before, cutoff = len(self._waiting), time.monotonic() - patience
            while self._waiting and self._waiting[0][0] < cutoff:
                self._waiting.popleft()
            return len(self._waiting) < before

    def collect(self, timeout: float) -> list[ResultT]:
        """What the steps have given, once all are done or `timeout` has passed."""
        until = time.monotonic() + timeout
        with self._changed:
            while self._hands and (left := until - time.monotonic()) > 0:
                finished, cpu = self._finished, time.process_time()
                self._changed.wait(min(left, _GLANCE))
                done = self._finished - finished
                behind = len(self._waiting) * _GLANCE > done * 4 * _PACE
                if behind and (not done or time.process_time() - cpu < _GLANCE / 4):
                    self._hire(2 * self._hands)
            results, self._results = self._results, []
        return results

    def _hire(self, wanted: int) -> None:
        idle = self._hands - self._running
        for _ in range(min(wanted - idle, len(self._waiting) - idle, self._most - self._hands)):
            self._hands += 1
            self._threads.submit(self._work)

    def _work(self) -> None:
        with self._changed:
            while self._waiting:
                _, step = self._waiting.popleft()
                self._running += 1
                began = time.monotonic()
                self._changed.release()
                try:
                    results = self._take(step)
                finally:
                    self._changed.acquire()
                self._running -= 1
                self._results += results
                self._finished += 1
                self._quickest = min(self._quickest, time.monotonic() - began)
            self._hands -= 1
            if not self._hands:
                self._changed.notify()
