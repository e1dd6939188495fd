"""Runs a turn's calls side by side."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, Protocol, Self, TypeVar


class Groupable(Protocol):
    @property
    def group(self) -> object:
        """Calls that have the same one can share a thread. With `None`, a call needs its own."""


CallT = TypeVar("CallT", bound=Groupable)
ResultT = TypeVar("ResultT")


class Executor(Generic[CallT, ResultT]):
    """Used by one thread, the turn's. `run` is called in others, and gives each call's results as it ends.

    They are daemon threads, unlike those of a `ThreadPoolExecutor`, so that a plugin's call that never
    returns cannot keep the worker from exiting.

    A thread that takes calls starts one more if others still wait, and ends when none does. So quick calls
    take turns on a few threads, and slow ones get one each.
    """

    def __init__(
        self,
        name: str,
        most_calls: int,
        run: Callable[[Sequence[CallT]], Iterable[tuple[CallT, Iterable[ResultT]]]],
    ) -> None:
        self._name, self._run = name, run
        self._waiting: deque[tuple[float, CallT]] = deque()
        """Each call with the time at which it was added."""
        self._running: dict[threading.Thread, set[CallT]] = {}
        self._most_calls = self._room = most_calls
        self._results: list[ResultT] = []
        self._starting = False
        self._lock = threading.Lock()
        self._is_idle = threading.Condition(self._lock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._waiting.clear()

    @property
    def load(self) -> int:
        """How many calls wait or run."""
        with self._lock:
            return len(self._waiting) + self._most_calls - self._room

    @property
    def busy(self) -> bool:
        with self._lock:
            return bool(self._waiting or self._running or self._results)

    def add(self, calls: Iterable[CallT]) -> None:
        with self._lock:
            now = time.monotonic()
            self._waiting.extend((now, call) for call in calls)
        self._start_a_thread()

    def shed(self, patience: float) -> bool:
        """Drop the calls that have waited this long for a thread. Returns whether there were any."""
        with self._lock:
            before, cutoff = len(self._waiting), time.monotonic() - patience
            while self._waiting and self._waiting[0][0] < cutoff:
                self._waiting.popleft()
            return len(self._waiting) < before

    def give_up_on(self, thread: threading.Thread) -> set[CallT]:
        """Stop waiting for this thread, and return its calls. Whatever it gives later is dropped."""
        with self._lock:
            return self._forget(thread)

    def collect(self, timeout: float) -> list[ResultT]:
        """What the calls have given, once all are done or `timeout` has passed."""
        with self._lock:
            self._is_idle.wait_for(lambda: not (self._waiting or self._running), timeout)
            results, self._results = self._results, []
        return results

    def _start_a_thread(self) -> None:
        with self._lock:
            if self._starting or not (self._waiting and self._room):
                return
            self._starting = True
        try:
            threading.Thread(target=self._work, name=self._name, daemon=True).start()
        except RuntimeError:  # The system allows no more threads.
            self._starting = False
            if not self._running:
                raise

    def _work(self) -> None:
        thread = threading.current_thread()
        with self._lock:
            self._starting = False
            calls = self._take(thread)
        while calls:
            self._start_a_thread()
            for call, results in self._run(calls):
                with self._lock:
                    if thread not in self._running:
                        return  # The turn has given up on this thread.
                    self._running[thread].remove(call)
                    self._room += 1
                    self._results += results
            with self._lock:
                self._forget(thread)
                calls = self._take(thread)

    def _take(self, thread: threading.Thread) -> list[CallT]:
        """The next call, and those behind it that can share its thread."""
        calls: list[CallT] = []
        while self._waiting and self._room:
            if calls and (calls[0].group is None or calls[0].group is not self._waiting[0][1].group):
                break
            calls.append(self._waiting.popleft()[1])
            self._room -= 1
        if calls:
            self._running[thread] = set(calls)
        elif not (self._waiting or self._running):
            self._is_idle.notify()
        return calls

    def _forget(self, thread: threading.Thread) -> set[CallT]:
        calls = self._running.pop(thread, set())
        self._room += len(calls)
        return calls
