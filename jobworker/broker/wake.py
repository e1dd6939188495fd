"""Sends a lane's wake-up as a Celery message."""

import logging
from typing import Any

from celery import Celery

from jobworker.broker.settings import celery_settings
from jobworker.config import Config
from jobworker.redaction import redact
from jobworker.store import Wake

log = logging.getLogger(__name__)

TASK_OF_LANE = {
    "submit": "jobworker.submit",
    "poll": "jobworker.poll",
    "stop": "jobworker.stop",
    "deliver": "jobworker.deliver",
    "steer": "jobworker.steer",
    "resume": "jobworker.resume",
}

mounted_apps: dict[tuple[str, str], Celery] = {}
"""By Redis URL and namespace. A client in the same process sends through the app's broker."""


def send_wake(app: Celery, queue: str, wake: Wake, hops: int = 0) -> None:
    """Never fails and never waits for a broker to return: the sweep repeats a wake-up that is lost."""
    try:
        pool: Any = app.pool
        with pool.acquire(block=True) as connection:
            connection.ensure_connection(max_retries=0)
            app.send_task(
                TASK_OF_LANE[wake.kind],
                args=(wake.name, wake.token, hops),
                queue=queue,
                countdown=wake.countdown_ms / 1000 or None,
                connection=connection,
                serializer="json",
                ignore_result=True,
                retry=False,
                add_to_parent=False,
            )
    except Exception as error:
        log.warning("the broker took no message (%s). The next sweep makes up for it.", redact(str(error)))


def producer_app(config: Config) -> Celery:
    """An app that only sends."""
    settings = {**celery_settings(config), "result_backend": None}
    return Celery("jobworker", set_as_current=False, config_source=settings)
