"""Who did what."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.responses import Response

from jobworker.errors import InvalidOption
from jobworker.web.api.audit import AuditQuery
from jobworker.web.pages.forms import Form
from jobworker.web.pages.rendering import render
from jobworker.web.parameters import Allowed

router = APIRouter()


class AuditForm(AuditQuery, Form):
    pass


@router.get("/audit")
async def show_audit(
    request: Request, allowed: Allowed, form: Annotated[AuditForm, Depends(AuditForm.read)]
) -> Response:
    try:
        form.check()
        actions, cursor = await allowed.audit(form.limit, form.since, form.by, form.cursor)
    except InvalidOption as error:
        return render(request, "audit", 422, form=form, mistake=str(error), cursor=None)
    return render(request, "audit", form=form, mistake=None, actions=actions, cursor=cursor)
