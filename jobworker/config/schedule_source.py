"""Reads a schedule's table that comes by itself, and not in a config."""

from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from jobworker.config import read_toml
from jobworker.config.schedule import Schedule
from jobworker.errors import ConfigError, InvalidSpec
from jobworker.settings import explain
from jobworker.spec.workflow import MAX_FILE_BYTES, read_workflow

ScheduleSource = Schedule | Mapping[str, Any] | str | PathLike[str]

_SHAPE = "a schedule is one table, with cron or every, and a connection and a spec or else a workflow"


def read_schedule(name: str, source: ScheduleSource, folder: Path | None = None) -> Schedule:
    """A mapping may come from the network, so it has files read only if a `folder` is given."""
    if isinstance(source, Schedule):
        return source
    if isinstance(source, str | PathLike):
        return read_schedule(name, _table_in(fspath(source), name), Path(source).parent)
    if not isinstance(source, Mapping):
        raise InvalidSpec(_SHAPE)
    table, definition = dict(source), None
    if isinstance(table.get("workflow"), Mapping):
        definition, table["workflow"] = read_workflow(table["workflow"], folder), "workflow"
    elif table.get("workflow") is not None and folder is None:
        raise InvalidSpec("workflow: a file is not read over the API. Send the file's content as workflow")
    try:
        schedule = Schedule.model_validate(table, context={"folder": folder or ""})
    except ValidationError as error:
        raise InvalidSpec(f"wrong schedule: {explain(error)}") from None
    schedule._definition = definition
    return schedule


def _table_in(path: str, name: str) -> Any:
    """A table that was copied from a config may keep its header."""
    if Path(path).suffix.lower() != ".toml":
        from jobworker.spec.files import Kind, read_file  # YAML is slow to import.
        from jobworker.spec.files.scalars import in_schedule

        table = read_file(path, dict, Kind("schedule", _SHAPE, MAX_FILE_BYTES, MAX_FILE_BYTES, in_schedule))
    else:
        try:
            table = read_toml(Path(path), "a schedule")
        except OSError as error:
            raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    if not isinstance(tables := table.get("schedules"), dict):
        return table
    if not isinstance(tables.get(name), dict):
        raise InvalidSpec(f"{path} has no [schedules.{name}]. Rename its table, or leave the header out")
    return tables[name]
