"""What Flower shows of a job."""

import time
from collections.abc import Container, Mapping
from typing import Any

from celery import states

from jobworker.celery.broker.destinations import RUN
from jobworker.http.links import job_page
from jobworker.job import SKIPPED, Json, Record, State
from jobworker.store.snapshot import Snapshot
from jobworker.wording import with_workflow

EVENT_OF_OUTCOME: dict[str, str] = {
    State.QUEUED: "received",
    State.SUBMITTING: "received",
    State.STARTING: "started",
    State.RUNNING: "started",
    State.SUCCEEDED: "succeeded",
    State.FAILED: "failed",
    State.TIMED_OUT: "failed",
    State.CANCELLED: "revoked",
    SKIPPED: "skipped",  # Celery makes a state of any event that it does not know.
}
NAMESPACE = "jobworker_namespace"
"""The field of an event that names its namespace. All that share a broker hear each other's events."""

_STATE_OF_EVENT = {
    "received": states.RECEIVED,
    "started": states.STARTED,
    "succeeded": states.SUCCESS,
    "failed": states.FAILURE,
    "revoked": states.REVOKED,
    "skipped": "SKIPPED",
}
# Flower keeps 100,000 rows in memory.
_MOST_CHARACTERS = 1000


def event_fields(job: Record, web_url: str | None) -> Json:
    """A field that is `None` erases what an earlier attempt left."""
    details = {
        "connection": job.connection,
        "key": job.key,
        "workflow": job.workflow,
        "step": job.step,
        "remote_id": job.remote_id,
        "url": job.url,
        "console": job_page(web_url, job.id),
    }
    ending = EVENT_OF_OUTCOME[job.outcome]
    cause, _, trace = (job.error or "")[:_MOST_CHARACTERS].partition("\n")
    return {
        "uuid": job.id,
        # Not the key: Flower's /metrics, which needs no login, keeps a series for each name in an event.
        "name": with_workflow(job.name, job.workflow_name) or RUN,
        "args": job.connection,
        "kwargs": repr({name: value for name, value in details.items() if value}),
        "result": _status(job, Snapshot(job, {}).stalled_reason),
        "exception": cause or None,
        "traceback": trace or None,
        "retries": max(job.attempt - 1, 0),
        "received": job.created_at / 1000,
        "started": job.started_at / 1000 if job.started_at else None,
        "runtime": (job.ended_at - job.started_at) / 1000 if job.ended_at and job.started_at else None,
        **{
            end: job.changed_at / 1000 if end == ending else None
            for end in ("succeeded", "failed", "revoked")
        },
    }


def row_of(snapshot: Snapshot, web_url: str | None, served: Container[str]) -> Json:
    """The whole row, with what only a reading of the store can tell. `served` connections have a worker."""
    job = snapshot.record
    kind = EVENT_OF_OUTCOME[job.outcome]
    next_attempt = job.attempt + (job.state == State.QUEUED)
    return event_fields(job, web_url) | {
        "name": with_workflow(job.name, job.workflow_name) or job.key or RUN,
        "state": states.RETRY if kind == "received" and next_attempt > 1 else _STATE_OF_EVENT[kind],
        "result": _status(job, snapshot.stalled_reason, snapshot.waiting_for, job.connection in served),
        "timestamp": job.changed_at / 1000,
    }


def notice_row(notice: str) -> Json:
    """Flower's pages have no other place for a message."""
    now, name = time.time(), "jobworker.notice"
    return {
        "uuid": name,
        "name": name,
        "state": states.IGNORED,
        "result": notice,
        "received": now,
        "timestamp": now,
    }


def is_of_a_job(fields: Mapping[str, Any]) -> bool:
    """Goes by the shape, since that is all that a row keeps under Flower's `--persistent`."""
    return str(fields.get("kwargs")).startswith(f"{{'connection': {fields.get('args')!r}")


def _status(job: Record, stalled: str | None, waiting_for: str | None = None, served: bool = True) -> str:
    state = f"{job.state} ({job.remote_state})" if job.remote_state else job.outcome
    stop = "cancel requested" if job.stop == "cancel" else job.stop and f"stop requested ({job.stop})"
    # Flower's list cuts this text short, so the gravest reason comes first.
    reasons = (
        stop,
        None if served else f"no worker is up for {job.connection}",
        stalled and f"stalled: {stalled}",
        waiting_for and f"waiting for {waiting_for}",
        None if job.remote_message == stalled else job.remote_message,
    )
    told = (job.error or "").partition("\n")[0] if job.state.ended else "; ".join(filter(None, reasons))
    return f"{state}: {told}"[:_MOST_CHARACTERS] if told else state
