"""Runs the Lua scripts, through which every read and every change goes."""

import hashlib
import inspect
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, wraps
from typing import Annotated, Any, NamedTuple, TypeVar, cast, get_origin

import msgspec
from redis import Redis, RedisError
from redis.exceptions import NoScriptError

from jobworker.errors import InvalidOption
from jobworker.store import source
from jobworker.store.asking import asking
from jobworker.store.failures import OlderFormat, explain
from jobworker.store.schema import LaneKind
from jobworker.store.server import refuse_if_old

log = logging.getLogger(__name__)

T = TypeVar("T")
MethodT = TypeVar("MethodT", bound=Callable[..., Any])


class Text(bytes):
    """A spec, a record or the like, which travels beside a script's JSON and so is never escaped."""


Seconds = Annotated[float, "A script gets it in milliseconds."]


class Call(NamedTuple):
    path: str
    access: source.Access
    args: dict[str, Any]
    result_type: Any


class Wake(msgspec.Struct, frozen=True):
    """A task to send: the next turn of a connection's or a sink's lane."""

    kind: LaneKind
    name: str
    token: str
    countdown_ms: int = 0


class Listener(NamedTuple):
    """A turn that this process's scripts tell of new work, in place of a wake-up."""

    lease: str
    has_work: threading.Event


class _Fault(msgspec.Struct):
    """An error that a script caught for one job or lane, and went on."""

    subject: str
    error: str


class _Reply(msgspec.Struct):
    result: msgspec.Raw = msgspec.Raw()
    wakes: list[Wake] = []
    nudged: list[str] = []
    faults: list[_Fault] = []


_decode_reply = msgspec.json.Decoder(_Reply).decode


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def in_batches(items: Sequence[T], most: int) -> Iterator[Sequence[T]]:
    """Redis serves nobody else while a script runs, so a long list takes several."""
    return (items[start : start + most] for start in range(0, len(items), most))


def in_weighed_batches(
    items: Sequence[T], most: int, most_bytes: int, weigh: Callable[[T], int]
) -> Iterator[Sequence[T]]:
    start = size = 0
    for end, item in enumerate(items, 1):
        size += weigh(item)
        if end - start == most or size >= most_bytes or end == len(items):
            yield items[start:end]
            start, size = end, 0


class Scripts:
    """`migrate` is called whenever a script meets an older format, as it may after any restore."""

    def __init__(
        self,
        redis: Redis,
        namespace: str,
        wake: Callable[[Sequence[Wake]], None],
        clock: Callable[[], int] | None = None,
        migrate: Callable[["Scripts"], None] | None = None,
    ) -> None:
        self.redis = redis
        self.prefix = f"jobworker:{namespace}:"
        self._wake, self._clock, self._migrate = wake, clock, migrate
        self._digests: dict[str, bytes] = {}
        self.listeners: dict[str, Listener] = {}
        """By lane."""

    def run(self, script: Call) -> Any:
        try:
            return self._run_once(script)
        except OlderFormat:
            if not self._migrate:
                raise
        self._migrate(self)
        return self._run_once(script)

    def _run_once(self, script: Call) -> Any:
        locate = partial(source.locate, script.path, script.access)
        try:
            head, *texts = self._evaluate(script)
        except RedisError as error:
            raise explain(error, self.redis, self.prefix, locate) from None
        reply = _decode_reply(head)
        for fault in reply.faults:
            log.error("%s is set aside: %s", fault.subject, locate(fault.error))
        for lane in reply.nudged:
            if listener := self.listeners.get(lane):
                listener.has_work.set()
        if reply.wakes:
            self._wake(reply.wakes)
        return msgspec.json.decode(
            reply.result or _empty(script.result_type),
            type=script.result_type,
            dec_hook=lambda _, number: Text(texts[number - 1]),
        )

    def _evaluate(self, script: Call) -> Any:
        """redis-py's own `Script` does the same, but makes two imports and two slow type checks each time."""
        if script.path not in self._digests:
            if not self._digests:
                refuse_if_old(self.redis, self.prefix)
            text = source.assemble(script.path, script.access).encode()
            self._digests[script.path] = hashlib.sha1(text, usedforsecurity=False).hexdigest().encode()
        command: list[Any] = [self._digests[script.path], b"1", self.prefix, *self._arguments(script)]
        try:
            return self.redis.evalsha(*command)
        except NoScriptError:
            self.redis.script_load(source.assemble(script.path, script.access))
            return self.redis.evalsha(*command)

    def _arguments(self, script: Call) -> list[bytes]:
        arguments = [b""]

        def number_of(text: Text) -> int:
            arguments.append(text)
            return len(arguments)

        named = script.args | {"test_time_us": 1000 * self._clock()} if self._clock else script.args
        if script.access != "read" and (asked := asking.get()):
            named = {**named, "asked": asked}
        if script.access != "read" and self.listeners:
            named = {**named, "listening": {lane: each.lease for lane, each in self.listeners.copy().items()}}
        try:
            arguments[0] = msgspec.json.encode(named, enc_hook=number_of)
        except UnicodeError as error:
            raise InvalidOption(f"{error.args[1]!r} is not valid Unicode text") from None
        return arguments


class Subject:
    """A part of the store. Its methods that are marked with `script` are written in Lua."""

    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts


def script(path: str, access: source.Access = "write") -> Callable[[MethodT], MethodT]:
    """Has the file `lua/<path>.lua` stand in for a method's body.

    The parameters are the script's `args`, and its result is read as the return type. An argument that is
    `None` is left out, since Lua would take JSON's null for true.
    """

    def decorate(method: MethodT) -> MethodT:
        signature = inspect.signature(method)
        _, *parameters = signature.parameters.values()
        names = [each.name for each in parameters]
        defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        durations = {each.name for each in parameters if each.annotation in (Seconds, Seconds | None)}

        @wraps(method)
        def run(self: Subject, /, *positional: Any, **keywords: Any) -> Any:
            method(self, *positional, **keywords)  # It does nothing but refuse arguments that do not fit.
            given = defaults | dict(zip(names, positional, strict=False)) | keywords
            args = {
                name: milliseconds(value) if name in durations else value
                for name, value in given.items()
                if value is not None
            }
            return self._scripts.run(Call(path, access, args, signature.return_annotation))

        return cast(MethodT, run)

    return decorate


@cache
def _empty(kind: Any) -> bytes:
    """A reply leaves out an empty result. This is the JSON that stands for one."""
    is_struct = isinstance(kind, type) and issubclass(kind, msgspec.Struct)
    return b"[]" if get_origin(kind) is list else b"{}" if is_struct else b"null"
