"""Makes a run's outputs fit to store: plain JSON, without secrets, and within a size.

A value that would have to be cut or masked is left out whole, since the rest could be taken for it.
"""

import math
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from jobworker.backends.outputs import unavailable
from jobworker.job import UNAVAILABLE, Json
from jobworker.redaction import excerpt, holds_secret

MAX_OUTPUT_BYTES = 1024 * 1024
_REASON_CHARACTERS = 4000
_DEEPEST = 100
_TOO_LARGE = "a job's outputs may be at most 1 MiB. Have the run write it to a file, and return the path"
_SECRET = "it holds one of the workers' secrets, which are never stored. Leave the secret out of it"
_LISTS = list, tuple
_CONTAINERS = dict, *_LISTS, Mapping  # The abstract one is by far the slowest to check.
_encode = msgspec.json.Encoder().encode

T = TypeVar("T")


def fit_outputs(outputs: Mapping[str, Any]) -> str:
    """Past the limit, the values that come first are kept, and `truncated` is set."""
    copier = _Copier()
    fitted = copier.copy_if_it_fits(outputs, 0)
    return _encode({"truncated": True} | fitted if copier.truncated else fitted).decode()


class _TooLarge(Exception):
    pass


class _Copier:
    """It gives up on a value at the limit, however much of it is left to read."""

    def __init__(self) -> None:
        self._room = MAX_OUTPUT_BYTES
        self.truncated = False

    def copy_if_it_fits(self, value: Any, depth: int) -> Any:
        room = self._room
        try:
            return self._copy(value, depth)
        except _TooLarge:
            self._room, self.truncated = room, True
            return self._count(unavailable(_TOO_LARGE))

    def _copy(self, value: Any, depth: int) -> Any:
        """Any value that JSON lacks becomes its text, such as "nan", which every reader of JSON takes."""
        if isinstance(value, str):
            return self._text(value)
        if value is None or isinstance(value, bool):
            return self._count(value)
        if isinstance(value, int):
            return self._count(unavailable(_SECRET) if holds_secret(str(value)) else int(value))
        if isinstance(value, float) and math.isfinite(value):
            return self._count(float(value))
        if not isinstance(value, _CONTAINERS):
            return self._text(value)
        if depth == _DEEPEST:
            return self._count(unavailable("it is nested too deeply"))
        self._use(1 + len(value))
        if isinstance(value, _LISTS):
            # A list is kept whole or not at all, so one whose texts cannot fit is not worth copying.
            if sum([len(item) for item in value if type(item) is str]) > self._room:
                raise _TooLarge
            return [self._copy(item, depth + 1) for item in value]
        return dict([self._entry(key, item, depth + 1) for key, item in value.items()])

    def _entry(self, key: Any, item: Any, depth: int) -> tuple[str, Any]:
        self._use(1)
        if not isinstance(name := self._text(key), str):
            return UNAVAILABLE, name[UNAVAILABLE]
        if name == UNAVAILABLE and isinstance(item, str):  # A reason is for people, so it may be masked.
            return name, self._count(excerpt(item, _REASON_CHARACTERS))
        return name, self.copy_if_it_fits(item, depth)

    def _text(self, value: Any) -> str | Json:
        """The value as text, or what stands in for it. It is counted first, as secrets are slow to find."""
        try:
            text = self._count(str(value))
        except UnicodeEncodeError:
            return self._count(unavailable("it is not valid Unicode. Encode it, as with base64"))
        return self._count(unavailable(_SECRET)) if holds_secret(text) else text

    def _count(self, value: T) -> T:
        self._use(len(_encode(value)))
        return value

    def _use(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise _TooLarge
