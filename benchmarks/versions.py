"""Runs the released version or the present one, each by its own code alone."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.fleet import CONNECTION, Fleet
from benchmarks.processes import ROOT, Failed, Skipped
from benchmarks.service import Service
from jobworker.job import Json
from jobworker.processes import JOBWORKER

RELEASED = "cb1fa80"


@contextmanager
def released_source(commit: str = RELEASED) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        try:
            archive = subprocess.check_output(["git", "archive", commit, "jobworker"], cwd=ROOT)
        except (FileNotFoundError, subprocess.CalledProcessError):
            raise Skipped(f"it needs git, and a clone that has commit {commit}") from None
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield Path(folder)


class Version(Fleet):
    """A fleet and a producer that import jobworker from the folder `source`."""

    def __init__(
        self,
        source: Path,
        service: Service,
        kind: str,
        *,
        interval: float = 15,
        workers: int = 1,
        sink: Json | None = None,
    ) -> None:
        super().__init__(service, kind, interval=interval, workers=workers, sink=sink)
        self.service, self._source = service, source

    def set_up(self) -> None:
        self.configure()
        environment = {"PYTHONPATH": str(self._source)}
        if self._workers:
            self.start("beat", [*JOBWORKER, "beat"], environment)
            self.start("worker", [*JOBWORKER, "worker"], environment)
        self._producer = self.cleanup.enter_context(
            subprocess.Popen(
                [sys.executable, "-P", ROOT / "benchmarks/producer.py"],
                env=os.environ | environment,
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        if not Path(imported := self._answer()).is_relative_to(self._source):
            raise Failed(f"the producer imported {imported}, which is not in {self._source}")
        if self._workers:
            self.until("a worker", lambda: " ready." in (self.folder / "worker.log").read_text())

    def produce(self, method: str, arguments: Sequence[object]) -> float:
        """Call a method of `Client` for each argument. Returns the producer's CPU seconds."""
        order = [method, [(CONNECTION, argument) for argument in arguments]]
        print(json.dumps(order), file=self._producer.stdin, flush=True)
        return float(self._answer())

    def _attach(self, remote_ids: Sequence[str]) -> None:
        self.produce("attach", remote_ids)

    def _answer(self) -> str:
        assert self._producer.stdout
        if not (line := self._producer.stdout.readline()):
            raise Failed("the producer exited")
        return line.strip()
