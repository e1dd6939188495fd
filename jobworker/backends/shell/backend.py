"""Starts and follows commands on one machine."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from jobworker.backends.base import Found, Run, Status, Submission
from jobworker.backends.shell.commands import ALIVE, CommandBackend, failure, status_of_exit
from jobworker.backends.shell.directory import ONE_MACHINE, AnotherDirectory, Directory, Reading
from jobworker.backends.shell.programs import runner_program, source
from jobworker.backends.shell.settings import ShellSettings
from jobworker.backends.shell.spec import read_spec
from jobworker.backends.shell.watch import Watch
from jobworker.errors import Denied, RunMissing, Unreachable
from jobworker.job import Json, State

_LOST = (
    "the run is gone, and left no exit status: its machine was restarted, or all its processes were killed"
)


class ShellBackend(CommandBackend[ShellSettings]):
    Settings = ShellSettings
    infrastructure_codes = frozenset({"HOST_LOST"})

    def __init__(self, settings: ShellSettings, gate: Callable[[], None] = lambda: None) -> None:
        super().__init__(settings, gate, Directory(settings, gate))
        self._watch = Watch(
            self._directory.watch, lambda run_ids: self.hasten(run_ids), idle=2 * settings.poll_interval + 5
        )

    def memo(self) -> Json:
        return {"directory": self._directory.identity()}

    def submit(self, submission: Submission) -> Run:
        own = [f"grace={math.ceil(self.settings.grace * 10)}", source("common.sh"), source("runner.sh")]
        runner = runner_program(
            self.settings, submission, read_spec(submission.spec), self._env(), "\n".join(own)
        )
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
        reading = self._read_outputs(run)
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
            if reading.state not in ("missing", "elsewhere") and not reading.ends_with_outputs
        }

    def cancel(self, run: Run) -> bool:
        _from_here(self._directory.ask("stop", run))
        return True

    def release_run(self, run: Run) -> float | None:
        """An abandoned run may still be alive. One in a directory that has gone needs nothing."""
        with suppress(AnotherDirectory):
            if self._directory.ask("remove", run).state in ALIVE:
                return 4 * self.settings.poll_interval
        return None

    def close(self) -> None:
        self._watch.close()
        super().close()

    def _note_polls(self, readings: Mapping[str, Reading]) -> None:
        self._watch.saw_end(run_id for run_id, reading in readings.items() if reading.state not in ALIVE)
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
            return failure("HOST_LOST", _LOST)
    return status_of_exit(reading)
