"""Ties jobworker to a worker's start and end."""

import resource
import signal
import threading
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from celery import bootsteps, signals
from click import get_current_context
from click.core import ParameterSource

from jobworker.celery.broker.queues import wake_queue
from jobworker.celery.broker.settings import turns_at_once
from jobworker.celery.compat.logs import hide_routine_lines
from jobworker.celery.compat.outages import SurviveBrokerOutages
from jobworker.celery.compat.prefetch import limit_prefetch_by_queue
from jobworker.celery.compat.queues import served_queues
from jobworker.celery.compat.worker_pool import use_threads
from jobworker.celery.logs import OwnLogging
from jobworker.celery.reload import Reloader
from jobworker.celery.runtime import Runtime
from jobworker.celery.watchdog import Watchdog
from jobworker.logs import guard_records

_OPEN_FILES = 65_536


def add_bootsteps(runtime: Runtime, routine_tasks: Collection[str]) -> None:
    own_app = runtime.app.main == "jobworker"
    if own_app:
        OwnLogging.install(runtime.app)

    def serves_only_us() -> bool:
        queue = runtime.config.queue
        return own_app or served_queues(runtime.app) <= {queue, wake_queue(queue)}

    def default_to_threads(sender: Any, **_: Any) -> None:
        """The work is waiting on HTTP, and threads share their connections and their memory.

        As a setting, `worker_pool` would also overrule an explicit `--pool prefork`.
        """
        if own_app and sender.app is runtime.app and not _was_given("pool"):
            use_threads(sender)
            runtime.has_a_thread_for_each_turn = not _was_given("concurrency")

    class Watch(bootsteps.StartStopStep):
        requires = ("celery.worker.components:Pool",)

        def create(self, parent: Any) -> Any:
            guard_records(own_process=own_app)
            # At level info, Celery would log each poll and tick twice, and bury the lines about jobs.
            hide_routine_lines(routine_tasks)
            if own_app:
                _allow_many_sockets()
            sizes_pool = own_app and not _was_given("concurrency")
            watchdog = Watchdog(runtime, parent, owns_pool=own_app, sizes_pool=sizes_pool)
            # The signal comes at once. The bootstep is stopped only after the tasks in flight have ended.
            signals.worker_shutting_down.connect(watchdog.stop, weak=False)
            return watchdog

        def start(self, parent: Any) -> None:
            Reloader(runtime).start(runs_other_tasks=not serves_only_us())
            super().start(parent)

    class Prefetch(bootsteps.Step):
        requires = ("celery.worker.consumer.tasks:Tasks",)

        def create(self, parent: Any) -> None:
            if serves_only_us():
                limit_prefetch_by_queue(parent, at_least=turns_at_once(runtime.config))

    signals.worker_init.connect(default_to_threads, weak=False)
    signals.worker_process_init.connect(_leave_sighup_to_the_parent)
    runtime.app.steps["worker"].add(Watch)
    runtime.app.steps["consumer"].update([SurviveBrokerOutages, Prefetch])


def _was_given(option: str) -> bool:
    """Whether the worker's command line has this option."""
    command = get_current_context(silent=True)
    return command is not None and command.get_parameter_source(option) != ParameterSource.DEFAULT


def _leave_sighup_to_the_parent(**_: Any) -> None:
    """A SIGHUP to the whole process group would kill a worker pool's children during their calls."""
    # The solo pool sends this signal too, in the worker's own process, which has a handler or gets one.
    if threading.current_thread() is threading.main_thread() and not callable(
        signal.getsignal(signal.SIGHUP)
    ):
        signal.signal(signal.SIGHUP, lambda *_: None)


def _allow_many_sockets() -> None:
    """Calls that hang would use up the usual 1,024 open files, and leave none for other connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < _OPEN_FILES:
        with suppress(ValueError, OSError):  # macOS may allow less than its hard limit says.
            wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
