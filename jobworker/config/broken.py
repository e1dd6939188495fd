"""A table that is wrong, and what can still be read from it so that setting it aside loses nothing."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from jobworker.config import plugins
from jobworker.errors import ConfigError
from jobworker.settings import Dimensions, SchedulerSettings, SinkSettings

Section = Literal["connections", "sinks", "schedules", "limits", "tokens", "login"]

_SCHEDULER_KEYS = SchedulerSettings.model_fields.keys() - SinkSettings.model_fields.keys()
_EFFECTS: dict[Section, str] = {
    "connections": "its jobs wait",
    "sinks": "its changes wait",
    "schedules": "it does not fire",
    "limits": "its last good version counts. If it has none, the jobs that it may select wait",
    "tokens": "it lets nobody in",
    "login": "it lets nobody in",
}


@dataclass(frozen=True)
class BrokenTable:
    section: Section
    name: str
    problem: str
    position: int = 0
    """Its place among its section's tables, since the first scheduler that matches a job takes it."""
    written: Mapping[str, object] = field(default_factory=dict, repr=False)
    """The table as the user wrote it, which may hold secrets."""

    @property
    def title(self) -> str:
        return "[login]" if self.section == "login" else f"[{self.section}.{self.name}]"

    def __str__(self) -> str:
        scope = self.scope
        held = ", and so do the jobs that it may assign" if scope and scope.enabled and scope.assign else ""
        return f"{self.title} is set aside, so {_EFFECTS[self.section]}{held}: {self.problem}"

    @property
    def dimensions(self) -> tuple[str, ...] | None:
        """`None` if they cannot be read."""
        try:
            return TypeAdapter(Dimensions).validate_python(self._value("dimensions", ()))
        except ValidationError:
            return None

    @property
    def max_backlog(self) -> int:
        """A limit that cannot be read drops nothing."""
        limit = self._value("max_backlog", SinkSettings.model_fields["max_backlog"].default)
        return min(limit, 10**9) if type(limit) is int and limit > 0 else 10**9

    @property
    def scope(self) -> SchedulerSettings | None:
        """For a table that may be a scheduler's, a rule that holds back every job that the real one might.

        It has no `release_after`, since a scheduler that nobody calls is not known to be down.
        """
        settings = self._settings_class() if self.section == "sinks" else SinkSettings
        if not issubclass(settings, SchedulerSettings):
            return None
        return SchedulerSettings.model_construct(
            kind="",
            url=address_of(self.written),
            dimensions=self.dimensions or (),
            enabled=self.written.get("enabled") is not False,
            assign=self._value("assign", settings.model_fields["assign"].default) is not False,
        )

    def _settings_class(self) -> type[SinkSettings]:
        with suppress(ConfigError):
            settings: type[SinkSettings] = plugins.load("sinks", str(self.written.get("kind"))).Settings
            return settings
        # Without its plugin, only its keys tell a scheduler from another sink.
        has_such_a_key = any(self._value(key, None) is not None for key in _SCHEDULER_KEYS)
        return SchedulerSettings if has_such_a_key else SinkSettings

    def _value(self, key: str, default: object) -> object:
        """The typo may be in this very key, so one that is nearly it counts."""
        nearest = get_close_matches(key, [str(name) for name in self.written], n=1, cutoff=0.75)
        return self.written[nearest[0]] if nearest else default


def address_of(table: Mapping[str, object]) -> str:
    return str(table.get("url")).strip().rstrip("/")
