"""What Slurm's word and a run's directory together say of the run."""

import re
from dataclasses import replace

from jobworker.backends.base import Status
from jobworker.backends.shell.commands import failure, status_of_exit
from jobworker.backends.slurm.cluster import Entry, Sighting
from jobworker.job import State

_ACTIVE = {
    **dict.fromkeys(["PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED"], State.STARTING),
    **dict.fromkeys(["RUNNING", "COMPLETING", "SUSPENDED", "STOPPED", "SIGNALING"], State.RUNNING),
    **dict.fromkeys(["RESIZING", "STAGE_OUT"], State.RUNNING),
}
_ENDINGS = {
    "COMPLETED": (State.SUCCEEDED, None),
    "FAILED": (State.FAILED, "Slurm says that the job failed"),
    "CANCELLED": (State.CANCELLED, "the job was cancelled in Slurm"),
    "TIMEOUT": (State.TIMED_OUT, "Slurm ended the job at its time limit"),
    "DEADLINE": (State.TIMED_OUT, "the job could not end by its --deadline"),
    "OUT_OF_MEMORY": (State.FAILED, "the job ran out of memory. Ask for more, with --mem"),
    "NODE_FAIL": (State.FAILED, "a node of the job failed"),
    "BOOT_FAIL": (State.FAILED, "a node of the job did not boot"),
    "PREEMPTED": (State.FAILED, "Slurm gave the job's nodes to another"),
}
_REQUEUED = "the job was requeued in Slurm. An attempt runs only once, so it ends here"
_NOT_STARTED = "the job failed before its command started. The nodes must see the connection's directory"
_LOST = "Slurm no longer knows the job, and it left no exit status: most likely its node failed"
_NEVER_RAN = "Slurm no longer knows the job, which never started: most likely it was cancelled there"
# A job that waits for one of these reasons does so until a person acts.
_NEEDS_A_PERSON = re.compile(
    r"JobHeld|held|Partition(Time|Node)Limit|PartitionConfig|NeverSatisfied|BadConstraints|Invalid|NotAllowed"
    r"|PerJob"
)


def has_ended(entry: Entry) -> bool:
    return entry.word in _ENDINGS


def status_in_queue(entry: Entry) -> Status:
    """By Slurm's word alone."""
    if has_ended(entry):
        return _ending(entry.word)
    status = Status(_ACTIVE.get(entry.word), entry.word)
    if status.state == State.STARTING and entry.reason != "None":
        status.message = entry.reason
        if _NEEDS_A_PERSON.search(entry.reason):
            status.held = f"Slurm will not start job {entry.id} until someone acts: {entry.reason}"
    return status


def status_of(sighting: Sighting) -> Status:
    entry, reading, note, _ = sighting
    if entry and not has_ended(entry):
        if reading.state == "held":
            return Status(State.STARTING, entry.word, needs_start=True)
        return status_in_queue(entry)

    # If Slurm stopped the run, then its exit status is only the result of that.
    word = entry.word if entry else note
    if word == "REQUEUED":
        return failure(word, _REQUEUED)
    if word not in ("", "COMPLETED", "FAILED"):
        return _ending(word)
    has_started = reading.state not in ("held", "released")
    if has_started and reading.state not in ("running", "lost"):
        status = status_of_exit(reading)
        return replace(status, word=word or status.word)
    if word == "COMPLETED":
        return Status(State.RUNNING, word)  # A shared disk may be slow to show the ending.
    if word == "FAILED":
        return _ending(word) if has_started else failure(word, _NOT_STARTED)
    return failure("HOST_LOST", _LOST) if has_started else Status(State.CANCELLED, "CANCELLED", _NEVER_RAN)


def _ending(word: str) -> Status:
    state, message = _ENDINGS[word]
    return Status(state, word, message, code=word)
