"""Reads and checks `jobworker.toml`."""

import logging
import os
import re
import time
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, get_args

from pydantic import AfterValidator, Field, PrivateAttr, ValidationError

from jobworker.config import plugins
from jobworker.config.broken import BrokenTable, Section, address_of
from jobworker.config.limits import MOST_LIMITS, Limit
from jobworker.config.local import LocalInstallation
from jobworker.config.login import Login
from jobworker.config.rehearsal import rehearse
from jobworker.config.schedule import Schedule
from jobworker.config.schedule_order import check_after
from jobworker.config.tokens import Token
from jobworker.config.urls import RedisUrl, ServerUrl, redis_url_override
from jobworker.config.variables import with_variable
from jobworker.errors import ConfigError, UnknownConnection, suggest
from jobworker.redaction import redact
from jobworker.settings import (
    ConnectionSettings,
    HttpUrl,
    PositiveDuration,
    SchedulerSettings,
    SinkSettings,
    Table,
    explain,
    home_relative,
)
from jobworker.settings.environment import Environment
from jobworker.settings.text_files import read_text

log = logging.getLogger(__name__)

DEFAULT_FILE = "jobworker.toml"
NAME = re.compile(r"[\w.-]{1,100}")
_HINTS = {
    "[\u2018\u2019\u201c\u201d]": "The line has curly quotes: write straight ones",
    "[\xa0\u200b\u202f\u3000\ufeff]": "The line has a no-break or invisible space: type it again",
    r'"[^"]*\\': "Put text with backslashes, such as a Windows path, in single quotes",
    r"=\s*(?!true|false)([A-Za-z/]|\d+[a-z])": "Text and durations go in quotes",
}


def _name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise ValueError("a name is 1 to 100 letters, digits, dots, hyphens and underscores")
    return name


def _base_url(url: str) -> str:
    if re.search("[?#]", url):
        raise ValueError("must have no query and no fragment, since a page's path is added to it")
    return url.rstrip("/")


@dataclass(frozen=True)
class _Moment:
    time: float = field(compare=False)
    """Two configs that say the same are equal, whenever they were read."""


class Config(Table):
    redis_url: RedisUrl = Field("redis://127.0.0.1:6379/0", repr=False)
    """The Redis that stores the jobs. By default it is Celery's broker and result backend too."""
    broker_url: ServerUrl | None = Field(None, repr=False)
    """Celery's broker, if it is not that Redis."""
    result_backend: ServerUrl | None = Field(None, repr=False)
    """Celery's result backend, if it is not that Redis."""
    namespace: Annotated[str, AfterValidator(_name)] = "default"
    """Keeps installations on one Redis apart."""
    tick: PositiveDuration = 2.0
    """How often schedules and timeouts are checked, and waiting notifications are sent."""
    lease: PositiveDuration = 15.0
    """How long a worker may be silent before others take over its work."""
    retention: PositiveDuration = 14 * 86400.0
    """How long an ended job is kept."""
    task_events: bool = True
    """Send each job's changes as Celery events, so that Flower shows it."""
    web_url: Annotated[HttpUrl, AfterValidator(_base_url)] | None = None
    """Where people reach `jobworker web`. Links to a job's page start with it."""
    connections: dict[str, ConnectionSettings] = Field(default_factory=dict)
    sinks: dict[str, SinkSettings] = Field(default_factory=dict)
    schedules: dict[str, Schedule] = Field(default_factory=dict)
    limits: dict[str, Limit] = Field(default_factory=dict)
    tokens: dict[str, Token] = Field(default_factory=dict)
    login: Login | None = None
    _broken: tuple[BrokenTable, ...] = PrivateAttr(())
    _read_at: _Moment = PrivateAttr(default_factory=lambda: _Moment(time.monotonic()))

    @property
    def age(self) -> float:
        """The seconds since it was read. The fleet keeps to the limits of the config that was read last."""
        return time.monotonic() - self._read_at.time

    @property
    def local(self) -> LocalInstallation | None:
        """Set if the Redis is the folder's own, under `.jobworker/`."""
        return LocalInstallation.at(self.redis_url)

    def rate_limits_of(self, connection: str) -> dict[str, float]:
        """Its own and those of the limits that cover it, by name."""
        shared = {
            name: limit.rate_limit
            for name, limit in self.limits.items()
            if limit.rate_limit and limit.covers(connection)
        }
        return {connection: self.connection(connection).rate_limit, **shared}

    @property
    def broken(self) -> tuple[BrokenTable, ...]:
        """The tables that were set aside. They are not among `connections`, `sinks` and `schedules`."""
        return self._broken

    def set_aside(self, section: Section) -> dict[str, BrokenTable]:
        return {table.name: table for table in self._broken if table.section == section}

    @property
    def kept_backlogs(self) -> dict[str, int]:
        """The `max_backlog` of each sink that is set aside, whose changes are kept until it is mended."""
        sinks = self.set_aside("sinks")
        return {name: table.max_backlog for name, table in sinks.items() if NAME.fullmatch(name)}

    @property
    def queue(self) -> str:
        """The Celery queue of this namespace's tasks."""
        return "jobworker" if self.namespace == "default" else f"jobworker.{self.namespace}"

    def connection(self, name: str) -> ConnectionSettings:
        if name not in self.connections:
            if table := self.set_aside("connections").get(name):
                raise ConfigError(f"{table.title}: {table.problem}")
            raise UnknownConnection(
                f"no connection {name!r} in the config. {suggest(name, self.connections)}"
            )
        return self.connections[name]

    def schedule(self, name: str) -> Schedule:
        if name not in self.schedules:
            if table := self.set_aside("schedules").get(name):
                raise ConfigError(f"{table.title}: {table.problem}")
            raise ConfigError(f"no schedule {name!r} in the config. {suggest(name, self.schedules)}")
        return self.schedules[name]


