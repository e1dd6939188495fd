"""Takes one job through an `http` connection's calls, and prints them."""

import json
import secrets
import time
from typing import Any

from jobworker.backends.base import Request, Run, Status, Submission
from jobworker.backends.http import HttpBackend
from jobworker.cli.text import one_line, tell
from jobworker.errors import InvalidOption, RunMissing, Unavailable, Unreachable
from jobworker.http import Reply
from jobworker.job import Json, State
from jobworker.redaction import excerpt

_MOST_CHARACTERS = 2000
_FIRST_PAUSE = 0.1


class Trial:
    def __init__(self, backend: HttpBackend) -> None:
        self._backend = backend
        self._keys_shown: set[str] = set()
        self._is_right = True
        backend.calls.observer = self

    def calling(self, request: Request) -> None:
        self._keys_shown.clear()
        print()
        _say(f"> {request.method} {request.url}")
        for name, value in request.headers.items():
            _say(f"> {name}: {value}")
        if request.body is not None:
            _say(f"> {json.dumps(request.body, ensure_ascii=False)}")

    def answered(self, reply: Reply) -> None:
        _say(f"< {reply.status}")
        for name, value in reply.headers.items():
            if name.lower() not in ("date", "server", "content-length", "connection", "set-cookie"):
                _say(f"< {name}: {value}")
        _say(f"< {reply.text.strip()}")

    def read(self, key: str, text: str, value: Any) -> None:
        if key not in self._keys_shown:  # Of a list, the first item is enough.
            self._keys_shown.add(key)
            _say(f"  {key}: {text} gives {json.dumps(value, ensure_ascii=False)}")

    def run(self, spec: Json, *, repeat: bool, cancel: bool) -> bool:
        """Whether the table did its part, and the run ended as it was meant to."""
        backend = self._backend
        if repeat and backend.offers("find"):
            repeat = False  # Its proof is the lookup, which every trial makes.
        if repeat and not backend.idempotent:
            raise InvalidOption('with once = "never", --repeat would start a second run. Leave it out')
        if cancel and not backend.settings.cancel:
            raise InvalidOption("--cancel needs a cancel table. Add one to the connection")
        backend.check(spec)
        submission = Submission(secrets.token_hex(10), 1, spec)
        backend.find(submission)  # As before each start, so that a wrong list costs no run.
        try:
            run = backend.submit(submission)
        except Unavailable as error:
            if not isinstance(error, Unreachable):
                tell("A run may have started. Look on the service.")
            raise
        _say(f"The run is {run.id}.")
        try:
            if repeat and (second := backend.submit(submission).id) != run.id:
                self._wrong(f"the same call started a second run, {second}. Stop it, and correct start.once")
            status = self._follow(run, cancel)
        except BaseException:
            tell(f"The run {run.id} may still be going. Look on the service.")
            raise
        if status:
            self._after_the_end(submission, run, status)
        ending = status.state if status else State.CANCELLED
        _say(f"The job would end as {ending}.")
        return self._is_right and ending == (State.CANCELLED if cancel else State.SUCCEEDED)

    def _follow(self, run: Run, cancel: bool) -> Status | None:
        """`None` if the service forgot the run when it was cancelled."""
        backend, pause, is_first = self._backend, _FIRST_PAUSE, True
        while True:
            try:
                status = backend.poll(run)
            except RunMissing:
                if cancel and not is_first:
                    return None
                raise
            _say(f"That is {status.state or 'in none of poll.states, so it counts as running'}.")
            if status.state and status.state.ended:
                return status
            if is_first and backend.survey_from and run.id not in backend.survey([run]):
                _say("The list's first page does not show the run as active. If it should, check list.id.")
            if is_first and cancel:
                backend.cancel(run)
            time.sleep(pause := min(2 * pause, backend.settings.poll_interval))
            is_first = False

    def _after_the_end(self, submission: Submission, run: Run, status: Status) -> None:
        backend = self._backend
        if status.state == State.SUCCEEDED:
            _say(f"Its outputs are {json.dumps(backend.outputs(run, status), ensure_ascii=False)}")
        elif status.state != State.CANCELLED:
            _say(f"Its error is: {backend.cause(run, status)}")
        backend.logs(run)
        if found := backend.find(submission):
            if [(each.id, each.handle) for each in found.runs] == [(run.id, run.handle)]:
                _say("A lookup finds the run.")
            else:
                self._wrong(
                    "a lookup does not give this run, so a lost reply would start a second one. "
                    "Check list's id, mark, keep and next, and that it lists ended runs too"
                )

    def _wrong(self, problem: str) -> None:
        self._is_right = False
        _say(f"Wrong: {problem}.")


def _say(text: str) -> None:
    print(one_line(excerpt(text, _MOST_CHARACTERS)))
