"""Cron as people write it. CronSim matches it against a clock's face, and this places the matches in a zone.

CronSim knows zones too, but passes over times where the clocks move by other than a whole hour.
"""

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from jobworker.errors import suggest
from jobworker.job import moment

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_DAYS = "sunday monday tuesday wednesday thursday friday saturday"
_MONTHS = "january february march april may june july august september october november december"
_FIELDS = (
    (range(60), ""),
    (range(24), ""),
    (range(1, 32), ""),
    (range(1, 13), _MONTHS),
    (range(7), _DAYS),
)
_RANGE = re.compile(r"([0-9]{1,2})-([0-9]{1,2})(?:/([1-9][0-9]?))?")
_SECOND = timedelta(seconds=1)
_ADVICE = 'Write minute, hour, day of month, month and day of week, such as "30 2 * * 1-5"'


def check_cron(expression: str) -> str:
    written = " ".join(expression.split())
    if written.startswith("@every"):
        raise ValueError(f'{expression!r} is a period. Write every = "15m" in place of cron')
    if written.startswith("@") and written.lower() not in _SHORTHANDS:
        raise ValueError(f"no shorthand {expression!r}. {suggest(written, _SHORTHANDS)}")
    if not written.startswith("@") and len(written.split()) != len(_FIELDS):
        raise ValueError(f"{expression!r} does not have five fields. {_ADVICE}")
    try:
        next(CronSim(" ".join(_fields(written)), datetime.now(UTC)))
    except CronSimError as error:
        raise ValueError(f"{expression!r} has a {str(error).lower()}. {_ADVICE}") from None
    except StopIteration:
        raise ValueError(f"{expression!r} matches no date. {_ADVICE}") from None
    return written


def times_after(expression: str, zone: ZoneInfo, time: int) -> Iterator[int]:
    """Times are milliseconds."""
    for second in _seconds_from(_fields(expression), zone, moment(time).astimezone(zone)):
        if 1000 * second > time:
            yield (time := 1000 * second)


def on_the_clock(expression: str, zone: ZoneInfo, time: int) -> datetime:
    """A time that the clocks left out just before midnight fires on the next day, but keeps its own date."""
    local = moment(time).astimezone(zone)
    unmoved = local.astimezone(_offset_before(local)).replace(tzinfo=None)
    if unmoved.date() < local.date():
        plain, face = " ".join(_fields(expression)), local.replace(tzinfo=None)
        left_out, following = (next(CronSim(plain, start - _SECOND)) for start in (unmoved, face))
        if left_out.date() < face.date() and following != face:
            return unmoved.replace(tzinfo=zone)
    return local


def next_change(zone: ZoneInfo, seconds: range) -> int:
    """The first of these seconds at which the clocks have been changed. They change once at most."""

    def offset(second: int) -> timedelta | None:
        return datetime.fromtimestamp(second, zone).utcoffset()

    return seconds.start + bisect_left(seconds, True, key=lambda each: offset(each) != offset(seconds.start))


def _seconds_from(fields: tuple[str, ...], zone: ZoneInfo, start: datetime) -> Iterator[int]:
    """As in Unix cron, a set time fires once whatever the clocks do, and any other whenever they show it."""
    is_set_time = not any(field.startswith("*") for field in fields[:2])
    face = start.replace(tzinfo=None)
    # In a repeated hour, what the clock showed a while ago may be still to come.
    first, second = _passes(face, zone)
    second_passes: deque[int] = deque()
    for match in CronSim(" ".join(fields), face - (second - first) * _SECOND):
        first, second = _passes(match, zone)
        while second_passes and second_passes[0] < first:
            yield second_passes.popleft()
        if first <= second:
            yield first
        elif is_set_time:
            yield next_change(zone, range(second, first))
        if first < second and not is_set_time:
            second_passes.append(second)


def _passes(face: datetime, zone: ZoneInfo) -> tuple[int, int]:
    """When the clock shows this first and last. If it never does, the first of the two is the later."""
    first, second = (int(face.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    return first, second


def _offset_before(local: datetime) -> timezone:
    before = (local.astimezone(UTC) - _SECOND).astimezone(local.tzinfo)
    return timezone(before.utcoffset() or timedelta())


@lru_cache(maxsize=1024)
def _fields(expression: str) -> tuple[str, ...]:
    """In the narrower form that CronSim reads."""
    fields = _SHORTHANDS.get(expression.lower(), expression).lower().split()
    return tuple(_plain(field, *kind) for field, kind in zip(fields, _FIELDS, strict=True))


def _plain(field: str, values: range, names: str) -> str:
    if field == "?":
        return "*"
    for number, name in zip(values, names.split(), strict=False):
        field = re.sub(rf"\b({name}|{name[:3]})\b", str(number), field)
    return ",".join(_unwrapped(term, values) for term in field.split(","))


def _unwrapped(term: str, values: range) -> str:
    """A range that passes the end of its field, such as FRI-MON or 22-2, becomes a list."""
    if not (match := _RANGE.fullmatch(term)):
        return term
    first, last, stride = (int(number or 1) for number in match.groups())
    is_sunday = first == len(values) == 7
    if first <= last or last not in values or not (first in values or is_sunday):
        return term
    return ",".join(map(str, [*range(first, values.stop), *range(values.start, last + 1)][::stride]))
