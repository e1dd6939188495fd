"""Hears of a run's end at once, and has it polled. It is only a hint: the usual polls find what it misses."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress

from jobworker.backends.shell.directory import Reading, readings_in
from jobworker.backends.shell.machine import Shell
from jobworker.errors import JobworkerError, NoAnswer

log = logging.getLogger(__name__)

# A hint is lost on a job that is still being submitted, or is being polled. So it is repeated, ever more
# slowly, until a poll has seen the ending.
_FIRST_REPEAT, _LAST_REPEAT = 0.004, 2.0


class Watch:
    """One thread and one shell, which end once no run has been started or polled for `idle` seconds."""

    def __init__(
        self, begin: Callable[[], Shell], hasten: Callable[[Sequence[str]], None], idle: float
    ) -> None:
        self._begin, self._hasten, self._idle = begin, hasten, idle
        self._wanted_until = 0.0
        self._unseen: dict[str, tuple[float, Reading]] = {}
        """Each ending, and when it was heard of."""
        self._shell: Shell | None = None
        self._watching = threading.Lock()

    def keep_up(self) -> None:
        self._wanted_until = time.monotonic() + self._idle
        if self._watching.acquire(blocking=False):
            self._shell = None
            try:
                self._shell = self._begin()
            except JobworkerError as error:
                log.debug("cannot watch for endings: %s", error)
            finally:
                if self._shell:
                    threading.Thread(
                        target=self._watch, args=[self._shell], name="watch", daemon=True
                    ).start()
                else:
                    self._watching.release()

    def heard(self, run_ids: Sequence[str]) -> dict[str, Reading] | None:
        """How these runs have ended, if that is known of all. An ending never changes, so it saves a call."""
        known = {run_id: heard[1] for run_id in run_ids if (heard := self._unseen.get(run_id))}
        return known if len(known) == len(run_ids) else None

    def saw_end(self, run_ids: Iterable[str]) -> None:
        for run_id in run_ids:
            self._unseen.pop(run_id, None)

    def close(self) -> None:
        if shell := self._shell:
            shell.hang_up()

    def _watch(self, shell: Shell) -> None:
        try:
            with closing(shell):
                while time.monotonic() < self._wanted_until:
                    self._listen(shell)
                    self._hint()
        except JobworkerError as error:
            log.debug("the watch for endings has ended: %s", error)
        finally:
            self._watching.release()

    def _listen(self, shell: Shell) -> None:
        """Until runs end, or it is time to repeat a hint."""
        now, heard = time.monotonic(), [heard_at for heard_at, _ in self._unseen.copy().values()]
        deadline = now + max(now - max(heard), _FIRST_REPEAT) if heard else self._wanted_until
        with suppress(NoAnswer):
            while True:
                for run_id, reading in readings_in(shell.read_until(b"\n", deadline) + b"\n").items():
                    self._unseen[run_id] = time.monotonic(), reading
                deadline = 0  # Only what has come already.

    def _hint(self) -> None:
        unseen, cutoff = self._unseen.copy(), time.monotonic() - _LAST_REPEAT
        self.saw_end(run_id for run_id, (heard_at, _) in unseen.items() if heard_at < cutoff)
        if unseen:
            self._hasten(list(unseen))
