"""The `shell` kind as a service. Its runs are real processes, and are known only by what they write."""

import fcntl
import random
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from chaos import command
from jobworker.job import Json, mark_of
from jobworker.simulators.server import Fault, Request, Response
from jobworker.simulators.service import FOREVER, Outcome, Plan, ServiceSimulator, SimulatedRun

RELAY = "CHAOS_RELAY"


class Machine(ServiceSimulator):
    """Workers pass each real call's reply through this server, so that the services' faults hit it too."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._journal = (folder / command.JOURNAL).open("w+")
        self._unread = ""
        self._starts: dict[tuple[str, ...], SimulatedRun] = {}
        # Commands end when this is released, also if the trial is killed.
        self._trial = (folder / command.TRIAL_LOCK).open("w")
        fcntl.flock(self._trial, fcntl.LOCK_EX)
        for kind in ("create", "status", "cancel"):
            self.route("POST", f"/{kind}", kind, lambda _: Response(200, {}))

    def settings(self) -> dict[str, Any]:
        return {"kind": "shell", "directory": str(self._folder / "runs"), "env": {RELAY: self.url}}

    def spec(self, name: str) -> Json:
        """It holds the name's script, since a command cannot ask for it."""
        plans = [f"{plan.outcome} {plan.duration}" for plan in self._scripts[name] or [self.plan]]
        [helper] = random.Random(name).choices(list(command.HELPERS), list(command.HELPERS.values()))
        return self.command(name, plans, helper)

    def command(self, name: str, plans: Sequence[str], helper: str = "none") -> Json:
        words = [sys.executable, "-IS", command.__file__, name, helper, *plans]
        return {"command": words, "cwd": str(self._folder)}

    def runs_in(self, call: Request) -> list[str]:
        return list(call.json()) if call.kind == "status" else []

    def answer(self, request: Request) -> tuple[Response | None, Fault | None]:
        self._read_journal()
        return super().answer(request)

    def end_runs(self) -> None:
        """Only now is it known how each run has ended. One that was still alive counts as endless."""
        self._trial.close()
        fcntl.flock(self._journal, fcntl.LOCK_EX)
        self._read_journal()
        fcntl.flock(self._journal, fcntl.LOCK_UN)

    def stop(self) -> None:
        super().stop()
        self.end_runs()
        self._journal.close()

    def _read_journal(self) -> None:
        with self.lock:
            *lines, self._unread = (self._unread + self._journal.read()).split("\n")
            for line in lines:
                self._take_note(*line.split(maxsplit=6))

    def _take_note(
        self, name: str, job_id: str, attempt: str, began: str, at: str, word: str, given: str = ""
    ) -> None:
        """A run lasts until the last sign of any of its processes. With no outcome, it was killed."""
        if word == "started":
            run_id = mark = mark_of(job_id, int(attempt))
            while run_id in self.runs:
                run_id += "+"
            run = SimulatedRun(run_id, name, mark, {"input": given}, Plan("cancelled"), created=float(began))
            self.runs[run_id] = self._starts[job_id, attempt, began] = run
        run = self._starts[job_id, attempt, began]
        lived = FOREVER if word == "left" else float(at) - run.created
        run.plan = replace(run.plan, duration=max(run.plan.duration, lived))
        if word in ("succeeded", "failed"):
            run.plan = replace(run.plan, outcome=cast(Outcome, word))
