"""The JSON Schema of a workflow's file, for editors. It is made from the tables that check the file."""

import json
from typing import Any

from pydantic.json_schema import JsonSchemaValue

from jobworker.cli.setup.schema import AsWritten
from jobworker.job import Json
from jobworker.settings import DURATION, seconds
from jobworker.spec.for_each import FanOutOptions
from jobworker.spec.workflow import DEFAULT_KEYS, MAX_STEPS, NOT_OF_A_STEP, STEP_NAME, Top

_FROM_A_PARAMETER = {"type": "string", "pattern": r"\$\{params\."}
# Where only text can stand, a number or a boolean without quotes is read as text.
_TEXT = {"type": ["string", "number", "boolean"]}
# These are no options of a job, or a step writes them in its own way.
_OWN_KEYS: Json = {
    "connection": _TEXT | {"description": "Where it runs: a connection of the config."},
    "spec": {"type": "object", "description": "What to run, in the form of the connection's kind."},
    "spec_file": _TEXT | {"description": "A file that holds the spec, relative to this one."},
    "if": {"type": ["string", "boolean"], "description": "An expression. If false, the step is skipped."},
    "after": {
        "description": "The steps to wait for: one, a list, or steps by the names that `${after...}` uses.",
        "type": [*_TEXT["type"], "array", "object", "null"],
        "items": _TEXT,
        "additionalProperties": _TEXT,
    },
}


class _InAWorkflow(AsWritten):
    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        if schema["function"]["function"] is seconds:
            return {"type": ["number", "string"], "minimum": 0, "pattern": rf"^\s*{DURATION.pattern}\s*$"}
        return super().function_before_schema(schema)


def workflow_schema() -> str:
    described = FanOutOptions.model_json_schema(schema_generator=_InAWorkflow)
    options = {name: option for name, option in described["properties"].items() if name not in NOT_OF_A_STEP}
    options["name"] = _TEXT
    options["labels"]["additionalProperties"] = {"type": [*_TEXT["type"], "null"]}
    options["for_each"]["type"] = ["array", "string", "object"]
    keys = {name: _as_option(option) for name, option in options.items()} | _OWN_KEYS
    step = {
        "type": "object",
        "properties": keys,
        "additionalProperties": False,
        "anyOf": [{"required": [key]} for key in ("spec", "spec_file", "approval")],
        "not": {"required": ["spec", "spec_file"]},
        "dependentRequired": {"max_active": ["for_each"]},
    }
    top = Top.model_json_schema(schema_generator=_InAWorkflow)
    own = top["properties"]
    own |= {name: {"$ref": f"#/$defs/step/properties/{name}"} for name in own.keys() & keys.keys()}
    own["defaults"] |= {
        "properties": {name: {"$ref": f"#/$defs/step/properties/{name}"} for name in sorted(DEFAULT_KEYS)},
        "additionalProperties": False,
    }
    own["steps"] |= {
        "minProperties": 1,
        "maxProperties": MAX_STEPS,
        # In an editor's patterns, `\w` has only ASCII.
        "propertyNames": {"pattern": "^" + STEP_NAME.pattern.replace(r"\w", r"\w\u0080-\uffff") + "$"},
        "additionalProperties": {"$ref": "#/$defs/step"},
    }
    frame = {"title": "A jobworker workflow", "$defs": described["$defs"] | {"step": step}}
    return json.dumps({"$schema": AsWritten.schema_dialect} | top | frame, indent=2) + "\n"


def _as_option(option: Json) -> Json:
    """Any option may come from a parameter, or be null to undo a default."""
    notes = {key: option.pop(key) for key in ("description", "default") if key in option}
    return notes | {"anyOf": [option, _FROM_A_PARAMETER, {"type": "null"}]}
