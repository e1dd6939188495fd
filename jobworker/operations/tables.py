"""The schedules in force: those that were set, the workers', and the config's own that no worker has seen."""

from collections.abc import Mapping
from typing import NamedTuple

from jobworker.config import Config
from jobworker.config.schedule import Schedule
from jobworker.config.schedule_order import check_after
from jobworker.errors import ConfigError, suggest
from jobworker.store import Store
from jobworker.store.rules import OVERRIDE, Override, ScheduleRule

_CHANGED = "the workers' config has another version of it, and that one counts"
_REMOVED = "the workers' config does not have it, so it does not fire"

# The console reads its schedules every few seconds, and a workflow may be large.
_decoded: dict[str, Schedule] = {}


class Tables(NamedTuple):
    schedules: dict[str, Schedule]
    set_aside: dict[str, str]
    """The mistake in each wrong table."""
    differences: dict[str, str]
    """For each of the config's schedules that is not in force as it is written there, what is instead."""
    overrides: Mapping[str, Override] = {}
    """Those that `set_schedule` gave."""
    overridden: Mapping[str, frozenset[str]] = {}
    """For those of them that a config has too, the connections that it has there."""

    def schedule(self, name: str) -> Schedule:
        if name in self.schedules:
            return self.schedules[name]
        if name in self.set_aside:
            raise ConfigError(f"[schedules.{name}]: {self.set_aside[name]}")
        if name in self.differences:
            raise ConfigError(f"[schedules.{name}]: {_REMOVED}. Add it there, and send them SIGHUP.")
        raise ConfigError(f"no schedule {name!r} in the config. {suggest(name, self.schedules)}")

    def refusal(self, name: str) -> str | None:
        """Why a schedule that was set may not fire. A newer config can cause either reason."""
        if not (override := self.overrides.get(name)):
            return None
        try:
            check_after(name, self.schedules, self.set_aside)
        except ValueError as error:
            return str(error)
        return override.refusal

    def waiting_for(self, name: str) -> list[str]:
        """The schedules that run after this one."""
        return [other for other, schedule in self.schedules.items() if name in (schedule.after or ())]


def in_force(
    config: Config, store: Store, rules: Mapping[str, ScheduleRule], overrides: Mapping[str, Override]
) -> Tables:
    tables = _of_configs(config, store, rules)
    both = overrides.keys() & tables.schedules.keys()
    overridden = {name: frozenset(tables.schedules[name].connections) for name in both}
    for name, override in sorted(overrides.items()):
        tables.differences.pop(name, None)
        tables.set_aside.pop(name, None)
        try:
            tables.schedules[name] = _published(name + OVERRIDE, override.digest, store)
        except ValueError:
            tables.schedules.pop(name, None)
            tables.set_aside[name] = "its copy in Redis is damaged. Set it again"
    return tables._replace(overrides=overrides, overridden=overridden)


def _of_configs(config: Config, store: Store, rules: Mapping[str, ScheduleRule]) -> Tables:
    wrong = config.set_aside("schedules")
    tables = Tables({}, {name: table.problem for name, table in wrong.items() if name not in rules}, {})
    for name in {**config.schedules, **dict(sorted(rules.items()))}:
        own, rule = config.schedules.get(name), rules.get(name)
        if own and (rule is None or rule.digest == own.digest):
            tables.schedules[name] = own
            continue
        if own and rule and not rule.problem:
            tables.differences[name] = _CHANGED if rule.digest else _REMOVED
        if rule and rule.digest:
            try:
                tables.schedules[name] = _published(name, rule.digest, store)
            except ValueError:
                tables.set_aside[name] = "its copy in Redis is damaged. Send a worker SIGHUP"
        elif rule and rule.problem:
            tables.set_aside[name] = rule.problem
        elif name in wrong:
            tables.set_aside[name] = wrong[name].problem
    return tables


def _published(name: str, digest: str, store: Store) -> Schedule:
    if not ((schedule := _decoded.get(name)) and schedule.digest == digest):
        schedule = _decoded[name] = Schedule.decode(store.schedules.table(name))
    return schedule
