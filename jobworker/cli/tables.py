"""Jobs as a table, for a terminal."""

import shutil
from collections.abc import Sequence
from datetime import UTC, datetime

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from jobworker.cli.ids import short
from jobworker.cli.text import one_line, span
from jobworker.client import Job
from jobworker.client.notes import full_note, title
from jobworker.wording import abridged

COLOURS = {
    "queued": "dim",
    "submitting": "yellow",
    "starting": "yellow",
    "running": "cyan",
    "succeeded": "green",
    "failed": "red",
    "cancelled": "magenta",
    "skipped": "dim",
    "timed_out": "red",
    "asking": "bold yellow",
    "fanned_out": "cyan",
    "not_yet": "blue",
}


class Columns:
    """A line for each row, cut at the right edge. Rich's table would squeeze ids and counts to fit a note."""

    def __init__(self, *titles: str) -> None:
        self._rows = [[Text(title, "bold") for title in titles]]

    def add(self, *cells: object) -> None:
        self._rows.append([cell if isinstance(cell, Text) else plain(str(cell)) for cell in cells])

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        widths = [max(cell.cell_len for cell in column) for column in zip(*self._rows, strict=True)]
        for row in self._rows:
            line = Text(no_wrap=True, overflow="ellipsis")
            for cell, width in zip(row, widths, strict=True):
                line.append(cell).append(" " * (width - cell.cell_len + 2))
            line.rstrip()
            yield line


def plain(text: str, style: str = "") -> Text:
    return Text(one_line(text), style)


def job_table(jobs: Sequence[Job], *, ids: bool = True) -> Columns:
    now, first = datetime.now(UTC), 0 if ids else 1
    table = Columns(*("id", "connection", "name", "state", "attempt", "age", "note")[first:])
    titles = {job: title(job) for job in jobs if job.name}
    names = abridged(titles.values(), max(shutil.get_terminal_size().columns // 3, 10))
    for job in jobs:
        name = names[titles[job]] if job.name else ""
        state, age = Text(job.outcome, COLOURS[job.outcome]), span((now - job.created_at).total_seconds())
        table.add(*(short(job.id), job.connection, name, state, job.attempt, age, full_note(job))[first:])
    return table


def show_table(jobs: Sequence[Job]) -> None:
    Console().print(job_table(jobs) if jobs else "No jobs.")
