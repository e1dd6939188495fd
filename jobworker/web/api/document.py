"""The OpenAPI document."""

from importlib.metadata import version
from typing import Any

import msgspec
from fastapi import APIRouter, Request
from fastapi.openapi.utils import get_openapi
from fastapi.responses import JSONResponse, Response

from jobworker.job import Json
from jobworker.store.stats import Stats
from jobworker.web.api import models
from jobworker.web.guard import API
from jobworker.web.problems import MEDIA_TYPE

router = APIRouter(include_in_schema=False)

_SCHEMAS = "#/components/schemas/"
_BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum"}
_ALWAYS = {
    "400": "The body is not JSON, or the Host is not this server's.",
    "401": "The token is missing or not known.",
    "403": "The token's role or connections do not allow this.",
    "404": "No such thing exists, for this token.",
    "422": "A parameter, an option or the spec is wrong.",
    "503": "Redis is away or full, or the connection's table is wrong.",
}
_ON_CHANGE = {
    "409": "The key belongs to another spec, or the state does not allow this.",
    "413": "The body is too large.",
    "415": "The body is not sent as application/json.",
}
_OTHERWISE = {"default": "Too many waits or notices (429), or a service failed (502, 504)."}


@router.get(f"{API}/openapi.json")
async def get_document(request: Request) -> Response:
    state = request.app.state
    if not hasattr(state, "document"):
        state.document = _document(request.app.routes)
    return JSONResponse(state.document | {"servers": [{"url": request.scope.get("root_path") or "/"}]})


def _document(routes: Any) -> Json:
    about = "Start long jobs on remote compute services, and follow them to their end."
    document = get_openapi(title="jobworker", version=version("jobworker"), summary=about, routes=routes)
    for operations in document["paths"].values():
        for method, operation in operations.items():
            problems = _ALWAYS | ({} if method == "get" else _ON_CHANGE) | _OTHERWISE
            content = {MEDIA_TYPE: {"schema": {"$ref": f"{_SCHEMAS}Problem"}}}
            operation["responses"] |= {
                status: {"description": meaning, "content": content} for status, meaning in problems.items()
            }
    schemas = document["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]  # Ours are problem objects too.
    _, of_stats = msgspec.json.schema_components([Stats], ref_template=_SCHEMAS + "{name}")
    schemas["Problem"] = models.Problem.model_json_schema()
    document["components"] = {
        "schemas": of_stats | _with_standard_bounds(schemas),
        "securitySchemes": {scheme: {"type": "http", "scheme": scheme} for scheme in ("bearer", "basic")},
    }
    return document | {"security": [{"bearer": []}]}


def _with_standard_bounds(schema: Any) -> Any:
    """A bound that follows a validator comes out under pydantic's own name."""
    if isinstance(schema, list):
        return list(map(_with_standard_bounds, schema))
    if isinstance(schema, dict):
        return {_BOUNDS.get(key, key): _with_standard_bounds(value) for key, value in schema.items()}
    return schema
