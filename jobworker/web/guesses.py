"""Slows down one who guesses at tokens, and refuses nobody for what another has done."""

import asyncio
import logging
import time

from starlette.requests import Request

from jobworker.client.threads import Threads
from jobworker.web.access import Caller, Tokens

log = logging.getLogger(__name__)

# Past the free ones, each wrong guess adds a step to the pause, up to two seconds.
_FREE, _MOST, _STEP = 5, 13, 0.25
_SECONDS_TO_FORGET_ONE = 10
_MOST_KNOWN = 10_000


class Guesses:
    """All addresses are counted together, since a guesser may have many."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens, self._threads = tokens, Threads("tokens")
        self._wrong, self._counted_at = 0.0, time.monotonic()
        self._known: set[tuple[str, Caller]] = set()

    async def check(self, request: Request, secret: str) -> Caller | None:
        """A right token waits too, once at each address. Else a guesser would not stay for a slow answer."""
        address = request.client.host if request.client else ""
        caller = await self._threads.run(self._tokens.by_secret, secret)
        if (address, caller) not in self._known:
            await asyncio.sleep(self._pause(address, is_wrong=not caller))
        if caller:
            if len(self._known) >= _MOST_KNOWN:
                self._known.pop()
            self._known.add((address, caller))
        return caller

    def _pause(self, address: str, *, is_wrong: bool) -> float:
        now = time.monotonic()
        before = max(self._wrong - (now - self._counted_at) / _SECONDS_TO_FORGET_ONE, 0)
        self._wrong, self._counted_at = min(before + is_wrong, _MOST), now
        if before <= _FREE < self._wrong:
            log.warning("wrong tokens keep coming, the last from %s, so new callers are slowed", address)
        return max(self._wrong - _FREE, 0) * _STEP
