"""Reads the dates and times that `fire`, `backfill` and `pause` are given, into milliseconds."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from jobworker.config.cron import next_change
from jobworker.config.schedule import Schedule
from jobworker.errors import InvalidOption
from jobworker.settings import seconds

TimeLike = datetime | date | str

_YEARS = range(1971, 3000)


def span_of(given: TimeLike, schedule: Schedule) -> tuple[int, int]:
    """The first and the last millisecond of a date, or a time twice. The default zone is the schedule's."""
    value, zone = _parse(given), ZoneInfo(schedule.timezone)
    if not isinstance(value, date) or value.year not in _YEARS:
        raise InvalidOption(
            f"{given!r} is not a date or a time in the years {_YEARS[0]} to {_YEARS[-1]}. "
            "Write 2026-01-31, or 2026-01-31T02:30"
        )
    if isinstance(value, datetime):
        moment = _milliseconds(value) if value.tzinfo else _on_the_clock(value, zone)
        return moment, moment
    return _start_of(value, schedule), _start_of(value + timedelta(days=1), schedule) - 1


def time_of(given: TimeLike, schedule: Schedule) -> int:
    """A date stands for the schedule's first time on it, so that it finds the job of that time."""
    first, last = span_of(given, schedule)
    return next(schedule.between(first - 1, last), first)


def end_of_pause(given: TimeLike | timedelta, schedule: Schedule, now: int) -> int:
    """A duration counts from now, and a date is the start of that day."""
    if isinstance(value := _parse(given), date):
        end, _ = span_of(value, schedule)
    else:
        try:
            end = now + round(1000 * seconds(given))
        except ValueError:
            raise InvalidOption(
                f"until {given!r}: write a duration such as 2h, a date, or a time such as 2026-01-31T09:00"
            ) from None
    if end <= now:
        raise InvalidOption(f"until: {schedule.show(end)} has passed. Give a later time.")
    return end


def _start_of(day: date, schedule: Schedule) -> int:
    """Midnight belongs to the day before if the clocks have moved one of that day's times there."""
    midnight = _milliseconds(datetime.combine(day, time(), ZoneInfo(schedule.timezone)))
    return midnight if schedule.local(midnight).date() >= day else midnight + 1


def _on_the_clock(face: datetime, zone: ZoneInfo) -> int:
    """A time that the clocks leave out stands for their jump, which is when a schedule fires it."""
    first, second = (face.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    if first > second:
        return 1000 * next_change(zone, range(int(second), int(first)))
    return _milliseconds(face.replace(tzinfo=zone))


def _parse(given: object) -> object:
    if isinstance(given, str):
        for kind in (date, datetime):
            with suppress(ValueError):
                return kind.fromisoformat(given.strip())
    return given


def _milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)
