"""The command that sums jobs up."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from jobworker.cli.filters import with_filters
from jobworker.cli.help import examples
from jobworker.cli.options import ConfigOption, connect, parse_duration
from jobworker.cli.text import tell
from jobworker.errors import InvalidOption
from jobworker.wording import span

if TYPE_CHECKING:
    from jobworker.client.report import Report, Row
    from jobworker.operations.filters import Filters

commands = typer.Typer()

_COUNTS = ("jobs", "succeeded", "failed", "timed_out", "cancelled", "skipped", "active", "attempts")
_CAUSES_SHOWN = 3


@commands.command(
    rich_help_panel="Jobs",
    epilog=examples("report --by cause --since 24h", "report --by label:team --since 7d --csv > week.csv"),
)
@with_filters
def report(
    *,
    by: Annotated[
        str | None,
        Option(metavar="WHAT", help="A row for each connection (the default), cause, name or label:NAME."),
    ] = None,
    every: Annotated[
        str | None, Option(metavar="DURATION", help="A row for each period of this length instead.")
    ] = None,
    filters: "Filters",
    as_json: Annotated[bool, Option("--json", help="Print the report as one JSON object.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print its rows as CSV.")] = False,
    config: ConfigOption = None,
) -> None:
    """Count jobs and failures, and sum up queue time and run-hours over all attempts."""
    if as_json and as_csv:
        raise InvalidOption("give --json or --csv, but not both")
    if by is not None and every is not None and not as_json:
        raise InvalidOption("give --by or --every, or both with --json: a table has rows of only one kind")
    with connect(config) as client:
        made = client.report(
            "connection" if by is None else by, every=parse_duration("--every", every), **filters
        )
    if as_json:
        print(json.dumps(made.as_dict()))
    elif as_csv:
        sys.stdout.write(made.as_csv(periods=every is not None))
    else:
        _show(made, periods=every is not None)
    for note in made.notes:
        tell(f"note: {note}")


def _show(made: "Report", *, periods: bool) -> None:
    from jobworker.cli.views import show_columns

    if not made.total.jobs:
        print("No jobs.")
        return
    rows = [(_title(row), *_figures(row)) for row in (made.periods if periods else made.rows)]
    titles = ("start" if periods else made.by, *_COUNTS, "run-hours", "mean queue", "max queue", "failures")
    show_columns(titles, [*rows, ("all jobs", *_figures(made.total))])


def _title(row: "Row") -> str:
    if row.start:
        return row.start.isoformat().replace("+00:00", "Z")
    return "(none)" if row.group is None else row.group


def _figures(row: "Row") -> list[str]:
    from jobworker.client.report import causes_of

    waits = ("" if wait is None else span(wait) for wait in (row.mean_queue_seconds, row.max_queue_seconds))
    causes = causes_of(row, _CAUSES_SHOWN) + (", ..." if len(row.failures) > _CAUSES_SHOWN else "")
    return [*(str(getattr(row, name)) for name in _COUNTS), f"{row.run_hours:.2f}", *waits, causes]
