"""A `[schedules.NAME]` table: when it is due, and what it submits. Times are milliseconds."""

import hashlib
import re
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from datetime import time as time_of_day
from functools import cached_property
from itertools import count, takewhile
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

import msgspec
from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from jobworker.config.cron import check_cron, on_the_clock, times_after
from jobworker.config.templates import fill
from jobworker.errors import suggest
from jobworker.job import Json, moment, timestamp
from jobworker.settings import ConfigPath, Duration, PositiveDuration, one_or_many
from jobworker.spec.options import Options
from jobworker.spec.references import fill_params
from jobworker.spec.workflow import Definition, read_workflow

LABEL = "schedule"
_OF_A_WORKFLOW = {"key", "labels", "after"}
_Names = Annotated[
    list[str], BeforeValidator(one_or_many, json_schema_input_type=str | list[str]), Field(max_length=32)
]


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = suggest(name, available_timezones())
        advice = hint if hint.endswith("?") else 'Write a name such as "Europe/Berlin"'
        raise ValueError(f"no time zone {name!r}. {advice}") from None
    return name


def _hour(given: Any) -> str:
    """TOML reads 06:00:00 without quotes as a time."""
    text = given.isoformat() if isinstance(given, time_of_day) else given
    if not (isinstance(text, str) and re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d(:00)?", text, re.ASCII)):
        raise ValueError('must be an hour and a minute in the schedule\'s timezone, such as "06:00"')
    return text


def default_key(name: str, time: int) -> str:
    return f"schedule:{name}:{timestamp(time)}"


class Schedule(Options):
    connection: str = ""
    spec: Json = Field(default_factory=dict)
    workflow: ConfigPath | None = None
    """A workflow's file, in place of `connection` and `spec`."""
    params: Json = Field(default_factory=dict)
    """The values of the workflow's parameters."""
    cron: Annotated[str, AfterValidator(check_cron)] | None = None
    """Minute, hour, day of month, month and day of week, or a shorthand such as `@daily`."""
    every: Annotated[Duration, Field(ge=1)] | None = None
    """A fixed period, counted from the start of 1970 in UTC."""
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    """The zone of `cron` and of the template values."""
    overlap: Literal["allow", "skip", "replace"] = "allow"
    """What to do when an earlier job of this schedule has not ended."""
    missed: Literal["skip", "latest", "all"] = "latest"
    """Which of the times that are later than `grace` still fire."""
    max_missed: int = Field(default=10, ge=1, le=1000, strict=True)
    """With `missed = "all"`, how many of the newest missed times fire."""
    grace: PositiveDuration | None = None
    """How late a time may fire before it counts as missed. By default, ten ticks."""
    after: _Names | None = None  # type: ignore[assignment]
    """Schedules to wait for: of each, the latest time at or before this one's own."""
    warn_at: Annotated[str, BeforeValidator(_hour)] | None = None
    """A time is late if it has not ended by this hour of the day, such as "06:00", or never started."""
    _definition: Definition | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.cron is None) == (self.every is None):
            raise ValueError("needs exactly one of cron and every")
        if "max_missed" in self.model_fields_set and self.missed != "all":
            raise ValueError('max_missed needs missed = "all"')
        if LABEL in (self.labels or {}):
            raise ValueError(f"labels: {LABEL!r} is set to the schedule's name. Use another label")
        if self.on_existing == "rerun":
            raise ValueError("on_existing: each time fires once, so there is nothing to rerun. Use retries")
        return self

    @model_validator(mode="after")
    def _fires_one_thing(self) -> Self:
        given = self.model_fields_set
        if not self.workflow:
            if missing := sorted({"connection", "spec"} - given):
                raise ValueError(f"{missing[0]}: is missing. Give connection and spec, or workflow")
            if "params" in given:
                raise ValueError("params needs workflow. A job's values go in its spec")
        elif extra := sorted(given & {"connection", "spec", *Options.model_fields} - _OF_A_WORKFLOW):
            raise ValueError(
                f"{extra[0]}: does not go with workflow. Set it in that file, or on the workflow's steps"
            )
        return self

    @property
    def definition(self) -> Definition:
        """The workflow's file is read once, as the config loads, so a later edit waits for a reload."""
        self._definition = self._definition or read_workflow(self.workflow or "")
        return self._definition

    @cached_property
    def encoded(self) -> bytes:
        """As workers publish it. It holds only what its jobs would, so nothing of a connection's table."""
        table = self.model_dump(mode="json", exclude_unset=True)
        if self.workflow:
            table["workflow"] = self.workflow.name  # Its folder differs from host to host.
        return msgspec.json.encode((table, self.definition if self.workflow else None))

    @classmethod
    def decode(cls, encoded: bytes) -> Self:
        table, definition = msgspec.json.decode(encoded, type=tuple[Json, Definition | None])
        schedule = cls.model_validate(table)
        schedule._definition = definition
        return schedule

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.encoded).hexdigest()[:32]

    @cached_property
    def connections(self) -> set[str]:
        """All on which its jobs may run."""
        if not self.workflow:
            return {self.connection, *(way.connection for way in self.slices or () if way.connection)}
        steps, values = self.definition.steps.values(), self.definition.values(self.params)
        sliced = (way.get("connection") for step in steps for way in step.options.get("slices") or ())
        return {*(step.connection for step in steps), *(fill_params(name, values) for name in sliced if name)}

    @property
    def timing(self) -> str:
        """Equal for schedules that are due at the same times."""
        return f"{self.cron} {self.timezone}" if self.cron else f"every {self.every:.15g}s"

    @property
    def timing_in_words(self) -> str:
        """As a config would say it."""
        for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
            if self.every and self.every % length == 0:
                return f"every {self.every // length:.0f}{unit}"
        return self.timing

    def local(self, time: int) -> datetime:
        zone = ZoneInfo(self.timezone)
        return on_the_clock(self.cron, zone, time) if self.cron else moment(time).astimezone(zone)

    def show(self, time: int) -> str:
        return self.local(time).isoformat()

    def times_after(self, time: int) -> Iterator[int]:
        if self.every:
            period = round(self.every * 1000)
            yield from count(time - time % period + period, period)
        elif self.cron:
            yield from times_after(self.cron, ZoneInfo(self.timezone), time)

    def late_at(self, time: int) -> int:
        """The first `warn_at` after this time."""
        hour, minute, *_ = (self.warn_at or "").split(":")
        return next(times_after(f"{int(minute)} {int(hour)} * * *", ZoneInfo(self.timezone), time))

    def due(self, after: int, now: int, default_grace: float) -> list[int]:
        """The times in (`after`, `now`] that are to fire, oldest first."""
        late = max(after, now - round((self.grace or default_grace) * 1000))
        on_time = list(self.between(late, now))
        wanted = {"skip": 0, "latest": 0 if on_time else 1, "all": self.max_missed}[self.missed]
        return [*self.newest(wanted, after, late), *on_time]

    def submission(self, name: str, time: int) -> tuple[Json, dict[str, Any]]:
        """The spec and the options of `submit` for one time."""
        given = self.model_dump(include=set(Options.model_fields), exclude_unset=True, exclude_none=True)
        options = {
            "name": name,
            **given,
            "after": {} if self.after else None,
        }  # Its target knows their times.
        options["labels"] = {**(self.labels or {}), LABEL: name}
        options = fill(options, self.local(time)) | {"key": self.key_of(name, time)}
        return fill(self.spec, self.local(time)), options

    def workflow_submission(self, name: str, time: int) -> tuple[Json, str, dict[str, str]]:
        """The workflow's params, key and labels for one time."""
        _, options = self.submission(name, time)
        return fill(self.params, self.local(time)), options["key"], options["labels"]

    def key_of(self, name: str, time: int) -> str:
        """A firing by hand between the schedule's times must not use up the key of one of them."""
        if self.key and time in self.between(time - 1, time):
            return str(fill(self.key, self.local(time)))
        return default_key(name, time)

    def between(self, after: int, until: int) -> Iterator[int]:
        return takewhile(lambda time: time <= until, self.times_after(after))

    def newest(self, wanted: int, after: int, until: int) -> deque[int]:
        """Looks back in growing strides, so that a year's outage is not walked through minute by minute."""
        found: deque[int] = deque()
        span = 60_000
        while len(found) < wanted and until > after:
            start = max(after, until - span)
            found.extendleft(reversed(deque(self.between(start, until), maxlen=wanted - len(found))))
            until, span = start, span * 2
        return found
