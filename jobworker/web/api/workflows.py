"""The API's routes for workflows."""

from collections import Counter
from typing import Annotated

from fastapi import Query, Request
from fastapi.responses import JSONResponse, Response

from jobworker.client.async_workflow import AsyncWorkflow
from jobworker.http.links import workflow_path
from jobworker.job import Json
from jobworker.web.api import models
from jobworker.web.api.routing import Wait, hold, new_router, submit_replies, submitted
from jobworker.web.guard import API
from jobworker.web.parameters import Allowed, Id, WorkflowQuery

router = new_router(f"{API}/workflows", "workflows")


@router.post("", status_code=201, responses=submit_replies(models.Workflow))
async def submit_workflow(request: Request, allowed: Allowed, body: models.NewWorkflow) -> Response:
    """Store a workflow whole, or not at all."""
    workflow = await allowed.submit_workflow(
        body.definition, body.params, key=body.key, labels=body.labels, after=body.after
    )
    return submitted(request, await workflow.as_dict(), API + workflow_path(workflow.id), workflow.is_new)


@router.get("", response_model=models.WorkflowPage)
async def list_workflows(allowed: Allowed, query: Annotated[WorkflowQuery, Query()]) -> Response:
    """Workflows, newest first, without their jobs."""
    workflows, cursor = await allowed.workflows(query.limit, **query.filters())
    return JSONResponse({"workflows": list(map(_summary, workflows)), "next": cursor})


@router.get("/{id}", response_model=models.Workflow)
async def get_workflow(request: Request, allowed: Allowed, id: Id, wait: Wait = 0) -> Response:
    """The workflow and its steps. After a `wait`, look at its `state`: it need not have ended."""
    workflow = await allowed.workflow(id)
    if wait and workflow.state == "running":
        await hold(request, workflow.wait, wait)
        workflow = await allowed.workflow(id)
    return JSONResponse(await workflow.as_dict())


def _summary(workflow: AsyncWorkflow) -> Json:
    return workflow._summary() | {"steps": Counter(job.outcome for job in workflow.steps.values())}
