"""A workflow's steps as a drawing, with their states, times and causes."""

import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.text import Text

from jobworker.cli.graph import After, branch_by_branch, margins
from jobworker.cli.ids import short
from jobworker.cli.progress import Board, redraws
from jobworker.cli.tables import COLOURS, Columns, plain
from jobworker.cli.text import counted, span, tell
from jobworker.cli.views import show_json
from jobworker.client import Job
from jobworker.client.notes import full_note, note
from jobworker.client.standing import failed_items, item_ranges, item_tally, standing, urgency
from jobworker.job import FAILURES
from jobworker.operations.verbs.workflow import Workflow
from jobworker.wording import abridged

FAN_OUT = "▣"

# No line is cut in a pipe or a file.
_NO_EDGE = 10_000
_MOST_CAUSES, _MOST_ITEMS, _MOST_COUNTS = 10, 3, 3
_LONGEST_PARAMS, _LONGEST_NAME, _LONGEST_AFTER = 200, 40, 30
_TITLES = ("state", "job", "started", "took", "note")
_DOTS = {"skipped": "○", "asking": "?", "not_yet": "◔"}
_REREAD_SECONDS = 2


def console_on(stream: TextIO) -> Console:
    console = Console(file=stream)
    return console if redraws(console) else Console(file=stream, width=_NO_EDGE, height=_NO_EDGE)


class Rows:
    """Puts steps in order, each with its lines in the margin."""

    def __init__(self, after: After, *titles: str) -> None:
        self._after, self._titles = after, titles
        self._order = branch_by_branch(after)
        self._margins = None if Console().options.ascii_only else margins(after, self._order)

    def table(self, cells: Mapping[str, Sequence[object]], dots: Mapping[str, str]) -> Columns:
        """Lines cannot be drawn between only some of the steps, so those name what they run after."""
        drawn = self._margins if len(cells) == len(self._order) else None
        table = Columns(*(("", "step") if drawn else ("step", "after")), *self._titles)
        names = abridged(cells, _LONGEST_NAME if sys.stderr.isatty() and sys.stdout.isatty() else _NO_EDGE)
        for step in filter(cells.__contains__, self._order):
            if drawn:
                table.add(drawn[step].replace("●", dots.get(step, "●")), names[step], *cells[step])
            else:
                table.add(names[step], _names(self._after[step]), *cells[step])
        return table


class Drawing:
    def __init__(self, flow: Workflow) -> None:
        self._flow, self._rows = flow, Rows(flow.after, *_TITLES)

    def show(self, stream: TextIO) -> None:
        flow, console = self._flow, console_on(stream)
        params = ", ".join(f"{name}={value}" for name, value in flow.params.items())
        params = params if len(params) <= _LONGEST_PARAMS else params[:_LONGEST_PARAMS] + "..."
        title = f"{flow.name} ({flow.id}){params and ' with '}{params}: {flow.state}"
        console.print(plain(f"{title}, {flow.note}" if flow.note else title), Text(), sep="\n")
        console.print(self.table(flow.steps.values()))
        told = [
            job for job in flow.steps.values() if job.state in FAILURES or job.question or job.item_counts
        ]
        for job in sorted(told, key=urgency)[:_MOST_CAUSES]:
            if redraws(console) or failed_items(job):  # A terminal's edge may have cut the notes.
                console.print(Text("\n") + plain(f"{job.step}: {_in_full(job)}"))
            if count := failed_items(job):
                for item in _page(job, None, 0, min(count, _MOST_ITEMS)):
                    console.print(plain(f"  {item.step} (job {short(item.id)}): {note(item)}"))
                console.print(plain(f"  All of them: jobworker workflow items {short(flow.id)} {job.step}"))

    def table(self, jobs: Iterable[Job]) -> Columns:
        shown = {str(job.step): job for job in jobs}
        dots = {step: _dot(job) for step, job in shown.items()}
        return self._rows.table({step: _cells(job) for step, job in shown.items()}, dots)


class StepBoard(Board):
    """On a terminal the drawing is live, and goes at the end, when the command prints it in full."""

    def __init__(self, flow: Workflow, drawing: Drawing) -> None:
        self._flow, self._drawing = flow, drawing
        self._note: str | None = None
        self._read_at = -float("inf")
        super().__init__(sys.stderr, flow.steps.values())

    def update(self, job: Job) -> None:
        # A watch tells only of steps. One that is being stopped is the sign to read the workflow again.
        is_stopped = job.cancel_requested or job.error_kind in ("cancel", "deadline")
        if (
            is_stopped
            and not self._flow.cancel_requested
            and time.monotonic() > self._read_at + _REREAD_SECONDS
        ):
            self._flow.refresh()
            self._read_at = time.monotonic()
        if self._flow.note and self._flow.note != self._note:
            self.say(f"The workflow is {self._flow.note}.")
        self._note = self._flow.note
        super().update(job)

    def _table(self, jobs: Sequence[Job]) -> RenderableType:
        if self._over:
            return Group()
        return Group(self._drawing.table(jobs), *_counts_under_way(jobs)[:_MOST_COUNTS])


def show_items(step: Job, state: str | None, skip: int, limit: int, *, as_json: bool) -> None:
    items = _page(step, state, skip, limit)
    if as_json:
        show_json(items)
    elif items:
        table = Columns("item", *_TITLES)
        for item in items:
            table.add(item.step, *_cells(item))
        console_on(sys.stdout).print(table)
    tell(item_tally(step) or f"It has no items, and is {step.outcome}.")
    if any(item_ranges(step, state, skip + limit, 1)):
        tell(f"For the next page, add --skip {skip + limit}")


def _page(step: Job, state: str | None, skip: int, limit: int) -> list[Job]:
    return [item for part in item_ranges(step, state, skip, limit) for item in step.items(*part)]


def _in_full(job: Job) -> str:
    return item_tally(job) if job.error_kind == "items" else full_note(job)


def _counts_under_way(jobs: Sequence[Job]) -> list[Text]:
    """On lines of their own, since a terminal's edge may cut the notes."""
    return [plain(f"{job.step}: {item_tally(job)}") for job in jobs if standing(job) == "fanned_out"]


def _dot(job: Job) -> str:
    return _DOTS.get(standing(job), "●" if job.item_counts is None else FAN_OUT)


def _names(steps: Sequence[str]) -> str:
    names = ", ".join(steps)
    return names if len(names) <= _LONGEST_AFTER else counted(len(steps), "step")


def _cells(job: Job) -> tuple[object, ...]:
    return Text(standing(job), COLOURS[standing(job)]), short(job.id), *_times(job), _note(job)


def _times(job: Job) -> tuple[str, str]:
    if not job.started_at:
        return "", ""
    took = (job.ended_at or datetime.now(UTC)) - job.started_at
    return f"{job.started_at.astimezone():%m-%d %H:%M:%S}", span(took.total_seconds())


def _note(job: Job) -> str:
    attempt = f"{'poke' if job.poke_interval else 'attempt'} {job.attempt}" if job.attempt > 1 else ""
    return ": ".join(filter(None, (attempt, note(job) or full_note(job))))
