"""Fills in `${name}`, and keeps outputs from being expanded. Databricks' own `{{name}}` is left alone."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from jobworker.backends.code import check_no_template, is_within_text, value_at
from jobworker.errors import InvalidSpec, suggest
from jobworker.job import Json
from jobworker.spec.params import as_text

_REFERENCE = re.compile(r"\$\$\{|\$\{(?P<name>[^{}]*)(?P<closed>\})?")
# An output that ends in `$` would escape this template, or make one of the brace.
_BEFORE_A_TEMPLATE = re.compile(r"\$\{after\.[^{}]*\}\$*\{")
_MOST_CHARACTERS = 1 << 20
_FILLED_FIELDS = (("jobworker", "arguments"), ("jobworker", "output_prefix"))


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


def escaped(place: Sequence[str | int], text: str) -> str:
    """Another job's output, written so that neither these templates nor Databricks' expand it."""
    check_no_template(text, "Databricks")
    return text.replace("${", "$${") if tuple(place[:2]) in _FILLED_FIELDS else text


def is_code(spec: Json, place: Sequence[str | int]) -> bool:
    match place:
        case [*_, "dbt_task", "commands", _] | ["dbt_commands", _] | [*_, "gen_ai_compute_task", "command"]:
            return True
        case [*_, "spark_env_vars", _]:  # Databricks writes each into a shell's `export` as it is.
            return True
        case [*_, "spark_conf" | "conf", str(name)]:
            return name.endswith("JavaOptions")
        case [*_, "for_each_task", "inputs"] | [*_, "gen_ai_compute_task", "yaml_parameters"]:
            return is_within_text(spec, place)
    return tuple(place[:2]) in _FILLED_FIELDS and bool(_BEFORE_A_TEMPLATE.search(value_at(spec, place)))
