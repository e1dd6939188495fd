"""The trail of who did what."""

from typing import Annotated

from fastapi import Query
from fastapi.responses import JSONResponse, Response
from pydantic import Field

from jobworker.web.api import models
from jobworker.web.api.routing import new_router
from jobworker.web.guard import API
from jobworker.web.parameters import Allowed, Input, When

router = new_router(API, "audit")


class AuditQuery(Input):
    since: When = ""
    """A duration such as `6h`, or a time in ISO 8601."""
    by: str = ""
    cursor: str = ""
    """The `next` of the page before."""
    limit: int = Field(100, ge=1, le=1000)


@router.get("/audit", response_model=models.ActionPage)
async def list_actions(allowed: Allowed, query: Annotated[AuditQuery, Query()]) -> Response:
    """Every action but a plain submit, newest first."""
    actions, cursor = await allowed.audit(query.limit, query.since, query.by, query.cursor)
    return JSONResponse({"actions": [action.as_dict() for action in actions], "next": cursor})
