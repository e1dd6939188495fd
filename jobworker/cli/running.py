"""Shows one job as if its command ran in the terminal: the log of each attempt, and little else."""

from contextlib import suppress
from typing import TextIO

from jobworker.cli.ids import short
from jobworker.cli.text import one_line, tell
from jobworker.client import Job
from jobworker.client.notes import attempt_error, headline, how_to_answer
from jobworker.errors import InvalidOption, WaitTimeout
from jobworker.redaction import printable

_PAUSE = 0.25


class _Follower:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._told: str | None = None

    def await_attempt(self, number: int) -> int | None:
        """That number, or a later one if a sensor has dropped the poke. `None` if the job ends first."""
        while True:
            ended = self._job.state.ended
            for each in self._job.attempts():
                if each.number >= number and (each.remote_id or each.state.ended):
                    return each.number
            if ended:
                return None
            self._pause()

    def copy_log(self, number: int, stream: TextIO) -> None:
        with suppress(InvalidOption):  # A sensor may have dropped the poke just now.
            for page in self._job._log_pages(True, number):
                if page:
                    print(*map(printable, page), sep="\n", file=stream)
                else:
                    self._pause()

    def _pause(self) -> None:
        job = self._job
        with suppress(WaitTimeout):
            job.wait(_PAUSE)
        waits = job.waiting_for and not job.waiting_for.startswith("its turn")  # Every job waits for that.
        holdup = job.stalled_reason or (f"waits for {job.waiting_for}" if waits else None)
        if holdup and holdup != self._told:
            tell(one_line(f"job {short(job.id)}: {holdup}"))
            if job.question:
                tell(how_to_answer(job))
        self._told = holdup


def show_to_the_end(job: Job, log: TextIO) -> None:
    """It starts with the present attempt, or between two with the next."""
    follower = _Follower(job)
    number = job.attempt + 1 if job.state == "queued" else job.attempt
    while begun := follower.await_attempt(number):
        follower.copy_log(begun, log)
        if job.attempt > begun or not job.state.ended:
            for each in job.attempts():
                if each.number == begun and not each.not_yet:  # What a sensor waits for tells of its poke.
                    tell(one_line(f"job {short(job.id)}: attempt {begun}: {attempt_error(each)}"))
        number = begun + 1
    tell(one_line(": ".join(filter(None, (f"job {short(job.id)} {job.state}", headline(job.error))))))
