"""The JSON Schema of `jobworker.toml`, for editors."""

import json
import logging
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from jobworker.config import Config, plugins, variables
from jobworker.errors import ConfigError
from jobworker.job import Json
from jobworker.settings import Secret, Table

log = logging.getLogger(__name__)

FILE = "jobworker.schema.json"
SECTIONS: dict[plugins.Group, str] = {"backends": "connections", "sinks": "sinks"}
_BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum"}


class AsWritten(GenerateJsonSchema):
    """Describes what a user writes in TOML, which has no null, and not what it is read into."""

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        # A bound that follows a validator comes out under pydantic's own name.
        described = super().generate_inner(schema)
        return {_BOUNDS.get(key, key): value for key, value in described.items()}

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        # A set's order differs from run to run.
        if isinstance(schema.get("default"), frozenset | None):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().function_before_schema(schema)
        if described.get("type") == "array":  # a list that is prepared first takes one item too
            return {"anyOf": [described["items"], described]}
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def installed_kinds() -> list[str]:
    return [kind for group in SECTIONS for kind in _usable_kinds(group)]


def _usable_kinds(group: plugins.Group) -> Iterator[str]:
    """A plugin that does not load is named and left out, so that it costs only its own kind."""
    for kind in plugins.names(group):
        try:
            plugins.load(group, kind)
        except ConfigError as error:
            log.warning("%s", error)
        else:
            yield kind


def table_schema(table: type[Table]) -> Json:
    return table.model_json_schema(schema_generator=AsWritten)


def config_schema(kinds: Iterable[str]) -> str:
    """Tables of other kinds than these are let through, since they may be a plugin's."""
    wanted = set(kinds)
    tables = {
        section: {kind: plugins.load(group, kind).Settings for kind in plugins.names(group) if kind in wanted}
        for group, section in SECTIONS.items()
    }
    models: list[type[Table]] = [
        Config,
        Secret,
        *(table for by_kind in tables.values() for table in by_kind.values()),
    ]
    references, root = models_json_schema(
        [(model, "validation") for model in models], schema_generator=AsWritten
    )
    definitions = root["$defs"]

    def name_of(model: type[Table]) -> str:
        return str(references[model, "validation"]["$ref"].rpartition("/")[2])

    secret = definitions[name_of(Secret)]
    del secret["properties"]["text"]
    sources = [{"type": "object", "required": [key]} for key in ("env", "file", "command")]
    secret |= {"type": ["string", "object"], "oneOf": [{"type": "string"}, *sources]}
    config = definitions.pop(name_of(Config))
    _allow_variable(config, "namespace")
    for table in set(tables["connections"].values()):
        _allow_variable(definitions[name_of(table)], "url")
    for section, by_kind in tables.items():
        config["properties"][section]["additionalProperties"] = {
            "type": "object",
            "required": ["kind"],
            "properties": {"kind": {"anyOf": [{"enum": list(by_kind)}, {"type": "string"}]}},
            "allOf": [
                {"if": {"properties": {"kind": {"const": kind}}}, "then": references[table, "validation"]}
                for kind, table in by_kind.items()
            ],
        }
    dialect = {"$schema": AsWritten.schema_dialect}
    return json.dumps(dialect | config | {"title": "jobworker.toml", "$defs": definitions}, indent=2) + "\n"


def _allow_variable(table: Json, key: str) -> None:
    if described := table["properties"].get(key):
        described |= variables.SCHEMA
