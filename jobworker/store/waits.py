"""Says why a queued job has not started."""

from typing import Literal

import msgspec

from jobworker.job import Record, State, timestamp
from jobworker.redaction import excerpt

_SAID_CHARACTERS = 200


class Wait(msgspec.Struct, frozen=True):
    """What admission says of a queued job."""

    reason: Literal["paused", "rebuilding", "limit", "max_active", "turn"]
    limit: str | None = None
    per: str | None = None
    value: str | None = None
    size: int = 0
    """The `max_active` of that limit, or of the connection."""
    active: int = 0
    fair_by: str | None = None
    share: str = ""
    share_active: int = 0
    """How many of the active jobs are its own share's."""


def waiting_for(job: Record, wait: Wait | None, now: int) -> str | None:
    """`wait` is `None` for a job that has only just been stored."""
    if job.state != State.QUEUED or job.damaged:
        return None
    # A job with nothing to wait for asks just after the record of its submit is taken.
    if job.question or (job.waits_for and job.approval and not (job.after or job.condition)):
        return f"approval: {excerpt(job.question or job.approval, _SAID_CHARACTERS)}"
    if job.waits_for:
        needed = "succeed" if job.when in (None, "succeeded") else "end"
        return job.waits_for if job.deciding or job.held_back else f"{job.waits_for} to {needed}"
    if job.ready_at and job.ready_at > max(now, job.changed_at):
        if job.last_poke:
            said = excerpt(job.last_poke, _SAID_CHARACTERS)
            return f"its next poke, at {timestamp(job.ready_at)}. The last said: {said}"
        return f"its {'retry_delay' if job.retried else 'delay'}, until {timestamp(job.ready_at)}"
    if wait and wait.reason == "paused":
        return f"connection {job.connection} to be resumed"
    # A scheduler knows of slots but not of limits, so it is not to blame while one is full.
    if job.scheduler and not (wait and wait.reason == "limit"):
        return f"scheduler {job.scheduler} to assign it"
    if wait is None or wait.reason == "turn":
        return f"its turn on connection {job.connection}"
    if wait.reason == "rebuilding":
        return "the running jobs to be counted, since the limits or shares have just changed"
    in_use = f"{wait.active} of {wait.size} are in use"
    if wait.active > wait.size or not wait.size:
        in_use = f"{wait.active} are in use and {wait.size or 'none'} are allowed"
    if wait.reason == "limit":
        value = f" for {wait.per}={wait.value}" if wait.per else ""
        kept = " and 1 is kept for a job that waits for something else" if wait.active < wait.size else ""
        what = f"a place in limit {wait.limit}{value}, where {in_use}{kept}"
    else:
        what = f"a slot within the max_active of {job.connection}, where {in_use}"
    if not (wait.fair_by and wait.size):
        return what
    share = f"{wait.fair_by}={wait.share}" if wait.share else f"jobs without {wait.fair_by}"
    return f"{what}; its share, {share}, has {wait.share_active} of them"
