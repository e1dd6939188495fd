"""Writes a simulator's settings as a table of the config."""

import json
import re
from collections.abc import Mapping
from typing import Any

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def toml_table(title: str | None, values: Mapping[str, Any]) -> str:
    heading = [f"[{title}]"] if title else []
    return "\n".join([*heading, *_pairs(values), ""])


def _pairs(values: Mapping[str, Any]) -> list[str]:
    return [
        f"{key if _BARE_KEY.fullmatch(key) else _value(key)} = {_value(value)}"
        for key, value in values.items()
    ]


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(_pairs(value)) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
