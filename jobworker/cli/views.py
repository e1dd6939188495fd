"""How jobs are shown: tables on a terminal, plain lines in a pipe, or JSON."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Self, TextIO

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from jobworker.cli.text import one_line, printable

if TYPE_CHECKING:
    from jobworker.backends.base import Node
    from jobworker.client import Job

_COLOURS = {
    "queued": "dim",
    "submitting": "yellow",
    "starting": "yellow",
    "running": "cyan",
    "succeeded": "green",
    "failed": "red",
    "cancelled": "magenta",
    "timed_out": "red",
}
_NOTE_LENGTH = 160


def show_json(jobs: Iterable["Job"]) -> None:
    for job in jobs:
        print(json.dumps(job.as_dict()))


def show_states(jobs: Iterable["Job"], *, as_json: bool) -> None:
    if as_json:
        return show_json(jobs)
    for job in jobs:
        _print_fields(job.id, job.state, _note(job))
    return None


def show_list(jobs: Sequence["Job"]) -> None:
    if sys.stdout.isatty():
        Console().print(_table(jobs, ids=True) if jobs else "No jobs.")
        return
    for job in jobs:
        _print_fields(job.id, job.state, job.connection, _time(job.created_at), job.name or "", _note(job))


def show_status(job: "Job") -> None:
    facts = {
        "id": job.id,
        "name": job.name,
        "connection": job.connection,
        "state": job.state,
        "cancel": "requested" if job.cancel_requested and not job.state.ended else None,
        "stalled": job.stalled_reason,
        "key": job.key,
        "labels": one_line(" ".join(f"{key}={value}" for key, value in job.labels.items())),
        "attempt": job.attempt,
        "remote id": job.remote_id,
        "remote state": job.remote_state,
        "link": job.url,
        "created": _time(job.created_at),
        "started": _time(job.started_at),
        "ended": _time(job.ended_at),
        "error kind": job.error_kind,
        "error": job.error,
    }
    for title, fact in facts.items():
        if fact:
            print(f"{title:<14}" + printable(str(fact)).replace("\n", "\n" + " " * 14))


def show_nodes(nodes: Sequence["Node"]) -> None:
    rows = [row for node in nodes for row in _branch(node, "", "")]
    if not rows:
        return
    rows.insert(0, ("node", "status", "started", "ended"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _branch(node: "Node", twig: str, trunk: str) -> Iterator[tuple[str, ...]]:
    yield twig + one_line(node.name), one_line(node.word or ""), _time(node.started_at), _time(node.ended_at)
    for number, child in enumerate(node.children, 1):
        fork, below = ("└─ ", "   ") if number == len(node.children) else ("├─ ", "│  ")
        yield from _branch(child, trunk + fork, trunk + below)


class Board:
    """Follows jobs as they change: a live table on a terminal, else a line for each change."""

    def __init__(self, stream: TextIO, *, ids: bool = True) -> None:
        self._stream = stream
        self._ids = ids
        self._jobs: dict[str, Job] = {}
        self._lines: dict[str, str] = {}
        console = Console(file=stream)
        live = stream.isatty() and not console.is_dumb_terminal
        self._live = (
            Live(console=console, get_renderable=self._render, redirect_stdout=False) if live else None
        )

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def update(self, job: "Job") -> None:
        self._jobs[job.id] = job
        if self._live:
            return
        attempt = f"(attempt {job.attempt})" if job.attempt > 1 else None
        words = job.id if self._ids else None, job.connection, job.name, job.state, attempt, _note(job)
        line = one_line("  ".join(filter(None, words)))
        if self._lines.get(job.id) != line:
            self._lines[job.id] = line
            self.say(line)

    def say(self, message: str) -> None:
        if self._live:
            self._live.console.print(Text(printable(message)))
        else:
            print(printable(message), file=self._stream)

    def _render(self) -> Table:
        return _table(list(self._jobs.values()), ids=self._ids)


def _table(jobs: Sequence["Job"], *, ids: bool) -> Table:
    table = Table(box=None, pad_edge=False)
    if ids:
        # Never cut short: an id is there to be copied.
        table.add_column("id", no_wrap=True)
    for title in ("connection", "name", "state", "attempt", "note"):
        table.add_column(title, no_wrap=title == "state")
    for job in jobs:
        state = Text(job.state, _COLOURS[job.state])
        cells = [*([job.id] if ids else []), job.connection, job.name or "", state, job.attempt, _note(job)]
        table.add_row(*(cell if cell is state else _cell(str(cell)) for cell in cells))
    return table


def _cell(text: str) -> Text:
    return Text(one_line(text), no_wrap=True, overflow="ellipsis")


def _print_fields(*fields: str) -> None:
    print("\t".join(map(one_line, fields)))


def _note(job: "Job") -> str:
    """The one thing to know about a job beyond its state."""
    stopping = "cancel requested" if job.cancel_requested and not job.state.ended else ""
    note = (job.stalled_reason or stopping or job.error or "").strip().partition("\n")[0]
    return note if len(note) <= _NOTE_LENGTH else note[: _NOTE_LENGTH - 3] + "..."


def _time(moment: datetime | None) -> str:
    return moment.astimezone().isoformat(timespec="seconds") if moment else ""
