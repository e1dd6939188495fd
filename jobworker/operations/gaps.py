"""The times of a schedule that got no job. They are kept on its cursor until they get one."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, pairwise

from msgspec.structs import replace

from jobworker.config.schedule import Schedule
from jobworker.store.schedules import Cursor, Gap

RECENT_TIMES = 30
"""How many of a schedule's times are shown. As many gaps are kept, so that each time's cause is known."""
_MOST_TOLD, _MOST_COUNTED = 3, 1000
_SENTENCES = {
    "missed": "missed {times}",
    "skipped": "skipped {times}, since job {detail} had not ended",
    "replaced": "passed over {times} for a later time",
    "refused": "could not submit {times}: {detail}",
    "paused": "was paused for {times}",
}


def narrowed(gap: Gap, schedule: Schedule, after: int, until: int) -> Iterator[Gap]:
    """The gap with just the times in (`after`, `until`], if there are any."""
    if times := list(islice(schedule.between(after, until), _MOST_COUNTED + 1)):
        [last] = schedule.newest(1, times[-1] - 1, until)
        yield replace(gap, first=times[0], last=last, count=len(times))


def added(gaps: Iterable[Gap], new: Iterable[Gap], schedule: Schedule) -> tuple[Gap, ...]:
    """Neighbours with the same cause become one."""
    kept: list[Gap] = []
    for gap in sorted((*gaps, *new), key=lambda each: each.first):
        is_alike = kept and (kept[-1].cause, kept[-1].detail) == (gap.cause, gap.detail)
        if is_alike and next(schedule.times_after(kept[-1].last)) == gap.first:
            kept[-1] = replace(gap, first=kept[-1].first, count=kept[-1].count + gap.count)
        else:
            kept.append(gap)
    return tuple(kept[-RECENT_TIMES:])


def without(gaps: Iterable[Gap], times: Collection[int], schedule: Schedule) -> tuple[Gap, ...]:
    kept: list[Gap] = []
    for gap in gaps:
        if cuts := sorted(filter(gap.covers, times)):
            for after, before in pairwise([gap.first - 1, *cuts, gap.last + 1]):
                kept += narrowed(gap, schedule, after, before - 1)
        else:
            kept.append(gap)
    return tuple(kept)


def filled(cursor: Cursor, times: Collection[int], schedule: Schedule) -> Cursor:
    """The cursor once these times have jobs."""
    fired = sorted({*cursor.fired, *times})[-RECENT_TIMES:]
    return replace(cursor, gaps=without(cursor.gaps, times, schedule), fired=tuple(fired))


def describe(gaps: Sequence[Gap], schedule: Schedule) -> str:
    """The newest first."""
    told = [
        _SENTENCES[gap.cause].format(times=_times_of(gap, schedule), detail=gap.detail)
        for gap in reversed(gaps[-_MOST_TOLD:])
    ]
    if gaps[:-_MOST_TOLD]:
        told.append(f"and more, back to {schedule.show(gaps[0].first)}")
    return "; ".join(told)


def _times_of(gap: Gap, schedule: Schedule) -> str:
    if gap.first == gap.last:
        return schedule.show(gap.first)
    count = f"over {_MOST_COUNTED:,}" if gap.count > _MOST_COUNTED else gap.count
    return f"{count} times, from {schedule.show(gap.first)} to {schedule.show(gap.last)}"
