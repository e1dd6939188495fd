"""A Databricks workspace's Jobs API and OAuth endpoints."""

import secrets
import time
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from typing import Any
from urllib.parse import parse_qsl

from jobworker.job import Json
from jobworker.simulators.server import Request, Response
from jobworker.simulators.service import Phase, ServiceSimulator, SimulatedRun

TOKEN = "simulated-access-token"
CLIENT_ID = "simulated-client-id"
CLIENT_SECRET = "simulated-client-secret"

_TASKS_PER_PAGE = 100
_LOGGING_TASKS = ("spark_python_task", "spark_jar_task", "python_wheel_task")
_WORDS: dict[Phase, str] = {
    "pending": "PENDING",
    "running": "RUNNING",
    "stopping": "TERMINATING",
    "succeeded": "SUCCESS",
    "failed": "FAILED",
    "cancelled": "CANCELED",
    "timed_out": "TIMEDOUT",
}
# Each result_state, with the termination code and the message that go with it.
_RESULTS = {
    "SUCCESS": ("SUCCESS", ""),
    "SUCCESS_WITH_FAILURES": ("SUCCESS_WITH_FAILURES", ""),
    "FAILED": ("RUN_EXECUTION_ERROR", "Workload failed, see run output for details"),
    "CANCELED": ("USER_CANCELED", "Run cancelled by user"),
    "TIMEDOUT": ("CANCELED", "Run timed out"),
    "UPSTREAM_FAILED": ("SKIPPED", "An upstream task failed"),
    "UPSTREAM_CANCELED": ("SKIPPED", "An upstream task was cancelled"),
    "EXCLUDED": ("SKIPPED", ""),
    "DISABLED": ("DISABLED", ""),
    "MAXIMUM_CONCURRENT_RUNS_REACHED": ("MAX_CONCURRENT_RUNS_EXCEEDED", ""),
}


@dataclass
class _Task:
    """One attempt at a task."""

    run_id: int
    settings: Json
    attempt: int
    word_if_run_fails: str


@dataclass
class _Run:
    simulated: SimulatedRun
    job_id: int
    start_time: int
    tasks: list[_Task] = field(default_factory=list)

    def word(self, task: _Task | None = None) -> str:
        word = self.simulated.word or _WORDS[self.simulated.phase]
        return task.word_if_run_fails if task and word == "FAILED" else word


