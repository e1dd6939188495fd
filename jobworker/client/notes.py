"""What the command line and the web console say of a job, beyond its state."""

from jobworker.client.standing import item_tally
from jobworker.operations.verbs.job import Attempt, JobView
from jobworker.wording import short, span, with_workflow

_NOTE_LENGTH = 160


def title(job: JobView, in_workflow: bool = False) -> str:
    """Only a workflow's own views leave its name out. An item's index tells it from its step."""
    own = (job.name or job.key or short(job.id)) + (f"[{job.index}]" if job.item_of else "")
    return with_workflow(own, None if in_workflow else job.workflow_name) or own


def note(job: JobView) -> str:
    """The one thing to know about a job beyond its state."""
    stopping = "cancel requested" if job.cancel_requested and not job.state.ended else ""
    said = headline(job.stalled_reason or stopping or job.remote_message or job.error)
    return said or item_tally(job)


def full_note(job: JobView) -> str:
    """The note, after what a queued job waits for."""
    waits = job.waiting_for and not job.item_counts and f"waits for {job.waiting_for}"
    return "; ".join(filter(None, (waits or "", note(job))))


def is_paused(job: JobView) -> bool:
    """Then its `waiting_for` and its `stalled_reason` say the same."""
    return job._snapshot.wait is not None and job._snapshot.wait.reason == "paused"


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
