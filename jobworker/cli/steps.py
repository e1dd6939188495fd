"""A workflow's steps as a drawing, with their states, times and causes."""

import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.text import Text

from jobworker.cli.graph import branch_by_branch, margins
from jobworker.cli.ids import short
from jobworker.cli.progress import Board, redraws
from jobworker.cli.tables import COLOURS, Columns, plain
from jobworker.cli.text import counted, span
from jobworker.client import Job
from jobworker.client.notes import note
from jobworker.operations.verbs.workflow import Workflow

# No line is cut in a pipe or a file.
_NO_EDGE = 10_000
_MOST_CAUSES = 10
_LONGEST_PARAMS = 200


class Drawing:
    def __init__(self, flow: Workflow) -> None:
        self._flow = flow
        self._order = branch_by_branch(flow.after)
        self._margins = None if Console().options.ascii_only else margins(flow.after, self._order)

    def show(self, stream: TextIO) -> None:
        flow, console = self._flow, Console(file=stream)
        on_terminal = redraws(console)
        console = console if on_terminal else Console(file=stream, width=_NO_EDGE, height=_NO_EDGE)
        params = ", ".join(f"{name}={value}" for name, value in flow.params.items())
        params = params if len(params) <= _LONGEST_PARAMS else params[:_LONGEST_PARAMS] + "..."
        title = f"{flow.name} ({flow.id}){params and ' with '}{params}: {flow.state}"
        console.print(plain(f"{title}, {flow.note}" if flow.note else title), Text(), sep="\n")
        console.print(self.table(flow.steps.values()))
        if on_terminal:  # Its edge may have cut the notes.
            failed = [job for job in flow.steps.values() if job.state in ("failed", "timed_out")]
            for job in failed[:_MOST_CAUSES]:
                console.print(Text("\n") + plain(f"{job.step}: {note(job)}"))

    def table(self, jobs: Iterable[Job]) -> Columns:
        """Lines cannot be drawn between only some of the steps, so those name what they run after."""
        shown = {job.step: job for job in jobs}
        drawn = self._margins if len(shown) == len(self._order) else None
        titles = ("", "step") if drawn else ("step", "after")
        table = Columns(*titles, "state", "job", "started", "took", "note")
        for step in self._order:
            if job := shown.get(step):
                place = (drawn[step], step) if drawn else (step, _names(self._flow.after[step]))
                table.add(
                    *place, Text(job.outcome, COLOURS[job.outcome]), short(job.id), *_times(job), _note(job)
                )
        return table


class StepBoard(Board):
    """On a terminal the drawing is live, and goes at the end, when the command prints it in full."""

    def __init__(self, flow: Workflow, drawing: Drawing) -> None:
        self._drawing = drawing
        super().__init__(sys.stderr, flow.steps.values())

    def _table(self, jobs: Sequence[Job]) -> RenderableType:
        return Group() if self._over else self._drawing.table(jobs)


def _names(steps: Sequence[str]) -> str:
    return ", ".join(steps) if len(steps) <= 3 else counted(len(steps), "step")


def _times(job: Job) -> tuple[str, str]:
    if not job.started_at:
        return "", ""
    took = (job.ended_at or datetime.now(UTC)) - job.started_at
    return f"{job.started_at.astimezone():%m-%d %H:%M:%S}", span(took.total_seconds())


def _note(job: Job) -> str:
    attempt = f"attempt {job.attempt}" if job.attempt > 1 else ""
    waits = job.waiting_for and f"waits for {job.waiting_for}"
    return ": ".join(filter(None, (attempt, note(job) or waits)))
