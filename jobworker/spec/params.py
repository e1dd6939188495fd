"""The values of a workflow's parameters."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from jobworker.errors import InvalidSpec, suggest
from jobworker.spec.expressions import Path, kind_of, value_at


class Params(dict[str, str]):
    """Each as the text that takes the place of `${params.NAME}`. An expression reads it with its type."""

    def __init__(self, values: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
        super().__init__({name: as_text(value) for name, value in values.items()})
        self._values, self._defaults = values, defaults

    def read(self, path: Path) -> Any:
        name = str(path[1]) if path[1:] else ""
        if name not in self:
            raise InvalidSpec(f"no parameter {name[:200]!r}. {suggest(name, self)}")
        return value_at(self._typed(name), path, start=2)

    def _typed(self, name: str) -> Any:
        """The command line gives only text, so the default says what it stands for."""
        value, default = self._values[name], self._defaults[name]
        if not isinstance(value, str) or isinstance(default, str | None):
            return value
        with suppress(ValueError, RecursionError):
            if kind_of(typed := json.loads(value)) == kind_of(default):
                return typed
        raise InvalidSpec(f"the parameter {name!r} must be {kind_of(default)}, like its default, as JSON")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
