"""The flags that pick jobs, for `list`, `wait`, `cancel`, `retry` and `report`."""

from datetime import datetime
from inspect import signature
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jobworker.cli import completion
from jobworker.cli.flags import Command, with_flags
from jobworker.cli.options import parse_labels
from jobworker.errors import InvalidOption

if TYPE_CHECKING:
    from jobworker.operations.filters import Filters, Times

LabelFilter = Annotated[list[str] | None, Option(metavar="K=V", help="Only with this label. Repeatable.")]
SinceFilter = Annotated[
    str | None, Option(metavar="WHEN", help="Only those created since: 2h, or 2026-01-31T09:00.")
]
UntilFilter = Annotated[str | None, Option(metavar="WHEN", help="Only those created before then.")]
EndedSinceFilter = Annotated[
    str | None, Option(metavar="WHEN", help="Only those that have ended since, however old they are.")
]
All = Annotated[bool, Option("--all", help="Act on all jobs, without a filter.")]


def _read_filters(
    state: Annotated[
        list[str] | None,
        Option(
            metavar="STATE", help="Only jobs in this state. Repeatable.", autocompletion=completion.states
        ),
    ] = None,
    connection: Annotated[
        str | None, Option(help="Only jobs of this connection.", autocompletion=completion.connections)
    ] = None,
    label: LabelFilter = None,
    name: Annotated[str | None, Option(help="Only jobs of this name.")] = None,
    key: Annotated[str | None, Option(help="Only the job with this key, on each connection.")] = None,
    cause: Annotated[
        str | None, Option(metavar="TEXT", help="Only jobs whose error, or its code or kind, has this.")
    ] = None,
    search: Annotated[
        str | None,
        Option(metavar="TEXT", help="Only jobs with this in their name, key, id, run id or cause."),
    ] = None,
    failed_with: Annotated[
        str | None, Option(metavar="CODE", help="Only the jobs of this row of a report by cause.")
    ] = None,
    without: Annotated[
        str | None, Option(metavar="WHAT", help="Only jobs that have no name, workflow or label:NAME.")
    ] = None,
    since: SinceFilter = None,
    until: UntilFilter = None,
    ended_since: EndedSinceFilter = None,
) -> "Filters":
    """Without a flag, every value is `None`."""
    return {
        "state": state or None,
        "connection": connection,
        "labels": parse_labels(label) or None,
        "name": name,
        "key": key,
        "cause": cause,
        "search": search,
        "failed_with": failed_with,
        "without": without,
        **read_times(since, until, ended_since),
    }


def with_filters(command: Command) -> Command:
    """The flags take the place of the command's parameter `filters`."""
    return with_flags(command, "filters", [*signature(_read_filters).parameters.values()], _read_filters)


def read_times(since: str | None, until: str | None, ended_since: str | None) -> "Times":
    return {
        "since": _parse_when("--since", since),
        "until": _parse_when("--until", until),
        "ended_since": _parse_when("--ended-since", ended_since),
    }


def check_choice(job_ids: list[str] | None, filters: "Filters", everything: bool) -> None:
    filtered = everything or any(value is not None for value in filters.values())
    if job_ids and filtered:
        raise InvalidOption("give ids, or filters, but not both")
    if not job_ids and not filtered:
        raise InvalidOption("give ids, a filter (such as --state, --label or --ended-since), or --all")


def _parse_when(flag: str, text: str | None) -> datetime | float | None:
    from jobworker.operations.filters import read_when

    return None if text is None else read_when(flag, text)
