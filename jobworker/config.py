"""Reads and checks `jobworker.toml`."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, ValidationError

from jobworker import plugins
from jobworker.errors import ConfigError, UnknownConnection, suggest
from jobworker.redaction import conceal
from jobworker.settings import ConnectionSettings, PositiveDuration, SinkSettings, Table, explain

DEFAULT_FILE = "jobworker.toml"
_MAX_FILE_BYTES = 1024 * 1024
_NAME = re.compile(r"[\w.-]{1,100}")


def _name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError("a name is 1 to 100 letters, digits, dots, hyphens and underscores")
    return name


def _server_url(url: str) -> str:
    if password := urlsplit(url).password:
        conceal(password)
        conceal(unquote(password))
    return url.strip()


def _redis_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme == "unix" or (
            parts.scheme in ("redis", "rediss") and parts.port != 0 and re.fullmatch(r"/?\d*", parts.path)
        )
    except ValueError:  # its message may quote a part of the password
        usable = False
    if not usable:
        raise ValueError(
            "must be an address such as redis://127.0.0.1:6379/0, with any password percent-encoded"
        )
    return url


ServerUrl = Annotated[str, AfterValidator(_server_url)]


class Config(Table):
    redis_url: Annotated[ServerUrl, AfterValidator(_redis_url)] = Field(
        "redis://127.0.0.1:6379/0", repr=False
    )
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
    connections: dict[str, ConnectionSettings] = Field(default_factory=dict)
    sinks: dict[str, SinkSettings] = Field(default_factory=dict)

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
    path = Path(source or os.environ.get("JOBWORKER_CONFIG") or DEFAULT_FILE).expanduser()
    values = _read(path)
    if url := os.environ.get("JOBWORKER_REDIS_URL"):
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
    parts = {
        "connections": _plugin_tables(values, "connections", "backends", folder),
        "sinks": _plugin_tables(values, "sinks", "sinks", folder),
    }
    try:
        return Config.model_validate({**values, **parts})
    except ValidationError as error:
        raise ConfigError(explain(error)) from None


def _plugin_tables(
    values: Mapping[str, Any], section: str, group: plugins.Group, folder: Path
) -> dict[str, Any]:
    """Check each table of a section against the settings of its kind."""
    tables = values.get(section, {})
    if not isinstance(tables, Mapping):
        raise ConfigError(f"{section} must be tables such as [{section}.NAME]")
    checked = {}
    for name, table in tables.items():
        try:
            _name(name)
            if not isinstance(table, Mapping) or not isinstance(table.get("kind"), str):
                raise ValueError(f"must be a table with a kind: {', '.join(plugins.names(group))}")
            settings = plugins.load(group, table["kind"]).Settings
            checked[name] = settings.model_validate(table, context={"folder": folder})
        except ValueError as error:
            problem = explain(error) if isinstance(error, ValidationError) else error
            raise ConfigError(f"[{section}.{name}]: {problem}") from None
    return checked
