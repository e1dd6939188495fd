"""The keys that may be `{ env = "NAME" }`, so that one config serves staging and production."""

from collections.abc import Mapping
from typing import Any

from jobworker.settings.environment import Environment

SCHEMA = {
    "type": ["string", "object"],
    "properties": {"env": {"type": "string"}},
    "required": ["env"],
    "additionalProperties": False,
}


def with_variable(table: Any, key: str, environment: Environment) -> Any:
    """The table with that key's variable read. A default would send staging's jobs to production."""
    if not (isinstance(table, Mapping) and isinstance(given := table.get(key), Mapping)):
        return table
    if given.keys() != {"env"} or not isinstance(name := given["env"], str):
        raise ValueError(f'{key}: must be text, or {{ env = "NAME" }}')
    if not environment.is_set(name):
        raise ValueError(
            f"{key}: the environment variable {name} is empty or not set. Set it for this process, "
            "or in a .env beside the config"
        )
    return {**table, key: environment[name].strip()}
