"""The calls about runs. A run is a directory, named by its mark, in the connection's own."""

import re
import secrets
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jobworker.backends.base import Run
from jobworker.backends.shell.machine import Machine, Shell
from jobworker.backends.shell.programs import call_program, definitions
from jobworker.backends.shell.settings import CommandSettings
from jobworker.errors import Denied, RunMissing, Unavailable, Unreachable

# The exit statuses of calls.sh.
_ANOTHER_DIRECTORY, _NOTHING_DONE, _NO_SUCH_RUN = 3, 4, 5
_RUN_ID = re.compile(r"jw-[0-9a-f]{32}")
_LINE = re.compile(rf"({_RUN_ID.pattern}) (\w+) (outputs)?\n".encode())

ONE_MACHINE = 'All workers must reach one machine: give the connection a via, such as ["ssh", "box1"]'


class AnotherDirectory(Denied):
    """This worker cannot see the run, which may well be alive."""


class Reading(NamedTuple):
    state: str
    """An exit status, a signal's name, or one of stopped, running, lost, elsewhere and missing."""
    has_outputs: bool
    data: bytes = b""
    """What the call printed after that."""

    @property
    def ends_with_outputs(self) -> bool:
        return self.state == "0" and self.has_outputs


class Directory:
    def __init__(self, settings: CommandSettings, gate: Callable[[], None], more_calls: str = "") -> None:
        """`more_calls` adds to the functions of calls.sh, or replaces some."""
        self._settings, self._machine = settings, Machine(settings, gate, definitions(settings, more_calls))
        self._identity: str | None = None

    def identity(self) -> str:
        """Makes the directory, if need be."""
        identity = self._identity or self.call(None, "identify", secrets.token_hex(16)).decode().strip()
        self._identity = identity
        return identity

    def create(self, run: Run, runner: str) -> None:
        self.call(identity_of(run), "create", run.id, runner)

    def states(self, runs: Sequence[Run]) -> dict[str, Reading]:
        """Of those runs that are in the same directory as the last, which is most likely the newest."""
        identity = identity_of(runs[-1])
        ids = [run.id for run in runs if identity_of(run) == identity and _RUN_ID.fullmatch(run.id)]
        return readings_in(self.call(identity, "states", *ids))

    def ask(self, call: str, run: Run, *arguments: object) -> Reading:
        """Make one of the calls that print a run's line first."""
        if not _RUN_ID.fullmatch(run.id):
            raise RunMissing(f"{run.id!r} is no run's id, which is its directory's name and starts with jw-")
        output = self.call(identity_of(run), call, run.id, *map(str, arguments))
        if not (line := _LINE.search(output)):
            raise Unavailable(f"the machine said nothing of run {run.id}")
        return Reading(line[2].decode(), bool(line[3]), output[line.end() :])

    def watch(self) -> Shell:
        """A shell that prints the line of each run that ends from now on."""
        deadline = time.monotonic() + self._settings.request_timeout
        shell = self._machine.log_in(deadline)
        try:
            shell.send(call_program(None, "watch", secrets.token_hex(8)) + "\nexit")
            shell.read_until(b"watching\n", deadline)
        except Unavailable:
            shell.close()
            raise
        return shell

    def close(self) -> None:
        self._machine.close()

    def call(self, identity: str | None, *words: str, given: str = "") -> bytes:
        """`given` sets further variables for the function."""
        status, output, errors = self._machine.call(f"{given}\n{call_program(identity, *words)}")
        name = f"the directory {self._settings.directory}"
        if status == _ANOTHER_DIRECTORY:
            self._identity = None
            raise AnotherDirectory(
                f"{name} is not the one that this attempt was sent to. {ONE_MACHINE}. If via or directory "
                "was changed, change it back until the run has ended. If it was deleted, abandon the job"
            )
        if status == _NOTHING_DONE:
            raise Unreachable(f"cannot start a run in {name}: {errors}")
        if status == _NO_SUCH_RUN:
            raise RunMissing(f"{name} has no run {words[1]}")
        if status:
            raise Unavailable(f"a call in {name} exited with {status}: {errors}")
        return output


def readings_in(output: bytes) -> dict[str, Reading]:
    lines = _LINE.findall(output)
    return {run_id.decode(): Reading(state.decode(), bool(outputs)) for run_id, state, outputs in lines}


def identity_of(run: Run) -> str | None:
    """`None` for a run that was attached."""
    identity: str | None = run.handle.get("directory")
    return identity
