"""Carries many exchanges on one thread."""

import heapq
import itertools
import math
import time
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
    """Gives what each returns, as soon as it does.

    Those that have begun go first. If each blocks, as for a token that does not come, the first must be able
    to fail before all the others have had their wait.
    """
    unbegun, order = iter(all_steps), itertools.count()
    sleeping: list[tuple[float, int, Steps[T]]] = []
    moving: dict[Transfer, Steps[T]] = {}
    inbox: Inbox | None = None
    try:
        while True:
            until = sleeping[0][0] if sleeping else math.inf
            if inbox and inbox.ended:
                steps = moving.pop(inbox.ended.popleft())
            elif sleeping and until <= time.monotonic():
                steps = heapq.heappop(sleeping)[2]
            elif len(sleeping) + len(moving) < CALLS_AT_ONCE and (new := next(unbegun, None)):
                steps = new
            elif inbox and moving:
                inbox.multi.wait(inbox, until)
                continue
            elif sleeping:
                time.sleep(max(until - time.monotonic(), 0))
                continue
            else:
                return
            try:
                step = next(steps)
            except StopIteration as end:
                yield end.value
                continue
            if isinstance(step, tuple):
                multi, transfer = step
                # A thread can wait on only one multi handle, and any can make any call.
                inbox = inbox or multi.new_inbox()
                moving[transfer] = steps
                inbox.multi.start(transfer, inbox)
            else:
                heapq.heappush(sleeping, (time.monotonic() + step, next(order), steps))
    finally:
        if inbox and moving:
            inbox.multi.drop(moving)
