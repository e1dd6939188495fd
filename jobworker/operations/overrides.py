"""Schedules that are set by a program or a command. They are kept with the rules, and outlast configs."""

from pathlib import Path

from msgspec.structs import replace

from jobworker.config import NAME, Config
from jobworker.config.rehearsal import rehearse_on
from jobworker.config.schedule import Schedule
from jobworker.config.schedule_order import check_after
from jobworker.config.schedule_source import ScheduleSource, read_schedule
from jobworker.errors import InvalidOption, InvalidSpec, WrongState
from jobworker.operations.connections import Connections
from jobworker.operations.tables import Tables, in_force
from jobworker.store import Store
from jobworker.store.asking import asking
from jobworker.store.rules import OVERRIDE, Override

# Each sweep reads how far they all are.
MOST_OVERRIDES = 1000


def set_override(
    config: Config,
    store: Store,
    connections: Connections,
    name: str,
    table: ScheduleSource,
    token: str | None,
) -> None:
    if not (isinstance(name, str) and NAME.fullmatch(name) and name.strip(".")):
        raise InvalidOption("a schedule's name is 1 to 100 letters, digits, dots, hyphens and underscores")
    schedule = read_schedule(name, table, Path())
    rehearse_on(connections.backend, name, schedule)
    own = Override(schedule.digest, tuple(sorted(schedule.connections)), asking.get().get("by"), token)
    while True:
        published = store.rules.read()
        rules = published.rules
        tables = in_force(config, store, rules.schedules, rules.overrides)
        try:
            check_after(name, tables.schedules | {name: schedule}, tables.set_aside)
        except ValueError as error:
            raise InvalidSpec(str(error)) from None
        override = judged(replace(own, needs=_needs(schedule, tables)), config)
        if override.refusal:
            raise InvalidOption(override.refusal)
        if len(overrides := {**rules.overrides, name: override}) > MOST_OVERRIDES:
            raise WrongState(f"{MOST_OVERRIDES:,} schedules are set, which is the most. Reset one first.")
        encoded = {name + OVERRIDE: schedule.encoded}
        if store.rules.publish(published, rules._replace(overrides=overrides), encoded):
            return


def reset_override(config: Config, store: Store, name: str) -> bool:
    """Returns whether there was one."""
    was_set = False
    while name in (published := store.rules.read()).rules.overrides:
        was_set, rules = True, published.rules
        rest = {other: override for other, override in rules.overrides.items() if other != name}
        tables = in_force(config, store, rules.schedules, rest)
        if name not in tables.schedules and tables.waiting_for(name):
            raise WrongState(f"another schedule runs after {name}. Take it out of that one's `after` first.")
        if store.rules.publish(published, rules._replace(overrides=rest)):
            break
    return was_set


def judged(override: Override, config: Config) -> Override:
    """With the rights that its token has in this config."""
    if not override.token:
        return override
    token, refusal = config.tokens.get(override.token), None
    if not token:
        refusal = "is missing from the workers' config, or wrong there"
    elif token.role != "admin":
        refusal = "does not have the role admin"
    elif token.connections and not (override.needs and set(token.connections).issuperset(override.needs)):
        refusal = "is not for all the connections that it needs"
    return replace(
        override,
        confined_to=token.connections if token else None,
        refusal=refusal
        and f"its token {override.token!r} {refusal}. Mend that, or set it with another token",
    )


def _needs(schedule: Schedule, tables: Tables) -> tuple[str, ...] | None:
    """`on_end` can start a job anywhere, and a wrong table's connections are not known."""
    options = [{"on_end": schedule.on_end}]
    if schedule.workflow:
        options = [
            schedule.definition.options,
            *(step.options for step in schedule.definition.steps.values()),
        ]
    after = schedule.after or []
    if any(each.get("on_end") for each in options) or not tables.set_aside.keys().isdisjoint(after):
        return None
    return tuple(sorted(schedule.connections.union(*(tables.schedules[name].connections for name in after))))
