"""Starts and follows batch jobs. Each is made held and released once its id is stored, so no stray runs."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from jobworker.backends.base import Backend, Found, LogPage, Request, Run, Status, Submission
from jobworker.backends.shell.commands import ALIVE, CommandBackend
from jobworker.backends.shell.directory import AnotherDirectory, identity_of
from jobworker.backends.shell.programs import runner_program, source
from jobworker.backends.shell.spec import Spec, read_spec
from jobworker.backends.slurm.cluster import Cluster, Entry, Sighting
from jobworker.backends.slurm.options import asks_for_term, batch_script, options_of
from jobworker.backends.slurm.settings import SlurmSettings
from jobworker.backends.slurm.statuses import has_ended, status_in_queue, status_of
from jobworker.errors import RunMissing, Unreachable
from jobworker.job import Json


class SlurmBackend(CommandBackend[SlurmSettings]):
    Settings = SlurmSettings
    infrastructure_codes = frozenset({"NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "REQUEUED", "HOST_LOST"})

    def __init__(self, settings: SlurmSettings, gate: Callable[[], None] = lambda: None) -> None:
        self._cluster = Cluster(settings, gate)
        super().__init__(settings, gate, self._cluster.directory)

    def check(self, spec: Json) -> None:
        options_of(read_spec(spec))

    def preview(self, submission: Submission) -> Request:
        request = super().preview(submission)
        return replace(request, body=request.body | {"sbatch": self._options(read_spec(submission.spec))})

    def _options(self, spec: Spec) -> list[str]:
        return [*self.settings.sbatch, *options_of(spec)]

    def memo(self) -> Json:
        return self._cluster.memo()

    def submit(self, submission: Submission) -> Run:
        spec, memo = read_spec(submission.spec), submission.memo or self.memo()
        options = [f"--job-name={submission.mark}", *self._options(spec)]
        rest = f"forwards_term={'yes' if asks_for_term(options) else ''}\n{source('runner.sh', __package__)}"
        runner = runner_program(self.settings, submission, spec, self._env(), rest)
        try:
            job_id = self._cluster.create(
                Run(submission.mark, handle=memo), batch_script(options), runner, spec.cwd
            )
        except AnotherDirectory as error:
            # This call made no run. Unless an earlier one may have, the next gets a new memo.
            raise Unreachable(str(error)) from None
        return Run(job_id, handle=memo | {"mark": submission.mark})

    def find(self, submission: Submission) -> Found:
        run = Run(submission.mark, handle=submission.memo or self.memo())
        job_id = self._cluster.find(run)
        return Found([Run(job_id, handle=run.handle | {"mark": run.id})] if job_id else [])

    def handle_of(self, submission: Submission) -> Json:
        return {"mark": submission.mark}

    def start(self, run: Run) -> None:
        self._cluster.release(_named_by_mark(run))

    def poll(self, run: Run) -> Status:
        if self._is_foreign(run):
            return status_in_queue(self._foreign_entry(run))
        ours = _named_by_mark(run)
        sighting = self._survey([ours], only_job=run.id)[ours.id]
        if sighting.reading.state == "missing":
            raise RunMissing(f"the directory {self.settings.directory} has no run {ours.id}")
        if sighting.reading.ends_with_outputs:
            sighting = sighting._replace(reading=self._read_outputs(ours))
        return status_of(sighting)

    def poll_many(self, runs: Sequence[Run]) -> Mapping[str, Status]:
        """A run is left to `poll` if it was attached, has outputs, or has the same id as another."""
        counts = Counter(run.id for run in runs)
        made = [run for run in runs if identity_of(run) and counts[run.id] == 1]
        asked = [run for run in made if _memo_of(run) == _memo_of(made[-1])]
        sightings = self._survey([_named_by_mark(run) for run in asked]) if asked else {}
        return {
            run.id: status_of(sighting)
            for run, sighting in zip(asked, sightings.values(), strict=True)
            if sighting.reading.state != "missing" and not sighting.reading.ends_with_outputs
        }

    def cancel(self, run: Run) -> bool:
        if not self._is_foreign(run):
            self._cluster.stop(_named_by_mark(run))
        elif self._cluster.look_up(run.id):
            self._cluster.tidy([run.id])
        return True

    def release_run(self, run: Run) -> float | None:
        """An abandoned run may still be alive. One that we never released would stay held for good."""
        if not run.handle:
            return None
        ours = _named_by_mark(run)
        with suppress(AnotherDirectory):
            entry, reading, *_ = self._survey([ours])[ours.id]
            if entry and not has_ended(entry):
                if entry.word != "PENDING" or reading.state == "released":
                    return 4 * self.settings.poll_interval
                self._cluster.stop(ours)
            self._directory.call(identity_of(ours), "remove", ours.id)
        return None

    def cause(self, run: Run, status: Status) -> str:
        if self._is_foreign(run):
            return Backend.cause(self, run, status)
        return super().cause(_named_by_mark(run), status)

    def logs(self, run: Run, cursor: Any = None) -> LogPage:
        return LogPage([], cursor) if self._is_foreign(run) else super().logs(_named_by_mark(run), cursor)

    def _survey(self, runs: Sequence[Run], only_job: str = "") -> dict[str, Sighting]:
        """Also cancels strays, and takes the secrets out of runs that are over before they began."""
        sightings = self._cluster.survey(runs, only_job)
        strays = [stray.id for each in sightings.values() for stray in each.strays if not has_ended(stray)]
        over = [run for run in runs if _is_over_without_ending(sightings[run.id])]
        if strays or over:
            self._cluster.tidy(strays, over)
        return sightings

    def _is_foreign(self, run: Run) -> bool:
        """Whether a person attached a job that something else made. Only Slurm's word tells of it."""
        if not run.handle:
            return True
        entry = None if identity_of(run) else self._cluster.look_up(run.id)
        return bool(entry and entry.mark != run.handle["mark"])

    def _foreign_entry(self, run: Run) -> Entry:
        if entry := self._cluster.look_up(run.id):
            return entry
        raise RunMissing(
            f"Slurm shows no job {run.id!r} of this user. Of an array, attach each task, as in 7_0"
        )


def _named_by_mark(run: Run) -> Run:
    return Run(run.handle["mark"], handle=run.handle | {"job": run.id})


def _memo_of(run: Run) -> Json:
    return run.handle | {"mark": None}


def _is_over_without_ending(sighting: Sighting) -> bool:
    state = status_of(sighting).state
    return sighting.reading.state in ALIVE and state is not None and state.ended
