"""The report, with a chart of its jobs over time."""

import time
from collections.abc import Iterable
from functools import partial
from itertools import count
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request
from fastapi.responses import RedirectResponse, Response
from pydantic import Field

from jobworker.client.report import Report, Row
from jobworker.errors import InvalidOption
from jobworker.job import State
from jobworker.operations.filters import times_of
from jobworker.web.pages.forms import Form
from jobworker.web.pages.rendering import address, render, same_page_but
from jobworker.web.parameters import Allowed, Outcome, When, read_labels

router = APIRouter()

_DAY = 86400
_PERIODS = (10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, _DAY, 7 * _DAY, 30 * _DAY)
_MOST_BARS = 64


class ReportForm(Form):
    by: str = "connection"
    since: When | None = None
    until: When | None = None
    ended_since: When | None = None
    connection: list[str] = Field([], max_length=100)
    label: list[str] = Field([], max_length=32)
    state: list[Outcome] = Field([])
    search: str | None = Field(None, max_length=500)
    cause: str | None = Field(None, max_length=500)
    name: str | None = None
    key: str | None = None

    def filters(self) -> dict[str, Any]:
        """The last day, unless a time is given. The field stays empty, so as to cut no other span."""
        is_bounded = self.since or self.until or self.ended_since
        given = self.model_dump(exclude={"by", "label"}) | {"labels": read_labels(self.label) or None}
        return given | ({} if is_bounded else {"since": "24h"})

    def period(self) -> int:
        """The shortest round number of seconds that leaves the chart's bars wide enough."""
        if (start := self.filters()["since"]) is None:
            return _DAY
        now = round(time.time() * 1000)
        since, until, _ = times_of({"since": start, "until": self.until}, lambda: now)
        seconds = (min(until or now, now) - (since or 0)) / 1000
        return next((period for period in _PERIODS if seconds / period <= _MOST_BARS), 365 * _DAY)


_Filled = Annotated[ReportForm, Depends(ReportForm.read)]


@router.get("/report")
async def show_report(request: Request, allowed: Allowed, form: _Filled) -> Response:
    values: dict[str, Any] = {"form": form, "connections": allowed.connections}
    try:
        form.check()
        period = form.period()
        report = await allowed.report(form.by, f"{period}s", **form.filters())
    except InvalidOption as error:
        return render(request, "report", 422, mistake=str(error), **values)
    top = _axis_top(max((row.jobs for row in report.periods), default=0))
    values["jobs_of"] = partial(_jobs_of, request, form, report)
    values["active"] = [state for state in State if not state.ended]
    return render(request, "report", mistake=None, report=report, period=period, top=top, **values)


@router.get("/report.csv")
async def download_report(request: Request, allowed: Allowed, form: _Filled) -> Response:
    try:
        form.check()
        report = await allowed.report(form.by, f"{form.period()}s", **form.filters())
    except InvalidOption:
        return RedirectResponse(same_page_but(request, "/report"), 303)  # It says what is wrong.
    headers = {"Content-Disposition": 'attachment; filename="jobworker-report.csv"'}
    return Response(report.as_csv(), headers=headers, media_type="text/csv")


def _jobs_of(request: Request, form: ReportForm, report: Report, row: Row, states: Iterable[str] = ()) -> str:
    """The address of the list of a row's jobs. It has the report's own times, since a duration moves on."""
    group: dict[str, Any]
    if row.group is None:
        group = {"without": report.by}
    elif report.by.startswith("label:"):
        group = {"label": [*form.label, f"{report.by.removeprefix('label:')}={row.group}"]}
    elif report.by == "name" and "/" not in row.group:  # Steps of that name have rows of their own.
        group = {"name": row.group, "without": "workflow"}
    else:
        group = {"failed_with" if report.by == "cause" else report.by: row.group}
    times = {"since": report.since, "until": report.until, "ended_since": report.ended_since}
    filters = {name: time.isoformat(timespec="milliseconds") for name, time in times.items() if time}
    chosen = form.model_dump(exclude={"by", *times})
    chosen["state"] = [each for each in states if each in form.state] or states or form.state
    return address(request, "/jobs", **chosen | filters | group)


def _axis_top(highest: int) -> int:
    """A round number whose half is whole."""
    tops = (digit * int(10**power) for power in count() for digit in (2, 4, 6, 8, 10))
    return next(top for top in tops if top >= highest)
