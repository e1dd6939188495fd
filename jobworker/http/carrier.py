"""Carries many exchanges on one thread."""

import heapq
import itertools
import math
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING, TypeAlias, TypeVar

if TYPE_CHECKING:
    from jobworker.http.transport.multi import Inbox, Multi
    from jobworker.http.transport.transfer import Transfer

CALLS_AT_ONCE = 256

T = TypeVar("T")

Steps: TypeAlias = Generator["tuple[Multi, Transfer] | float", None, T]
"""Yields what it waits for: a transfer's end, or seconds."""


def carry(all_steps: Iterable[Steps[T]]) -> Iterator[T]:
    """Gives what each returns, as soon as it does."""
    unbegun, order = iter(all_steps), itertools.count()
    ready: deque[Steps[T]] = deque()
    sleeping: list[tuple[float, int, Steps[T]]] = []
    moving: dict[Transfer, Steps[T]] = {}
    inbox: Inbox | None = None
    try:
        while True:
            ready += itertools.islice(unbegun, CALLS_AT_ONCE - len(ready) - len(sleeping) - len(moving))
            if not (ready or sleeping or moving):
                return
            if not ready:
                until = sleeping[0][0] if sleeping else math.inf
                if inbox and moving:
                    inbox.multi.wait(inbox, until)
                    while inbox.ended:
                        ready.append(moving.pop(inbox.ended.popleft()))
                else:
                    time.sleep(max(until - time.monotonic(), 0))
                while sleeping and sleeping[0][0] <= time.monotonic():
                    ready.append(heapq.heappop(sleeping)[2])
            while ready:
                steps = ready.popleft()
                try:
                    step = next(steps)
                except StopIteration as end:
                    yield end.value
                    continue
                if not isinstance(step, tuple):
                    heapq.heappush(sleeping, (time.monotonic() + step, next(order), steps))
                    continue
                if not inbox:  # A thread can wait on only one multi handle, and any can make any call.
                    inbox = step[0].new_inbox()
                moving[step[1]] = steps
                inbox.multi.start(step[1], inbox)
    finally:
        if inbox and moving:
            inbox.multi.drop(moving)
