"""Each TOML file here is a kind: the table of an `http` connection, whose keys may be overridden."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, model_validator

from jobworker.job import Json

_FOLDER = Path(__file__).parent


@cache
def names() -> list[str]:
    return [path.stem for path in _FOLDER.glob("*.toml")]


@cache
def backend(name: str, http: Any) -> Any:
    """A subclass of the `http` kind's backend, whose settings start from the preset."""
    preset = tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))

    def under_the_table(table: Any) -> Any:
        return _without_false(merged(preset, table), preset) if isinstance(table, Mapping) else table

    def with_defaults(schema: Json) -> None:
        schema["required"] = [key for key in schema["required"] if key not in preset]
        for key, described in schema["properties"].items():
            if isinstance(preset.get(key), dict):  # It may be given in part, so none of its keys is required.
                described.clear()
                described["anyOf"] = [{"type": "object"}, {"const": False}]
            if key in preset:
                described["default"] = preset[key]
            described.pop("examples", None)

    title = name.title().replace("-", "")
    members = {
        "__module__": __name__,
        "model_config": ConfigDict(json_schema_extra=with_defaults),
        "_under_the_table": model_validator(mode="before")(staticmethod(under_the_table)),
    }
    return type(f"{title}Backend", (http,), {"Settings": type(f"{title}Settings", (http.Settings,), members)})


def merged(under: Any, over: Any) -> Any:
    """Tables are merged key by key, at any depth. Any other value of `over` replaces the one under it."""
    if not (isinstance(under, Mapping) and isinstance(over, Mapping)):
        return over
    return {**under, **{key: merged(under.get(key), value) for key, value in over.items()}}


def _without_false(table: Json, preset: Json) -> Json:
    """TOML has no null, so `list = false` is how a connection does without one of the preset's tables."""
    return {key: value for key, value in table.items() if value is not False or key not in preset}
