"""Cancels or retries a selection of jobs, or all that match, after a question that says how many.

The question's form names each job as it was seen, so the answer can act on no other.
"""

from urllib.parse import parse_qs

from fastapi import APIRouter, Request
from fastapi.responses import Response

from jobworker.operations.verbs.bulk import CancelMany, RetryMany
from jobworker.web.bulk import MOST_JOBS, Action, Outcome
from jobworker.web.operations import Operations
from jobworker.web.pages.jobs import JobForm
from jobworker.web.pages.rendering import render
from jobworker.web.parameters import Allowed
from jobworker.web.problems import Problem

router = APIRouter(prefix="/selection")


@router.post("/cancel")
async def cancel_selection(request: Request, allowed: Allowed) -> Response:
    return await _ask_or_act(request, allowed, "cancel")


@router.post("/retry")
async def retry_selection(request: Request, allowed: Allowed) -> Response:
    return await _ask_or_act(request, allowed, "retry")


async def _ask_or_act(request: Request, allowed: Allowed, action: Action) -> Response:
    """The address has the list's filters. An answer has `said`: how many jobs its question was about."""
    allowed.require(action)
    form = parse_qs((await request.body()).decode(errors="replace"))
    ids, older = form.get("job", []), form.get("older", [None])[0]
    if "all" in form:
        ids, older = await _matching(request, allowed, action)
    try:
        seen = dict(zip(ids, map(int, form["seen"]), strict=True)) if "said" in form else {}
        said = int(form.get("said", ["0"])[0])
    except (KeyError, ValueError):
        raise Problem(422, "This form is not whole. Nothing was done.") from None
    if len(ids) > MOST_JOBS:
        raise Problem(422, f"Select at most {MOST_JOBS:,} jobs at once.")
    outcome = await allowed.do_many(action, ids, seen, dry_run=True)
    # More jobs may have come to run after these since the question. It is then asked anew.
    if is_done := bool(said) and _size(outcome) <= said:
        outcome = await allowed.do_many(action, ids, seen, dry_run=False)
    return render(
        request,
        "bulk",
        action=action,
        outcome=outcome,
        size=_size(outcome),
        is_done=is_done,
        has_grown=bool(said) and not is_done,
        older=older,
        names={job.id: job for job in await allowed.jobs_among(list(outcome.skipped))},
        unstoppable=allowed.unstoppable(outcome.jobs),
        unserved=await allowed.unserved(outcome.jobs),
    )


def _size(outcome: Outcome) -> int:
    return len(outcome.jobs) + len(outcome.downstream) + len(outcome.dependents)


async def _matching(request: Request, allowed: Operations, action: Action) -> tuple[list[str], str | None]:
    """Those in a state that the action is for, and the cursor of any older ones."""
    form, kind = await JobForm.read(request), CancelMany if action == "cancel" else RetryMany
    form.check()
    states = kind.states & set(form.state) if form.state else kind.states - kind.only_if_named
    if not states:
        return [], None
    jobs, cursor = await allowed.jobs(MOST_JOBS, **form.filters() | {"state": states})
    return [job.id for job in jobs], cursor
