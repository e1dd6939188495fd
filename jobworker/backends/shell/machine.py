"""One call to a machine: a small program on the standard input of `via` and `sh`.

So nothing is quoted twice, no secret shows in a process listing, and the far side needs nothing installed.
"""

import os
import re
import secrets
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from jobworker.backends.shell.settings import CommandSettings
from jobworker.backends.shell.ssh import SharedConnection
from jobworker.errors import CredentialError, NoAnswer, ServiceError, Unavailable, Unreachable
from jobworker.http import call_observer
from jobworker.redaction import excerpt

_TIME_TO_LEAVE = 0.5
_MOST_BYTES = 4 * 1024 * 1024
# sshd allows ten sessions on a connection. The watch for endings takes one, and a call's may not have closed
# when the next begins.
_CALLS_AT_ONCE = 4
# A shell serves further calls until it is this many seconds old, or twice that at most. No longer, since it
# has the login's rights and variables as they were when it began.
_KEPT_FOR = 2.0
_REFUSED = re.compile(
    r"Permission denied|Host key verification failed|authentication failures|password", re.I
)


class Answer(NamedTuple):
    status: int
    output: bytes
    errors: str


class Shell:
    """A running `sh`. In a session of its own, it has no terminal on which to ask for a password."""

    def __init__(self, command: list[str], folder: Path) -> None:
        self.name, self.began = Path(command[0]).name, time.monotonic()
        try:
            self._process = subprocess.Popen(
                command,
                bufsize=0,
                cwd=folder,
                env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise Unreachable(f"cannot start {self.name!r} in {folder}: {error.strerror}") from None
        pipes = self._process.stdin, self._process.stdout, self._process.stderr
        self._input, self._output, self._errors = filter(None, pipes)
        self._received = {self._output: bytearray(), self._errors: bytearray()}
        self._unsent = memoryview(b"")
        self._has_answered = False
        self._selector = selectors.DefaultSelector()
        for pipe in self._received:
            self._selector.register(pipe, selectors.EVENT_READ)
        os.set_blocking(self._input.fileno(), False)

    @property
    def errors(self) -> str:
        """A login that turns us away may say why on its output."""
        said = self._received[self._errors] or (b"" if self._has_answered else self._received[self._output])
        return excerpt(said.decode(errors="replace").strip(), 500)

    def send(self, program: str) -> None:
        """In braces, a program that is cut off on its way is not run at all."""
        self._unsent = memoryview(f"{{\n{program}\n}}\n".encode(errors="surrogateescape"))
        self._write()
        if self._unsent:
            self._selector.register(self._input, selectors.EVENT_WRITE)

    def greet(self, program: str, deadline: float) -> None:
        """Return once the shell has run this, and forget all that it has printed."""
        ready = secrets.token_hex(8)
        # The quotes keep a login that echoes its input from passing for a shell.
        self.send(f"{program}\necho {ready}''.")
        self.read_until(f"{ready}.\n".encode(), deadline)
        self._received[self._errors].clear()

    def read_until(self, end: bytes, deadline: float) -> bytes:
        """The output before `end`. Raises `NoAnswer` at the deadline, and `Unavailable` if the shell ends."""
        output = self._received[self._output]
        while (found := output.find(end)) < 0:
            if self._output.closed and (self._errors.closed or not self._selector.select(0.1)):
                raise Unavailable(
                    f"{self.name} ended without an answer: {self.errors or 'it gave no reason'}"
                )
            if (left := deadline - time.monotonic()) <= 0:
                raise NoAnswer(f"{self.name} gave no answer within request_timeout. {self.errors}".strip())
            if sum(map(len, self._received.values())) > _MOST_BYTES:
                raise Unavailable(f"{self.name} printed over {_MOST_BYTES >> 20} MiB. Check via")
            self._exchange(left)
        self._has_answered = True
        before = bytes(output[:found])
        del output[: found + len(end)]
        return before

    def hang_up(self) -> None:
        """Have the shell and `via` end. Unlike `close`, another thread may call this."""
        self._input.close()

    def close(self) -> None:
        self._selector.close()
        for pipe in (self._input, self._output, self._errors):
            pipe.close()
        try:
            # It is killed only if need be, since a shared connection's ProxyCommand may be in its group.
            self._process.wait(_TIME_TO_LEAVE)
        except subprocess.TimeoutExpired:
            with suppress(OSError):  # A program that has changed its user, as sudo does, cannot be killed.
                os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[self._input.write(self._unsent) or 0 :]
        except BrokenPipeError:
            self._unsent = self._unsent[:0]

    def _exchange(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            if key.fileobj is self._input:
                self._write()
                if not self._unsent:
                    self._selector.unregister(self._input)
                continue
            pipe = self._output if key.fileobj is self._output else self._errors
            if chunk := pipe.read(1 << 16):
                self._received[pipe] += chunk
            else:
                self._selector.unregister(pipe)
                pipe.close()


class Machine:
    """Safe to share between threads. `gate` runs before each call, as for HTTP."""

    def __init__(self, settings: CommandSettings, gate: Callable[[], None], definitions: str) -> None:
        self._settings, self._gate, self._definitions = settings, gate, definitions
        self._connection = SharedConnection(settings.via)
        self._room = threading.Semaphore(_CALLS_AT_ONCE)
        self._logging_in = threading.Semaphore()
        self._kept = _KeptShells()

    def call(self, program: str) -> Answer:
        """Run the program once. `Unreachable` and `CredentialError` say that it was never sent."""
        observe = call_observer.get()
        try:
            answer = self._call(program)
        except ServiceError as error:
            observe("unreachable" if isinstance(error, Unreachable | CredentialError) else "no_answer")
            raise
        observe("server_error" if answer.status else "ok")
        return answer

    def log_in(self, deadline: float) -> Shell:
        """A new shell that has read the definitions, and has answered."""
        with ExitStack() as stack:
            if self._connection.is_to_be_made:  # Else each of many first calls would make its own.
                stack.enter_context(_taken(self._logging_in, deadline))
            shell = Shell([*self._connection.command(), "sh"], self._settings.folder)
            try:
                shell.greet(self._definitions, deadline)
            except Unavailable as error:
                shell.close()
                if _REFUSED.search(shell.errors):
                    remedy = "The worker's user must be able to run `via` with no question asked"
                    raise CredentialError(f"{shell.name} was refused: {shell.errors} {remedy}") from None
                raise Unreachable(str(error)) from None
            return shell

    def close(self) -> None:
        self._kept.close()
        self._connection.close()

    def _call(self, program: str) -> Answer:
        self._gate()
        deadline, end = time.monotonic() + self._settings.request_timeout, secrets.token_hex(8)
        with _taken(self._room, deadline):
            shell = self._kept_shell(deadline) or self.log_in(deadline)
            try:
                # Not a trap on EXIT, in which bash would report 0 for a program that a signal has cut short.
                shell.send(f"(\n{program}\n)\necho {end}$?")
                output = shell.read_until(end.encode(), deadline)
                answer = Answer(int(shell.read_until(b"\n", deadline)), output, shell.errors)
            except BaseException:
                shell.close()
                raise
            self._kept.put(shell)
            return answer

    def _kept_shell(self, deadline: float) -> Shell | None:
        """It must answer first, or a call on a link that has dropped would have an unknown outcome."""
        if shell := self._kept.take():
            try:
                shell.greet("", deadline)
            except Unavailable as error:
                shell.close()
                if isinstance(error, NoAnswer):
                    raise Unreachable(str(error)) from None
                return None
        return shell


class _KeptShells:
    """Those that wait for a call, since a new one costs more than most calls do."""

    def __init__(self) -> None:
        self._shells: list[Shell] = []
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()

    def take(self) -> Shell | None:
        with self._lock:
            return self._shells.pop() if self._shells else None

    def put(self, shell: Shell) -> None:
        if time.monotonic() - shell.began > _KEPT_FOR:
            shell.close()
            return
        with self._lock:
            self._shells.append(shell)
            if not self._timer:
                self._timer = threading.Timer(_KEPT_FOR, self.close)
                self._timer.daemon = True
                self._timer.start()

    def close(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            shells, self._shells, self._timer = self._shells, [], None
        for shell in shells:
            shell.close()


@contextmanager
def _taken(semaphore: threading.Semaphore, deadline: float) -> Iterator[None]:
    if not semaphore.acquire(timeout=max(deadline - time.monotonic(), 0)):
        raise Unreachable("the machine has not answered earlier calls within request_timeout")
    try:
        yield
    finally:
        semaphore.release()
