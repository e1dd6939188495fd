"""A job as Swarming would describe it."""

from jobworker.job import Json, Record, State, timestamp

# The protocol has no state for a task that may not start yet, so it needs what no bot offers.
_DELAYED = "delayed:true"


def notification(job: Record) -> Json:
    tags = job.labels | {"priority": str(job.priority)} | ({"name": job.name} if job.name else {})
    delayed = [_DELAYED] if job.delayed else []
    task = {
        "id": job.id,
        "tags": [f"{key}:{value}" for key, value in tags.items()],
        "slices": [{"dimensions": [*way.dimensions, *delayed]} for way in job.slices],
        "state": _state(job),
        "enqueuedTime": timestamp(job.created_at),
    }
    if bot := job.slot_name:
        task["botId"] = bot
    return {"time": timestamp(job.changed_at), "task": task}


def _state(job: Record) -> str:
    if not job.state.ended:
        return "PENDING" if job.state == State.QUEUED else "RUNNING"
    had_run = job.remote_id is not None
    if job.state == State.TIMED_OUT:
        return "TIMED_OUT" if had_run else "EXPIRED"
    if job.state == State.CANCELLED or job.error_kind == "scheduler":
        return "KILLED" if had_run else "CANCELED"
    return "COMPLETED" if job.error_kind in (None, "remote") else "RAN_INTERNAL_FAILURE"