class ConfigFile(NamedTuple):
    """A file as it was when it was read, so that several processes can load the same version of it."""

    path: Path
    values: dict[str, Any]
    environment: Environment
    read_at: float

    @classmethod
    def read(cls, given: str | os.PathLike[str] | None = None) -> Self:
        path = config_path(given)
        environment = Environment(path.parent, Path())
        if has_no_config(given) and (local := _local_beside(path)):
            return cls(path, local.under({}), environment, time.monotonic())
        values = _read(path)
        if url := redis_url_override(values) or _redis_url_in_dotenv(values, path.parent, environment):
            values["redis_url"] = url
        # The folder's jobs stay in sight, and their keys taken, when it gains a config that names no Redis.
        if "redis_url" not in values and (local := _local_beside(path)):
            values = local.under(values)
        return cls(path, values, environment, time.monotonic())

    def parse(self) -> Config:
        try:
            config = _parse(self.values, self.path.absolute().parent, self.environment)
        except ConfigError as error:
            raise ConfigError(f"{self.path}: {error}") from None
        config._read_at = _Moment(self.read_at)
        return config


ConfigSource = Config | Mapping[str, Any] | str | os.PathLike[str] | None


def config_path(given: str | os.PathLike[str] | None) -> Path:
    return home_relative(given or Environment(Path()).get("JOBWORKER_CONFIG") or DEFAULT_FILE)


def has_no_config(given: str | os.PathLike[str] | None) -> bool:
    """Whether nothing names an installation. A config that is named and missing stays an error."""
    environment = Environment(Path())
    named = given or environment.get("JOBWORKER_CONFIG") or environment.get("JOBWORKER_REDIS_URL")
    return not named and not os.path.lexists(DEFAULT_FILE)


def _local_beside(path: Path) -> LocalInstallation | None:
    if path.name == DEFAULT_FILE and LocalInstallation(path.parent).exists():
        return LocalInstallation(path.parent.resolve())
    return None


def load_config(source: ConfigSource = None) -> Config:
    """From a path or a mapping, else from `JOBWORKER_CONFIG`, else from the working directory.

    Any wrong table is an error.
    """
    config = read_config(source)
    if config.broken and config is not source:
        file = "" if isinstance(source, Mapping | Config) else f"{config_path(source)}: "
        raise ConfigError(f"{file}{config.broken[0].title}: {config.broken[0].problem}")
    return config


