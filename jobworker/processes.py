"""Child processes that end with their parent's work."""

import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Self

# -P keeps a folder named jobworker in the working directory from shadowing the package.
JOBWORKER = (sys.executable, "-P", "-m", "jobworker")

_GLANCE = 0.05


class Children:
    """Starts processes by name, and ends those that are left when the `with` block does.

    They stay in this process's group, so whatever ends the group ends them too.
    """

    def __init__(self, *, grace: float, environment: Mapping[str, str] | None = None) -> None:
        """`grace` is the seconds between SIGTERM and SIGKILL."""
        self._grace = grace
        self._environment = environment
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, name: str, command: Sequence[str], *, log: Path | None = None) -> None:
        """Without a `log` to append to, the child shares this process's output."""
        with log.open("ab") if log else nullcontext() as output:
            self._running[name] = subprocess.Popen(
                command, env=self._environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def kill(self, name: str) -> None:
        """SIGKILL: the child gets no chance to tidy up."""
        child = self._running.pop(name)
        child.kill()
        child.wait()

    def exited(self) -> dict[str, int]:
        """The exit status of each child that ended unasked."""
        return {name: status for name, child in self._running.items() if (status := child.poll()) is not None}

    def stop(self) -> None:
        for child in self._running.values():
            child.terminate()
        deadline = time.monotonic() + self._grace
        while len(self.exited()) < len(self._running) and time.monotonic() < deadline:
            time.sleep(_GLANCE)
        for name in list(self._running):
            self.kill(name)


class StopSignal:
    """Notes Ctrl-C, SIGTERM and SIGHUP, for the `with` block to act on when it is ready.

    An exception raised by the handler could land between a fork and its bookkeeping, or in the middle of
    the clean-up, and leave a process behind.
    """

    def __init__(self) -> None:
        self.received: int | None = None

    def __enter__(self) -> Self:
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
            numbers.append(signal.SIGHUP)
        self._previous = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def wait(self) -> None:
        while not self.received:
            time.sleep(_GLANCE)

    def _note(self, number: int, _: object) -> None:
        self.received = self.received or number


def supervise(commands: Mapping[str, Sequence[str]], *, grace: float) -> dict[str, int]:
    """Run the commands until a stop signal comes or one of them exits, then end them all.

    Returns the exit status of those that ended unasked.
    """
    with StopSignal() as stop, Children(grace=grace) as children:
        for name, command in commands.items():
            children.start(name, command)
        while not (stop.received or children.exited()):
            time.sleep(_GLANCE)
        return {} if stop.received else children.exited()
