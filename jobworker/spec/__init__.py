"""Turns a spec into the JSON that is stored, or says why it cannot be."""

import hashlib
import json
import math
from typing import Any

import msgspec

from jobworker.errors import InvalidSpec

MAX_SPEC_BYTES = 1024 * 1024
MAX_SPEC_DEPTH = 64

_SEQUENCES = (list, tuple)
_TOO_LARGE = "the spec is over 1 MiB. Keep large data in storage, and pass its path"


class _Unfit(Exception):
    """Collects the path to the value on its way up, so that a good spec pays nothing for it."""

    def __init__(self, problem: str) -> None:
        self.problem, self.path = problem, ""


def encode_spec(spec: object) -> bytes:
    """The spec as JSON that reads back equal."""
    if not isinstance(spec, dict):
        raise InvalidSpec(f"a spec is a JSON object (a dict), not {type(spec).__name__}")
    try:
        _measure(spec, 1, MAX_SPEC_BYTES)
    except _Unfit as unfit:
        raise InvalidSpec(f"spec{unfit.path} {unfit.problem}") from None
    try:
        text = msgspec.json.encode(spec, enc_hook=_plain)
    except ValueError as error:  # half a surrogate pair, or a number of thousands of digits
        raise InvalidSpec(f"the spec cannot be written as JSON: {error}") from None
    if len(text) > MAX_SPEC_BYTES:
        raise InvalidSpec(_TOO_LARGE)
    return text


def digest_of(text: bytes) -> str:
    """Equal for specs that differ only in the order of their keys."""
    return hashlib.sha256(json.dumps(json.loads(text), sort_keys=True).encode()).hexdigest()[:32]


def _measure(value: Any, depth: int, room: int) -> int:
    """Check a value other than text, and return `room` less a lower bound of its size.

    Stopping when room runs out keeps this quick where one list is referred to a billion times.
    """
    named = isinstance(value, dict)
    if not (named or isinstance(value, _SEQUENCES)):
        if isinstance(value, float):
            if not math.isfinite(value):
                raise _Unfit(f"is {value}, which JSON cannot hold")
        elif not (value is None or isinstance(value, int)):
            raise _Unfit(f"is a {type(value).__name__}, which JSON cannot hold. Write it as text or a number")
        return room - 1
    if depth > MAX_SPEC_DEPTH:
        raise InvalidSpec(f"the spec is over {MAX_SPEC_DEPTH} levels deep, or contains itself. Flatten it")

    for key, item in value.items() if named else enumerate(value):
        if named and not isinstance(key, str):
            raise _Unfit(f"has the key {key!r}, but JSON's keys are text. Quote it")
        try:
            room = room - len(item) - 3 if isinstance(item, str) else _measure(item, depth + 1, room - 1)
        except _Unfit as unfit:
            unfit.path = (f".{key}" if named else f"[{key}]") + unfit.path
            raise
        if room < 0:
            raise InvalidSpec(_TOO_LARGE)
    return room


def _plain(value: object) -> object:
    """Subclasses of JSON's own types, such as NumPy's floats."""
    return next(kind(value) for kind in (str, int, float) if isinstance(value, kind))
