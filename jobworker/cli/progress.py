"""Progress: redrawn in place on a terminal, else as plain lines."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Self, TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress import track
from rich.progress_bar import ProgressBar
from rich.text import Text

from jobworker.cli.tables import COLOURS, job_table
from jobworker.cli.text import one_line, tell
from jobworker.client import Job
from jobworker.client.notes import how_to_answer, note
from jobworker.client.standing import standing, urgency
from jobworker.job import OUTCOMES
from jobworker.redaction import printable

_BATCH = 500
_ROWS_AT_THE_END = 30


def redraws(console: Console) -> bool:
    return console.file.isatty() and not console.is_dumb_terminal


def in_batches(jobs: Sequence[Job], doing: str) -> Iterator[Sequence[Job]]:
    console = Console(stderr=True)
    starts = range(0, len(jobs), _BATCH)
    live = redraws(console)
    for start in track(starts, doing, console=console, transient=True) if live else starts:
        yield jobs[start : start + _BATCH]
        if not live and len(starts) > 1:
            tell(f"{doing}: {min(start + _BATCH, len(jobs))} of {len(jobs)}")


class Board:
    """Follows jobs as they change: a live table on a terminal, else a line for each change."""

    def __init__(self, stream: TextIO, jobs: Iterable[Job] = (), *, ids: bool = True) -> None:
        self._console = Console(file=stream)
        self._ids = ids
        self._jobs = {job.id: job for job in jobs}
        self._expected = len(self._jobs)
        self._ended: set[str] = set()
        self._lines: dict[str, str] = {}
        self._asked: dict[str, int] = {}
        self._over = False
        self._live = (
            Live(console=self._console, get_renderable=self._render, redirect_stdout=False)
            if redraws(self._console)
            else None
        )

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over = True
        if self._live:
            self._live.stop()
        elif self._expected > 1:
            self.say(_tally(list(self._jobs.values())).plain)

    def update(self, job: Job) -> None:
        self._jobs[job.id] = job
        if job.question and self._asked.get(job.id) != job.sequence:
            self._asked[job.id] = job.sequence
            self.say(
                one_line(f"{job.name or job.id} waits for approval: {job.question}")
                + f"\n{how_to_answer(job)}"
            )
        if self._live:
            return
        if job.state.ended:
            self._ended.add(job.id)
        else:
            self._ended.discard(job.id)
        attempt = f"(attempt {job.attempt})" if job.attempt > 1 else None
        words = job.id if self._ids else None, job.connection, job.name, standing(job), attempt, note(job)
        line = one_line("  ".join(filter(None, words)))
        if self._lines.get(job.id) != line:
            self._lines[job.id] = line
            self.say(f"[{len(self._ended)}/{self._expected}] {line}" if self._expected > 1 else line)

    def say(self, message: str) -> None:
        if self._live:
            self._console.print(Text(printable(message)))
        else:
            print(printable(message), file=self._console.file)

    def _table(self, jobs: Sequence[Job]) -> RenderableType:
        return job_table(jobs, ids=self._ids)

    def _render(self) -> RenderableType:
        jobs = shown = list(self._jobs.values())
        room = _ROWS_AT_THE_END if self._over else max(self._console.height - 6, 1)
        if len(jobs) > room:
            shown = sorted(jobs, key=urgency)[:room]
        table = self._table(shown)
        if len(jobs) < 2:
            return table
        if self._over:
            return Group(table, _tally(jobs))
        return Group(
            table, _tally(jobs), ProgressBar(len(jobs), sum(job.state.ended for job in jobs), width=40)
        )


def _tally(jobs: Sequence[Job]) -> Text:
    states = Counter(map(standing, jobs))
    order = dict.fromkeys((*OUTCOMES, *states))
    counts = (Text(f"{states[state]} {state}", COLOURS[state]) for state in order if states[state])
    return Text(f"{sum(job.state.ended for job in jobs)} of {len(jobs)} ended: ") + Text(", ").join(counts)
