"""Databricks' two vocabularies for a run's progress, in ours."""

from jobworker.backends.base import Status
from jobworker.backends.databricks.replies import Execution, QueueDetails, RunState, RunStatus, Termination
from jobworker.job import State

_LIFE_CYCLE = {
    "QUEUED": State.STARTING,
    "PENDING": State.STARTING,
    "BLOCKED": State.STARTING,
    "WAITING": State.STARTING,
    "WAITING_FOR_RETRY": State.STARTING,
    "RUNNING": State.RUNNING,
    "TERMINATING": State.RUNNING,
    "SKIPPED": State.FAILED,
    "INTERNAL_ERROR": State.FAILED,
}
# Any other ending is a failure: Databricks has some thirty, and adds more.
_ENDINGS = {
    "SUCCESS": State.SUCCEEDED,
    "SUCCESS_WITH_FAILURES": State.SUCCEEDED,
    "CANCELED": State.CANCELLED,
    "UPSTREAM_CANCELED": State.CANCELLED,
    "USER_CANCELED": State.CANCELLED,
    "TIMEDOUT": State.TIMED_OUT,
}
_SKIPPED = {"SKIPPED", "MAXIMUM_CONCURRENT_RUNS_REACHED", "MAX_CONCURRENT_RUNS_EXCEEDED"}
_NEVER_RAN = {"UPSTREAM_FAILED", "UPSTREAM_CANCELED", "EXCLUDED", "DISABLED", *_SKIPPED}

NOTHING_FAILED = {"SUCCESS", *_SKIPPED}
SUCCESS_WITH_FAILURES = "SUCCESS_WITH_FAILURES"


def status_of(progress: Execution) -> Status:
    """Read `state`, and the newer `status` for whatever it leaves out."""
    older, newer = progress.state or RunState(), progress.status or RunStatus()
    termination = newer.termination_details or Termination()
    stage = older.life_cycle_state or newer.state or "UNKNOWN"
    ending = older.result_state or termination.code
    message = older.state_message or termination.message or None
    if stage == "QUEUED":
        message = older.queue_reason or (newer.queue_details or QueueDetails()).message or message
    if stage != "TERMINATED" or ending is None:
        return Status(_LIFE_CYCLE.get(stage), stage, message)
    # `status` has no code for a timeout. It calls that a cancel by the platform.
    if not older.result_state and ending == "CANCELED" and "timed out" in (message or "").lower():
        return Status(State.TIMED_OUT, ending, message)
    return Status(_ENDINGS.get(ending, State.FAILED), ending, message)


def never_ran(status: Status) -> bool:
    return status.word in _NEVER_RAN


def skipped(status: Status) -> bool:
    return status.word in _SKIPPED
