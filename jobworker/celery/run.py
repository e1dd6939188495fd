"""`jobworker.run`: a job as a Celery task. It stores the job with its own continuation, and returns."""

import logging
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from celery import states
from celery.exceptions import Ignore

from jobworker.celery.broker.destinations import RUN, address_followers, address_on_end
from jobworker.celery.compat.sending import after
from jobworker.celery.compat.worker import is_revoked
from jobworker.celery.complete import drop_wrong_links, learn_queues_of, new_waiter
from jobworker.celery.errbacks import forwarding_backend
from jobworker.celery.flower.rows import NAMESPACE
from jobworker.celery.hosted import HostedTask
from jobworker.errors import (
    ConfigError,
    InvalidOption,
    JobworkerError,
    NewerFormat,
    StoreUnavailable,
    UnknownConnection,
)
from jobworker.operations.intake import Intake
from jobworker.spec.after import ids_by_name
from jobworker.spec.on_end import check_on_end
from jobworker.store.asking import acting_as
from jobworker.tracing import receiving

log = logging.getLogger(__name__)

# Another worker's config may have the connection, so the task tries a few before it fails.
_HOPS, _HOP_PAUSE = 10, 0.1
_OUTAGE_PAUSE = 5


class _RunTask(HostedTask):
    def apply_async(self, args: Any = None, kwargs: Any = None, *rest: Any, **options: Any) -> Any:
        kwargs = dict(kwargs or {})
        if kwargs.get("on_end"):
            try:
                check_on_end(kwargs["on_end"])
            except ValueError as error:  # Else a task without `.s()` would fail only as an EncodeError.
                raise InvalidOption(f"wrong option: on_end: {error}") from None
            kwargs["on_end"] = address_on_end(self.app, kwargs["on_end"])
        if kwargs.get("after"):
            try:
                kwargs["after"] = ids_by_name(kwargs["after"])  # A message cannot carry a Job.
            except ValueError as error:
                raise InvalidOption(f"wrong option: after: {error}") from None
        options |= dict(zip(("task_id", "producer", "link", "link_error", "shadow"), rest, strict=False))
        # Celery would copy the spec into the message's headers, and from there into events.
        shown = {name: value for name, value in kwargs.items() if name in ("connection", "name", "key")}
        options = {"argsrepr": "()", "kwargsrepr": repr(shown), **address_followers(self.app, options)}
        return super().apply_async(args, kwargs, **options)

    def delay_on_commit(self, *args: Any, **kwargs: Any) -> None:
        """Like `delay`, once Django's transaction has committed. After a rollback, nothing is sent."""
        self.apply_async_on_commit(args, kwargs)

    def apply_async_on_commit(self, *args: Any, **options: Any) -> None:
        import_module("django.db.transaction").on_commit(partial(self.apply_async, *args, **options))


def add_run_task(add: Callable[..., Any]) -> None:
    def run(
        task: Any, /, *_passed_down: Any, connection: Any = None, spec: Any = None, **values: Any
    ) -> NoReturn:
        drop_wrong_links(task.request)
        try:
            if not isinstance(connection, str) or spec is None:
                raise InvalidOption(f"{RUN} takes keywords: {RUN}.s(connection=..., spec=...)")
            with receiving(task.request.get):
                _store(task, connection, spec, values)
        except (StoreUnavailable, ConfigError, NewerFormat) as error:
            # Redis may return, the config be mended, or a worker of the newer version take the task.
            raise _again(task, error, _OUTAGE_PAUSE) from None
        except JobworkerError as error:
            if isinstance(error, UnknownConnection) and task.request.retries < _HOPS:
                raise _again(task, error, _HOP_PAUSE) from None
            # Its sender may never read the result, and Celery's own line about it is hidden as routine.
            log.error("task %s made no job: %s", task.request.id, error)
            # The task has no row of its own in Flower, and without a job it would get none.
            row = {"name": RUN, "exception": repr(error), "traceback": ""}
            task.send_event("task-failed", retry=False, **row, **{NAMESPACE: task.runtime.config.namespace})
            learn_queues_of(task.app, task.request)
            forwarding_backend(task.app)
            raise
        raise Ignore

    fixed = {"acks_late": True, "reject_on_worker_lost": True, "ignore_result": False}
    add(name=RUN, base=_RunTask, bind=True, throws=(JobworkerError,), fixed=fixed)(run)


def _again(task: Any, error: Exception, pause: float) -> Exception:
    retry: Exception = task.retry(exc=error, throw=False, **after(task.app, pause, task.request.headers))
    return retry


def _store(task: Any, connection: str, spec: Any, options: dict[str, Any]) -> None:
    request = task.request
    if request.is_eager and task.app.conf.task_always_eager:
        raise InvalidOption(
            f"{RUN} cannot run under task_always_eager, since a worker completes it later. In tests, use "
            "the fixture jobworker_kit; elsewhere, turn the setting off."
        )
    if request.called_directly or request.is_eager:
        raise InvalidOption(f"{RUN} needs a worker to complete it. Send it with delay or apply_async.")
    # STARTED is written once, and before the job exists, since a late one would overwrite FAILURE.
    state = task.backend.get_state(request.id) if _keeps_results(task) else None
    if state in (states.PENDING, states.RETRY):
        task.update_state(state=states.STARTED)
    engine = task.runtime.engine
    intake = Intake(engine.connections, engine.store)
    with acting_as(f"celery:{request.origin}" if request.origin else "celery", action="rerun", subject="job"):
        intake.submit(connection, spec, options, waiter=new_waiter(task.app, request))
    # The task may have been revoked while it waited for the worker pool, when there was no job to cancel yet.
    if state == states.REVOKED or is_revoked(request.id):
        engine.store.waiters.revoke([request.id])


def _keeps_results(task: Any) -> bool:
    return bool(task.app.conf.result_backend) and not task.request.ignore_result
