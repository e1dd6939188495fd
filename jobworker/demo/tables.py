"""Writes a simulator's settings as a table of the config."""

import json
from collections.abc import Mapping
from typing import Any


def toml_table(title: str | None, values: Mapping[str, Any]) -> str:
    heading = [f"[{title}]"] if title else []
    return "\n".join([*heading, *_pairs(values), ""])


def _pairs(values: Mapping[str, Any]) -> list[str]:
    return [f"{key} = {_value(value)}" for key, value in values.items()]


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(_pairs(value)) + " }"
    return json.dumps(value, ensure_ascii=False)
