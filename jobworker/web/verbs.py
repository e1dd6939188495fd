"""Serves each verb that names a route: in the API, and as the address that a console's button posts to."""

from functools import reduce
from inspect import Parameter, signature
from operator import or_
from types import NoneType
from typing import Annotated, Any, get_args, get_origin
from urllib.parse import parse_qsl

import msgspec
import pydantic
from fastapi import APIRouter, Body, Depends, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field, ValidationError, create_model

from jobworker.client.async_job import AsyncJob
from jobworker.client.async_workflow import AsyncWorkflow
from jobworker.http.links import job_path, workflow_path
from jobworker.job import Json, Record
from jobworker.operations.verbs import VERBS, Verb
from jobworker.web.api import models
from jobworker.web.guard import API
from jobworker.web.pages.rendering import button_path, own_path, redirect
from jobworker.web.parameters import Allowed, Id

_REPLIES = {"job": models.Job, "workflow": models.Workflow}


def verb_routers() -> tuple[APIRouter, APIRouter]:
    """The API's, and the console's."""
    api, console = APIRouter(prefix=API), APIRouter(include_in_schema=False)
    for verb in VERBS.values():
        if verb.route:
            _add_to_console(console, verb)
            if not verb.console_only:
                _add_to_api(api, verb, *verb.route.split())
    return api, console


def _add_to_api(router: APIRouter, verb: Verb, method: str, path: str) -> None:
    has_downstream = "downstream" in signature(verb.method).parameters

    async def act(allowed: Allowed, id: Id, arguments: Annotated[Json, _body(verb)]) -> Response:
        result, others = await allowed.do(verb, id, arguments)
        if isinstance(result, Record):
            result = models.Notification.of(result).model_dump()
        if not isinstance(result, AsyncJob | AsyncWorkflow):
            return JSONResponse({"result": msgspec.to_builtins(result)})
        downstream = {"downstream": [job.id for job in others]} if has_downstream else {}
        return JSONResponse(await result.as_dict() | downstream)

    router.add_api_route(
        path,
        act,
        methods=[method],
        name=_operation(verb),
        operation_id=_operation(verb),
        description=verb.method.__doc__,
        tags=[f"{verb.addressed}s"],
        response_model=models.RetriedJob if has_downstream else _REPLIES.get(verb.subject, Json),
    )


def _add_to_console(router: APIRouter, verb: Verb) -> None:
    model = _model(verb, BaseModel)

    @router.post(button_path(verb))
    async def act(request: Request, allowed: Allowed, id: Id, back: str = "/") -> Response:
        """Its arguments are in the address, or are the form's fields. One that is left empty is not given."""
        allowed._require(verb)
        fields = dict(parse_qsl((await request.body()).decode(errors="replace")))
        try:
            arguments = dict(model.model_validate(fields | dict(request.query_params)))
        except ValidationError as error:
            faults = [fault | {"loc": ("query", *fault["loc"])} for fault in error.errors()]
            raise RequestValidationError(faults) from None
        result, _ = await allowed.do(verb, id, arguments)
        if isinstance(result, AsyncJob):
            return redirect(request, job_path(result.id))
        return redirect(
            request, workflow_path(result.id) if isinstance(result, AsyncWorkflow) else own_path(back)
        )


def _operation(verb: Verb) -> str:
    return verb.name if verb.addressed in verb.name else f"{verb.name}_{verb.addressed}"


def _body(verb: Verb) -> Any:
    """A dependency that reads the verb's arguments."""
    model: Any = _model(verb, models.Arguments)
    is_required = any(field.is_required() for field in model.model_fields.values())
    source = Body() if is_required else Body(default_factory=model)

    async def read(given: Annotated[model, source]) -> Json:
        return dict(given)

    async def nothing() -> Json:
        return {}

    return Depends(read if model.model_fields else nothing)


def _model(verb: Verb, base: type[BaseModel]) -> type[BaseModel]:
    # The path names `self` for a job or a workflow, and else the parameter after it.
    first = 1 if verb.addressed in ("job", "workflow") else 2
    fields: dict[str, Any] = {
        parameter.name: _field(parameter, is_typed=base is BaseModel)
        for parameter in list(signature(verb.method).parameters.values())[first:]
        if parameter.kind is not Parameter.VAR_KEYWORD
    }
    return create_model(
        _operation(verb).removesuffix("_job").title().replace("_", ""), __base__=base, **fields
    )


def _field(parameter: Parameter, *, is_typed: bool) -> tuple[Any, Any]:
    """`is_typed` says that it comes from a form, where an object is JSON text."""
    hint = parameter.annotation
    kind, text = get_args(hint) if get_origin(hint) is Annotated else (hint, None)
    is_required = parameter.default is Parameter.empty
    if is_required and NoneType in get_args(kind):  # In a request, null means that it is not given.
        kind = reduce(or_, (each for each in get_args(kind) if each is not NoneType))
    if is_typed and Json in get_args(kind):
        kind = Annotated[kind, pydantic.Json]
    return kind, Field(... if is_required else parameter.default, description=text)
