"""Serves each verb that names a route: in the API, and as the address that a console's button posts to."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Annotated, Any, get_args, get_origin

import msgspec
from fastapi import APIRouter, Body, Depends, Query, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field, create_model

from jobworker.client.async_job import AsyncJob
from jobworker.client.async_workflow import AsyncWorkflow
from jobworker.http.links import job_path, workflow_path
from jobworker.job import Json
from jobworker.operations.verbs import VERBS, Verb
from jobworker.web.api import models
from jobworker.web.guard import API
from jobworker.web.pages.rendering import redirect
from jobworker.web.parameters import Allowed, Id

_REPLIES = {"job": models.Job, "workflow": models.Workflow}


def verb_routers() -> tuple[APIRouter, APIRouter]:
    """The API's, and the console's."""
    api, console = APIRouter(prefix=API), APIRouter(include_in_schema=False)
    for verb in VERBS.values():
        if verb.route:
            method, path = verb.route.split()
            _add_to_console(console, verb, path)
            if not verb.console_only:
                _add_to_api(api, verb, method, path)
    return api, console


def _add_to_api(router: APIRouter, verb: Verb, method: str, path: str) -> None:
    has_downstream = "downstream" in signature(verb.method).parameters

    async def act(
        allowed: Allowed, id: Id, arguments: Annotated[Json, _arguments(verb, models.Arguments, Body)]
    ) -> Response:
        result, others = await allowed.do(verb, id, arguments)
        if not isinstance(result, AsyncJob | AsyncWorkflow):
            return JSONResponse({"result": msgspec.to_builtins(result)})
        downstream = {"downstream": [job.id for job in others]} if has_downstream else {}
        return JSONResponse(await result.as_dict() | downstream)

    name = verb.name if verb.subject in verb.name else f"{verb.name}_{verb.subject}"
    router.add_api_route(
        path,
        act,
        methods=[method],
        name=name,
        operation_id=name,
        description=verb.method.__doc__,
        tags=[f"{verb.subject}s"],
        response_model=models.RetriedJob if has_downstream else _REPLIES.get(verb.subject, Json),
    )


def _add_to_console(router: APIRouter, verb: Verb, path: str) -> None:
    @router.post(path)
    async def act(
        request: Request,
        allowed: Allowed,
        id: Id,
        arguments: Annotated[Json, _arguments(verb, BaseModel, Query)],
    ) -> Response:
        result, _ = await allowed.do(verb, id, arguments)
        if isinstance(result, AsyncJob):
            return redirect(request, job_path(result.id))
        return redirect(request, workflow_path(result.id) if isinstance(result, AsyncWorkflow) else "/")


def _arguments(verb: Verb, base: type[BaseModel], place: Callable[..., Any]) -> Any:
    """A dependency that reads the verb's arguments from `place`, which is `Body` or `Query`."""
    # The path names the subject. That is `self` for a job or a workflow, and else the parameter after it.
    first = 1 if verb.subject in ("job", "workflow") else 2
    parameters = list(signature(verb.method).parameters.values())[first:]
    fields: dict[str, Any] = {parameter.name: _field(parameter) for parameter in parameters}
    model = create_model(verb.name.title().replace("_", ""), __base__=base, **fields)
    is_required = any(parameter.default is Parameter.empty for parameter in parameters)
    source = place() if is_required else place(default_factory=model)

    async def read(given: Annotated[model, source]) -> Json:
        return dict(given)

    async def nothing() -> Json:
        return {}

    return Depends(read if parameters else nothing)


def _field(parameter: Parameter) -> tuple[Any, Any]:
    hint = parameter.annotation
    kind, text = get_args(hint) if get_origin(hint) is Annotated else (hint, None)
    return kind, Field(... if parameter.default is Parameter.empty else parameter.default, description=text)
