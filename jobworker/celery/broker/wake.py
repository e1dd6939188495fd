"""Sends a lane's wake-up as a Celery message."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from celery import Celery

from jobworker.celery.broker.queues import ROUTINE, wake_queue
from jobworker.celery.broker.settings import broker_settings
from jobworker.celery.compat.sending import DirectRouter, FixedBrokerApp, after, broker_identity
from jobworker.config import Config
from jobworker.forks import PerProcess
from jobworker.redaction import redact
from jobworker.store import Wake
from jobworker.tracing import resuming

log = logging.getLogger(__name__)

TASK_OF_LANE = {
    "submit": "jobworker.submit",
    "poll": "jobworker.poll",
    "stop": "jobworker.stop",
    "deliver": "jobworker.deliver",
    "steer": "jobworker.steer",
    "resume": "jobworker.resume",
    "continue": "jobworker.continue",
}

# Polls that are due this many milliseconds apart may share a message, which costs several times their calls.
_TOGETHER = 250

mounted_apps: dict[tuple[str, str], Celery] = {}
"""By Redis URL and namespace. A client in the same process sends through the app's broker."""

_pools_by_broker: PerProcess[dict[object, Any]] = PerProcess(dict)
_pools_by_app: PerProcess[WeakKeyDictionary[Celery, Any]] = PerProcess(WeakKeyDictionary)


def send_wakes(app: Celery, queue: str, wakes: Sequence[Wake]) -> None:
    """A sweep arms many poll lanes ahead of time. Those of about one time go with the last of them."""
    together = defaultdict(list)
    for wake in wakes:
        if wake.kind == "poll" and wake.countdown_ms:
            together[math.ceil(wake.countdown_ms / _TOGETHER)].append(wake)
        else:
            send_wake(app, queue, wake)
    for group in together.values():
        *others, last = sorted(group, key=lambda wake: wake.countdown_ms)
        send_wake(app, queue, last, others=others)


def send_wake(app: Celery, queue: str, wake: Wake, hops: int = 0, others: Sequence[Wake] = ()) -> None:
    """Never fails and never waits for a broker to return: the sweep repeats a wake-up that is lost."""
    try:
        # A lane serves everyone's jobs, so it stays out of the trace of whoever woke it.
        with resuming({}), broker_connection(app) as connection:
            app.send_task(
                TASK_OF_LANE[wake.kind],
                args=(wake.name, wake.token, hops, *((each.name, each.token) for each in others)),
                queue=wake_queue(queue),
                router=DirectRouter(app),  # type: ignore[arg-type]
                connection=connection,
                serializer="json",
                ignore_result=True,
                retry=False,
                add_to_parent=False,
                **ROUTINE,
                **after(app, wake.countdown_ms / 1000),
            )
    except Exception as error:
        log.warning(
            "the broker took no message (%s). The workers' next periodic check will send it again.",
            redact(str(error)),
        )


@contextmanager
def broker_connection(app: Celery) -> Iterator[Any]:
    """Raises at once if the broker is down."""
    with _pool(app).acquire(block=True) as connection:
        connection.ensure_connection(max_retries=0)
        yield connection


def _pool(app: Celery) -> Any:
    """Each process has its own. A child of gunicorn or uWSGI would share `app.pool` with its parent."""
    pools = _pools_by_app.get()
    if app not in pools:
        broker: Any = app.connection_for_write()
        # Apps with one broker share a pool, so a client for each request opens no new connection.
        pool = broker.Pool(app.conf.broker_pool_limit)
        pools[app] = _pools_by_broker.get().setdefault(broker_identity(broker), pool)
    return pools[app]


def producer_app(config: Config) -> Celery:
    """An app that only sends, to the config's broker."""
    return FixedBrokerApp(
        "jobworker",
        set_as_current=False,
        backend="disabled",
        fixups=[],
        config_source=broker_settings(config),
    )
