"""The backend for Databricks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jobworker.backends.base import Backend, LogPage, Request, Run, Status, Submission
from jobworker.backends.databricks.api import JobsApi
from jobworker.backends.databricks.replies import Created, RunDetails, RunList
from jobworker.backends.databricks.results import cause_of, logs_of, outputs_of
from jobworker.backends.databricks.service import DatabricksService
from jobworker.backends.databricks.settings import DatabricksSettings
from jobworker.backends.databricks.spec import CreateRequest, create_request
from jobworker.backends.databricks.states import status_of
from jobworker.backends.databricks.survey import Survey
from jobworker.errors import Denied, InvalidSpec, RunMissing, Unavailable
from jobworker.http import retried
from jobworker.job import Json


class DatabricksBackend(Backend[DatabricksSettings]):
    """A run's handle holds its `token` (the name) and its `output_prefix`, where it has them."""

    Settings = DatabricksSettings
    idempotent = True

    def __init__(self, settings: DatabricksSettings, gate: Callable[[], None] = lambda: None) -> None:
        super().__init__(settings, gate)
        self._api = JobsApi(settings, self.http)
        self._survey = Survey(self._api, settings.poll_interval)

    def check(self, spec: Json) -> None:
        create_request(spec, self.settings, job_id="", attempt=1)

    def submit(self, submission: Submission) -> Run:
        try:
            request = create_request(submission.spec, self.settings, submission.job_id, submission.attempt)
        except InvalidSpec as error:
            # The producer's config allowed the spec and ours does not. Databricks has given no verdict.
            raise Denied(f"this worker's config does not allow the spec: {error}") from None
        route, body = _create_call(request, submission.mark)
        run_id = self._api.post(route, body, Created, request.token_name).run_id
        handle = {"token": request.token_name, "output_prefix": request.output_prefix}
        return Run(
            str(run_id),
            self._console_link(request.saved_job_id, run_id),
            {key: value for key, value in handle.items() if value is not None},
        )

    def preview(self, submission: Submission) -> Request:
        request = create_request(submission.spec, self.settings, submission.job_id, submission.attempt)
        return self._api.preview(*_create_call(request, submission.mark))

    def verify(self) -> bool:
        for token_name in (None, *self.settings.tokens):
            self._api.get("runs/list", {"limit": 1}, RunList, token_name)
        return True

    def poll(self, run: Run) -> Status:
        details = self._api.get("runs/get", {"run_id": _number(run)}, RunDetails, run.handle.get("token"))
        if details.state is None and details.status is None:
            raise Unavailable(f"{self.http.host} described run {run.id} without its state")
        return self._status(details)

    @property
    def survey_from(self) -> int:
        return self._survey.pays_from

    def survey(self, runs: Sequence[Run]) -> Mapping[str, Status]:
        # The connection's own credential may not see a run that was made with another token.
        listed = self._survey.active([run.id for run in runs if "token" not in run.handle], len(runs))
        statuses = {str(details.run_id): self._status(details) for details in listed}
        # A listed run lacks its tasks, which an ending needs.
        return {
            run_id: status for run_id, status in statuses.items() if status.state and not status.state.ended
        }

    @retried
    def cancel(self, run: Run) -> bool:
        self._api.post("runs/cancel", {"run_id": _number(run)}, Json, run.handle.get("token"))
        return True

    def outputs(self, run: Run, status: Status) -> Json:
        outputs = outputs_of(self._service_for(run), status.raw)
        if "output_prefix" in run.handle:
            outputs["output_prefix"] = run.handle["output_prefix"]
        return outputs

    def cause(self, run: Run, status: Status) -> str:
        return cause_of(self._service_for(run), status.raw, fallback=super().cause(run, status))

    def logs(self, run: Run, cursor: Any = None) -> LogPage:
        service = self._service_for(run)
        return logs_of(service, service.get_run(_number(run)), cursor or {})

    def service(self) -> DatabricksService:
        return DatabricksService(self._api)

    def _status(self, details: RunDetails) -> Status:
        status = status_of(details)
        status.url = details.run_page_url or self._console_link(details.job_id, details.run_id)
        status.raw = details
        return status

    def _service_for(self, run: Run) -> DatabricksService:
        return DatabricksService(self._api, run.handle.get("token"))

    def _console_link(self, job_id: int | str | None, run_id: int) -> str | None:
        return None if job_id is None else f"{self.settings.url}/#job/{job_id}/run/{run_id}"


def _create_call(request: CreateRequest, mark: str) -> tuple[str, Json]:
    route = "runs/submit" if request.saved_job_id is None else "run-now"
    return route, {**request.body, "idempotency_token": mark}


def _number(run: Run) -> int:
    """An attached run's id is whatever a user typed."""
    if not (run.id.isascii() and run.id.isdigit() and len(run.id) <= 19):
        raise RunMissing(f"{run.id!r} is not the id of a Databricks run, which is a 64-bit number")
    return int(run.id)
