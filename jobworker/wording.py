"""Ids, names, counts and durations, as the command line and the web console show them."""

import re
from collections import Counter
from collections.abc import Iterable

# With fewer characters, a slip of the hand would cancel somebody's job.
SHORTEST_ID = 4

_RANDOM_ID = re.compile(r"[0-9a-f]{20}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def short(job_id: str) -> str:
    """Enough of an id to name it. One that a producer chose may differ from others only at its end."""
    return job_id[:8] if _RANDOM_ID.fullmatch(job_id) else job_id


def abridged(names: Iterable[str], width: int) -> dict[str, str]:
    """Each long name without its middle. Those that would then look alike stay whole."""
    head = (width - 1) // 2
    cuts = {name: f"{name[:head]}…{name[head + 1 - width :]}" if name[width:] else name for name in names}
    uses = Counter(cuts.values())
    return {name: cut if uses[cut] == 1 else name for name, cut in cuts.items()}


def with_workflow(name: str | None, workflow: str | None) -> str | None:
    """Many workflows have a step of one name."""
    return f"{workflow}/{name}" if workflow else name


def counted(number: int, noun: str = "job") -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    """A duration in its two largest units, such as 45s, 3m20s or 2d04h."""
    minutes, rest = divmod(max(round(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
