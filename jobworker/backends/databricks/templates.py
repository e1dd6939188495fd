"""Fills in `${name}`. Databricks' own references use `{{name}}`, and are left alone."""

import json
import re
from collections.abc import Mapping
from typing import Any

from jobworker.errors import InvalidSpec, suggest

_REFERENCE = re.compile(r"\$\$\{|\$\{(?P<name>[^{}]*)(?P<closed>\})?")
_MOST_CHARACTERS = 1 << 20


class Templates:
    """The values of one attempt. All that they add to its request counts against one limit."""

    def __init__(self, job_id: str, attempt: int, inputs: Mapping[str, Any]) -> None:
        self.values = {"job_id": job_id, "attempt": str(attempt)}
        self.values |= {f"inputs.{name}": as_text(value) for name, value in inputs.items()}
        self._room = _MOST_CHARACTERS

    def fill(self, template: str, field: str) -> str:
        def value_of(match: re.Match[str]) -> str:
            if (name := match["name"]) is None:
                return "${"
            if not match["closed"]:
                raise InvalidSpec(f"{field}: a ${{ is never closed. Write $${{ for the characters themselves")
            if name not in self.values:
                raise InvalidSpec(f"{field}: no value for {name!r}. {suggest(name, self.values)}")
            self._room -= len(self.values[name])
            if self._room < 0:
                raise InvalidSpec(f"{field}: the templates grow past 1 MiB. Pass large inputs by their path")
            return self.values[name]

        return _REFERENCE.sub(value_of, template)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
