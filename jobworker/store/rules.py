"""The rules of admission and the schedules that workers have published."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec

from jobworker.store.scripts import Subject, Text, script

# After a schedule's name, it gives the field of its override, beside that of its rule.
OVERRIDE = "/set"


class ConnectionRule(msgspec.Struct, frozen=True, omit_defaults=True):
    loaded_at: int
    """When the config that it comes from was loaded, in milliseconds on Redis' clock."""
    max_active: int
    fair_by: str | None = None
    weights: dict[str, float] = {}


class LimitRule(msgspec.Struct, frozen=True, omit_defaults=True):
    loaded_at: int
    max_active: int | None = None
    connections: tuple[str, ...] = ()
    """Empty for all."""
    labels: dict[str, str] = {}
    per: str | None = None

    def covers(self, connection: str) -> bool:
        return connection in self.connections or not self.connections


class ScheduleRule(msgspec.Struct, frozen=True, omit_defaults=True):
    """A removed schedule keeps one, so that no process with an older config fires it."""

    loaded_at: int
    digest: str | None = None
    """Of its table, unless that is wrong or removed."""
    connections: tuple[str, ...] = ()
    problem: str | None = None
    """Why its table is set aside."""

    @property
    def is_removed(self) -> bool:
        return not (self.digest or self.problem)


class Override(msgspec.Struct, frozen=True, omit_defaults=True):
    """A schedule that was set by hand. It wins over every config until it is reset."""

    digest: str
    connections: tuple[str, ...]
    by: str | None = None
    token: str | None = None
    """The one whose rights it keeps to."""
    needs: tuple[str, ...] | None = None
    """The connections that the token must have. `None` for all."""
    loaded_at: int = 0
    """Of the newest config in which the token was looked up. The next two come from there."""
    confined_to: tuple[str, ...] | None = None
    refusal: str | None = None
    """Why it may not fire."""


class RuleSet(NamedTuple):
    connections: Mapping[str, ConnectionRule]
    limits: Mapping[str, LimitRule]
    schedules: Mapping[str, ScheduleRule] = {}
    overrides: Mapping[str, Override] = {}


class Published(NamedTuple):
    rules: RuleSet
    version: int
    served: set[str]
    """The connections of the live workers. It is left empty while there is no limit and no schedule."""
    scheduled: set[str]
    """The schedules in the live workers' configs."""
    now_us: int


class _Selector(msgspec.Struct, omit_defaults=True):
    name: str
    labels: dict[str, str] = {}
    per: str | None = None


class _Applied(msgspec.Struct, omit_defaults=True):
    """What `rules.lua` applies to one connection's jobs. When it changes, they are lined up anew."""

    fair_by: str | None = None
    weights: dict[str, float] = {}
    limits: list[_Selector] = []


class _Stored(msgspec.Struct):
    version: int
    now_us: str
    connections: dict[str, Text] = {}
    limits: dict[str, Text] = {}
    schedules: dict[str, Text] = {}
    served: dict[str, bool] = {}
    scheduled: dict[str, bool] = {}


class _ConnectionUpdate(msgspec.Struct, omit_defaults=True):
    rule: str
    max_active: int
    loaded_at: int
    applied: str | None = None


class _LimitUpdate(msgspec.Struct, omit_defaults=True):
    rule: str
    max_active: int | None = None


class _ScheduleUpdate(msgspec.Struct, omit_defaults=True):
    rule: str | None = None
    table: Text | None = None
    keeps_table: bool = False


class Rules(Subject):
    def read(self) -> Published:
        stored, decode = self._read_rules(), msgspec.json.decode
        rules = RuleSet(
            {name: decode(text, type=ConnectionRule) for name, text in stored.connections.items()},
            {name: decode(text, type=LimitRule) for name, text in stored.limits.items()},
            *decode_schedules(stored.schedules),
        )
        return Published(rules, stored.version, set(stored.served), set(stored.scheduled), int(stored.now_us))

    @script("admission/read_version", "read")
    def version(self) -> int:
        """It changes whenever the rules do."""

    def publish(self, old: Published, new: RuleSet, tables: Mapping[str, bytes] = {}) -> bool:
        """Compare and set. Returns false if the rules are no longer `old`. `tables` are the schedules'."""
        before = old.rules
        if new == before and not any(field.endswith(OVERRIDE) for field in tables):
            return True
        connections = {
            name: _ConnectionUpdate(_json(rule), rule.max_active, rule.loaded_at, _applied(new, name))
            for name, rule in new.connections.items()
            if rule != before.connections.get(name) or new.limits != before.limits
        }
        limits = {
            name: _LimitUpdate(_json(rule), rule.max_active)
            for name, rule in new.limits.items()
            if rule != before.limits.get(name)
        }
        removed = list(before.limits.keys() - new.limits.keys())
        schedules = {
            name: _ScheduleUpdate(_json(rule), Text(tables[name]) if rule.digest else None)
            for name, rule in new.schedules.items()
            if rule != before.schedules.get(name)
        }
        for name in {*before.overrides, *new.overrides}:
            field, override = name + OVERRIDE, new.overrides.get(name)
            if not override:
                schedules[field] = _ScheduleUpdate()
            elif field in tables:
                schedules[field] = _ScheduleUpdate(_json(override), Text(tables[field]))
            elif override != before.overrides[name]:
                schedules[field] = _ScheduleUpdate(_json(override), keeps_table=True)
        return self._publish_rules(old.version, connections, limits, removed, schedules)

    @script("admission/read_rules", "read")
    def _read_rules(self) -> _Stored: ...

    @script("admission/publish_rules")
    def _publish_rules(
        self,
        version: int,
        connections: dict[str, _ConnectionUpdate],
        limits: dict[str, _LimitUpdate],
        removed_limits: list[str],
        schedules: dict[str, _ScheduleUpdate],
    ) -> bool: ...


def decode_schedules(texts: Mapping[str, bytes]) -> tuple[dict[str, ScheduleRule], dict[str, Override]]:
    """A damaged one counts as not published, so each worker goes by its own config."""
    rules, overrides = {}, {}
    for field, text in texts.items():
        with suppress(ValueError):
            if field.endswith(OVERRIDE):
                overrides[field.removesuffix(OVERRIDE)] = msgspec.json.decode(text, type=Override)
            else:
                rules[field] = msgspec.json.decode(text, type=ScheduleRule)
    return rules, overrides


def _applied(rules: RuleSet, connection: str) -> str | None:
    own = rules.connections[connection]
    # Every connection has its limits in one order, narrow ones first, so that kept places cannot deadlock.
    in_order = sorted(
        rules.limits.items(), key=lambda item: (not item[1].per, item[1].max_active or 0, item[0])
    )
    limits = [
        _Selector(name, limit.labels, limit.per) for name, limit in in_order if limit.covers(connection)
    ]
    return _json(_Applied(own.fair_by, own.weights, limits)) if own.fair_by or limits else None


def _json(value: msgspec.Struct) -> str:
    return msgspec.json.encode(value, order="sorted").decode()
