"""The list of workflows, and a workflow's own page with its graph."""

from collections import Counter
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request
from fastapi.responses import Response
from pydantic import Field

from jobworker.client.async_job import AsyncJob
from jobworker.client.async_workflow import AsyncWorkflow
from jobworker.client.standing import urgency
from jobworker.errors import InvalidOption
from jobworker.http.links import workflow_path
from jobworker.job import FAILURES, SKIPPED, State
from jobworker.web.pages import graph
from jobworker.web.pages.forms import Form
from jobworker.web.pages.rendering import redirect, render
from jobworker.web.parameters import Allowed, Id, WorkflowQuery

router = APIRouter(prefix="/workflows")

_STEPS_A_PAGE = 150
_SIGNS = {
    "succeeded": "✓",
    "failed": "✕",
    "timed out": "!",
    "cancelled": "-",
    "skipped": "»",
    "asking": "?",
    "not yet": "◔",
    "fanned out": "▣",
    "running": "▸",
}


class WorkflowForm(WorkflowQuery, Form):
    limit: int = Field(25, ge=1, le=500)


class StepForm(Form):
    state: State | Literal["skipped"] | None = None
    skip: int = Field(0, ge=0)
    step: str | None = None
    """The one that the graph opens on."""


@router.get("")
async def show_workflows(
    request: Request, allowed: Allowed, form: Annotated[WorkflowForm, Depends(WorkflowForm.read)]
) -> Response:
    try:
        form.check()
        workflows, cursor = await allowed.workflows(form.limit, **form.filters())
    except InvalidOption as error:
        return render(request, "workflows", 422, form=form, mistake=str(error))
    rows = [(workflow, _tally(workflow)) for workflow in workflows]
    return render(request, "workflows", form=form, mistake=None, rows=rows, cursor=cursor)


@router.get("/{id}")
async def show_workflow(
    request: Request, allowed: Allowed, id: Id, form: Annotated[StepForm, Depends(StepForm.read)]
) -> Response:
    workflow = await allowed.workflow_starting(id)
    if workflow.id != id:
        return redirect(request, workflow_path(workflow.id))
    steps = [job for job in workflow.jobs.values() if form.state in (None, job.outcome)]
    end = form.skip + _STEPS_A_PAGE
    first = min(steps, key=urgency, default=None)
    return render(
        request,
        "workflow",
        workflow=workflow,
        form=form,
        tally=_tally(workflow),
        graph=graph.lay_out(workflow.after),
        box_height=graph.BOX_HEIGHT,
        signs=_SIGNS,
        opening=form.step
        if form.step in workflow.after
        else first.step
        if first
        else next(iter(workflow.after), ""),
        urgent=first.step if first and first.state != State.SUCCEEDED and not first.skipped else None,
        ended_badly=any(_can_be_retried(job) for job in workflow.jobs.values()),
        steps=steps[form.skip : end],
        more=end if steps[end:] else None,
        unserved=await allowed.unserved(workflow.jobs.values()),
        unstoppable=allowed.unstoppable(workflow.jobs.values()),
        may_be_alive=[job.step for job in workflow.jobs.values() if job.run_may_be_alive],
    )


def _can_be_retried(step: AsyncJob) -> bool:
    """A fan-out's items can be, while others still run."""
    return not {step.outcome, *(step.item_counts or ())}.isdisjoint((*FAILURES, State.CANCELLED))


def _tally(workflow: AsyncWorkflow) -> dict[str, int]:
    """How many steps are in each state, the furthest along first."""
    counts = Counter(job.outcome for job in workflow.jobs.values())
    ended = [state for state in State if state.ended]
    order = [*ended, SKIPPED, *(state for state in reversed(State) if not state.ended)]
    return {state: counts[state] for state in order if counts[state]}
