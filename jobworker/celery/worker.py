"""Ties jobworker to a worker's start and end."""

import logging
from collections.abc import Collection
from typing import Any

from celery import bootsteps, signals

from jobworker.celery.consumer import SurviveBrokerOutages
from jobworker.celery.logs import OwnLogging
from jobworker.celery.runtime import Runtime
from jobworker.celery.watchdog import Watchdog
from jobworker.logs import guard_records


def add_worker_steps(runtime: Runtime, routine_tasks: Collection[str]) -> None:
    own_app = runtime.app.main == "jobworker"
    if own_app:
        runtime.app.log_cls = f"{OwnLogging.__module__}:{OwnLogging.__name__}"

    def serve_our_queue(instance: Any, options: dict[str, Any], **_: Any) -> None:
        if instance.app is runtime.app and not options.get("queues"):
            queues: Any = runtime.app.amqp.queues
            queues.select_add(runtime.config.queue)

    class Watch(bootsteps.StartStopStep):
        requires = ("celery.worker.components:Pool",)

        def create(self, parent: Any) -> Any:
            guard_records(own_process=own_app)
            _hide_log_lines(routine_tasks)
            watchdog = Watchdog(runtime, parent)
            # The signal comes at once. The step is stopped only after the tasks in flight have ended.
            signals.worker_shutting_down.connect(watchdog.stop, weak=False)
            return watchdog

    signals.celeryd_init.connect(serve_our_queue, weak=False)
    runtime.app.steps["worker"].add(Watch)
    runtime.app.steps["consumer"].add(SurviveBrokerOutages)


def _hide_log_lines(tasks: Collection[str]) -> None:
    """At level info, Celery would log each poll and tick twice, and bury the lines about jobs."""

    def worth_showing(record: logging.LogRecord) -> bool:
        return record.levelno > logging.INFO or getattr(record, "data", {}).get("name") not in tasks

    for name in ("celery.worker.strategy", "celery.app.trace"):
        logging.getLogger(name).addFilter(worth_showing)
