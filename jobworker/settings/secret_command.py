"""Gets a secret from a program such as `az` or `gcloud`, and runs that program as seldom as it can."""

import json
import logging
import os
import re
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jobworker.errors import CredentialError
from jobworker.forks import Lock, PerProcess

log = logging.getLogger(__name__)

_MAX_OUTPUT_BYTES = 64 * 1024
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
_CHECK_EXIT_EVERY = 0.05
_WAIT_FOR_RENEWAL = 2.0


@dataclass(frozen=True)
class Command:
    arguments: tuple[str, ...]
    folder: Path
    refresh: float
    timeout: float
    json_key: str | None

    def run(self, variables: Mapping[str, str]) -> str:
        """What it prints, or `CredentialError`."""
        try:
            text = self._output(variables).decode("utf-8-sig")
        except UnicodeError:
            raise self._failure("printed something that is not UTF-8") from None
        if self.json_key is not None:
            text = self._value_in_json(text)
        if not (text := text.strip()):
            raise self._failure("printed no secret")
        return text

    def _value_in_json(self, text: str) -> str:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            if isinstance(value := json.loads(text)[self.json_key], str):
                return value
        raise self._failure(f"printed no JSON object with text under {self.json_key!r}")

    def _output(self, variables: Mapping[str, str]) -> bytes:
        try:
            # In a session of its own it has no terminal to prompt on, and its children can be ended with it.
            process = subprocess.Popen(
                self.arguments,
                cwd=self.folder,
                env=dict(variables),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise self._not_started(error) from None
        try:
            output = self._read(process)
        finally:
            if process.returncode is None:
                # A program that has changed its user, as sudo does, cannot be killed. It is not waited for.
                with suppress(OSError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait(1)
        if process.returncode:
            raise self._failure(f"exited with {process.returncode}")
        return output

    def _read(self, process: "subprocess.Popen[bytes]") -> bytes:
        """Until the process exits. An agent that it leaves behind may keep the pipe open for much longer."""
        assert process.stdout
        pipe, output = process.stdout.fileno(), b""
        deadline = time.monotonic() + self.timeout
        with process.stdout, selectors.DefaultSelector() as selector, suppress(subprocess.TimeoutExpired):
            selector.register(pipe, selectors.EVENT_READ)
            while (left := deadline - time.monotonic()) > 0:
                exited = process.poll() is not None
                if selector.select(0 if exited else min(left, _CHECK_EXIT_EVERY)):
                    if not (chunk := os.read(pipe, _MAX_OUTPUT_BYTES)):
                        process.wait(left)
                        return output
                    if len(output := output + chunk) > _MAX_OUTPUT_BYTES:
                        raise self._failure(f"printed over {_MAX_OUTPUT_BYTES >> 10} KiB")
                elif exited:
                    return output
        raise self._failure(f"did not end within its timeout of {self.timeout:g} s")

    def _not_started(self, error: OSError | ValueError) -> CredentialError:
        program = self.arguments[0]
        if isinstance(error, PermissionError):
            remedy = "Let the user who makes the call run it, as with chmod +x"
        elif os.path.isfile(self.folder / program) and "/" in program:  # noqa: PTH113  Path raises for a long name
            remedy = "Start the script with a line such as #!/bin/sh, and save it with LF line endings"
        elif re.search(r"[\s=]", program):
            # This is likely a shell's line, whose arguments and variables may hold a secret.
            return CredentialError(
                "cannot start the secret's command, since its first item names no program. No shell reads "
                'it, so make each word an item, as in ["gcloud", "auth", "print-access-token"]'
            )
        else:
            remedy = (
                "Install it on the PATH of the process that makes the call, or give its path, "
                "with ./ for the config's folder"
            )
        reason = error.strerror if isinstance(error, OSError) else error
        return CredentialError(f"cannot start the secret's command {program!r}: {reason}. {remedy}")

    def _failure(self, what: str) -> CredentialError:
        """Names only the program: its arguments, its output and its stderr may all hold a secret."""
        return CredentialError(
            f"the secret's command {self.arguments[0]!r} {what}. "
            "Run it by hand, as the same user, to see why: it may need a new login"
        )


class CachedOutput:
    """A command's last output, shared by all threads.

    While the command fails or its output is refused, the pause between runs doubles, up to a minute.
    """

    def __init__(self, command: Command) -> None:
        self._command = command
        self._lock = Lock()
        self._value: str | None = None
        self._refused = False
        self._failure = ""
        self._stale_at = self._paused_until = self._pause = 0.0

    def get(self, variables: Mapping[str, str]) -> str:
        usable = None if self._refused else self._value
        if usable is None:
            return self._renew(variables)
        # A value that is merely old serves while the next is fetched. One thread has many calls in flight,
        # and a command that hangs would make them all miss their deadlines.
        if self._is_due() and not self._lock.locked():
            renewal = threading.Thread(target=self._renew_quietly, args=(variables,), daemon=True)
            renewal.start()
            renewal.join(_WAIT_FOR_RENEWAL)
        return self._value or usable

    def refuse(self, value: str) -> None:
        with self._lock:
            if value == self._value:
                self._refused = True

    def _is_due(self) -> bool:
        now = time.monotonic()
        return (self._refused or now >= self._stale_at) and now >= self._paused_until

    def _renew(self, variables: Mapping[str, str]) -> str:
        with self._lock:
            if self._is_due():
                self._fetch(variables)
            if self._value is None:
                raise CredentialError(self._failure)
            return self._value

    def _renew_quietly(self, variables: Mapping[str, str]) -> None:
        with suppress(CredentialError):  # The next call that needs the value raises it.
            self._renew(variables)

    def _fetch(self, variables: Mapping[str, str]) -> None:
        troubled = self._refused
        if time.monotonic() > self._paused_until + _LONGEST_PAUSE:
            self._pause = 0.0  # The last trouble is over. Else each token that expires would double it.
        try:
            self._value = self._command.run(variables)
            self._stale_at = time.monotonic() + self._command.refresh
        except CredentialError as error:
            troubled, self._failure = True, str(error)
            if self._refused:
                self._value, self._stale_at = None, 0.0
            elif self._value is not None:
                log.warning("%s. Its last value is used until that is refused.", error)
        self._refused = False
        self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE) if troubled else 0.0
        self._paused_until = time.monotonic() + self._pause


_outputs: PerProcess[dict[Command, CachedOutput]] = PerProcess(dict)


def output_of(command: Command) -> CachedOutput:
    """One for the whole process, so that connections that log in alike share a run."""
    outputs = _outputs.get()
    return outputs.get(command) or outputs.setdefault(command, CachedOutput(command))
