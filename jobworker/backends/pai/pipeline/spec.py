"""A pipeline spec: the body of `CreatePipelineRun`, plus jobworker's own options."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import yaml
from msgspec import Meta, Struct, field

from jobworker.errors import InvalidSpec, suggest
from jobworker.job import Json

_OPTIONS_KEY = "jobworker"
_MARK_SUFFIX = re.compile(r"-jw-[0-9a-f]{32}\Z")
_UNCHECKED_FIELDS = ("Accessibility", "Options", "SourceId", "SourceType")

_Text = Annotated[str, Meta(pattern=r"\S")]
_Mapping = Annotated[Json, Meta(min_length=1)]


class _Options(Struct):
    """What a spec may hold under "jobworker". PAI never sees it."""

    parameters: Json = field(default_factory=dict)
    artifacts: dict[str, Json] = field(default_factory=dict)
    env: Json = field(default_factory=dict)
    manual_start: bool = False
    fail_fast: bool = False


class _Body(Struct, rename="pascal"):
    """The fields that are checked. Any other is PAI's to judge."""

    name: _Text | None = None
    pipeline_id: _Text | None = None
    pipeline_manifest: _Text | _Mapping | Annotated[list[_Mapping], Meta(min_length=1)] | None = None
    arguments: str | Json | None = None
    no_confirm_required: bool | None = None
    workspace_id: _Text | int | None = None
    options: _Options | None = field(default=None, name=_OPTIONS_KEY)


@dataclass(frozen=True, slots=True)
class Spec:
    """A spec that has been checked."""

    name: str
    fields: Json
    """The rest of the body, as it is sent."""
    manual_start: bool
    fail_fast: bool

    def body(self, mark: str) -> Json:
        return self.fields | {"Name": self.marked_name(mark)}

    def marked_name(self, mark: str) -> str:
        return f"{self.name}-{mark}"


def without_mark(run_name: str) -> str:
    return _MARK_SUFFIX.sub("", run_name)


def pipeline_run(
    name: str,
    *,
    pipeline_id: str | None = None,
    manifest: str | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    parameters: Mapping[str, Any] | None = None,
    artifacts: Mapping[str, Mapping[str, Any]] | None = None,
    env: Mapping[str, Any] | None = None,
    manual_start: bool = False,
    fail_fast: bool = False,
) -> Json:
    """The spec that runs a saved pipeline, or else a manifest.

    `manual_start` leaves the run idle until someone starts it. `fail_fast` fails the job, and stops
    the run, at the first failed node.
    """
    options = {
        "parameters": dict(parameters or {}),
        "artifacts": dict(artifacts or {}),
        "env": dict(env or {}),
        "manual_start": manual_start,
        "fail_fast": fail_fast,
    }
    fields = {
        "Name": name,
        "PipelineId": pipeline_id,
        "PipelineManifest": dict(manifest) if isinstance(manifest, Mapping) else manifest,
        _OPTIONS_KEY: {key: value for key, value in options.items() if value} or None,
    }
    return {key: value for key, value in fields.items() if value is not None}


def parse(spec: Json, workspace_id: str) -> Spec:
    """Read a spec, or raise `InvalidSpec`."""
    body = _read(spec)
    options = body.options or _Options()
    if body.pipeline_id and body.pipeline_manifest:
        raise InvalidSpec("the spec has both PipelineId and PipelineManifest. Remove one")
    if not body.pipeline_id and not body.pipeline_manifest:
        raise InvalidSpec("the spec needs PipelineId, for a saved pipeline, or else PipelineManifest")
    if body.name is None:
        raise InvalidSpec("the spec needs Name, which names the run and the root of its nodes")
    if body.no_confirm_required and options.manual_start:
        raise InvalidSpec("NoConfirmRequired: true contradicts jobworker.manual_start. Remove one")
    if str(body.workspace_id or workspace_id) != workspace_id:
        raise InvalidSpec(
            f"WorkspaceId: this connection follows runs in the workspace {workspace_id} only. "
            "Remove it, or use a connection to the other workspace"
        )
    fields = spec | {
        "PipelineManifest": _manifest(body.pipeline_manifest),
        "Arguments": _arguments(body.arguments, options),
        "WorkspaceId": workspace_id,
        # An idle run costs nothing, so a create call that is lost and repeated never pays twice.
        "NoConfirmRequired": False,
    }
    return Spec(
        body.name,
        {key: value for key, value in fields.items() if value is not None and key != _OPTIONS_KEY},
        manual_start=options.manual_start or body.no_confirm_required is False,
        fail_fast=options.fail_fast,
    )


def _read(spec: Json) -> _Body:
    # Passed through, a field in another case would silently do nothing.
    spellings = {name.lower(): name for name in (*_Body.__struct_encode_fields__, *_UNCHECKED_FIELDS)}
    for key in spec:
        if (right := spellings.get(key.lower().replace("_", ""), key)) != key:
            raise InvalidSpec(f"a pipeline spec spells {key} as {right}")
        if key in _Options.__struct_fields__:
            raise InvalidSpec(f'{key} is an option of jobworker. Move it under the key "{_OPTIONS_KEY}"')
    try:
        body = msgspec.convert(spec, _Body)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        problem = "it must not be empty" if "regex" in problem else problem
        raise InvalidSpec(f"{place.rstrip('`') or 'the spec'}: {problem}") from None
    for key in spec.get(_OPTIONS_KEY) or ():
        if key not in _Options.__struct_fields__:
            raise InvalidSpec(f"jobworker: unknown key {key!r}. {suggest(key, _Options.__struct_fields__)}")
    return body


def _manifest(manifest: str | Json | list[Json] | None) -> str | None:
    if isinstance(manifest, str | None):
        return manifest
    documents = manifest if isinstance(manifest, list) else [manifest]
    return yaml.safe_dump_all(documents, sort_keys=False, allow_unicode=True)


def _arguments(given: str | Json | None, options: _Options) -> str:
    inputs = {
        "parameters": [{"name": name, "value": value} for name, value in options.parameters.items()],
        "artifacts": [{**artifact, "name": name} for name, artifact in options.artifacts.items()],
    }
    built = {"arguments": inputs} if any(inputs.values()) else {}
    if options.env:
        built["env"] = options.env
    if isinstance(given, str):
        if built:
            raise InvalidSpec(
                "Arguments is text, so jobworker's parameters, artifacts and env cannot be added to it. "
                "Write them into the text, or give Arguments as a mapping"
            )
        return given
    for key in given or ():
        if key not in ("arguments", "env"):
            raise InvalidSpec(
                f"Arguments: unknown key {key!r}. It holds arguments and env; "
                "values by name go in jobworker.parameters"
            )
        if key in built:
            raise InvalidSpec(f"Arguments.{key} is also set by the options under jobworker. Remove one")
    # JSON quotes all text, where YAML's readers disagree on bare words such as 1e3 and 08.
    return json.dumps({"arguments": inputs} | (given or {}) | built, ensure_ascii=False)
