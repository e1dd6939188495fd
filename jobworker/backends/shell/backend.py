"""Starts and follows commands."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from jobworker.backends.base import Backend, Found, LogPage, Request, Run, Status, Submission
from jobworker.backends.code import is_code_in
from jobworker.backends.shell.directory import ONE_MACHINE, AnotherDirectory, Directory, Reading
from jobworker.backends.shell.programs import runner_program
from jobworker.backends.shell.settings import ShellSettings
from jobworker.backends.shell.spec import read_spec
from jobworker.backends.shell.watch import Watch
from jobworker.errors import Denied, InvalidSpec, RunMissing, Unreachable
from jobworker.job import Json, State
from jobworker.redaction import MASK, excerpt, redact, start_of
from jobworker.spec.references import is_template, is_typed

_MOST_OUTPUT_BYTES = 1024 * 1024
_PAGE_BYTES = 1024 * 1024
# Far more is read than is kept, so that a secret which the cut splits is not in what is kept.
_TAIL_BYTES, _TAIL_CHARACTERS, _TAIL_LINES = 64 * 1024, 3000, 30
_ALIVE = ("running", "elsewhere")
_LOST = (
    "the run is gone, and left no exit status: its machine was restarted, or all its processes were killed"
)


class ShellBackend(Backend[ShellSettings]):
    Settings = ShellSettings
    idempotent = True
    bulk_size = 500
    infrastructure_codes = frozenset({"HOST_LOST"})
    releases_with_job = True
    runs_commands = True

    def __init__(self, settings: ShellSettings, gate: Callable[[], None] = lambda: None) -> None:
        super().__init__(settings, gate)
        self._directory = Directory(settings, gate)
        self._watch = Watch(
            self._directory.watch, lambda run_ids: self.hasten(run_ids), idle=2 * settings.poll_interval + 5
        )

    def check(self, spec: Json) -> None:
        read_spec(spec)

    def check_template(self, spec: Json) -> None:
        """An output in a command's code is checked once its value is known, which a parameter's never is."""
        words = spec["command"] if isinstance(spec.get("command"), list) else []
        unchecked = (at for at, word in enumerate(words) if is_typed(word) or "${params." in str(word))
        script = spec.get("script")
        if is_typed(spec.get("command")):
            raise InvalidSpec("$value cannot be a whole command, which could hold a script. Use it for words")
        if is_typed(script) or is_template(str(script)) or any(is_code_in(words, at) for at in unchecked):
            raise InvalidSpec(
                "a reference in a script would be read as code. Pass it in env, as "
                '`env: { DAY: "${params.day}" }`, and write "$DAY" in the script'
            )

    def is_code(self, spec: Json, place: Sequence[str | int]) -> bool:
        match place:
            case ["command", int(index)]:
                return is_code_in(spec["command"], index)
        return False

    def keeps_types(self, place: Sequence[str | int]) -> bool:
        return place[0] == "args"

    def preview(self, submission: Submission) -> Request:
        shown = {name: value if isinstance(value, str) else MASK for name, value in self.settings.env.items()}
        env = shown | submission.spec.get("env", {})
        return Request(None, self.settings.directory, {}, submission.spec | ({"env": env} if env else {}))

    def verify(self) -> bool:
        self._directory.identity()
        return True

    def memo(self) -> Json:
        return {"directory": self._directory.identity()}

    def submit(self, submission: Submission) -> Run:
        runner = runner_program(self.settings, submission, read_spec(submission.spec), self._env())
        run = Run(submission.mark, handle=submission.memo or self.memo())
        self._watch.keep_up()
        try:
            self._directory.create(run, runner)
        except AnotherDirectory as error:
            self._watch.close()  # It watches the directory that has gone.
            # This call made no run. Unless an earlier one may have, the next gets a new memo.
            raise Unreachable(str(error)) from None
        return run

    def find(self, submission: Submission) -> Found:
        run = Run(submission.mark, handle=submission.memo or self.memo())
        return Found([] if self._directory.ask("states", run).state == "missing" else [run])

    def poll(self, run: Run) -> Status:
        reading = self._directory.ask("status", run, _MOST_OUTPUT_BYTES + 1)
        if reading.state == "missing":
            raise RunMissing(f"the directory {self.settings.directory} has no run {run.id}")
        self._note_polls({run.id: reading})
        return _status(_from_here(reading))

    def poll_many(self, runs: Sequence[Run]) -> Mapping[str, Status]:
        """A run with outputs is left to `poll`, since they may be large, and decide how it has ended."""
        readings = self._watch.heard([run.id for run in runs]) or self._directory.states(runs)
        self._note_polls(readings)
        return {
            run_id: _status(reading)
            for run_id, reading in readings.items()
            if reading.state not in ("missing", "elsewhere") and reading[:2] != ("0", True)
        }

    def cancel(self, run: Run) -> bool:
        _from_here(self._directory.ask("stop", run))
        return True

    def release_run(self, run: Run) -> float | None:
        """An abandoned run may still be alive. One in a directory that has gone needs nothing."""
        with suppress(AnotherDirectory):
            if self._directory.ask("remove", run).state in _ALIVE:
                return 4 * self.settings.poll_interval
        return None

    def outputs(self, run: Run, status: Status) -> Json:
        if status.raw:
            self._read_secrets()
        return dict(status.raw or {})

    def cause(self, run: Run, status: Status) -> str:
        self._read_secrets()
        log = self._directory.ask("log", run, _TAIL_BYTES, _TAIL_BYTES).data.decode(errors="replace")
        lines = redact(log).rstrip()[-_TAIL_CHARACTERS:].splitlines()[-_TAIL_LINES:]
        if lines and status.word == status.code and status.code.startswith("EXIT_"):
            # A list of jobs shows the first line, and a program's last is most often its error.
            return "\n".join(
                [f"{status.message}: {excerpt(lines[-1], 300)}", *(lines if len(lines) > 1 else ())]
            )
        return "\n".join([status.message or "", *lines])

    def logs(self, run: Run, cursor: Any = None) -> LogPage:
        self._read_secrets()
        start = cursor or 0
        state, _, data = self._directory.ask("log", run, f"+{start + 1}", _PAGE_BYTES)
        if state in _ALIVE or len(data) == _PAGE_BYTES:
            data = _whole_lines(data)
        lines = data.decode(errors="replace").removesuffix("\n").split("\n") if data else []
        return LogPage([line.removesuffix("\r") for line in lines], start + len(data))

    def close(self) -> None:
        self._watch.close()
        self._directory.close()

    def _env(self) -> dict[str, str]:
        variables = self.settings.env.items()
        return {name: value if isinstance(value, str) else value.reveal() for name, value in variables}

    def _read_secrets(self) -> None:
        """A run may have printed them, and only a secret that this process has read is masked."""
        self._env()

    def _note_polls(self, readings: Mapping[str, Reading]) -> None:
        self._watch.saw_end(run_id for run_id, reading in readings.items() if reading.state not in _ALIVE)
        if any(reading.state == "running" for reading in readings.values()):
            self._watch.keep_up()


def _from_here(reading: Reading) -> Reading:
    if reading.state == "elsewhere":
        raise Denied(
            f"the run was started on another machine that shares this directory. {ONE_MACHINE}. "
            "If that machine has gone, abandon the job"
        )
    return reading


def _status(reading: Reading) -> Status:
    match reading.state:
        case "running":
            return Status(State.RUNNING, "RUNNING")
        case "stopped":
            return Status(State.CANCELLED, "STOPPED")
        case "lost":
            return _failure("HOST_LOST", _LOST)
        case "0":
            return _with_outputs(reading.data) if reading.has_outputs else Status(State.SUCCEEDED, "EXIT_0")
        case number if number.isdigit():
            return _failure(f"EXIT_{number}", f"exit status {number}")
        case name:
            return _failure(name, f"ended by {name}")


def _failure(code: str, message: str) -> Status:
    return Status(State.FAILED, code, message, code=code)


def _with_outputs(data: bytes) -> Status:
    file = "the file $JOBWORKER_OUTPUTS"
    if len(data) > _MOST_OUTPUT_BYTES:
        problem = f"{file} is over 1 MiB. Keep large data in a file of its own, and give its path"
    else:
        try:
            if isinstance(outputs := json.loads(data), dict):
                return Status(State.SUCCEEDED, "EXIT_0", raw=outputs)
            flaw = "it holds another kind of value"
        except (ValueError, RecursionError) as error:
            flaw = str(error) if data else "it is empty, or cannot be read"
        problem = f'{file} is not a JSON object, such as {{"rows": 42}}: {flaw}'
    return replace(_failure("BAD_OUTPUTS", f"exit status 0, but {problem}"), word="EXIT_0")


def _whole_lines(data: bytes) -> bytes:
    """A line that is longer than a page is split, but not within a character or a secret."""
    if (end := data.rfind(b"\n") + 1) or len(data) < _PAGE_BYTES:
        return data[:end]
    text = data.decode(errors="surrogateescape")
    return start_of(text, len(text) * 3 // 4).encode(errors="surrogateescape")
