"""The building blocks of configuration: strict tables, durations, secrets and addresses."""

import inspect
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from jobworker.errors import CredentialError, suggest
from jobworker.job import State
from jobworker.redaction import conceal
from jobworker.settings.docstrings import field_docstrings
from jobworker.settings.environment import Environment
from jobworker.settings.secret_command import CachedOutput, Command, output_of
from jobworker.settings.selection import Selection

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
DURATION = re.compile(r"(\d+(?:_\d+)*(?:\.\d+)?)\s*(ms|s|m|h|d|w)?")
_TEN_YEARS = 3650 * 86400


def seconds(duration: object) -> float:
    """Read a number of seconds, a `timedelta`, or text such as "90s" or "2h"."""
    value = None
    if isinstance(duration, timedelta):
        value = duration.total_seconds()
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        value = duration
    elif isinstance(duration, str) and (match := DURATION.fullmatch(duration.strip())):
        value = float(match[1]) * _UNITS[match[2] or "s"]
    if value is None or not 0 <= value <= _TEN_YEARS:
        raise ValueError(
            f'{duration!r} is not a duration from 0 to ten years. Write seconds, or "90s", "15m", "2h", "14d"'
        )
    return float(value)


def home_relative(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path's own raises for an unknown user


def folder_of(context: Mapping[str, Any] | None) -> Path:
    return Path((context or {}).get("folder", ""))


def _beside_the_config(path: Path, info: ValidationInfo) -> Path:
    return folder_of(info.context) / home_relative(path)


def check_http_url(url: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message may quote a part of a password
        usable = False
    if not usable or re.search(r"\s", url):
        raise ValueError("must be an address such as https://example.com")
    if "@" in parts.netloc:
        raise ValueError("must not hold a user or a password. Give credentials under their own keys")
    return url


def _dimensions(given: object) -> object:
    """From a table, whose values may be lists, or from `key:value` texts."""
    if isinstance(given, Mapping):
        lists = {key: value if isinstance(value, list | tuple) else [value] for key, value in given.items()}
        given = [f"{key}:{item}" if isinstance(item, str) else None for key in lists for item in lists[key]]
    if not isinstance(given, list | tuple | set | frozenset) or not all(
        isinstance(text, str) and re.fullmatch(r"[^:]{1,200}:.{1,300}", text) for text in given
    ):
        raise ValueError('must be a table of texts, such as { os = "linux" }, or a list such as ["os:linux"]')
    return sorted(set(given))


Dimensions = Annotated[
    tuple[str, ...],
    Field(max_length=64),
    BeforeValidator(_dimensions, json_schema_input_type=dict[str, str | list[str]] | list[str]),
]
Duration = Annotated[float, BeforeValidator(seconds, json_schema_input_type=float | str)]
PositiveDuration = Annotated[Duration, Field(gt=0)]
HttpUrl = Annotated[str, AfterValidator(check_http_url)]
ConfigPath = Annotated[Path, AfterValidator(_beside_the_config)]
"""A path that is relative to the config's folder."""


@cache
def _keys_of(table: "type[Table]") -> list[str]:
    fields = table.model_fields.items()
    return [field.alias or name for name, field in fields if name not in table.keys_left_out]


class Table(BaseModel):
    """A group of settings that refuses keys it does not know."""

    keys_left_out: ClassVar[tuple[str, ...]] = ()
    """Inherited keys that mean nothing in this table."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key in values:
                if key not in (known := _keys_of(cls)):
                    raise ValueError(f"unknown key {key!r}. {suggest(str(key), known)}")
        return values

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        """`use_attribute_docstrings` would parse every table's source at each start, for the schema alone."""
        schema = handler(core_schema)
        keys = handler.resolve_ref_schema(schema).get("properties", {})
        for key in cls.keys_left_out:
            keys.pop(key, None)
        for key, text in field_docstrings(cls).items():
            if key in keys:
                keys[key].setdefault("description", text)
        return schema


_PLAINER = {"missing": "is required"} | dict.fromkeys(
    ("tuple_type", "list_type", "set_type", "frozen_set_type"), "must be a list, in square brackets"
)


def explain(error: ValidationError) -> str:
    """What is wrong with a table, key by key, without repeating values that may be secret."""
    problems = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        message = _PLAINER.get(problem["type"], problem["msg"])
        message = message.removeprefix("Value error, ").replace("Input should", "must")
        message = re.sub(r"^\w+ should (have .*) after validation", r"must \1", message)
        problems.append(f"{key}: {message}" if key else message)
    return "; ".join(problems)


def environment_of(context: Mapping[str, Any] | None) -> Environment:
    """The variables of the config that is being validated."""
    environment: Environment = (context or {}).get("environment", Environment())
    return environment


def filled_in(key: str) -> ConfigDict:
    """For a table that finds a required key's value by itself, so that editors do not ask for it."""

    def not_required(schema: dict[str, Any]) -> None:
        schema["required"].remove(key)

    return ConfigDict(json_schema_extra=not_required)


class _WithVariables(Table):
    _environment: Environment = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._environment = environment_of(context)

    @property
    def variables(self) -> Environment:
        """Read this in place of `os.environ`: it has the config's `.env` too."""
        return self._environment


class Secret(_WithVariables):
    """Text, `{ env = "NAME" }`, `{ file = "path" }` or `{ command = ["program"] }`. It can rotate."""

    text: str | None = Field(default=None, repr=False)
    env: str | None = None
    file: ConfigPath | None = None
    command: tuple[str, ...] | None = Field(default=None, repr=False, min_length=1)
    """A program that prints the secret, and its arguments. No shell reads them."""
    refresh: PositiveDuration = 600.0
    """How long the command's output is used before it is run again."""
    timeout: PositiveDuration = 30.0
    """How long the command may take."""
    json_key: str | None = None
    """For a command that prints a JSON object, the key that holds the secret."""

    _folder: Path = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        self._folder = folder_of(context)

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"text": value}
        if not isinstance(value, Mapping | cls):
            raise ValueError('must be text, { env = "NAME" }, { file = "path" } or { command = ["program"] }')
        if isinstance(value, Mapping) and isinstance(value.get("command"), str):
            raise ValueError('command must be a list, such as ["gcloud", "auth", "print-access-token"]')
        return value

    @field_validator("command")
    @classmethod
    def _program_may_be_under_home(cls, command: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return command and (os.path.expanduser(command[0]), *command[1:])  # noqa: PTH111  Path drops "./"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        options = self.model_fields_set & {"refresh", "timeout", "json_key"}
        if len(self.model_fields_set - options) != 1:
            raise ValueError("must name exactly one of env, file and command")
        if options and not self.command:
            raise ValueError(f"{min(options)} is only for a command")
        return self

    @model_validator(mode="after")
    def _masked_before_its_first_use(self) -> Self:
        """A run may print a secret to a process that has made no call with it. Loading runs no command."""
        if not self.command:
            with suppress(CredentialError):  # a producer need not have it
                conceal(self.reveal(), lasting=True)
        return self

    def reveal(self) -> str:
        """The value as it is now, or `CredentialError`."""
        if output := self._output:
            return conceal(output.get(self.variables))
        if self.file is not None:
            source = f"the file {self.file}"
            try:
                value = self.file.read_text(encoding="utf-8-sig")
            except (OSError, UnicodeError) as error:
                reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
                raise CredentialError(f"cannot read the secret in {source}: {reason}") from None
        elif self.env is not None:
            source, value = f"the environment variable {self.env}", self.variables.get(self.env, "")
        else:
            source, value = "a secret in the config", self.text or ""
        if not (value := value.strip()):
            raise CredentialError(f"{source} is empty or not set. Set it for the process that makes the call")
        return conceal(value)

    def refused(self, value: str) -> bool:
        """Say that a service refused `value`, so that a command is run again.

        Returns whether `reveal` now gives another value, which is worth a try. Raises as `reveal` does.
        """
        if output := self._output:
            output.refuse(value)
        return self.reveal() != value

    @property
    def _output(self) -> CachedOutput | None:
        if not self.command:
            return None
        return output_of(Command(self.command, self._folder, self.refresh, self.timeout, self.json_key))


def _text_or_secret(value: object, info: ValidationInfo) -> object:
    """Decided here, since a union would report a mistake once for each of its members."""
    return value if isinstance(value, str) else Secret.model_validate(value, context=info.context)


def _url_or_secret(url: str | Secret) -> str | Secret:
    return check_http_url(url) if isinstance(url, str) else url


def one_or_many(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _some_value(values: tuple[str, ...]) -> tuple[str, ...]:
    """Not `min_length`, which would also complain of a list whose only value is wrong."""
    if not values:
        raise ValueError("an empty list matches no job. Name a value, or remove the label")
    return values


TextOrSecret = Annotated[str | Secret, BeforeValidator(_text_or_secret)]
UrlOrSecret = Annotated[TextOrSecret, AfterValidator(_url_or_secret)]


class _WithTls(_WithVariables):
    ca_file: ConfigPath | None = None
    """A PEM file of the certificate authorities to trust, in place of the usual ones."""
    client_cert: ConfigPath | None = None
    """A certificate to show to the server, in PEM. The file may hold its key too."""
    client_key: ConfigPath | None = None
    """That certificate's private key, in PEM and without a passphrase."""

    @model_validator(mode="after")
    def _no_key_without_its_certificate(self) -> Self:
        if self.client_key and not self.client_cert:
            raise ValueError("client_key also needs client_cert")
        return self


MOST_ACTIVE = 10**9
"""The largest `max_active`."""
LabelName = Annotated[str, Field(min_length=1, max_length=500, strict=True)]
_LabelValues = Annotated[
    tuple[str, ...], Field(max_length=1000), BeforeValidator(one_or_many), AfterValidator(_some_value)
]


class ConnectionSettings(_WithTls):
    """What every connection has. A backend's subclass adds its own keys and its service's defaults."""

    kind: str
    """The service: a built-in kind, a plugin's name, or "module:Class"."""
    url: HttpUrl = Field(default_factory=str)
    """Where the service answers."""
    poll_interval: PositiveDuration = 15.0
    """How often a run's status is asked for. A new run is asked about sooner."""
    request_timeout: PositiveDuration = 30.0
    """The deadline of one call, from connecting to the reply's last byte."""
    rate_limit: float = Field(default=20, gt=0)
    """The most calls a second, counted over all workers."""
    max_active: int = Field(default=500, ge=1, le=MOST_ACTIVE)
    """The most runs at once, counted over all workers. Other jobs stay queued."""
    fair_by: LabelName | None = None
    """A label, such as "team". Each of its values gets a fair share of the slots, and of any limit."""
    weights: dict[str, Annotated[float, Field(gt=0, le=10**6)]] = Field(default_factory=dict, max_length=1000)
    """How large a share each value of that label gets, beside the others. By default 1."""
    settle_time: Duration = 60.0
    """How long a new run may take to show up. After a lost reply, it is looked for this long."""
    dimensions: Dimensions = ()
    """What it offers, such as { hardware = "gpu" }. Only an outside scheduler uses these."""

    @model_validator(mode="after")
    def _weights_need_shares(self) -> Self:
        if self.weights and not self.fair_by:
            raise ValueError("weights are for the values of a label. Name that label in fair_by")
        return self

    @property
    def endpoint(self) -> str:
        """Where runs live. An attempt is followed only through a connection with the same endpoint."""
        return self.url.rstrip("/") or self.kind


class SinkSettings(_WithTls):
    """What every sink has."""

    needs_extra: ClassVar[tuple[str, str] | None] = None
    """The extra of jobworker that the sink needs, and a module which that brings."""

    kind: str
    """The protocol: a built-in kind, a plugin's name, or "module:Class"."""
    url: UrlOrSecret
    """Where changes are sent. It may be a secret."""
    states: frozenset[State] = frozenset(State)
    """Send a change only if the job is now in one of these states."""
    connections: tuple[str, ...] = Field(default=(), max_length=1000)
    """If it names any, tell only of the jobs on these connections."""
    labels: dict[LabelName, _LabelValues] = Field(default_factory=dict, max_length=32)
    """Tell only of the jobs with all of these labels. A list stands for any of its values."""
    late: bool = False
    """Also tell of each job that has not ended by its `warn_after`."""
    workflows: bool = False
    """Also tell of each workflow that ends or is late, and of each job that asks for approval."""
    max_batch: int = Field(default=1000, ge=1, le=10_000)
    """The most changes in one call."""
    at_once: bool = False
    """Send each change at once, instead of in a batch every `tick`."""
    max_backlog: int = Field(default=100_000, ge=1, le=10**9)
    """How many changes may wait. Past this, the oldest are dropped and counted."""
    request_timeout: PositiveDuration = 30.0
    """The deadline of one call."""

    @model_validator(mode="after")
    def _asks_for_something(self) -> Self:
        if not (self.states or self.late or self.selection.workflows):
            raise ValueError(
                "states is empty, so nothing would be sent. Name a state, or set late or workflows to true"
            )
        return self

    @property
    def selection(self) -> Selection:
        """A plugin that has a key of its own with the name of one of ours means something else by it."""
        subclasses = (kind for kind in type(self).__mro__ if not issubclass(SinkSettings, kind))
        own = {key for kind in subclasses for key in inspect.get_annotations(kind)}
        connections = () if "connections" in own else self.connections
        labels = {} if "labels" in own else self.labels
        return Selection(
            self.states, self.late, connections, labels, "workflows" not in own and self.workflows
        )

    @property
    def changes_per_call(self) -> int:
        return self.max_batch

    @property
    def burst_pause(self) -> float:
        """Changes are held back until none has come for this many seconds, so that a burst is one call."""
        return 0


class SchedulerSettings(SinkSettings):
    """The keys of a sink that is a scheduler."""

    dimensions: Dimensions = ()
    """It gets the jobs that have all of these, unless an earlier scheduler in this file does."""
    enabled: bool = True
    """If false, the jobs that match it go to no scheduler."""
    assign: bool = False
    """Keep its jobs queued until it gives them a slot."""
    release_after: Duration | None = None
    """Let its jobs start unassigned once it has been down this long. By default they wait."""

    @model_validator(mode="after")
    def _hears_all_that_it_assigns(self) -> Self:
        selection = self.selection
        filters = {
            "states": self.states != frozenset(State),
            "connections": selection.connections,
            "labels": selection.labels,
        }
        if self.assign and (keys := " and ".join(key for key, is_set in filters.items() if is_set)):
            raise ValueError(f"a scheduler that assigns must hear of every change. Remove {keys}")
        return self

    @model_validator(mode="after")
    def _hears_only_of_changes(self) -> Self:
        if self.late:
            raise ValueError("a scheduler cannot be told of late jobs. Remove late")
        if self.selection.workflows:
            raise ValueError("a scheduler cannot be told of workflows. Remove workflows")
        return self

    @property
    def identity(self) -> object:
        """Equal for tables that name the same scheduler."""
        return self.kind, self.url
