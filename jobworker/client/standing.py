"""How a workflow's steps and their items stand, for the terminal's drawing and the console's graph."""

from collections.abc import Iterator

from jobworker.job import FAILURES, State
from jobworker.operations.verbs.job import JobView

# In the order in which they need a person's attention.
STANDINGS = (
    *("failed", "timed_out", "asking", "fanned_out", "running", "starting", "submitting"),
    *("not_yet", "cancelled", "queued", "succeeded", "skipped"),
)


def standing(job: JobView) -> str:
    """Its outcome, with three kinds of `queued` told apart: a question, a fan-out, and a sensor's pause."""
    if job.state != State.QUEUED:
        return job.outcome
    if job.question:
        return "asking"
    if job.item_counts:
        return "fanned_out"
    return "not_yet" if job._record.last_poke and not job._record.waits_for else job.outcome


def urgency(job: JobView) -> int:
    """The lowest is the first to show. A fan-out's failures count before the step has ended."""
    return 0 if failed_items(job) else STANDINGS.index(standing(job))


def failed_items(step: JobView) -> int:
    return sum((step.item_counts or {}).get(state, 0) for state in FAILURES)


def counts_worst_first(step: JobView) -> dict[str, int]:
    counts = step.item_counts or {}
    return {state: counts[state] for state in STANDINGS if state in counts}


def item_tally(step: JobView) -> str:
    """Such as "20 items: 2 failed, 18 succeeded". Empty for a job without items."""
    counts = counts_worst_first(step)
    total, parts = sum(counts.values()), (f"{count:,} {state}" for state, count in counts.items())
    return f"{total:,} item{'s' * (total > 1)}: {', '.join(parts)}" if counts else ""


def item_ranges(step: JobView, only: str | None, skip: int, limit: int) -> Iterator[tuple[str, int, int]]:
    """The arguments of the calls of `items` that give one page, with the failed items first."""
    for state, count in counts_worst_first(step).items():
        if only in (None, state):
            if (taken := min(count - skip, limit)) > 0:
                yield state, skip, taken
                limit -= taken
            skip = max(skip - count, 0)
