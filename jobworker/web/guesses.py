"""Slows down one who guesses at tokens, however many connections they open."""

import asyncio
import logging
import time
from hashlib import sha256

from starlette.requests import Request

from jobworker.client.threads import Threads
from jobworker.web.access import Caller, Tokens
from jobworker.web.problems import Problem

log = logging.getLogger(__name__)

# Past the free ones, each wrong guess adds a step to the pause, up to two seconds.
_FREE, _MOST, _STEP = 5, 13, 0.25
_SECONDS_TO_FORGET_ONE = 10
_LONGEST_WAIT = 30
_MOST_ANSWERED = 10_000


class Guesses:
    """All addresses are counted together, since a guesser may have many. Each waits in its own line."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens, self._threads = tokens, Threads("tokens")
        self._wrong, self._counted_at = 0.0, time.monotonic()
        self._answered: set[tuple[str, bytes]] = set()
        self._line_ends: dict[str, float] = {}

    async def check(self, request: Request, secret: str) -> Caller | None:
        """A right token waits too, or a guesser would not stay for a slow answer.

        A token that an address has had its answer to is no guess, so a program with an old one fills no line.
        """
        address = request.client.host if request.client else ""
        find = self._tokens.by_secret
        caller = await self._threads.run(find, secret) if self._tokens.may_block else find(secret)
        asked = address, sha256(secret.encode(errors="replace")).digest()
        if asked not in self._answered:
            await asyncio.sleep(self._join_line(address, is_wrong=not caller))
            if len(self._answered) >= _MOST_ANSWERED:
                self._answered.pop()
            self._answered.add(asked)
        return caller

    def _join_line(self, address: str, *, is_wrong: bool) -> float:
        """Returns how long it is until the answer."""
        now = time.monotonic()
        self._line_ends = {other: end for other, end in self._line_ends.items() if end > now}
        ahead = self._line_ends.get(address, now) - now
        if ahead >= _LONGEST_WAIT:
            retry = {"Retry-After": str(_LONGEST_WAIT)}
            raise Problem(429, "Too many wrong tokens come from this address. Try again later.", retry)
        wait = ahead + self._pause(address, is_wrong=is_wrong)
        self._line_ends[address] = now + wait
        return wait

    def _pause(self, address: str, *, is_wrong: bool) -> float:
        now = time.monotonic()
        before = max(self._wrong - (now - self._counted_at) / _SECONDS_TO_FORGET_ONE, 0)
        self._wrong, self._counted_at = min(before + is_wrong, _MOST), now
        if before <= _FREE < self._wrong:
            log.warning("wrong tokens keep coming, the last from %s, so new callers are slowed", address)
        return max(self._wrong - _FREE, 0) * _STEP
