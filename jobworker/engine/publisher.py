"""Publishes this worker's limits, shares and schedules, as far as its config is the newest.

Workers may have different configs, and some may have only a few of the connections. So each connection,
limit and schedule follows the newest config that has a say in it.
"""

import logging
import time
from collections.abc import Collection

from msgspec.structs import replace

from jobworker.config import NAME, Config
from jobworker.config.broken import BrokenTable
from jobworker.operations.overrides import judged
from jobworker.store import Store
from jobworker.store.rules import ConnectionRule, LimitRule, Override, Published, RuleSet, ScheduleRule

log = logging.getLogger(__name__)


class Publisher:
    def __init__(self, config: Config, store: Store) -> None:
        self._config, self._store = config, store
        self.loaded_at: int | None = None
        """When the config was read, in milliseconds on Redis' clock, so that hosts' clocks need not agree."""
        self._agreed_version: int | None = None
        """A version of the rules that this config has nothing to add to. It need not be read again."""

    def publish(self) -> None:
        """Publish, and bring the stored jobs in line with the rules, for about a tick at most."""
        self.publish_rules()
        next_tick = time.monotonic() + max(self._config.tick, 1)
        while self._store.admission.tend(tick=self._config.tick) and time.monotonic() < next_tick:
            pass

    def publish_rules(self) -> None:
        if self._store.rules.version() != self._agreed_version:
            while not self._try_to_publish():
                pass

    def _try_to_publish(self) -> bool:
        age, published = self._config.age, self._store.rules.read()
        if self.loaded_at is None:
            self.loaded_at = round(published.now_us / 1000 - 1000 * age)
        merged = _merged(published, self._config, self.loaded_at)
        merged = merged._replace(
            schedules=_schedules(published, self._config, self.loaded_at),
            overrides=_overrides(published, self._config, self.loaded_at),
        )
        # Another config's limit or schedule may have to go when its workers do, which changes no version.
        others = merged.limits.keys() - self._config.limits.keys()
        in_force = {name for name, rule in merged.schedules.items() if not rule.is_removed}
        others |= in_force - {*self._config.schedules, *self._config.set_aside("schedules")}
        if merged == published.rules and not others:
            self._agreed_version = published.version
        tables = {name: schedule.encoded for name, schedule in self._config.schedules.items()}
        return self._store.rules.publish(published, merged, tables)


def _merged(published: Published, config: Config, loaded_at: int) -> RuleSet:
    connections = dict(published.rules.connections)
    for name, own in config.connections.items():
        if name not in connections or connections[name].loaded_at <= loaded_at:
            connections[name] = ConnectionRule(loaded_at, own.max_active, own.fair_by, own.weights)
    ours = {*config.connections, *config.set_aside("connections")}

    def has_a_say(limit: LimitRule) -> bool:
        """Whether this config is the newest for a connection that the limit covers."""
        return any(
            limit.covers(name) and (name not in connections or connections[name].loaded_at <= loaded_at)
            for name in ours
        )

    def is_wanted_elsewhere(limit: LimitRule) -> bool:
        """Whether it is in the newest config for a connection that only other live workers have."""
        return any(
            limit.covers(name) and name in connections and connections[name].loaded_at <= limit.loaded_at
            for name in published.served - ours
        )

    def is_removed(limit: LimitRule) -> bool:
        """For a limit that this config lacks. One whose connections are all forgotten is nobody's."""
        is_nobodys = not any(map(limit.covers, connections))
        is_outdated = limit.loaded_at < loaded_at and (has_a_say(limit) or is_nobodys)
        return is_outdated and not is_wanted_elsewhere(limit)

    stand_ins = dict(_stand_in(table, ours, loaded_at) for table in config.set_aside("limits").values())
    limits = {
        name: limit
        for name, limit in published.rules.limits.items()
        if name in config.limits or name in stand_ins or not is_removed(limit)
    }
    for name, table in config.limits.items():
        limit = LimitRule(loaded_at, table.max_active, table.connections, table.labels, table.per)
        if limits[name].loaded_at <= loaded_at if name in limits else has_a_say(limit):
            limits[name] = limit
    for name, limit in stand_ins.items():
        if name in limits:  # Its last good version stays, and no config that is older than this removes it.
            limits[name] = replace(limits[name], loaded_at=max(limits[name].loaded_at, loaded_at))
        elif has_a_say(limit):
            limits[name] = limit
    # A limit from another worker's config may have the name of a connection, whose size it would replace.
    return RuleSet(connections, {name: limit for name, limit in limits.items() if name not in connections})


def _schedules(published: Published, config: Config, loaded_at: int) -> dict[str, ScheduleRule]:
    rules, connections = dict(published.rules.schedules), published.rules.connections
    own = {
        name: ScheduleRule(loaded_at, schedule.digest, tuple(sorted(schedule.connections)))
        for name, schedule in config.schedules.items()
    }
    for name, table in config.set_aside("schedules").items():
        if NAME.fullmatch(name):
            last_used = rules[name].connections if name in rules else ()
            own[name] = ScheduleRule(loaded_at, None, last_used, table.problem)
    ours = {*config.connections, *config.set_aside("connections")}

    def is_removed(name: str, rule: ScheduleRule) -> bool:
        """For one that this config lacks. A worker of other connections cannot tell that from an outage."""
        has_a_say = not ours.isdisjoint(rule.connections) or connections.keys().isdisjoint(rule.connections)
        return has_a_say and rule.loaded_at < loaded_at and name not in published.scheduled

    for name, rule in published.rules.schedules.items():
        if name not in own and not rule.is_removed and is_removed(name, rule):
            log.warning("schedule %s stops, since no live worker's config has it", name)
            rules[name] = ScheduleRule(loaded_at)
    for name, rule in own.items():
        # If it is removed, this worker had seemed to be gone.
        if name not in rules or rules[name].loaded_at < loaded_at or rules[name].is_removed:
            rules[name] = rule
    return rules


def _overrides(published: Published, config: Config, loaded_at: int) -> dict[str, Override]:
    """A token's rights are those in the newest config that has a connection of its schedule."""
    overrides = dict(published.rules.overrides)
    for name, override in overrides.items():
        has_a_say = not config.connections.keys().isdisjoint(override.connections)
        if override.token and override.loaded_at < loaded_at and has_a_say:
            overrides[name] = replace(judged(override, config), loaded_at=loaded_at)
    return overrides


def _stand_in(table: BrokenTable, connections: Collection[str], loaded_at: int) -> tuple[str, LimitRule]:
    """For a wrong table with no good version: it lets no job start that the real one might stop."""
    name = table.name
    if name in connections or not NAME.fullmatch(name):
        name = f"misnamed-{table.position + 1}"
    named = table.written.get("connections")
    if isinstance(named, list) and all(isinstance(each, str) and each in connections for each in named):
        return name, LimitRule(loaded_at, 0, tuple(named))
    return name, LimitRule(loaded_at, 0)
