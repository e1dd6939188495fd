"""The backend for Databricks."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from jobworker.backends.base import LogPage, Node, Request, Run, Status, Submission
from jobworker.backends.databricks.api import JobsApi
from jobworker.backends.databricks.codes import INFRASTRUCTURE_CODES, set_code
from jobworker.backends.databricks.logs import logs_of
from jobworker.backends.databricks.oauth import oauth_for
from jobworker.backends.databricks.pasted import check_not_pasted
from jobworker.backends.databricks.repairs import after_repair, later_repair, repair_body, unless_outdated
from jobworker.backends.databricks.replies import Created, Repaired, RunDetails, RunList
from jobworker.backends.databricks.results import cause_of, outputs_of
from jobworker.backends.databricks.service import DatabricksService
from jobworker.backends.databricks.settings import DatabricksSettings
from jobworker.backends.databricks.spec import CreateRequest, create_request
from jobworker.backends.databricks.states import NOTHING_FAILED, SUCCESS_WITH_FAILURES, status_of
from jobworker.backends.databricks.survey import Survey
from jobworker.backends.databricks.tasks import nodes_of
from jobworker.backends.databricks.templates import escaped, is_code
from jobworker.backends.exchanging import ExchangeBackend
from jobworker.backends.output_files import OutputFiles
from jobworker.backends.outputs import unavailable
from jobworker.errors import Denied, InvalidSpec, RunMissing, Unavailable
from jobworker.http import Exchange, retried
from jobworker.job import Json, State


class DatabricksBackend(ExchangeBackend[DatabricksSettings]):
    """A run's handle holds its `token` (the name), `workspace_id` and `output_prefix`, where it has them.

    That of a repaired run also holds `repairs` and `repair_id`.
    """

    Settings = DatabricksSettings
    idempotent = True
    infrastructure_codes = INFRASTRUCTURE_CODES

    def __init__(self, settings: DatabricksSettings, gate: Callable[[], None] = lambda: None) -> None:
        super().__init__(settings, gate)
        self._api = JobsApi(settings, self.http, oauth_for(settings, self.http), settings.workspace_id)
        self._survey = Survey(self._api, settings.poll_interval)
        self._files = OutputFiles(settings.output_roots, settings.request_timeout)

    def check(self, spec: Json) -> None:
        create_request(spec, self.settings, job_id="", attempt=1)
        check_not_pasted(spec)

    def literal(self, place: Sequence[str | int], text: str) -> str:
        return escaped(place, text)

    def is_code(self, spec: Json, place: Sequence[str | int]) -> bool:
        return is_code(spec, place)

    def privileged(self, spec: Json) -> str | None:
        additions = spec.get("jobworker")
        named = isinstance(additions, dict) and additions.get("token") is not None
        return "jobworker.token" if named else None

    def runs_in_notice(self, notice: Json) -> Sequence[str] | None:
        """A task's notice names the task's own run, and as its parent the one that is followed."""
        if not isinstance(run := notice.get("run"), dict):
            return None
        ids = (run.get("run_id"), run.get("parent_run_id"))
        return [str(run_id) for run_id in ids if isinstance(run_id, int | str)] or None

    def submit(self, submission: Submission) -> Run:
        try:
            request = create_request(submission.spec, self.settings, submission.job_id, submission.attempt)
        except InvalidSpec as error:
            # The producer's config allowed the spec and ours does not. Databricks has given no verdict.
            raise Denied(f"this worker's config does not allow the spec: {error}") from None
        route, body = _create_call(request, submission.mark)
        facts = {
            "token": request.token_name,
            "workspace_id": self.settings.workspace_id,
            "output_prefix": request.output_prefix,
        }
        handle = {key: value for key, value in facts.items() if value is not None}
        api = self._api.for_run(handle)
        run_id = api.post(route, body, Created).run_id
        return Run(str(run_id), _console_link(api, request.saved_job_id, run_id), handle)

    def preview(self, submission: Submission) -> Request:
        request = create_request(submission.spec, self.settings, submission.job_id, submission.attempt)
        return self._api.preview(*_create_call(request, submission.mark))

    def verify(self) -> bool:
        self._files.verify()
        for token_name in (None, *self.settings.tokens):
            self._api.for_run({"token": token_name}).get("runs/list", {"limit": 1}, RunList)
        return True

    def polls_alone(self, run: Run) -> bool:
        """A job's own token may come from a slow command, and a repair's history takes blocking calls."""
        return "token" in run.handle or "repairs" in run.handle

    def polling(self, run: Run) -> Exchange[Status]:
        api = self._api.for_run(run.handle)
        repaired = "repairs" in run.handle
        if repaired:
            details = DatabricksService(api).get_run_with_history(_number(run))
        else:
            details = yield from api.getting("runs/get", {"run_id": _number(run)}, RunDetails)
        if details.state is None and details.status is None:
            raise Unavailable(f"{self.http.host} described run {run.id} without its state")
        status = self._status(api, details)
        return unless_outdated(status, run, details) if repaired else status

    @property
    def nothing_to_repair(self) -> Collection[str]:
        return NOTHING_FAILED

    def find_repair(self, run: Run) -> Run | None:
        return later_repair(run, self._service_for(run).get_run_with_history(_number(run)))

    def repair(self, submission: Submission, run: Run) -> Run:
        repaired = self._api.for_run(run.handle).post(
            "runs/repair", repair_body(run, submission.spec), Repaired
        )
        return after_repair(run, repaired.repair_id)

    @property
    def survey_from(self) -> int:
        return self._survey.pays_from

    def survey(self, runs: Sequence[Run]) -> Mapping[str, Status]:
        # The listing may not show a run that was made with another token, or in another workspace.
        ids = [run.id for run in runs if self._api.for_run(run.handle).is_the_connections_own]
        listed = self._survey.active(ids, len(runs))
        statuses = {str(details.run_id): self._status(self._api, details) for details in listed}
        # A listed run lacks its tasks, which an ending needs.
        return {
            run_id: status for run_id, status in statuses.items() if status.state and not status.state.ended
        }

    @retried
    def cancel(self, run: Run) -> bool:
        self._api.for_run(run.handle).post("runs/cancel", {"run_id": _number(run)}, Json)
        return True

    def outputs(self, run: Run, status: Status) -> Json:
        outputs = outputs_of(self._service_for(run), status.raw)
        if "output_prefix" in run.handle:
            outputs["output_prefix"] = run.handle["output_prefix"]
            for key, value in self._files.outputs(outputs["output_prefix"], _work_began(status.raw)).items():
                if outputs.setdefault(key, value) != value:
                    outputs[key] = unavailable("both the run and its outputs.json have it. Rename that key")
        return outputs

    def cause(self, run: Run, status: Status) -> str:
        cause = cause_of(self._service_for(run), status, fallback=super().cause(run, status))
        if "output_prefix" in run.handle:
            return self._files.cause(run.handle["output_prefix"], _work_began(status.raw), cause)
        return cause

    def logs(self, run: Run, cursor: Any = None) -> LogPage:
        service = self._service_for(run)
        return logs_of(service, service.get_run(_number(run)), cursor or {})

    def nodes(self, run: Run) -> Sequence[Node]:
        service = self._service_for(run)
        return nodes_of(service, service.get_run(_number(run)))

    def service(self) -> DatabricksService:
        return DatabricksService(self._api)

    def close(self) -> None:
        super().close()
        if self._api.oauth:
            self._api.oauth.http.close()

    def _status(self, api: JobsApi, details: RunDetails) -> Status:
        status = status_of(details)
        if status.word == SUCCESS_WITH_FAILURES:
            status.state = State(self.settings.success_with_failures)
        status.url = details.run_page_url or _console_link(api, details.job_id, details.run_id)
        status.raw = details
        if status.state and status.state.ended:
            set_code(status, [details])
        return status

    def _service_for(self, run: Run) -> DatabricksService:
        return DatabricksService(self._api.for_run(run.handle))


def _console_link(api: JobsApi, job_id: int | str | None, run_id: int) -> str | None:
    workspace = ""
    if api.workspace_id:
        workspace = "?" + urlencode({"o" if api.workspace_id.isdigit() else "w": api.workspace_id})
    return None if job_id is None else f"{api.settings.url}/{workspace}#job/{job_id}/run/{run_id}"


def _work_began(run: RunDetails) -> int | None:
    """Databricks may repeat a task within one run, and only the last attempt's files count."""
    attempts = sorted((task.start_time, task.task_key) for task in run.tasks if task.start_time)
    return min({key: start for start, key in attempts}.values(), default=run.start_time)


def _create_call(request: CreateRequest, mark: str) -> tuple[str, Json]:
    route = "runs/submit" if request.saved_job_id is None else "run-now"
    return route, {**request.body, "idempotency_token": mark}


def _number(run: Run) -> int:
    """An attached run's id is whatever a user typed."""
    if not (run.id.isascii() and run.id.isdigit() and len(run.id) <= 19):
        raise RunMissing(f"{run.id!r} is not the id of a Databricks run, which is a 64-bit number")
    return int(run.id)
