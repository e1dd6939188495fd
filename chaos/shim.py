"""The app that the fleet runs: jobworker's or the plain one, with the faults that act inside a process."""

import os
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import time_machine
from celery import signals

from chaos.fleet import CALLER, CLOCK_FILE, REPEAT_FILE, SKEWED
from chaos.machine import RELAY
from jobworker.backends.base import Found
from jobworker.config import plugins
from jobworker.engine.turn import Turn
from jobworker.errors import NoAnswer, ServiceError
from jobworker.http import Http, HttpRequest
from jobworker.store.submits import Submits

app = import_module(os.environ["CHAOS_APP"]).app


def _name_the_caller() -> None:
    """So that a kill can be aimed at a process that is in the middle of a call."""
    call = Http._call

    def named(http: Http, request: HttpRequest) -> Any:
        return call(http, replace(request, headers={**(request.headers or {}), CALLER: str(os.getpid())}))

    patch.object(Http, "_call", named).start()


def _relay_the_shells_replies() -> None:
    """The call is real. Its reply gets through only if a call to the trial's `Machine` does."""
    shell, connect = plugins.load("backends", "shell"), cache(Http)

    def relay(method: str, kind: str, about: Callable[[Any], object]) -> None:
        call = getattr(shell, method)

        def relayed(backend: Any, argument: Any) -> Any:
            reply, settings = call(backend, argument), backend.settings
            http = connect(settings.env[RELAY], timeout=settings.request_timeout)
            try:
                if not (passage := http.request("POST", f"/{kind}", json=about(argument))).ok:
                    raise passage.failure()
                passage.json(dict)
            except ServiceError as error:  # The call has taken effect, so no error may say otherwise.
                raise NoAnswer(str(error)) from None
            return reply

        patch.object(shell, method, relayed).start()

    relay("submit", "create", lambda submission: submission.spec)
    relay("poll", "status", lambda run: [run.id])
    relay("poll_many", "status", lambda runs: [run.id for run in runs])
    relay("cancel", "cancel", lambda run: [run.id])


def _repeat_messages() -> None:
    """While the file exists, send one message in four twice, and add a byte to the file for it."""
    send = app.send_task

    def repeating(*args: Any, **options: Any) -> Any:
        if random.random() < 0.25:
            with (
                suppress(FileNotFoundError),
                os.fdopen(os.open(REPEAT_FILE, os.O_WRONLY | os.O_APPEND), "wb") as tally,
            ):
                tally.write(b".")
                send(*args, **options)
        return send(*args, **options)

    app.send_task = repeating


def _follow_the_clock_file() -> None:
    def offset() -> int:
        with suppress(FileNotFoundError, ValueError):
            return int(Path(CLOCK_FILE).read_text())
        return 0

    while True:
        if seconds := offset():
            with time_machine.travel(timedelta(seconds=seconds)):
                while offset() == seconds:
                    time.sleep(0.1)
        time.sleep(0.1)


def _take_out_the_lookup() -> None:
    for kind in ("beast", "pai-dlc", "pai-pipeline", "http"):
        patch.object(plugins.load("backends", kind), "find", lambda *_: Found()).start()


def _take_out_the_lease_check() -> None:
    announce = Submits.announce
    patch.object(Submits, "announce", lambda *args, **options: announce(*args, **options) or True).start()
    patch.object(Turn, "lapsed", False).start()


def _take_out_the_cleanup() -> None:
    patch.object(plugins.load("backends", "kubernetes"), "release_run", lambda *_: None).start()


_SABOTAGE = {
    "lookup": _take_out_the_lookup,
    "lease": _take_out_the_lease_check,
    "cleanup": _take_out_the_cleanup,
}

_name_the_caller()
_relay_the_shells_replies()
_repeat_messages()
if os.environ["CHAOS_ROLE"] == SKEWED:
    threading.Thread(target=_follow_the_clock_file, daemon=True).start()
if sabotage := os.environ["CHAOS_SABOTAGE"]:
    _SABOTAGE[sabotage]()
for started in (signals.worker_ready, signals.beat_init):
    started.connect(lambda **_: Path(f"ready-{os.getpid()}").touch(), weak=False)
