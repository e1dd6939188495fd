"""What a webhook and `on_end` are told of a workflow."""

from jobworker.job import Json, Record, timestamp

_AS_THEY_ARE = ("id", "sequence", "state", "name", "key", "labels", "late", "failed_steps")
_OF_THE_BLAMED_STEP = ("step", "step_id", "url", "error", "error_kind", "error_code")


def workflow_event_data(event: Record) -> Json:
    times = {"created_at": event.created_at, "ended_at": event.ended_at, "scheduled_time": event.scheduled_at}
    return {name: getattr(event, name) for name in (*_AS_THEY_ARE, *_OF_THE_BLAMED_STEP)} | {
        name: timestamp(time) if time else None for name, time in times.items()
    }
