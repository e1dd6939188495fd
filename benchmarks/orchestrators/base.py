"""A system that runs workflows: what it must offer, and how its processes are started and counted."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.orchestrators.apps.work import Workflow
from benchmarks.processes import ROOT, System

_REAPER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("reaper.py"))]


class Orchestrator(System):
    slow = False
    """A slow system runs each workflow only once."""
    variables: Mapping[str, str] = {}

    @property
    def ledger(self) -> Path:
        return self.folder / "ledger"

    def run(self, workflow: Workflow) -> float:
        """The seconds from the submit to the end. Returns once the system has recorded a success."""
        raise NotImplementedError

    def launch(self, role: str, command: Sequence[str]) -> None:
        self.start(role, [*_REAPER, *self.isolated(command)])

    def prepare(self, command: Sequence[str]) -> None:
        """Run a command of the set-up to its end."""
        with (self.folder / "set-up.log").open("ab") as log:
            done = subprocess.run(self.isolated(command), cwd=self.folder, stdout=log, stderr=log)
        if done.returncode:
            raise self.failure(f"{command[0]} failed")

    def isolated(self, command: Sequence[str]) -> list[str]:
        """It gets no settings of the user's, which could name a real server."""
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "PYTHONPATH": str(ROOT),
            "BENCH_LEDGER": str(self.ledger),
            "DO_NOT_TRACK": "1",
            **self.variables,
        }
        return ["env", "-i", *(f"{name}={value}" for name, value in variables.items()), *command]

    def start_caller(self, python: str, app: str) -> None:
        """For a system whose steps run in the process that asks for them. See `work.serve`."""
        with (self.folder / "caller.log").open("ab") as log:
            self._caller = psutil.Popen(
                self.isolated([python, "-m", f"{__package__}.apps.{app}"]),
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self._roles["caller"].append(self._caller)
        self.cleanup.callback(self._caller.communicate)
        self.cleanup.callback(self._caller.kill)

    def call(self, workflow: Workflow) -> float:
        print(workflow.name, file=self._caller.stdin, flush=True)
        if not (answer := self._caller.stdout.readline()):
            raise self.failure("the caller exited")
        return float(answer)

    def proportional_memory(self) -> dict[str, int]:
        """By role. A page that several processes share is divided among them (PSS)."""
        used = dict.fromkeys(self._roles, 0)
        for role in used:
            for process in self._family(role):
                with suppress(psutil.NoSuchProcess, psutil.AccessDenied):  # Either means that it is ending.
                    if process.cmdline()[: len(_REAPER)] != _REAPER:
                        used[role] += process.memory_full_info().pss
        return used
