"""One reading of a job: its record, and why its lanes made no calls at that moment."""

from collections.abc import Mapping
from typing import NamedTuple

from jobworker.job import Json, Record, State, timestamp
from jobworker.store.waits import Wait, waiting_for


class Snapshot(NamedTuple):
    record: Record
    problems: Mapping[str, str]
    """Why lanes make no calls, by "<kind>:<connection>"."""
    wait: Wait | None = None
    read_at: int = 0
    counted: Mapping[State, int] | None = None

    @property
    def item_counts(self) -> dict[str, int] | None:
        if not self.record.fans_out:
            return None
        counted = self.counted or {}
        return {state.value: counted[state] for state in State if state in counted}

    @property
    def waiting_for(self) -> str | None:
        return waiting_for(self.record, self.wait, self.read_at)

    @property
    def stalled_reason(self) -> str | None:
        record, problems = self.record, self.problems
        if record.state.ended:
            return None
        if record.scheduler and (
            down := problems.get(f"steer:{record.scheduler}") or problems.get(f"deliver:{record.scheduler}")
        ):
            return f"waiting for scheduler {record.scheduler}, which is down: {down}"
        lane = "poll" if record.remote_id else "submit"
        return (
            record.stop_problem
            or record.stalled
            or record.held
            or problems.get(f"{lane}:{record.connection}")
            or (record.stop and problems.get(f"stop:{record.connection}"))
        )

    def as_dict(self, spec: Json) -> Json:
        """The job as users get it in JSON: from the client, and as the result of `jobworker.run`."""
        record = self.record
        return {
            "id": record.id,
            "name": record.name,
            "connection": record.connection,
            "key": record.key,
            "labels": record.labels,
            "attempt": record.attempt,
            "remote_id": record.remote_id,
            "remote_state": record.remote_state,
            "url": record.url,
            "error": record.error,
            "error_kind": record.error_kind,
            "workflow": record.workflow,
            "step": record.step,
            "error_code": record.error_code,
            "state": record.state.value,
            "cancel_requested": record.stop is not None,
            "sequence": record.sequence,
            "late": record.late,
            "item_of": record.item_of,
            "item_counts": self.item_counts,
            "scheduled_time": record.scheduled_at and timestamp(record.scheduled_at),
            "stalled_reason": self.stalled_reason,
            "waiting_for": self.waiting_for,
            "question": record.question,
            "created_at": record.created_at and timestamp(record.created_at),
            "started_at": record.started_at and timestamp(record.started_at),
            "ended_at": record.ended_at and timestamp(record.ended_at),
            "spec": spec,
        }
