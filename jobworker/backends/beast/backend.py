"""Starts runs on Beast and follows them. Beast neither de-duplicates nor cancels."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from jobworker.backends.base import Found, LogPage, Request, Run, Status, Submission
from jobworker.backends.beast import log
from jobworker.backends.beast.api import Api
from jobworker.backends.beast.arguments import conceal_variables, masked, resolve
from jobworker.backends.beast.service import BeastService, reading_run
from jobworker.backends.beast.settings import BeastSettings
from jobworker.backends.beast.spec import Spec, parse
from jobworker.backends.exchanging import ExchangeBackend
from jobworker.errors import Refused, RunMissing, ServiceError, Unavailable
from jobworker.http import Exchange, segment
from jobworker.job import Json, State
from jobworker.redaction import excerpt

_STATES = {
    "NEW": State.STARTING,
    "BUFFERED": State.STARTING,
    "QUEUED": State.STARTING,
    "ALLOCATING": State.STARTING,
    "ALLOCATED": State.STARTING,
    "SUBMITTING": State.STARTING,
    "RETRY": State.STARTING,
    "RUNNING": State.RUNNING,
    "COMPLETED": State.SUCCEEDED,
    "FAILED": State.FAILED,
    "SCHEDULING_FAILED": State.FAILED,
    "RETRIES_EXCEEDED": State.FAILED,
    "SUBMISSION_FAILED": State.FAILED,
    "STALE": State.FAILED,
}
_TAIL_CHARACTERS = 4000


class BeastBackend(ExchangeBackend[BeastSettings]):
    Settings = BeastSettings
    infrastructure_codes = frozenset({"SCHEDULING_FAILED", "SUBMISSION_FAILED", "STALE"})

    def __init__(self, settings: BeastSettings, gate: Callable[[], None] = lambda: None) -> None:
        super().__init__(settings, gate)
        self._api = Api(settings, self.http)
        self._service = BeastService(self._api)
        self._missing_since: dict[str, float] = {}

    def check(self, spec: Json) -> None:
        parse(spec)

    def warnings(self, spec: Json) -> list[str]:
        return parse(spec).warnings

    def privileged(self, spec: Json) -> str | None:
        arguments = spec.get("extraArgs")
        for name, value in arguments.items() if isinstance(arguments, dict) else ():
            if isinstance(value, dict) and value.get("env") is not None:
                return f"extraArgs.{name}.env"
        return None

    def submit(self, submission: Submission) -> Run:
        spec = parse(submission.spec)
        body = spec.body(submission.mark, partial(resolve, self.settings.variables))
        return self._run(self._api.create(spec.job_name, body), spec)

    def preview(self, submission: Submission) -> Request:
        spec = parse(submission.spec)
        return self._api.preview(spec.job_name, spec.body(submission.mark, masked))

    def verify(self) -> bool:
        self._service.runs_tagged("jobworker-doctor")
        return True

    def find(self, submission: Submission) -> Found:
        spec = parse(submission.spec)
        ids = self._service.runs_tagged(spec.client_tag or submission.mark)
        if spec.client_tag is None:
            return Found([self._run(run_id, spec) for run_id in ids])
        # A user's tag outlives a job. Noting what it held before tells our run from those, even once ended.
        memo = submission.memo
        if memo is None:
            adopted = self._active_run(spec.client_tag, ids)
            memo = {"earlier": [run_id for run_id in ids if run_id != adopted]}
        earlier = set(memo["earlier"])
        return Found([self._run(run_id, spec) for run_id in ids if run_id not in earlier], memo)

    def polling(self, run: Run) -> Exchange[Status]:
        self._conceal_arguments(run)
        info = yield from reading_run(self._api, run.id)
        stage = info.get("lifeCycleStage")
        if not isinstance(stage, str):
            raise Unavailable(f"{self.http.host} described the request {run.id!r} without a lifeCycleStage")
        state, url = _STATES.get(stage), self._log_url(run.id)
        message = f"the run ended as {stage}. Its log is at {url}" if state is State.FAILED else None
        return Status(state, stage, message, url, raw=info, code=stage if state is State.FAILED else None)

    def outputs(self, run: Run, status: Status) -> Json:
        outputs: Json = status.raw or {}
        _drop_arguments(outputs)
        return outputs

    def cause(self, run: Run, status: Status) -> str:
        ending = super().cause(run, status)
        self._conceal_arguments(run)
        try:
            lines = log.tail(self._api, run.id)
        except ServiceError as error:
            return f"{ending}\nThe log could not be read: {error}"
        # Lists show only an error's first line, and a log's last one is the likeliest to name the cause.
        return excerpt("\n".join([*lines[-1:], ending, *lines[:-1]]), _TAIL_CHARACTERS)

    def logs(self, run: Run, cursor: Any = None) -> LogPage:
        self._conceal_arguments(run)
        return log.new_lines(self._api, run.id, cursor or 0)

    def service(self) -> BeastService:
        return self._service

    def close(self) -> None:
        self._api.close()
        super().close()

    def _active_run(self, tag: str, ids: list[str]) -> str | None:
        active = [run_id for run_id in ids if self._is_active(tag, run_id)]
        if len(active) > 1:
            raise Refused(
                f"several runs are active under the clientTag {tag!r}: {', '.join(active)}. "
                "Retry the job when no more than one is active, or give it another tag"
            )
        return active[0] if active else None

    def _is_active(self, tag: str, run_id: str) -> bool:
        try:
            state = self.poll(Run(run_id)).state
        except Refused as error:
            # A run may be too new to show. One that stays missing was purged, though its tag lists it.
            if isinstance(error, RunMissing) and self._long_missing(run_id):
                return False
            raise Unavailable(f"cannot tell whether a run under the tag {tag!r} is active: {error}") from None
        return state is None or not state.ended

    def _long_missing(self, run_id: str) -> bool:
        now = time.monotonic()
        return now - self._missing_since.setdefault(run_id, now) >= self.settings.settle_time

    def _run(self, run_id: str, spec: Spec) -> Run:
        return Run(run_id, self._log_url(run_id), {"variables": spec.variables} if spec.variables else {})

    def _log_url(self, run_id: str) -> str:
        return f"{self.http.base_url}/job/logs/{segment(run_id)}"

    def _conceal_arguments(self, run: Run) -> None:
        """Beast may repeat a run's arguments to any worker, not only to the one that resolved them."""
        conceal_variables(self.settings.variables, run.handle.get("variables", ()))


def _drop_arguments(value: Json | list[Any]) -> None:
    """In place, since a copy of a large reply costs several times what reading it did."""
    if isinstance(value, dict):
        value.pop("extraArgs", None)
    for inner in value.values() if isinstance(value, dict) else value:
        if type(inner) is dict or type(inner) is list:
            _drop_arguments(inner)
