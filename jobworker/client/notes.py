"""What the command line and the web console say of a job, beyond its state."""

from jobworker.operations.verbs.job import Attempt, JobView
from jobworker.wording import span

_NOTE_LENGTH = 160


def note(job: JobView) -> str:
    """The one thing to know about a job beyond its state."""
    stopping = "cancel requested" if job.cancel_requested and not job.state.ended else ""
    return headline(job.stalled_reason or stopping or job.remote_message or job.error)


def full_note(job: JobView) -> str:
    """The note, after what a queued job waits for."""
    waits = job.waiting_for and f"waits for {job.waiting_for}"
    return "; ".join(filter(None, (waits, note(job))))


def how_to_answer(job: JobView) -> str:
    return f"To answer: jobworker approve {job.id}, or jobworker reject {job.id}"


def retry_policy(job: JobView) -> str:
    delay = span(job.retry_delay or 0)
    growing = f"after {delay}, then {job.retry_backoff:g} times as long each time"
    causes = job.retry_on if isinstance(job.retry_on, str) else " or ".join(job.retry_on)
    parts = (
        f"{job.retries_used} of {job.retries} used",
        growing if job.retry_backoff > 1 else f"each after {delay}",
        f"at most {span(job.retry_max_delay)}" if job.retry_max_delay else "",
        f"only on {causes}" if causes != "any" else "",
        "as repairs" if job.repair else "",
    )
    return ", ".join(filter(None, parts))


def attempt_error(attempt: Attempt) -> str:
    first = "not yet: " * attempt.not_yet + headline(attempt.error)
    code = attempt.error_code or ""
    return first if code in first else f"{first} ({code})"


def headline(text: str | None) -> str:
    line = (text or "").strip().partition("\n")[0]
    return line if len(line) <= _NOTE_LENGTH else line[: _NOTE_LENGTH - 3] + "..."
