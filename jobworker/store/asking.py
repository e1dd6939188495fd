"""Who asks for the changes that are being made. Each script that writes is told, and stores it with them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

import msgspec

from jobworker.job import Action

asking = ContextVar[Mapping[str, str]]("asking", default=MappingProxyType({}))
"""What a script gets as `args.asked`: `by`, `action` and `subject`. The engine has none of them."""


@contextmanager
def acting_as(by: str | None, **action: Any) -> Iterator[None]:
    """With the fields of an `Action`, what is changed meanwhile also goes into the audit trail."""
    arguments = {"by": by} if by else {}
    if action:
        entry = Action(request=os.urandom(8).hex(), by=by, **action)
        arguments |= {"action": msgspec.json.encode(entry).decode(), "subject": entry.subject}
    reset = asking.set(arguments)
    try:
        yield
    finally:
        asking.reset(reset)
