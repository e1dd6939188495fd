"""The API's routes for jobs."""

import asyncio
from collections import deque
from contextlib import aclosing
from typing import Annotated

import msgspec
from fastapi import Query, Request
from fastapi.responses import JSONResponse, Response

from jobworker.client.async_job import AsyncJob
from jobworker.client.threads import Threads
from jobworker.http.links import job_path
from jobworker.job import Json, State, timestamp
from jobworker.operations.verbs.job import as_dicts
from jobworker.web.api import models
from jobworker.web.api.routing import Wait, hold, new_router, submit_replies, submitted
from jobworker.web.guard import API
from jobworker.web.parameters import Allowed, Id, JobQuery
from jobworker.web.problems import Problem
from jobworker.web.waits import LONGEST_WAIT

router = new_router(f"{API}/jobs", "jobs")

_REPLY_BYTES = 8 * 1024 * 1024

_writers = Threads("replies")


@router.post("", status_code=201, responses=submit_replies(models.Job))
async def submit_job(request: Request, allowed: Allowed, body: models.NewJob) -> Response:
    """Store a job. Give it a `key`, and a call whose reply was lost is safe to repeat."""
    options = body.model_dump(exclude={"connection", "spec"}, exclude_unset=True)
    job = await allowed.submit(body.connection, body.spec, options)
    has_this_spec = job.is_new and not options.get("slices")
    reply = job._snapshot.as_dict(body.spec) if has_this_spec else await job.as_dict()
    return submitted(request, reply, API + job_path(job.id), job.is_new)


@router.get("", response_model=models.JobPage)
async def list_jobs(allowed: Allowed, query: Annotated[JobQuery, Query()]) -> Response:
    """Jobs, newest first."""
    jobs, cursor = await allowed.jobs(query.limit, **query.filters())
    return await _writers.run(_page, jobs, cursor)


def _page(jobs: list[AsyncJob], cursor: str | None) -> Response:
    texts, size, last = list[msgspec.Raw](), 0, ""
    for job in as_dicts(jobs):
        text = msgspec.json.encode(job)
        if (size := size + len(text)) > _REPLY_BYTES and texts:  # Its specs are large, so it ends early.
            cursor = next(each._record.order for each in jobs if each.id == last)
            break
        texts.append(msgspec.Raw(text))
        last = job["id"]
    return Response(msgspec.json.encode({"jobs": texts, "next": cursor}), media_type="application/json")


@router.get("/{id}", response_model=models.Job)
async def get_job(request: Request, allowed: Allowed, id: Id, wait: Wait = 0) -> Response:
    """The job. After a `wait`, look at its `state`: it need not have ended."""
    job = await allowed.job(id)
    if wait and not job.state.ended:
        await hold(request, job.wait, wait)
        job = await allowed.job(id)
    return JSONResponse(await job.as_dict())


@router.get("/{id}/outputs", response_model=Json)
async def get_job_outputs(allowed: Allowed, id: Id) -> Response:
    """What the run gave back. Empty unless the job has succeeded."""
    return JSONResponse(await (await allowed.job(id)).outputs())


@router.get("/{id}/items", response_model=models.Items)
async def get_job_items(
    allowed: Allowed,
    id: Id,
    state: State | None = None,
    first: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=100)] = 100,
) -> Response:
    """A page of the items of a step with `for_each`, by index. With `state`, only of those in it."""
    items = await (await allowed.job(id)).items(state, first, limit)  # They have their step's connections.
    return await _writers.run(lambda: JSONResponse({"items": list(as_dicts(items))}))


@router.get("/{id}/history", response_model=models.History)
async def get_job_history(allowed: Allowed, id: Id) -> Response:
    """Its changes, oldest first."""
    changes = [
        {name: getattr(change, name) for name in ("sequence", "state", "attempt", "note", "by")}
        | {"at": timestamp(change.at_ms)}
        for change in await (await allowed.job(id)).history()
    ]
    return JSONResponse({"history": changes})


@router.get("/{id}/logs", response_model=models.Log)
async def get_job_logs(
    allowed: Allowed, id: Id, tail: Annotated[int, Query(ge=1, le=100_000)] = 1000, attempt: int | None = None
) -> Response:
    """The last lines of the log of its latest run, or of that `attempt`, from its service."""
    job = await allowed.job(id)
    kept, size, truncated = deque[str](), 0, False
    try:
        async with asyncio.timeout(LONGEST_WAIT), aclosing(allowed.logs(job, attempt, follow=False)) as lines:
            async for line in lines:
                kept.append(line)
                size += len(line)
                while len(kept) > tail or size > _REPLY_BYTES:
                    size, truncated = size - len(kept.popleft()), True
    except TimeoutError:
        raise Problem(504, f"The log took over {LONGEST_WAIT} s to read. Use `jobworker logs`.") from None
    return JSONResponse({"lines": list(kept), "truncated": truncated})
