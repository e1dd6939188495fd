"""Checks what a backend returns before any of it is stored, since a plugin may return anything."""

import json
from collections.abc import Mapping
from typing import Any

from jobworker.backends.base import Found, Run, Status
from jobworker.errors import JobworkerError
from jobworker.job import State
from jobworker.operations.outputs import MAX_OUTPUT_BYTES, fit_outputs
from jobworker.redaction import excerpt
from jobworker.store.outcomes import StoredRun

_MOST_HANDLE_BYTES = 64 * 1024
_MOST_ID_CHARACTERS, _URL_CHARACTERS, _WORD_CHARACTERS = 1000, 2000, 100
_HELD_CHARACTERS, ERROR_CHARACTERS = 500, 4000
_LONGEST_WAIT = 2**32
_STATES = {state.value: state for state in State if state not in (State.QUEUED, State.SUBMITTING)}


class BadAnswer(JobworkerError):
    def __init__(self, what: str, value: Any, wanted: str) -> None:
        super().__init__(f"the backend gave {excerpt(repr(value), 100)} as {what}, which is not {wanted}")


def stored_run(endpoint: str, run: Any) -> tuple[StoredRun, str | None]:
    """The run, and what was wrong with any part that is left out. It exists, so only its id must be good."""
    if not isinstance(run, Run):
        raise BadAnswer("a run", run, "a Run")
    remote_id = "" if run.id is None else str(run.id)
    if not (0 < len(remote_id) <= _MOST_ID_CHARACTERS and remote_id.isprintable()):
        raise BadAnswer("a run's id", run.id, "one short line of text")
    stored, flaw = StoredRun(endpoint, remote_id, _url(run.url)), None
    if run.url is not None and not isinstance(run.url, str):
        flaw = str(BadAnswer("the run's url", run.url, "text"))
    try:
        stored.handle = packed("the run's handle", run.handle or None, _MOST_HANDLE_BYTES)
    except BadAnswer as error:
        flaw = str(error)
    return stored, flaw


def packed(what: str, value: Any, most_bytes: int = MAX_OUTPUT_BYTES) -> str | None:
    """A handle or a memo as the opaque text that passes through Lua."""
    try:
        text = None if value is None else json.dumps(value, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError):
        raise BadAnswer(what, value, "plain JSON") from None
    if len(text or "") > most_bytes:
        raise BadAnswer(what, value, "small enough to store")
    return text


def stored_outputs(outputs: Any) -> str:
    if not isinstance(outputs, Mapping):
        raise BadAnswer("the run's outputs", outputs, "a mapping")
    return fit_outputs(outputs)


def checked_found(found: Any) -> Found | None:
    if not (found is None or isinstance(found, Found)):
        raise BadAnswer("a lookup's result", found, "a Found or None")
    return found


def checked_wait(wait: Any) -> float | None:
    """What `release_run` returns. `True` is no number of seconds, though `cancel` returns it."""
    if wait is None or isinstance(wait, bool):
        return None
    if not isinstance(wait, int | float) or not 0 <= wait <= _LONGEST_WAIT:
        raise BadAnswer("the wait until the next release", wait, "a number of seconds or None")
    return wait


def checked_status(status: Any) -> Status:
    """A copy whose texts are fit to store. Its state must be good; the rest is made into text."""
    if not isinstance(status, Status):
        raise BadAnswer("a status", status, "a Status")
    state = _STATES.get(status.state) if isinstance(status.state, str) else None
    if state is None and status.state is not None:
        if status.state not in (State.QUEUED, State.SUBMITTING):
            raise BadAnswer("a run's state", status.state, "a State or None")
        state = State.STARTING
    return Status(
        state,
        excerpt(str(status.word), _WORD_CHARACTERS),
        _text(status.message, ERROR_CHARACTERS),
        _url(status.url),
        _text(status.held, _HELD_CHARACTERS),
        bool(status.needs_start),
        _text(status.doomed, ERROR_CHARACTERS),
        code=_text(status.code, _WORD_CHARACTERS),
        infrastructure=None if status.infrastructure is None else bool(status.infrastructure),
    )


def _text(value: Any, limit: int) -> str | None:
    return excerpt(str(value), limit) if value else None


def _url(url: Any) -> str | None:
    return _text(url, _URL_CHARACTERS) if isinstance(url, str) else None
