"""The routes that are about no one job: the fleet's figures, the services' notices, and a health check."""

import json
from typing import Annotated

from fastapi import Query, Request
from fastapi.responses import JSONResponse, Response
from msgspec.structs import asdict

from jobworker.job import Json, moment
from jobworker.web.api import models
from jobworker.web.api.routing import new_router
from jobworker.web.guard import API, HOOKS
from jobworker.web.hints import Hints
from jobworker.web.parameters import Allowed, Id, JobFilters
from jobworker.web.problems import Problem

router, outside = new_router(API, "fleet"), new_router("", "hooks")

_STATS = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Stats"}}}}
_LIMIT_LIST = {"type": "array", "items": {"$ref": "#/components/schemas/LimitStats"}}
_LIMITS = {
    "content": {"application/json": {"schema": {"type": "object", "properties": {"limits": _LIMIT_LIST}}}}
}
_NOTICE = {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}


class ReportQuery(JobFilters):
    by: str = "connection"
    """`connection`, `cause`, `name` or `label:NAME`."""
    every: str = ""
    """A duration such as `1h`, to have a row for each period too."""


@router.get("/stats", responses={200: _STATS})
async def get_stats(allowed: Allowed) -> Response:
    """The whole fleet in one reading. Durations are seconds."""
    return JSONResponse((await allowed.stats()).as_dict())


@router.get("/connections")
async def list_connections(allowed: Allowed) -> models.Connections:
    """What holds each connection's jobs up."""
    stats, found = await allowed.diagnosed_stats()
    return models.Connections(
        connections=[
            models.Connection(
                name=each.name,
                paused=each.paused,
                cause=found[each.name].cause,
                diagnosis=found[each.name].sentence,
            )
            for each in stats.connections
        ]
    )


@router.get("/limits", responses={200: _LIMITS})
async def list_limits(allowed: Allowed) -> Response:
    """Each limit and connection: its size, where that comes from, its use, and how many jobs wait."""
    return JSONResponse({"limits": [each.as_dict() for each in (await allowed.stats()).limits]})


@router.get("/sinks/{id}/dead-letters")
async def list_dead_letters(allowed: Allowed, id: Id) -> models.DeadLetters:
    """The notifications that a sink refused, oldest first."""
    return models.DeadLetters(
        dead_letters=[
            models.DeadLetter.of(each.change, refused_at=moment(each.refused_at), error=each.error)
            for each in await allowed.dead_letters(id)
        ]
    )


@router.get("/strays", response_model=models.Strays)
async def list_strays(allowed: Allowed) -> Response:
    """Runs that should not exist, such as a second run of one attempt."""
    found = await allowed.all_strays()
    return JSONResponse(
        {
            "strays": [
                {"job_id": job.id, "connection": job.connection, **asdict(stray)} for job, stray in found
            ]
        }
    )


@router.get("/report", response_model=models.Report)
async def get_report(allowed: Allowed, query: Annotated[ReportQuery, Query()]) -> Response:
    """Sums of the jobs that match, over all their attempts."""
    filters: Json = query.filters() | {"by": query.by, "every": query.every or None}
    return JSONResponse((await allowed.report(**filters)).as_dict())


@outside.post(
    HOOKS + "/{connection}",
    status_code=202,
    response_class=Response,
    openapi_extra={"requestBody": _NOTICE, "security": [{"bearer": []}, {"basic": []}]},
)
async def notify(request: Request, allowed: Allowed, connection: Id) -> Response:
    """A service's own notice that a run has changed. It is never believed: the run is polled now."""
    try:
        notice = json.loads(await request.body())
    except (ValueError, RecursionError):
        raise Problem(400, "The body is not JSON.") from None
    runs = allowed.runs_in_notice(connection, notice if isinstance(notice, dict) else {})
    hints: Hints = request.app.state.hints
    await hints.poll_soon(connection, runs)
    return Response(status_code=202)


@outside.get("/healthz", include_in_schema=False)
async def check_health() -> Response:
    """It does not ask Redis, since a restart of this server would not mend that."""
    return JSONResponse({"status": "ok"})
