"""Finds scheduled times that got no job, and schedules that are not what the config says."""

from collections.abc import Iterator

from jobworker.cli.setup.findings import Finding
from jobworker.config import Config
from jobworker.operations.connections import Connections
from jobworker.operations.intake import Intake
from jobworker.operations.timetable import Timetable
from jobworker.store import Store

_RELOAD = "Give the workers this file, and send them SIGHUP."


def judge_schedules(config: Config, store: Store) -> Iterator[Finding]:
    timetable = Timetable(config, store, Intake(Connections(config, store), store))
    for name, note in timetable.times_without_jobs().items():
        remedy = f"To run them, use `jobworker backfill {name} --from TIME --to TIME` while a worker is up."
        yield Finding(f"schedule {name}", "warning", note, remedy)
    tables = timetable.tables()
    for name, problem in tables.set_aside.items():
        if name not in config.set_aside("schedules"):  # That is a finding about the config.
            yield Finding(f"schedule {name}", "failed", f"the workers have set it aside: {problem}", _RELOAD)
    for name in tables.overrides.keys() & tables.schedules.keys():
        remedy = f"`jobworker schedule reset {name}` takes back what was set."
        if refusal := tables.refusal(name):
            yield Finding(f"schedule {name}", "failed", f"it may not fire: {refusal}", remedy)
        elif name in tables.overridden:
            by = tables.overrides[name].by
            yield Finding(f"schedule {name}", "warning", f"{by} has overridden the config's table", remedy)
    for name, difference in tables.differences.items():
        yield Finding(f"schedule {name}", "warning", difference, _RELOAD)
