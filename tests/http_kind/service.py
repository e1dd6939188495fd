"""A small service that can be spoken to with each `once`."""

import itertools

from jobworker.simulators.server import Response
from jobworker.simulators.service import ServiceSimulator

TOKEN = "made-up-Token-123"
WORDS = {
    "pending": "queued",
    "running": "busy",
    "stopping": "busy",
    "succeeded": "done",
    "failed": "broken",
    "cancelled": "stopped",
    "timed_out": "expired",
}
STARTS = {
    "token": {"headers": {"Idempotency-Key": "${mark}"}, "id": "body.id"},
    "id": {"json": {"id": "${mark}"}},
    "find": {"json": {"tag": "by jobworker: ${mark}"}, "id": "body.id"},
    "never": {"id": "body.id"},
}
PAGE = 50


class Renderer(ServiceSimulator):
    def __init__(self, once="token"):
        super().__init__()
        self.once = once
        self._numbers = itertools.count(1)
        self.route("POST", "/jobs", "create", self._create)
        self.route("GET", "/jobs", "list", self._list)
        self.route("GET", "/jobs/([^/]+)", "status", self._status)
        self.route("GET", "/jobs/([^/]+)/log", "log", self._log)
        self.route("DELETE", "/jobs/([^/]+)", "cancel", self._cancel)

    def settings(self):
        return {
            "kind": "http",
            "url": self.url,
            "token": TOKEN,
            "required": ["name"],
            "start": {"call": "POST /jobs", "once": self.once, **STARTS[self.once]},
            "poll": {
                "call": "GET /jobs/${id}",
                "word": "body.status",
                "message": "body.error",
                "code": "body.code",
                "outputs": "body.result",
                "states": {
                    "starting": ["queued"],
                    "running": ["busy"],
                    "succeeded": ["done"],
                    "failed": ["broken"],
                    "cancelled": ["stopped"],
                    "timed_out": ["expired"],
                },
            },
            "cancel": {"call": "DELETE /jobs/${id}"},
            "list": {
                "call": "GET /jobs",
                "query": {"after": "${next}"},
                "items": "body.jobs",
                "mark": "body.tag",
                "next": "body.next",
            },
            "log": {"call": "GET /jobs/${id}/log"},
        }

    def spec(self, name):
        return {"name": name}

    def authenticate(self, request):
        if (given := request.headers["Authorization"]) != f"Bearer {TOKEN}":
            return Response(401, {"message": f"who is {given}?"})
        return None

    def _create(self, request):
        body, key = request.json(), request.headers["Idempotency-Key"]
        if body.get("id") in self.runs:
            return Response(409, {"message": "that id is taken"})
        run = next((run for run in self.runs.values() if key and run.mark == key), None)
        run = run or self.add_run(body.get("id") or str(next(self._numbers)), body["name"], key, body)
        return Response(201, self._shown(run))

    def _shown(self, run):
        shown = {"id": run.id, "status": run.word or WORDS[run.phase], "tag": run.body.get("tag")}
        if run.phase == "failed":
            return shown | {"error": run.plan.cause, "code": run.plan.code}
        return shown | {"result": {"frames": run.plan.result}} if run.phase == "succeeded" else shown

    def _status(self, request, run_id):
        run = self.runs.get(run_id)
        return Response(200, self._shown(run)) if run and not run.missing else Response(404, {})

    def _list(self, request):
        runs, start = (
            [run for run in self.runs.values() if not run.missing],
            int(request.query.get("after", 0)),
        )
        more = {"next": start + PAGE} if runs[start + PAGE :] else {}
        return Response(200, {"jobs": [self._shown(run) for run in runs[start : start + PAGE]], **more})

    def _log(self, request, run_id):
        return Response(200, "\n".join(self.runs[run_id].log).encode(), {"Content-Type": "text/plain"})

    def _cancel(self, request, run_id):
        if self.runs[run_id].ended:
            return Response(409, {"message": "it has ended"})
        self.runs[run_id].cancel()
        return Response(204)
