"""The schedules, each with its last times, and the preview of a backfill."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import Response

from jobworker.client.client import Client
from jobworker.config.schedule import LABEL
from jobworker.errors import UsageError
from jobworker.operations.backfill import PlannedTime
from jobworker.operations.verbs import VERBS
from jobworker.web.pages.rendering import render
from jobworker.web.parameters import Allowed, Id, When

router = APIRouter(prefix="/schedules")

_SCHEDULES_A_PAGE = 50


@router.get("")
async def show_schedules(
    request: Request, allowed: Allowed, skip: Annotated[int, Query(ge=0)] = 0
) -> Response:
    reports, end = await allowed.schedules(), skip + _SCHEDULES_A_PAGE
    tables = await allowed.timetable()
    shown = [each for each in reports[skip:end] if each.name in tables.schedules]
    return render(
        request,
        "schedules",
        reports=shown,
        tables=tables,
        times=await allowed.schedule_times([each.name for each in shown]),
        more=end if reports[end:] else None,
        backfills=await allowed.backfills(),
        skip=skip,
    )


@router.get("/{id}")
async def show_schedule(request: Request, allowed: Allowed, id: Id) -> Response:
    return render(
        request,
        "schedule",
        report=await allowed.schedule(id),
        tables=await allowed.timetable(),
        times=(await allowed.schedule_times([id]))[id],
        backfill=(await allowed.backfills()).get(id),
        label=f"{LABEL}={id}",
    )


@router.get("/{id}/preview")
async def preview_backfill(
    request: Request, allowed: Allowed, id: Id, start: When = "", end: When = "", max_active: int = 1
) -> Response:
    """A mistake keeps the form."""
    await allowed.schedule(id)
    given, mistake = {"start": start, "end": end, "max_active": max_active}, None
    plan: list[PlannedTime] = []
    try:
        if start or end:
            plan, _ = await allowed.do(VERBS[Client.backfill], id, given | {"dry_run": True})
    except UsageError as error:
        mistake = str(error)
    return render(
        request,
        "backfill",
        422 if mistake else 200,
        name=id,
        table=(await allowed.timetable()).schedules[id],
        given=given,
        mistake=mistake,
        plan=plan,
        actions=Counter(planned.action for planned in plan),
    )
