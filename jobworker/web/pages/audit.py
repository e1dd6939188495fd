"""Who did what."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import Response

from jobworker.web.api.audit import AuditQuery
from jobworker.web.pages.forms import Form
from jobworker.web.pages.rendering import render
from jobworker.web.parameters import Allowed

router = APIRouter()


class AuditForm(AuditQuery, Form):
    pass


@router.get("/audit")
async def show_audit(request: Request, allowed: Allowed, form: Annotated[AuditForm, Query()]) -> Response:
    actions, cursor = await allowed.audit(form.limit, form.since, form.by, form.cursor)
    return render(request, "audit", form=form, actions=actions, cursor=cursor)
