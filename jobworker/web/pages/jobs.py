"""The list of jobs, and a job's own page with its buttons."""

from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse, Response
from pydantic import Field

from jobworker.client.async_job import AsyncJob
from jobworker.client.standing import item_ranges
from jobworker.errors import InvalidOption, JobNotFound, ScriptError
from jobworker.http.links import job_path
from jobworker.job import OUTCOMES, SKIPPED, State
from jobworker.store.stats import LimitStats
from jobworker.web.bulk import BulkOperations
from jobworker.web.operations import Operations, attempt_to_show
from jobworker.web.pages.forms import Form
from jobworker.web.pages.rendering import redirect, render
from jobworker.web.parameters import Allowed, Id, JobQuery

router = APIRouter(prefix="/jobs")

_MOST_UPSTREAM, _MOST_DOWNSTREAM, _ITEMS_A_PAGE = 10, 50, 50
_MOST_COUNTED = 1000


class JobForm(JobQuery, Form):
    limit: int = Field(50, ge=1, le=500)


class ItemForm(Form):
    state: State | None = None
    skip: int = Field(0, ge=0)


@router.get("")
async def show_jobs(
    request: Request, allowed: Allowed, form: Annotated[JobForm, Depends(JobForm.read)]
) -> Response:
    values: dict[str, Any] = {"form": form, "connections": allowed.connections}
    try:
        form.check()
        jobs, cursor = await allowed.jobs(form.limit, **form.filters())
    except InvalidOption as error:
        return render(request, "jobs", 422, mistake=str(error), **values)
    if cursor and not jobs and form.filters().keys() == {"search"}:
        jobs = await _named_exactly(allowed, form.search.strip(), form.limit)
    unserved = await allowed.unserved(jobs)
    values["count"], values["is_exact"] = await _count(allowed, form, jobs, cursor)
    return render(request, "jobs", mistake=None, jobs=jobs, cursor=cursor, unserved=unserved, **values)


@router.get("/{id}")
async def show_job(
    request: Request,
    allowed: Allowed,
    id: Id,
    form: Annotated[ItemForm, Depends(ItemForm.read)],
    attempt: int | None = None,
) -> Response:
    """`attempt` says whose log to show."""
    try:
        job = await allowed.job(id)
    except JobNotFound:
        if not (jobs := await allowed.jobs_starting(id)):
            raise
        return redirect(request, f"/jobs?{urlencode({'search': id})}" if jobs[1:] else job_path(jobs[0].id))
    attempts = await allowed.attempts(job)
    try:
        after, damage = list((await job.after()).values()), []
    except ScriptError as error:  # The rest of the page is then needed most.
        after, damage = [], [str(error)]
    upstream = await allowed.jobs_among(after[:_MOST_UPSTREAM])
    others = [each for each in after[:_MOST_UPSTREAM] if each not in {found.id for found in upstream}]
    ranges, end = item_ranges(job, form.state, form.skip, _ITEMS_A_PAGE), form.skip + _ITEMS_A_PAGE
    return render(
        request,
        "job",
        form=form,
        items=[item for part in ranges for item in await job.items(*part)],
        more_items=end if any(item_ranges(job, form.state, end, 1)) else None,
        workflow_stops=await allowed.workflow_is_stopping(job),
        job=job,
        history=await job.history(),
        attempts=attempts,
        logged=attempt_to_show(attempts, attempt),
        is_chosen=attempt is not None,
        strays=await allowed.strays(job),
        outputs=await job.outputs(),
        damage=damage,
        upstream=upstream,
        upstream_workflows=await allowed.workflows_among(others),
        more_upstream=len(after[_MOST_UPSTREAM:]),
        downstream=await allowed.downstream(job, _MOST_DOWNSTREAM) if job.state.ended else [],
        limit=await _limit_ahead(allowed, job),
        can_repair=allowed.can_repair(job),
        unstoppable=allowed.unstoppable([job]),
        unserved=await allowed.unserved([job]),
    )


@router.get("/{id}/nodes")
async def show_nodes(request: Request, allowed: Allowed, id: Id) -> Response:
    """A part of the job's page that loads by itself, so that a slow service does not hold up the rest."""
    return render(request, "nodes", nodes=await (await allowed.job(id)).nodes())


@router.get("/{id}/spec")
async def show_spec(request: Request, allowed: Allowed, id: Id) -> Response:
    """It may be large, so it is not read again with every refresh of the job's page."""
    job = await allowed.job(id)
    return render(request, "spec", job=job, spec=await job.spec())


@router.get("/{id}/job.json")
async def download_job(allowed: Allowed, id: Id) -> Response:
    """The API takes no cookie, so a browser cannot read this there."""
    job = await allowed.job(id)
    return JSONResponse(await job.as_dict() | {"outputs": await job.outputs()})


async def _limit_ahead(allowed: Operations, job: AsyncJob) -> LimitStats | None:
    """The limit that the job waits at, if the caller may see it."""
    wait = job._snapshot.wait
    if not (wait and wait.reason in ("limit", "max_active")):
        return None
    name = wait.limit if wait.reason == "limit" else job.connection
    return next((each for each in (await allowed.stats()).limits if each.name == name), None)


async def _count(
    allowed: BulkOperations, form: JobForm, jobs: list[AsyncJob], cursor: str | None
) -> tuple[int, bool]:
    """How many match from this page on, and whether that is all. Its cost is bounded, as a page's is."""
    filters, states = form.filters(), set(form.state or OUTCOMES)
    # The stats count by connection and state, where a skipped job is a cancelled one.
    is_in_stats = filters.keys() <= {"state", "connection"} and (SKIPPED in states) == (
        State.CANCELLED in states
    )
    if cursor and is_in_stats and not allowed.caller.is_confined:
        wanted = [
            each
            for each in (await allowed.stats()).connections
            if each.name in (form.connection or [each.name])
        ]
        return sum(each.jobs[state] for each in wanted for state in State if state in states), True
    if cursor and len(jobs) == form.limit:
        return await allowed.count(_MOST_COUNTED, **filters)
    return len(jobs), not cursor


async def _named_exactly(allowed: Operations, text: str, limit: int) -> list[AsyncJob]:
    """A search reads only so many jobs at a time, but an id or a whole key is found at any age."""
    return await allowed.jobs_starting(text) or (await allowed.jobs(limit, key=text))[0]
