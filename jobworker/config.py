"""Reads and checks `jobworker.toml`."""

import os
import re
import time
import tomllib
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationError

from jobworker import plugins
from jobworker.errors import ConfigError, UnknownConnection, suggest
from jobworker.options import SliceOptions, read_options
from jobworker.schedule import Schedule
from jobworker.settings import (
    ConnectionSettings,
    PositiveDuration,
    SinkSettings,
    Table,
    explain,
    home_relative,
)
from jobworker.spec import encode_spec
from jobworker.urls import RedisUrl, ServerUrl, redis_url_override

DEFAULT_FILE = "jobworker.toml"
_MAX_FILE_BYTES = 1024 * 1024
_NAME = re.compile(r"[\w.-]{1,100}")


def _name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError("a name is 1 to 100 letters, digits, dots, hyphens and underscores")
    return name


class Config(Table):
    redis_url: RedisUrl = Field("redis://127.0.0.1:6379/0", repr=False)
    """The store; also Celery's broker and result backend, unless they are set apart."""
    broker_url: ServerUrl | None = Field(None, repr=False)
    """Celery's broker."""
    result_backend: ServerUrl | None = Field(None, repr=False)
    """Celery's result backend."""
    namespace: Annotated[str, AfterValidator(_name)] = "default"
    """Keeps installations on one Redis apart."""
    tick: PositiveDuration = 2.0
    """Beat's period for the sweep and the kick."""
    lease: PositiveDuration = 15.0
    """How long a silent worker keeps its claims. A live one renews them."""
    retention: PositiveDuration = 14 * 86400.0
    """How long an ended job is kept."""
    task_events: bool = True
    """Send each job's changes as Celery events, so that Flower shows it."""
    connections: dict[str, ConnectionSettings] = Field(default_factory=dict)
    sinks: dict[str, SinkSettings] = Field(default_factory=dict)
    schedules: dict[str, Schedule] = Field(default_factory=dict)

    @property
    def queue(self) -> str:
        """The Celery queue of this namespace's tasks."""
        return "jobworker" if self.namespace == "default" else f"jobworker.{self.namespace}"

    def connection(self, name: str) -> ConnectionSettings:
        if name not in self.connections:
            raise UnknownConnection(
                f"no connection {name!r} in the config. {suggest(name, self.connections)}"
            )
        return self.connections[name]


ConfigSource = Config | Mapping[str, Any] | str | os.PathLike[str] | None


def load_config(source: ConfigSource = None) -> Config:
    """From a path or a mapping, else from `JOBWORKER_CONFIG`, else from the working directory."""
    if isinstance(source, Config):
        return source
    if isinstance(source, Mapping):
        return _parse(source, Path.cwd())
    path = home_relative(source or os.environ.get("JOBWORKER_CONFIG") or DEFAULT_FILE)
    values = _read(path)
    if url := redis_url_override(values):
        values["redis_url"] = url
    try:
        return _parse(values, path.absolute().parent)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_FILE_BYTES + 1)
        if len(text) > _MAX_FILE_BYTES:
            raise ConfigError(f"{path} is over 1 MiB, too large for a config.")
        return tomllib.loads(text)
    except OSError as error:
        raise ConfigError(
            f"cannot read the config {path}: {error.strerror}. Name it with --config or JOBWORKER_CONFIG."
        ) from None
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8. Save it with that encoding.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None


def _parse(values: Mapping[str, Any], folder: Path) -> Config:
    connections = _tables(values, "connections", lambda _, table: _plugin_table("backends", table, folder))
    parts = {
        "connections": connections,
        "sinks": _tables(values, "sinks", lambda _, table: _plugin_table("sinks", table, folder)),
        "schedules": _tables(values, "schedules", partial(_schedule, connections)),
    }
    try:
        return Config.model_validate({**values, **parts})
    except ValidationError as error:
        raise ConfigError(explain(error)) from None


def _tables(values: Mapping[str, Any], section: str, check: Callable[[str, Any], Any]) -> dict[str, Any]:
    """Check each table of a section, and name the one that is wrong."""
    tables = values.get(section, {})
    if not isinstance(tables, Mapping):
        raise ConfigError(f"{section} must be tables such as [{section}.NAME]")
    checked = {}
    for name, table in tables.items():
        try:
            checked[name] = check(_name(name), table)
        except ValueError as error:
            problem = explain(error) if isinstance(error, ValidationError) else error
            raise ConfigError(f"[{section}.{name}]: {problem}") from None
    return checked


def _plugin_table(group: plugins.Group, table: Any, folder: Path) -> Any:
    if not isinstance(table, Mapping) or not isinstance(table.get("kind"), str):
        raise ValueError(f"must be a table with a kind: {', '.join(plugins.names(group))}")
    return plugins.load(group, table["kind"]).Settings.model_validate(table, context={"folder": folder})


def _schedule(connections: dict[str, ConnectionSettings], name: str, table: Any) -> Schedule:
    """Rehearses a submission, so that a mistake shows now and not in the night."""
    if not isinstance(table, Mapping):
        raise ValueError("must be a table with a connection, a spec, and cron or every")
    schedule = Schedule.model_validate(table)
    config = Config(connections=connections)
    config.connection(schedule.connection)
    encode_spec(schedule.spec)
    spec, options = schedule.submission(name, next(schedule.times_after(int(time.time() * 1000))))
    for way in read_options(options).slices or [SliceOptions()]:
        settings = config.connection(way.connection or schedule.connection)
        own_spec = spec if way.spec is None else way.spec
        encode_spec(own_spec)
        with closing(plugins.load("backends", settings.kind)(settings, lambda: None)) as backend:
            backend.check(own_spec)
    return schedule
