"""Rehearses what a schedule submits, so that a mistake shows as the config loads and not in the night."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import cache
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from jobworker.config import plugins
from jobworker.config.cron import next_change
from jobworker.config.schedule import Schedule
from jobworker.config.templates import refuse_in_step, refuse_near_misses
from jobworker.errors import InvalidSpec, UsageError
from jobworker.job import Json
from jobworker.settings import ConnectionSettings
from jobworker.spec import encode_spec
from jobworker.spec.checks import BackendOf, check_job, check_templates
from jobworker.spec.for_each import read_step_options
from jobworker.spec.options import Options, read_options

_HOUR, _DAY = 3600, 86400
_TIMES_A_SAMPLE = 30


def rehearse(name: str, schedule: Schedule, settings_of: Callable[[str], ConnectionSettings]) -> None:
    with ExitStack() as opened:

        @cache
        def backend_of(connection: str) -> Any:
            settings = settings_of(connection)
            backend = plugins.load("backends", settings.kind)(settings, lambda: None)
            return opened.enter_context(closing(backend))

        rehearse_on(backend_of, name, schedule)


def rehearse_on(backend_of: BackendOf, name: str, schedule: Schedule) -> None:
    upcoming = next(schedule.times_after(int(time.time() * 1000)))
    encode_spec(schedule.spec)
    refuse_near_misses(schedule.spec, schedule.params, schedule.model_dump(include=set(Options.model_fields)))
    _ = schedule.encoded  # One that could not be published would hold up the limits too.
    if schedule.key:
        _check_key(name, schedule)
    if schedule.workflow:
        _check_workflow(backend_of, schedule, *schedule.workflow_submission(name, upcoming))
    else:
        spec, options = schedule.submission(name, upcoming)
        check_job(backend_of, schedule.connection, spec, read_options(options))


def _check_workflow(backend_of: BackendOf, schedule: Schedule, params: Json, key: Any, labels: Any) -> None:
    values = schedule.definition.values(params)
    read_options({"key": key, "labels": labels} | schedule.definition.filled_options(values))
    for title, step in schedule.definition.steps.items():
        try:
            spec, own = step.filled(values)
            refuse_in_step(spec, own, is_scheduled=True)
            options = read_step_options(own | {"after": step.after})
            check_job(backend_of, step.connection, spec, options)
            step.condition_with(values)
            check_templates(backend_of, step, options, values)
        except UsageError as error:
            raise InvalidSpec(f"{schedule.workflow}: step {title!r}: {error}") from None
    schedule.definition.check_params_used()


def _check_key(name: str, schedule: Schedule) -> None:
    times_by_key: dict[str, int] = {}
    for start in _where_keys_repeat(ZoneInfo(schedule.timezone)):
        for each in islice(schedule.times_after(1000 * start - 1), _TIMES_A_SAMPLE):
            key = schedule.key_of(name, each)
            if (other := times_by_key.setdefault(key, each)) != each:
                both = " and ".join(schedule.local(one).isoformat() for one in sorted((other, each)))
                raise InvalidSpec(
                    f"key: {both} would share the key {key!r}, and so get one job only. "
                    "Put ${scheduled_time} in it, or leave it out"
                )


def _where_keys_repeat(zone: ZoneInfo) -> Iterator[int]:
    """Seconds that lie a unit of the calendar apart, or on both sides of a change of the clocks."""
    new_year = int(datetime(datetime.now(UTC).year, 1, 1, tzinfo=zone).timestamp())
    yield from (new_year + hours * _HOUR for hours in (0, 1, 12))
    yield from (new_year + days * _DAY for days in (1, 7, 31, 364, 365, 366))
    for start in range(new_year, new_year + 365 * _DAY, 7 * _DAY):
        week = range(start, start + 7 * _DAY)
        if (change := next_change(zone, week)) in week:
            yield from (change - _HOUR, change - _HOUR // 2, change)
