"""Turns the jobs' changes into Celery events, for Flower and any other monitor."""

import time
from collections.abc import Sequence
from typing import Any

from celery import current_task
from kombu.exceptions import OperationalError

from jobworker.celery.flower.rows import EVENT_OF_OUTCOME, NAMESPACE, event_fields
from jobworker.config import Config
from jobworker.errors import Unavailable
from jobworker.job import Json, Record, State
from jobworker.redaction import redact
from jobworker.settings import SinkSettings
from jobworker.sinks.base import Sink

SINK_NAME = "@flower"

# `submitting` is left out: the row would read much the same as for `queued`.
_STATES = frozenset(State) - {State.SUBMITTING}
# An event costs more than a poll in a bulk call, so those of a flood of new jobs would make the polls late.
# Flower shows only this many active jobs anyway. Past that, only endings and retries are sent for a while.
_MOST_EVENTS, _IN_SECONDS = 10_000, 10


class FlowerSink(Sink[SinkSettings]):
    """Speaks to the app's broker, so it has no URL and no HTTP client."""

    def __init__(self, app: Any, config: Config) -> None:
        self._app, self._config = app, config
        self.settings = SinkSettings.model_construct(kind="flower", url="", states=_STATES)
        self._room, self._room_until = 0, 0.0

    def send(self, changes: Sequence[Record]) -> None:
        if (now := time.monotonic()) >= self._room_until:
            self._room, self._room_until = _MOST_EVENTS, now + _IN_SECONDS
        if not (events := _events(changes, self._config, in_a_flood=self._room <= 0)):
            return
        with self._app.pool.acquire(block=True) as connection:
            try:
                connection.ensure_connection(max_retries=0)
                with self._app.events.Dispatcher(
                    connection,
                    # Under any other name, Flower would list a worker that does not exist.
                    hostname=current_task.request.hostname,
                    buffer_while_offline=False,
                    buffer_group={"task"},
                    buffer_limit=len(events),
                ) as dispatcher:
                    for kind, fields in events:
                        dispatcher.send(f"task-{kind}", **fields)
            except (OperationalError, *connection.connection_errors, *connection.channel_errors) as error:
                raise Unavailable(f"the broker took no events: {redact(str(error))}") from error
        self._room -= len(events)

    def close(self) -> None:
        """It has nothing to close."""


def _events(changes: Sequence[Record], config: Config, *, in_a_flood: bool) -> list[tuple[str, Json]]:
    """Each event carries the whole row, so a job's last change stands for the others of its batch."""
    requeued = {job.id for job in changes if job.state == State.QUEUED and job.sequence > 1}
    events: list[tuple[str, Json]] = []
    for job in {job.id: job for job in changes}.values():
        if in_a_flood and not job.state.ended and job.id not in requeued:
            continue
        row = event_fields(job, config.web_url) | {NAMESPACE: config.namespace}
        if job.id in requeued:
            # This is the only event that takes a row back to an earlier state.
            events.append(("retried", row))
        if job.id not in requeued or job.state != State.QUEUED:
            events.append((EVENT_OF_OUTCOME[job.outcome], row))
    return events