def load_usable_config(source: ConfigSource = None) -> Config:
    """For workers, clients and commands: a wrong table is logged and set aside, and the rest goes on."""
    config = read_config(source)
    for table in () if config is source else config.broken:
        log.error("%s", table)
    return config


def read_config(source: ConfigSource = None) -> Config:
    """Wrong tables are left in `broken`, for the caller to deal with."""
    if isinstance(source, Config):
        return source
    if isinstance(source, Mapping):
        return _parse(source, Path.cwd(), Environment(Path()))
    return ConfigFile.read(source).parse()


def _redis_url_in_dotenv(values: Mapping[str, Any], folder: Path, environment: Environment) -> str | None:
    """A `.env` that merely lies in the working directory must not redirect a config from elsewhere."""
    if "redis_url" in values:
        return Environment(folder).get("JOBWORKER_REDIS_URL")
    return environment.get("JOBWORKER_REDIS_URL") or environment.get("REDIS_URL")


def _read(path: Path) -> dict[str, Any]:
    try:
        return read_toml(path, "a config")
    except OSError as error:
        raise ConfigError(
            f"cannot read the config {path}: {error.strerror}. Name it with --config or JOBWORKER_CONFIG, "
            "or write one with `jobworker init`. To do without one, start with `jobworker run` or `up`."
        ) from None


def read_toml(path: Path, purpose: str) -> dict[str, Any]:
    """Lets `OSError` pass."""
    text = read_text(path, purpose)
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}{_hint(text, str(error))}") from None


