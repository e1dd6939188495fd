"""Ties jobworker to a worker's start and end."""

import logging
import resource
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from celery import bootsteps, signals
from click import get_current_context
from click.core import ParameterSource

from jobworker.celery.consumer import SurviveBrokerOutages
from jobworker.celery.logs import OwnLogging
from jobworker.celery.runtime import Runtime
from jobworker.celery.watchdog import Watchdog
from jobworker.logs import guard_records

_OPEN_FILES = 65_536


def add_worker_steps(runtime: Runtime, routine_tasks: Collection[str]) -> None:
    own_app = runtime.app.main == "jobworker"
    if own_app:
        runtime.app.log_cls = f"{OwnLogging.__module__}:{OwnLogging.__name__}"

    def serve_our_queue(instance: Any, options: dict[str, Any], **_: Any) -> None:
        if instance.app is runtime.app and not options.get("queues"):
            queues: Any = runtime.app.amqp.queues
            queues.select_add(runtime.config.queue)

    def default_to_threads(sender: Any, **_: Any) -> None:
        """The work is waiting on HTTP, and threads share their connections and their memory.

        As a setting, `worker_pool` would also overrule an explicit `--pool prefork`.
        """
        command = get_current_context(silent=True)
        chosen = command and command.get_parameter_source("pool") != ParameterSource.DEFAULT
        if own_app and sender.app is runtime.app and not chosen:
            sender.pool_cls = "threads"

    class Watch(bootsteps.StartStopStep):
        requires = ("celery.worker.components:Pool",)

        def create(self, parent: Any) -> Any:
            guard_records(own_process=own_app)
            _hide_log_lines(routine_tasks)
            if own_app:
                _allow_many_sockets()
            watchdog = Watchdog(runtime, parent)
            # The signal comes at once. The step is stopped only after the tasks in flight have ended.
            signals.worker_shutting_down.connect(watchdog.stop, weak=False)
            return watchdog

    signals.celeryd_init.connect(serve_our_queue, weak=False)
    signals.worker_init.connect(default_to_threads, weak=False)
    runtime.app.steps["worker"].add(Watch)
    runtime.app.steps["consumer"].add(SurviveBrokerOutages)


def _allow_many_sockets() -> None:
    """Calls that hang would use up the usual 1,024 open files, and leave none for other connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < _OPEN_FILES:
        with suppress(ValueError, OSError):  # macOS may allow less than its hard limit says
            wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _hide_log_lines(tasks: Collection[str]) -> None:
    """At level info, Celery would log each poll and tick twice, and bury the lines about jobs."""

    def worth_showing(record: logging.LogRecord) -> bool:
        return record.levelno > logging.INFO or getattr(record, "data", {}).get("name") not in tasks

    for name in ("celery.worker.strategy", "celery.app.trace"):
        logging.getLogger(name).addFilter(worth_showing)
