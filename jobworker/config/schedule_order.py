"""The check on the schedules that a schedule runs after."""

from collections.abc import Collection, Mapping

from jobworker.config.schedule import Schedule
from jobworker.errors import suggest


def check_after(name: str, schedules: Mapping[str, Schedule], written: Collection[str] = ()) -> None:
    """Raises `ValueError`. A wrong table among the `written` counts as known: it is reported itself."""
    for other in schedules[name].after or ():
        if other not in schedules and other not in written:
            raise ValueError(f"after: no schedule {other!r}. {suggest(other, schedules.keys() - {name})}")
    ways, seen = [[name]], set[str]()
    while ways:
        way = ways.pop()
        for other in schedules[way[-1]].after or ():
            if other == name:
                circle = " -> ".join([*way, name])
                raise ValueError(f"after: the schedules wait in a circle: {circle}. Remove one `after`")
            if other in schedules and other not in seen:
                seen.add(other)
                ways.append([*way, other])