def _hint(text: str, error: str) -> str:
    """For the causes that are hard to see. The line is not quoted, since it may hold a secret."""
    place = re.search(r"line (\d+)", error)
    line = text.split("\n")[int(place[1]) - 1 if place else -1]
    return next((f". {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, line)), "")


def _parse(values: Mapping[str, Any], folder: Path, environment: Environment) -> Config:
    context = {"folder": folder, "environment": environment}
    values, broken = _without_misspelt_sections(values)

    def check_section(section: Section, check: Callable[[str, Any], Any]) -> dict[str, Any]:
        tables = values.get(section, {})
        if not isinstance(tables, Mapping):
            raise ConfigError(f"{section} must be tables such as [{section}.NAME]")
        checked = {}
        for position, (name, table) in enumerate(tables.items()):
            try:
                checked[name] = check(_name(name), table)
            except Exception as error:  # a plugin's own check may raise anything
                broken.append(_broken_table(section, name, _problem(error), position, table))
        return checked

    connections = check_section("connections", partial(_connection, context))
    so_far = Config(connections=connections)
    so_far._broken = tuple(broken)
    sinks = check_section("sinks", partial(_sink, so_far, context))
    for table in list(_schedulers_in_doubt(sinks, values.get("sinks", {}), broken)):
        broken.append(table)
        del sinks[table.name]
    schedules = check_section("schedules", partial(_schedule, so_far, context))
    for table in list(_schedules_out_of_order(schedules, values.get("schedules", {}))):
        broken.append(table)
        del schedules[table.name]
    limits = check_section("limits", partial(_limit, so_far))
    if (count := len(limits) + sum(table.section == "limits" for table in broken)) > MOST_LIMITS:
        raise ConfigError(
            f"there are {count} [limits] tables, and at most {MOST_LIMITS} are allowed. "
            "One with `per` serves every value of a label."
        )
    tokens = check_section("tokens", partial(_token, so_far, context))
    checked = {"connections": connections, "sinks": sinks, "schedules": schedules, "limits": limits}
    login = None
    try:
        login = (
            Login.model_validate(values["login"], context=context)
            if values.get("login") is not None
            else None
        )
    except ValidationError as error:
        broken.append(_broken_table("login", "", explain(error), 0, values["login"]))
    try:
        values = with_variable(values, "namespace", environment)
        config = Config.model_validate({**values, **checked, "tokens": tokens, "login": login})
    except ValueError as error:
        raise ConfigError(_problem(error)) from None
    config._broken = tuple(broken)
    return config


def _without_misspelt_sections(values: Mapping[str, Any]) -> tuple[dict[str, Any], list[BrokenTable]]:
    """A header such as [schedule.nightly] is a mistake in that table, not in the whole file."""
    rest = dict(values)
    broken: list[BrokenTable] = []
    sections: dict[str, Section] = {section: section for section in get_args(Section)}
    for key, tables in values.items():
        meant = [] if key in Config.model_fields else get_close_matches(str(key), sections, n=1)
        if meant and tables and isinstance(tables, Mapping):
            del rest[key]
            problem = f"unknown key {key!r}. {suggest(key, sections)}"
            broken += (_broken_table(sections[meant[0]], name, problem, 0, tables[name]) for name in tables)
    return rest, broken


def _schedulers_in_doubt(
    sinks: Mapping[str, SinkSettings], written: Mapping[str, Any], broken: list[BrokenTable]
) -> Iterator[BrokenTable]:
    """A scheduler is told only of its own jobs, so one that ran on half of its scopes would miss changes."""
    deciding = [table for table in broken if table.section == "connections" or table.scope]
    for position, (name, own) in enumerate(written.items()):
        causes = (
            table.title
            for table in deciding
            if table.dimensions is None or (table.scope and table.scope.url == address_of(own))
        )
        if isinstance(sinks.get(name), SchedulerSettings) and (cause := next(causes, None)):
            yield BrokenTable("sinks", name, f"its scope depends on {cause}, which is wrong", position, own)


def _schedules_out_of_order(
    schedules: Mapping[str, Schedule], written: Mapping[str, Any]
) -> Iterator[BrokenTable]:
    for position, (name, table) in enumerate(written.items()):
        try:
            if name in schedules:
                check_after(name, schedules, written)
        except ValueError as error:
            yield _broken_table("schedules", name, str(error), position, table)


def _broken_table(section: Section, name: str, problem: str, position: int, table: object) -> BrokenTable:
    return BrokenTable(section, name, redact(problem), position, table if isinstance(table, Mapping) else {})


def _problem(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return explain(error)
    return str(error) if isinstance(error, ValueError) else f"checking it raised {error!r}"


def _plugin_table(group: plugins.Group, table: Any, context: dict[str, Any]) -> Any:
    if not isinstance(table, Mapping) or not isinstance(table.get("kind"), str):
        raise ValueError(f"must be a table with a kind: {', '.join(plugins.names(group))}")
    plugins.look_in(context["folder"], table["kind"])
    return plugins.load(group, table["kind"]).Settings.model_validate(table, context=context)


def _connection(context: dict[str, Any], name: str, table: Any) -> Any:
    return _plugin_table("backends", with_variable(table, "url", context["environment"]), context)


def _sink(config: Config, context: dict[str, Any], name: str, table: Any) -> SinkSettings:
    sink: SinkSettings = _plugin_table("sinks", table, context)
    _check_connections(config, sink.selection.connections)
    if sink.needs_extra:
        plugins.check_extra(*sink.needs_extra)
    return sink


def _limit(config: Config, name: str, table: Any) -> Limit:
    if not isinstance(table, Mapping):
        raise ValueError("must be a table, such as [limits.NAME] with a max_active on the next line")
    limit = Limit.model_validate(table)
    if name in config.connections or name in config.set_aside("connections"):
        raise ValueError("a connection has this name too, and `jobworker limit` takes either. Rename one")
    _check_connections(config, limit.connections)
    return limit


def _token(config: Config, context: dict[str, Any], name: str, table: Any) -> Token:
    token = Token.model_validate(table, context=context)
    _check_connections(config, token.connections or ())
    return token


def _check_connections(config: Config, named: Iterable[str]) -> None:
    known = {*config.connections, *config.set_aside("connections")}
    for connection in named:
        if connection not in known:
            raise ValueError(f"connections: no connection {connection!r}. {suggest(connection, known)}")


def _schedule(config: Config, context: dict[str, Any], name: str, table: Any) -> Schedule:
    if not isinstance(table, Mapping):
        raise ValueError("must be a table with a connection, a spec, and cron or every")
    schedule = Schedule.model_validate(table, context=context)
    rehearse(name, schedule, config.connection)
    return schedule