class DatabricksSimulator(ServiceSimulator):
    """Kinds of call: "create", "status", "list", "cancel", "output" and "token".

    A run's `word` may be any life cycle state or result state. As on Databricks, only notebooks
    have a result, and only programs have logs.
    """

    def __init__(self, port: int = 0, *, oauth: bool = False) -> None:
        super().__init__(port)
        self.oauth = oauth
        self.access_tokens = {TOKEN}
        """The personal access tokens that work."""
        self.token_lifetime = 3600.0
        """Seconds that a new OAuth token lasts."""
        self.saved_jobs: dict[int, Json] = {42: self.spec("saved job")}
        """What `run-now` can start, by job id. Each is shaped like a one-time run."""
        self.failing_tasks: set[str] = set()
        """The task keys that fail when a run created from now on fails. Else its first task does."""
        self.forbidden: set[str] = set()
        """Ids of clusters, saved jobs and runs on which the caller has no permission."""
        self.state_fields = ("state", "status")
        """Which of the older and the newer description a run has."""
        # Odd and above 2^53, so that none survives a trip through a float.
        self._ids = count(2**53 + 1, 2)
        self._runs: dict[int, _Run] = {}
        self._tasks: dict[int, tuple[_Run, _Task]] = {}
        self._marked: dict[str, SimulatedRun] = {}
        self._oauth_tokens: dict[str, float] = {}
        jobs = r"/api/2\.[12]/jobs"
        self.route("POST", f"{jobs}/runs/submit", "create", self._submit)
        self.route("POST", f"{jobs}/run-now", "create", self._run_now)
        self.route("GET", f"{jobs}/runs/get", "status", partial(self._about_a_run, self._get))
        self.route("POST", f"{jobs}/runs/cancel", "cancel", partial(self._about_a_run, self._cancel))
        self.route("GET", f"{jobs}/runs/get-output", "output", partial(self._about_a_run, self._output))
        self.route("GET", f"{jobs}/runs/list", "list", self._list)
        self.route("GET", r"/\.well-known/databricks-config", "token", self._host_metadata)
        self.route("GET", r"/oidc/\.well-known/oauth-authorization-server", "token", self._discovery)
        self.route("POST", "/oidc/v1/token", "token", self._grant)

    def settings(self) -> dict[str, Any]:
        oauth = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
        return {"kind": "databricks", "url": self.url, **(oauth if self.oauth else {"token": TOKEN})}

    def spec(self, name: str) -> Json:
        """A program and then a notebook, so that its runs have both logs and a result."""
        cluster = {"existing_cluster_id": "0131-093000-example"}
        work = {"task_key": "work", "spark_python_task": {"python_file": "dbfs:/work.py"}}
        report = {"task_key": "report", "notebook_task": {"notebook_path": "/Shared/report"}}
        return {
            "run_name": name,
            "tasks": [work | cluster, report | cluster | {"depends_on": [{"task_key": "work"}]}],
        }

    def authenticate(self, request: Request) -> Response | None:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if request.kind == "token":
            return None
        if scheme != "Bearer":
            return _error(401, "UNAUTHENTICATED", "Credential was not sent")
        if token in self.access_tokens or time.monotonic() < self._oauth_tokens.get(token, 0):
            return None
        return _error(403, "PERMISSION_DENIED", "Invalid access token.")

    def expire_tokens(self) -> None:
        self._oauth_tokens.clear()

    def throttled(self, seconds: float) -> Response:
        response = _error(429, "REQUEST_LIMIT_EXCEEDED", "Too many requests")
        response.headers["Retry-After"] = f"{seconds:g}"
        return response

    def _host_metadata(self, request: Request) -> Response:
        """Recent versions of Databricks' own client find the OAuth endpoints only through this."""
        return Response(200, {"oidc_endpoint": f"{self.url}/oidc", "workspace_id": "1"})

    def _discovery(self, request: Request) -> Response:
        oidc = f"{self.url}/oidc/v1"
        return Response(
            200, {"authorization_endpoint": f"{oidc}/authorize", "token_endpoint": f"{oidc}/token"}
        )

    def _grant(self, request: Request) -> Response:
        pair = b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        if request.headers.get("Authorization") != f"Basic {pair}":
            return Response(401, {"error": "invalid_client", "error_description": "Authentication failed"})
        form = dict(parse_qsl(request.body.decode()))
        if (form.get("grant_type"), form.get("scope")) != ("client_credentials", "all-apis"):
            return Response(400, {"error": "invalid_request", "error_description": "Wrong grant or scope"})
        token = secrets.token_urlsafe()
        self._oauth_tokens[token] = time.monotonic() + self.token_lifetime
        return Response(
            200, {"access_token": token, "token_type": "Bearer", "expires_in": self.token_lifetime}
        )

    def _submit(self, request: Request) -> Response:
        body = request.json()
        return self._create(body, body, job_id=next(self._ids))

    def _run_now(self, request: Request) -> Response:
        body = request.json()
        if (job_id := int(body["job_id"])) not in self.saved_jobs:
            return _invalid(f"Job {job_id} does not exist.")
        return self._refusal("job", job_id) or self._create(body, self.saved_jobs[job_id], job_id)

    def _create(self, body: Json, definition: Json, job_id: int) -> Response:
        mark = body.get("idempotency_token")
        if len(mark or "") > 64:
            return _invalid("The idempotency token must have at most 64 characters.")
        if mark and (earlier := self._marked.get(mark)):
            if earlier.missing:
                return _invalid("The run with this idempotency token was deleted.")
            return Response(200, {"run_id": int(earlier.id)})
        tasks = definition.get("tasks") or [{**definition, "task_key": "main"}]
        for task in tasks:
            if not any(key.endswith("_task") for key in task):
                return _invalid(f"No task defined for {task['task_key']}.")
            if refusal := self._refusal("cluster", task.get("existing_cluster_id")):
                return refusal
        attempts, run_id = self._attempts(tasks), next(self._ids)
        simulated = self.add_run(str(run_id), definition.get("run_name", "Untitled"), mark, body)
        run = self._runs[run_id] = _Run(simulated, job_id, int(time.time() * 1000), attempts)
        self._tasks.update({task.run_id: (run, task) for task in attempts})
        if mark:
            self._marked[mark] = simulated
        return Response(200, {"run_id": run_id})

    def _attempts(self, tasks: list[Json]) -> list[_Task]:
        """Every attempt that the tasks make if the run fails."""
        keys = [task["task_key"] for task in tasks]
        failing = self.failing_tasks.intersection(keys) or {keys[0]}
        broken, attempts = set(failing), []
        for key, task in zip(keys, tasks, strict=True):
            words = ["SUCCESS"]
            if any(upstream["task_key"] in broken for upstream in task.get("depends_on", ())):
                words = ["UPSTREAM_FAILED"]
                broken.add(key)
            elif key in failing:
                words = ["FAILED"] * (1 + min(max(task.get("max_retries", 0), 0), 10))
            attempts += [_Task(next(self._ids), task, number, word) for number, word in enumerate(words)]
        return attempts

    def _about_a_run(
        self, handler: Callable[[Request, _Run, _Task | None], Response], request: Request
    ) -> Response:
        run_id = int((request.json() if request.body else request.query)["run_id"])
        run, task = self._tasks.get(run_id) or (self._runs.get(run_id), None)
        if run is None or run.simulated.missing:
            return _invalid(f"Run {run_id} does not exist.")
        return self._refusal("run", run.simulated.id) or handler(request, run, task)

    def _get(self, request: Request, run: _Run, task: _Task | None) -> Response:
        if task:
            return Response(200, self._describe_task(run, task))
        return Response(200, self._describe(run, first_task=int(request.query.get("page_token", 0))))

    def _cancel(self, request: Request, run: _Run, task: _Task | None) -> Response:
        run.simulated.cancel()
        return Response(200, {})

    def _output(self, request: Request, run: _Run, task: _Task | None) -> Response:
        if task is None and len(run.tasks) > 1:
            return _invalid("Retrieving the output of runs with multiple tasks is not supported.")
        task = task or run.tasks[0]
        word, plan = run.word(task), run.simulated.plan
        output: Json = {"metadata": self._describe_task(run, task)}
        if "notebook_task" in task.settings:
            output["notebook_output"] = (
                {"result": plan.result, "truncated": False} if word == "SUCCESS" else {}
            )
        if any(kind in task.settings for kind in _LOGGING_TASKS) and word not in (
            "PENDING",
            "UPSTREAM_FAILED",
        ):
            output |= {"logs": "".join(f"{line}\n" for line in run.simulated.log), "logs_truncated": False}
        if word == "FAILED":
            output |= {
                "error": plan.cause,
                "error_trace": f"Traceback (most recent call last):\n{plan.cause}",
            }
        return Response(200, output)

    def _list(self, request: Request) -> Response:
        query = request.query
        active, completed = query.get("active_only") == "true", query.get("completed_only") == "true"
        limit = int(query.get("limit", 20)) or 25
        if not 0 < limit <= 25 or (active and completed):
            return _invalid("limit must be at most 25, and active_only excludes completed_only.")
        earliest, latest = int(query.get("start_time_from", 0)), int(query.get("start_time_to", 2**63))
        job_id, below = int(query.get("job_id", 0)), int(query.get("page_token", 2**63))
        matching = (
            run
            for run_id, run in reversed(self._runs.items())
            if run_id < below
            and earliest <= run.start_time <= latest
            and job_id in (0, run.job_id)
            and not (run.simulated.missing or run.simulated.id in self.forbidden)
            and not (active if run.simulated.ended else completed)
        )
        runs = list(islice(matching, limit + 1))
        first_task = 0 if query.get("expand_tasks") == "true" else None
        page: Json = {"runs": [self._describe(run, first_task) for run in runs[:limit]]} if runs else {}
        if len(runs) > limit:
            page["next_page_token"] = runs[limit - 1].simulated.id
        return Response(200, page)

    def _describe(self, run: _Run, first_task: int | None) -> Json:
        simulated, word = run.simulated, run.word()
        duration = int((simulated.ends - simulated.created) * 1000) if simulated.ended else None
        description: Json = {
            "run_id": int(simulated.id),
            "job_id": run.job_id,
            "run_name": simulated.name,
            "run_type": "JOB_RUN" if run.job_id in self.saved_jobs else "SUBMIT_RUN",
            "run_page_url": f"{self.url}/?o=1#job/{run.job_id}/run/{simulated.id}",
            "start_time": run.start_time,
            "end_time": 0 if duration is None else run.start_time + duration,
            **self._progress(word),
        }
        if first_task is not None:
            tasks = [task for task in run.tasks if task.attempt == 0 or word == "FAILED"]
            end = first_task + _TASKS_PER_PAGE
            description["tasks"] = [self._describe_task(run, task) for task in tasks[first_task:end]]
            if end < len(tasks):
                description["next_page_token"] = str(end)
        return description

    def _describe_task(self, run: _Run, task: _Task) -> Json:
        own = {"run_id": task.run_id, "attempt_number": task.attempt}
        return task.settings | own | self._progress(run.word(task))

    def _progress(self, word: str) -> Json:
        state: Json = {"life_cycle_state": word, "state_message": ""}
        status: Json = {"state": "WAITING" if word == "WAITING_FOR_RETRY" else word}
        if word in _RESULTS or word in ("SKIPPED", "INTERNAL_ERROR"):
            code, message = _RESULTS.get(word, (word, ""))
            kind = "SUCCESS" if word.startswith("SUCCESS") else "CLIENT_ERROR"
            details = {"code": code, "type": kind, "message": message}
            status = {"state": "TERMINATED", "termination_details": details}
            if word in _RESULTS:
                state = {"life_cycle_state": "TERMINATED", "result_state": word, "state_message": message}
        return {
            key: value for key, value in (("state", state), ("status", status)) if key in self.state_fields
        }

    def _refusal(self, kind: str, identifier: object) -> Response | None:
        if str(identifier) not in self.forbidden:
            return None
        return _error(403, "PERMISSION_DENIED", f"User does not have permissions on {kind} {identifier}.")


def _error(status: int, code: str, message: str) -> Response:
    return Response(status, {"error_code": code, "message": message})


def _invalid(message: str) -> Response:
    return _error(400, "INVALID_PARAMETER_VALUE", message)
