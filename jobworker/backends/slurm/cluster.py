"""The calls to Slurm, which are the functions of calls.sh."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jobworker.backends.base import Run
from jobworker.backends.shell.directory import AnotherDirectory, Directory, Reading, identity_of, readings_in
from jobworker.backends.shell.programs import path_word, source
from jobworker.backends.slurm.settings import SlurmSettings
from jobworker.errors import BadRequest, Throttled, Unavailable
from jobworker.job import Json
from jobworker.redaction import excerpt

_ENTRY = re.compile(r"(?m)^([\d_+]+)\|(\w+)\|(\d+)\|([^|\n]*)\|(?:.*?/(jw-[0-9a-f]{32})/batch)?")
_NOTE = re.compile(r"(?m)^note\|(.*)\|(\d*)\|(\w*)$")
# What sbatch says when the spec is not at fault. Only the first kind should hold up the other jobs.
_TOO_MANY = re.compile(r"(Max|Grp)SubmitJob|Rate limit exceeded|submissions disabled|job queue full")
_WORTH_REPEATING = re.compile(
    r"timed out|Zero Bytes|Unable to contact|(connection|send|receive) failure|Connection re|socket error"
    r"|not connected|standby mode|authentication error|I/O error|temporarily (un|dis)|inactive or drain"
    r"|Unable to open file .*/batch"
)


class Entry(NamedTuple):
    """A job, as squeue shows it."""

    id: str
    word: str
    restarts: int
    reason: str
    mark: str
    """Empty for a job that something else made."""


class Sighting(NamedTuple):
    """All that is known of a run."""

    entry: Entry | None
    """`None` once Slurm has forgotten the job, or has requeued it, since it cannot start again."""
    reading: Reading
    note: str
    """Slurm's word for why it stopped the run, from what it wrote on the node."""
    strays: list[Entry]


class Cluster:
    """A run is named by its mark here, as in `Directory`. Its handle has Slurm's id as `job`."""

    def __init__(self, settings: SlurmSettings, gate: Callable[[], None]) -> None:
        self.directory = Directory(settings, gate, source("calls.sh", __package__))
        self._queue: str | None = None

    def memo(self) -> Json:
        return {"directory": self.directory.identity(), "queue": self._whose_queue()}

    def create(self, run: Run, script: str, runner: str, cwd: str) -> str:
        """Slurm's id for the run."""
        said = self._call(run, "create", run.id, script, runner, given=f"cwd={path_word(cwd)}").strip()
        if made := re.fullmatch(r"job (\d+)", said):
            return made[1]
        why = excerpt(said.removeprefix("no job:").strip() or "sbatch gave no reason", 1000)
        if _TOO_MANY.search(said):
            raise Throttled(why)
        if _WORTH_REPEATING.search(said) or "sbatch: " not in said:
            raise Unavailable(why)
        raise BadRequest(why)

    def find(self, run: Run) -> str:
        """Slurm's id for the run, or nothing."""
        return self._call(run, "id_of", run.id).strip()

    def release(self, run: Run) -> None:
        self._call(run, "release", run.id, run.handle["job"])

    def stop(self, run: Run) -> None:
        self._call(run, "stop", run.id)

    def tidy(self, job_ids: Sequence[str], over: Sequence[Run] = ()) -> None:
        self.directory.call(None, "tidy", " ".join(job_ids), *(run.id for run in over))

    def look_up(self, job_id: str) -> Entry | None:
        if not re.fullmatch(r"[0-9_]+", job_id):
            return None
        return next(
            iter(_entries(self.directory.call(None, "look_up", job_id).decode(errors="replace"))), None
        )

    def survey(self, runs: Sequence[Run], only_job: str = "") -> dict[str, Sighting]:
        """The runs must have one memo. With `only_job`, Slurm is asked for no other, so strays go unseen."""
        output = self._call(runs[0], "survey", only_job, *(run.id for run in runs))
        readings, entries = readings_in(output.encode()), defaultdict(list)
        notes = {mark: (restarts, note) for mark, restarts, note in _NOTE.findall(output)}
        for entry in _entries(output):
            entries[entry.mark].append(entry)
        return {run.id: _sighting(run, entries[run.id], readings[run.id], *notes[run.id]) for run in runs}

    def _whose_queue(self) -> str:
        if self._queue is None:
            self._queue = self.directory.call(None, "whose_queue").decode(errors="replace").strip()
        return self._queue

    def _call(self, run: Run, *words: str, given: str = "") -> str:
        """Clusters may share a disk, and in another's queue a live run would seem to be gone."""
        if (its := run.handle.get("queue")) and its != self._whose_queue():
            raise AnotherDirectory(
                f"this attempt was sent to {its}, but this worker reaches {self._queue}. Give all workers "
                "one via. If it was changed, change it back until the run has ended"
            )
        return self.directory.call(identity_of(run), *words, given=given).decode(errors="replace")


def _entries(output: str) -> list[Entry]:
    return [Entry(id, word, int(count), *rest) for id, word, count, *rest in _ENTRY.findall(output)]


def _sighting(run: Run, entries: list[Entry], reading: Reading, restarts: str, note: str) -> Sighting:
    """`restarts` is how often the job had been requeued when the run started, if it has."""
    entry = next((each for each in entries if each.id == run.handle.get("job")), None)
    if entry and restarts and entry.restarts > int(restarts) and entry.word != "COMPLETING":
        entry = None
    return Sighting(entry, reading, note, [each for each in entries if each is not entry])
