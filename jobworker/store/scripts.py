"""Runs the Lua scripts, through which every read and every change goes."""

import re
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any, Literal, NamedTuple

import msgspec
from redis import Redis, RedisError
from redis.commands.core import Script
from redis.exceptions import AuthenticationError, OutOfMemoryError
from redis.sentinel import MasterNotFoundError

from jobworker.errors import InvalidOption, JobworkerError, NewerFormat, StoreUnavailable
from jobworker.redaction import redact

LaneKind = Literal["submit", "poll", "stop", "deliver", "resume", "steer"]

_LIBRARY = ("keys", "base", "outbox", "lanes", "jobs", "gates", "slices", "waiters", "attempts")


class Wake(msgspec.Struct, frozen=True):
    """A task to send: the next turn of a connection's or a sink's lane."""

    kind: LaneKind
    name: str
    token: str
    countdown_ms: int = 0


class Answer(NamedTuple):
    result: Any
    texts: list[bytes]
    now: int


class _Head(msgspec.Struct):
    now: int
    result: Any = None
    wakes: list[Wake] = []


_decode_head = msgspec.json.Decoder(_Head).decode


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


class Scripts:
    def __init__(
        self,
        redis: Redis,
        namespace: str,
        wake: Callable[[Wake], None],
        clock: Callable[[], int] | None = None,
    ) -> None:
        self.redis = redis
        self.prefix = f"jobworker:{namespace}:"
        self._wake, self._clock = wake, clock
        self._loaded: dict[str, Script] = {}

    def run(self, script: str, /, *texts: bytes, **arguments: Any) -> Answer:
        """Run `lua/<script>.lua`. An argument of `None` is left out, since JSON's null is true in Lua."""
        if self._clock:
            arguments["test_time_us"] = 1000 * self._clock()
        if script not in self._loaded:
            self._loaded[script] = self.redis.register_script(_source(script))
        try:
            named = msgspec.json.encode(
                {name: value for name, value in arguments.items() if value is not None}
            )
        except UnicodeError as error:
            raise InvalidOption(f"{error.args[1]!r} is not valid Unicode text") from None
        try:
            head, *attached = self._loaded[script](keys=[self.prefix], args=[named, *texts])
        except RedisError as error:
            raise self.explain(error) from None
        answer = _decode_head(head)
        for wake in answer.wakes:
            self._wake(wake)
        return Answer(answer.result, attached, answer.now)

    def explain(self, error: RedisError) -> JobworkerError:
        where = self.redis.connection_pool.connection_kwargs
        place = f"{where['host']}:{where.get('port', 6379)}" if "host" in where else where.get("path")
        redis = f"Redis at {place}" if place else "Redis"
        if "NEWERFORMAT" in str(error):
            stored, known = str(error).partition("NEWERFORMAT")[2].split()[:2]
            return NewerFormat(
                f"{redis} holds {self.prefix}* in format {stored}, and this release reads only up to "
                f"format {known}. Upgrade jobworker here."
            )
        if isinstance(error, OutOfMemoryError):
            return StoreUnavailable(f"{redis} is out of memory. Raise its maxmemory, or lower retention.")
        if isinstance(error, AuthenticationError):
            return StoreUnavailable(f"{redis} refused the password. Check redis_url.")
        cause = redact(str(error)).rstrip(".")
        if isinstance(error, MasterNotFoundError):
            if "AuthenticationError" in cause:
                return StoreUnavailable(
                    "Sentinel refused the password. Check sentinel_password in redis_url."
                )
            # Between the name and the last Sentinel's answer stand pages of connection settings.
            cause = re.sub(r" : <.*> - ", ": ", cause)
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            return StoreUnavailable(
                f"{redis} is not trusted: {cause}. Check the host and ssl_ca_certs in redis_url."
            )
        return StoreUnavailable(
            f"{redis} is not available: {cause}. Check that it runs, and check redis_url."
        )


@cache
def _lua(name: str) -> str:
    return files(__package__).joinpath(f"lua/{name}.lua").read_text(encoding="utf-8")


def _source(script: str) -> str:
    library = "".join(_lua(f"lib/{name}") for name in _LIBRARY)
    return f"{library}local function main()\n{_lua(script)}end\n{_lua('lib/finish')}"
