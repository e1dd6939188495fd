"""What the `shell` and `slurm` kinds share: the checks of a spec, and what is read from a run's directory."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from jobworker.backends.base import Backend, LogPage, Request, Run, Status, Submission
from jobworker.backends.code import is_code_in
from jobworker.backends.shell.directory import Directory, Reading
from jobworker.backends.shell.settings import CommandSettings
from jobworker.backends.shell.spec import read_spec
from jobworker.errors import InvalidSpec
from jobworker.job import Json, State
from jobworker.redaction import MASK, excerpt, redact, start_of
from jobworker.spec.references import is_template, is_typed

SettingsT = TypeVar("SettingsT", bound=CommandSettings)

_MOST_OUTPUT_BYTES = 1024 * 1024
_PAGE_BYTES = 1024 * 1024
# Far more is read than is kept, so that a secret which the cut splits is not in what is kept.
_TAIL_BYTES, _TAIL_CHARACTERS, _TAIL_LINES = 64 * 1024, 3000, 30
# The states of a run that has left no ending. Only Slurm has the last two.
ALIVE = ("running", "elsewhere", "held", "released")


class CommandBackend(Backend[SettingsT]):
    """A run's id here is its directory's name."""

    idempotent = True
    bulk_size = 500
    releases_with_job = True
    runs_commands = True

    def __init__(self, settings: SettingsT, gate: Callable[[], None], directory: Directory) -> None:
        super().__init__(settings, gate)
        self._directory = directory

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
        self.memo()
        return True

    def outputs(self, run: Run, status: Status) -> Json:
        if status.raw:
            self._read_secrets()
        return dict(status.raw or {})

    def cause(self, run: Run, status: Status) -> str:
        self._read_secrets()
        log = self._directory.ask("log", run, _TAIL_BYTES, _TAIL_BYTES).data.decode(errors="replace")
        lines = redact(log).rstrip()[-_TAIL_CHARACTERS:].splitlines()[-_TAIL_LINES:]
        if lines and (status.code or "").startswith("EXIT_"):
            # A list of jobs shows the first line, and a program's last is most often its error.
            return "\n".join(
                [f"{status.message}: {excerpt(lines[-1], 300)}", *(lines if len(lines) > 1 else ())]
            )
        return "\n".join([status.message or "", *lines])

    def logs(self, run: Run, cursor: Any = None) -> LogPage:
        self._read_secrets()
        start = cursor or 0
        state, _, data = self._directory.ask("log", run, f"+{start + 1}", _PAGE_BYTES)
        if state in ALIVE or len(data) == _PAGE_BYTES:
            data = _whole_lines(data)
        lines = data.decode(errors="replace").removesuffix("\n").split("\n") if data else []
        return LogPage([line.removesuffix("\r") for line in lines], start + len(data))

    def close(self) -> None:
        self._directory.close()

    def _read_outputs(self, run: Run) -> Reading:
        return self._directory.ask("status", run, _MOST_OUTPUT_BYTES + 1)

    def _env(self) -> dict[str, str]:
        variables = self.settings.env.items()
        return {name: value if isinstance(value, str) else value.reveal() for name, value in variables}

    def _read_secrets(self) -> None:
        """A run may have printed them, and only a secret that this process has read is masked."""
        self._env()


def status_of_exit(reading: Reading) -> Status:
    match reading.state:
        case "0":
            return _with_outputs(reading.data) if reading.has_outputs else Status(State.SUCCEEDED, "EXIT_0")
        case number if number.isdigit():
            return failure(f"EXIT_{number}", f"exit status {number}")
        case name:
            return failure(name, f"ended by {name}")


def failure(code: str, message: str) -> Status:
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
    return replace(failure("BAD_OUTPUTS", f"exit status 0, but {problem}"), word="EXIT_0")


def _whole_lines(data: bytes) -> bytes:
    """A line that is longer than a page is split, but not within a character or a secret."""
    if (end := data.rfind(b"\n") + 1) or len(data) < _PAGE_BYTES:
        return data[:end]
    text = data.decode(errors="surrogateescape")
    return start_of(text, len(text) * 3 // 4).encode(errors="surrogateescape")
