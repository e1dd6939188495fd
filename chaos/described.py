"""A service that jobworker knows only by a description in the config, as the kind `http`."""

from typing import Any

from jobworker.job import Json
from jobworker.simulators.server import Request, Response
from jobworker.simulators.service import ServiceSimulator, SimulatedRun


class DescribedService(ServiceSimulator):
    """It takes no idempotency token, so only the lookup keeps a lost reply from making a second run."""

    def __init__(self) -> None:
        super().__init__()
        self.route("POST", "/runs", "create", self._create)
        self.route("GET", "/runs", "find", self._find)
        self.route("GET", "/runs/([^/]+)", "status", self._status)
        self.route("DELETE", "/runs/([^/]+)", "cancel", self._cancel)

    def settings(self) -> dict[str, Any]:
        endings = {word: [word] for word in ("succeeded", "failed", "cancelled")}
        states = {"starting": ["pending"], "running": ["running", "stopping"], **endings}
        return {
            "kind": "http",
            "url": self.url,
            "start": {"call": "POST /runs", "json": {"tag": "${mark}"}, "once": "find", "id": "body.id"},
            "poll": {"call": "GET /runs/${id}", "word": "body.phase", "states": states},
            "cancel": {"call": "DELETE /runs/${id}"},
            "list": {"call": "GET /runs", "query": {"tag": "${mark}"}, "items": "body", "mark": "body.tag"},
        }

    def spec(self, name: str) -> Json:
        return {"name": name}

    def _create(self, request: Request) -> Response:
        body = request.json()
        return Response(201, _shown(self.add_run(f"run-{len(self.runs)}", body["name"], body["tag"], body)))

    def _find(self, request: Request) -> Response:
        return Response(200, [_shown(run) for run in self.runs.values() if run.mark == request.query["tag"]])

    def _status(self, _: Request, run_id: str) -> Response:
        return Response(200, _shown(self.runs[run_id]))

    def _cancel(self, _: Request, run_id: str) -> Response:
        self.runs[run_id].cancel()
        return Response(204)


def _shown(run: SimulatedRun) -> Json:
    return {"id": run.id, "phase": run.phase, "tag": run.mark}
