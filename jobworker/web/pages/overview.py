"""The first page: the whole fleet, at a cost that does not grow with the number of jobs."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from jobworker.client.troubles import fleet_troubles, holdups, sink_trouble
from jobworker.job import FAILURES, State
from jobworker.web.pages.rendering import render
from jobworker.web.parameters import Allowed

router = APIRouter()

_ACTIVE = [State.SUBMITTING, State.STARTING, State.RUNNING]
_FAILURES_SHOWN = 6


@router.get("/")
async def show_overview(request: Request, allowed: Allowed) -> Response:
    stats, diagnoses = await allowed.diagnosed_stats()
    return render(
        request,
        "overview",
        stats=stats,
        groups={
            "active": _ACTIVE,
            "queued": [State.QUEUED],
            "succeeded": [State.SUCCEEDED],
            "failed": FAILURES,
        },
        diagnoses=diagnoses,
        limits={each.name: each for each in stats.limits},
        sink_troubles={each.name: sink_trouble(each, stats) for each in stats.notable_sinks},
        holdups={each.name: list(holdups(each, diagnoses[each.name])) for each in stats.connections},
        troubles=list(fleet_troubles(stats)),
        failures=await allowed.last_failures(_FAILURES_SHOWN),
    )
