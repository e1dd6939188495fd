"""The API's routes for schedules, beside those that verbs get by themselves."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import Body
from pydantic import AfterValidator, BaseModel, ConfigDict

from jobworker.client.client import Client
from jobworker.job import Json, State
from jobworker.operations.verbs import VERBS
from jobworker.web.api import models
from jobworker.web.api.routing import new_router
from jobworker.web.guard import API
from jobworker.web.parameters import Allowed, Id

router = new_router(f"{API}/schedules", "schedules")

_Time = Annotated[datetime, AfterValidator(lambda time: time.astimezone(UTC))]


class _Report(BaseModel):
    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)


class BackfillProgress(_Report):
    state: str
    """running, stopped or finished."""
    first_time: _Time
    last_time: _Time
    total: int
    left: int
    active: int
    failed: int
    max_active: int
    note: str | None


class ScheduleSummary(_Report):
    name: str
    timing: str
    next_time: _Time | None
    last_time: _Time | None
    last_job: str | None
    last_state: State | Literal["skipped"] | None
    note: str | None
    paused: bool
    paused_until: _Time | None
    set_by: str | None
    backfill: BackfillProgress | None


class ScheduleList(_Report):
    schedules: list[ScheduleSummary]
    set_aside: dict[str, str]
    """The mistake in each wrong table."""


class ScheduledTime(_Report):
    time: _Time
    outcome: str
    """The state of its job or workflow. Or else due, missed, paused, passed_over, refused or unknown."""
    job: str | None
    workflow: str | None
    note: str | None


class Schedule(ScheduleSummary):
    times: list[ScheduledTime]
    """The last 30, newest first."""


class NewBackfill(models.Arguments):
    start: str
    """A date or a time, by default in the schedule's zone."""
    end: str
    """It is included."""
    max_active: int = 1
    dry_run: bool = False


class PlannedTime(_Report):
    time: _Time
    action: str
    """run, rerun or leave."""
    id: str | None
    state: State | Literal["skipped"] | None


class BackfillPlan(_Report):
    times: list[PlannedTime]


@router.get("", response_model=ScheduleList)
async def list_schedules(allowed: Allowed) -> Json:
    """Each schedule, with its next and last times and its backfill."""
    backfills = await allowed.backfills()
    rows = [each._asdict() | {"backfill": backfills.get(each.name)} for each in await allowed.schedules()]
    return {"schedules": rows, "set_aside": (await allowed.timetable()).set_aside}


@router.get("/{id}", response_model=Schedule)
async def get_schedule(allowed: Allowed, id: Id) -> Json:
    """A schedule, and what became of its last times."""
    report, backfill = await allowed.schedule(id), (await allowed.backfills()).get(id)
    return report._asdict() | {"backfill": backfill, "times": (await allowed.schedule_times([id]))[id]}


@router.put("/{id}", response_model=Schedule)
async def set_schedule(allowed: Allowed, id: Id, table: Annotated[dict[str, Any], Body()]) -> Json:
    """Add a schedule, or override the config's. The body is its table, with a `workflow` written out."""
    await allowed.set_schedule(id, table)
    return await get_schedule(allowed, id)


@router.post("/{id}/backfill", response_model=BackfillPlan)
async def backfill_schedule(allowed: Allowed, id: Id, body: NewBackfill) -> Json:
    """Store a backfill, which the workers then fire. The schedule shows how far they are."""
    plan, _ = await allowed.do(VERBS[Client.backfill], id, dict(body))
    return {"times": plan}


@router.delete("/{id}/backfill", status_code=204)
async def stop_backfill(allowed: Allowed, id: Id) -> None:
    """Fire no more of its times. Active ones go on."""
    await allowed.do(VERBS[Client.stop_backfill], id, {})
