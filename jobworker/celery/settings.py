"""Celery's settings where the app is ours."""

from typing import Any

from jobworker.config import Config
from jobworker.store.connect import CONNECT_TIMEOUT, REPLY_TIMEOUT

# A thread for every turn that can run at once, so that no lane ever waits for another.
_THREADS_A_CONNECTION, _SPARE_THREADS = 7, 8


def celery_settings(config: Config) -> dict[str, Any]:
    lanes = _THREADS_A_CONNECTION * len(config.connections) + len(config.sinks)
    return {
        "broker_url": config.broker_url or config.redis_url,
        "result_backend": config.result_backend or config.redis_url,
        "broker_transport_options": {
            "socket_connect_timeout": CONNECT_TIMEOUT,
            "socket_timeout": REPLY_TIMEOUT,
            "socket_keepalive": True,
        },
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "broker_channel_error_retry": True,
        "accept_content": ["json"],
        "task_default_queue": config.queue,
        # The work is waiting on HTTP, and threads share their connections and their memory.
        "worker_pool": "threads",
        "worker_concurrency": lanes + _SPARE_THREADS,
        "worker_enable_prefetch_count_reduction": False,
        "worker_send_task_events": True,
        # Ticks keep no state, so beat needs no file.
        "beat_scheduler": "celery.beat:Scheduler",
    }
