"""A DLC spec: the body of `CreateJob`."""

import re
from typing import Annotated, Any

import msgspec

from jobworker.backends.base import Submission
from jobworker.errors import InvalidSpec
from jobworker.job import Json

MARK_TAG = "jobworker-mark"

_LONGEST_NAME = 256
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_.-]+")

_Text = Annotated[str, msgspec.Meta(min_length=1)]


class _Role(msgspec.Struct, rename="pascal"):
    type: _Text
    image: _Text
    pod_count: Annotated[int, msgspec.Meta(ge=0)]
    ecs_spec: str | None = None
    resource_config: dict[str, Any] | None = None
    elastic_spot_specs: list[Any] | None = None


class _Settings(msgspec.Struct, rename="pascal"):
    tags: dict[str, str] | None = None


class _Body(msgspec.Struct, rename="pascal"):
    job_type: _Text
    job_specs: Annotated[list[_Role], msgspec.Meta(min_length=1)]
    user_command: _Text
    display_name: str | None = None
    workspace_id: str | int | None = None
    envs: dict[str, str] | None = None
    settings: _Settings | None = None


def check_spec(spec: Json, workspace_id: str) -> None:
    """Raise `InvalidSpec`, naming the field. Messages quote no values, since those may be secret."""
    try:
        body = msgspec.convert(spec, _Body)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`")
        raise InvalidSpec(
            f"{problem}. A DLC spec is the body of CreateJob, with keys in PascalCase"
        ) from None
    for index, role in enumerate(body.job_specs):
        if not (role.ecs_spec or role.resource_config or role.elastic_spot_specs):
            raise InvalidSpec(f"JobSpecs[{index}] needs EcsSpec (a machine type) or ResourceConfig")
    name = body.display_name or ""
    if len(name) > _LONGEST_NAME or _NOT_IN_A_NAME.search(name):
        raise InvalidSpec(f"DisplayName must be at most {_LONGEST_NAME} of A-Z, a-z, 0-9, '_', '.' and '-'")
    if body.workspace_id and str(body.workspace_id) != workspace_id:
        raise InvalidSpec(
            f"WorkspaceId differs from the connection's workspace_id, {workspace_id}. "
            "Leave it out, or use a connection to that workspace"
        )


def create_body(submission: Submission, workspace_id: str) -> Json:
    spec = submission.spec
    check_spec(spec, workspace_id)
    settings = spec.get("Settings") or {}
    name = _NOT_IN_A_NAME.sub("-", submission.name or "").strip("-") or submission.mark
    return spec | {
        "DisplayName": spec.get("DisplayName") or name[:_LONGEST_NAME],
        "WorkspaceId": workspace_id,
        "Settings": settings | {"Tags": (settings.get("Tags") or {}) | {MARK_TAG: submission.mark}},
    }
